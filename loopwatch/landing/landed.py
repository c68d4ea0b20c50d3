"""Says where a run's work has gone, and how far its target has moved. Lists ask often, so this is light."""

import contextlib
import os

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.landing import Landing, TargetNews
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.store.folder import RunFolder, make_private, write_private


class TargetStanding(msgspec.Struct):
    """Holds what git last said of the branch that the run began on."""

    has_the_work: bool = False
    moved: TargetNews | None = None
    ref_files: list[str] = []
    asked_at: str = ""  # Names the state of the run and of those files.


def landings_of(folder: RunFolder, run: Run) -> list[Landing]:
    """An earlier release kept a run's last landing in a file beside the journal."""
    try:
        noted = folder.landed.read_bytes()
    except OSError:
        return run.landings
    try:
        return [msgspec.json.decode(noted, type=Landing), *run.landings]
    except msgspec.DecodeError:
        return [Landing(noted.decode(errors="replace")), *run.landings]  # The first wrote only the snapshot.


def last_landing(folder: RunFolder, run: Run) -> Landing | None:
    return next(reversed(landings_of(folder, run)), None)


def target_standing(folder: RunFolder, run: Run) -> TargetStanding:
    """Git is asked only when the branch has moved."""
    has_work = run.status in ACCEPTED or (run.status in ("waiting", "stopped") and run.verified_laps)
    if not (has_work and run.created.origin.branch):
        return TargetStanding()
    file = folder.landing / "target.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        known = msgspec.json.decode(file.read_bytes(), type=TargetStanding)
        if known.asked_at == _state(run, known.ref_files):
            return known
    from loopwatch.landing.target_news import ask_git, ref_files

    standing = TargetStanding()
    with contextlib.suppress(LoopwatchError, OSError):  # The folder may have gone.
        standing.ref_files = ref_files(run)
        standing.asked_at = _state(run, standing.ref_files)
        standing.has_the_work, standing.moved = ask_git(folder, run, last_landing(folder, run))
    with contextlib.suppress(OSError):
        if standing.asked_at and folder.journal.exists():
            write_private(make_private(folder.landing) / file.name, msgspec.json.encode(standing))
    return standing


def _state(run: Run, files: list[str]) -> str:
    stamps = []
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            stamps.append((status.st_ino, status.st_mtime_ns))
    return f"{run.status} {len(run.laps)} {run.trees.final} {len(run.landings)} {stamps}"
