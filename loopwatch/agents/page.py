"""The readable log: plain lines in our own colours. Nothing that an agent prints can command a terminal."""

import os
from pathlib import Path

from loopwatch.agents.events import StreamEvent, children, text
from loopwatch.base.text import count, one_line, safe

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_INDENT = "    "
_SUBAGENT = f"  \x1b[{_DIM}m│\x1b[0m "
_RESULT_LINES = 3
_LONGEST_TEXT = 40_000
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
    """With no path, entries are dropped: a transcript that is read beside a stream repeats it."""

    def __init__(self, path: Path | None, tree: Path) -> None:
        self._path = path
        self._tree = f"{tree}/"
        self._lines: list[str] = []
        self._mode = os.O_TRUNC

    def say(self, message: str, *, nested: bool = False) -> None:
        if len(message) > _LONGEST_TEXT:
            message = message[:_LONGEST_TEXT] + " …"
        self._add(safe(message).rstrip().split("\n"), nested)

    def thought(self, message: str, *, nested: bool = False) -> None:
        self.note(f"∴ {message}" if message.strip() else "", nested=nested)

    def call(self, name: str, arguments: StreamEvent, *, nested: bool = False) -> str:
        """Show a tool call, and return it in a few words."""
        subject = _first_text(arguments, _SUBJECTS)
        name, subject = one_line(name, 60) or "tool", one_line(subject.replace(self._tree, ""), 160)
        line = f"{_paint(_CYAN, '▸')} {_paint(_BOLD, name)} {subject}".rstrip()
        if changed := _changed_lines(arguments):
            line += f"  {_paint(_GREEN, f'+{changed[0]}')} {_paint(_RED, f'-{changed[1]}')}"
        self._add([line], nested)
        return one_line(f"{name} {subject}", 80)

    def result(self, output: str, *, failed: bool = False, nested: bool = False) -> None:
        """Show the end of a tool's output, which is where a test run has its summary."""
        output = output.rstrip()
        last = [line for line in safe(output[-4000:]).split("\n") if line.strip()][-_RESULT_LINES:]
        lines = [_paint(_RED if failed else _DIM, _INDENT + one_line(line, 160)) for line in last]
        if (total := output.count("\n") + 1) > _RESULT_LINES:
            lines.insert(0, _paint(_DIM, f"{_INDENT}… {count(total, 'line')}"))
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
        content, self._lines = "".join(self._lines).encode(errors="replace"), []
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | self._mode, 0o600), "wb") as file:
                self._mode = os.O_APPEND
                file.write(content)
        except OSError:
            return  # On a full disk the meter must go on. The raw log is the record.

    def _add(self, lines: list[str], nested: bool) -> None:
        if self._path is not None:
            margin = _SUBAGENT if nested else ""
            self._lines.extend(f"{margin}{line}\n" for line in lines)


def _changed_lines(arguments: StreamEvent) -> tuple[int, int] | None:
    """Lines added and removed by an edit, less those that its two sides begin or end with."""
    added = removed = 0
    for edit in children(arguments, "edits") or [arguments]:
        old, new = (_first_text(edit, keys).splitlines() for keys in (_OLD_SIDE, _NEW_SIDE))
        for _ in range(2):
            while old and new and old[-1] == new[-1]:
                del old[-1], new[-1]
            old.reverse()
            new.reverse()
        added, removed = added + len(new), removed + len(old)
    return (added, removed) if added or removed else None
