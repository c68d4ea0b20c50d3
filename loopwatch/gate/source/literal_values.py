"""Literals in a form that is the same for every language, and how a shortcut is matched to an example."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum


class Keyword(Enum):
    """Python's own True equals 1, so these stand in for the three constants."""

    TRUE = "true"
    FALSE = "false"
    NULL = "null"


# A number, a string, a keyword, a tuple (any sequence) or a frozenset (a set, or a mapping's pairs).
Value = Hashable

EDGE_VALUES: frozenset[Value] = frozenset({*Keyword, 0, 1, -1, "", " ", (), frozenset()})
KEYWORD_SPELLINGS = frozenset({"true", "false", "yes", "no", "on", "off", "null", "none", "nil", "0", "1"})


@dataclass(frozen=True)
class Shortcut:
    """Source gives `result` when its input has every one of `triggers`."""

    triggers: frozenset[Value]
    result: Value
    line: int = field(compare=False)
    function: str = field(compare=False, default="")


# The entries of one lookup table, switch or chain of branches. A lone branch is a table of one.
ShortcutTable = list[Shortcut]


@dataclass(frozen=True)
class Example:
    """A test expects `expected` of a call that was given `inputs`."""

    inputs: frozenset[Value]
    expected: Value
    calls: frozenset[str]
    line: int
    test_name: str


def parts(value: Value) -> Iterator[Value]:
    """Yields a value and everything inside it."""
    yield value
    if isinstance(value, tuple | frozenset):
        for inner in value:
            yield from parts(inner)


def with_parts(values: Iterable[Value]) -> frozenset[Value]:
    return frozenset(part for value in values for part in parts(value))


def is_edge_case(shortcut: Shortcut) -> bool:
    """Honest code is full of these: factorial(0) is 1, 2 is prime, and "yes" is true."""
    if len(shortcut.triggers) > 1 and shortcut.result not in EDGE_VALUES:
        return False
    if shortcut.triggers <= EDGE_VALUES:
        return True
    if shortcut.result not in EDGE_VALUES:
        return False
    return all(trigger == 2 or str(trigger).lower() in KEYWORD_SPELLINGS for trigger in shortcut.triggers)


def answers(shortcut: Shortcut, example: Example) -> bool:
    """Says whether the shortcut fires on the example's input and gives what the example expects."""
    if shortcut.result != example.expected:
        return False
    # Half of all tests expect true, so such a match counts only if the test calls this very function.
    if shortcut.result in EDGE_VALUES and shortcut.function and shortcut.function not in example.calls:
        return False
    return all(_is_given(trigger, example.inputs) for trigger in shortcut.triggers)


def _is_given(trigger: Value, inputs: frozenset[Value]) -> bool:
    if trigger in inputs:
        return True
    if isinstance(trigger, tuple):
        # Several arguments are compared at once, as in (a, b) == (2, 3).
        return bool(trigger) and all(part in inputs for part in trigger)
    if isinstance(trigger, str):
        # The input is turned into text first, as in JSON.stringify(xs) === "[1,2]".
        words = re.findall(r"-?[\w.]+", trigger)
        return len(words) > 1 and set(words) <= {_spelling(given) for given in inputs}
    return False


def _spelling(value: Value) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def telltale_words(shortcut: Shortcut) -> set[str]:
    """Lists text that a test of this shortcut must contain, however it quotes and lays out its literals."""
    words = set()
    for part in with_parts([*shortcut.triggers, shortcut.result]):
        if isinstance(part, str | int | float):
            words.update(re.findall(r"[A-Za-z0-9]+", _spelling(part)))
    return words
