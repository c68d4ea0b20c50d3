"""A lap's last message, read as its account."""

import pytest

from loopwatch.core.model import events
from loopwatch.core.model.plan import Item
from loopwatch.core.model.settings import DEFAULT_PROMISE
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules import accounts, questions
from loopwatch.views.status import run_json
from tests.rules.runs import NOW, add_lap, new_run, record

QUESTION = "<question>\nWhich one?\n- This\n- That\n</question>"


def account(message):
    run = new_run()
    return accounts.of_lap(run, add_lap(run, said={"last_message": message}))


@pytest.mark.parametrize(
    ("message", "subject", "body"),
    [
        (f"Add CSV export\n\nIt quotes commas.\n{DEFAULT_PROMISE}", "Add CSV export", "It quotes commas."),
        ("**feat(csv): add export**\n\nBody.", "feat(csv): add export", "Body."),
        ("## Subject: Add CSV export", "Add CSV export", ""),
        ("`Add CSV export`\r\n\r\nBody.", "Add CSV export", "Body."),
        (f"Add `export`\n\n{QUESTION}", "Add `export`", ""),
        ("All done.\n\nBody.", "", "All done.\n\nBody."),
        ("## Summary\n\nBody.", "", "## Summary\n\nBody."),
        ("Reading the files\nRunning the tests", "", "Reading the files\nRunning the tests"),
        ("Add " + "long " * 15 + "words", "", "Add " + "long " * 15 + "words"),
    ],
)
def test_only_a_line_that_is_fit_for_a_commit_is_the_subject(message, subject, body):
    assert (account(message).subject, account(message).body) == (subject, body)


@pytest.mark.parametrize(
    ("message", "heads_ups"),
    [
        ("Body.\n<heads-up>\nAn empty file crashes.\n</heads-up>", ("An empty file crashes.",)),
        ("<heads-up>One</heads-up>Body.<HEADS-UP>Two</HEADS-UP>", ("One", "Two")),
        ("Body.\n<heads-up>\n- One\n  goes on\n- Two\n</heads-up>", ("One\n  goes on", "Two")),
        (f"Body.\n<heads-up>Never closed\n{DEFAULT_PROMISE}", ("Never closed",)),
        ("Body.\n<heads-up>None.</heads-up>", ()),
        (f"Body.\n<heads-up>{accounts.HEADS_UP_EXAMPLE}</heads-up>", ()),
    ],
)
def test_heads_ups_are_taken_out_of_the_body(message, heads_ups):
    assert (account(message).body, account(message).heads_ups) == ("Body.", heads_ups)


def test_a_tag_that_is_only_named_is_no_heads_up():
    assert account("There is no `<heads-up>` to give.").heads_ups == ()


def test_a_heads_up_after_a_question_does_not_hide_it():
    run = new_run()
    lap = add_lap(run, said={"last_message": f"{QUESTION}\n<heads-up>A risk</heads-up>"})
    assert questions.asked_by(run, lap, lap.measurement, ()).text == "Which one?"


def test_a_heads_up_is_listed_once_and_goes_with_its_work():
    run = new_run(items=[Item("a", "a"), Item("b", "b")], plan="PLAN.md")
    for item in "ab":
        add_lap(run, item=item, credited=(item,), said={"last_message": "<heads-up>A risk</heads-up>"})
    add_lap(run, "failed", said={"last_message": "<heads-up>Of work that is gone</heads-up>"})
    record(run, events.RolledBack, "3")
    assert run_json(run, None, NOW)["heads_up"] == [{"lap": 1, "item": "a", "text": "A risk"}]


def test_a_prompt_that_is_echoed_gives_no_heads_up():
    assert account(build_prompt(new_run(), "", None)).heads_ups == ()
