"""Says where a run's work has gone, and how far its target has moved. Lists ask often, so this is light."""

import contextlib
import os

import msgspec
from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.landing import Landing, TargetNews
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.store.folder import RunFolder, make_private, write_private


class TargetStanding(msgspec.Struct):
    """Holds what git last said of the branch that the run began on, and of those that it has landed on."""

    has_the_work: bool = False
    moved: TargetNews | None = None
    undone_on: list[str] = []  # The person has reset a landing away on these branches, or deleted them.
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


def note_step(folder: RunFolder, step: str) -> None:
    """Says what a landing is doing, for a front end that waits for it. Empty text says that it has ended."""
    with contextlib.suppress(OSError):  # A full disk is for the landing itself to report.
        if step:
            write_private(folder.landing / "step", step.encode(errors="replace"))
        else:
            (folder.landing / "step").unlink()


def step_under_way(folder: RunFolder) -> str:
    try:
        return (folder.landing / "step").read_text(errors="replace")
    except OSError:
        return ""


def what_is_left(landing: Landing, standing: TargetStanding) -> Landing | None:
    """Returns a landing without what the person has undone of it, or None if nothing is left."""
    if landing.merged and landing.merged.branch in standing.undone_on:
        landing = replace(landing, merged=None, merged_snapshot=None)
    if landing.branch in standing.undone_on:
        landing = replace(landing, branch=None)
    is_somewhere = landing.merged or landing.branch or landing.pull_request
    return landing if is_somewhere or not standing.undone_on else None


def has_work_for_its_branch(run: Run) -> bool:
    is_at_rest = run.status in ("waiting", "stopped")
    has_work = run.status in ACCEPTED or (is_at_rest and bool(run.verified_laps))
    return has_work and bool(run.created.origin.branch)


def target_standing(folder: RunFolder, run: Run) -> TargetStanding:
    """Git is asked only when one of the branches has moved."""
    if not (has_work_for_its_branch(run) or run.landings):
        return TargetStanding()
    file = folder.landing / "target.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        known = msgspec.json.decode(file.read_bytes(), type=TargetStanding)
        if known.asked_at == _state(run, known.ref_files):
            return known
    standing = _ask_git(folder, run)
    with contextlib.suppress(OSError):
        if standing.asked_at and folder.journal.exists():
            write_private(make_private(folder.landing) / file.name, msgspec.json.encode(standing))
    return standing


def _ask_git(folder: RunFolder, run: Run) -> TargetStanding:
    from loopwatch.landing.target_news import BranchSearch

    standing = TargetStanding()
    with (
        contextlib.suppress(LoopwatchError, OSError),  # The folder may have gone.
        contextlib.closing(BranchSearch(folder, run, landings_of(folder, run))) as search,
    ):
        standing.ref_files = search.ref_files()
        standing.asked_at = _state(run, standing.ref_files)
        if has_work_for_its_branch(run):
            standing.has_the_work, standing.moved = search.look_at_first_branch()
        standing.undone_on = search.undone_on()
    return standing


def _state(run: Run, files: list[str]) -> str:
    stamps = []
    for file in files:
        with contextlib.suppress(OSError):
            status = os.stat(file)
            stamps.append((status.st_ino, status.st_mtime_ns))
    return f"{run.status} {len(run.laps)} {run.trees.final} {len(run.landings)} landings {stamps}"
