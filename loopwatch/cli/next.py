"""`loopwatch next`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.cli import common
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say
from loopwatch.cli.run import Goal

if TYPE_CHECKING:
    from loopwatch.client.host import Host
    from loopwatch.client.run_client import RunClient

DONE = 10


@with_loop_flags(
    less=(
        "prompt",
        "draft",
        "reviewer",
        "worktree",
        "agent.command",
        "agent.acp",
        "agent.fallback",
        "sandbox",
        "writable",
    )
)
def next_(
    flags: LoopFlags,
    goal: Goal = None,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the lap's prompt.")] = False,
    wait: Annotated[
        bool | None,
        typer.Option(
            "--wait/--no-wait", help="When the run needs you, wait for your answer. On in a terminal."
        ),
    ] = None,
) -> None:
    """Gate your own loop: while loopwatch next; do claude -p < PROMPT.md; done

    Exits 0 for another lap, 10 for done or approved, and otherwise with the run's code.
    """
    from loopwatch.client.run_client import RunClient

    if goal is not None and prompt and _is_a_file(goal):
        flags = LoopFlags(flags.file, flags.values | {"prompt": goal})
        goal = None
    host = common.host()
    client = RunClient(host, host.begin_next(flags.choice(goal=goal), needs_goal=prompt))
    text = host.take_prompt() if prompt else None
    if text is None:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is the prompt's alone.
            _exit_unless_a_lap_is_due(client, sys.stderr.isatty() if wait is None else wait)
        text = host.take_prompt() if prompt else None
    if text:
        say(text.rstrip("\n"))


def _exit_unless_a_lap_is_due(client: "RunClient", waits: bool) -> None:
    from loopwatch.cli.narration import conclude
    from loopwatch.core.rules import exit_codes

    if waits and client.run.escalation:
        conclude(client)
    if not _another_lap_is_due(client.host, waits):
        client.refresh()
        conclude(client)
        raise typer.Exit(exit_codes.exit_code(client.run) or DONE)


def _another_lap_is_due(host: "Host", wait_for_answer: bool) -> bool:

    while True:
        progress = host.await_next(wait_for_answer)
        for line in progress.lines:
            say(*line)
        if progress.another_lap is not None:
            return progress.another_lap


def _is_a_file(name: str) -> bool:
    """`run` takes --prompt FILE, so the same words are taken here."""
    try:
        return Path(name).is_file()
    except OSError:
        return False
