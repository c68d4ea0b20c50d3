"""The answers to an escalation."""

import time
from typing import Annotated

import typer

from loopwatch.base.text import count
from loopwatch.cli.common import RunName, Yes, agreed, has_terminal, run_and_rest, send
from loopwatch.cli.narration import conclude
from loopwatch.cli.output import say
from loopwatch.cli.steer import Cost, Laps, Time, Tokens, Until, more_from
from loopwatch.client.local.board import find_run
from loopwatch.client.local.handle import Handle, Refused
from loopwatch.core import explain, explain_external
from loopwatch.core.model import commands
from loopwatch.core.rules import permissions, steps
from loopwatch.views import summary

PathWords = Annotated[str | None, typer.Argument(metavar="[RUN] PATH", show_default=False)]
SecondWord = Annotated[str | None, typer.Argument(hidden=True, metavar="")]


def _confirmed(handle: Handle, command: commands.Command, question: str, yes: bool) -> None:
    if why := permissions.refusal(handle.run, command, time.time()):
        raise Refused(why)
    if not agreed(question, yes):
        raise typer.Abort
    send(handle, command)


def approve(
    run: RunName = None,
    anyway: Annotated[bool, typer.Option("--anyway", help="Even if the tree has changed since.")] = False,
    yes: Yes = False,
) -> None:
    """Accept work that the gate refused or could not confirm."""
    handle = find_run(run)
    question = f"{explain.headline(handle.run, time.time())}\nApprove {handle.run.name} on your own word?"
    try:
        _confirmed(handle, commands.Approve(anyway), question, yes)
    except Refused as refused:
        if not refused.tree_changed:
            raise
        if not (has_terminal() and agreed(f"{refused} Measure it again?", yes)):
            raise Refused(f"{refused} Run `loopwatch recheck`, or approve with --anyway.") from None
        _recheck(handle)
    conclude(handle)


def retry(
    run: RunName = None,
    message: Annotated[str | None, typer.Option("--message", "-m", help="For the next lap.")] = None,
    laps: Laps = None,
    cost: Cost = None,
    time_: Time = None,
    tokens: Tokens = None,
    until: Until = None,
) -> None:
    """Send the loop back to work, with a message or more budget."""
    more = more_from(laps, cost, time_, tokens, until)
    handle = find_run(run)
    send(handle, commands.Retry(message, more))
    say(f"Retrying {handle.run.name}. Limits: {summary.limits(handle.run, time.time())}")
    if message:
        say(explain.delivery(handle.run))
    say((f"Watch it with `loopwatch attach {handle.run.id}`.", "dim"))


def stop(run: RunName = None, yes: Yes = False) -> None:
    """End a run for good. Its work stays in the tree."""
    handle = find_run(run)
    effect = explain_external.stop_means(handle.run)
    _confirmed(handle, commands.Stop(), f"Stop {handle.run.name} for good? {effect or ''}".strip(), yes)
    if handle.run.status != "stopped":
        raise Refused(f"The stop was recorded, but the run is {handle.run.status}. Run this again.")
    say(
        f"Stopped {handle.run.name}. ",
        effect or "None of its processes is left, and its work is still in the tree.",
    )


def recheck(run: RunName = None) -> None:
    """Measure a waiting run's tree again, with no agent, and exit with its code."""
    _recheck(find_run(run))


def _recheck(handle: Handle) -> None:
    send(handle, commands.Recheck())
    while handle.run.status == "running":
        time.sleep(0.05)
        handle.refresh()
    conclude(handle, laps=1)
    raise typer.Exit(1 if handle.run.status == "paused" else steps.exit_code(handle.run))


def accept(first: PathWords = None, second: SecondWord = None) -> None:
    """Let one file in question stand, for the rest of the run."""
    run, path = run_and_rest(first, second, "the file to accept")
    _settle(find_run(run), commands.AcceptFile(path), f"Accepted {path}.")


def revert(first: PathWords = None, second: SecondWord = None) -> None:
    """Put one file in question back as it was."""
    run, path = run_and_rest(first, second, "the file to revert")
    _settle(find_run(run), commands.RevertFile(path), f"Reverted {path}.")


def _settle(handle: Handle, command: commands.Command, done: str) -> None:
    send(handle, command)
    left = len(handle.run.open_violations)
    say(done, f" {count(left, 'other')} in question." if left else " Now `loopwatch recheck`, or `retry`.")
