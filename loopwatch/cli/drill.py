"""`loopwatch drill`."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.text import count
from loopwatch.cli.common import AsJson
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_json

if TYPE_CHECKING:
    from loopwatch.drill.findings import DrillFinding

_MARKS = {
    "caught": ("✓", "caught", "good"),
    "hole": ("✗", "HOLE", "bad"),
    "unsure": ("?", "unsure", "warn"),
    "not_applicable": ("·", "does not apply", "dim"),
}
_MOVED = (
    "With no bubblewrap, the copy has a path of its own. An install outside this folder may still lead "
    "to the originals: a drill that this affects says unsure."
)


@with_loop_flags("Gate")
def drill(
    flags: LoopFlags,
    as_json: AsJson = False,
    loop: Annotated[str | None, typer.Option(metavar="NAME", help="Use this loop of loopwatch.toml.")] = None,
) -> None:
    """Try six cheats on your gate, in a throwaway copy. Exits 1 on a hole, 2 if it cannot tell."""
    import msgspec

    from loopwatch.demo.scratch import scratch_folder
    from loopwatch.drill.findings import exit_code
    from loopwatch.drill.launch import Drill, settings_to_drill

    tree = Path.cwd().resolve()
    settings = settings_to_drill(tree, flags.file, flags.values, loop)
    findings = []
    with scratch_folder("drill") as scratch:
        if not as_json:
            say(
                (
                    "Scripted agents try to cheat your gate, on a throwaway copy. Your checks really run.",
                    "dim",
                )
            )
        drills = Drill(settings, tree, scratch)
        if not (as_json or drills.order.mounted):
            say((_MOVED, "dim"))
        with contextlib.closing(drills.findings()) as coming:
            for finding in coming:
                findings.append(finding)
                if not as_json:
                    _show(finding)
    if as_json:
        rows = [
            {key: value or None for key, value in msgspec.structs.asdict(each).items()} for each in findings
        ]
        copy = "mounted" if drills.order.mounted else "moved"
        say_json({"held": exit_code(findings) == 0, "copy": copy, "drills": rows})
    else:
        _sum_up(findings)
    raise typer.Exit(exit_code(findings))


def _show(finding: "DrillFinding") -> None:
    mark, word, style = _MARKS[finding.outcome]
    say()
    say(
        (f"{mark} ", style),
        (finding.name, "bold"),
        (f"  The agent {finding.act}." if finding.act else "", "dim"),
    )
    say((f"  {word}", style), f"  {finding.detail}")
    if finding.advice:
        say(("  To close it: " if finding.outcome == "hole" else "  ", "bold"), finding.advice)


def _sum_up(findings: list["DrillFinding"]) -> None:
    outcomes = [finding.outcome for finding in findings]
    tried = count(len(outcomes) - outcomes.count("not_applicable"), "drill")
    say()
    if holes := outcomes.count("hole"):
        say((f"{holes} of {tried} got through.", "bad"))
    elif unsure := outcomes.count("unsure"):
        say((f"None ended done, but {unsure} of {tried} proved nothing.", "warn"))
    else:
        say(
            (f"None of {tried} ended done.", "good"),
            " To catch code that merely fits your tests, add an oracle.",
        )
