"""Lands a run's work for a front end: runs the pipeline, records what it did, and says so."""

import contextlib
import os
import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError, Refused
from loopwatch.base.secrets import mask, mask_all
from loopwatch.core.model import commands, events, graph
from loopwatch.core.model.landing import BuiltWork, Landing, LandingRefusal, LandingWish
from loopwatch.core.rules.on_the_target import why_not_catch_up
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.morning import report_of
from loopwatch.host.states import open_run
from loopwatch.host.values import LandingOptions, LandingReport
from loopwatch.landing import catch_up, github, move, targets
from loopwatch.landing.landed import last_landing
from loopwatch.landing.pipeline import Pipeline, open_pipeline
from loopwatch.landing.repository import Repository
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import (
    NotLanded,
    Work,
    current_start,
    first_start,
    refuse_unless_landable,
    steps_of,
    work_to_land,
)
from loopwatch.process import tree_lock
from loopwatch.process.locks import try_lock
from loopwatch.store.folder import make_private, write_private
from loopwatch.store.journal import JournalWriter
from loopwatch.views import landing_text as words
from loopwatch.views import pull_request
from loopwatch.workspace.cloning import copy_commits
from loopwatch.workspace.git import current_branch
from loopwatch.workspace.moved_project import origin_now


def read_landing_options(run: str) -> LandingOptions:
    with _repository_of(open_run(run)) as repository:
        branch = current_branch(repository.top)
        try:
            github.push_target(repository)
        except BadInput as error:
            return LandingOptions(branch, str(error))
    return LandingOptions(branch)


def land_run(run: str, wish: LandingWish) -> LandingReport:
    local_run = open_run(run)
    refuse_inside_lap(local_run.folder.home)
    refuse_unless_landable(local_run, verified_part=wish.verified_part)
    with _only_landing(local_run) as is_ours, _repository_of(local_run) as repository:
        if not is_ours:
            raise Refused(f"Run {local_run.run.id} is being landed already. Wait for that to end.")
        _settle_last_move(local_run, repository)
        members = local_run.graph_members()
        work = work_to_land(local_run, members, wish.include)
        _fetch_agents_commits(repository, members, work)
        target = _target(local_run, repository, work, wish)
        try:
            with open_pipeline(local_run, repository, work, target) as pipeline:
                return _Lander(local_run, repository, work, target, pipeline).land(wish)
        except NotLanded as error:
            refusal = mask_all(_with_way_on(local_run, target, wish, error.refusal), work.secrets)
    catch_up.note_refusal(local_run.folder, local_run.run, refusal)
    return LandingReport(refusal=refusal)


def settle_interrupted(local_run: LocalRun) -> None:
    """Finishes or undoes a merge whose process was killed. If that fails, `land` says what is in the way."""
    with (
        contextlib.suppress(LoopwatchError, OSError),
        _only_landing(local_run) as is_ours,
        _repository_of(local_run) as repository,
    ):
        if is_ours:
            _settle_last_move(local_run, repository)


class _Lander:
    def __init__(
        self,
        local_run: LocalRun,
        repository: Repository,
        work: Work,
        target: LandingTarget,
        pipeline: Pipeline,
    ) -> None:
        self._local_run = local_run
        self._repository = repository
        self._work = work
        self._target = target
        self._pipeline = pipeline

    def land(self, wish: LandingWish) -> LandingReport:
        built = self._pipeline.prepare(wish)
        push = self._target.push
        remarks = words.remarks(self._local_run.run, built, measures=wish.to != "branch")
        report = LandingReport(notes=remarks, branch=built.branch, commit=built.commit)
        if wish.to != "merged":
            title, text = self._pull_request(built)
            report = replace(report, title=title, text=text)
        if (push or built.unmeasured) and wish.agreed != built.commit:
            return replace(report, question=words.question(built, push))
        landing = self._pipeline.landing(built, last_landing(self._local_run.folder, self._local_run.run))
        if wish.to == "merged":
            outcome = self._merge(built, landing)
        elif push:
            outcome = self._open_pull_request(built, landing, report)
        else:
            self._pipeline.make_branch(built)
            _record(self._local_run, replace(landing, branch=built.branch))
            return replace(report, outcome=[words.made_branch(built, is_new=self._target.was is None)])
        if self._pipeline.tick_their_plan():
            outcome.append([(f"The finished items are ticked in your {self._work.plan}.", "dim")])
        return replace(report, outcome=outcome)

    def _merge(self, built: BuiltWork, landing: Landing) -> list[words.Line]:
        folder = self._local_run.folder
        merged = self._pipeline.merged(built)
        _refuse_while_a_loop_is_at_work(self._local_run, self._repository)
        landing = replace(landing, merged=merged, merged_snapshot=landing.snapshot)
        write_private(folder.moving, msgspec.json.encode(landing), sync=True)
        try:
            update = self._pipeline.merge()
        finally:
            _settle_last_move(self._local_run, self._repository)
        return words.merged(built, replace(merged, still_edited=tuple(update.edited)))

    def _open_pull_request(
        self, built: BuiltWork, landing: Landing, report: LandingReport
    ) -> list[words.Line]:
        push = self._target.push
        assert push
        if built.commit != self._target.was and self._pipeline.is_checked_out():
            raise BadInput(f"The branch {built.branch} is checked out. Switch to another, then try again.")
        self._pipeline.push(built)
        pushed_branches = tuple(sorted({*landing.pushed_branches, built.branch}))
        landing = replace(landing, branch=built.branch, pushed=built.commit, pushed_branches=pushed_branches)
        try:
            self._pipeline.make_branch(built)
            address = github.open_pull_request(
                self._repository, push, built.branch, report.title, report.text
            )
            landing = replace(landing, pull_request=address)
        finally:
            _record(self._local_run, landing)
        return [[(f"Pushed {built.branch}. Its pull request is open: {address}", "good")]]

    def _pull_request(self, built: BuiltWork) -> tuple[str, str]:
        """Gives its title and its text."""
        repository = self._repository
        secrets = self._work.secrets
        now = time.time()
        base = self._target.base
        if base and self._target.is_our_branch:
            base = repository.git.ask("merge-base", base, built.commit)
        trees = (repository.tree_of(base), repository.tree_of(built.commit))
        files = [
            pull_request.FileInBody(change.path, change.added, change.removed)
            for change in repository.objects.differences(*trees, count_lines=True)
        ]
        runs = _with_upstream(self._local_run)
        descriptions = [mask_all(pull_request.describe(member.run, now), secrets) for member in runs]
        text = pull_request.body(descriptions, files, [report_of(member) for member in runs])
        return pull_request.title(descriptions), mask(text, secrets)


def _target(local_run: LocalRun, repository: Repository, work: Work, wish: LandingWish) -> LandingTarget:
    if wish.to == "merged":
        _refuse_while_a_loop_is_at_work(local_run, repository)
        return targets.for_merge(repository)
    choose = targets.for_pull_request if wish.to == "pull_request" else targets.for_branch
    return choose(repository, local_run.run, work, wish.branch)


def _refuse_while_a_loop_is_at_work(local_run: LocalRun, repository: Repository) -> None:
    if holder := tree_lock.holder_of(local_run.folder.home, repository.top):
        raise Refused(
            f"Nothing was merged, because run {holder.run_id} is at work in this repository's files. "
            "Wait for it or stop it, or land on a branch."
        )


def _with_way_on(
    local_run: LocalRun, target: LandingTarget, wish: LandingWish, refusal: LandingRefusal
) -> LandingRefusal:
    lap_may_help = refusal.obstacle not in ("uncommitted", "message") and not why_not_catch_up(local_run.run)
    if refusal.obstacle == "red" and target.commit == current_start(local_run.run).commit:
        lap_may_help = False  # Nothing would come in, and the run's own tree is green.
    return replace(refusal, to=wish.to, onto=target.onto if lap_may_help else None)


def _fetch_agents_commits(repository: Repository, members: list[LocalRun], work: Work) -> None:
    """Fetches from the worktrees the agent's commits, and any start that the person has since dropped."""
    commits = {commit for step in work.steps for commit in (step.head, step.start.commit) if commit}
    missing = [commit for commit in commits if not repository.read_commit(commit)]
    for member in members:
        if member.run.settings.worktree:
            copy_commits(member.folder.worktree, repository.top, *missing)


@contextlib.contextmanager
def _repository_of(local_run: LocalRun) -> Iterator[Repository]:
    origin = origin_now(local_run.folder, local_run.run)
    if not origin.is_dir():
        advice = f"If it was moved, run `loopwatch land {local_run.run.id}` in its new place."
        raise Refused(f"{origin} is gone. {advice}")
    with contextlib.closing(Repository(origin)) as repository:
        yield repository


@contextlib.contextmanager
def _only_landing(local_run: LocalRun) -> Iterator[bool]:
    lock = try_lock(make_private(local_run.folder.landing) / "lock")
    try:
        yield lock is not None
    finally:
        if lock is not None:
            os.close(lock)


def _settle_last_move(local_run: LocalRun, repository: Repository) -> None:
    """Finishes or undoes the last merge. Its note, written beforehand, is recorded if the branch moved."""
    move.recover(repository)
    moving = local_run.folder.moving
    if moving.exists():
        landing = msgspec.json.decode(moving.read_bytes(), type=Landing)
        merged = landing.merged
        if merged and repository.is_ancestor(merged.commit, f"refs/heads/{merged.branch}"):
            _record(local_run, landing)
        moving.unlink()


def _with_upstream(local_run: LocalRun) -> list[LocalRun]:
    """Returns the runs whose work is in this one's: those that it came after, and itself."""
    links = local_run.run.created.graph
    name = local_run.run.name
    names = graph.with_upstream(links.after, name) if links else {name}
    return [member for member in local_run.graph_members() if member.run.name in names]


def _record(local_run: LocalRun, landing: Landing) -> None:
    for member in _with_upstream(local_run):
        noted = landing
        if member.run.id != local_run.run.id:
            step = steps_of(member.run, first_start(member.run))[-1]
            is_merged = landing.merged_snapshot == landing.snapshot
            noted = replace(landing, snapshot=step.snapshot, attempt=step.attempt, base=None, start=None)
            noted = replace(noted, merged_snapshot=step.snapshot if is_merged else None)
        if noted != last_landing(member.folder, member.run):
            _append(member, noted)
    local_run.refresh()


def _append(member: LocalRun, landing: Landing) -> None:
    """Writes the landing to the journal, or has a live supervisor do so. Starting one would take long."""
    lock = try_lock(member.folder.lock)
    if lock is None:
        member.send(commands.NoteLanding(landing))
        return
    try:
        with contextlib.closing(JournalWriter(member.folder)) as journal:
            journal.append(events.WorkLanded(time.time(), landing))
    finally:
        os.close(lock)
