"""Where a run's files are. Nothing of loopwatch's own is kept in the work tree."""

import os
from pathlib import Path

from loopwatch.process import system


def home() -> Path:
    if chosen := os.environ.get("LOOPWATCH_HOME"):
        return Path(chosen).expanduser().resolve()
    return Path(system.state_folder()).resolve()


def make_private(folder: Path) -> Path:
    """Creates a folder, and any parents, that only the owner can enter."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_private(path: Path, content: bytes, *, sync: bool = False) -> None:
    """Replaces a file by rename, so that a reader never sees half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class LapFolder:
    """Locates one attempt's files. Attempt 0 is the baseline."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.prompt = path / "prompt.md"
        self.raw = path / "raw.log"  # The agent's output, byte for byte.
        self.stderr = path / "stderr.log"  # Only where `raw` is a stream of events.
        self.readable = path / "output.log"  # Only where `raw` is a stream of events.
        self.state = path / "state"  # The state file as the lap left it.
        self.checks = path / "checks"

    @property
    def output(self) -> Path:
        """Returns the log to show to a person."""
        return self.readable if self.readable.exists() else self.raw


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.home = path.parent.parent
        self.journal = path / "journal.jsonl"
        self.lock = path / "supervisor.lock"
        self.supervisor_log = path / "supervisor.log"
        self.progress = path / "progress.json"
        self.requests = path / "requests"
        self.shadow = path / "shadow.git"
        self.oracle = path / "oracle"  # The pinned copy.
        self.scratch = path / "scratch"
        self.caller_lock = path / "next.lock"  # Held by a `loopwatch next` that waits for a lap.
        self.visit_lock = path / "visit.lock"  # Held while a person has a shell or a chat open in the tree.
        self.told = path / "told"  # `loopwatch next` has told its loop how the run ended.
        self.landed = path / "landed"  # An earlier release noted its last landing here.
        self.landing = path / "landing"  # The logs and the scratch copy of a landing.
        self.moving = self.landing / "moving.json"  # There while `land --merge` moves the person's branch.
        self.worktree = self.home / "worktrees" / self.id  # The top of it, for a run that has one.

    def worker_tree(self, number: int) -> Path:
        """Returns the top of a worker's worktree."""
        return self.worktree.with_name(f"{self.id}-w{number}")

    def worker_trees(self) -> list[Path]:
        return sorted(self.worktree.parent.glob(f"{self.id}-w*"))

    def lap(self, attempt: int) -> LapFolder:
        """A negative attempt is a worker's, as `Assignment.log_attempt` gives it."""
        if attempt < 0:
            return LapFolder(self.path / "laps" / f"w{-attempt:04d}")
        return LapFolder(self.path / "laps" / f"{attempt:04d}")


def run_folder(root: Path, run_id: str) -> RunFolder:
    """Returns the folder of the run with this id, which need not exist."""
    return RunFolder(root / "runs" / run_id)


def run_folders(root: Path) -> list[RunFolder]:
    runs = root / "runs"
    names = os.listdir(runs) if runs.is_dir() else []
    return [RunFolder(runs / name) for name in names if not name.startswith(".")]
