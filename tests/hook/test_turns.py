"""The rules of a session's turns, over made-up measurements. No process is started."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.core.model import commands, events
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.usage import AgentResult, Usage
from loopwatch.core.prompt import build_feedback
from loopwatch.core.rules import external, permissions, steps, turns
from loopwatch.core.state.run import ENDED
from loopwatch.hook.session_text import let_go
from loopwatch.views.status import run_json
from tests.core.test_rules import SECRET, Simulation, World, loops, worlds

LOOP = ExternalLoop("Claude Code", session="s1")


class Conversation(Simulation):
    def __init__(self, *arguments, **limits):
        super().__init__(*arguments, **limits)
        self.run.created = msgspec.structs.replace(self.run.created, source="hook")
        self.run.external.loop = LOOP

    def ask(self, command):
        assert permissions.refusal(self.run, command, self.now) is None
        self.record(events.RequestGranted(self.now, commands.Request("id", "the hook", command)))

    def turn(self, prompt="Go", *, changes=True):
        """Gives how many times the agent was sent back."""
        self.ask(commands.BeginTurn(LOOP, prompt))
        if changes:
            self.lap()
        else:
            self.ask(commands.EndTurn("stop"))
            self.record(events.TurnEnded(self.now))
        sent_back = 0
        while not isinstance(step := turns.next_step(self.run, self.now), steps.Rest | external.AwaitPrompt):
            if isinstance(step, external.AwaitCaller):
                assert SECRET not in build_feedback(self.run)
                sent_back += 1
                assert sent_back < 50
                self.lap()
            else:
                getattr(self, type(step).__name__)(step)
        assert self.run.external.turn is None
        return sent_back

    def lap(self):
        self.record(events.LapStarted(self.now, len(self.run.laps) + 1, str(self.tree)))
        self.ask(commands.EndTurn("stop"))
        self.now, self.tree = self.now + 60, self.world.content
        self.record(events.LapEnded(self.now, 60, AgentResult(Usage(cost=self.world.cost), claimed=True)))


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(worlds, loops, st.lists(st.booleans(), min_size=1, max_size=5))
def test_every_turn_lets_the_agent_go_and_one_with_no_change_alters_nothing(script, loop, changing):
    conversation = Conversation(script, **loop)
    run = conversation.run
    for changes in changing:
        if run.status in ENDED:
            break
        before = (run.status, run.escalation, run.budget, len(run.laps))
        assert conversation.turn(changes=changes) < loop["laps"]
        assert run_json(run, None, conversation.now)["summary"]
        if changes:
            assert let_go(run, conversation.now)
        else:
            assert (run.status, run.escalation, run.budget, len(run.laps)) == before
    world = conversation.world
    assert run.status != "done" or (world.green and not world.tampers)


def test_a_prompt_renews_the_budget_after_a_green_turn_and_not_after_a_spent_one():
    red = [World(content, green=False) for content in range(2, 9)]
    conversation = Conversation([World(1), *red], done=None, laps=3)
    assert (conversation.turn(), conversation.run.reason) == (0, "unconfirmed")
    assert (conversation.turn(), conversation.run.reason) == (2, "spent")
    assert (conversation.turn(), conversation.run.reason) == (0, "spent")


def test_the_goal_is_the_first_prompt_that_leads_to_a_change():
    conversation = Conversation([World(1), World(2)], done=None)
    run = conversation.run
    run.settings = msgspec.structs.replace(run.settings, goal="")
    conversation.turn("What is this?", changes=False)
    conversation.turn("Add a helper")
    conversation.turn("Rename it")
    assert run.settings.goal == "Add a helper"


def test_nothing_from_outside_reaches_the_agent_or_changes_files_under_it():
    conversation = Conversation([World()], done=None)
    conversation.turn()
    run, now = conversation.run, conversation.now
    assert "in its session" in permissions.refusal(run, commands.Message("Hello"), now)
    assert permissions.refusal(run, commands.Rewind(), now) is None
    conversation.ask(commands.BeginTurn(LOOP, "More"))
    assert "at work in the tree" in permissions.refusal(run, commands.Rewind(), now)
