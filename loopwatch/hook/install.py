"""`loopwatch hook --install` and `--remove`: shows a change to a project's Claude settings, and makes it."""

import contextlib
import difflib
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import mask
from loopwatch.core.model.sources import CLAUDE_SETTINGS
from loopwatch.hook import claude_settings
from loopwatch.hook.session_runs import load_for_session
from loopwatch.host.local_run import digest_of, refuse_inside_lap
from loopwatch.store.folder import home, write_private
from loopwatch.workspace.git import locate, user_git


@dataclass(frozen=True)
class HookChange:
    file: str
    diff: list[str]  # Empty where the file is as it should be. Secrets are masked.
    digest: str  # Of the file as it is now.
    notes: list[str]


def preview(folder: Path, *, install: bool) -> HookChange:
    file = folder / CLAUDE_SETTINGS
    old = _read(file)
    new = _changed(old, install=install)
    diff = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), n=2, lineterm="")
    lines = [mask(line) for line in diff][2:]  # The first two would only name the file.
    return HookChange(str(file), lines, _digest(old), _notes(folder, old) if install else [])


def make_change(folder: Path, digest: str, *, install: bool) -> None:
    refuse_inside_lap(home())
    file = folder / CLAUDE_SETTINGS
    old = _read(file)
    if _digest(old) != digest:
        raise BadInput(f"{CLAUDE_SETTINGS} has changed since it was shown, and was left alone. Try again.")
    new = _changed(old, install=install)
    if new == old:
        return
    if new is None and not file.is_symlink():
        file.unlink()
        with contextlib.suppress(OSError):  # Other files are in it.
            file.parent.rmdir()
        return
    target = file.resolve()  # A link, as into a repository of dotfiles, stays a link.
    target.parent.mkdir(exist_ok=True)
    mode = target.stat().st_mode if old is not None else None
    write_private(target, (new or "{}\n").encode(errors="backslashreplace"), sync=True)
    if mode is not None:
        target.chmod(mode)


def _read(file: Path) -> str | None:
    try:
        return file.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}. Nothing was changed.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text. Nothing was changed.") from None


def _digest(text: str | None) -> str:
    return "" if text is None else digest_of(text.encode())


def _changed(old: str | None, *, install: bool) -> str | None:
    return claude_settings.with_hook(old, _command()) if install else claude_settings.without_hook(old)


def _command() -> str:
    """It has the full path, since an editor may start Claude Code with a PATH that lacks us."""
    program = Path(sys.executable).with_name("loopwatch")
    if not os.access(program, os.X_OK):
        # With -P, no file of the project can stand in for one of our modules.
        return shlex.join([sys.executable, "-P", "-m", "loopwatch", "hook"])
    # A link on PATH, as pipx or Homebrew makes, outlasts an upgrade that moves the program.
    on_path = shutil.which("loopwatch")
    if on_path and os.path.samefile(on_path, program):
        program = Path(on_path).absolute()
    return shlex.join([str(program), "hook"])


def _notes(folder: Path, old: str | None) -> list[str]:
    notes = []
    try:
        load_for_session(folder)
    except BadInput as error:
        notes.append(f"No turn will be gated yet. {error}")
    if claude_settings.turns_hooks_off(old):
        notes.append('That file sets "disableAllHooks", so Claude Code runs no hook until you take that out.')
    if locate(folder) and not user_git(folder).ask("check-ignore", CLAUDE_SETTINGS):
        notes.append(
            f"Git does not ignore {CLAUDE_SETTINGS}, which is for this machine only. Do not commit it."
        )
    return notes
