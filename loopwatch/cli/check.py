"""`loopwatch check`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.cli.common import AsJson, host
from loopwatch.cli.flags import LoopFlags, with_loop_flags
from loopwatch.cli.output import say, say_json

if TYPE_CHECKING:
    from loopwatch.host.values import Trial

_NO_BASELINE = (
    "ignore_known_failures has no effect on `check`: a failure is known only by a run's baseline, "
    "so every failure counts here."
)


@with_loop_flags("Gate")
def check(
    flags: LoopFlags,
    as_json: AsJson = False,
    loop: Annotated[str | None, typer.Option(metavar="NAME", help="Use this loop of loopwatch.toml.")] = None,
) -> None:
    """Run your checks on this folder now, with no agent. Exits 0 if all is green, else 1."""
    from loopwatch.views.status import check_json

    trial = host().try_gate(flags.choice(only=loop))
    oracle = trial.oracle
    if as_json:
        say_json(
            {
                "green": trial.green,
                "missing_files": trial.missing_files,
                "checks": [check_json(result) for result in trial.checks],
                "oracle": oracle and {"passed": oracle.passed, "detail": oracle.detail},
            }
        )
    else:
        _print_trial(trial)
    if trial.counts_known_failures and not all(result.green for result in trial.checks):
        say(("! ", "warn"), _NO_BASELINE, stream=sys.stderr)
    raise typer.Exit(0 if trial.green else 1)


def _print_trial(trial: "Trial") -> None:
    from loopwatch.core import explain
    from loopwatch.views.summary import caveat_text

    oracle = trial.oracle
    for name in trial.missing_files:
        say(_mark(False), f"{name} is missing or empty")
    for result in trial.checks:
        say(
            _mark(result.green),
            f"{result.name}: {explain.check_result(result)}",
            (f"  {result.command}", "dim"),
        )
        if not result.green and result.excerpt:
            say(("\n".join(f"    {line}" for line in result.excerpt.splitlines()), "dim"))
    if oracle:
        say(_mark(oracle.passed), "oracle: ", "agrees" if oracle.passed else oracle.detail or "disagrees")
    for caveat in trial.caveats:
        say(("! ", "warn"), caveat_text(caveat))
    say(("Green.", "good") if trial.green else ("Red.", "bad"))


def _mark(green: bool) -> tuple[str, str]:
    return ("✓ ", "good") if green else ("✗ ", "bad")
