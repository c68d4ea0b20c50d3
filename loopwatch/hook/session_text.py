"""What a person reads of a run in their Claude Code session."""

from pathlib import Path

from loopwatch.core import explain
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import Run
from loopwatch.views import run_text
from loopwatch.views.summary import done_means


def at_the_start(run: Run) -> str:
    lines = [f"Run {run.id} gates this session. Done means {done_means(run)}"]
    if run.baseline:
        red = {check.command: check for check in run.baseline.results}
        for command, check in red.items():
            if not check.green:
                lines.append(f"`{command}` fails now: {explain.check_result(check)}.")
    return "\n".join([*lines, *run.created.warnings])


def unused_settings(settings: Settings) -> tuple[str, ...]:
    """Gives the note for a run's start, if these settings have any that a session leaves out."""
    given = {
        "plan": settings.plan,
        "on_fail": settings.gate.on_fail != "keep",
        "commit": settings.gate.commit,
        "worktree": settings.worktree,
        "setup": settings.setup,
        "fallback": settings.fallback,
        "sandbox": settings.sandbox == "strict",
    }
    names = [name for name, value in given.items() if value]
    return (f"These settings do not apply in a session: {', '.join(names)}.",) if names else ()


def settings_kept(run: Run) -> str:
    return (
        f"{SETTINGS_FILE} was changed during a turn, so the gate keeps the settings that it began with. "
        f"If the change is yours, or you agree with it: loopwatch reload {run.id}"
    )


def not_measured(worktree: Path, *, has_settings: bool) -> str:
    remedy = (
        "Your next prompt begins a run there. `loopwatch hook --install` has the hook follow such a move."
    )
    if not has_settings:
        remedy = f"It has no {SETTINGS_FILE}: commit yours, so that worktrees are gated too."
    return f"The agent has moved to the worktree {worktree}, and its work there is not gated. {remedy}"


def sent_back(run: Run) -> str:
    """`run` has begun the lap in which the agent is to mend it."""
    lap = run.laps[-2]
    found = explain.violations(lap.violations) if lap.violations else explain.finding(lap)
    return f"The agent was sent back after lap {lap.number}: {found}."


def let_go(run: Run, now: float) -> str:
    """Says why the agent may stop, after a turn that was gated."""
    lap = run.laps[-1]
    measured = f"Last measured: {explain.finding(lap)}."
    if run.status == "done":
        return f"Done. {run_text.headline(run, now)}"
    doubted = [f"Doubt {doubt.id}: {doubt.summary}" for doubt in doubts.unsettled(run)]
    if run.status == "running":
        return "\n".join([f"The agent was not sent back, and the work is not done. {measured}", *doubted])
    lines = [run_text.headline(run, now)]
    if run.reason != "unconfirmed":
        lines[0] = f"The agent was not sent back ({explain.status_word(run)}). {lines[0]}"
    if run.reason in ("spent", "stuck") or run.status == "paused":
        lines.append(measured)
    lines += doubted
    if run.status == "waiting":
        lines.append(f"`loopwatch status {run.id}`, in another terminal, has the evidence and the answers.")
    return "\n".join(lines)
