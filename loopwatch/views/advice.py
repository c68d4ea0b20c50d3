"""What a person can type next. Only commands that the run would take are offered."""

import shlex
from dataclasses import dataclass

from loopwatch.core import explain
from loopwatch.core.rules import budget
from loopwatch.core.state.run import ACCEPTED, ACTIVE, ENDED, REFUSALS, Run

_MORE = {
    "laps": "--laps 10",
    "cost": "--cost 5",
    "tokens": "--tokens 1M",
    "time": "--time 1h",
    "until": "--time 1h",
}


@dataclass(frozen=True)
class Step:
    command: str
    does: str


def needs_a_person(run: Run) -> bool:
    return run.status in ("waiting", "interrupted", "paused")


def command(run: Run, verb: str, *flags: str) -> str:
    return " ".join(["loopwatch", verb, shlex.quote(run.id), *filter(None, flags)])


def next_steps(run: Run, now: float) -> list[Step]:
    steps = []
    if run.review.unreviewed.files:
        unread = f"read the unread changes: {explain.diff_size(run.review.unreviewed)}"
        steps.append(Step(command(run, "diff", "--unread"), unread))
    if run.status == "waiting":
        steps += _answers(run, now)
    elif run.status in ("paused", "interrupted"):
        steps.append(Step(command(run, "resume"), "go on"))
    elif run.status in ACTIVE:
        steps.append(Step(command(run, "attach"), "watch it"))
    elif run.status in ACCEPTED and not run.archived:
        steps.append(Step(command(run, "land"), "make a branch of the work"))
    return steps


def tell_agent(run: Run, now: float) -> str | None:
    """The command that gets a person's words into the next lap."""
    if run.created.source == "attached":
        return None  # Their prompt is not ours to write.
    if run.status == "waiting":
        return command(run, "retry", _more(run, now), '--message "..."')
    return None if run.status in ENDED else command(run, "message", '"..."')


def _more(run: Run, now: float) -> str:
    # With `spent` and nothing of its own exhausted, it is the graph's ceiling.
    return _MORE.get(budget.exhausted(run, now) or "cost" * (run.reason == "spent"), "")


def _answers(run: Run, now: float) -> list[Step]:
    more = _more(run, now)
    if run.created.source == "attached":
        retry = Step(command(run, "takeover"), "go on with it as a run of loopwatch's own")
    elif run.reason in ("blocked", "broken") or run.preparation.conflicts:
        retry = Step(command(run, "retry", more), "go on, once the cause is mended")
    elif run.reason == "spent":
        retry = Step(command(run, "retry", more), "go on, with more budget")
    else:
        retry = Step(command(run, "retry", more, '--message "..."'), "send it back, with a hint")
    approve = [Step(command(run, "approve"), "accept the work, on your word")] * (run.reason in REFUSALS)
    let_go = [Step(command(run, "retry", more), "let their loop go on")] * run.watching
    return [*approve, *let_go, retry, Step(command(run, "stop"), "end the run, and keep its work")]
