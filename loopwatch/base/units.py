"""Durations, money and counts: read as people type them, and shown the same way everywhere."""

import math
import re
from datetime import datetime, timedelta

from loopwatch.base.errors import BadInput

UNKNOWN = "unknown"

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_DURATION_PART = rf"({_NUMBER})\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)[\s,]*"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_LARGEST = 10**15  # Well inside what JSON and the calendar can hold.
_LONGEST_SECONDS = 10 * 365 * 86400


def _text(value: object) -> str:
    text = str(value).strip().lower()
    # A comma counts only between thousands: "1,5" could mean one and a half.
    return re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text)


def _positive(number: float, value: object, largest: float = _LARGEST) -> float:
    if not math.isfinite(number) or number > largest:
        raise BadInput(f'"{value}" is too large. Use "none" to lift a limit.')
    if number <= 0:
        raise BadInput(f'"{value}" must be more than zero. Use "none" to lift a limit.')
    return number


def _refuse_negative(value: object) -> None:
    if re.match(r"\$?\s*-\s*\$?[\d.]", _text(value)):
        _positive(-1, value)


def is_lifted(value: object) -> bool:
    return isinstance(value, str) and _text(value) == "none"


def read_duration(value: object) -> float:
    _refuse_negative(value)
    text = _text(value)
    if re.fullmatch(_NUMBER, text):
        raise BadInput(f'"{value}" has no unit. Write "{text}s", "{text}m" or "{text}h".')
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise BadInput(f'"{value}" is not a duration. Write it like "90s", "45m" or "1h 30m".')
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))
    return _positive(seconds, value, _LONGEST_SECONDS)


def read_money(value: object) -> float:
    _refuse_negative(value)
    if isinstance(value, float):
        return _positive(value, value)
    found = re.fullmatch(rf"(?:us)?\$?\s*({_NUMBER})\s*(?:\$|usd)?", _text(value))
    if not found:
        raise BadInput(f'"{value}" is not an amount of US dollars. Write it like 5 or "$2.50".')
    return _positive(float(found[1]), value)


def read_count(value: object) -> int:
    _refuse_negative(value)
    found = re.fullmatch(rf"({_NUMBER})\s*([kmb]?)", _text(value))
    number = round(_positive(float(found[1]) * _MULTIPLES[found[2]], value), 6) if found else 0.5
    if number != int(number) or number < 1:
        raise BadInput(f'"{value}" is not a whole number. Write it like 20 or "2M".')
    return int(number)


def read_share(value: object) -> float:
    """Reads "80%", 80 or 0.8. A bare 1 could mean either end of the scale."""
    found = re.fullmatch(rf"({_NUMBER})\s*(%?)", _text(value))
    number = float(found[1]) if found else 0.0
    is_bare = found is not None and not found[2]
    share = number if is_bare and number < 1 else number / 100
    if not 0 < share <= 1 or (is_bare and number == 1):
        raise BadInput(f'"{value}" is not a share from 1% to 100%. Write it like "80%".')
    return share


def read_time_of_day(value: object) -> int:
    """Minutes after midnight."""
    found = re.fullmatch(r"(\d{1,2})(?::(\d\d))?(?::00)?\s*(am|pm)?", _text(value))
    if found and (found[2] or found[3]):  # A bare number is no time of day.
        hour = hour_of_day(int(found[1]), half=found[3])
        minute = int(found[2] or 0)
        if hour is not None and minute < 60:
            return hour * 60 + minute
    raise BadInput(f'"{value}" is not a time of day. Write it like "07:00" or "7am".')


def hour_of_day(hour: int, half: str | None) -> int | None:
    """Returns an hour from 0 to 23, or None if there is no such hour. `half` starts as "am" or "pm" does."""
    if not half:
        return hour if hour < 24 else None
    if not 1 <= hour <= 12:
        return None
    return hour % 12 + 12 if half.lower().startswith("p") else hour % 12


def read_until(value: object, now: float) -> float:
    """Returns the next time that the local clock shows this."""
    hour, minute = divmod(read_time_of_day(value), 60)
    moment = datetime.fromtimestamp(now).replace(hour=hour, minute=minute, second=0, microsecond=0)
    return (moment if moment.timestamp() > now else moment + timedelta(days=1)).timestamp()


def duration(seconds: float) -> str:
    if 0 < seconds < 9.95 and seconds != int(seconds):
        return f"{seconds:.1f}s"
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    for large, unit, small, small_unit in ((days, "d", hours, "h"), (hours, "h", minutes, "m")):
        if large:
            return f"{large}{unit}{small:02d}{small_unit}" if small else f"{large}{unit}"
    if minutes:
        return f"{minutes}m{rest:02d}s" if rest else f"{minutes}m"
    return f"{rest}s"


def money(dollars: float | None) -> str:
    if dollars is None:
        return UNKNOWN
    return f"${dollars:.2g}" if 0.0001 <= dollars < 0.01 else f"${dollars:,.2f}"


def quantity(number: float | None) -> str:
    if number is None:
        return UNKNOWN
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + suffix
    return f"{number:.0f}"


def size(byte_count: int) -> str:
    for suffix, unit in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if byte_count >= unit:
            return f"{byte_count / unit:.1f} {suffix}"
    return f"{byte_count} B"


def clock(at: float, now: float) -> str:
    """Writes a local time, with the day where it would be unclear."""
    return datetime.fromtimestamp(at).strftime("%H:%M" if abs(at - now) < 20 * 3600 else "%b %d %H:%M")
