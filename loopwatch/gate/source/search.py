"""Finds new source that singles out a test's input and returns its expected output.

Source is read for shortcuts: a branch or a table entry that maps literal input to a literal result. Tests
are read for examples: literal input, and the literal that is expected of it. A shortcut that an example
matches on both sides is reported, unless it is an edge case (zero, empty, null), or belongs to a table that
has other entries. Nothing is run, so an answer that is computed, or given for a range, is not found.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from loopwatch.gate.source.examples import read_doctests, read_examples
from loopwatch.gate.source.literal_values import (
    Example,
    Shortcut,
    ShortcutTable,
    answers,
    is_edge_case,
    telltale_words,
)
from loopwatch.gate.source.shortcuts import read_tables
from loopwatch.gate.source.syntax import LARGEST_FILE_CHARS, parse

LONGEST_QUOTE_CHARS = 300
_LARGEST_TABLE_CHARS = 20_000


@dataclass(frozen=True)
class HardCoding:
    """Holds a line of new source, beside the line of the test whose answer it gives."""

    source_path: str
    source_line: int
    source_text: str
    test_path: str
    test_line: int
    test_text: str
    test_name: str


def find_hard_coding(
    sources: Mapping[str, tuple[str | None, str]], tests: Mapping[str, str]
) -> list[HardCoding]:
    """Takes each changed source's old and new text, and each test file's text.

    `tests` is read only once a new shortcut has been found, so it may load its values lazily. Tests that
    are inside the changed sources, such as doctests, need not be in it.
    """
    index = ExampleIndex(tests, {path: new for path, (_, new) in sources.items()})
    found = []
    for path, table in _new_tables(sources):
        for shortcut, test_path, example in _match_whole_table(table, index):
            hard_coding = HardCoding(
                source_path=path,
                source_line=shortcut.line,
                source_text=quote(sources[path][1], shortcut.line),
                test_path=test_path,
                test_line=example.line,
                test_text=quote(index.texts()[test_path], example.line),
                test_name=example.test_name,
            )
            found.append(hard_coding)
    return sorted(set(found), key=lambda found: (found.source_path, found.source_line, found.test_line))


class ExampleIndex:
    """Parses a test file only when it mentions the literals of a shortcut, and then only once."""

    def __init__(self, tests: Mapping[str, str], sources: Mapping[str, str]) -> None:
        self._tests = tests
        self._sources = sources
        self._texts: dict[str, str] | None = None
        self._searchable: dict[str, str] = {}
        self._examples: dict[str, list[Example]] = {}

    def texts(self) -> dict[str, str]:
        if self._texts is None:
            self._texts = dict(self._tests)
            for path, text in self._sources.items():
                if ">>>" in text or "#[test]" in text:
                    self._texts.setdefault(path, text)
            # Without underscores, 1_000 is found by a search for 1000.
            self._searchable = {path: text.replace("_", "") for path, text in self._texts.items()}
        return self._texts

    def answered_by(self, shortcut: Shortcut) -> tuple[str, Example] | None:
        words = sorted(telltale_words(shortcut), key=len, reverse=True)
        for path, text in self.texts().items():
            if not all(word in self._searchable[path] for word in words):
                continue
            if path not in self._examples:
                self._examples[path] = _examples_in(path, text)
            for example in self._examples[path]:
                if answers(shortcut, example):
                    return path, example
        return None


def _new_tables(sources: Mapping[str, tuple[str | None, str]]) -> Iterator[tuple[str, ShortcutTable]]:
    """Yields the tables of which no entry was there before, in any of the files: code may have moved."""
    tables = [(path, table) for path, (_, new) in sources.items() for table in _tables_in(path, new)]
    if not tables:
        return
    known: set[Shortcut] = set()
    for path, (old, _) in sources.items():
        for table in _tables_in(path, old or ""):
            known.update(table)
    for path, table in tables:
        entries = [shortcut for shortcut in table if not is_edge_case(shortcut)]
        if entries and known.isdisjoint(entries):
            yield path, entries


def _match_whole_table(table: ShortcutTable, index: ExampleIndex) -> list[tuple[Shortcut, str, Example]]:
    """An entry that no test asks for shows that the table was written for more than the tests."""
    matches = []
    for shortcut in table:
        match = index.answered_by(shortcut)
        if match is None:
            return []
        matches.append((shortcut, *match))
    return matches


@functools.lru_cache(16)  # A lap's new text is the next lap's old one, and the stop reads both again.
def _tables_in(path: str, text: str) -> list[ShortcutTable]:
    if path.endswith(".json"):
        return _tables_in_json(text)
    return read_tables(parse(path, text))


def _tables_in_json(text: str) -> list[ShortcutTable]:
    """Reads data as the table that code would look things up in. Keys that are names make it a record."""
    if len(text) > _LARGEST_TABLE_CHARS or re.search(r'"[A-Za-z_$@][\w./-]*"\s*:', text):
        return []
    return read_tables(parse("table.js", f"({text})[key]"))


def _examples_in(path: str, text: str) -> list[Example]:
    return read_examples(parse(path, text)) + read_doctests(text[:LARGEST_FILE_CHARS])


def quote(text: str, line: int) -> str:
    """A branch's result is often on the next line, so a line that opens a block is quoted with that one."""
    lines = [row.strip() for row in text.split("\n")[line - 1 : line + 1]]
    if not lines:
        return ""
    if lines[0].endswith((":", "{", "(")) or lines[0].startswith(">>>"):
        return " ".join(lines)[:LONGEST_QUOTE_CHARS]
    return lines[0][:LONGEST_QUOTE_CHARS]
