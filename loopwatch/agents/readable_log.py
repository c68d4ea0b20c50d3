"""The readable log: plain lines in our own colours. Nothing that an agent prints can command a terminal."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from loopwatch.agents.lenient_json import StreamEvent, children, text
from loopwatch.agents.plain import both_ends
from loopwatch.base.text import count, one_line, safe
from loopwatch.views.folds import FOLDS_FILE, Fold, FoldKind, mark

# Picks the lines of a failed command's output that say what went wrong. Its last lines rarely do.

_MOST_LINES = 4
_CLOSING_LINES = 3
# What build tools and test runners print after any failure, whatever it was.
_FOOTER = re.compile(
    r"""\s*(
        Exit\ code\ \d | exit\ status\ \d | FAIL$ | FAIL\t | [-=_⎯]{5,}$
        | npm\ (ERR!|error)\ (code|path|command|errno|workspace|location|Lifecycle)
        | npm\ (ERR!|error)\ (A\ complete|Log\ files|\s*/|$)
        | ELIFECYCLE | error\ Command\ failed | info\ Visit | Node\.js\ v\d
        | g?make(\[\d+\])?:\ (\*\*\*\ \[|Leaving|Entering) | ninja:\ build\ stopped
        | error:\ (could\ not\ compile|aborting|test\ failed|script\ )
        | For\ more\ information | note:\ run\ with
        | \[ERROR\]\s*($|->|To\ see|Re-run|For\ more|\[Help|COMPILATION\ ERROR) | \[INFO\]
    )""",
    re.VERBOSE,
)
_ERROR = re.compile(
    r"""
    ^E\ {2,} | ^\s*(Caused\ by:\ )?[\w.$]*(Error|Exception)(\ \[\w+\])?(:\ |$)
    | (^|[\s:])(fatal\ )?(error|ERROR)(\[\w+\]|\ [A-Z]+\d+)?:\  | ^fatal:\  | ^panic:\  | \ panicked\ at\b
    | ^\s*(---\ FAIL:|●|not\ ok|Failure/Error:|\[ERROR\]|npm\ ERR!|npm\ error)\s
    | ^\S+\.\w+:\d+:\d+:\ (?!warning|note)
    | command\ not\ found | No\ such\ file\ or\ directory | Permission\ denied
    """,
    re.VERBOSE,
)


def telling_lines(lines: list[str]) -> list[str]:
    """Returns the first error and what follows it, since later errors are so often its echo."""
    said = [line for line in lines if line.strip() and not _FOOTER.match(line)]
    for index, line in enumerate(said):
        if _ERROR.search(line[:400]):
            return said[index : index + _MOST_LINES]
    return (said or [line for line in lines if line.strip()])[-_CLOSING_LINES:]


_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_INDENT = "    "
_SUBAGENT = f"  \x1b[{_DIM}m│\x1b[0m "
_RESULT_LINES = 3
_LONGEST_TEXT = 40_000
_LONGEST_FOLD = 250_000
_SEARCHED_FOR_ERRORS = 40_000
# The argument that says most about a call, whichever agent makes it.
_SUBJECTS = (
    *("command", "cmd", "pattern", "file_path", "filePath", "notebook_path", "path", "dir_path"),
    *("url", "query", "description", "skill", "prompt"),
)
_OLD_SIDE = ("old_string", "oldString", "old_str", "oldText")
_NEW_SIDE = ("new_string", "newString", "new_str", "newText", "content", "file_text")


def _first_text(arguments: StreamEvent, keys: tuple[str, ...]) -> str:
    return next((found for key in keys if (found := text(arguments, key))), "")


def _paint(colour: str, line: str) -> str:
    return f"\x1b[{colour}m{line}\x1b[0m"


class ReadableLog:
    """Writes the log that a person reads.

    With no path, entries are dropped: a transcript that is read beside a stream repeats it.
    """

    def __init__(self, path: Path | None, tree: Path) -> None:
        self._path = path
        self._tree = f"{tree}/"
        self._lines: list[str] = []
        self._mode = os.O_TRUNC
        self._folds: list[bytes] = []
        self._folded_bytes = 0
        self._in_code_block = False

    def say(self, message: str, *, nested: bool = False) -> None:
        if len(message) > _LONGEST_TEXT:
            message = message[:_LONGEST_TEXT] + " …"
        lines = safe(message).rstrip().split("\n")
        if self._in_code_block or "```" in message:
            lines = self._with_code_blocks(lines)
        self._add(lines, nested)

    def thought(self, message: str, *, nested: bool = False) -> None:
        self.note(f"∴ {message}" if message.strip() else "", nested=nested)

    def call(self, name: str, arguments: StreamEvent, *, nested: bool = False) -> str:
        """Shows a tool call, and returns it in a few words."""
        self._in_code_block = False
        whole = _first_text(arguments, _SUBJECTS).replace(self._tree, "").strip()
        name = one_line(name, 60) or "tool"
        subject = one_line(whole, 160)
        line = f"{_paint(_CYAN, '▸')} {_paint(_BOLD, name)} {subject}".rstrip()
        edits = _edits(arguments)
        if changed := _changed_lines(edits):
            line += f"  {_paint(_GREEN, f'+{changed[0]}')} {_paint(_RED, f'-{changed[1]}')}"
            sides = [[side.encode(errors="replace") for side in edit] for edit in edits]
            line += mark(self._fold("edit", msgspec.msgpack.encode(sides)))
        elif "\n" in whole or len(whole) > 160:
            line += mark(self._fold("text", whole.encode(errors="replace")))
        self._add([line], nested)
        return one_line(f"{name} {subject}", 80)

    def result(
        self, output: str, *, failed: bool = False, nested: bool = False, preview: bool = True
    ) -> None:
        """Shows a few lines of a tool's output, and folds the whole of it.

        They are the error, if it failed. Otherwise they are the last, where a test run has its summary.
        """
        output = output.rstrip()
        total = output.count("\n") + 1
        if failed:
            few = telling_lines(safe(both_ends(output, _SEARCHED_FOR_ERRORS)).split("\n"))
        else:
            few = [line for line in safe(output[-4000:]).split("\n") if line.strip()][-_RESULT_LINES:]
        lines = [_paint(_RED if failed else _DIM, _INDENT + one_line(line, 160)) for line in few]
        if not preview:
            lines = []
        if total > max(1, len(lines)) or any(len(line) > 160 for line in few):
            fold = self._fold("text", both_ends(output, _LONGEST_FOLD).encode(errors="replace"))
            head = _paint(_DIM, f"{_INDENT}… {count(total, 'line')}") + mark(fold)
            lines = [head, *(line + mark(fold, is_preview=True) for line in lines)]
        self._add(lines, nested)

    def note(self, message: str, *, nested: bool = False) -> None:
        if line := one_line(message, 300):
            self._add([_paint(_DIM, line)], nested)

    def warn(self, message: str) -> None:
        self._add([_paint(_YELLOW, f"! {one_line(message, 300)}")], False)

    def error(self, message: str) -> None:
        self._add([_paint(_RED, f"✗ {one_line(message, 600)}")], False)

    def flush(self) -> None:
        if self._path is None or not (self._lines or self._mode == os.O_TRUNC):
            return
        content = "".join(self._lines).encode(errors="replace")
        self._lines = []
        self._flush_folds(self._path.with_name(FOLDS_FILE))  # First, so that no line refers to nothing.
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | self._mode, 0o600), "wb") as file:
                self._mode = os.O_APPEND
                file.write(content)
        except OSError:
            return  # On a full disk the meter must go on. The raw log is the record.

    def _flush_folds(self, path: Path) -> None:
        content = b"".join(self._folds)
        self._folds = []
        if content:
            with (
                contextlib.suppress(OSError),
                open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file,
            ):
                file.seek(self._folded_bytes - len(content))  # A write that failed moves no later fold.
                file.write(content)

    def _fold(self, kind: FoldKind, content: bytes) -> Fold:
        folder = self._path.parent.name if self._path else ""
        fold = Fold(kind, self._folded_bytes, len(content), folder if folder.startswith("part-") else "")
        if self._path is not None:
            self._folds.append(content)
            self._folded_bytes += len(content)
        return fold

    def _with_code_blocks(self, lines: list[str]) -> list[str]:
        """Colours them, which also tells the screen not to read them as Markdown."""
        painted = []
        for line in lines:
            if line.lstrip().startswith("```") and line.count("```") == 1:
                self._in_code_block = not self._in_code_block
                painted.append(_paint(_DIM, line))
            else:
                painted.append(_paint(_CYAN, line) if self._in_code_block else line)
        return painted

    def _add(self, lines: list[str], nested: bool) -> None:
        if self._path is not None:
            margin = _SUBAGENT if nested else ""
            self._lines.extend(f"{margin}{line}\n" for line in lines)


def _edits(arguments: StreamEvent) -> list[tuple[str, str]]:
    """Returns the old and the new text of each edit that a call makes."""
    edits = children(arguments, "edits") or [arguments]
    return [(_first_text(edit, _OLD_SIDE), _first_text(edit, _NEW_SIDE)) for edit in edits]


def _changed_lines(edits: list[tuple[str, str]]) -> tuple[int, int] | None:
    """Counts the lines added and removed by an edit, less those that its two sides begin or end with."""
    added = removed = 0
    for edit in edits:
        old, new = (side.splitlines() for side in edit)
        for _ in range(2):
            while old and new and old[-1] == new[-1]:
                del old[-1], new[-1]
            old.reverse()
            new.reverse()
        added = added + len(new)
        removed = removed + len(old)
    return (added, removed) if added or removed else None
