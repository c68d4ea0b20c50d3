"""The part of `fold` that a granted request changes."""

from loopwatch.core.model import commands, events
from loopwatch.core.rules import verdicts
from loopwatch.core.rules.budget import extended, reloaded
from loopwatch.core.state.run import ACCEPTED, Rewinding, Run


def granted(run: Run, event: events.RequestGranted) -> None:
    if not isinstance(event.request.command, commands.NextLap):  # That is no person's word.
        run.answers.append(event)
    match command := event.request.command:
        case commands.Approve():
            run.status, run.escalation, run.final_snapshot = "approved", None, event.snapshot
        case commands.Retry():
            _extend(run, command.more, event.at, retrying=True)
            _retry(run, command.message)
        case commands.Stop():
            run.stop_wanted = True
        case commands.Recheck():
            run.status, run.escalation, run.recheck_wanted = "running", None, True
        case commands.Pause():
            run.pause_wanted = f"{event.request.who} paused it"
        case commands.Resume():
            _resume(run)
        case commands.Message():
            run.messages.append(command.text)
        case commands.Extend():
            _extend(run, command.more, event.at, retrying=False)
        case commands.CutLap():
            run.cut_wanted = True
            run.messages += [command.message] if command.message else []
        case commands.AcceptFile():
            run.accepted.add(command.path)
        case commands.RevertFile():
            run.reverted.add(command.path)
        case commands.Rewind() if event.snapshot and event.target:
            _rewind(run, command.lap, event.snapshot, event.target)
        case commands.UndoRewind():
            _undo_rewind(run)
        case commands.MarkRead() if event.unreviewed is not None:
            run.read_snapshot, run.unreviewed = command.snapshot, event.unreviewed
        case commands.Reload():
            _reload(run, command)
        case commands.Archive():
            run.archive_wanted = True
        case commands.Release():
            run.status = "running"
        case commands.Hold():
            run.hold = command.on
            if not command.on:
                run.held, run.pause_wanted = False, None
                run.status = "running" if run.status == "paused" else run.status
        case commands.TakeOver():
            run.successor, run.status, run.escalation = command.successor, "running", None
        case commands.NextLap():
            run.loop, run.lap_over = command.loop, command.attempt == len(run.laps)
            run.status = "running" if run.status == "interrupted" else run.status
    if event.snapshot and event.target:
        run.restoring = (event.snapshot, event.target)


def _extend(run: Run, more: commands.More, now: float, *, retrying: bool) -> None:
    if run.budget.cost is None or (run.spent.cost or 0) < run.budget.cost:
        run.graph_cost_added += more.cost or 0  # Its own ceiling is not what holds it.
    run.budget = extended(run, more, now, retrying=retrying)


def _retry(run: Run, message: str | None) -> None:
    run.status, run.escalation, run.conflicts = "running", None, ()
    run.idle_laps = run.stalled_laps = run.crashes = run.blocks = 0
    run.bars.clear()
    run.bar_counts.clear()
    run.messages += [message] if message else []
    if run.last:
        run.last.answered = True
    for entry in run.plan.values():
        entry.parked, entry.failures = None, 0


def _resume(run: Run) -> None:
    if run.status == "blocked" and not run.pause_wanted:
        run.bars = {agent: bar for agent, bar in run.bars.items() if bar.until is None}
    if run.last and run.last.recheck and run.status == "paused":
        run.last.answered = True
    run.status, run.note, run.pause_wanted = "running", None, None


def _rewind(run: Run, number: int | None, saved: str, target: str) -> None:
    rewound = frozenset(lap.attempt for lap in run.laps if lap.rewound)
    replaced = Rewinding(saved, target, run.reference, run.checkpoint, rewound, len(run.laps), run.status)
    run.rewinds.append(replaced)
    goal = ancestor = verdicts.rewind_goal(run, number)
    for lap in run.laps:
        lap.rewound = not lap.past
    while ancestor:
        ancestor.rewound, ancestor = False, ancestor.parent
    run.reference = goal.reference if goal else target
    verified = run.verified_laps
    run.checkpoint = (verified[-1].left if verified else None) or run.reference
    if run.status in ACCEPTED and not (goal and goal.after == run.final_snapshot):
        run.status = "stopped"  # What was accepted is no longer there.


def _undo_rewind(run: Run) -> None:
    undone = run.rewinds.pop()
    run.reference, run.checkpoint = undone.reference, undone.checkpoint
    for lap in run.laps:
        lap.rewound = lap.attempt in undone.rewound or lap.attempt > undone.laps
    if undone.status in ACCEPTED and run.final_snapshot and len(run.laps) == undone.laps:
        run.status = undone.status
    elif run.status in ACCEPTED and len(run.laps) > undone.laps:
        run.status = "stopped"


def _reload(run: Run, command: commands.Reload) -> None:
    run.budget = reloaded(run, command.settings.budget)
    run.settings, run.digest, run.protection = command.settings, command.digest, command.protection
    run.oracle_edited |= command.oracle_edited
    run.bars = {agent: bar for agent, bar in run.bars.items() if agent < len(run.settings.agents)}
    # A person may have removed these on purpose. Reloading, which names them, is how they say so.
    run.plan = {name: entry for name, entry in run.plan.items() if entry.closed or not entry.removed}
