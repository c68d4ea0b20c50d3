"""Whether a lap was cut short by a limit, and by which.

There are two readers. An error event is known to be an error, so any telling phrase in it names the
cause. Plain output is mostly prose and tool output, so only a whole known message at its end counts.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import tzinfo

from loopwatch.agents.resets import read_reset
from loopwatch.base.text import one_line, safe
from loopwatch.core.model.usage import Block, Cause

Patterns = Mapping[Cause, Sequence[str]]

_MESSAGE_CHARACTERS = 2000
_LAST_LINES = 8

# In order: a quota message may advise buying credits, and a credit message may speak of a quota.
_PHRASES: dict[Cause, str] = {
    "quota": r"you've (?:hit|reached) your [\w -]{0,30}limit|usage.limit|out of (?:extra )?usage(?! credits)"
    r"|(?:\d-hour|weekly|session|daily|opus) limit reached|exhausted your (?:daily quota|capacity)"
    r"|account's rate limit",
    "credit": r"credit balance|credits are depleted|out of (?:usage )?credits|insufficient.(?:quota|credit"
    r"|balance)|payment required|billing_error|spend cap|account_on_hold"
    # Google words a limit by the minute almost as OpenAI words an empty account.
    r"|(?:quota exceeded\.|openaiexception .{0,60}) check your plan and billing",
    "auth": r"not logged in|run /login|(?:invalid|incorrect) (?:x-)?api.key|api key (?:not valid|is missing)"
    r"|token (?:has expired|has been revoked|could not be refreshed)|authentication_?(?:error|failed)"
    r"|\bunauthorized\b|providerautherror|must specify the \w+_api_key|set an auth method"
    r"|oauth_org_not_allowed|verification_required|cloud_credential_error",
    "rate_limit": r"\brate[ _]?limit|too many requests|resource.(?:has been )?exhausted"
    r"|exceeded your current quota",
    "overloaded": r"overloaded|at capacity|high demand|internal ?server ?error|internal error has occurred"
    r"|service ?unavailable|bad gateway|server had an error",
    "offline": r"connection.?(?:refused|failed|error|reset)|(?:unable to|cannot) connect|fetch failed"
    r"|econnrefused|econnreset|enotfound|eai_again|waiting for network|error sending request"
    r"|stream disconnected",
}
_STATUS = re.compile(r"(?:api error:?|status:?|rejected) \(?([45]\d\d)\b")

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
    r"not logged in [·∙•] please run /login",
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


def block_of_error(
    message: str,
    now: float,
    zone: tzinfo | None,
    *,
    status: int | None = None,
    code: str = "",
    patterns: Patterns | None = None,
) -> Block | None:
    """Read an error that the CLI itself reported. `status` is HTTP's; `code` is the CLI's name for it."""
    message = message[:_MESSAGE_CHARACTERS]
    cause = _by_patterns(message, patterns) or _cause(_plain(f"{message} {code}").lower(), status)
    return _block(cause, message, now, zone) if cause else None


def block_in_output(
    tail: str, now: float, zone: tzinfo | None, *, failed: bool, patterns: Patterns | None = None
) -> Block | None:
    """Read the end of plain output. After a failure, a stack trace or a wrapper may follow the message."""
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


def _unwrapped(lines: list[str]) -> list[str]:
    """Drop blank lines, and mend the errors that Aider wraps at 80 columns."""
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


def _by_patterns(message: str, patterns: Patterns | None) -> Cause | None:
    for cause, expressions in (patterns or {}).items():
        if any(re.search(expression, message) for expression in expressions):
            return cause
    return None


def _cause(message: str, status: int | None) -> Cause | None:
    for cause, phrases in _PHRASES.items():
        if re.search(phrases, message):
            return cause
    if status is None and (found := _STATUS.search(message)):
        status = int(found[1])
    if status is not None and 500 <= status < 600:
        return "overloaded"
    by_status: dict[int | None, Cause] = {401: "auth", 402: "credit", 429: "rate_limit"}
    return by_status.get(status)


def _block(cause: Cause, message: str, now: float, zone: tzinfo | None) -> Block:
    reset_at = None if cause in ("auth", "credit") else read_reset(message, now, zone)
    return Block(cause, one_line(message, 300), reset_at)
