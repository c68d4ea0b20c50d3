"""What a lap is told, in which order, and what is left out."""

from msgspec.structs import replace

from loopwatch.core.model import commands
from loopwatch.core.model.settings import DEFAULT_PROMISE, GateSettings
from loopwatch.core.prompt import build_prompt
from loopwatch.core.prompt.instructions import NEW_STATE
from loopwatch.plans.reading import read_plan
from tests.rules.runs import add_lap, grant, new_run, result

PLAN = "# Shop\n\nAll money is in cents.\n\n## First\n\n- [ ] Cart\n- [ ] Till\n- [ ] Receipts\n"


def planned_run():
    plan = read_plan(PLAN, "PLAN.md")
    run = new_run(items=plan.items, plan="PLAN.md")
    run.plan_outline = plan.outline
    return run


def test_the_persons_words_come_first_even_before_a_long_goal():
    run = new_run()
    add_lap(run)
    grant(run, commands.SendBack("Use cents."))
    assert build_prompt(run, "notes", None).split("\n").index("Use cents.") < 8
    run.settings = replace(run.settings, goal="A line of a prompt file.\n" * 80)
    assert build_prompt(run, "notes", None).split("\n").index("Use cents.") < 8


def test_an_item_comes_with_the_plans_preamble_and_what_is_next():
    prompt = build_prompt(planned_run(), NEW_STATE, "Cart")
    assert "# Shop\n\nAll money is in cents.\n```" in prompt
    assert "do not start them.\n- Till\n- Receipts\n" in prompt
    assert "Do not commit" in prompt and "conventions" in prompt


def test_a_json_plans_description_is_its_preamble():
    text = '{"description": "In cents.", "userStories": [{"id": "a", "title": "Cart", "passes": false}]}'
    assert read_plan(text, "prd.json").preamble == "In cents."


def test_the_first_lap_gets_the_error_of_a_red_check():
    run = new_run()
    run.baseline = replace(run.baseline, checks=(result("suite", green=False, excerpt="No such file"),))
    assert "```\nNo such file\n```" in build_prompt(run, "", None)


def test_what_does_not_apply_is_left_out():
    run = planned_run()
    assert DEFAULT_PROMISE not in build_prompt(run, NEW_STATE, "Cart")
    assert "Tried and rejected" not in build_prompt(run, NEW_STATE, "Cart")
    add_lap(run, done=True)
    assert "gate found" not in build_prompt(run, "", "Cart")
    for entry in run.items[:2]:
        entry.credited_in = run.last
    assert DEFAULT_PROMISE in build_prompt(run, "", "Receipts")
    research = build_prompt(new_run(gate=GateSettings(files=("report.md",)), done_was_red=False), "", None)
    assert "tests" not in research
