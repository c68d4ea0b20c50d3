"""Tests that are written inside source files: doctests, Rust's test modules, and the like.

The file as a whole is the agent's work, so only its tests are put back. Each test is a piece with a key, such
as the function that it documents, and an old piece takes the place of the new one that has its key.
"""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loopwatch.gate.source.written_tests import block_at

_SIGNS = re.compile(
    r">>>|```|#\[(cfg\(test\)|test)\]|import\.meta\.vitest|^test \"|^(def test_|class Test)", re.M
)
_TEST_BLOCK = re.compile(r"if \(import\.meta\.vitest\)|test \".*\" \{|(async )?def test_\w+|class Test\w*")
_RUST_ATTRIBUTE = re.compile(r"\s*#\[(cfg\(test\)|(\w+::)?test)\]")
_RUST_ITEM = re.compile(
    r"\s*(?:#\[.*?\]\s*)*[\w() ]*?\b(fn|mod|struct|enum|trait|type|const|macro_rules!) +(\w+)"
)
_ASSERTION = re.compile(r"(?i)\bassert|\b(expect|check|require|verify)\w*!?\(|\bshould\b|\biex>|>>>")
_PROMPT = re.compile(r"\biex>|>>>")

_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Piece:
    """Marks where a test is written, or for a function with none, where it would be."""

    lines: range
    is_test: bool
    stands_alone: bool = False  # It can be put at the end of the file if its place is gone.


def may_hold_tests(text: str | None) -> bool:
    return bool(text and _SIGNS.search(text))


def with_tests_from(path: str, code: str, tests: str, has_moved: Callable[[str], bool]) -> str:
    """Gives the version `code` of a file, with the tests that the version `tests` has."""
    lines = code.splitlines(keepends=True)
    test_lines = tests.splitlines(keepends=True)
    places = _pieces(path, code)
    replacements = []
    at_the_end = []
    for key, piece in _pieces(path, tests).items():
        text = "".join(test_lines[piece.lines.start : piece.lines.stop])
        place = places.get(key)
        if not piece.is_test or (place is None and has_moved(text)):
            continue
        if place is None and piece.stands_alone:
            at_the_end.append(f"\n{text}")
        elif place and text.split() != "".join(lines[place.lines.start : place.lines.stop]).split():
            replacements.append((place.lines, text if text.endswith("\n") else f"{text}\n"))
    for place_lines, text in sorted(replacements, key=lambda edit: -edit[0].start):
        lines[place_lines.start : place_lines.stop] = [text]
    return "".join(lines + at_the_end)


def with_assertions_from(code: str, tests: str) -> str:
    """Puts back whatever looks like an assertion, for a language whose tests cannot be told apart."""
    old = tests.splitlines(keepends=True)
    new = code.splitlines(keepends=True)
    old_marks = _assertion_marks(old)
    new_marks = _assertion_marks(new)
    still_there = {line.strip() for line, marked in zip(new, new_marks, strict=True) if marked}
    if all(line.strip() in still_there for line, marked in zip(old, old_marks, strict=True) if marked):
        return code
    blended = []
    for change, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lost = [old[index] for index in range(old_start, old_end) if old_marks[index]]
        if change == "equal" or not lost:
            blended += new[start:end]
        else:
            blended += [new[index] for index in range(start, end) if not new_marks[index]] + lost
    return "".join(blended)


def _assertion_marks(lines: list[str]) -> list[bool]:
    """The line after a doctest's prompt holds the answer that is expected."""
    after_prompt = [False, *(bool(_PROMPT.search(line)) for line in lines)]
    return [bool(_ASSERTION.search(line)) or after_prompt[index] for index, line in enumerate(lines)]


def _pieces(path: str, text: str) -> dict[tuple[str, int], Piece]:
    lines = text.splitlines()
    found = list(_rust_pieces(lines) if path.endswith(".rs") else _top_level_tests(lines))
    if path.endswith(".py"):
        found += _docstrings(text)
    pieces = {}
    seen: Counter[str] = Counter()
    covered = 0
    for name, piece in sorted(found, key=lambda piece: (piece[1].lines.start, -piece[1].lines.stop)):
        if piece.lines.start >= covered:  # A piece inside another goes with that one.
            seen[name] += 1
            pieces[name, seen[name]] = piece
            covered = piece.lines.stop
    return pieces


def _top_level_tests(lines: list[str]) -> Iterator[tuple[str, Piece]]:
    for index, line in enumerate(lines):
        if heading := _TEST_BLOCK.match(line):
            yield heading[0], Piece(block_at(lines, index), is_test=True, stands_alone=True)


def _docstrings(text: str) -> Iterator[tuple[str, Piece]]:
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return
    pending: list[tuple[str, ast.AST]] = [("", module)]
    while pending:
        name, node = pending.pop()
        if isinstance(node, _Definition):
            name += f".{node.name}"
        pending += [(name, child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt)]
        if isinstance(node, ast.Module | _Definition) and (piece := _docstring_of(node)):
            yield f"doc {name}", piece


def _docstring_of(node: ast.Module | _Definition) -> Piece | None:
    """Gives None where there is no line on which one could stand."""
    if not node.body or node.body[0].lineno == getattr(node, "lineno", 0):
        return None
    first = node.body[0]
    start = min(head.lineno for head in (first, *getattr(first, "decorator_list", ()))) - 1
    docstring = ast.get_docstring(node)
    if docstring is None:
        return Piece(range(start, start), is_test=False)
    return Piece(range(start, first.end_lineno or start), is_test=">>>" in docstring)


def _rust_pieces(lines: list[str]) -> Iterator[tuple[str, Piece]]:
    inner = [index for index, line in enumerate(lines) if line.startswith("//!")]
    top = range(inner[0], inner[-1] + 1) if inner else range(0)
    yield "doc of the file", Piece(top, is_test=any("```" in lines[index] for index in top))
    for index, line in enumerate(lines):
        item = _RUST_ITEM.match(line)
        if item is None:
            continue
        block = block_at(lines, index)
        if any(_RUST_ATTRIBUTE.match(written) for written in lines[block.start : index + 1]):
            yield f"{item[1]} {item[2]}", Piece(block, is_test=True, stands_alone=True)
            continue
        start = block.start
        while start > 0 and lines[start - 1].lstrip().startswith("///"):
            start -= 1
        comment = range(start, block.start)
        yield (
            f"doc {item[1]} {item[2]}",
            Piece(comment, is_test=any("```" in lines[row] for row in comment)),
        )
