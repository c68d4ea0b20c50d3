"""`loopwatch demo`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.cli import common
from loopwatch.cli.narration import conclude, tell
from loopwatch.cli.output import complain, say
from loopwatch.client.board import Board
from loopwatch.client.handle import Handle, Refused, Story
from loopwatch.core import commands
from loopwatch.core.table import choice
from loopwatch.demo.launch import DEMOS, start_demo, surprises
from loopwatch.demo.stage import Demo


def demo(
    which: Annotated[
        str, typer.Argument(metavar="[main|graph]", help="graph: a plan and four loops.")
    ] = "main",
    headless: Annotated[
        bool, typer.Option("--headless", help="Answer by itself, and print each step.")
    ] = False,
) -> None:
    """Watch a scripted agent meet the real gate. It needs no key and no network."""
    name = choice(*DEMOS)(which)
    with own_home() as root:
        if headless or not common.has_terminal():
            raise typer.Exit(_play(DEMOS[name], start_demo(name, root, pace_seconds=0)))
        common.watch(start_demo(name, root)[0].run.id)
    say("The demo is over, and its files are gone. In a project of your own, try:")
    say(('  loopwatch run "Fix the failing tests" --done "pytest -q"', "bold"))


@contextlib.contextmanager
def own_home() -> Iterator[Path]:
    """So that a demo leaves no run on the person's dashboard, and no process or file behind."""
    with tempfile.TemporaryDirectory(prefix="loopwatch-demo-", ignore_cleanup_errors=True) as scratch:
        os.environ["LOOPWATCH_HOME"] = str(Path(scratch) / "home")
        try:
            yield Path(scratch)
        finally:
            for handle in sorted(Board().handles, key=lambda each: each.run.status != "queued"):
                if handle.busy or handle.run.status == "queued":
                    with contextlib.suppress(Refused):
                        handle.send(commands.Stop())
                    handle.settle()


def _play(script: Demo, handles: list[Handle]) -> int:
    story = Story(handles)
    tell(story)
    for handle in handles:
        if escalation := handle.run.escalation:
            say((f'The demo answers for you: retry, "{script.reply}"', "calm"))
            handle.send(commands.Retry(script.reply), escalation.number)
    tell(story)
    conclude(handles[-1])
    found = surprises(script, [handle.run for handle in handles])
    for surprise in found:
        complain(surprise)
    if not found:
        say(("\nThe gate gave every result that this demo is there to show.", "good"))
    return 1 if found else 0
