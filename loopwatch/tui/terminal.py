"""What the screen asks of the terminal and the desktop: a title, the clipboard, an editor."""

import contextlib
import os
import shlex
import shutil
import subprocess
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
    """For terminals that ignore the clipboard's escape code, as macOS's own does."""
    argv = next((argv for name, argv in _CLIPBOARDS if os.environ.get(name) and shutil.which(argv[0])), None)
    if argv:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            silent = subprocess.DEVNULL
            subprocess.run(argv, input=text.encode(errors="replace"), stdout=silent, stderr=silent, timeout=3)


def edit(app: App[Any], host: Host, file: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        argv = shlex.split(editor)
    except ValueError:
        argv = []
    command = host.on_terminal([*argv, file]) if argv else []
    if not command or shutil.which(command[0]) is None:
        raise BadInput(f'The editor "{editor}" was not found. Set EDITOR to the one that you use.')
    try:
        with app.suspend(), contextlib.suppress(KeyboardInterrupt, OSError):
            subprocess.run(command)
    except SuspendNotSupported:
        raise BadInput(f"This terminal cannot be handed to an editor. The file is {file}.") from None
