"""The part of the fold that keeps the ledger of doubts."""

from loopwatch.core.fold import transitions
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import events
from loopwatch.core.model.doubts import DoubtFindings
from loopwatch.core.rules import doubts
from loopwatch.core.state.parts import TakenOut
from loopwatch.core.state.run import ACTIVE, Lap, Run


def found(run: Run, findings: DoubtFindings | None) -> None:
    if findings:
        run.doubts.known.update((doubt.id, doubt) for doubt in findings.written)


def raised(run: Run, event: events.DoubtRaised) -> None:
    run.doubts.known[event.doubt.id] = event.doubt
    run.doubts.raised.add(event.doubt.id)


def prompt_sent(run: Run, attempt: int) -> None:
    for doubt in doubts.to_tell_agent(run):
        run.doubts.told[doubt.id] = attempt


def lap_ended(run: Run, lap: Lap) -> None:
    """The model may never have seen the prompt of a blocked lap, so the next prompt says it again."""
    if lap.block:
        run.doubts.told = {
            name: attempt for name, attempt in run.doubts.told.items() if attempt != lap.attempt
        }
    else:
        run.doubts.put_back.clear()


def accepted(run: Run, ids: tuple[str, ...]) -> None:
    run.doubts.accepted.update(ids)
    if ids:
        _try_the_stop_again(run)


def reverted(run: Run, event: events.DoubtsReverted) -> None:
    run.doubts.to_revert.clear()
    run.doubts.reverted.update(event.ids)
    for name in event.ids:
        run.doubts.put_back += run.doubts.known[name].files
    run.review.taken_out.append(TakenOut(run.laps[-1].attempt, event.saved, event.target))
    run.trees.restoring = (event.saved, event.target)
    run.trees.checkpoint = event.checkpoint
    run.review.stale = True
    if run.status in ACTIVE and run.last:
        # What was measured no longer holds, and the loop is at work, so its next lap takes it from here.
        run.last.answered = True
    _try_the_stop_again(run)


def _try_the_stop_again(run: Run) -> None:
    if run.reason == "unconfirmed" and not run.only_watched and not doubts.unsettled(run):
        move(run, transitions.RECHECK)
