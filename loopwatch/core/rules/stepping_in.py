"""The rules of stepping in. While a person has a shell or a chat open in the tree, no lap starts.

The hold is a pause that ends by itself. So it begins where any pause does, after the running lap has been
gated, and whatever changes during it is a person's, as between any two laps.
"""

from loopwatch.core.model.conversation import VisitKind
from loopwatch.core.model.external_loop import why_no_hold
from loopwatch.core.rules import verdicts
from loopwatch.core.state.dialogue import Visit
from loopwatch.core.state.run import UNDER_WAY, Lap, Run


def open_visit(run: Run) -> Visit | None:
    visits = run.conversation.visits
    return visits[-1] if visits and visits[-1].is_open else None


def why_held(visit: Visit) -> str:
    return f"{visit.who} has a {visit.kind} open in its tree"


def is_held(run: Run) -> bool:
    """Tells whether the run is paused for a visit, and for nothing else."""
    return run.status == "paused" and run.conversation.paused_for_visit


def tree_is_still(run: Run) -> bool:
    """Tells whether no agent and no check is at work, so that a visit may begin."""
    if (visit := open_visit(run)) and visit.item:
        return run.crew.at_work_on(visit.item) is None
    if run.status in UNDER_WAY or run.trees.restoring or run.pending.stop or run.pending.archive:
        return False
    return run.running_lap is None or not run.needs_supervisor


def lap_to_chat_with(run: Run) -> Lap | None:
    """Returns the lap whose session a chat opens.

    An attempt that was blocked before the model replied has nothing to talk about.
    """
    with_session = [lap for lap in run.laps if lap.result and lap.result.session and not lap.assignment]
    talked = [lap for lap in with_session if lap.block is None or lap.work]
    return next(reversed(talked or with_session), None)


def why_not_step_in(run: Run, kind: VisitKind) -> str | None:
    if run.status == "queued":
        return "The run has not begun, so its tree is not ready."
    if run.only_watched and run.needs_supervisor and run.external.loop:
        return why_no_hold(run.external.loop) or "Their loop is only watched. Turn the hold on first."
    if kind == "chat" and run.running_lap is None and lap_to_chat_with(run) is None:
        if run.has_workers:
            return (
                "A worker's session belongs to its worktree, and cannot be opened here. Open a shell instead."
            )
        if not run.laps:
            return "No lap has run yet, so there is no session to open."
        return "No lap of this run left a session that its agent can open again. Open a shell instead."
    return None


def rechecks_on_leaving(run: Run, changed: int) -> bool:
    """A person may have finished the work, and then a lap would be wasted.

    Only where `done` can confirm: elsewhere a green recheck would end the night as ready for review.
    """
    return bool(changed) and is_held(run) and verdicts.done_can_confirm(run) and not run.open_violations
