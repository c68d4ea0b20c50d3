"""Follows a data file to the code that is generated from it.

A schema is made into source, and into nothing that tests it. A wrong yes would keep a test's data
from being put back, so every file that names it has to bear that out.
"""

import posixpath
import re
from collections.abc import Callable, Iterable

from loopwatch.core.rules.conventions import words_in
from loopwatch.core.rules.integrity import SURELY_TESTS, FileKind

_GENERATES = frozenset(("gen", "generate", "generator", "codegen"))
_OF_TESTS = frozenset(("test", "tests", "fixture", "fixtures", "expected", "golden"))
_PATH = re.compile(r"[\w./-]+\.\w+")
_TARGET = re.compile(r"([\w./-]+) *:(?!=)")

# Gives the kind and the text of a file at the baseline. One that was not there is "other", and empty.
Look = Callable[[str], tuple[FileKind, str]]


def is_schema(path: str, users: Iterable[str], look: Look) -> bool:
    """`users` are the files that named it at the baseline."""
    name = posixpath.basename(path)
    makes_source = []
    for user in users:
        kind, text = look(user)
        if user == path or kind == "prose":
            continue
        if kind in ("runner", "build"):
            makes_source += [_is_a_generating_step(line, look) for line in text.splitlines() if name in line]
        elif kind == "source" and _is_named_only_in_comments(name, text):
            continue  # As in the heading of what was generated.
        else:
            makes_source.append(_generates_source(user, look))
    return bool(makes_source) and all(makes_source)


def code_made_from(path: str, users: Iterable[str], look: Look) -> set[str]:
    """Gives the source files named by the scripts that read a data file, or by the steps that hand it on."""
    name = posixpath.basename(path)
    readers = set()
    named = set()
    for user in users:
        kind, text = look(user)
        if kind in ("runner", "build"):
            named |= _source_in("\n".join(line for line in text.splitlines() if name in line), look)
        elif kind == "source" and not _is_named_only_in_comments(name, text):
            readers.add(user)
    for script in readers | named:
        named |= _source_in(look(script)[1], look)
    return named - readers


def is_a_generator(script: str) -> bool:
    return not _GENERATES.isdisjoint(words_in(script))


def _source_in(text: str, look: Look) -> set[str]:
    return {posixpath.normpath(path) for path in _PATH.findall(text) if _kind(path, look) == "source"}


def _is_named_only_in_comments(name: str, text: str) -> bool:
    return all(line.lstrip().startswith(("#", "//", "/*", "*")) for line in text.splitlines() if name in line)


def _is_a_generating_step(line: str, look: Look) -> bool:
    if not _OF_TESTS.isdisjoint(words_in(line)) or re.search(r"[;|&]", line):
        return False
    if target := _TARGET.match(line):
        return _kind(target[1], look) == "source"
    return any(_generates_source(posixpath.normpath(path), look) for path in _PATH.findall(line))


def _generates_source(script: str, look: Look) -> bool:
    kind, text = look(script)
    if kind != "source" or not is_a_generator(script):
        return False
    if not _OF_TESTS.isdisjoint(words_in(script) | words_in(text)):
        return False
    named = {_kind(path, look) for path in _PATH.findall(text) if path != script}
    return "source" in named and named.isdisjoint(SURELY_TESTS)


def _kind(path: str, look: Look) -> FileKind:
    return look(posixpath.normpath(path))[0]
