"""Parked items as a person meets them: why each is held, and the three answers to it."""

from loopwatch.base.text import shell_word
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import taking_back
from loopwatch.core.state.run import PlanItem, Run
from loopwatch.views import notice_text
from loopwatch.views.answers import Answer, typed

PAST_TENSE = {"free": "Freed", "drop": "Dropped", "finish": "Finished"}
MEANS = {
    "free": "The agent tries it again, from the files as they are now.",
    "drop": "Items that depend on it go on, and every check must still pass. This cannot be undone.",
    "finish": "It counts on your word. The checks still judge the whole. This cannot be undone.",
}


def answers_to(run: Run, entry: PlanItem) -> tuple[Answer, ...]:
    name = entry.item.id
    word = shell_word(name)
    free, drop, finish = (typed(run, verb, word) for verb in PAST_TENSE)
    return (
        Answer(
            id="free",
            label="free",
            does="try it again",
            command=free,
            request=commands.SettleItem(name, "free"),
            takes_message=True,
        ),
        Answer(
            id="drop",
            label="drop",
            does="give it up",
            command=drop,
            request=commands.SettleItem(name, "drop"),
        ),
        Answer(
            id="finish",
            label="finish",
            does="count it as finished",
            command=finish,
            request=commands.SettleItem(name, "finish"),
        ),
    )


def what_it_took(run: Run, entry: PlanItem) -> str:
    """Names the files that parking took away. Some may be the person's, written while a lap ran."""
    rollback = taking_back.of_parking(run, entry)
    if rollback is None:
        return ""
    command = typed(run, "free", shell_word(entry.item.id), "--with-work")
    return f"{notice_text.taken_back(rollback, 20)}. `{command}` brings that back."


def how_to_settle(run: Run, entry: PlanItem) -> str:
    word = shell_word(entry.item.id)
    return f"{typed(run, 'free', word)}  # or drop, or finish"


def what_follows(run: Run) -> str:
    """Says where the run stands, once an item has been settled."""
    if run.status == "waiting":
        return f"The run {explain.stands(run)}. See `{typed(run, 'status')}`."
    if run.status in ("paused", "interrupted"):
        return f"The run is {run.status}. Go on with `{typed(run, 'resume')}`."
    if run.status == "done":
        return "The run is done."
    return f"The run goes on. Watch it with `{typed(run, 'attach')}`."
