"""What the start says about a gate that may never pass, that is blind, or that is slow."""

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.core.model.caveats import Caveat
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import baseline
from loopwatch.core.state.run import Run


def caveat_rows(run: Run) -> list[tuple[str, str]]:
    caveats = run.baseline.caveats if run.baseline else ()
    return [("Note", caveat_text(caveat)) for caveat in caveats]


def caveat_text(caveat: Caveat) -> str:
    subject = baseline.subject(caveat)
    if caveat.kind == "blind":
        risk = "loopwatch cannot be sure that they stay as they are"
        return f"The gate is blind to {subject}: {caveat.error}, so {risk}. {caveat.advice}"
    return f"{subject} may never pass: {caveat.error}\n{caveat.advice}"


def holds_the_tests(run: Run) -> bool:
    """Says whether the gate both hears the tests of `done` and knows their files."""
    done = run.baseline.done if run.baseline else None
    if run.baseline is None or done is None or done.tests is None:
        return False
    return not any(each.kind == "blind" and each.command == done.command for each in run.baseline.caveats)


def baseline_progress(run: Run, progress: Progress | None, now: float) -> str:
    """Gives a line for a person who is still waiting for the first lap."""
    doing = "Measuring the baseline" if run.preparation.finished else "Preparing the work tree"
    if progress is None or progress.tool is None or progress.tool_since is None:
        return f"{doing}."
    elapsed = units.duration(round(max(0.0, now - progress.tool_since)))
    gate = run.settings.gate
    for check in (*gate.checks, gate.done):
        if check and check.name == progress.tool:
            line = f"{doing}: `{one_line(check.run, 80)}` has run for {elapsed}"
            if check.timeout_seconds is None:
                return f"{line}."
            return f"{line}, of at most {units.duration(check.timeout_seconds)} (--check-timeout)."
    return f"{doing}: {progress.tool} has run for {elapsed}."
