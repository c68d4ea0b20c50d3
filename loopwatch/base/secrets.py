"""Masks secrets in text that leaves the machine: commit messages, reports and notifications.

A secret is known by its shape (a provider's key, a private key, a password in a URL), by its name
(`API_TOKEN=...`), or by being the value of a variable with such a name.
"""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar, cast

MASK = "[masked]"
SHORTEST_VALUE = 6  # A shorter one would be found in ordinary words.

_Value = TypeVar("_Value")

_SECRET_WORD = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|private|secret)key)s?(?![a-z])"
    r"|(?<![a-z])(?:key|pass|pwd|pat|auth|dsn|cookie|webhook)(?![a-z])"
)
# These say where a secret is kept, or count something.
_HARMLESS_NAME = re.compile(
    r"(?i)^pwd$|tokens$|[_-](?:file|path|dir|sock|name|type|mode|method|limit|count|user|username)$"
)
_HARMLESS_VALUE = re.compile(r"(?i)true|false|none|null|enabled|disabled|\d{1,5}|\$.*|\[masked\].*")
_KEY = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"[sr]k[-_](?:live|test|ant|proj|or|svcacct|admin)[-_][\w-]{3,}|sk-[\w-]{16,}|sk-(?=[A-Za-z-]*\d)[\w-]{6,}"
    r"|(?:gh[pousr]|github_pat|whsec|gsk)_\w{12,}|(?:hf|npm)_[A-Za-z0-9]{20,}|(?:glpat|xox[a-z]|xai)-[\w-]{10,}"
    r"|pypi-AgE[\w-]{10,}|(?:AKIA|ASIA)[0-9A-Z]{12,}|AIza[\w-]{20,}|ya29\.[\w.-]{20,}|SG\.[\w-]{16,}\.[\w-]+"
    r"|eyJ[\w-]{10,}\.[\w-]{4,}(?:\.[\w-]*)?"
    r")"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)"
)
_URL_PASSWORD = re.compile(r"(?P<before>://[^\s/:@]*:)(?P<value>[^\s/]+)(?=@)")
_AFTER_A_SIGN = re.compile(
    r"(?P<before>(?i:authorization:\s*(?:basic|token|bearer)\s+)|\bBearer (?=[\w.~+/=-]*\d)"
    r"|hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w.~+/=-]{6,}"
)
_NAMED = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{1,80})(?P<sign>=|["']?\s?[:=]\s?| )"""
    r"""(?=(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'`&;,)=:][^\s"'`&;,)]*))"""
)


def mask(text: str, values: Collection[str] = ()) -> str:
    """Returns the text with every secret replaced. `values` are secrets that have no telling shape."""
    for value in sorted(values, key=len, reverse=True):
        text = _without_value(text, value)
    text = _KEY.sub(MASK, text)
    text = _URL_PASSWORD.sub(rf"\g<before>{MASK}", text)
    text = _AFTER_A_SIGN.sub(rf"\g<before>{MASK}", text)
    for start, end in reversed(_named_values(text)):
        text = text[:start] + MASK + text[end:]
    return text


def mask_all(data: _Value, values: Collection[str] = ()) -> _Value:
    """Returns a copy of JSON-like data, a dataclass or a Struct, with `mask` applied to every
    string in it.
    """
    done: dict[str, str] = {}

    def copy(part: Any) -> Any:
        if isinstance(part, str):
            if part not in done:
                done[part] = mask(part, values)
            return done[part]
        if isinstance(part, dict):
            return {key: copy(each) for key, each in part.items()}
        if type(part) in (list, tuple):
            return type(part)(map(copy, part))
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            names = [field.name for field in dataclasses.fields(part)]
            return dataclasses.replace(part, **{name: copy(getattr(part, name)) for name in names})
        if fields := getattr(part, "__struct_fields__", None):  # One of msgspec's.
            return type(part)(**{name: copy(getattr(part, name)) for name in fields})
        return part

    return cast(_Value, copy(data))


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """Returns the values of the variables whose names say that they are secret, and the
    passwords in any URL.
    """
    found = {value.strip() for name, value in variables.items() if _is_secret_name(name)}
    for value in variables.values():
        found.update(match["value"] for match in _URL_PASSWORD.finditer(value))
    return {value for value in found if len(value) >= SHORTEST_VALUE and not _HARMLESS_VALUE.fullmatch(value)}


def values_named_in(command: str) -> set[str]:
    """Returns the secrets that a command line sets, which its output may repeat without their names."""
    found = {command[start:end].strip("\"'") for start, end in _named_values(command)}
    return {value for value in found if len(value) >= SHORTEST_VALUE}


def _is_secret_name(name: str) -> bool:
    return _SECRET_WORD.search(name) is not None and _HARMLESS_NAME.search(name) is None


def _named_values(text: str) -> list[tuple[int, int]]:
    """Finds where the values are in `NAME=value`, `name: value` and `--name value`."""
    if not _SECRET_WORD.search(text):
        return []
    spans: list[tuple[int, int]] = []
    for match in _NAMED.finditer(text):
        name, sign, value = match["name"], match["sign"], match["value"].strip("\"'")
        inside_the_last = bool(spans) and match.start() < spans[-1][1]
        if inside_the_last or not _is_secret_name(name) or _HARMLESS_VALUE.fullmatch(value):
            continue
        is_option = name.startswith("--") and not value.startswith("-")
        is_variable = name.isupper() and sign == "="
        # In prose and in code, a plain word follows such a name far more often than a secret does.
        looks_random = len(value) >= 8 and re.search(r"\d", value) is not None
        if is_option or is_variable or (sign != " " and looks_random):
            spans.append(match.span("value"))
    return spans


def _without_value(text: str, value: str) -> str:
    """Text that was shortened to fit a line may end half way through the value."""
    head = value[:SHORTEST_VALUE]
    if len(value) < SHORTEST_VALUE or head not in text:
        return text
    text = text.replace(value, MASK)
    for length in range(len(value) - 1, SHORTEST_VALUE - 1, -1):
        text = text.replace(f"{value[:length]}…", f"{MASK}…")
    return text
