"""`loopwatch attach`, and the commands that act on an attached loop."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli import common
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_rows
from loopwatch.cli.run import DETACH_SECONDS, SCREEN_SECONDS, Detach, Goal, Headless

if TYPE_CHECKING:
    from loopwatch.client.local.attaching import Wishes
    from loopwatch.client.local.handle import Handle

Target = Annotated[
    str | None,
    typer.Argument(
        metavar="[TARGET]",
        help="A run, or the pid, folder or log of any loop. By default, this folder's run or else its loop.",
        show_default=False,
    ),
]
# These would write to their tree, or need an agent that loopwatch starts.
_NOT_FOR_THEIRS = ("worktree", "setup", "agent.fallback", "gate.on_fail", "gate.commit", "sandbox")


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
    from loopwatch.client.local.attaching import Wishes

    common.Mode.read_only |= read_only
    if hold:
        common.refuse_if_read_only()
    if detach and headless:
        raise BadInput("Give --detach or --headless, not both.")
    began = time.time()
    handle = _run_for(target, Wishes(flags.file, flags.values, hold, lap_pattern))
    _attend([handle], new=handle.run.created.at >= began, detach=detach, headless=headless)


def _run_for(target: str | None, wishes: "Wishes") -> "Handle":
    from loopwatch.attach.finding import NoLoop
    from loopwatch.client.local.attaching import attach_to, rejoin
    from loopwatch.client.local.board import NoSuchRun, find_run

    if target and target.isascii() and target.isdigit():
        return attach_to(int(target), wishes)
    path = Path(target or ".")
    if target and ("/" in target or target in (".", "..") or os.path.isfile(path)):
        if not os.path.exists(path):
            raise BadInput(f"There is no file or folder {target}.")
        return attach_to(path, wishes)
    try:
        handle = find_run(target)
    except NoSuchRun as no_run:
        if not os.path.isdir(path):
            raise
        try:
            return attach_to(path, wishes)
        except NoLoop as no_loop:
            raise BadInput(str(no_loop) if target else f"{no_run} {no_loop}") from None
    if target is None and not (handle.busy or handle.run.created.source == "next" or common.Mode.read_only):
        try:
            return attach_to(path, wishes, patient=wishes.any or wishes.hold)
        except NoLoop:
            if wishes.any or wishes.hold:
                raise
    return rejoin(handle, wishes) if wishes.any or wishes.hold else handle


def _attend(handles: "list[Handle]", *, new: bool, detach: bool, headless: bool) -> None:
    """Leaving, by Ctrl+C too, changes nothing. Of two runs, the second takes the first over."""
    from loopwatch.cli.narration import narrate
    from loopwatch.client.local.start import await_baseline
    from loopwatch.core.rules.steps import exit_code
    from loopwatch.views.summary import start_summary

    handle, on_screen = handles[-1], common.has_terminal() and not (headless or detach)
    if new:
        await_baseline([handle], DETACH_SECONDS if detach else SCREEN_SECONDS if on_screen else float("inf"))
    if detach:
        say(handle.run.id)
        say_rows(start_summary(handle.run, time.time()) if handle.run.baseline else [], sys.stderr)
    elif on_screen:
        common.watch(handles[0].run.id)
    else:
        narrate(handles)
        raise typer.Exit(
            min(
                exit_code(each.run) for each in handles if not each.run.external.handed_over or each is handle
            )
        )


def hold(
    run: common.RunName = None,
    off: Annotated[bool, typer.Option("--off", help="Let their loop go, and only watch it.")] = False,
) -> None:
    """Make each lap of an attached loop wait for the gate, its limits and your answers."""
    from loopwatch.client.local.board import find_run
    from loopwatch.core import explain_external
    from loopwatch.core.model import commands

    handle = find_run(run)
    common.send(handle, commands.Hold(on=not off))
    say(explain_external.what_it_does(handle.run))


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
    from loopwatch.base.text import one_line
    from loopwatch.client.local import takeover
    from loopwatch.client.local.board import find_run
    from loopwatch.core.rules.permissions import why_not_take_over

    common.refuse_if_read_only()
    handle = find_run(run)
    if why := why_not_take_over(handle.run, time.time()):
        raise BadInput(why)
    changes = flags.values if goal is None else flags.values | {"goal": goal}
    loops = takeover.prepare(handle.run, changes, flags.file.absolute() if flags.file else None)
    settings = loops.members[0].settings
    rows = [
        (
            "Agent",
            " ".join(filter(None, (settings.agent.command or settings.agent.name, settings.agent.model))),
        ),
        ("Prompt", settings.prompt_file or one_line(settings.goal)),
        ("State file", settings.state),
        ("Plan", settings.plan or ""),
        ("Done", settings.gate.done.run if settings.gate.done else ""),
        *(("Check", check.run) for check in settings.gate.checks),
    ]
    say_rows([row for row in rows if row[1]], sys.stderr)
    if not common.agreed("End their loop, and go on with these? `run`'s flags change them.", yes):
        raise typer.Abort
    _attend([handle, takeover.take_over(handle, loops)], new=False, detach=detach, headless=headless)
