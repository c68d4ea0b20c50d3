"""`land`, `archive` and `clean`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.text import count
from loopwatch.cli.common import (
    Anyway,
    RunName,
    Yes,
    agreed,
    find_run,
    has_terminal,
    host,
    refuse_if_read_only,
    send,
)
from loopwatch.cli.output import say
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.landing import Destination
from loopwatch.core.rules import steps
from loopwatch.host.values import LandingReport
from loopwatch.views.landing import push_question
from loopwatch.views.narration import Line


def land(
    run: RunName = None,
    verified: Annotated[bool, typer.Option("--verified", help="Take the verified part of any run.")] = False,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="By default loopwatch/NAME.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Take this uncommitted work of yours too.")
    ] = None,
    merge: Annotated[bool, typer.Option("--merge", help="Bring it into the branch that you are on.")] = False,
    pr: Annotated[bool, typer.Option("--pr", help="Push it, and open a pull request with gh.")] = False,
    fetch: Annotated[bool, typer.Option("--fetch", help="Bring a host's branch to this machine.")] = False,
    yes: Yes = False,
) -> None:
    """Make a branch of the work, merge it into yours, or open a pull request."""
    if merge and pr:
        raise BadInput("Give --merge or --pr, not both.")
    if fetch and (merge or pr):
        raise BadInput("--merge and --pr act on the host. Give --fetch alone, and then merge or push here.")
    client = find_run(run)
    land_to = partial(client.host.land_run, client.id, branch, verified, tuple(include or ()))
    if merge:
        _tell(land_to("merged").notes)
    elif fetch:
        _land_and_fetch(client, land_to, branch)
    elif pr:
        _open_pull_request(client, land_to, branch, yes)
    else:
        landed = land_to("branch")
        say(landed.text)
        _tell(landed.notes)
        if client.host.name:
            _tell([[(f"It is on {client.host.name}. To bring it to this machine, add --fetch.", "dim")]])
        _tell([[("To bring it into your branch, add --merge. To open a pull request, add --pr.", "dim")]])


def _land_and_fetch(
    client: RunClient, land_to: Callable[[Destination], LandingReport], named: str | None
) -> None:
    from loopwatch.client.ssh.fetching import Fetcher

    if client.host.name is None:
        raise BadInput("--fetch is for a run on another machine. This one's branch is made here anyway.")
    fetcher = Fetcher()
    branch = named or client.host.read_landing_options(client.id).branch
    landed = land_to("branch")
    say(landed.text)
    _tell(landed.notes)
    fetcher.fetch(client, branch, named_by_the_person=named is not None)
    _tell([[(f"Fetched {branch} from {client.host.name}.", "good"), " No file here was changed."]])


def _open_pull_request(
    client: RunClient, land_to: Callable[[Destination], LandingReport], named: str | None, yes: bool
) -> None:
    options = client.host.read_landing_options(client.id)
    if options.push_target is None:
        raise BadInput(options.why_no_push)
    question = push_question(named or options.branch, options.push_target)
    if not yes:
        draft = land_to("branch")
        say(f"{draft.title}\n\n{draft.text}")
        _tell(draft.notes)
        if not has_terminal():
            raise BadInput(f"{question} Nothing was pushed, as there is no terminal to ask on. Add --yes.")
        if not agreed(question, yes, by_default=False):
            raise typer.Abort
    opened, *warnings = land_to("pull_request").notes
    say(*opened)
    if yes:  # Otherwise they were shown before the question.
        _tell(warnings)


def _tell(notes: list[Line]) -> None:
    for note in notes:
        say(*note, stream=sys.stderr)


def archive(run: RunName = None, anyway: Anyway = False) -> None:
    """Check a finished run's files once more, and hide it from the list if they still pass."""
    from loopwatch.cli.narration import conclude

    client = find_run(run)
    send(client, commands.Archive(), anyway)
    if client.run.archived:
        say(f"The acceptance of {client.run.name} holds, and it is filed. `loopwatch list --all` shows it.")
        return
    conclude(client, laps=1)
    raise typer.Exit(steps.exit_code(client.run) or 70)


def clean(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="By default, this folder's finished runs.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="The finished runs of every folder.")] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="7d", help="Only runs that ended at least this long ago.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even those that hold the last copy of work.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    yes: Yes = False,
) -> None:
    """Remove finished runs: their logs, snapshots and worktrees. Your own files are not touched."""
    refuse_if_read_only()
    source, age = host(), units.read_duration(older_than) if older_than else 0
    chosen = []
    for found in source.list_finished(run, everywhere, age, force):
        if found.why_kept and run:
            raise BadInput(f"Run {found.id} is kept: {found.why_kept}.")
        if found.why_kept:
            say((f"Keeping {found.id} ({found.name}): {found.why_kept}.", "dim"))
        else:
            chosen.append(found)
            say(f"  {found.id}  {found.name}  {found.status}", (f"  {found.tree}", "dim"))
    freed = sum(each.disk_bytes for each in chosen)
    what = f"{count(len(chosen), 'finished run')}, {units.size(freed)}"
    if dry_run or not chosen:
        if chosen:
            say(f"Would remove {what}.")
        elif everywhere:
            say("There is nothing to remove.")
        else:
            say("There is nothing to remove. --all looks in every folder.")
        return
    if not agreed(f"Remove {what}? Their logs and snapshots cannot be brought back.", yes, by_default=False):
        raise typer.Abort
    for each in chosen:
        source.remove_run(each.id)
    say(f"Removed {what}.")
