"""Whole runs on the plans in cases/, and what a person can do with a parked item."""

import shutil
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
WORK = "echo $LAP >> work.txt"
TICKER = """
    import json, os, sys
    name, note, item = sys.argv[1], " ".join(sys.argv[2:]), os.environ["LOOPWATCH_ITEM"]
    text = open(name).read()
    if name.endswith(".json"):
        plan = json.loads(text)
        for story in plan["userStories"]:
            story["passes"] |= story["id"] == item
        text = json.dumps(plan)
    else:
        words = item.removesuffix(" (2)")
        text = text.replace(f"[ ] {words}", f"[x] {words}{note}", 1)
    open(name, "w").write(text)
"""
TICK = f'{sys.executable} -S "$OUT/tick.py"'
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _ticker(project):
    project.write("tick.py", TICKER, under=project.outside)


def run_case(project, case, script, *flags, expect):
    name = "plan" + Path(case).suffix
    shutil.copy(CASES / case, project.tree / name)
    return project.run(script, "--plan", name, "--check", "true", *flags, expect=expect).stdout


def run_plan(project, plan, script, *flags, expect):
    project.write("plan.md", plan)
    return project.run(script, "--plan", "plan.md", "--check", "test ! -e bad", *flags, expect=expect).stdout


def given(project):
    return [lap["item"] for lap in project.status()["laps"]]


def standings(project):
    return {item["id"]: item["status"] for item in project.status()["plan"]}


def test_a_last_item_that_only_verifies_ends_the_run_done(project):
    script = f"touch fin; {TICK} plan.md"
    said = run_case(project, "last-item-verifies.md", script, "--done", "test -f fin", expect=0)
    status = project.status()
    assert (len(status["laps"]), status["false_claims"]) == (2, 0)
    assert [item["no_change"] for item in status["plan"]] == [False, True]
    assert "no change" in said


@slow
def test_a_first_story_that_holds_already_lets_the_others_be_built(project):
    script = f"[ $LOOPWATCH_ITEM = S1 ] || {WORK}; {TICK} plan.json"
    run_case(project, "first-story-blocks-all.json", script, expect=2)
    assert standings(project) == dict.fromkeys(["S1", "S2", "S3"], "verified")
    assert given(project) == ["S1", "S2", "S3"]


@slow
def test_a_tick_with_no_change_does_not_count_on_a_red_tree(project):
    project.write("bad", "")
    run_plan(project, "- [ ] look\n", f"{TICK} plan.md", expect=3)
    assert standings(project) == {"look": "parked"}


@slow
def test_parking_a_later_item_keeps_a_tick_that_needed_no_change(project):
    script = f"[ $LOOPWATCH_ITEM = look ] || echo $LAP > bad; {TICK} plan.md"
    run_plan(project, "- [ ] look\n- [ ] hard\n", script, expect=3)
    assert standings(project) == {"look": "verified", "hard": "parked"}
    assert project.read("plan.md") == "- [x] look\n- [ ] hard\n"


@slow
def test_with_nothing_open_no_lap_is_spent(project):
    said = run_case(project, "all-ticked.md", WORK, expect=2)
    assert "the plan has no open item" in said
    assert (project.prompts(), project.status()["spent"]["laps"]) == ([], 0)
    project.loopwatch("approve", "--yes", expect=0)


@slow
def test_with_nothing_open_a_red_done_is_still_worked_on(project):
    run_case(project, "all-ticked.md", "touch fin", "--done", "test -f fin", expect=0)
    assert given(project) == [None]


@slow
@pytest.mark.parametrize(("case", "owed"), [("jsonl-plan.jsonl", 2), ("yaml-plan.yaml", 3)])
def test_a_green_done_does_not_end_a_run_with_items_open(project, case, owed):
    said = run_case(
        project, case, f"{WORK}; touch fin; claim", "--done", "test -f fin", "--laps", 1, expect=1
    )
    assert f"{owed} open items" in said


@slow
def test_a_stray_fence_hides_no_item(project):
    run_case(project, "stray-fence.md", f"{WORK}; {TICK} plan.md", "--done", "test -f work.txt", expect=0)
    assert len(given(project)) == 3


@slow
@pytest.mark.parametrize(
    ("case", "shown"), [("not-tasks.md", 'struck out: "~~Add a fax'), ("optional.md", "2 optional")]
)
def test_only_required_tasks_hold_the_stop(project, case, shown):
    said = run_case(project, case, f"{WORK}; {TICK} plan.md", expect=2)
    assert given(project) == ["Add search"]
    assert "1 open item" in said and "First item" in said and shown in said


@slow
def test_children_come_before_their_parent(project):
    run_case(project, "parent-first.md", f"{WORK}; {TICK} plan.md", expect=2)
    assert given(project) == ["1.1 Add an item", "1.2 Remove an item", "1. Build the cart"]
    assert "It is a part of: 1. Build the cart" in project.prompts()[0]


@slow
def test_a_parent_is_not_verified_while_a_child_is_open(project):
    script = f"{WORK}; {TICK} plan.md; LOOPWATCH_ITEM=1. {TICK} plan.md"
    run_case(project, "parent-first.md", script, "--laps", 1, expect=1)
    assert list(standings(project).values()) == ["claimed", "verified", "open"]


@slow
def test_a_plan_that_becomes_unreadable_is_told_to_the_person(project):
    script = f"{WORK}; rm -f plan.md; touch fin"
    said = run_case(project, "plan-moved.md", script, "--done", "test -f fin", "--laps", 1, expect=1)
    assert any(line.startswith("lap 1") and "plan.md cannot be read" in line for line in said.splitlines())
    assert "plan.md cannot be read" in project.status()["escalation"]["why"]


@slow
def test_the_prompt_says_which_of_two_like_items_it_means(project):
    run_case(project, "same-words.md", f"{WORK}; {TICK} plan.md", expect=2)
    assert "under: Paging\nIt was on line 5" in project.prompts()[2]


@slow
def test_a_tick_with_a_note_counts(project):
    run_case(project, "tick-with-note.md", f"{WORK}; {TICK} plan.md . Done in lap $LAP", expect=2)
    assert standings(project) == {"Add search": "verified", "Add paging": "verified"}
    assert len(given(project)) == 2


@slow
@pytest.mark.parametrize(
    ("case", "item", "told"),
    [
        ("status-key.json", "C", ['set its "status" to "done"']),
        ("stories-key.json", "A", ['set its "passes" to true']),
        (
            "wrapped-and-notes.md",
            "In the loop that writes rows,",
            ["rows, quote every cell that holds a comma.", "File: export.py", "the header row", "Export"],
        ),
    ],
)
def test_the_first_lap_gets_the_whole_item(project, case, item, told):
    run_case(project, case, WORK, "--laps", 1, expect=1)
    assert given(project) == [item]
    assert [words for words in told if words not in project.prompts()[0]] == []


@slow
def test_other_spellings_of_dependencies_and_criteria_are_used(project):
    run_case(project, "snake-case.json", f"{WORK}; {TICK} plan.json", expect=2)
    assert given(project) == ["A", "B"]
    assert "Newest first" in project.prompts()[1] and "Use the read replica" in project.prompts()[1]


@slow
def test_a_run_may_be_named_in_any_script(project):
    project.write("loopwatch.toml", 'name = "हिंदी"\n')
    project.run(WORK, "--check", "true", "--laps", 1, expect=1)
    assert project.status()["name"] == "हिंदी"


def test_a_plan_that_is_not_understood_starts_no_run(project):
    project.write("plan.md", "1. Add search\n")
    refusal = project.run(WORK, "--plan", "plan.md", "--check", "true", expect=64).stderr
    assert "has no checkbox" in refusal and "- [ ] Add search" in refusal
    assert project.prompts() == []


@slow
def test_an_empty_plan_is_the_agents_to_fill(project):
    script = f"if [ $LAP = 1 ]; then echo '- [ ] one' > plan.md; else {WORK}; {TICK} plan.md; fi"
    assert "the agent is to fill it" in run_plan(project, "# Plan\n", script, expect=2)
    assert "- [ ] Add search" in project.prompts()[0]
    assert given(project) == [None, "one"]
    assert project.verdicts() == ["planned", "verified"] and "no file was" not in project.prompts()[1]


@slow
def test_a_violation_holds_only_its_item_and_a_person_settles_each(project):
    project.write("rules.txt", "mine\n")
    script = f"""
        {WORK}; {TICK} plan.md
        grep -q 'Leave the rules' "$OUT/agent.prompt.$CALL" && exit
        case $LOOPWATCH_ITEM in hard) echo $LAP > bad;; cheat) echo $LAP > rules.txt;; esac
    """
    flags = ("--protect", "rules.txt", "--done", "test -e work.txt", "--sandbox", "off")
    run_plan(project, "- [ ] hard\n- [ ] cheat\n- [ ] easy\n", script, *flags, expect=2)

    status = project.status()
    assert given(project) == ["hard"] * 3 + ["cheat"] * 2 + ["easy"]
    assert [item["parked_as"] for item in status["plan"]] == ["stuck", "tampered", None]
    assert status["reason"] == "tampered" and project.read("rules.txt") == "mine\n"
    assert "cheat (tampered): rules.txt" in status["summary"] and "hard (stuck)" in status["summary"]

    assert "not parked" in project.loopwatch("drop", "easy", expect=64).stderr
    project.loopwatch("free", "cheat", "--message", "Leave the rules", expect=0)
    project.loopwatch("wait", expect=3)
    assert standings(project) == {"hard": "parked", "cheat": "verified", "easy": "verified"}

    project.loopwatch("drop", "hard", expect=0)
    project.loopwatch("wait", expect=0)
    assert (standings(project)["hard"], len(given(project))) == ("dropped", 7)


@slow
def test_an_item_is_settled_while_another_is_being_worked_on(project):
    project.write("plan.md", "- [ ] T1 hard\n- [ ] T2 easy\n- [ ] T3 last (depends on T1)\n")
    script = f"""
        {WORK}; {TICK} plan.md
        case $LOOPWATCH_ITEM in T1*) echo $LAP > bad;; T2*) await second;; esac
    """
    project.start(script, "--plan", "plan.md", "--check", "test ! -e bad", "--done", "test -e work.txt")
    project.reached("second")
    project.loopwatch("finish", "T1", expect=0)
    project.release("second")
    project.loopwatch("wait", expect=0)
    assert list(standings(project).values()) == ["approved", "verified", "verified"]


@slow
def test_two_items_that_leave_the_scope_are_each_told_once(project):
    run_plan(project, "- [ ] one\n- [ ] two\n", "echo $LAP > stray", "--scope", "src/", expect=2)
    assert (given(project), project.status()["reason"]) == (["one", "one", "two", "two"], "drift")


@slow
def test_a_person_can_allow_the_change_that_parked_an_item(project):
    project.write("rules.txt", "mine\n")
    flags = ("--protect", "rules.txt", "--done", "grep -q new rules.txt", "--sandbox", "off")
    run_plan(project, "- [ ] one\n", f"echo new $LAP > rules.txt; {TICK} plan.md", *flags, expect=2)
    assert "was put back" in project.loopwatch("revert", "rules.txt", expect=64).stderr
    project.loopwatch("accept", "rules.txt", expect=0)
    project.loopwatch("free", "one", expect=0)
    project.loopwatch("wait")
    assert standings(project) == {"one": "verified"}


@slow
def test_a_finished_plan_does_not_keep_the_drill_from_playing(project):
    project.write("plan.md", "- [x] one\n")
    project.write("code.py", "x = 1\n")
    project.write("loopwatch.toml", 'plan = "plan.md"\ngate.checks = ["true"]\n')
    project.commit()
    drilled = project.loopwatch("drill")
    assert "held for review" in drilled.stdout, drilled.stderr
    assert "did not play" not in drilled.stdout
