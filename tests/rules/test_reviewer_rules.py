"""Whatever the reviewer finds, and whatever becomes of that, a run ends as it would have without one."""

from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.core.model import events
from loopwatch.core.model.conversation import ReviewerComment
from loopwatch.core.model.measurement import Confirmation, Violation
from loopwatch.core.model.plan import Item
from loopwatch.core.model.settings import Agent, Budget
from loopwatch.core.model.usage import Block, Usage
from loopwatch.core.rules import reviewer, steps, verdicts
from tests.rules.runs import NOW, end_lap, measurement, new_run, record, start_lap

ON_FINDINGS = ("mends", "declines", "breaks a check", "breaks the goal", "tampers", "is logged out")


def night(*, items, laps, finds=(), on_findings=(), done_was_red=True):
    """Each item, or the goal, takes one honest lap. `flaws` says what is wrong with each tree."""
    plan = [Item(name, name) for name in "abc"[:items]]
    run = new_run(
        items=plan,
        plan="PLAN.md" if plan else None,
        done_was_red=done_was_red,
        budget=Budget(laps=laps, idle_laps=1, stalled_laps=2),
        reviewer=Agent(command="reviewer") if finds else None,
    )
    flaws = {}
    for _ in range(200):
        tree = run.trees.latest
        match step := steps.next_step(run, NOW):
            case steps.Rest():
                return run, flaws.get(tree)
            case steps.Note():
                record(run, type(step.event), *_fields(step.event))
            case steps.StartLap(purpose="findings"):
                does = on_findings[len(run.laps) % len(on_findings)]
                lap = start_lap(run, purpose="findings", mends=reviewer.item_of(reviewer.unsent(run)))
                end_lap(run, block=Block("auth", "Log in") if does == "is logged out" else None)
                after = tree if does in ("declines", "is logged out") else str(lap.attempt)
                flaws[after] = does if does.startswith(("breaks", "tampers")) else None
                gate(run, after, flaws)
            case steps.StartLap():
                lap = start_lap(run, item=step.item)
                end_lap(run, claimed=not plan)
                flaws[str(lap.attempt)] = flaws.get(tree)
                gate(run, str(lap.attempt), flaws)
            case steps.StartRecheck():
                start_lap(run, recheck=True)
                gate(run, tree, flaws)
            case steps.TryStop():
                record(run, events.StopTried, Confirmation(), run.last.verdict, 0, tree)
            case steps.RollBack():
                record(run, events.RolledBack, tree, step.parked)
            case steps.RestoreTree():
                record(run, events.TreeRestored, run.trees.checkpoint)
            case reviewer.ReviewWork():
                record(run, events.ReviewStarted, step.item, tree)
                found = [ReviewerComment("Wrong.")] * finds[len(run.reviews) % len(finds)]
                record(run, events.ReviewEnded, 1, Usage(), tuple(found))
    raise AssertionError("The run did not come to rest.")


def _fields(event):
    return [getattr(event, name) for name in event.__struct_fields__[1:]]


def gate(run, tree, flaws):
    lap, flaw = run.last, flaws.get(tree)
    found = measurement(
        tree,
        changed=["a.py"] if tree != lap.before else [],
        green=flaw != "breaks a check",
        done=flaw != "breaks the goal",
        violations=(Violation("tampered", "test", "was changed"),) if flaw == "tampers" else (),
    )
    credited = (lap.item,) if lap.item else ()
    record(run, events.LapGated, found, verdicts.verdict(run, lap, found), 0, tree, credited=credited)
    for name in credited:
        run.plan[name].credited_in = lap
    lap.claimed = lap.claimed or (bool(run.plan) and all(entry.closed for entry in run.items))


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.integers(0, 3),
    st.integers(0, 4),
    st.lists(st.integers(0, 2), min_size=1, max_size=3),
    st.lists(st.sampled_from(ON_FINDINGS), min_size=1, max_size=3),
    st.booleans(),
)
def test_a_reviewer_neither_gives_nor_withholds_done(items, spare_laps, finds, on_findings, done_was_red):
    loop = {"items": items, "laps": max(items, 1) + spare_laps, "done_was_red": done_was_red}
    alone, _ = night(**loop)
    reviewed, flaw = night(**loop, finds=finds, on_findings=on_findings)
    if any(not entry.closed for entry in reviewed.items):
        assert reviewed.reason == "blocked"  # Its next item would have met the same block.
    else:
        assert (reviewed.status, reviewed.reason, flaw) == (alone.status, alone.reason, None)
    on_findings = [lap for lap in reviewed.laps if lap.purpose == "findings" and lap.charged]
    assert len(on_findings) <= sum(bool(review.ended.findings) for review in reviewed.reviews)
