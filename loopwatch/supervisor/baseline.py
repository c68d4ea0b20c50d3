"""Measures the baseline within the run's time, and again when a reload brings new commands."""

import contextlib
import time
from collections.abc import Iterator

from loopwatch.core.model import events
from loopwatch.core.rules import baseline as rules
from loopwatch.supervisor import gating
from loopwatch.supervisor.context import RunContext


def measure(context: RunContext) -> None:
    with _within_time(context):
        gating.measure_baseline(context)


def measure_again(context: RunContext) -> None:
    run, started = context.run, time.monotonic()
    assert run.baseline
    with _within_time(context):
        baseline = gating.open_gate(context).remeasure_baseline(
            run.baseline,
            run.trees.reference,
            rules.unmeasured_checks(run),
            ask_oracle=not rules.oracle_is_measured(run),
        )
    gating.refuse_hopeless_gate(context, baseline)
    context.record(events.BaselineRemeasured(time.time(), baseline, time.monotonic() - started))


@contextlib.contextmanager
def _within_time(context: RunContext) -> Iterator[None]:
    """Ends a running check when the run's time is up. The run then waits for more, as after a lap."""
    take_requests = context.listen
    started: float | None = None

    def listen() -> None:
        nonlocal started
        take_requests()
        started = started or time.monotonic()
        now, seconds = time.time(), time.monotonic() - started
        if why := rules.out_of_time(context.run, seconds, now):
            context.record(events.BaselineCut(now, seconds))
            context.record(events.Escalated(now, "spent", why, context.run.trees.latest or None))
            raise gating.Cancelled

    context.listen = listen
    try:
        yield
    finally:
        context.listen = take_requests
