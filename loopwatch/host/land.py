"""Lands a run's work, on a branch, in the person's own or as a pull request, and finds what is left out."""

import contextlib
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError, Refused
from loopwatch.base.secrets import mask, mask_all
from loopwatch.base.text import count, listed
from loopwatch.core import explain
from loopwatch.core.model import graph
from loopwatch.core.model.landing import Destination, Landed, Landing, LeftOut, Merged, WhyLeftOut
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.morning import report_of
from loopwatch.host.states import open_run
from loopwatch.host.values import LandingOptions, LandingReport
from loopwatch.landing import github, leftovers
from loopwatch.landing.branches import build_commits, current_branch, publish_branch
from loopwatch.landing.commits import BranchMaterial, CommitStep
from loopwatch.landing.github import push_target
from loopwatch.landing.landed import last_landing, note_landing
from loopwatch.landing.merging import Incoming, MergeConflict, merge_into_current_branch
from loopwatch.landing.repository import Repository
from loopwatch.process import tree_lock
from loopwatch.store.run_secrets import secrets_of
from loopwatch.views import commit_messages, landing, pull_request
from loopwatch.views.narration import Line
from loopwatch.workspace import own_work
from loopwatch.workspace.cloning import copy_commits
from loopwatch.workspace.git import split, to_bytes, to_name
from loopwatch.workspace.moved_folder import origin_now
from loopwatch.workspace.objects import selector
from loopwatch.workspace.outside import Outside


@dataclass(frozen=True)
class BuiltWork:
    """Holds a run's work as commits, before any branch points at them."""

    repository: Repository
    landed: Landed
    work: BranchMaterial
    runs: list[LocalRun]  # Those whose work is in it: this one, and those that it came after.


def branch_name(run: Run) -> str:
    return "loopwatch/" + re.sub(r"\s+|\.{2,}|\.(lock)?$", "-", run.name)


def repository_of(local_run: LocalRun) -> Repository:
    origin = origin_now(local_run.folder, local_run.run)
    if not origin.is_dir():
        advice = f"If it was moved, run `loopwatch land {local_run.run.id}` in its new place."
        raise Refused(f"{origin} is gone. {advice}")
    return Repository(origin)


def build_work(
    local_run: LocalRun, branch: str | None, *, verified_part: bool, include: Collection[str] = ()
) -> BuiltWork:
    """`include` names files of the person's own that are to go on the branch, from the run's folder."""
    refuse_inside_lap(local_run.folder.home)
    run = local_run.run
    if run.status not in ACCEPTED and not verified_part:
        raise Refused(
            f"Only a done or approved run is landed, and this one {explain.stands(run)}. "
            "Finish or approve it first, or add --verified to take only its verified laps."
        )
    if not _steps(run):
        raise Refused("No lap of this run was verified, so there is nothing to land.")
    if run.status not in ACCEPTED and (paths := _taken_out_since_verified(local_run)):
        raise Refused(
            f"The last verified lap still holds what you have since taken out of {listed(paths)}. "
            "Retry until a lap is verified without it, or rewind to that lap to land it as it was."
        )
    repository, members = repository_of(local_run), local_run.graph_members()
    work = _work(local_run, members, include)
    for member in members:
        if member.run.created.whole_worktree:
            copy_commits(
                member.folder.worktree, repository.top, *{lap.head for lap in member.run.laps if lap.head}
            )
    landed = build_commits(repository, local_run.snapshots, branch or branch_name(run), work)
    links = run.created.graph
    included = graph.with_upstream(links.after, run.name) if links else {run.name}
    runs = [member for member in members if member.run.name in included]
    return BuiltWork(repository, _with_leftovers(local_run, repository, landed, work), work, runs)


def _taken_out_since_verified(local_run: LocalRun) -> list[str]:
    run, snapshots = local_run.run, local_run.snapshots
    verified = run.verified_laps[-1]
    assert verified.after
    paths: set[str] = set()
    for each in run.review.taken_out:
        if each.attempt >= verified.attempt:
            paths.update(change.path for change in snapshots.changes(each.saved, each.target))
    differing = {change.path for change in snapshots.changes(verified.after, run.trees.latest)}
    return sorted((paths & differing).difference(run.settings.notes))


def make_branch(local_run: LocalRun, built: BuiltWork) -> None:
    publish_branch(built.repository, local_run.snapshots, built.landed)
    _note(built, commit=built.landed.commit, branch=built.landed.branch)


def merge(local_run: LocalRun, built: BuiltWork) -> Merged:
    """Brings the work into the person's branch. The run's own branch is made only once that has worked."""
    run, repository, landed = local_run.run, built.repository, built.landed
    if holder := tree_lock.holder_of(local_run.folder.home, repository.top):
        raise Refused(
            f"Nothing was merged, because run {holder.run_id} is at work in this repository's files. "
            "Wait for it or stop it, or land on a branch."
        )
    last, earlier = built.work.steps[-1], last_landing(local_run.folder)
    verified = None
    if not run.settings.worktree:
        files = local_run.snapshots.objects.entries(last.snapshot)
        verified = {repository.prefix + path: entry.id for path, entry in files.items()}
    message = mask(landing.merge_message(run, landed.branch), built.work.secrets)
    incoming = Incoming(landed.commit, message, last.head, earlier.merged if earlier else None, verified)
    try:
        merged = merge_into_current_branch(repository, incoming)
    except MergeConflict as conflict:
        raise Refused(landing.conflict(run, landed.branch, conflict.paths, conflict.uncommitted)) from None
    with contextlib.suppress(BadInput):  # The name may be taken, and the work is safe without it.
        make_branch(local_run, built)
    _note(built, commit=merged.commit, merged=merged)
    return merged


def open_pull_request(local_run: LocalRun, built: BuiltWork, title: str, text: str) -> str:
    """Pushes the run's branch, and gives the pull request's address."""
    repository, landed = built.repository, built.landed
    target = github.push_target(repository, built.work.base)
    make_branch(local_run, built)
    earlier = last_landing(local_run.folder)
    github.push(repository, target.remote, landed.branch, earlier.pushed if earlier else None)
    _note(built, pushed=landed.commit)
    address = github.open_pull_request(repository, landed.branch, target.base, title, text)
    _note(built, pull_request=address)
    return address


def _note(built: BuiltWork, **facts: object) -> None:
    left_out = tuple(each.path for each in built.landed.left_out if each.why != "uncommitted")
    for member in built.runs:
        if steps := _steps(member.run):
            snapshot = steps[-1].snapshot
            noted = last_landing(member.folder) or Landing(snapshot)
            if noted.snapshot != snapshot:
                noted = replace(noted, pull_request=None)  # It does not hold the newer work yet.
            if "merged" in facts:
                noted = replace(noted, merged_snapshot=snapshot)
            note_landing(member.folder, replace(noted, snapshot=snapshot, left_out=left_out, **facts))


def _work(local_run: LocalRun, members: list[LocalRun], include: Collection[str]) -> BranchMaterial:
    by_name = {member.run.name: member for member in members}
    line = [local_run]  # Back to the first loop, through the first of each `after`.
    while line[0].run.settings.after:
        if (needed := line[0].run.settings.after[0]) not in by_name:
            raise Refused(
                f"The run of {needed} has been cleaned away. The work is still in {local_run.run.tree}."
            )
        line.insert(0, by_name[needed])
    for member in line[:-1]:
        for step in (CommitStep(member.run.trees.first, ""), *_steps(member.run)):
            local_run.snapshots.adopt(member.snapshots, step.snapshot)
    first = line[0]
    secrets = {value for member in line for value in secrets_of(member.folder, member.run)}
    steps = [step for member in line for step in _steps(member.run)]
    files = local_run.snapshots.files(steps[-1].snapshot) if include else {}
    for path in include:
        if not any(map(selector([path]), files)):
            raise BadInput(
                f"--include: {path} is ignored, or is not in the tree that was verified. "
                "Give its path from the run's folder."
            )
    mine = own_work.read(first.folder, first.run, first.snapshots)
    outside = Outside.as_last_seen(local_run.folder)
    return BranchMaterial(
        base=first.run.trees.head,
        baseline=first.run.trees.first,
        steps=steps,
        notes=[name for each in members for name in (each.run.settings.state, each.run.settings.log) if name],
        personal=own_work.personal_paths(mine, first.snapshots),
        personal_blobs=own_work.personal_blobs(first.snapshots),
        include=include,
        put_back=outside.put_back_since() if outside else (),
        secrets=secrets,
    )


def _steps(run: Run) -> list[CommitStep]:
    steps = [
        CommitStep(laps[-1].after, commit_messages.commit_message(run, laps), laps[-1].head)
        for laps in commit_messages.commits_of(run)
        if laps[-1].after
    ]
    if run.status in ACCEPTED and run.trees.final and not (steps and steps[-1].snapshot == run.trees.final):
        steps.append(CommitStep(run.trees.final, commit_messages.closing_message(run), run.laps[-1].head))
    if steps and (joined := run.settings.after[1:]):
        steps.insert(0, CommitStep(run.trees.first, f"Merge the work of {listed(joined)}\n"))
    return steps


def _with_leftovers(
    local_run: LocalRun, repository: Repository, landed: Landed, work: BranchMaterial
) -> Landed:
    """Adds what no snapshot shows, and says which of it all the branch seems to need."""
    reasons: dict[str, WhyLeftOut] = {each.path: each.why for each in landed.left_out}
    with contextlib.suppress(LoopwatchError):  # A worktree may have been deleted by hand.
        reasons = _unseen_changes(local_run, repository, landed.commit) | reasons
    gate = local_run.run.settings.gate
    commands = [mask(check.run, work.secrets) for check in (*gate.checks, gate.done) if check]
    users = leftovers.users_of(repository, landed.commit, reasons, commands)
    left_out = tuple(LeftOut(path, why, users.get(path)) for path, why in sorted(reasons.items()))
    return replace(landed, left_out=left_out)


def _unseen_changes(local_run: LocalRun, repository: Repository, commit: str) -> dict[str, WhyLeftOut]:
    run, prefix = local_run.run, repository.prefix
    top = local_run.folder.worktree if run.settings.worktree else repository.top
    tree = top / os.fsdecode(to_bytes(prefix))
    if not tree.is_dir():
        return {}
    snapshots = local_run.snapshots.at(tree)
    tops = [to_bytes(prefix) + path for path in snapshots.ignored()]
    ignored = leftovers.changed_since_the_baseline(top, tops, run)
    ignored = {
        path: status for path, status in ignored.items() if not leftovers.written_by_a_check(run, status)
    }
    found: dict[str, WhyLeftOut] = dict.fromkeys(
        leftovers.unlike_commit(repository, commit, top, ignored), "ignored"
    )
    if prefix:
        found.update(dict.fromkeys(_changed_outside(run, repository, commit, top), "outside"))
    return found


def _changed_outside(run: Run, repository: Repository, commit: str, top: Path) -> set[str]:
    committed = repository.objects.entries(commit)
    if run.settings.worktree:
        tops = os.listdir(os.fsencode(top))
    else:
        tops = split(repository.git("ls-files", "-coz", "--exclude-standard"))
    inside = selector([repository.prefix])
    changed = [path for path in leftovers.changed_since_the_baseline(top, tops, run) if not inside(path)]
    deleted = {
        path
        for path in committed
        if not inside(path) and not os.path.lexists(os.fsencode(top) + b"/" + to_bytes(path))
    }
    left_by_choice = {
        to_name(record[2:]) for record in split(repository.git("ls-files", "-tz")) if record.startswith(b"S")
    }  # A sparse checkout never had these.
    return leftovers.unlike_commit(repository, commit, top, changed) | (deleted - left_by_choice)


def read_landing_options(run: str) -> LandingOptions:
    local_run = open_run(run)
    repository = repository_of(local_run)
    names = (branch_name(local_run.run), current_branch(repository.top))
    try:
        return LandingOptions(*names, push_target(repository, local_run.run.trees.head))
    except BadInput as error:
        return LandingOptions(*names, None, str(error))


def land_run(
    run: str, branch: str | None, verified_part: bool, include: tuple[str, ...], to: Destination
) -> LandingReport:
    local_run = open_run(run)
    built = build_work(local_run, branch, verified_part=verified_part, include=include)
    title, text = _pull_request(built)
    notes: list[Line]
    if to == "merged":
        notes = _merge_notes(merge(local_run, built))
    elif to == "pull_request":
        address = open_pull_request(local_run, built, title, text)
        notes = [[(f"Pushed {built.landed.branch}. Its pull request is open: {address}", "good")]]
    else:
        make_branch(local_run, built)
        made = f"Made the branch {built.landed.branch}, with {count(built.landed.commits, 'commit')}."
        notes = [[(made, "good"), " That changed none of your other branches, and no file."]]
    for warning in landing.warnings(local_run.run, built.landed):
        notes.append([(warning, "warn")])
    return LandingReport(title, text, notes)


def _pull_request(built: BuiltWork) -> tuple[str, str]:
    """Gives its title and its text."""
    repository, secrets, now = built.repository, built.work.secrets, time.time()
    trees = (repository.tree_of(built.work.base), repository.tree_of(built.landed.commit))
    files = [
        pull_request.ChangedFile(each.path, each.added, each.removed)
        for each in repository.objects.differences(*trees, count_lines=True)
    ]
    descriptions = [mask_all(pull_request.describe(each.run, now), secrets) for each in built.runs]
    text = pull_request.body(descriptions, files, [report_of(each) for each in built.runs])
    return pull_request.title(descriptions), mask(text, secrets)


def _merge_notes(merged: Merged) -> list[Line]:
    notes: list[Line] = [[(landing.merged_sentence(merged), "good")]]
    if merged.still_edited:
        names = listed(merged.still_edited, 20)
        notes.append([(f"Your own edits to these are still there, uncommitted: {names}.", "dim")])
    return notes
