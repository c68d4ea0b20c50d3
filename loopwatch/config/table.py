"""One table of settings, read with errors that name the key and the next step."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.units import is_lifted

T = TypeVar("T")
ValueReader = Callable[[Any], T]

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
    list: "a list",
    dict: "a table",
}


class SettingsTable:
    def __init__(self, values: Mapping[str, Any], where: str, prefix: str = "") -> None:
        self.values = values
        self.where = where
        self.prefix = prefix

    def allow(
        self, keys: Collection[str], elsewhere: Mapping[str, Collection[str]] | None = None
    ) -> "SettingsTable":
        """`elsewhere` has other tables' keys: a key under the wrong heading is a common slip."""
        for key in self.values:
            if key not in keys:
                homes = [name for name, theirs in (elsewhere or {}).items() if key in theirs]
                place = f"under [{homes[0]}]" if homes and homes[0] else "at the top, before any [table]"
                hint = f" It belongs {place}." if homes else did_you_mean(key, keys)
                known = f" The keys here are: {', '.join(keys)}."
                raise BadInput(f'{self.where}: unknown key "{self.prefix}{key}".{hint or known}')
        return self

    def get(self, key: str, read: ValueReader[T], default: T) -> T:
        if key not in self.values:
            return default
        try:
            return read(self.values[key])
        except BadInput as error:
            if str(error).startswith(f"{self.where}: "):
                raise  # From a table inside this one, which has named itself.
            raise self.error(key, str(error)) from None

    def limit(self, key: str, read: ValueReader[T], default: T | None) -> T | None:
        return self.get(key, limit_of(read), default)

    def table(self, key: str) -> "SettingsTable":
        return self.inner(key, self.get(key, mapping, {}))

    def inner(self, key: str, values: Mapping[str, Any]) -> "SettingsTable":
        return SettingsTable(values, self.where, f"{self.prefix}{key}.")

    def error(self, key: str, problem: str) -> BadInput:
        return BadInput(f"{self.where}: {self.prefix}{key}: {problem}")


def _wrong(value: object, wanted: str) -> BadInput:
    return BadInput(f"expected {wanted}, but got {_KINDS.get(type(value), 'a date or time')}.")


def _scalar(value: object) -> object:
    if isinstance(value, bool | list | dict):
        raise _wrong(value, 'a limit or "none"')
    return value


def text(value: object) -> str:
    if not isinstance(value, str):
        raise _wrong(value, "text in quotes")
    if not value.strip():
        raise BadInput("it is empty. Give it a value, or leave it out.")
    if "\0" in value or value.encode(errors="ignore").decode() != value:
        raise BadInput("it holds a character that is not text.")
    return value


def texts(value: object) -> tuple[str, ...]:
    return tuple(text(entry) for entry in several(value))


def several(value: object) -> list[Any]:
    """One value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _wrong(value, "a table")
    return value


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false", "yes", "no", "on", "off"):
        raise _wrong(value, "true or false")
    return word in ("true", "yes", "on")


def choice(*words: str) -> ValueReader[Any]:
    def read(value: object) -> str:
        word = text(value).strip().lower()
        if word not in words:
            raise BadInput(f'"{value}" is not one of {", ".join(words)}.{did_you_mean(word, words)}')
        return word

    return read


def limit_of(read: ValueReader[T]) -> ValueReader[T | None]:
    """Makes a reader that also takes "none", which lifts the limit."""
    return lambda value: None if is_lifted(value) else read(_scalar(value))


def paths_inside(value: object) -> tuple[str, ...]:
    return tuple(path_inside(entry) for entry in several(value))


def path_inside(value: object) -> str:
    path = posixpath.normpath(text(value).strip())
    if path.startswith(("/", "~", "../")) or path in (".", ".."):
        raise BadInput(f'"{value}" must be a file inside the work tree, named from its top.')
    return path


def path_patterns(value: object) -> tuple[str, ...]:
    # To git, "./tests/" matches nothing, which would switch a rule off in silence.
    return tuple(re.sub(r"^\./", "/", pattern.strip()) for pattern in texts(value))


def arguments(value: object) -> tuple[str, ...]:
    try:
        return (
            tuple(shlex.split(value))
            if isinstance(value, str)
            else tuple(map(variable_value, several(value)))
        )
    except ValueError as error:
        raise BadInput(f"{error}.") from None


def variable_value(value: object) -> str:
    if value == "" or isinstance(value, int | float):
        return str(value).lower()
    return text(value)
