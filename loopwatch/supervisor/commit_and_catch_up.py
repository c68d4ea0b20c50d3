"""The supervisor's part in landing: `commit`, catching up with a branch, and conflict markers."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.secrets import mask
from loopwatch.base.text import listed, one_line
from loopwatch.core.model import commands, events
from loopwatch.core.model.landing import CatchUp, LandingRefusal
from loopwatch.core.model.measurement import CheckResult, Measurement
from loopwatch.core.rules.outgoing import MARKER_ATTRIBUTE, adds_conflict_markers
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, make_private, write_private
from loopwatch.store.run_secrets import secrets_of
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.graphs import members
from loopwatch.supervisor.side_effects import notice
from loopwatch.workspace.git import GitFailed, split, to_bytes, to_name, user_git
from loopwatch.workspace.moved_project import origin_now
from loopwatch.workspace.snapshots import Snapshots

# Most runs need none of `loopwatch.landing`, so it is loaded late.
if TYPE_CHECKING:
    from loopwatch.landing.repository import Repository
    from loopwatch.landing.scratch import Tick

_MOST_PATHS_NAMED = 200


class _GraphMember(NamedTuple):
    folder: RunFolder
    run: Run
    snapshots: Snapshots


def commit_lap(context: RunContext, tick: "Tick") -> None:
    """Commits the last lap's work. A commit that fails is reported, and halts nothing."""
    from loopwatch.landing import targets
    from loopwatch.landing.move import recover
    from loopwatch.landing.pipeline import open_pipeline
    from loopwatch.landing.repository import Repository
    from loopwatch.landing.work import NotLanded, work_of_lap

    run = context.run
    try:
        with contextlib.closing(Repository(context.tree)) as repository:
            recover(repository)
            work, target = work_of_lap(context, run.laps[-1]), targets.for_commit(repository)
            with open_pipeline(context, repository, work, target, tick) as pipeline:
                commit, update, theirs = pipeline.commit()
    except (LoopwatchError, OSError) as error:
        words = error.refusal.words if isinstance(error, NotLanded) else ""
        why = mask(f"{error} {words[-2000:]}", secrets_of(context.folder, run))
        context.record(events.LapCommitted(time.time(), error=one_line(why, 600)))
        return
    told = " ".join(earlier.text for earlier in run.notices if earlier.kind == "not_committed")
    if new := sorted(path for path in theirs if path not in told):
        text = f"These untracked files of yours were changed, and not committed: {listed(new, 20)}."
        notice(context, "not_committed", text, "`git add` those that belong in the repository.")
    reformatted = tuple(change.path for change in update.files)
    settled = context.snapshots.take() if reformatted else None
    context.record(events.LapCommitted(time.time(), commit, reformatted=reformatted, settled=settled))


def retry_onto(
    context: RunContext, request: commands.Request, command: commands.RetryOnto
) -> events.RequestGranted:
    from loopwatch.landing import catch_up

    run = context.run
    now = notice_edits(context)
    refusal = catch_up.last_refusal(context.folder, run)
    trouble = _trouble_for_the_agent(refusal)
    with _repository(context) as repository:
        # Work that was refused on the local branch must fit that one, whatever its remote has.
        only_here = refusal is not None and refusal.to == "merged" and refusal.onto == command.branch
        commit, branch = catch_up.newest_commit(repository, command.branch, only_here=only_here)
        _refuse_to_drop_their_commits(context, repository, branch, commit)
        caught_up, tree = _bring_in(context, repository, branch, commit, now)
        if tree == now and not (caught_up.paths or trouble or command.message):
            raise BadInput(f"The run has all of {branch} already, so there is nothing to catch up with.")
        _follow_with_head(context, repository, commit)
    needs_lap = bool(caught_up.conflicts or trouble or command.message)
    caught_up = replace(caught_up, trouble=trouble, needs_lap=needs_lap)
    return events.RequestGranted(time.time(), request, now, tree, caught_up=caught_up)


def _trouble_for_the_agent(refusal: LandingRefusal | None) -> str:
    """Returns what a hook or the guard refused. No check would show the agent that."""
    if refusal is None or refusal.obstacle not in ("hook", "guard"):
        return ""
    return f"{refusal.why}\n{refusal.words}".strip()


def _refuse_to_drop_their_commits(
    context: RunContext, repository: "Repository", branch: str, commit: str
) -> None:
    """Catching up takes out what the branch lacks. In the person's own folder, that is theirs to do."""
    from loopwatch.landing.work import current_start

    start = current_start(context.run).commit
    if context.run.settings.worktree or start is None or repository.is_ancestor(start, commit):
        return
    if commit != repository.resolve("HEAD"):
        raise BadInput(
            f"The run works in your own folder, on commits that {branch} lacks, so nothing was changed. "
            f"Merge or pull {branch} yourself, then retry onto the branch that you are on."
        )


def notice_merged(context: RunContext, head: str | None, now: str) -> None:
    """Records the person's newer commits as theirs, if the agent has merged them itself."""
    run = context.run
    before = next((lap.head for lap in reversed(run.laps) if lap.head), run.trees.head)
    branch = run.created.origin.branch
    first = run.trees.head
    if not (head and before and first and branch) or head == before:
        return
    with contextlib.suppress(LoopwatchError):
        commit = _newest_of_theirs(context, branch, first, before, head)
        current = run.trees.caught_up.commit if run.trees.caught_up else first
        if commit is None or commit == current:
            return
        from loopwatch.workspace.cloning import copy_commits

        with _repository(context) as repository:
            copy_commits(context.tree, repository.top, commit)
            caught_up, _ = _bring_in(context, repository, branch, commit, now)
        context.record(events.BranchMerged(time.time(), replace(caught_up, conflicts=())))


def _newest_of_theirs(context: RunContext, branch: str, first: str, before: str, head: str) -> str | None:
    """Gives the person's newest commit under `head`, if the lap brought it in or undid a later one."""
    run = context.run
    git = user_git(context.tree)
    theirs = git.line("rev-list", "--topo-order", f"--remotes=*/{branch}", "--not", first, "--").split()
    if run.settings.worktree:  # In their own folder, the agent's commits are on that branch too.
        origin = user_git(origin_now(context.folder, run))
        theirs += (origin.ask("rev-list", f"refs/heads/{branch}", "--not", first, "--") or "").split()
    if not theirs and not run.trees.caught_up:
        return None
    history = git.line("rev-list", "--topo-order", head, "--not", first, "--").split()
    earlier = set(git.line("rev-list", before, "--not", first, "--").split())
    newest = next(filter(set(theirs).__contains__, history), None)
    current = run.trees.caught_up.commit if run.trees.caught_up else None
    if current in earlier and current not in history:
        return newest or first
    return None if newest in earlier else newest


@contextlib.contextmanager
def _repository(context: RunContext) -> Iterator["Repository"]:
    from loopwatch.landing.repository import Repository

    with contextlib.closing(Repository(origin_now(context.folder, context.run))) as repository:
        yield repository


def _bring_in(
    context: RunContext, repository: "Repository", branch: str, commit: str, now: str
) -> tuple[CatchUp, str]:
    from loopwatch.landing import catch_up
    from loopwatch.landing.work import work_so_far

    graph = context.run.created.graph
    others = members(context.folder, graph).values() if graph else ()
    runs = [
        _GraphMember(live.folder, live.run, Snapshots(live.folder.shadow, context.tree)) for live in others
    ]
    return catch_up.bring_in(context, repository, work_so_far(context, runs, now), branch, commit, now)


def _follow_with_head(context: RunContext, repository: "Repository", commit: str) -> None:
    """Moves HEAD to the commit, so that git shows the agent only the work. A branch only moves forward."""
    from loopwatch.landing.merging import Incoming, advance
    from loopwatch.workspace.cloning import copy_commits

    if context.run.settings.worktree:
        copy_commits(repository.top, context.tree, commit)
        git = user_git(context.tree)
        git("update-ref", "--no-deref", "HEAD", commit)
        git("reset", "--quiet")
        if repository.prefix:  # No snapshot has the rest of the repository.
            _update_outside(context, repository, commit)
        return
    head = repository.resolve("HEAD")
    if head and head != commit and repository.is_ancestor(head, commit) and not repository.prefix:
        advance(repository, "HEAD", head, Incoming(commit, only_the_index=True))


def _update_outside(context: RunContext, repository: "Repository", commit: str) -> None:
    """Checks out what the commit changes beside the run's folder, but for the files that laps changed."""
    from loopwatch.landing.work import current_start
    from loopwatch.workspace import checkout
    from loopwatch.workspace.git import join

    top = Path(user_git(context.tree).line("rev-parse", "--show-toplevel"))
    trees = map(repository.tree_of, (current_start(context.run).commit, commit))
    by_laps = set()
    if context.outside:
        by_laps = {context.outside.from_top(change.path) for change in context.outside.by_laps()}
    written = []
    for change in repository.objects.differences(*trees):
        if not change.stored or change.path.startswith(repository.prefix) or change.path in by_laps:
            continue
        if change.new:
            written.append(to_bytes(change.path))
        else:
            checkout.remove(top, change.path)
    user_git(top)("checkout-index", "--force", "-z", "--stdin", feed=join(written))


def with_conflict_markers(context: RunContext, measurement: Measurement) -> Measurement:
    """Adds a red check if the tree has markers that were not the person's. No check may read that file."""
    paths = _files_with_markers(context, context.run.trees.reference, measurement.snapshot)
    if not paths:
        return measurement
    words = (
        f"Conflict markers are left in {listed(paths, 20)}. Resolve the conflict, and remove them.\n"
        f"If a file is meant to hold such lines, give it `{MARKER_ATTRIBUTE}=32` in .gitattributes."
    )
    log = make_private(context.folder.lap(context.run.laps[-1].attempt).checks) / "conflict-markers.log"
    write_private(log, f"{words}\n".encode(errors="replace"))
    result = CheckResult(
        name="conflict markers",
        command="conflict markers",
        green=False,
        note=f"left in {listed(paths)}",
        excerpt=words,
        output_lines=len(paths),
        log=str(log.relative_to(context.folder.path)),
    )
    return replace(measurement, checks=(*measurement.checks, result))


def _files_with_markers(context: RunContext, reference: str, now: str) -> list[str]:
    snapshots = context.snapshots
    settings = context.run.settings
    written = {
        change.path for change in snapshots.differences(reference, now) if change.new and change.stored
    }
    paths = []
    for path in sorted(_with_marker_lines(snapshots, now, written - {settings.state, settings.log})):
        if adds_conflict_markers(snapshots.read(reference, path) or b"", snapshots.read(now, path) or b""):
            paths.append(path)
    return _not_meant_to_have_markers(context, paths)


def _with_marker_lines(snapshots: Snapshots, snapshot: str, paths: set[str]) -> set[str]:
    if not paths:
        return set()
    only = map(to_bytes, paths) if len(paths) <= _MOST_PATHS_NAMED else ()
    found = snapshots.objects.git(
        "grep", "-zlIF", "-e", "<<<<<<< ", "-e", ">>>>>>> ", snapshot, "--", *only, accept=(0, 1)
    )
    return paths & {to_name(name.partition(b":")[2]) for name in split(found)}


def _not_meant_to_have_markers(context: RunContext, paths: list[str]) -> list[str]:
    if not paths:
        return []
    from loopwatch.landing.staging import read_attributes

    try:
        attributes = read_attributes(user_git(context.tree), paths)
    except GitFailed:  # With no repository, no merge has left them.
        return []
    return [path for path in paths if MARKER_ATTRIBUTE not in attributes.get(path, ())]
