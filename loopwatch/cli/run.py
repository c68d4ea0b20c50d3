"""`loopwatch run`. With `--issue`, the person reads the GitHub issue before the agent does."""

import signal
import sys
import time
import unicodedata
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput, FolderBusy
from loopwatch.base.text import one_line
from loopwatch.cli import common
from loopwatch.cli.common import agreed, has_terminal
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_rows
from loopwatch.client.host import Host
from loopwatch.config.declarations import LOOP
from loopwatch.core.model.landing import Issue

if TYPE_CHECKING:
    from loopwatch.client.run_client import RunClient
    from loopwatch.host.values import LoopChoice, RunState


def goal_from_issue(host: Host, number: str, yes: bool) -> str:
    issue = host.read_issue(number)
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


# How long the baseline may keep the person from the screen, or from their prompt.
SCREEN_SECONDS, DETACH_SECONDS = 1.0, 10.0
FIRST_PROGRESS_SECONDS, SLOWEST_PROGRESS_SECONDS = 3.0, 60.0

Goal = Annotated[
    str | None, typer.Argument(metavar="[GOAL]", help="What the agent is to do.", show_default=False)
]
_SCRIPTS = "From a script"
Detach = Annotated[
    bool, typer.Option("--detach", "-d", help="Print the run's id and return.", rich_help_panel=_SCRIPTS)
]
Headless = Annotated[
    bool,
    typer.Option(
        "--headless", help="Print progress, and exit with the run's code.", rich_help_panel=_SCRIPTS
    ),
]
_Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.", rich_help_panel=_SCRIPTS)]
_Folder = Annotated[
    str | None,
    typer.Option(
        "-C", metavar="DIR", help="Work in this folder, here or on the host.", rich_help_panel=_SCRIPTS
    ),
]


_OF_AN_ORDINARY_NIGHT = (
    "gate.checks",
    "gate.done",
    "draft",
    "plan",
    "workers",
    "worktree",
    "agent.name",
    "agent.model",
    "reviewer",
    "budget.until",
    "budget.cost",
    "budget.laps",
)


@with_loop_flags(leading=_OF_AN_ORDINARY_NIGHT)
def run(
    flags: LoopFlags,
    goal: Goal = None,
    detach: Detach = False,
    headless: Headless = False,
    folder: _Folder = None,
    loop: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run only this loop of loopwatch.toml.", rich_help_panel=LOOP),
    ] = None,
    issue: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="Take the goal from this GitHub issue, with gh.", rich_help_panel=LOOP
        ),
    ] = None,
    yes: _Yes = False,
) -> None:
    """Start an agent looping on a goal, and watch it."""
    from loopwatch.client.run_client import RunClient

    if detach and headless:
        raise BadInput("Give --detach or --headless, not both.")
    if issue is not None and (goal is not None or "prompt" in flags.values):
        raise BadInput("--issue gives the goal, so give no other goal and no --prompt.")
    if folder is not None:
        common.enter_folder(folder)
    host = common.host()
    if issue is not None:
        common.refuse_if_read_only()
        goal = goal_from_issue(host, issue, yes)
    states = _start_here_or_beside(host, flags.choice(goal=goal, only=loop), yes)
    attend([RunClient(host, state) for state in states], detach=detach, headless=headless)


def _start_here_or_beside(host: "Host", choice: "LoopChoice", yes: bool) -> "list[RunState]":
    """Offers a worktree where the folder is busy."""
    from msgspec.structs import replace

    try:
        return _start(host, choice, yes)
    except FolderBusy as busy:
        question = f"{busy}\nStart this one in a worktree, a copy of the project?"
        if not (yes or (common.has_terminal() and common.agreed(question, yes))):
            raise
        return _start(host, replace(choice, flags=choice.flags | {"worktree": True}), yes)


def _start(host: "Host", choice: "LoopChoice", yes: bool) -> "list[RunState]":
    """Offers a way on where there is no repository, no check, or no plan that can be read."""
    from msgspec.structs import replace

    from loopwatch.config.settings_reader import DRAFT_OFFER

    if choice.flags.get("draft"):
        _offer_git(host, yes)
        return host.start_loops(replace(choice, flags=choice.flags | {"draft": "go" if yes else True}))
    try:
        return host.start_loops(choice)
    except BadInput as error:
        if not (str(error).endswith(DRAFT_OFFER) and common.has_terminal()):
            raise
        say(str(error).removesuffix(DRAFT_OFFER))
        if not typer.confirm("Have the agent draft the plan and any checks, for you to read first?", True):
            raise typer.Abort from None
    return _start(host, replace(choice, flags=choice.flags | {"draft": True}), yes)


def _offer_git(host: "Host", yes: bool) -> None:
    """With nobody to ask, only an empty folder is given a repository."""
    found = host.look_for_git()
    if not found.lacks_git or not (found.is_empty or yes or common.has_terminal()):
        return
    if common.agreed("There is no git history here, and a merge needs one. Run `git init`?", yes):
        host.init_git()
        rest = "" if found.is_empty else " Your files are not in it: commit those that the work builds on."
        say(f"Made a repository with one empty commit.{rest}", stream=sys.stderr)


def await_baseline(clients: "list[RunClient]", seconds: float) -> None:
    """A start that its baseline refuses within this time leaves no run behind, and is bad input."""
    from loopwatch.host.values import LONGEST_WAIT_SECONDS

    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if clients[0].host.await_baseline([client.id for client in clients], min(left, LONGEST_WAIT_SECONDS)):
            break
    for client in clients:
        client.refresh()


def attend(clients: "list[RunClient]", *, detach: bool, headless: bool) -> None:
    """Stays with runs that have just been started, in the way that was asked for."""
    if detach:
        await_baseline(clients, DETACH_SECONDS)
        for client in clients:
            say(client.run.id)
            if client.run.status != "queued":
                say_rows(_summary_so_far(client), sys.stderr)
    elif common.has_terminal() and not headless:
        await_baseline(clients, SCREEN_SECONDS)
        common.hand_to_the_screen(clients)
    else:
        _narrate_until_ctrl_c(clients)


class _CtrlC(KeyboardInterrupt):
    """CPython exits by SIGINT if a plain KeyboardInterrupt ever left an `exec`, even one that was caught."""


def _raise_ctrl_c(*_: object) -> None:
    raise _CtrlC


def _narrate_until_ctrl_c(clients: "list[RunClient]") -> None:
    """The agent may be at work already, so not even an import comes before the `try`."""
    clients[0].host.patience_seconds = float("inf")
    try:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A background job ignores it.
            signal.signal(signal.SIGINT, _raise_ctrl_c)
        from loopwatch.cli.narration import narrate

        _follow_baseline(clients)
        narrate(clients)
    except KeyboardInterrupt:
        from loopwatch.cli.narration import stop_all

        stop_all(clients)
    from loopwatch.core.rules.exit_codes import exit_code_of_all

    raise typer.Exit(exit_code_of_all([client.run for client in clients]))


def _summary_so_far(client: "RunClient") -> list[tuple[str, str]]:
    """A slow baseline keeps back what fails now, and nothing else."""
    from loopwatch.views.summary import baseline_progress, start_summary

    run = client.run
    now = time.time()
    rows = start_summary(run, now)
    if run.baseline is None and run.status == "running":
        later = f"`loopwatch attach {run.id}`, then i, shows what it finds."
        rows.append(("Fails now", f"not known yet. {baseline_progress(run, client.progress, now)} {later}"))
    return rows


def _follow_baseline(clients: "list[RunClient]") -> None:
    """A slow suite would otherwise look like a start that hangs."""
    from loopwatch.views.summary import baseline_progress

    first = clients[0]
    wait = FIRST_PROGRESS_SECONDS
    while True:
        await_baseline(clients, wait)
        if first.run.baseline or first.run.status != "running":
            return
        say((baseline_progress(first.run, first.progress, time.time()), "dim"), stream=sys.stderr)
        wait = min(wait * 2, SLOWEST_PROGRESS_SECONDS)
