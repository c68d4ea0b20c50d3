"""Whether a lap was cut short by a limit, by which, and until when.

Vendors reword their errors all the time, so a cause is known by the shape of a message: what ran out or
failed, beside a word for how, or an HTTP status. That is safe for text which is known to be an error: an
error event, or the end of a lap that failed and did no work. Other plain output is mostly prose and tool
output, so there only a whole known message at its end counts.

A reset time is read from the message that announced the limit, and is only ever a hint.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from loopwatch.base.text import one_line, safe
from loopwatch.base.units import hour_of_day
from loopwatch.core.model.usage import Block, Cause

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# A time of day that has only just gone by is a reset that is late, not tomorrow's.
_JUST_PAST_SECONDS = 600
_FURTHEST_SECONDS = 366 * 86400

_CUE = r"\b(?:resets?|try again|retry)"
_EPOCH = re.compile(r"limit reached\|(\d{10})(?:\d{3})?\b", re.I)
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?(ms|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)(?![a-z])"
_RELATIVE = re.compile(rf"{_CUE} (?:in|after) (?P<amounts>(?:{_AMOUNT}(?:,? (?:and )?)?){{1,4}})", re.I)
_CLOCK = re.compile(
    rf"{_CUE} (?:at |on )?"
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]*,? (?:at )?)?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]m\b)(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap])m\b)?"
    r"(?: \((?P<zone>[\w/+:-]{1,40})\)| (?P<utc>UTC)\b)?",
    re.I,
)
_STAMP = re.compile(
    rf"{_CUE} (?:at |on |after )?(?P<stamp>\d{{4}}-\d\d-\d\d(?:(?:[T ]| at )\d\d:\d\d(?::\d\d)?)?)(?:\.\d+)?"
    r" ?\(?(?P<zone>(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|UTC|GMT|Z\b)?",
    re.I,
)
# The HTTP header, or a field of the error's body, as a CLI passes it on.
_SECONDS = re.compile(r"\b(?:retry[-_]?(?:after|delay)|resets_in_seconds)\W{1,5}(\d{1,9})s?(?![\w:-])", re.I)
_OFFSET = re.compile(r"(?:UTC|GMT)(?:([+-])([01]?\d)(?::?([0-5]\d))?)?", re.I)


def read_reset(message: str, now: float, zone: tzinfo | None) -> float | None:
    """Returns the reset in epoch seconds. `zone` is for a time that names none; None is the machine's own."""
    message = " ".join(message.split())
    if found := _EPOCH.search(message):
        return plausible(float(found[1]), now)
    if found := _RELATIVE.search(message):
        amounts = re.findall(_AMOUNT, found["amounts"].lower())
        seconds = sum(float(n) * (0.001 if unit == "ms" else _UNIT_SECONDS[unit[0]]) for n, unit in amounts)
        return plausible(now + seconds, now)
    if found := _SECONDS.search(message):
        return plausible(now + int(found[1]), now)
    try:
        if found := _STAMP.search(message):
            return plausible(_by_the_calendar(found, zone), now)
        if found := _CLOCK.search(message):
            return plausible(_by_the_clock(found, now, zone), now)
    except (ValueError, KeyError, OSError, OverflowError):  # No such time, or no such zone.
        return None
    return None


def plausible(reset_at: float | None, now: float) -> float | None:
    return reset_at if reset_at is not None and reset_at - now <= _FURTHEST_SECONDS else None


def _by_the_calendar(found: re.Match[str], zone: tzinfo | None) -> float:
    if found["zone"]:
        zone = _named_zone("UTC" + found["zone"].upper().lstrip("UTCGMZ"))
    stamp = found["stamp"].upper().replace(" AT ", " ")
    return datetime.fromisoformat(stamp).replace(tzinfo=zone).timestamp()


def _by_the_clock(found: re.Match[str], now: float, zone: tzinfo | None) -> float | None:
    if name := found["zone"] or found["utc"]:
        zone = _named_zone(name)
    hour = hour_of_day(int(found["hour"]), found["half"])
    if hour is None:
        return None
    today = datetime.fromtimestamp(now, zone).replace(
        hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0
    )
    if found["month"]:
        return _on_the_date(today, found)
    return _next_time(today, found["weekday"], now)


def _on_the_date(today: datetime, found: re.Match[str]) -> float:
    month = _MONTHS.index(found["month"].lower()) + 1
    # January, read in December, is next year's.
    nearest_year = today.year + round((today.month - month) / 12)
    return today.replace(int(found["year"] or nearest_year), month, int(found["day"])).timestamp()


def _next_time(today: datetime, weekday: str | None, now: float) -> float:
    days = [today + timedelta(days=ahead) for ahead in range(-1, 8)]
    if weekday:
        days = [day for day in days if day.weekday() == _WEEKDAYS.index(weekday.lower())]
    return next(day.timestamp() for day in days if day.timestamp() > now - _JUST_PAST_SECONDS)


def _named_zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        if not found[1]:
            return UTC
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset)
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


LimitPatterns = Mapping[Cause, Sequence[str]]

_MESSAGE_CHARACTERS = 2000
_LAST_LINES = 8


def _near(one: str, other: str) -> str:
    """Matches two words in either order, within a few words of each other in one sentence."""
    between = r"[^.;\n]{0,40}"
    return rf"\b(?:{one})\b{between}\b(?:{other})\b|\b(?:{other})\b{between}\b(?:{one})\b"


_USED_UP = "hit|reached|exceeded|exhausted|used up|depleted|out of|ran out|run out"
_PERIOD = r"usage|\d+.hour|daily|weekly|monthly|session|plan|subscription|premium requests?|opus"
_ALLOWANCE = rf"(?:{_PERIOD})(?: \w+)? (?:limit|quota|allowance|cap)s?"
_LINK = "connection|network|socket|stream|dns|tls|ssl|proxy"
_SERVICE = "provider|upstream|gateway|backend"

# In order: a quota message may advise buying credits, and a credit message may speak of a quota.
_PHRASES: dict[Cause, str] = {
    "quota": rf"{_near(_ALLOWANCE, _USED_UP)}|usage.limit|out of (?:extra )?usage(?! credits)"
    r"|you(?:'ve| have) (?:hit|reached) your (?![\w' -]{0,20}rate.limit)[\w' -]{0,30}limit"
    r"|exhausted your (?:capacity|quota)|quota will reset|account's rate limit",
    "credit": r"credit balance|credits are depleted|out of (?:usage )?credits|insufficient.(?:quota|credit"
    r"|balance|funds)|payment required|billing_error|spend cap|account_on_hold"
    # Google words a limit by the minute almost as OpenAI words an empty account.
    r"|(?:quota exceeded\.|openaiexception .{0,60}) check your plan and billing",
    "auth": r"not logged in|run /login|(?:invalid|incorrect) (?:x-)?api.key|api key (?:not valid|is missing)"
    r"|failed to authenticate|(?:login|oauth session) (?:has )?expired"
    r"|token (?:has expired|has been revoked|could not be refreshed)|authentication_?(?:error|failed)"
    r"|\bunauthorized\b|providerautherror|must specify the \w+_api_key|set an auth method"
    r"|oauth_org_not_allowed|verification_required|cloud_credential_error",
    "rate_limit": r"\brate[ _-]?limit|too many (?:\w+ )?requests|resource.?(?:has been )?exhausted"
    rf"|exceeded your current quota|\bthrottl|{_near('(?:request|concurrency) limit', _USED_UP)}",
    "overloaded": r"overloaded|at capacity|high demand|internal ?server ?error|internal error has occurred"
    r"|service ?unavailable|bad gateway|server had an error",
    "offline": r"connection.?(?:refused|failed|error|reset)|(?:unable to|cannot|could not) connect"
    r"|fetch failed"
    r"|\be(?:conn(?:refused|reset|aborted)|notfound|ai_again|timedout|netunreach|hostunreach)\b"
    r"|waiting for network|error sending request|stream disconnected",
}
_CONTEXT = r"context (?:window|length|size|is)"
_FULL_CONTEXT = re.compile(
    _near(_CONTEXT, r"exceed\w*|overflow\w*|full|reached|out of room|too (?:long|large)")
    + r"|context.?(?:(?:window|length).?exceeded|overflow|limit)|maximum (?:context|prompt) length"
    r"|(?:prompt|input|conversation)(?:.is)?.too.(?:long|large)|input token count.{0,40}exceeds"
    r"|has hit a token limit|blocking_limit|rapid_refill_breaker"
)
_STATUS = re.compile(
    r"(?:^|\b(?:error|status(?:.?code)?|code|http(?:/[\d.]+)?|rejected)\W{1,4})([45]\d\d)\b"
    r"(?![.:,]?\d| \w+s\b)"  # Not a longer number, nor a count of things.
    r"|(?:api error:?|status:?) ([45]\d\d)\b"
)
_BY_STATUS: dict[int, Cause] = {401: "auth", 402: "credit", 408: "offline", 429: "rate_limit"}
# These also turn up in the advice that follows another error, so a status outranks them.
_HINTS: dict[Cause, str] = {
    "credit": _near("credits|funds", f"{_USED_UP}|no|not enough|requires?|add|buy|purchase|top up"),
    "auth": _near(
        r"\w*api.key|(?:access|auth|oauth|refresh) token|credentials|login"
        r"|authentication info\w*",
        "no|invalid|expired|revoked|missing|required|not set|not found",
    )
    + r"|not (?:authenticated|signed in)|authentication (?:is )?(?:required|failed)|please (?:log|sign) ?in",
    "quota": _near("quota|allowance", f"{_USED_UP}|no"),
    "overloaded": _near("capacity", "no|not enough|insufficient|over|out of")
    + f"|{_near(_SERVICE, 'returned (?:an )?error|unavailable|timeout')}|\\b(?:{_SERVICE}) error"
    + f"|{_near('servers?|service|model', 'busy|temporarily unavailable')}",
    "offline": _near(_LINK, "lost|closed|dropped|interrupted|terminated|unreachable|hang up")
    + f"|{_near(f'{_LINK}|request|operation|response|api', 'timed out')}|(?:{_LINK}|request) timeout"
    + r"|network error|could not resolve host|name resolution|deadline.exceeded",
}
# What a failed command prints that is not its own error: a stack trace, or the report of a test.
_NOT_THE_ERROR = re.compile(r"\s+at \S|\s+File \"|(?: {4}|\t)|\s*(?:FAIL|PASS|E  |not ok|ok )|.*\b[Aa]ssert")
_PATH = re.compile(r"\S+[/\\]\S+[/\\]\S+|\S+\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|sh|md)\b")

_PREFIX = r"(?:\[[\d:.TZ +-]+\] ?)?(?:[■⎿✕✗⚠] *)?(?:error: )?"
_REST = r"(?: ?[·∙•|(].*| [-–—] .*|[.!:](?: .*)?)?"
_WHOLE_MESSAGES = (
    r"you've (?:hit|reached) your (?:[\w-]+ ){0,3}limit",
    r"(?:claude (?:ai )?usage|\d-hour|session|weekly|opus weekly|opus|daily) limit reached",
    r"(?:you're|your org is|your workspace is) out of (?:extra usage|usage credits|usage|credits)",
    r"you have exhausted your (?:daily quota|capacity) on this model",
    r"you hit your spend cap.*",
    r"(?:your )?credit balance is too low(?: to access the anthropic api)?",
    r"quota exceeded\. check your plan and billing details",
    r"(?:not logged in|login expired) [·∙•] please run /login",
    r"failed to authenticate: .*",
    r"invalid api key",
    r"oauth token has (?:expired|been revoked)",
    r"your access token could not be refreshed.*",
    r"when using gemini api, you must specify the gemini_api_key environment variable",
    r"please set an auth method in your .*",
    r"request rejected \(429\)",
    r"exceeded retry limit, last status: \d{3}.*",
    r"unexpected status \d{3} .*",
    r"rate limit exceeded: .*",
    r"selected model is at capacity",
    r"we're currently experiencing high demand, which may cause temporary errors",
    r"(?:failed to authenticate\. )?\[?api error[: ].*",
    r"litellm\.(?:exceptions\.)?\w+error:.*",
)
_WHOLE = re.compile(f"{_PREFIX}(?:{'|'.join(_WHOLE_MESSAGES)}){_REST}", re.I)
# What the CLIs print after such a message.
_ADVICE = re.compile(
    r"/(?:upgrade|extra-usage|login)\b|the api provider|permission was denied|please wait and try again"
    r"|suggested retry after|update your environment|retrying in [\d.]+ seconds|tokens used|[\d,]+$",
    re.I,
)


def is_full_context(error: str) -> bool:
    """Tells whether an error says that the model's context can take no more. Waiting would not mend that."""
    words = _plain(error[: 2 * _MESSAGE_CHARACTERS]).lower()
    return bool(_FULL_CONTEXT.search(words)) and not re.search(_PHRASES["rate_limit"], words)


def ends_with_full_context(tail: str) -> bool:
    return any(is_full_context(line) for line in _last_error_lines(tail))


def block_of_error(
    message: str,
    now: float,
    zone: tzinfo | None,
    *,
    status: int | None = None,
    code: str = "",
    patterns: LimitPatterns | None = None,
) -> Block | None:
    """Reads an error that the CLI itself reported. `status` is HTTP's; `code` is the CLI's name for it."""
    message = message[:_MESSAGE_CHARACTERS]
    words = _plain(f"{message} {code}").lower()
    cause = _by_patterns(message, patterns) or _sure_cause(words, status) or _hinted_cause(words)
    return _block(cause, message, now, zone) if cause else None


def block_in_output(
    tail: str, now: float, zone: tzinfo | None, *, failed: bool, patterns: LimitPatterns | None = None
) -> Block | None:
    """Reads the end of plain output. After a failure, a stack trace or a wrapper may follow the message."""
    lines = _unwrapped(safe(tail).split("\n"))[-_LAST_LINES:]
    at_the_end = True
    for line in reversed(lines):
        if cause := _by_patterns(line, patterns):
            return _block(cause, line, now, zone)
        known = (at_the_end or failed) and _WHOLE.fullmatch(_plain(line))
        if known and (block := block_of_error(line, now, zone)):
            return block
        at_the_end = at_the_end and bool(_ADVICE.match(line))
    return None


def block_in_failure(tail: str, now: float, zone: tzinfo | None) -> Block | None:
    """Reads the end of a lap that failed and did no work, whose last words are therefore an error."""
    lines = _last_error_lines(tail)
    # A sure phrase anywhere beats a hint. Among equals, the last line is the one that it died of.
    for reading in (_sure_cause, _hinted_cause):
        for place in reversed(range(len(lines))):
            if cause := reading(_PATH.sub(" ", _plain(lines[place])).lower()):
                # The rest may be the same message, wrapped, with the time of the reset.
                return _block(cause, " ".join(lines[place:])[:_MESSAGE_CHARACTERS], now, zone)
    return None


def _last_error_lines(tail: str) -> list[str]:
    lines = [line[:_MESSAGE_CHARACTERS] for line in safe(tail).split("\n") if line.strip()]
    return [line for line in lines if not _NOT_THE_ERROR.match(line)][-_LAST_LINES:]


def _unwrapped(lines: list[str]) -> list[str]:
    """Drops blank lines, and mends the errors that Aider wraps at 80 columns."""
    whole: list[str] = []
    continues = False
    for line in lines:
        if continues:
            whole[-1] += line
        elif line.strip():
            whole.append(line)
        wrapped = (line.endswith(" ") or len(line) == 80) and not line.endswith("}'")
        continues = wrapped and bool(whole) and whole[-1].startswith("litellm.")
    return [line.strip()[:_MESSAGE_CHARACTERS] for line in whole]


def _plain(message: str) -> str:
    return " ".join(message.replace("’", "'").replace("\\'", "'").split())


def _by_patterns(message: str, patterns: LimitPatterns | None) -> Cause | None:
    for cause, expressions in (patterns or {}).items():
        if any(re.search(expression, message) for expression in expressions):
            return cause
    return None


def _sure_cause(message: str, status: int | None = None) -> Cause | None:
    for cause, phrases in _PHRASES.items():
        if re.search(phrases, message):
            return cause
    if status is None and (found := _STATUS.search(message)):
        status = int(found[1] or found[2])
    if status is None:
        return None
    return "overloaded" if 500 <= status < 600 else _BY_STATUS.get(status)


def _hinted_cause(message: str) -> Cause | None:
    return next((cause for cause, hints in _HINTS.items() if re.search(hints, message)), None)


def _block(cause: Cause, message: str, now: float, zone: tzinfo | None) -> Block:
    reset_at = None if cause in ("auth", "credit") else read_reset(message, now, zone)
    return Block(cause, one_line(message, 300), reset_at)
