"""Questions, answers and standing messages, over runs that are made up lap by lap."""

import dataclasses

import msgspec
import pytest

from loopwatch.agents.plain import without_echo
from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import Question
from loopwatch.core.model.plan import Item
from loopwatch.core.model.settings import DEFAULT_PROMISE
from loopwatch.core.model.usage import AgentResult
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules import exit_codes, permissions, questions
from loopwatch.core.state.run import PlanItem
from loopwatch.views.alerts import alert_for
from loopwatch.views.escalation import card_of
from loopwatch.views.status import run_json
from tests.core.test_rules import Simulation, World

TEXT = "Which database should the importer write to?"
BLOCK = f"<question>\n{TEXT}\n- Postgres\n- SQLite\n</question>"
FOUND = questions.QuestionText(TEXT, ("Postgres", "SQLite"))


@dataclasses.dataclass(frozen=True)
class Talk(World):
    done: bool = False
    says: str = ""
    ticks: bool = False
    meanwhile: commands.Command | None = None  # A person sends it while the lap runs.


class Talking(Simulation):
    def __init__(self, *script, plan=(), may_ask=True, **limits):
        super().__init__(script, **limits)
        settings = self.run.settings
        agent = msgspec.structs.replace(settings.agent, may_ask=may_ask)
        self.run.settings = msgspec.structs.replace(settings, agent=agent, plan="PLAN.md" if plan else None)
        self.run.plan = {name: PlanItem(Item(name, name)) for name in plan}
        self.alerts = []

    @property
    def world(self):
        number = sum(not lap.recheck for lap in self.run.laps)
        return self.script[min(number, len(self.script)) - 1]

    def record(self, event):
        if isinstance(event, events.LapGated):
            lap = self.run.last
            credited = (lap.item,) if self.world.ticks and lap.item else ()
            ticked = (*credited, *(name for name, entry in self.run.plan.items() if entry.credited))
            event = msgspec.structs.replace(
                event,
                credited=credited,
                plan=events.PlanReading(ticked) if self.run.plan else None,
                question=questions.asked_by(self.run, lap, event.measurement, credited),
            )
        super().record(event)
        if alert := alert_for(self.run, event):
            self.alerts.append(alert)

    def send(self, command):
        assert permissions.refusal(self.run, command, self.now) is None
        self.record(events.RequestGranted(self.now, commands.Request("r", "me", command)))
        return self

    def StartLap(self, step):
        self.prompts.append(build_prompt(self.run, "notes", step.item))
        self.record(events.LapStarted(self.now, len(self.run.laps) + 1, str(self.tree), item=step.item))
        self.tree = self.world.content
        if self.world.meanwhile:
            self.send(self.world.meanwhile)
        account = AgentResult(last_message=self.world.says, claimed=self.world.claims)
        self.record(events.LapEnded(self.now, 60, account, 0))

    def RollBack(self, step):
        self.record(events.RolledBack(self.now, str(self.tree), step.parked, step.reason))

    def RestoreTree(self, _):
        self.tree = int(self.run.trees.checkpoint)
        self.record(events.TreeRestored(self.now, str(self.tree)))


@pytest.mark.parametrize(
    "message",
    [
        BLOCK,
        f"I read the schema.\n\n{BLOCK}\n\n",
        f"```\n{BLOCK}\n```",
        f"{BLOCK}\n{DEFAULT_PROMISE}",
        f"{BLOCK}\nLet me know.\nTokens: 2.1k sent, 40 received.",
        f"<question>An old one?</question>\n{BLOCK}",
        f"<question>{TEXT}\r\n1. Postgres\r\n2) \x1b[1mSQLite\x1b[0m</question>",
        f"<question>\n  {TEXT}\n  * Postgres\n  * SQLite\n  * SQLite\n</question>",
    ],
)
def test_a_block_that_ends_the_message_is_a_question(message):
    assert questions.in_a_block(message, DEFAULT_PROMISE) == FOUND


@pytest.mark.parametrize(
    "message",
    [
        f"The parser now reads this:\n{BLOCK}\nAll of its tests pass.",
        "I could ask in a `<question>` block, but need not.",
        "<question>\n</question>",
        f"<question>\n{questions.EXAMPLE}\n- One option\n</question>",
    ],
)
def test_a_quoted_or_empty_block_is_none(message):
    assert questions.in_a_block(message, DEFAULT_PROMISE) is None


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"I looked.\n\n{TEXT}\n\n1. Postgres\n2. SQLite\n\nLet me know which.", FOUND),
        ("A or B? Let me know.", questions.QuestionText("A or B? Let me know.", ())),
        ("Why did it fail? The path was wrong.", None),
        ("That is all. Is there anything else you need?", None),
        ("Things I did:\n- read it\n- ran it", None),
        ("?? notes.txt\n???", None),
        ("", None),
    ],
)
def test_a_question_in_prose(message, expected):
    assert questions.asked_in_prose(message) == expected


@pytest.mark.parametrize("says", [BLOCK, f"{TEXT}\n- Postgres\n- SQLite"])
def test_a_question_with_no_work_halts_at_once_and_its_answer_stays(says):
    night = Talking(Talk(0, says=says), Talk(1), Talk(2, done=True), laps=3)
    run = night.to_rest()
    assert (run.reason, exit_codes.exit_code(run), run.spent.laps) == ("asked", 3, 1)
    assert night.alerts[-1].wake
    assert night.alerts[-1].message == f"The agent asks: {TEXT} (1) Postgres (2) SQLite"

    second = card_of(run, night.now).answers[1]
    assert (second.label, second.goes_on) == ("SQLite", True)
    assert night.send(second.request).to_rest().status == "done"
    assert [f"{TEXT}\nThe person answered: SQLite" in each for each in night.prompts] == [False, True, True]
    [shown] = run_json(run, None, night.now)["questions"]
    expected = {"id": "q1", "text": TEXT, "options": ["Postgres", "SQLite"], "item": None, "answer": "SQLite"}
    assert shown.items() >= expected.items()


def test_a_loop_goes_on_while_it_can_and_a_repeated_question_is_one():
    night = Talking(Talk(1, says=BLOCK), Talk(2, says=BLOCK), Talk(2, says="Nothing is left."))
    run = night.to_rest()
    assert (run.reason, run.spent.laps, len(run.conversation.questions)) == ("asked", 3, 1)
    assert len(night.alerts) == 1
    assert without_echo(BLOCK, night.prompts[-1]) == BLOCK


@pytest.mark.parametrize(
    ("reply", "status", "laps"),
    [
        (commands.AnswerQuestion("q1", "SQLite"), "done", 2),
        (commands.AnswerQuestion("q1", None), "done", 1),
        (commands.Approve(), "approved", 1),
    ],
)
def test_a_question_that_is_open_at_the_stop_withholds_done(reply, status, laps):
    night = Talking(Talk(1, done=True, says=BLOCK), Talk(1, done=True), laps=1)
    assert night.to_rest().reason == "unconfirmed"
    assert not night.alerts[-1].wake and TEXT in night.alerts[-1].message
    run = night.send(reply).to_rest()
    assert (run.status, run.spent.laps, questions.open_questions(run)) == (status, laps, [])


@pytest.mark.parametrize("second", [Talk(2, done=True), Talk(1, says=BLOCK)])
def test_an_answer_during_a_lap_gets_a_lap_before_any_stop_or_halt(second):
    second = dataclasses.replace(second, meanwhile=commands.AnswerQuestion("q1", "SQLite"))
    night = Talking(Talk(1, says=BLOCK), second, Talk(3, done=True))
    assert (night.to_rest().status, len(night.prompts)) == ("done", 3)
    assert "answered: SQLite" in night.prompts[2]


@pytest.mark.parametrize(
    "reply",
    [
        commands.AnswerQuestion("q1", "SQLite"),
        commands.Retry("SQLite"),
        commands.SettleItem("a", "free", "SQLite"),
    ],
)
def test_a_question_holds_only_its_item_and_the_answer_goes_only_there(reply):
    script = (Talk(0, says=BLOCK), Talk(1, ticks=True), Talk(2), Talk(3, ticks=True, done=True))
    night = Talking(*script, plan=("a", "b"))
    run = night.to_rest()
    assert (run.reason, [lap.item for lap in run.laps]) == ("asked", ["a", "b"])
    assert TEXT in night.alerts[-1].message
    assert night.send(reply).to_rest().status == "done"
    assert ["answered: SQLite" in each for each in night.prompts] == [False, False, True, True]
    assert TEXT not in build_prompt(run, "", "b")


def test_an_answer_for_a_finished_item_gets_a_lap_after_the_others():
    answer = commands.AnswerQuestion("q1", "SQLite")
    script = (
        Talk(1, says=BLOCK, ticks=True),
        Talk(2, ticks=True, done=True, meanwhile=answer),
        Talk(3, done=True),
    )
    night = Talking(*script, plan=("a", "b"))
    run = night.to_rest()
    assert (run.status, [lap.item for lap in run.laps]) == ("done", ["a", "b", None])
    assert "answered: SQLite" in night.prompts[-1]


def test_dropping_an_item_ends_its_question():
    night = Talking(Talk(0, says=BLOCK), Talk(1, ticks=True, done=True), plan=("a", "b"))
    night.to_rest()
    assert night.send(commands.SettleItem("a", "drop")).to_rest().status == "done"


def test_a_loop_that_stalls_or_is_spent_with_a_question_open_says_so():
    churn = [Talk(number, says=BLOCK) for number in range(1, 9)]
    for night, reason in (
        (Talking(*churn), "asked"),
        (Talking(*churn, plan=("a",)), "asked"),
        (Talking(*churn, laps=2), "spent"),
    ):
        assert night.to_rest().reason == reason
        assert night.alerts[-1].message.count(TEXT) == 1


@pytest.mark.parametrize(("says", "ending"), [(TEXT, "done"), (BLOCK, "waiting")])
def test_only_a_question_in_prose_lapses_when_the_agent_does_without_an_answer(says, ending):
    night = Talking(Talk(0, says=says), Talk(1, done=True))
    night.to_rest()
    assert night.send(commands.Retry()).to_rest().status == ending


def test_may_ask_turns_it_all_off():
    night = Talking(Talk(0, says=BLOCK), may_ask=False)
    assert (night.to_rest().reason, night.run.conversation.questions) == ("stuck", [])
    assert "<question>" not in night.prompts[0] and "Nobody is there" in night.prompts[0]


def test_an_answer_is_changed_only_on_purpose():
    night = Talking(Talk(0, says=BLOCK))
    run = night.to_rest()
    assert "empty" in permissions.refusal(run, commands.AnswerQuestion("q1", " "), 0)
    assert "These are open: q1" in permissions.refusal(run, commands.AnswerQuestion("q7", "x"), 0)
    night.send(commands.AnswerQuestion("q1", "Postgres"))
    assert "already answered" in permissions.refusal(run, commands.AnswerQuestion("q1", "SQLite"), 0)
    night.send(commands.AnswerQuestion("q1", "SQLite", replaces=True))
    assert "answered: SQLite" in build_prompt(run, "", None)


def test_a_number_picks_an_option_unless_it_could_be_meant_as_it_is():
    assert questions.answer_meant_by(Question("q1", "?", ("Postgres", "SQLite")), "2") == "SQLite"
    assert questions.answer_meant_by(Question("q1", "?", ("Postgres", "SQLite")), "3") == "3"
    assert questions.answer_meant_by(Question("q1", "?", ("2 retries", "5 retries")), "2") == "2"


def test_a_standing_message_stays_until_it_is_removed():
    night = Talking(Talk(1), Talk(2, meanwhile=commands.RemoveMessage("m1")), Talk(3, done=True))
    night.send(commands.Message("Use tabs.", keep=True)).to_rest()
    assert ["Use tabs." in each for each in night.prompts] == [True, True, False]


def test_the_card_keeps_the_start_of_a_long_message():
    says = "Things I did not do:\n" + "- one more thing\n" * 400
    night = Talking(Talk(0, says=says + BLOCK))
    assert card_of(night.to_rest(), night.now).said.text == says.strip()
