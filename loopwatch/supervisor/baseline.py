"""Measures the baseline within the run's time, and again when a reload brings new commands."""

import contextlib
import time
from collections.abc import Iterator

from loopwatch.core.model import events
from loopwatch.core.rules import baseline as rules
from loopwatch.supervisor import gating
from loopwatch.supervisor.context import RunContext


def measure(place: RunContext) -> None:
    with _within_time(place):
        gating.measure_baseline(place)


def measure_again(place: RunContext) -> None:
    run, started = place.run, time.monotonic()
    assert run.baseline
    with _within_time(place):
        baseline = gating.open_gate(place).remeasure_baseline(
            run.baseline,
            run.trees.reference,
            rules.unmeasured_checks(run),
            ask_oracle=not rules.oracle_is_measured(run),
        )
    gating.refuse_hopeless_gate(place, baseline)
    place.record(events.BaselineRemeasured(time.time(), baseline, time.monotonic() - started))


@contextlib.contextmanager
def _within_time(place: RunContext) -> Iterator[None]:
    """Ends a running check when the run's time is up. The run then waits for more, as after a lap."""
    take_requests = place.listen
    started: float | None = None

    def listen() -> None:
        nonlocal started
        take_requests()
        started = started or time.monotonic()
        now, seconds = time.time(), time.monotonic() - started
        if why := rules.out_of_time(place.run, seconds, now):
            place.record(events.BaselineCut(now, seconds))
            place.record(events.Escalated(now, "spent", why, place.run.trees.latest or None))
            raise gating.Cancelled

    place.listen = listen
    try:
        yield
    finally:
        place.listen = take_requests
