"""`loopwatch why`."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from loopwatch.cli.common import AsJson, RunName, find_run
from loopwatch.cli.output import in_colour, say_json

if TYPE_CHECKING:
    from rich.text import Text

_STYLES = {
    "success": "green",
    "error": "red",
    "warning": "yellow",
    "primary": "cyan",
    "accent": "magenta",
    "muted": "dim",
}


def why(run: RunName = None, as_json: AsJson = False) -> None:
    """Say why a loop is stuck, from the evidence, and what to do next."""
    from dataclasses import asdict

    from loopwatch.client.calls.reports import AskWhy

    client = find_run(run)
    answer = client.ask(AskWhy(client.id))
    if as_json:
        say_json(
            {"id": client.run.id, "status": client.run.status, "reason": client.run.reason} | asdict(answer)
        )
        return
    from loopwatch.client.why_text import lay_out

    print_laid_out(lambda width: lay_out(answer, width))


def print_laid_out(lay_out: "Callable[[int], Iterable[Text]]") -> None:
    from rich.console import Console
    from rich.theme import Theme

    console = Console(theme=Theme(_STYLES), color_system="standard" if in_colour() else None)
    # In a pipe, a sentence stays on one line, where grep can find it.
    for line in lay_out(min(console.width, 120) if sys.stdout.isatty() else 400):
        line.rstrip()
        console.print(line, soft_wrap=True)
