"""`loopwatch attach`, and the commands that act on an attached loop."""

import os
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli import common
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_rows
from loopwatch.cli.run import DETACH_SECONDS, SCREEN_SECONDS, Detach, Goal, Headless, await_baseline

if TYPE_CHECKING:
    from loopwatch.client.run_client import RunClient

Target = Annotated[
    str | None,
    typer.Argument(
        metavar="[TARGET]",
        help="A run, or the pid, folder or log of any loop. By default, this folder's run or else its loop.",
        show_default=False,
    ),
]
# These would write to their tree, or need an agent that loopwatch starts.
_NOT_FOR_THEIRS = (
    "worktree",
    "setup",
    "draft",
    "reviewer",
    "agent.acp",
    "agent.fallback",
    "gate.on_fail",
    "gate.commit",
    "sandbox",
    "writable",
)


@with_loop_flags(less=_NOT_FOR_THEIRS)
def attach(
    flags: LoopFlags,
    target: Target = None,
    hold: Annotated[bool, typer.Option("--hold", help="Make each of their laps wait for the gate.")] = False,
    lap_pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="The line that marks a lap in their log.")
    ] = None,
    detach: Detach = False,
    headless: Headless = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Watch, with every action off.")] = False,
) -> None:
    """Watch a run, or a loop that something else started."""
    from loopwatch.client.run_client import RunClient

    common.Mode.read_only |= read_only
    if detach and headless:
        raise BadInput("Give --detach or --headless, not both.")
    if target and "/" not in target.partition(":")[0] and not os.path.exists(target):
        target = common.follow_address(target)
    host = common.host()
    attached = host.attach(target, flags.choice(), hold, lap_pattern)
    clients = [RunClient(host, attached.state)]
    new = attached.new
    del attached  # A large run would otherwise be in memory twice for as long as the screen is open.
    _attend(clients, new=new, detach=detach, headless=headless)


def _attend(clients: "list[RunClient]", *, new: bool, detach: bool, headless: bool) -> None:
    """Leaving, by Ctrl+C too, changes nothing. Of two runs, the second takes the first over."""
    on_screen = common.has_terminal() and not (headless or detach)
    if new:
        if detach:
            patience = DETACH_SECONDS
        elif on_screen:
            patience = SCREEN_SECONDS
        else:
            patience = float("inf")
        await_baseline(clients[-1:], patience)
    if detach:
        from loopwatch.views.summary import start_summary

        run = clients[-1].run
        say(run.id)
        say_rows(start_summary(run, time.time()) if run.baseline else [], sys.stderr)
    elif on_screen:
        common.hand_to_the_screen(clients)
    else:
        from loopwatch.cli.narration import narrate
        from loopwatch.core.rules.exit_codes import exit_code

        client = clients[-1]
        client.host.patience_seconds = float("inf")
        narrate(clients)
        not_handed_over = [earlier for earlier in clients[:-1] if not earlier.run.external.handed_over]
        raise typer.Exit(min(exit_code(attended.run) for attended in (*not_handed_over, client)))


def hold(
    run: common.RunName = None,
    off: Annotated[bool, typer.Option("--off", help="Let their loop go, and only watch it.")] = False,
) -> None:
    """Make each lap of an attached loop wait for the gate, its limits and your answers."""
    from loopwatch.core.model import commands
    from loopwatch.views import external_text

    client = common.find_run(run)
    common.send(client, commands.Hold(on=not off))
    say(external_text.what_it_does(client.run))


@with_loop_flags(less=("worktree",))
def takeover(
    flags: LoopFlags,
    run: common.RunName = None,
    goal: Goal = None,
    yes: common.Yes = False,
    detach: Detach = False,
    headless: Headless = False,
) -> None:
    """End an attached loop between two laps, and go on with its agent, prompt and state file."""
    from loopwatch.client.run_client import RunClient

    common.refuse_if_read_only()
    client = common.find_run(run)
    choice = flags.choice(goal=goal)
    say_rows(client.host.preview_take_over(client.id, choice), sys.stderr)
    if not common.agreed("End their loop, and go on with these? `run`'s flags change them.", yes):
        raise typer.Abort
    successor = RunClient(client.host, client.host.take_over_loop(client.id, choice))
    _attend([client, successor], new=False, detach=detach, headless=headless)
