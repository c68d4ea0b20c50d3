"""What a person can type next. Only commands that the run would take are offered."""

from dataclasses import dataclass

from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.rules import budget, questions
from loopwatch.core.state.run import ACCEPTED, ACTIVE, ENDED, Run
from loopwatch.views import lap_text
from loopwatch.views.answers import MESSAGE_FLAG, open_answers, typed
from loopwatch.views.escalation import card_of
from loopwatch.views.question_text import answers_to

_MOST_SUBJECTS = 3


@dataclass(frozen=True)
class NextCommand:
    command: str
    does: str


def needs_a_person(run: Run) -> bool:
    return run.status in ("waiting", "interrupted", "paused")


def next_steps(run: Run, now: float, landed: Whereabouts | None = None) -> list[NextCommand]:
    """`landed` is where git has the work now. The journal cannot tell of a merge that was reset away."""
    is_merged = landed is not None and landed.how == "merged"
    steps = []
    if run.review.unreviewed.files and run.status != "approved":
        unread = f"read the unread changes: {lap_text.diff_size(run.review.unreviewed)}"
        steps.append(NextCommand(typed(run, "diff", "--unread"), unread))
    steps += _answers(run, now)
    if run.status in ACTIVE and run.status != "paused":
        steps.append(NextCommand(typed(run, "attach"), "watch it"))
    elif run.status in ACCEPTED and not (run.archived or is_merged):
        steps.append(NextCommand(typed(run, "land"), "make a branch of the work"))
        steps.append(NextCommand(typed(run, "land", "--merge"), "bring it into your branch"))
    return steps


def _answers(run: Run, now: float) -> list[NextCommand]:
    if card := card_of(run, now):
        answers = list(card.answers)
        for subject in card.subjects[:_MOST_SUBJECTS]:
            answers += [answer for answer in subject.answers if answer not in answers]
    else:
        answers = list(open_answers(run, now))
        if run.status not in ENDED:
            for asked in questions.open_questions(run)[:_MOST_SUBJECTS]:
                answers += answers_to(run, asked)
    return [NextCommand(answer.command, answer.does) for answer in answers]


def tell_agent(run: Run, now: float) -> str | None:
    """Returns the command that gets a person's words into the next lap."""
    if not run.source.writes_prompt:
        return None  # Their prompt is not ours to write.
    if run.status == "waiting":
        return typed(run, "retry", *budget.as_flags(budget.needed(run, now)), MESSAGE_FLAG)
    return None if run.status in ENDED else typed(run, "message", '"..."')


def after_a_cut(run: Run) -> str:
    """Says what follows if the running lap is cut now."""
    if run.crew.working:
        return "Its work is gated, and goes back to a worker unless the item is finished."
    if run.budget.laps is not None and run.spent.laps + 1 >= run.budget.laps:
        return (
            "Its work is gated. It is the budget's last lap, so the loop then halts unless you extend that."
        )
    if run.pending.pause:
        return "Its work is gated, and the loop then pauses, as was asked."
    return "Its work is gated, and the loop goes on unless the gate halts it."
