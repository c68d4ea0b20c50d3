"""Where a home folder's phone listener keeps its files, and how it is started.

`wanted` exists from when there may be something for a phone until a listener has found that there is not. So
a command can tell from that file and the lock alone that a listener has died.
"""

import os
import sys
from pathlib import Path

from loopwatch.process.locks import is_locked, try_lock
from loopwatch.store.folder import make_private


class PhoneFolder:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "phone"
        self.lock = self.path / "listener.lock"
        self.pid = self.path / "listener.pid"
        self.log = self.path / "listener.log"
        self.wanted = self.path / "wanted"
        self.ledger = self.path / "ledger.json"
        self.trial = self.path / "trial"  # The hashed code of a test alert's button, until it is tapped.

    @property
    def has_listener(self) -> bool:
        return is_locked(self.lock)

    def summon_listener(self) -> None:
        make_private(self.path)
        self.wanted.touch(0o600)
        self.revive_listener()

    def revive_listener(self) -> None:
        if not os.path.exists(self.wanted) or self.has_listener:
            return
        from loopwatch.process.tree import inside_lap

        # One that an agent started would have that agent's variables, and would end with its lap.
        if inside_lap(self.home) or (lock := try_lock(self.lock)) is None:
            return
        try:
            self._spawn(lock)
        finally:
            os.close(lock)

    def _spawn(self, lock: int) -> None:
        import subprocess

        # It starts in another folder, where a relative path would mean another place.
        env = os.environ | {"LOOPWATCH_HOME": str(self.home)}
        if config := env.get("LOOPWATCH_CONFIG"):
            env["LOOPWATCH_CONFIG"] = os.path.abspath(os.path.expanduser(config))
        with open(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)) as log:
            subprocess.run(
                [sys.executable, "-m", "loopwatch.phone", str(lock)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=Path(__file__).parents[2],  # Never a work tree, whose modules could stand in for ours.
                env=env,
                pass_fds=(lock,),
                start_new_session=True,
                check=False,
            )
