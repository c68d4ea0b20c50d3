"""The phone's own files on this machine. They are no run's, and never cross to another host."""

import contextlib
import os
import time
from pathlib import Path

from loopwatch.store.folder import home, make_private, write_private
from loopwatch.store.phone_folder import PhoneFolder

TRIAL_SECONDS = 600


def revive_listener() -> None:
    """Every command calls this, and none may fail because of it."""
    with contextlib.suppress(OSError, RuntimeError):
        PhoneFolder(home()).revive_listener()


class PhoneFiles(PhoneFolder):
    def __init__(self) -> None:
        super().__init__(home())

    def read_ledger(self) -> bytes | None:
        try:
            return self.ledger.read_bytes()
        except FileNotFoundError:
            return None

    def write_ledger(self, content: bytes) -> None:
        write_private(self.ledger, content, sync=True)

    def note_listener(self) -> None:
        write_private(self.pid, f"{os.getpid()}\n".encode())

    def begin_trial(self, hashed_code: str) -> None:
        make_private(self.path)
        write_private(self.trial, hashed_code.encode())

    def open_trial(self) -> str | None:
        """Gives the hashed code of a test alert that can still be tapped."""
        try:
            if time.time() - self.trial.stat().st_mtime > TRIAL_SECONDS:
                return None
            return self.trial.read_text()
        except FileNotFoundError:
            return None

    def end_trial(self) -> None:
        self.trial.unlink(missing_ok=True)


def save_privately(path: Path, content: bytes) -> None:
    """A link, as from a folder of dotfiles, stays a link."""
    make_private(path.parent)
    write_private(path.resolve(), content, sync=True)
