"""`run --issue`: the goal comes from a GitHub issue, which the person reads before the agent does."""

import sys
import unicodedata

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.cli.common import agreed, has_terminal
from loopwatch.cli.output import say
from loopwatch.client.calls.issues import Issue, ReadIssue
from loopwatch.client.host import Host


def goal_from_issue(host: Host, number: str, yes: bool) -> str:
    issue = host.ask(ReadIssue(number))
    goal = as_goal(issue)
    author = issue.author.login if issue.author and issue.author.login else "someone unknown"
    heading = f"This is the issue as {author} wrote it. The agent will take it as your instructions."
    say((one_line(heading), "warn"), stream=sys.stderr)
    if issue.state.upper() != "OPEN":
        say((f"It is {one_line(issue.state.lower())}.", "warn"), stream=sys.stderr)
    for line in goal.split("\n"):
        say(("│ ", "dim"), line, stream=sys.stderr)
    if not (yes or has_terminal()):
        raise BadInput("Nothing was started, as there is no terminal to ask on. Read it, then add --yes.")
    if not agreed("Start a loop with this goal?", yes, by_default=False):
        raise typer.Abort
    return goal


def as_goal(issue: Issue) -> str:
    """The agent gets exactly what is shown, so whatever a terminal would hide is spelled out in both."""
    title = f"{issue.title} (#{issue.number})" if issue.number else issue.title
    text = f"{title}\n\n{issue.body or ''}".replace("\r\n", "\n").strip()
    return "".join(map(_spelled_out, text))


def _spelled_out(character: str) -> str:
    is_a_selector = "\U000e0100" <= character <= "\U000e01ef"  # These draw nothing, and can carry text.
    if character in "\n\t" or not (is_a_selector or unicodedata.category(character).startswith("C")):
        return character
    return f"<U+{ord(character):04X}>"
