"""What a person reads in the morning: in which order, each thing once, and whose word it is."""

from loopwatch.core import explain
from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import Question
from loopwatch.core.model.measurement import Violation
from loopwatch.core.model.plan import Item
from loopwatch.views import commit_messages, pull_request, report_html
from loopwatch.views.diagnosis import Evidence, diagnose
from loopwatch.views.escalation import card_of
from loopwatch.views.report import build_report
from loopwatch.views.report_markdown import markdown
from loopwatch.views.status import run_json
from tests.rules.runs import NOW, add_lap, end_lap, grant, measurement, new_run, record, start_lap

ACCOUNT = "feat: add the cart\n\nIt sums prices.\n\n<heads-up>An empty cart crashes.</heads-up>"
ASKS = "I read the schema.\n<question>\nWhich database?\n- Postgres\n</question>"


def night():
    run = new_run(items=[Item("Cart", "Cart"), Item("Store", "Store")], plan="PLAN.md")
    add_lap(run, item="Cart", said={"last_message": ACCOUNT})
    run.plan["Cart"].credited_in, run.last.credited = run.last, ("Cart",)
    start_lap(run, item="Store")
    end_lap(run, last_message=ASKS)
    question = Question("q1", "Which database?", ("Postgres",), "Store")
    record(run, events.LapGated, measurement("2", changed=()), "empty", 1, "2", question=question)
    record(run, events.RolledBack, "2", "it waits for your answer to q1", "asked")
    record(run, events.TreeRestored, "1")
    record(run, events.Escalated, "asked", "No item can go on. The agent asks: Which database?")
    return run


def report_of(run):
    return build_report(run, None, diagnose(run, Evidence(NOW)), NOW)


def test_the_report_opens_with_what_needs_the_person_and_says_each_thing_once():
    report = report_of(night())
    assert [section.title.split(",")[0] for section in report.sections[:3]] == [
        "Needs you",
        "Heads-up",
        "Plan",
    ]
    for text in (markdown([report]), report_html.page([report], NOW)):
        said = ("Which database?", "An empty cart crashes.", "It sums prices.")
        assert [text.count(words) for words in said] == [1, 1, 1]


def test_the_card_does_not_repeat_its_question():
    card = card_of(night(), NOW)
    assert "Which database?" not in card.lead + card.said.text
    assert card.heads_ups == ("An empty cart crashes. (lap 1, Cart)",)


def test_the_card_names_a_refused_change_once():
    run = new_run()
    add_lap(run, "tampered", violations=(Violation("tampered", "test_a.py", "was changed"),))
    record(run, events.Escalated, "tampered", explain.violation_stands(run))
    card = card_of(run, NOW)
    assert (card.lead, card.subjects[0].name) == (
        "The agent changed what its work is judged by.",
        "test_a.py",
    )


def test_the_json_has_each_items_account():
    plan = run_json(night(), None, NOW)["plan"]
    assert [item["account"] for item in plan] == ["feat: add the cart\n\nIt sums prices.", None]


def test_a_commit_has_the_agents_subject_and_words_apart_from_what_was_measured():
    run = night()
    assert commit_messages.commit_message(run, run.laps[:1]).startswith(
        "feat: add the cart\n\nIt sums prices.\n\nHeads-up: An empty cart crashes.\n\n"
        "The words above are the agent's.\nVerified by loopwatch"
    )


def test_a_commit_keeps_the_account_of_a_failed_lap_that_it_builds_on():
    run = new_run()
    add_lap(run, "failed", said={"last_message": ACCOUNT})
    lap = add_lap(run, said={"last_message": "All mended. " * 20})
    message = commit_messages.commit_message(run, [lap])
    assert message.startswith("feat: add the cart\n") and "An empty cart crashes." in message
    assert max(map(len, message.split("\n"))) <= 100


def test_a_long_title_is_cut_at_a_word_and_kept_whole_in_the_body():
    title = "Add order_by, reverse and limit keyword arguments to Table.search in table.py"
    run = new_run(items=[Item(title, title)], plan="PLAN.md")
    message = commit_messages.commit_message(run, [add_lap(run, item=title, credited=(title,))])
    assert message.split("\n")[0] == title.removesuffix(" in table.py") and title in message


def test_the_pull_request_has_the_heads_up_before_the_items():
    run = night()
    text = pull_request.body([pull_request.describe(run, NOW)], [], [report_of(run)])
    assert text.index("An empty cart crashes.") < text.index("- Cart (") < text.index("> It sums prices.")
    assert text.count("It sums prices.") == 1


def test_approval_after_a_review_is_a_success_and_an_overruling_says_so():
    endings = {}
    for reason in ("unconfirmed", "oracle"):
        run = new_run()
        add_lap(run)
        record(run, events.Escalated, reason, "Why.")
        grant(run, commands.Approve())
        endings[reason] = (report_of(run).tone, report_of(run).headline)
    assert endings == {
        "unconfirmed": ("good", "Reviewed and approved by me. The checks are green."),
        "oracle": ("review", "Approved by me, though the gate had refused the work."),
    }
