"""`loopwatch init`."""

from typing import Annotated

import typer

from loopwatch.cli.common import host
from loopwatch.cli.output import say


def init(
    goal: Annotated[
        str,
        typer.Argument(
            metavar="[GOAL]", help="By default, the project's prompt file or plan.", show_default=False
        ),
    ] = "",
) -> None:
    """Write a loopwatch.toml for this project, from the checks and files that it has."""
    from loopwatch.client.calls.projects import WriteSettings
    from loopwatch.config.proposal import PLACEHOLDER_CHECK

    written = host().ask(WriteSettings(goal))
    draft = written.draft
    say(written.found)
    say((f"Wrote {written.name}:\n", "good"))
    for line in written.text.splitlines():
        say((f"  {line}", "dim" if line.startswith("#") else ""))
    say()
    if not draft.checks:
        say(
            ("No check was found. ", "warn"),
            f"Put the command that tests your project in place of {PLACEHOLDER_CHECK}.",
        )
    if not draft.agent:
        say(
            ("No agent is installed. ", "warn"),
            "Install one, or replace `name` under [agent] with a `command`.",
        )
    say("Read it over, then start the loop with `loopwatch run`.")
