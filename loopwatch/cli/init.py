"""`loopwatch init`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopwatch.cli.common import Yes, has_terminal, host
from loopwatch.cli.output import say

if TYPE_CHECKING:
    from loopwatch.host.values import OracleFolder

DraftGoal = Annotated[
    str,
    typer.Argument(
        metavar="[GOAL]", help="By default, the project's prompt file or plan.", show_default=False
    ),
]
WithOracle = Annotated[
    bool,
    typer.Option("--oracle", help="Also make an oracle: tests that the agent never sees, outside the tree."),
]
Drafted = Annotated[bool, typer.Option("--draft", help="Have the agent write the oracle, for you to accept.")]
AgentName = Annotated[
    str,
    typer.Option("--agent", metavar="NAME", help="By default, one that is installed.", show_default=False),
]
AgentCommand = Annotated[
    str, typer.Option("--command", metavar="CMD", help="Any shell command, as the agent.", show_default=False)
]


def init(
    goal: DraftGoal = "",
    oracle: WithOracle = False,
    draft: Drafted = False,
    agent: AgentName = "",
    command: AgentCommand = "",
    yes: Yes = False,
) -> None:
    """Write a loopwatch.toml for this project, from the checks and files that it has."""

    wants_oracle = oracle or draft
    if not (wants_oracle and host().propose_loop().saved):
        _write_settings(goal, agent, command)
    if not wants_oracle:
        say("Read it over, then start the loop with `loopwatch run`.")
        return
    flags: dict[str, Any] = {"goal": goal} if goal else {}
    if agent or command:
        flags["agent"] = {key: value for key, value in (("name", agent), ("command", command)) if value}
    _make_oracle(flags, draft=draft, yes=yes)


def _write_settings(goal: str, agent: str, command: str) -> None:
    from loopwatch.config.proposal import PLACEHOLDER_CHECK

    written = host().write_settings(goal, agent, command)
    say(written.found)
    say((f"Wrote {written.name}:\n", "good"))
    _show(written.text)
    say()
    if not written.draft.checks:
        say(
            ("No check was found that can run. ", "warn"),
            f"Put the command that tests your project in place of {PLACEHOLDER_CHECK}.",
        )
    if not (written.draft.agent or written.draft.command):
        say(
            ("No agent is installed. ", "warn"),
            "Install one, or replace `name` under [agent] with a `command`.",
        )


def _make_oracle(flags: dict[str, Any], *, draft: bool, yes: bool) -> None:

    folder = _draft_oracle(flags) if draft else host().prepare_oracle()
    if folder.has_tests:
        _review(folder, flags, yes=yes)
        return
    host().adopt_oracle()
    say(("The oracle's folder is ", "good"), folder.path, ", and loopwatch.toml names it.")
    say("Put tests there that fail until the goal is met, at the paths they would have in the project.")
    say("Or have the agent write them: `loopwatch init --oracle --draft`. Then start with `loopwatch run`.")


def _draft_oracle(flags: dict[str, Any]) -> "OracleFolder":
    from loopwatch.base import units
    from loopwatch.base.text import listed, one_line

    say(("The agent is writing tests from the goal, on a throwaway copy. This can take minutes.", "dim"))
    drafted = host().draft_oracle(flags)
    if drafted.last_message:
        say(("It said: ", "bold"), one_line(drafted.last_message, 1000))
    if drafted.usage.cost is not None:
        say(f"The draft cost {units.money(drafted.usage.cost)}.")
    if drafted.left_out:
        say(("Not kept, since they are no tests: ", "warn"), listed(drafted.left_out, 10))
    return drafted.folder


def _review(folder: "OracleFolder", flags: dict[str, Any], *, yes: bool) -> None:
    """An oracle decides when a night's work is done, so none is used that a person has not accepted."""

    for name, text in folder.files.items():
        say((f"\n{name}", "bold"))
        _show(text)
    say(("\nOn the code as it is:", "bold"))
    trial = host().try_oracle(flags)
    _show(trial.output)
    say((f"\n{trial.finding}", "good" if trial.usable else "bad"))
    if not trial.usable:
        say(f"Mend it in {folder.path}, then try it again with `loopwatch init --oracle`.")
        raise typer.Exit(1)
    if folder.in_settings:
        say(f"loopwatch.toml names this oracle, in {folder.path}. Start the loop with `loopwatch run`.")
    elif yes or (has_terminal() and typer.confirm("Would passing these tests mean that the goal is met?")):
        host().adopt_oracle()
        say(("Accepted. ", "good"), f"It is in {folder.path}. Start the loop with `loopwatch run`.")
    else:
        say(f"It is not in use yet. Read or edit it in {folder.path}.")
        say("Accept it with `loopwatch init --oracle --yes`.")


def _show(text: str) -> None:
    for line in text.splitlines():
        say((f"  {line}", "dim" if line.startswith("#") else ""))
