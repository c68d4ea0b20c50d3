"""The answers that a run would take now. Every front end offers these, and no others.

Each candidate carries the very command that choosing it sends, and `offered` keeps it only if the rules
would grant that command. To add an answer, add a candidate.
"""

import posixpath
from collections.abc import Iterable, Iterator

from msgspec import Struct

from loopwatch.base import units
from loopwatch.base.text import count, shell_word
from loopwatch.core.model import commands
from loopwatch.core.model.reasons import REASONS
from loopwatch.core.rules import budget, drafting, permissions, verdicts
from loopwatch.core.state.run import Run

MESSAGE_FLAG = '--message "..."'


class Answer(Struct, frozen=True):
    id: str  # Also the id of the screen's action.
    label: str  # Short enough for a button.
    does: str
    command: str  # What to type in a shell.
    request: commands.Command | None  # What a button sends. None where a form has to be filled in first.
    goes_on: bool = False  # It sets the loop going again.
    takes_message: bool = False


def typed(run: Run, verb: str, *words: str) -> str:
    """Gives a command for this run, as a person types it."""
    return " ".join(["loopwatch", verb, shell_word(run.address), *filter(None, words)])


def open_answers(run: Run, now: float) -> tuple[Answer, ...]:
    """Gives the answers for a run that has halted or is held up, and none for any other."""
    if drafting.waits(run):
        return offered(run, now, _to_a_draft(run))
    if run.status == "waiting":
        return offered(run, now, _to_an_escalation(run, now))
    if run.status in ("paused", "interrupted"):
        return offered(run, now, [_resume(run, id="resume", label="resume", does="go on")])
    if run.status == "blocked":
        try_now = _resume(run, id="try_now", label="try now", does="try now, before the limit resets")
        return offered(run, now, [try_now])
    return ()


def _resume(run: Run, *, id: str, label: str, does: str) -> Answer:
    return Answer(id, label, does, command=typed(run, "resume"), request=commands.Resume(), goes_on=True)


def _stop(run: Run, *, does: str) -> Answer:
    return Answer(id="stop", label="stop", does=does, command=typed(run, "stop"), request=commands.Stop())


def offered(run: Run, now: float, candidates: Iterable[Answer]) -> tuple[Answer, ...]:
    """Keeps the candidates that the rules would grant."""
    return tuple(
        answer
        for answer in candidates
        if answer.request is None or permissions.refusal(run, answer.request, now) is None
    )


def for_subject(run: Run, now: float, name: str) -> tuple[Answer, ...]:
    """Gives the answers that settle one thing in question, such as a file."""
    word = shell_word(name)
    accept = typed(run, "accept", word)
    revert = typed(run, "revert", word)
    candidates = (
        Answer(
            id="accept",
            label="accept",
            does="let this change stand",
            command=accept,
            request=commands.AcceptFile(name),
        ),
        Answer(
            id="revert",
            label="revert",
            does="put it back as it was",
            command=revert,
            request=commands.RevertFile(name),
        ),
    )
    return offered(run, now, candidates)


def _to_a_draft(run: Run) -> Iterator[Answer]:
    asked = drafting.question(run)
    assert asked
    go = commands.AnswerQuestion(asked.id, drafting.GO)
    yield Answer(
        id="approve",
        label="go",
        does="work through this plan",
        command=typed(run, "approve"),
        request=go,
        goes_on=True,
    )
    path = shell_word(posixpath.join(run.tree, run.settings.plan or ""))
    yield Answer(id="edit", label="edit", does="change it first", command=f"$EDITOR {path}", request=None)
    does = "have it drafted again, with your comment"
    retry = typed(run, "retry", MESSAGE_FLAG)
    yield Answer(
        id="retry",
        label="send back",
        does=does,
        command=retry,
        request=None,
        goes_on=True,
        takes_message=True,
    )
    yield _stop(run, does="end the run, and keep the plan")


def _to_an_escalation(run: Run, now: float) -> Iterator[Answer]:
    does = "accept the work as it is"
    yield Answer(
        id="approve", label="approve", does=does, command=typed(run, "approve"), request=commands.Approve()
    )

    yield _retry(run, now)
    yield _stop(run, does="end the run, and keep its work")

    does = "measure the files as they are now, with no agent"
    yield Answer(
        id="recheck", label="recheck", does=does, command=typed(run, "recheck"), request=commands.Recheck()
    )

    if run.trees.latest != verdicts.rewind_target(run, None):
        label = "back to the last verified lap" if run.verified_laps else "back to the start"
        yield Answer(
            id="back",
            label=label,
            does=f"put the files {label}",
            command=typed(run, "rewind"),
            request=commands.Rewind(),
        )

    does = "make each of their laps wait for the gate"
    yield Answer(id="hold", label="hold", does=does, command=typed(run, "hold"), request=commands.Hold())

    if permissions.why_not_take_over(run, now) is None:
        does = "go on with it as a run of loopwatch's own"
        yield Answer(
            id="take_over",
            label="take over",
            does=does,
            command=typed(run, "takeover"),
            request=None,
            goes_on=True,
        )


def _retry(run: Run, now: float) -> Answer:
    more = budget.needed(run, now)
    flags = budget.as_flags(more)
    takes_message = run.source.writes_prompt
    if run.source.takes_turns:
        does = "go on at the next prompt in its session"
    elif not takes_message:
        does = "let their loop go on"
    elif (run.reason and REASONS[run.reason].outside_cause) or run.preparation.conflicts:
        does = "go on, once the cause is mended"
    elif run.reason == "spent":
        does = "go on, with more budget" if flags else "go on"
    else:
        does = "send it back, with a hint"
        flags.append(MESSAGE_FLAG)
    label = ", ".join(["retry", *additions(more)])
    request = commands.Retry(more=more)
    return Answer(
        id="retry",
        label=label,
        does=does,
        command=typed(run, "retry", *flags),
        request=request,
        goes_on=True,
        takes_message=takes_message,
    )


def additions(more: commands.More) -> list[str]:
    """Spells more budget for a person, as in "+10 laps"."""
    words = []
    if more.laps:
        words.append(f"+{count(more.laps, 'lap')}")
    if more.cost:
        words.append(f"+${more.cost:.0f}")
    if more.tokens:
        words.append(f"+{units.quantity(more.tokens)} tokens")
    if more.seconds:
        words.append(f"+{units.duration(more.seconds)}")
    return words
