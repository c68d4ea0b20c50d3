"""Carries out the steps of drafting a plan. `core/rules/drafting` decides which comes next."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.config.settings_reader import checks_for
from loopwatch.core.model import events
from loopwatch.core.model.conversation import Question
from loopwatch.core.model.measurement import Measurement, Verdict
from loopwatch.core.model.plan import Plan
from loopwatch.core.rules import backlog, drafting, questions
from loopwatch.gate.preflight import missing_program
from loopwatch.store.notes import plan_text, read_plan_file
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.side_effects import notice
from loopwatch.workspace.git import head_commit

_LONGEST_SHOWN = 40_000  # Characters of a draft that the journal keeps for the screen.


@dataclass(frozen=True)
class _Draft:
    text: str
    plan: Plan | None
    checks: tuple[str, ...]
    problem: str


def gate_planning_lap(context: RunContext, state_bytes: int | None) -> None:
    """No check is run: whatever else the lap changed is put back when its draft is read."""
    lap = context.run.laps[-1]
    started = time.monotonic()
    after = context.snapshots.take()
    problem = _read(context).problem
    verdict: Verdict = "failed" if problem else "planned"
    if lap.block:
        verdict, problem = "blocked", ""
    event = events.LapGated(
        at=time.time(),
        measurement=Measurement(after, fingerprint=""),
        verdict=verdict,
        seconds=time.monotonic() - started,
        settled=after,
        head=head_commit(context.tree),
        plan=events.PlanReading(error=problem) if problem else None,
        state_bytes=state_bytes,
        cut_by_person=lap.cut == "person",
    )
    context.record(event)
    context.tree_may_be_edited = False


def read_draft(context: RunContext) -> None:
    run = context.run
    snapshots = context.snapshots
    context.hold_tree()
    lap = run.laps[-1]
    assert lap.after
    if run.draft.read_after == len(run.laps):  # A person has edited it.
        notice_edits(context)
        _record_reading(context, _read(context), asks=True)
        return
    draft = _read(context)
    is_ready = not draft.problem and questions.ran_to_its_end(lap)
    kept = snapshots.graft(lap.before, lap.after, run.settings.notes)
    strays = tuple(change.path for change in snapshots.changes(kept, lap.after))
    asks = is_ready and run.settings.draft == "ask"
    _record_reading(context, draft, asks=asks, is_ready=is_ready, kept=kept, strays=strays)
    if strays:
        notice(
            context,
            "planning",
            f"Lap {lap.number} was only to plan, so the other files that changed during it were put back.",
            f"If you changed them yourself, `loopwatch rewind --undo --lap {lap.number}` brings that back.",
        )


def adopt_draft(context: RunContext) -> None:
    run = context.run
    context.hold_tree()
    notice_edits(context)
    draft = _read(context)
    if draft.problem or draft.plan is None:
        _record_reading(context, draft, asks=True)
        return
    # No command that the agent wrote into an item is run, as in any other lap.
    items = tuple(replace(item, done=None) for item in draft.plan.items)
    checks = checks_for(draft.checks, run.settings.gate.timeout_seconds)
    laps = backlog.laps_for(run, drafting.open_items(draft.plan))
    context.record(events.DraftAdopted(time.time(), items, draft.plan.outline, checks, laps))


def _record_reading(
    context: RunContext,
    draft: _Draft,
    *,
    asks: bool,
    is_ready: bool = False,
    kept: str | None = None,
    strays: tuple[str, ...] = (),
) -> None:
    run = context.run
    question = None
    if asks:
        still_open = questions.open_questions(run)
        name = still_open[0].id if still_open else f"q{len(run.conversation.questions) + 1}"
        text = drafting.asking(run.settings.plan or "", draft.plan, draft.checks, draft.problem)
        question = Question(name, text, (drafting.GO,), on_draft=True)
    shown = safe(draft.text[:_LONGEST_SHOWN])
    context.record(events.DraftRead(time.time(), shown, draft.problem, is_ready, question, kept, strays))


def _read(context: RunContext) -> _Draft:
    from loopwatch.plans.reading import check_dependencies

    settings = context.run.settings
    name = settings.plan or ""
    text = ""
    try:
        found = plan_text(context.tree, name)
        if found is None:
            return _Draft("", None, (), f"{name} was not written.")
        text = found
        plan = read_plan_file(context.tree, name)
        check_dependencies(plan.items, name)
    except BadInput as error:
        return _Draft(text, None, (), str(error))
    if not drafting.open_items(plan):
        return _Draft(text, plan, (), f"{name} has no open item.")
    if not drafting.needs_checks(settings):
        return _Draft(text, plan, (), "")
    result = context.run.laps[-1].result
    checks = drafting.proposed_checks(text) or drafting.proposed_checks(result.last_message if result else "")
    for command in checks:
        if program := missing_program(command, context.env):
            return _Draft(
                text, plan, checks, f"The check `{command}` needs {program}, which is not installed."
            )
    return _Draft(text, plan, checks, "")
