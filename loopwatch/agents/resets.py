"""When a limit ends, read from the message that announced it. A reset time is only ever a hint."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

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
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    today = datetime.fromtimestamp(now, zone).replace(
        hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0
    )
    if found["month"]:
        month = _MONTHS.index(found["month"].lower()) + 1
        day = int(found["day"])
        if found["year"]:
            return today.replace(int(found["year"]), month, day).timestamp()
        # The year that puts the month nearest: January, read in December, is next year's.
        year = today.year + round((today.month - month) / 12)
        return today.replace(year, month, day).timestamp()
    days = [today + timedelta(days=ahead) for ahead in range(-1, 8)]
    if found["weekday"]:
        days = [day for day in days if day.weekday() == _WEEKDAYS.index(found["weekday"].lower())]
    return next(day.timestamp() for day in days if day.timestamp() > now - _JUST_PAST_SECONDS)


def _named_zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        if not found[1]:
            return UTC
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(offset if found[1] == "+" else -offset)
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)
