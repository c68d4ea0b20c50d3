"""`loopwatch diff`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli.common import AsJson, RunName, find_run, refuse_if_read_only
from loopwatch.cli.output import in_colour, say, say_json
from loopwatch.host.values import Diff, DiffChoice

if TYPE_CHECKING:
    from loopwatch.client.run_client import RunClient
    from loopwatch.core.model.measurement import Change

_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1"}


def diff(
    run: RunName = None,
    lap: Annotated[int | None, typer.Option(metavar="N", help="Only what this lap changed.")] = None,
    first: Annotated[
        int | None, typer.Option("--from", metavar="N", help="Since this lap; 0 is the baseline.")
    ] = None,
    last: Annotated[int | None, typer.Option("--to", metavar="N", help="Up to this lap.")] = None,
    unread: Annotated[bool, typer.Option("--unread", help="Only what nobody has marked as read.")] = False,
    item: Annotated[str | None, typer.Option(metavar="ID", help="Only the work on this plan item.")] = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only the files, and their line counts.")] = False,
    mark_read: Annotated[bool, typer.Option("--mark-read", help="Then mark it all as read.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the agent changed. The state file and the plan are left out."""
    from loopwatch.core.model.commands import MarkRead

    is_range = first is not None or last is not None
    parts_named = sum((lap is not None, is_range, item is not None))
    if parts_named + unread > 1:
        raise BadInput("Give only one of --lap, --from with --to, --unread and --item.")
    if mark_read:
        refuse_if_read_only()
        if parts_named:
            raise BadInput("--mark-read marks everything, so it goes with the whole run's diff or --unread.")
    client = find_run(run)
    laps = (first or 0, last) if is_range else None
    found = client.host.read_diff(client.id, DiffChoice(lap=lap, laps=laps, item=item, unread=unread))
    _print_diff(client, found, stat=stat, as_json=as_json)
    if mark_read:
        client.send(MarkRead(found.span.new))
        say(("Marked as read.", "dim"), stream=sys.stderr)


def _print_diff(client: "RunClient", found: Diff, *, stat: bool, as_json: bool) -> None:
    from loopwatch.views.status import whole

    span = found.span
    if as_json:
        patch = None if stat else client.host.read_whole_patch(client.id, span)
        say_json({"of": span.title, "files": whole(found.changes), "patch": patch})
    elif not found.changes:
        say((f"No file changed ({span.title}).", "dim"), stream=sys.stderr)
    elif stat:
        _print_stat(found.changes)
    else:
        _print_patch(client.host.read_whole_patch(client.id, span))


def _print_stat(changes: "list[Change]") -> None:
    from loopwatch.views.lap_text import diff_size
    from loopwatch.views.patch import file_name, size_of

    width = min(70, max(len(file_name(change)) for change in changes))
    for change in changes:
        lines = [(f" +{change.added}", "good"), (f" -{change.removed}", "bad")]
        counts = [(" binary or too large", "dim")] if change.added is None else lines
        say(f"{change.kind[0].upper()} {file_name(change):<{width}} ", *counts)
    say((diff_size(size_of(changes)), "bold"))


def _print_patch(patch: str) -> None:
    """Prints a patch with its control codes spelled out and its CRLFs kept, both of which `say`
    would drop.
    """
    from loopwatch.views.patch import visible

    colour = in_colour()
    for line in map(visible, patch.split("\n")[:-1]):
        code = _COLOURS.get(line[:1]) if colour else None
        print(f"\x1b[{code}m{line}\x1b[0m" if code else line)
