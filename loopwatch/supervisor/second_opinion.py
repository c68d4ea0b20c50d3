"""Runs the reviewer. `core/rules/reviewer` decides when, and reads its answer.

It works on a copy of the files that is then thrown away, so it changes none, and sees none of the notes.
"""

import shutil
import time
import uuid
from itertools import islice

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.core.model import events
from loopwatch.core.model.conversation import CodeSpot, ReviewerComment
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.prompt.side_sessions import MOST_DIFF_LINES, reviewer_prompt
from loopwatch.core.rules import budget, reviewer, taking_back
from loopwatch.core.state.run import Lap
from loopwatch.store.folder import LapFolder, make_private, write_private
from loopwatch.store.requests import read_progress
from loopwatch.supervisor import reviewing
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.granting import take_requests
from loopwatch.supervisor.sources.own import AgentSite, interrupted_end, run_agent
from loopwatch.workspace.git import user_git
from loopwatch.workspace.three_way import stacked


class ReviewerSite(AgentSite):
    def __init__(self, context: RunContext) -> None:
        run = context.run
        started = run.reviews[-1].started
        last = run.laps[-1]
        session = Lap(last.attempt, last.number, started.at, started.snapshot, session=started.session)
        session.item = started.item
        super().__init__(context, session)
        self.agent = run.settings.reviewer or run.settings.agent  # A reload may have dropped it.
        self.files = LapFolder(context.folder.lap(last.attempt).path / f"review-{len(run.reviews)}")
        self.tree = context.folder.path / "reviewed"
        self.settings = replace(run.settings, gate=replace(run.settings.gate, protect=()))

    def show(self, progress: Progress) -> None:
        log = str(self.files.output.relative_to(self.context.folder.path))
        self.context.show(replace(progress, tool="reviewer", tool_since=self.lap.started_at, log=log))

    def reason_to_cut(self, progress: Progress) -> events.Cut | None:
        context = self.context
        run = self.context.run
        take_requests(context, measuring=True)
        if run.pending.stop:
            return "person"
        spent = run.spent.plus(progress.usage, progress.seconds)
        if ceiling := budget.ceiling_reached(run, spent, progress.at, context.siblings.cost()):
            return ceiling
        longest = min(reviewer.LONGEST_SECONDS, run.budget.lap_seconds or reviewer.LONGEST_SECONDS)
        return "lap_time" if progress.seconds >= longest else None


def review(context: RunContext, step: reviewer.ReviewWork) -> None:
    run = context.run
    context.record(events.ReviewStarted(time.time(), step.item, run.trees.latest, str(uuid.uuid4())))
    site = ReviewerSite(context)
    try:
        _prepare(context, site, step.item)
        end = run_agent(site)
    except (LoopwatchError, OSError) as error:
        problem = f"could not be started ({one_line(str(error))})"
        context.record(events.ReviewEnded(time.time(), 0.0, Usage(), problem=problem))
    else:
        _record(context, end)
    finally:
        shutil.rmtree(site.tree, ignore_errors=True)
    context.tree_may_be_edited = True
    notice_edits(context)


def recover(context: RunContext) -> None:
    """A review that was cut off is not repeated. Its spend is read from its log."""
    if reviewer.is_at_work(context.run):
        site = ReviewerSite(context)
        _record(context, interrupted_end(site, read_progress(context.folder)))
        shutil.rmtree(site.tree, ignore_errors=True)


def _prepare(context: RunContext, site: ReviewerSite, item: str | None) -> None:
    run = context.run
    snapshots = context.snapshots
    latest = run.trees.latest
    old, new = stacked(snapshots, taking_back.spans_of(run, item)) if item else (run.trees.reference, latest)
    patch = snapshots.diff_lines(old, new, less=run.settings.notes)
    diff = list(islice(patch, MOST_DIFF_LINES + 1))
    patch.close()
    paths = [change.path for change in snapshots.changes(old, new) if not run.settings.is_note(change.path)]
    make_private(site.files.path)
    write_private(site.files.prompt, reviewer_prompt(run, item, diff, paths).encode(errors="replace"))
    shutil.rmtree(site.tree, ignore_errors=True)
    snapshots.export(latest, snapshots.files(latest).keys() - set(run.settings.notes), site.tree)
    user_git(site.tree).ask("init", "--quiet")  # Or git, and the sandbox, would find one above it.


def _record(context: RunContext, end: events.LapEnded) -> None:
    problem = reviewer.problem_of(end)
    findings = [] if problem else reviewer.read_findings(end.account.last_message)
    placed = [comment for finding in findings if (comment := _placed(context, finding))]
    if len(placed) < len(findings):
        problem = (
            "named files that are not in the work" if placed else "named only files that are not in the work"
        )
    context.record(events.ReviewEnded(time.time(), end.seconds, end.account.usage, tuple(placed), problem))


def _placed(context: RunContext, finding: reviewer.ReviewFinding) -> ReviewerComment | None:
    """A line that the file does not have stands for the whole file."""
    if not finding.path:
        return ReviewerComment(finding.text)
    path = finding.path.removeprefix(f"{context.folder.path / 'reviewed'}/")
    for spot in (
        CodeSpot(path, finding.line),
        CodeSpot(path),
        CodeSpot(path.removeprefix("b/"), finding.line),
    ):
        try:
            return ReviewerComment(finding.text, reviewing.with_code(context, spot))
        except LoopwatchError:
            continue
    return None
