"""The plan as the person's backlog: a typed goal, edits during a run, and tasks that are added to it."""

import pytest

from loopwatch.core.model.plan import PlanEdits
from loopwatch.core.rules import backlog
from loopwatch.host.loops import load_loops
from loopwatch.plans.editing import with_task
from loopwatch.plans.reading import read_plan
from tests.rules.runs import add_lap, new_run

slow = pytest.mark.slow
PLAN = "- [ ] Add a cart\n- [ ] Add CSV export\n- [ ] Add a till\n"
WORK = r"echo $LAP >> work.txt; sed -i '0,/\[ \]/s//[x]/' PLAN.md"


def edits_to(text, before=PLAN):
    run = new_run(items=read_plan(PLAN, "PLAN.md").items, plan="PLAN.md")
    run.plan["Add a cart"].credited_in = add_lap(run)
    return backlog.edits(run, read_plan(before, "PLAN.md"), read_plan(text, "PLAN.md"))


def test_a_new_line_is_added_and_its_done_command_is_held():
    edits = edits_to(f"- [ ] Receipts (done: `make receipts`)\n{PLAN}- [x] I did this myself\n")
    assert [(item.id, item.done) for item in edits.added] == [("Receipts", None)]
    assert (edits.done, edits.reworded, edits.removed) == ({"Receipts": "make receipts"}, (), ())


@pytest.mark.parametrize("words", ["Add CSV export, with a header row", "Write a spreadsheet instead"])
def test_a_line_that_is_reworded_keeps_its_item(words):
    edits = edits_to(PLAN.replace("Add CSV export", words))
    assert [(item.id, item.label) for item in edits.reworded] == [("Add CSV export", words)]
    assert (edits.added, edits.removed) == ((), ())


def test_removals_and_ticks_are_held_and_finished_items_are_left_alone():
    edits = edits_to("- [ ] Add a cart (in cents)\n- [x] Add a till\n")
    assert edits == PlanEdits(removed=("Add CSV export",), ticked=("Add a till",))


def test_what_a_lap_reworded_is_not_taken_for_the_persons():
    by_a_lap = PLAN.replace("Add a till", "Add a till (a stub will do)")
    assert edits_to(by_a_lap + "- [ ] Receipts\n", by_a_lap).reworded == ()


def test_ticks_and_removals_are_not_merged_into_the_runs_copy():
    now = "- [ ] Add the cart\n- [x] Add a till\n- [ ] Receipts\n"
    copy = PLAN.replace("[ ]", "[x]", 1)
    assert backlog.without_held_changes(PLAN, now, copy) == PLAN + "- [ ] Receipts\n"


@pytest.mark.parametrize(
    "text", ["", PLAN, PLAN.strip(), f"{PLAN}\n## Optional\n\n- [ ] Themes\n", f"{PLAN}\n## Checks\n- `x`"]
)
def test_a_task_is_a_plain_open_item_wherever_the_plan_ends(text):
    longer, item = with_task(text, "PLAN.md", "Receipts\nAs PDF.")
    assert read_plan(longer, "PLAN.md").items[-1] == item
    assert (item.title, item.detail, item.optional, "Checks" in item.heading) == (
        "Receipts",
        "As PDF.",
        False,
        False,
    )


@pytest.mark.parametrize(
    ("flags", "plan"),
    [({}, "PLAN.md"), ({"goal": "Search"}, None), ({"goal": "Search", "plan": "PLAN.md"}, "PLAN.md")],
)
def test_a_typed_goal_sets_the_saved_plan_aside(inside_project, flags, plan):
    inside_project.write(
        "loopwatch.toml", 'plan = "PLAN.md"\nagent.command = "true"\ngate.checks = ["true"]\n'
    )
    inside_project.write("PLAN.md", PLAN)
    [loop] = load_loops(inside_project.tree, None, flags).members
    assert (loop.settings.plan, any("set aside" in note for note in loop.notes)) == (plan, plan is None)


def start(project, script, *flags):
    project.write("PLAN.md", PLAN)
    project.commit()
    return project.start(script, "--plan", "PLAN.md", "--check", "true", *flags)


def given(project):
    return [lap["item"] for lap in project.status()["laps"]]


def standings(project):
    return {item["title"]: item["status"] for item in project.status()["plan"]}


def test_a_worktree_run_takes_up_what_the_person_adds_and_rewords_and_holds_the_rest(project):
    start(project, f"[ $LAP = 1 ] && await edited; {WORK}", "--worktree")
    project.reached("edited")
    project.write(
        "PLAN.md", "- [ ] Add a cart\n- [ ] Write a spreadsheet\n- [x] Add a till\n- [ ] Receipts\n"
    )
    project.release("edited")
    project.wait_for("waiting")
    assert standings(project) == dict.fromkeys(
        ["Add a cart", "Write a spreadsheet", "Add a till", "Receipts"], "verified"
    )
    assert "PLAN.md\nWrite a spreadsheet\n" in project.prompts()[1] and len(project.prompts()) == 4


@slow
def test_a_removal_and_a_tick_count_after_a_reload(project):
    start(project, f"[ $LAP = 1 ] && await edited; {WORK}", "--worktree", "--laps", 1)
    project.reached("edited")
    project.write("PLAN.md", "- [ ] Add a cart\n- [x] Add a till\n")
    project.release("edited")
    project.wait_for("waiting")
    assert "counts only after `loopwatch reload`" in project.loopwatch("status").stdout
    assert "no longer owed: Add CSV export" in project.loopwatch("reload", expect=0).stdout
    assert list(standings(project).values()) == ["verified", "dropped", "approved"]


@slow
def test_edits_on_another_branch_are_not_taken_up_and_the_run_says_so(project):
    start(project, f"[ $LAP = 1 ] && await edited; {WORK}", "--worktree")
    project.reached("edited")
    project.git("switch", "-qc", "other")
    project.write("PLAN.md", PLAN + "- [ ] Of the other branch\n")
    project.release("edited")
    status = project.wait_for("waiting")
    assert len(status["plan"]) == 3 and [notice["kind"] for notice in status["notices"]] == ["backlog"]


@slow
def test_a_line_that_changes_during_a_lap_is_shown_beside_its_first_wording(project):
    start(project, f"sed -i 's/Add a till$/Add a till, in cents/' PLAN.md; {WORK}")
    project.wait_for("waiting")
    assert (
        "PLAN.md\nAdd a till\n" in project.prompts()[2]
        and "reads:\nAdd a till, in cents" in project.prompts()[2]
    )


@slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_task_joins_a_live_run_outlives_a_rollback_and_reopens_a_finished_one(project, flags):
    script = f"[ $LAP = 1 ] && await added; {WORK}; [ $LAP = 2 ] && touch bad; true"
    start(project, script, "--check", "test ! -e bad", "--on-fail", "rollback", *flags)
    project.reached("added")
    project.loopwatch("message", "--task", "Receipts", expect=0)
    project.release("added")
    project.wait_for("waiting")
    project.loopwatch("approve", expect=0)
    project.loopwatch("message", "--task", "Refunds", expect=0)
    project.loopwatch("wait", expect=2)
    assert given(project) == ["Add a cart", *["Add CSV export"] * 2, "Add a till", "Receipts", "Refunds"]
    assert set(standings(project).values()) == {"verified"}


@slow
def test_a_task_that_is_added_during_the_last_lap_loses_none_of_that_laps_work(project):
    script = f"[ $LAP = 3 ] && await added; {WORK}; [ $LAP -gt 3 ] && touch bad; true"
    start(project, script, "--check", "test ! -e bad")
    project.reached("added")
    project.loopwatch("message", "--task", "Receipts", expect=0)
    project.release("added")
    project.wait_for("waiting")
    assert (standings(project)["Receipts"], project.read("work.txt")) == ("parked", "1\n2\n3\n")
    assert project.read("PLAN.md") == PLAN.replace("[ ]", "[x]") + "- [ ] Receipts\n"


@slow
def test_a_run_with_no_plan_gives_a_task_a_lap(project):
    project.run("echo $LAP >> work.txt; claim", "--done", "test -e work.txt", expect=0)
    project.loopwatch("message", "--task", "Receipts", expect=0)
    project.loopwatch("wait", expect=0)
    assert "a task that they have added to the goal\nReceipts" in project.prompts()[1]


@slow
def test_a_line_that_is_typed_during_a_lap_outlives_that_laps_rollback(project):
    script = f"[ $LAP = 1 ] && await edited; {WORK}; [ $LAP = 1 ] && touch bad; true"
    start(project, script, "--check", "test ! -e bad", "--on-fail", "rollback")
    project.reached("edited")
    project.write("PLAN.md", PLAN + "- [ ] Receipts\n")
    project.release("edited")
    project.wait_for("waiting")
    assert (given(project)[-1], standings(project)["Receipts"]) == ("Receipts", "verified")


@slow
def test_a_backlog_that_an_editor_saves_as_utf_16_is_read_like_any_other(project):
    start(project, f"[ $LAP = 1 ] && await edited; {WORK}", "--worktree")
    project.reached("edited")
    (project.tree / "PLAN.md").write_text(PLAN + "- [ ] Reçus\n", encoding="utf-16", newline="\r\n")
    project.release("edited")
    project.wait_for("waiting")
    assert standings(project)["Reçus"] == "verified"


@slow
def test_a_new_file_in_a_folder_of_tasks_reaches_the_worktree(project):
    task = "---\nid: task-{0}\ntitle: Task {0}\nstatus: To Do\n---\n"
    project.write("tasks/task-1.md", task.format(1))
    project.commit()
    script = '[ $LAP = 1 ] && await edited; echo x >> work.txt; sed -i "s/To Do/Done/" tasks/task-$LAP.md'
    project.start(script, "--plan", "tasks", "--check", "true", "--worktree")
    project.reached("edited")
    project.write("tasks/task-2.md", task.format(2))
    project.release("edited")
    project.wait_for("waiting")
    assert standings(project) == {"Task 1": "verified", "Task 2": "verified"}
