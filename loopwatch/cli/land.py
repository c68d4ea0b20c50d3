"""`land`."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import safe
from loopwatch.cli.common import RunName, Yes, agreed, find_run, has_terminal
from loopwatch.cli.output import say
from loopwatch.client.run_client import RunClient
from loopwatch.core.model.landing import Destination, LandingRefusal, LandingWish
from loopwatch.host.values import LandingReport
from loopwatch.views import landing_text as words
from loopwatch.views.event_lines import Line

_LOOK_SECONDS = 1.0


def land(
    run: RunName = None,
    verified: Annotated[bool, typer.Option("--verified", help="Take the verified part of any run.")] = False,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="By default loopwatch/NAME.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Take this file as it is, with what is your own.")
    ] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Bring it into the branch that you are on.")] = False,
    pr: Annotated[bool, typer.Option("--pr", help="Push it, and open a pull request with gh.")] = False,
    fetch: Annotated[bool, typer.Option("--fetch", help="Bring a host's branch to this machine.")] = False,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Skip the commit hooks.")] = False,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="In place of a message that a hook refuses.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Make a branch of the work, merge it into yours, or open a pull request."""
    if merge and pr:
        raise BadInput("Give --merge or --pr, not both.")
    if fetch and (merge or pr):
        raise BadInput("--merge and --pr act on the host. Give --fetch alone, and then merge or push here.")
    client = find_run(run)
    to: Destination = "branch"
    if merge or pr:
        to = "merged" if merge else "pull_request"
    wish = LandingWish(
        to=to,
        branch=branch,
        verified_part=verified,
        include=tuple(include or ()),
        no_verify=no_verify,
        message=message,
    )
    if fetch:
        _land_and_fetch(client, wish)
        return
    _land(client, wish, yes)
    if to == "branch":
        if client.host.name:
            _tell([[(f"It is on {client.host.name}. To bring it to this machine, add --fetch.", "dim")]])
        _tell([[("To bring it into your branch, add --merge. To open a pull request, add --pr.", "dim")]])


def _land(client: RunClient, wish: LandingWish, yes: bool) -> LandingReport:
    """Goes on until the work has landed. All that there is to know is shown before any question."""
    with _showing_steps(client):
        report = client.host.land_run(client.id, wish)
    if report.refusal:
        return _land(client, replace(wish, message=_other_message(client, report.refusal, yes)), yes)
    if report.question:
        if report.text and not yes:
            say(f"{report.title}\n\n{report.text}")
        _tell(report.notes)
        if not (yes or has_terminal()):
            raise BadInput(
                f"{report.question} Nothing was changed, as there is no terminal to ask on. Add --yes."
            )
        if not agreed(report.question, yes, by_default=False):
            raise typer.Abort
        return _land(client, replace(wish, agreed=report.commit), yes)
    if wish.to == "branch":
        say(report.text)
    for outcome in report.outcome:
        say(*outcome, stream=sys.stdout if wish.to == "pull_request" else sys.stderr)
    if not wish.agreed:
        _tell(report.notes)
    return report


@contextlib.contextmanager
def _showing_steps(client: RunClient) -> Iterator[None]:
    """Prints what the landing is doing meanwhile. A quick one prints nothing."""
    has_ended = threading.Event()

    def show() -> None:
        shown = ""
        version = client.state.version
        while not has_ended.wait(_LOOK_SECONDS):
            with contextlib.suppress(LoopwatchError):  # The landing's own call reports a lost host.
                state = client.host.read_run(client.id, version)
                version = state.version
                if state.landing_step not in ("", shown) and not has_ended.is_set():
                    shown = state.landing_step
                    _tell([[(f"{shown}…", "dim")]])

    threading.Thread(target=show, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def _other_message(client: RunClient, refusal: LandingRefusal, yes: bool) -> str:
    """Asks for one in place of a message that a hook has refused. Any other refusal ends the command."""
    _tell([[(said, "dim")] for said in refusal.words.split("\n") if said])
    if refusal.obstacle != "message" or yes or not has_terminal():
        raise BadInput(words.refusal_for_a_shell(client.run, refusal))
    _tell([[(refusal.why, "warn")]])
    return str(typer.prompt("Another message", default=safe(refusal.subject), err=True))


def _land_and_fetch(client: RunClient, wish: LandingWish) -> None:
    from loopwatch.client.ssh.fetching import Fetcher

    if client.host.name is None:
        raise BadInput("--fetch is for a run on another machine. This one's branch is made here anyway.")
    fetcher = Fetcher()
    branch = _land(client, wish, yes=False).branch
    fetcher.fetch(client, wish.branch or branch, named_by_the_person=wish.branch is not None)
    _tell([[(f"Fetched {branch} from {client.host.name}.", "good"), " No file here was changed."]])


def _tell(notes: list[Line]) -> None:
    for note in notes:
        say(*note, stream=sys.stderr)
