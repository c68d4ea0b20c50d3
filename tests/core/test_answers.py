"""What an escalation offers, over made-up runs of every kind. No process is started."""

import copy
import shlex

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopwatch.cli.steer import more_from
from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.external_loop import ExternalLoop, Identity
from loopwatch.core.model.graph import Graph
from loopwatch.core.rules import budget, permissions
from loopwatch.views.advice import next_steps
from loopwatch.views.answers import open_answers
from loopwatch.views.escalation import EscalationCard, card_of
from tests.core.test_rules import Simulation, World, at_baseline, seeded, worlds
from tests.rules.runs import NOW, add_lap, new_run, record

tight_loops = st.fixed_dictionaries(
    {
        "done": at_baseline,
        "oracle": at_baseline,
        "laps": st.integers(1, 4),
        "cost": st.floats(0.5, 6),
        "seconds": st.sampled_from([None, 60, 130]),
        "until": st.sampled_from([None, 1e9 + 60]),
    }
)
their_loops = st.none() | st.builds(
    ExternalLoop,
    st.just("a shell loop"),
    st.just(Identity(1, "host", 0, "/tree", "")),
    st.sampled_from(["process", "banner", "counter"]),
    st.booleans(),
)


def halted(script, limits, theirs=None, ended=False):
    simulation = Simulation(script, **limits)
    run = simulation.with_answers()
    if theirs:
        run.created = msgspec.structs.replace(run.created, source="attached", loop=theirs)
        run.external.loop = theirs
        run.external.loop_end = events.LoopEnded(simulation.now, len(run.laps)) if ended else None
    return run, simulation.now


def granted(run, command, now):
    request = commands.Request("new", "me", command, run.escalation and run.escalation.number)
    assert permissions.refuse_request(run, request, now) is None
    after = copy.deepcopy(run)
    fold.apply(after, events.RequestGranted(now, request))
    return after


@pytest.mark.slow
@seeded
@given(worlds, tight_loops, their_loops, st.booleans())
def test_every_offered_answer_is_granted_and_one_gets_the_run_going(script, limits, theirs, ended):
    run, now = halted(script, limits, theirs, ended)
    if run.status not in ("waiting", "paused"):
        return
    card = card_of(run, now)
    answers = card.answers if card else open_answers(run, now)
    assert any(answer.goes_on for answer in answers)
    assert {answer.command for answer in answers} <= {step.command for step in next_steps(run, now)}
    for answer in (
        (*answers, *(each for subject in card.subjects for each in subject.answers)) if card else answers
    ):
        if answer.request is None:
            assert permissions.why_not_take_over(run, now) is None
            continue
        after = granted(run, answer.request, now)
        if answer.id == "retry":
            assert (after.status, budget.exhausted(after, now)) == ("running", None)
            assert typed_budget(answer.command) == answer.request.more
    assert msgspec.json.decode(msgspec.json.encode(card), type=EscalationCard | None) == card


def typed_budget(command):
    words = shlex.split(command)[3:]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    return more_from(*(flags.get(f"--{name}") for name in ("laps", "cost", "time", "tokens", "until")))


def test_a_retry_can_lift_a_graphs_ceiling_that_the_run_spent_alone():
    simulation = Simulation([World(done=False, cost=20)], cost=None)
    graph = Graph("g", {"loop": "a1"}, {"loop": ()}, 1, cost=2)
    simulation.run.created = msgspec.structs.replace(simulation.run.created, graph=graph)
    run = simulation.to_rest()
    assert run.reason == "spent"
    retry = next(answer for answer in open_answers(run, simulation.now) if answer.goes_on)
    assert budget.exhausted(granted(run, retry.request, simulation.now), simulation.now) is None


def test_going_back_is_offered_only_when_the_files_are_elsewhere():
    def offered_after(*verdicts):
        run = new_run()
        for verdict in verdicts:
            add_lap(run, verdict)
        record(run, events.Escalated, "stuck", "")
        return {answer.id for answer in open_answers(run, NOW)}

    assert offered_after("verified", "failed") - offered_after("failed", "verified") == {"back"}
