"""Says what loopwatch can see and enforce in a loop that another program runs."""

from loopwatch.base.text import count
from loopwatch.core.model.external_loop import why_no_hold
from loopwatch.core.model.usage import AgentResult
from loopwatch.core.state.run import ENDED, Run
from loopwatch.views.run_text import words_for

LabelledText = tuple[str, str]

UNMEASURED = "Unmeasured"


def control(run: Run) -> str:
    """Says in a word or two how the loop is controlled, for the status line.

    It is empty for a run of our own.
    """
    if not run.watching or not run.needs_supervisor:
        return words_for(run).label
    if run.external.successor:
        return "taking over"
    if run.external.held:
        return "held"
    return "hold on" if run.external.hold else "watching"


def blind_spots(run: Run) -> list[LabelledText]:
    """Says what loopwatch cannot measure for this loop, in a word or two, and why."""
    loop = run.external.loop
    if loop is None:
        return []
    spots = []
    gate = run.settings.gate
    if not (gate.lap_checks or gate.files or run.settings.oracle):
        spots.append(("the goal", "no check was given (--check, --done)"))
    if results := _results_seen(run):
        if run.spent.tokens is None:
            spots.append(("cost", "no transcript or log of its agent holds it"))
        if loop.log is None and not any(result.last_message for result in results):
            spots.append(("claims", "there is no log or transcript of what the agent says"))
    if past := sum(lap.past for lap in run.laps):
        spots.append(("earlier work", f"{count(past, 'lap')} ended before loopwatch attached"))
    return spots


def _results_seen(run: Run) -> list[AgentResult]:
    """Returns the laps' results. While their loop is watched, laps from before the attach are left out."""
    results = []
    for lap in run.laps:
        was_missed = lap.past and run.watching
        if lap.result and not lap.recheck and not was_missed:
            results.append(lap.result)
    return results


def blind_spots_in_full(run: Run) -> list[str]:
    return [f"{what}: {why}" for what, why in blind_spots(run)]


def summary_rows(run: Run) -> list[LabelledText]:
    loop = run.external.loop
    if loop is None:
        return []
    parts = [loop.label]
    for what, path in (("log", loop.log), ("prompt", run.settings.prompt_file), ("state", loop.state)):
        if path:
            parts.append(f"{what} {path}")
    return [
        ("Their loop", ", ".join(parts)),
        ("Control", what_it_does(run)),
        (UNMEASURED, "\n".join(blind_spots_in_full(run))),
    ]


def what_it_does(run: Run) -> str:
    loop = run.external.loop
    if loop is None or loop.process is None:
        return ""
    if run.external.loop_end or run.status in ENDED:
        return ""
    if sentence := words_for(run).control:
        return sentence
    if not run.needs_supervisor:
        return "None: loopwatch is not watching, and their loop is not held."
    if run.external.successor:
        return f"It will be ended before its next lap, and run {run.external.successor} will go on."
    if run.external.held:
        return "Their loop is held before its next lap."
    if run.external.hold:
        return "Hold is on: each lap waits for the gate. Done, approve and stop end their loop."
    return (
        "Watching only: their loop goes on whatever is found, and a verdict is advisory if its next lap has "
        f"begun. {why_no_hold(loop) or ''}"
    ).strip()


def stop_means(run: Run) -> str | None:
    if sentence := words_for(run).stop_means:
        return sentence
    if not run.watching:
        return None
    if run.external.hold:
        return "That ends their loop too."
    return "That ends the watching only: their loop goes on."
