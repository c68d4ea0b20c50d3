"""`land`, `archive` and `clean`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.text import count
from loopwatch.cli.common import RunName, Yes, agreed, refuse_if_read_only, send
from loopwatch.cli.output import say
from loopwatch.client.local.board import find_run
from loopwatch.core.model import commands
from loopwatch.core.rules import steps
from loopwatch.views import landing


def land(
    run: RunName = None,
    verified: Annotated[bool, typer.Option("--verified", help="Take the verified part of any run.")] = False,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="By default loopwatch/NAME.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Take this uncommitted work of yours too.")
    ] = None,
) -> None:
    """Make a branch of the work, and print a pull request's text."""
    from loopwatch.client.local.landing import land_run
    from loopwatch.client.local.report import render

    refuse_if_read_only()
    handle = find_run(run)
    landed, handles = land_run(handle, branch, verified_part=verified, include=include or ())
    say(render(handles, "md", steps=False))
    made = f"Made the branch {landed.branch}, with {count(landed.commits, 'commit')}."
    say((made, "good"), " That changed none of your other branches, and no file.", stream=sys.stderr)
    if not handle.run.settings.worktree and not handle.run.settings.gate.commit:
        advice = (
            "The same work is still in your folder. Push the branch, or `git stash -u` before you merge it."
        )
        say((advice, "dim"), stream=sys.stderr)
    for warning in landing.warnings(handle.run, landed):
        say((warning, "warn"), stream=sys.stderr)


def archive(run: RunName = None) -> None:
    """Verify the live files again, blind to every report, and file the run if they hold."""
    from loopwatch.cli.narration import conclude

    handle = find_run(run)
    send(handle, commands.Archive())
    if handle.run.archived:
        say(f"The acceptance of {handle.run.name} holds, and it is filed. `loopwatch list --all` shows it.")
        return
    conclude(handle, laps=1)
    raise typer.Exit(steps.exit_code(handle.run) or 70)


def clean(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="By default, this folder's finished runs.")
    ] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="The finished runs of every folder.")] = False,
    older_than: Annotated[
        str | None, typer.Option(metavar="7d", help="Only those that ended before.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even those that hold the last copy of work.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Yes = False,
) -> None:
    """Remove finished runs: their logs, snapshots and worktrees. Your own files are not touched."""
    from loopwatch.client.local import removal

    refuse_if_read_only()
    latest = time.time() - (units.read_duration(older_than) if older_than else 0)
    handles = [find_run(run)] if run else removal.finished(None if everywhere else Path.cwd())
    chosen = []
    for handle in (each for each in handles if run or each.run.updated_at <= latest):
        if (why := removal.why_keep(handle, force=force)) and run:
            raise BadInput(f"Run {handle.run.id} is kept: {why}.")
        if why:
            say((f"Keeping {handle.run.id} ({handle.run.name}): {why}.", "dim"))
        else:
            chosen.append(handle)
            say(f"  {handle.run.id}  {handle.run.name}  {handle.run.status}", (f"  {handle.run.tree}", "dim"))
    freed = sum(removal.disk_bytes(each.folder) for each in chosen)
    what = f"{count(len(chosen), 'finished run')}, {units.size(freed)}"
    if dry_run or not chosen:
        say(
            f"Would remove {what}."
            if chosen
            else "There is nothing to remove." + " --all looks in every folder." * (not everywhere)
        )
        return
    if not agreed(f"Remove {what}? Their logs and snapshots cannot be brought back.", yes, by_default=False):
        raise typer.Abort
    for handle in chosen:
        removal.clean(handle)
    say(f"Removed {what}.")
