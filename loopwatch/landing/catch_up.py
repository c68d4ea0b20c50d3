"""Brings a branch of the person's into a run's snapshots. What comes in is theirs, and no lap's work.

Paths count from the run's folder.
"""

import contextlib
import os
from typing import NamedTuple

import msgspec

from loopwatch.base.errors import BadInput
from loopwatch.core.model.landing import CatchUp, LandingRefusal
from loopwatch.core.state.run import Run
from loopwatch.landing import github
from loopwatch.landing.build import Builder
from loopwatch.landing.own_trees import OwnTrees, open_own_trees, versions_in
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import failing_with_filters
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import StartingPoint, StoredRun, Work
from loopwatch.store.folder import RunFolder, make_private, write_private
from loopwatch.workspace.git import to_bytes
from loopwatch.workspace.objects import SYMLINK, UNSTORED, TreeEntry
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.three_way import merge_work


class _LastRefusal(msgspec.Struct):
    refusal: LandingRefusal
    laps: int  # It is out of date once there are more.


class _SnapshotPair(NamedTuple):
    old: str
    new: str


def note_refusal(folder: RunFolder, run: Run, refusal: LandingRefusal) -> None:
    with contextlib.suppress(OSError):
        noted = msgspec.json.encode(_LastRefusal(refusal, len(run.laps)))
        write_private(make_private(folder.landing) / "refused.json", noted)


def last_refusal(folder: RunFolder, run: Run) -> LandingRefusal | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        noted = msgspec.json.decode((folder.landing / "refused.json").read_bytes(), type=_LastRefusal)
        return noted.refusal if noted.laps == len(run.laps) else None
    return None


def newest_commit(repository: Repository, name: str, *, only_here: bool) -> tuple[str, str]:
    """Gives a branch's tip, or its remote's if that has gone further, with the name of the one chosen."""
    ref = None
    if not name.startswith("-"):
        ref = repository.git.ask("rev-parse", "--verify", "--quiet", "--symbolic-full-name", name)
    is_local = ref is not None and ref.startswith("refs/heads/")
    theirs, their_name = None, ""
    if not (is_local and only_here):
        theirs, their_name = _fetch_tip(repository, name, is_local=is_local)
    ours = None if ref is None else repository.resolve(f"{name}^{{commit}}")
    if theirs and theirs != ours and (ours is None or repository.is_ancestor(ours, theirs)):
        return theirs, their_name
    if ours is None:
        raise BadInput(f'--onto: there is no branch "{name}" in {repository.top}.')
    return ours, name


def _fetch_tip(repository: Repository, name: str, *, is_local: bool) -> tuple[str | None, str]:
    """Gives the tip and the name of a remote's branch: the one named, or the one that a local one follows."""
    remotes = repository.git.line("remote").split()
    if is_local:
        remote = repository.config.get(f"branch.{name}.remote")
        branch = repository.config.get(f"branch.{name}.merge", name).removeprefix("refs/heads/")
    else:
        remote = next((remote for remote in remotes if name.startswith(f"{remote}/")), None)
        branch = name.removeprefix(f"{remote}/")
    if remote not in remotes:
        return None, ""
    with contextlib.suppress(BadInput):  # With no network, what was last fetched will do.
        github.fetch(repository, remote, branch)
    return repository.resolve(f"refs/remotes/{remote}/{branch}"), f"{remote}/{branch}"


def bring_in(
    member: StoredRun, repository: Repository, work: Work, branch: str, commit: str, now: str
) -> tuple[CatchUp, str]:
    """Merges a commit into the run's snapshots. It also gives `now` so merged, with any conflict markers."""
    run = member.run
    snapshots = member.snapshots
    start = work.steps[-1].start
    if not member.snapshots.objects.sizes([start.snapshot]):  # It is that of an earlier loop in the graph.
        for shadow in work.shadows[1:]:
            other = Snapshots(shadow, snapshots.tree)
            if other.objects.sizes([start.snapshot]):
                snapshots.adopt(other, start.snapshot)
    target = LandingTarget(name=branch, commit=commit, branch=branch, was=commit, base=commit)
    with open_own_trees(repository, work, commit) as own:
        began = repository.tree_of(start.commit)
        theirs = repository.tree_of(commit)
        shared = Builder(own, target).shared_tree(start)
        all_of_it = _as_snapshots(member, own, start, began, theirs)
        # The branch may have some of the work already, which is no news to a tree that has the laps.
        news = all_of_it if shared == began else _as_snapshots(member, own, start, shared, theirs)

    def without_laps(snapshot: str) -> str:
        return merge_work(snapshots, all_of_it.old, all_of_it.new, snapshot, plan=run.settings.plan).snapshot

    def with_laps(snapshot: str) -> tuple[str, tuple[str, ...]]:
        labels = ("the work", branch)
        merged = merge_work(
            snapshots, news.old, snapshot, news.new, plan=run.settings.plan, markers=True, labels=labels
        )
        return merged.snapshot, merged.conflicts

    tree, conflicts = with_laps(now)
    paths = [change.path for change in snapshots.objects.differences(*all_of_it)]
    by_laps = {change.path for change in snapshots.objects.differences(run.trees.reference, now)}
    caught_up = CatchUp(
        branch=branch,
        commit=commit,
        start=without_laps(start.snapshot),
        reference=without_laps(run.trees.reference),
        checkpoint=with_laps(run.trees.checkpoint)[0],
        read=without_laps(run.review.read_snapshot),
        paths=tuple(paths),
        shared=tuple(sorted(by_laps.intersection(paths))),
        conflicts=conflicts,
    )
    return caught_up, tree


def _as_snapshots(
    member: StoredRun, own: OwnTrees, start: StartingPoint, old: str, new: str
) -> _SnapshotPair:
    """Gives the start's snapshot twice: with the files that differ as each of these trees checks them out."""
    repository = own.repository
    changes = [
        change
        for change in repository.objects.differences(old, new)
        if change.stored and change.path.startswith(repository.prefix) and own.is_work(change.path)
    ]
    plain = _checked_out(member, own, list(versions_in(changes)))
    before = {}
    after = {}
    for path, old_entry, new_entry, *_ in changes:
        name = path.removeprefix(repository.prefix)
        after[name] = plain[path, new_entry] if new_entry else None
        before[name] = plain[path, old_entry] if old_entry else None
        if own.found_at(start, path) == after[name]:
            before[name] = after[name]  # The person has committed an edit that the run had from the start.
    objects = member.snapshots.objects
    return _SnapshotPair(objects.edit(start.snapshot, before), objects.edit(start.snapshot, after))


def _checked_out(
    member: StoredRun, own: OwnTrees, versions: list[tuple[str, TreeEntry]]
) -> dict[tuple[str, TreeEntry], TreeEntry]:
    """Stores files of the repository in the shadow, as a checkout would write them."""
    repository = own.repository
    shadow = member.snapshots.objects
    git = failing_with_filters(repository)
    with_attributes = own.staging.attributes({path for path, _ in versions})
    always = repository.is_on("core.autocrlf")
    scratch = make_private(member.folder.landing / "incoming")
    try:
        for number, (path, entry) in enumerate(versions):
            attributes = with_attributes.get(path, {})
            converts = always or attributes.keys() & {"filter", "eol", "ident", "working-tree-encoding"}
            if converts and entry.mode not in (SYMLINK, UNSTORED):
                content = git("cat-file", "--filters", b"--path=" + to_bytes(path), entry.id)
            else:
                content = repository.objects.read(entry.id)
            (scratch / str(number)).write_bytes(content)
        names = b"".join(b"../landing/incoming/%d\n" % number for number in range(len(versions)))
        blobs = shadow.git.line("hash-object", "-w", "--no-filters", "--stdin-paths", feed=names).split()
    finally:
        for name in os.listdir(scratch):
            os.unlink(scratch / name)
    return {version: TreeEntry(version[1].mode, blob) for version, blob in zip(versions, blobs, strict=True)}
