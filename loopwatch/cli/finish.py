"""`archive` and `clean`."""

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
    host,
    refuse_if_read_only,
    send,
)
from loopwatch.cli.output import say
from loopwatch.core.model import commands
from loopwatch.core.rules import exit_codes


def archive(run: RunName = None, anyway: Anyway = False) -> None:
    """Check a finished run's files once more, and hide it from the list if they still pass."""
    from loopwatch.cli.narration import conclude

    client = find_run(run)
    send(client, commands.Archive(), anyway)
    if client.run.archived:
        say(f"The acceptance of {client.run.name} holds, and it is filed. `loopwatch list --all` shows it.")
        return
    conclude(client, laps=1)
    raise typer.Exit(exit_codes.exit_code(client.run) or 70)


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
    source = host()
    age = units.read_duration(older_than) if older_than else 0
    chosen = []
    for found in source.list_finished(run, everywhere, age, force):
        if found.why_kept and run:
            raise BadInput(f"Run {found.id} is kept: {found.why_kept}.")
        if found.why_kept:
            say((f"Keeping {found.id} ({found.name}): {found.why_kept}.", "dim"))
        else:
            chosen.append(found)
            say(f"  {found.id}  {found.name}  {found.status}", (f"  {found.tree}", "dim"))
    freed = sum(removable.disk_bytes for removable in chosen)
    what = f"{count(len(chosen), 'finished run')}, {units.size(freed)}"
    if not chosen:
        say("There is nothing to remove." + ("" if everywhere else " --all looks in every folder."))
        return
    if dry_run:
        say(f"Would remove {what}.")
        return
    if not agreed(f"Remove {what}? Their logs and snapshots cannot be brought back.", yes, by_default=False):
        raise typer.Abort
    for removable in chosen:
        source.remove_run(removable.id)
    say(f"Removed {what}.")
