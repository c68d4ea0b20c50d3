"""What the screen asks of the terminal and the desktop: a title, the clipboard, an editor."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.client.host import Host

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
# A variable that says the program has a desktop to talk to, and the program.
_CLIPBOARDS = (
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("TERM_PROGRAM", ["pbcopy"]),
)


def write(app: App[Any], codes: str) -> None:
    if app._driver:  # Textual has no public way to send an escape code.
        app._driver.write(codes)


def set_title(app: App[Any], title: str) -> None:
    app.title = one_line(title, 120)
    write(app, f"\x1b]2;{app.title}\x07")


def copy_by_program(text: str) -> None:
    """Copies through the system's own program, for terminals that ignore the clipboard's escape code, as
    macOS's does.
    """
    argv = next((argv for name, argv in _CLIPBOARDS if os.environ.get(name) and shutil.which(argv[0])), None)
    if argv:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            silent = subprocess.DEVNULL
            subprocess.run(argv, input=text.encode(errors="replace"), stdout=silent, stderr=silent, timeout=3)


def edit(app: App[Any], host: Host, file: str) -> None:
    editor = _editor()
    if host.is_remote:
        # The editor of this machine may not be there, or may want a desktop.
        editor = ["sh", "-c", '${VISUAL:-${EDITOR:-vi}} "$1"', "sh"]
    _run_editor(app, host.on_terminal([*editor, file]))


def edit_text(app: App[Any], text: str) -> str:
    """Returns what the person makes of the text in their editor.

    If the editor fails, the text stays as it was.
    """
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as folder:
        file = Path(folder, "message.md")
        file.write_text(text, encoding="utf-8", errors="replace")
        if not _run_editor(app, [*_editor(), str(file)]):
            return text
        return file.read_text(encoding="utf-8", errors="replace")


def _editor() -> list[str]:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        return shlex.split(editor) or [editor]
    except ValueError:
        return [editor]


def _run_editor(app: App[Any], command: list[str]) -> bool:
    """Hands the terminal over, and says whether the editor ended well."""
    if shutil.which(command[0]) is None:
        raise BadInput(f'The editor "{command[0]}" was not found. Set EDITOR to the one that you use.')
    ended_well = False
    try:
        with app.suspend(), contextlib.suppress(KeyboardInterrupt, OSError):
            ended_well = subprocess.run(command).returncode == 0
    except SuspendNotSupported:
        raise BadInput(f"This terminal cannot be handed to an editor. The file is {command[-1]}.") from None
    return ended_well
