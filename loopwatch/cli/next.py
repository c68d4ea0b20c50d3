"""`loopwatch next`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.cli import common
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say
from loopwatch.cli.run import Goal

DONE = 10


@with_loop_flags(less=("prompt", "worktree", "agent.command", "agent.fallback", "sandbox"))
def next_(
    flags: LoopFlags,
    goal: Goal = None,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print the lap's prompt.")] = False,
    wait: Annotated[
        bool | None,
        typer.Option(
            "--wait/--no-wait", help="Wait for the answer to an escalation. By default, in a terminal."
        ),
    ] = None,
) -> None:
    """Gate your own loop: while loopwatch next; do claude -p < PROMPT.md; done

    Exits 0 for another lap, 10 for done or approved, and otherwise with the run's code.
    """
    from loopwatch.cli.narration import conclude, tell_event
    from loopwatch.client.local.next_lap import Call
    from loopwatch.core.model import events
    from loopwatch.core.rules import steps
    from loopwatch.core.state.run import Run

    common.refuse_if_read_only()
    values = flags.values
    if goal is not None:
        values = values | {"prompt" if prompt and _is_a_file(goal) else "goal": goal}
    call = Call(flags.file, values, needs_goal=prompt)
    waits = sys.stderr.isatty() if wait is None else wait

    def tell(run: Run, event: events.Event) -> None:
        tell_event(run, event)
        if waits and isinstance(event, events.Escalated):
            say((f"Waiting for your answer. Give it from another terminal: loopwatch attach {run.id}", "dim"))

    text = call.unprinted_prompt() if prompt else None
    if text is None:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is the prompt's alone.
            if waits and call.handle.run.escalation:
                conclude(call.handle)
            if not call.ask(tell, wait=waits):
                conclude(call.handle)
                raise typer.Exit(steps.exit_code(call.handle.run) or DONE)
        text = call.unprinted_prompt() if prompt else None
    if text:
        say(text.rstrip("\n"))


def _is_a_file(name: str) -> bool:
    """`run` takes --prompt FILE, so the same words are taken here."""
    try:
        return Path(name).is_file()
    except OSError:
        return False
