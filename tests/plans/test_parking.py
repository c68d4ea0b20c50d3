"""The rules of parking, on laps that are made up."""

import pytest

from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.measurement import Change, Measurement, Violation
from loopwatch.core.model.plan import Item
from loopwatch.core.model.usage import AgentResult
from loopwatch.core.rules import exit_codes, steps
from tests.plans.pinned import run_with

PROTECTED = Violation("tampered", "rules.txt", "is protected, and was modified")


def lap(run, changed, violations=()):
    """Plays the lap that the rules ask for, and gives their next step."""
    attempt = len(run.laps) + 1
    work = (Change(changed, "modified"),)
    measurement = Measurement(f"s{attempt}", f"f{attempt}", work, violations=violations)
    fold.apply(run, events.LapStarted(0, attempt, "s", item=steps.next_step(run, 0).item))
    fold.apply(run, events.LapEnded(0, 1, AgentResult(), 0))
    fold.apply(run, events.LapGated(0, measurement, "tampered" if violations else "failed", 0, "s"))
    return steps.next_step(run, 0)


def park(run, reason):
    fold.apply(run, events.RolledBack(0, "s", f"it was {reason}", reason))
    fold.apply(run, events.TreeRestored(0, "s"))


@pytest.mark.parametrize(
    ("reasons", "gravest", "code"),
    [
        (["stuck", "asked", "tampered", "drift"], "tampered", 2),
        (["asked", "drift", "stuck"], "drift", 2),
        (["stuck", "asked"], "asked", 3),
        (["stuck"], "stuck", 3),
    ],
)
def test_the_run_halts_with_the_gravest_reason_and_names_each_item(reasons, gravest, code):
    run = run_with([Item(f"item-{reason}", reason) for reason in reasons])
    for reason in reasons:
        lap(run, "code.py")
        park(run, reason)
    fold.apply(run, steps.next_step(run, 0).event)

    assert (run.reason, exit_codes.exit_code(run)) == (gravest, code)
    assert all(f"item-{reason} ({reason}): it was {reason}" in run.escalation.why for reason in reasons)


def test_a_violation_that_parking_could_not_undo_halts_the_run_and_parks_no_other_item():
    run = run_with([Item("one", "one"), Item("two", "two")])
    lap(run, "rules.txt", (PROTECTED,))
    assert lap(run, "code.py", (PROTECTED,)).reason == "tampered"
    park(run, "tampered")

    assert lap(run, "code.py", (PROTECTED,)).event.reason == "tampered"
    assert run.plan["two"].standing == "open"


def test_settling_an_item_does_not_answer_a_halt_that_has_another_cause():
    run = run_with([Item("one", "one"), Item("two", "two")])
    lap(run, "code.py")
    park(run, "stuck")
    fold.apply(run, events.Escalated(0, "spent", "The laps budget is spent."))
    fold.apply(run, events.RequestGranted(0, commands.Request("r", "me", commands.SettleItem("one", "drop"))))
    assert (run.status, run.reason, run.plan["one"].standing) == ("waiting", "spent", "dropped")
