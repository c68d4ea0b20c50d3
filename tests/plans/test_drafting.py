"""`run --draft`: a planning lap, the person's word on its plan, and the work that follows."""

import pytest

from loopwatch.core.rules import drafting
from loopwatch.host.loops import load_loops

slow = pytest.mark.slow
DRAFT = (
    r"printf '# Shop\n\nIn cents.\n\n- [ ] Cart (done: `true`)\n\n## Checks\n\n- `sh check.sh`\n' > PLAN.md"
)
WORK = r"echo 'exit 0' > check.sh; echo $LAP >> work.txt; sed -i '0,/\[ \]/s//[x]/' PLAN.md"


def planning_then_work(planning=DRAFT):
    return f'if grep -q "planning lap" "$OUT/agent.prompt.$CALL"; then {planning}; else {WORK}; fi'


def test_from_an_empty_folder_to_work_that_is_ready_for_review(project):
    script = planning_then_work(f"{DRAFT}; echo early > cart.py; echo '<heads-up>No tax.</heads-up>'; claim")
    shown = project.run(script, "--draft", expect=3).stdout
    assert "- [ ] Cart" in shown and "checked by `sh check.sh`" in shown and "No tax." in shown
    assert project.git("log", "--format=%s") == "Start the project\n"
    assert not (project.tree / "cart.py").exists()

    project.write("PLAN.md", project.read("PLAN.md").replace("\n\n## Checks", "\n- [ ] Till\n\n## Checks"))
    project.loopwatch("approve", expect=0)
    project.loopwatch("wait", expect=2)
    status = project.status()
    assert (project.verdicts(), status["false_claims"]) == (["planned", "verified", "verified"], 0)
    assert [(item["id"], item["status"]) for item in status["plan"]] == [
        ("Cart", "verified"),
        ("Till", "verified"),
    ]
    assert [check["command"] for check in status["laps"][-1]["checks"]] == ["sh check.sh"]
    assert "In cents." in project.prompts()[1] and "answered" not in project.prompts()[1]


@slow
def test_a_draft_that_is_no_plan_goes_back_and_so_does_one_with_a_comment(project):
    planning = f"if [ $LAP = 1 ]; then echo 'First a cart.' > PLAN.md; else {DRAFT}; fi"
    project.run(planning_then_work(planning), "--draft", expect=3)
    assert project.verdicts() == ["failed", "planned"] and "has no checkbox" in project.prompts()[1]
    project.loopwatch("answer", "Leave the till out.", expect=0)
    project.loopwatch("wait", expect=3)
    assert project.prompts()[2].split("\n").index("Leave the till out.") < 6

    project.write("PLAN.md", "Never mind.\n")
    project.loopwatch("answer", "go", expect=0)
    assert "has no checkbox" in project.loopwatch("wait", expect=3).stdout
    assert len(project.prompts()) == 3


@slow
def test_an_agent_that_never_drafts_a_plan_halts_the_run(project):
    assert "PLAN.md was not written" in project.run("true", "--draft", expect=3).stdout
    assert (project.status()["reason"], len(project.prompts())) == ("stuck", 3)


@slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_with_yes_it_goes_on_unasked_and_its_own_check_confirms_nothing(project, flags):
    project.run(planning_then_work(), "--draft", "--yes", "--trust-new-tests", *flags, expect=2)
    assert (project.verdicts(), project.status()["confirmed_by"]) == (["planned", "verified"], [])
    project.loopwatch("reload", expect=0)
    assert [check.run for check in project.handle().run.settings.gate.checks] == ["sh check.sh"]


@slow
def test_the_next_night_needs_no_check(project):
    project.run(planning_then_work(), "--draft", "--yes", expect=2)
    project.loopwatch("approve", expect=0)
    assert "are used again" in project.run("echo more >> work.txt; claim", expect=2).stdout
    assert project.status()["laps"][0]["checks"][0]["command"] == "sh check.sh"


@slow
def test_a_plan_that_is_not_understood_is_offered_a_draft(project):
    project.write("PLAN.md", "1. A cart\n")
    flags = ("--plan", "PLAN.md", "--check", "true")
    assert "--draft" in project.run(planning_then_work(), *flags, expect=64).stderr
    project.run(planning_then_work(), *flags, "--draft", expect=3)
    assert "PLAN.md exists already" in project.prompts()[0] and "Propose" not in project.prompts()[0]


@pytest.mark.parametrize(
    ("files", "flags", "plan"),
    [
        ({"PLAN.md": "- [x] Last night\n"}, {}, "PLAN.md"),
        ({"PLAN.md": "- [ ] Other work\n"}, {}, "PLAN-2.md"),
        ({"PLAN.md": "My own essay.\n"}, {}, "PLAN-2.md"),
        ({"spec.json": '{"what": "a shop"}'}, {"plan": "spec.json"}, "PLAN.md"),
    ],
)
def test_a_draft_is_written_over_nobodys_work(inside_project, files, flags, plan):
    for name, text in files.items():
        inside_project.write(name, text)
    flags = flags | {"goal": "A shop", "draft": True, "agent": {"command": "true"}}
    assert load_loops(inside_project.tree, None, flags).members[0].settings.plan == plan


def test_only_the_commands_under_the_heading_are_proposed():
    text = (
        "- [ ] Run `rm x`\n\n## Checks\n\n- `pytest -q` for tests\n1. `ruff check`\n\n## Notes\n- `other`\n"
    )
    assert drafting.proposed_checks(text) == ("pytest -q", "ruff check")
