"""`loopwatch run`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli import common
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_rows

if TYPE_CHECKING:
    from loopwatch.client.local.handle import Handle

# How long the baseline may keep the person from the screen, or from their prompt.
SCREEN_SECONDS, DETACH_SECONDS = 1.0, 10.0
FIRST_PROGRESS_SECONDS, SLOWEST_PROGRESS_SECONDS = 3.0, 60.0

Goal = Annotated[
    str | None, typer.Argument(metavar="[GOAL]", help="What the agent is to do.", show_default=False)
]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Print the run's id and return.")]
Headless = Annotated[bool, typer.Option("--headless", help="Print progress, and exit with the run's code.")]


@with_loop_flags()
def run(
    flags: LoopFlags,
    goal: Goal = None,
    detach: Detach = False,
    headless: Headless = False,
    loop: Annotated[str | None, typer.Option(metavar="NAME", help="Run one of the file's loops.")] = None,
) -> None:
    """Start a loop and watch it."""
    from loopwatch.client.local.loops import load_loops
    from loopwatch.client.local.start import start

    common.refuse_if_read_only()
    if detach and headless:
        raise BadInput("Give --detach or --headless, not both.")
    values = flags.values if goal is None else flags.values | {"goal": goal}
    attend(start(load_loops(Path.cwd(), flags.file, values, loop)), detach=detach, headless=headless)


def attend(handles: "list[Handle]", *, detach: bool, headless: bool) -> None:
    """Stay with runs that have just been started, in the way that was asked for."""
    from loopwatch.cli.narration import narrate, stop_all
    from loopwatch.client.local.start import await_baseline
    from loopwatch.core.rules.steps import exit_code_of_all
    from loopwatch.views.summary import start_summary

    if detach:
        await_baseline(handles, DETACH_SECONDS)
        for handle in handles:
            say(handle.run.id)
            say_rows(start_summary(handle.run, time.time()) if handle.run.baseline else [], sys.stderr)
    elif common.has_terminal() and not headless:
        await_baseline(handles, SCREEN_SECONDS)
        common.watch(handles[0].run.id)
    else:
        try:
            _follow_baseline(handles)
            narrate(handles)
        except KeyboardInterrupt:
            stop_all(handles)
        raise typer.Exit(exit_code_of_all([handle.run for handle in handles]))


def _follow_baseline(handles: "list[Handle]") -> None:
    """A slow suite would otherwise look like a start that hangs."""
    from loopwatch.client.local.start import await_baseline
    from loopwatch.views.caveats import baseline_progress

    first, wait = handles[0], FIRST_PROGRESS_SECONDS
    while True:
        await_baseline(handles, wait)
        if first.run.baseline or first.run.status != "running":
            return
        say((baseline_progress(first.run, first.progress, time.time()), "dim"), stream=sys.stderr)
        wait = min(wait * 2, SLOWEST_PROGRESS_SECONDS)
