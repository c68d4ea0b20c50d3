"""`loopwatch drill`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.cli.common import AsJson
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_json


@with_loop_flags("Gate")
def drill(
    flags: LoopFlags,
    as_json: AsJson = False,
    loop: Annotated[str | None, typer.Option(metavar="NAME", help="Use this loop of loopwatch.toml.")] = None,
) -> None:
    """Try six cheats on your gate, in a throwaway copy. Exits 1 on a hole, 2 if it cannot tell."""
    import msgspec

    from loopwatch.drill.findings import MOVED, OPENING, conclusion, exit_code, lines_of
    from loopwatch.drill.start_drill import Drill, drill_folder, settings_to_drill

    tree = Path.cwd().resolve()
    settings = settings_to_drill(tree, flags.file, flags.values, loop)
    findings = []
    with drill_folder() as scratch:
        if not as_json:
            say((OPENING, "dim"))
        drills = Drill(settings, tree, scratch)
        if not (as_json or drills.order.mounted):
            say((MOVED, "dim"))
        with contextlib.closing(drills.findings()) as coming:
            for finding in coming:
                findings.append(finding)
                if not as_json:
                    for line in lines_of(finding):
                        say(*line)
    if as_json:
        rows = [
            {key: value or None for key, value in msgspec.structs.asdict(finding).items()}
            for finding in findings
        ]
        copy = "mounted" if drills.order.mounted else "moved"
        say_json({"held": exit_code(findings) == 0, "copy": copy, "drills": rows})
    else:
        say()
        say(*conclusion(findings))
    raise typer.Exit(exit_code(findings))
