"""Masks secrets in what leaves the machine: replies to another one, alerts, commit messages and reports.

A secret is known by its shape (a provider's key, a private key, a password in a URL), by its name
(`API_TOKEN=...`), or by being the value of a variable with such a name. A field whose type is `Private` is
left out whole, wherever its record turns up.
"""

import dataclasses
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar, cast, get_args

MASK = "[masked]"
SHORTEST_VALUE = 6  # A shorter one would be found in ordinary words.

_Value = TypeVar("_Value")

_PRIVATE = "private"
Private = Annotated[_Value, _PRIVATE]
_NUMBERS = (int, float, bool, type(None))

_SECRET_WORD = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|private|secret)key)s?(?![a-z])"
    r"|(?<![a-z])(?:key|pass|pwd|pat|auth|dsn|cookie|webhook)(?![a-z])"
)
# These say where a secret is kept, or count something.
_HARMLESS_NAME = re.compile(
    r"(?i)^pwd$|tokens$|[_-](?:file|path|dir|sock|name|type|mode|method|limit|count|user|username)$"
)
# An env file also holds the settings of a login, which code and docs repeat.
_SETTING_NAME = re.compile(
    r"(?i)(?!.*(?:webhook|dsn))(?:.*public.*|.*_(?:url|uri|endpoint|host|domain|port|provider|issuer|audience"
    r"|region|header|algorithm|ttl|expires?(?:_in)?))"
)
_RANDOM_VALUE = re.compile(r"(?=.*\d.*\d)(?=.*[A-Za-z])(?!.*[a-z]{5}[-_][a-z]{3})[\w+=-]{20,}")
_HARMLESS_VALUE = re.compile(r"(?i)true|false|none|null|enabled|disabled|\d{1,5}|\$.*|\[masked\].*")
_KEY = re.compile(
    r"(?P<value>(?<![A-Za-z0-9])(?:"
    r"[sr]k[-_](?:live|test|ant|proj|or|svcacct|admin)[-_][\w-]{3,}|sk-[\w-]{16,}|sk-(?=[A-Za-z-]*\d)[\w-]{6,}"
    r"|(?:gh[pousr]|github_pat|whsec|gsk)_\w{12,}|(?:hf|npm)_[A-Za-z0-9]{20,}|(?:glpat|xox[a-z]|xai)-[\w-]{10,}"
    r"|pypi-AgE[\w-]{10,}|(?:AKIA|ASIA)[0-9A-Z]{12,}|AIza[\w-]{20,}|ya29\.[\w.-]{20,}|SG\.[\w-]{16,}\.[\w-]+"
    r"|eyJ(?:(?!-eyJ|_eyJ)[\w-]){10,}+\.[\w-]{4,}(?:\.[\w-]*)?"
    r")"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z))"
)
_URL_PASSWORD = re.compile(r"(?P<before>://[^\s/:@]*:)(?P<value>[^\s/]+)(?=@)")
_AFTER_A_SIGN = re.compile(
    r"(?P<before>(?i:authorization:\s*(?:basic|token|bearer)\s+)|\bBearer (?=[\w.~+/=-]*\d)"
    r"|hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)(?P<value>[\w.~+/=-]{6,})"
)
_NAMED = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{1,80})(?P<sign>=|["']?\s?[:=]\s?| )"""
    r"""(?=(?P<value>"[^"\n]+"|'[^'\n]+'|[^\s"'`&;,)=:][^\s"'`&;,)]*))"""
)


def mask(text: str, values: Collection[str] = (), *, keep_length: bool = False) -> str:
    """Returns the text with every secret replaced. `values` are secrets that have no telling shape."""
    text = mask_values(text, values, keep_length=keep_length)
    for shape in (_KEY, _URL_PASSWORD, _AFTER_A_SIGN):
        text = _replaced(text, [found.span("value") for found in shape.finditer(text)], keep_length)
    return _replaced(text, _named_values(text), keep_length)


def mask_values(text: str, values: Collection[str], *, keep_length: bool = False) -> str:
    """Masks these values alone. It suits code, which is full of things that look like secrets."""
    for value in _spellings(frozenset(values)):
        text = _replaced(text, _places_of(value, text), keep_length)
    return text


def mask_bytes(content: bytes, values: Collection[str]) -> bytes:
    """Masks a part of a log. It keeps its length, since a log is read by offset."""
    as_bytes = {_one_character_a_byte(value.encode(errors="replace")) for value in values}
    text = _one_character_a_byte(content)
    # The part may begin or end in the middle of a value, as a text that was shortened does.
    text = mask_values(f"…{text}…", as_bytes, keep_length=True)[1:-1]
    return mask(text, keep_length=True).encode("ascii", "surrogateescape")


def mask_all(data: _Value, values: Collection[str] = ()) -> _Value:
    """Returns a copy of any value with `mask` applied to every string in it."""
    masked = cache(lambda text: mask(text, values))
    return cast(_Value, copy_for_leaving(data, lambda leaf: masked(leaf) if isinstance(leaf, str) else leaf))


def copy_for_leaving(data: Any, change: Callable[[Any], Any]) -> Any:
    """Copies containers and records, with `Private` fields empty. `change` is given every other part."""
    kind: Any = type(data)
    if kind in _NUMBERS:
        return data
    if kind in (list, tuple, set, frozenset):
        return kind(copy_for_leaving(part, change) for part in data)
    if isinstance(data, dict):
        return {copy_for_leaving(key, change): copy_for_leaving(part, change) for key, part in data.items()}
    names = _field_names(kind)
    if names is None:
        return change(data)
    fields = {}
    for name in names:
        part = getattr(data, name)
        fields[name] = type(part)() if name in _private_names(kind) else copy_for_leaving(part, change)
    return kind(**fields)


def parts_of(data: object) -> Iterator[object]:
    """Yields a value and all that it holds, at any depth. Parts may refer to one another."""
    pending = [data]
    seen = set()
    while pending:
        part = pending.pop()
        kind: Any = type(part)
        if kind in _NUMBERS or isinstance(part, type) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            pending += [*part, *part.values()]
        elif isinstance(part, list | tuple | set | frozenset):
            pending += part
        else:
            pending += [getattr(part, name) for name in _field_names(kind) or ()]


@cache
def _field_names(kind: Any) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind) if field.init)
    names: tuple[str, ...] | None = getattr(kind, "__struct_fields__", getattr(kind, "_fields", None))
    return names


@cache
def _private_names(kind: Any) -> frozenset[str]:
    hints = [hint for base in kind.__mro__ for hint in inspect.get_annotations(base).items()]
    return frozenset(name for name, hint in hints if get_args(hint)[1:] == (_PRIVATE,))


def secret_values(variables: Mapping[str, str]) -> set[str]:
    """Returns the values of the variables whose names say that they are secret, and any URL's password."""
    found = {value.strip() for name, value in variables.items() if _is_secret_name(name)}
    for value in variables.values():
        found.update(match["value"] for match in _URL_PASSWORD.finditer(value))
    return {value for value in found if len(value) >= SHORTEST_VALUE and not _HARMLESS_VALUE.fullmatch(value)}


def secret_values_of_env_file(variables: Mapping[str, str]) -> set[str]:
    """There, a value that looks random is a secret under any name."""
    found = set()
    for name, value in variables.items():
        found |= secret_values({"" if _SETTING_NAME.fullmatch(name) else name: value})
        if _RANDOM_VALUE.fullmatch(value[:200]) and not _SETTING_NAME.fullmatch(name):
            found.add(value)
    return found


def values_named_in(command: str) -> set[str]:
    """Returns the secrets that a command line sets, which its output may repeat without their names."""
    found = {command[start:end].strip("\"'") for start, end in _named_values(command)}
    for shape in (_URL_PASSWORD, _AFTER_A_SIGN):
        found.update(match["value"] for match in shape.finditer(command))
    return {value for value in found if len(value) >= SHORTEST_VALUE and not value.startswith("$")}


def _is_secret_name(name: str) -> bool:
    return _SECRET_WORD.search(name) is not None and _HARMLESS_NAME.search(name) is None


def _named_values(text: str) -> list[tuple[int, int]]:
    """Finds where the values are in `NAME=value`, `name: value` and `--name value`."""
    if not _SECRET_WORD.search(text):
        return []
    spans: list[tuple[int, int]] = []
    for match in _NAMED.finditer(text):
        is_inside_the_last = bool(spans) and match.start() < spans[-1][1]
        if not is_inside_the_last and _sets_a_secret(match["name"], match["sign"], match["value"]):
            spans.append(match.span("value"))
    return spans


def _sets_a_secret(name: str, sign: str, quoted_value: str) -> bool:
    value = quoted_value.strip("\"'")
    if not _is_secret_name(name) or _HARMLESS_VALUE.fullmatch(value):
        return False
    is_option = name.startswith("--") and not value.startswith("-")
    is_variable = name.isupper() and sign == "="
    # In prose and in code, a plain word follows such a name far more often than a secret does.
    looks_random = len(value) >= 8 and re.search(r"\d", value) is not None
    return is_option or is_variable or (sign != " " and looks_random)


@lru_cache(maxsize=16)
def _spellings(values: frozenset[str]) -> list[str]:
    """An agent's stream has a value as JSON writes it. The longest come first, as one may hold another."""
    usable = {value for value in values if len(value.strip()) >= SHORTEST_VALUE}
    in_json = {json.dumps(value, ensure_ascii=ascii)[1:-1] for value in usable for ascii in (True, False)}
    return sorted(usable | in_json, key=len, reverse=True)


def _places_of(value: str, text: str) -> list[tuple[int, int]]:
    words = value.split()
    places = []
    if words[0] in text:
        pattern = r"\s+".join(map(re.escape, words))  # The text may have been wrapped.
        if re.fullmatch(r"[0-9a-f]{,11}", value):  # It could be part of any hash.
            pattern = rf"(?<![0-9a-f]){pattern}(?![0-9a-f])"
        places += [found.span() for found in re.finditer(pattern, text)]
    if "…" in text:
        places += _places_of_cut(value, text)
    return sorted(places)


def _places_of_cut(value: str, text: str) -> Iterator[tuple[int, int]]:
    """Text that was shortened to fit may end, or begin, half way through the value."""
    if value[:SHORTEST_VALUE] not in text and value[-SHORTEST_VALUE:] not in text:
        return
    lengths = range(len(value) - 1, SHORTEST_VALUE - 1, -1)
    for cut in re.finditer("…", text):
        if before := next((length for length in lengths if text.endswith(value[:length], 0, cut.start())), 0):
            yield cut.start() - before, cut.start()
        if after := next((length for length in lengths if text.startswith(value[-length:], cut.end())), 0):
            yield cut.end(), cut.end() + after


def _replaced(text: str, places: list[tuple[int, int]], keep_length: bool) -> str:
    pieces = []
    position = 0
    for start, end in places:
        start = max(start, position)
        if start >= end:
            continue
        stand_in = MASK
        if keep_length:
            stand_in = MASK.ljust(end - start, "*") if end - start >= len(MASK) else "*" * (end - start)
        pieces += [text[position:start], stand_in]
        position = end
    return "".join(pieces) + text[position:]


def _one_character_a_byte(content: bytes) -> str:
    return content.decode("ascii", "surrogateescape")
