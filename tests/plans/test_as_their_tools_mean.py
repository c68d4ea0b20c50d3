"""Each tool's plan is read as that tool would work through it."""

import json

import pytest

from loopwatch.core.rules import items
from loopwatch.plans.reading import read_plan
from loopwatch.store.notes import read_plan_file
from tests.formats.make_stored_runs import GIT_IDENTITY
from tests.rules.runs import new_run

STEPS = """# Coupons
Keep prices in cents.

### Task 1: Add the field
**Files:** `shop/basket.go`
- [x] add `Coupon`
- [ ] run the tests

#### Hints
Expired ones count for nothing.

### Task 2: Document it
- [x] describe coupons

### Task 3: Try it by hand

## Afterwards
- [ ] Tell support
"""


def owed(plan):
    return [item.id for item in plan.items if not (item.ticked or item.optional)]


def test_a_task_with_steps_is_one_item_with_its_whole_section():
    plan = read_plan(STEPS, "plan.md")
    assert owed(plan) == ["Task 1: Add the field", "Task 3: Try it by hand", "Tell support"]
    assert all(words in plan.items[0].detail for words in ("shop/basket.go", "run the tests", "Expired ones"))
    assert "cents" in plan.preamble
    finished = read_plan(STEPS.replace("[ ]", "[x]").replace("by hand", "by hand (done)"), "plan.md")
    assert [item.id for item in finished.items if item.ticked] == [item.id for item in plan.items]


@pytest.mark.parametrize(
    "text",
    [
        "## Phase 1: Cart\nStatus: In progress\n- [ ] A\n- [ ] B\n",
        "# SHOP-12: Cart\nStatus: Draft\n- [ ] A\n- [ ] B\n",
        "## Overview\nStatus: Draft\n## Work\n- [ ] A\n- [ ] B\n",
        "## Task 1: Cart\n- [ ] A (done: `true`)\n- [ ] B\n",
        "- [ ] A\n- [ ] B\n\n```\n## Task 1: An example\nStatus: Done\n```\n",
        "## 1. Errors\nStatus: 404\n- [ ] A\n## 2. More\nStatus: 500\n- [ ] B\n",
    ],
)
def test_boxes_stay_the_items_under_any_other_heading(text):
    assert owed(read_plan(text, "plan.md")) == ["A", "B"]


@pytest.mark.parametrize(
    ("line", "is_owed"),
    [
        ("**Status**: Not Started", True),
        ("**Status:** In Progress", True),
        ("- Status: not complete", True),
        ("Status: [Not Started|In Progress|Complete]", True),
        ("Status: 🚧 half way", True),
        ("Status: waiting for the vendor", True),
        ("**Status**: Complete", False),
        ("**Status**: ✅ Completed (2026-01-05)", False),
        ("*Status*: **DONE** - see the notes", False),
        ("Status: ✅", False),
        ("Status: Skipped", False),
    ],
)
def test_a_status_line_says_whether_its_section_is_open(line, is_owed):
    text = f"# Plan\nStatus: Draft\n\n## Stage 1: Cart\nHold it.\n{line}\n\n## Stage 2: Tax\nStatus: Todo\n"
    first = ["Stage 1: Cart"] if is_owed else []
    assert owed(read_plan(text, "plan.md")) == [*first, "Stage 2: Tax"]


def test_a_map_of_statuses_gives_its_unfinished_stories():
    text = """project: shop
development_status:
  epic-1: in-progress
  1-1-basket: done
  1-2-search: review
  1-3-checkout: ready-for-dev
  epic-1-retrospective: optional
  epic-2: backlog
  2-1-receipts: backlog
"""
    plan = read_plan(text, "sprint-status.yaml")
    assert owed(plan) == ["1-3-checkout", "2-1-receipts"]
    assert (plan.items[-1].heading, plan.items[-1].detail) == ("epic-2", "")


def test_a_folder_has_one_task_a_file(tmp_path):
    files = {
        "task-10.md": "---\nid: TASK-10\ntitle: Refunds\nstatus: To Do\ndependencies:\n  - task-2\n---\n",
        "task-2 - R.md": "---\nid: TASK-2\ntitle: Receipts\nstatus: In Progress\n---\n- [ ] One is mailed",
        "task-1 - Basket.md": "---\nid: TASK-1\ntitle: Basket\nstatus: Done\n---\n- [ ] Left unticked",
        "task-3.md": "# Search\n- [x] By name\n",
        "README.md": "How we plan.",
    }
    (tmp_path / "tasks").mkdir()
    for name, text in files.items():
        (tmp_path / "tasks" / name).write_text(text)
    plan = read_plan_file(tmp_path, "tasks")
    assert owed(plan) == ["TASK-2", "TASK-10"]
    assert [item.title for item in plan.items] == ["Basket", "Receipts", "Search", "Refunds"]
    assert "One is mailed" in plan.items[1].detail
    assert plan.items[-1].depends_on == ("TASK-2",)


def test_a_dash_is_under_way_for_kiro_and_given_up_elsewhere():
    text = "- [-] 1. Store notes\n- [ ] 2. Show them\n"
    assert owed(read_plan(text, ".kiro/specs/notes/tasks.md")) == ["1. Store notes", "2. Show them"]
    assert owed(read_plan(text, "plan.md")) == ["2. Show them"]


def test_beads_owes_only_what_bd_could_ever_offer():
    def issue(name, blocker=None, link="blocks", **fields):
        links = [{"depends_on_id": blocker, "type": link}] if blocker else []
        record = {"id": name, "title": name, "status": "open", "issue_type": "task", "dependencies": links}
        return json.dumps(record | fields)

    issues = [
        issue("note", status="pinned"),
        issue("gate", issue_type="gate"),
        issue("behind-the-gate", "gate"),
        issue("later", defer_until="2999-01-01T00:00:00Z"),
        issue("due", defer_until="2001-01-01T00:00:00Z"),
        issue("vendor", status="blocked"),
        issue("merge", "epic.1", "waits-for"),
        issue("epic", issue_type="epic"),
        issue("epic.1"),
    ]
    plan = read_plan("\n".join(issues), "issues.jsonl")
    by_id = {item.id: item for item in plan.items}
    assert owed(plan) == ["due", "merge", "epic", "epic.1"]
    assert (by_id["merge"].depends_on, by_id["epic.1"].parent) == (("epic.1",), "epic")


def test_task_master_offers_nothing_under_review_or_under_a_finished_task():
    tasks = [
        {"id": 1, "title": "A", "status": "done", "subtasks": [{"id": 1, "title": "a", "status": "pending"}]},
        {"id": 2, "title": "B", "status": "review"},
        {"id": 3, "title": "C", "status": "pending"},
    ]
    assert owed(read_plan(json.dumps({"master": {"tasks": tasks}}), "tasks.json")) == ["3"]


def test_a_run_that_pinned_the_boxes_keeps_to_them():
    run = new_run(items=read_plan(STEPS, "plan.md").by_box.items, plan="plan.md")
    reading = items.compare(run, read_plan(STEPS.replace("[ ] run", "[x] run"), "plan.md"))
    assert (reading.added, reading.removed) == ((), ())
    assert "run the tests" in reading.ticked


def test_a_plan_that_files_itself_away_is_followed(project):
    project.write("plans/search.md", "### Task 1: Build\n- [ ] a\n- [ ] b\n### Task 2: Tidy\n- [ ] file it\n")
    project.commit()
    script = r"""
        if [ $LAP = 1 ]; then touch search; sed -i '1,3s/\[ \]/[x]/' plans/search.md; exit; fi
        mkdir plans/done; sed 's/\[ \]/[x]/' plans/search.md > plans/done/2026-search.md; rm plans/search.md
    """
    project.run(script, "--plan", "plans/search.md", "--check", "true", expect=2)
    assert (project.status()["reason"], project.verdicts()) == ("unconfirmed", ["verified", "verified"])


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--worktree",), ("--workers", "2")])
def test_a_folder_of_tasks_is_worked_through_and_merged(project, flags):
    project.env |= GIT_IDENTITY
    for name in ("cart", "tax"):
        project.write(f"tasks/{name}.md", f"---\nid: {name}\nstatus: To Do\n---\n# Add {name}\n")
    project.commit()
    script = "sed -i 's/To Do/Done/' tasks/$LOOPWATCH_ITEM.md; [ $LOOPWATCH_ITEM = tax ] || touch cart"
    project.run(script, "--plan", "tasks", "--check", "true", *flags, expect=2)
    assert sorted(project.verdicts()) == ["empty", "verified"]  # A tick alone is no work.
    project.loopwatch("approve", "--yes", expect=0)
    project.loopwatch("land", "--merge", "--yes", expect=0)
    assert project.git("grep", "-l", "Done", "main", "--", "tasks").split() == [
        "main:tasks/cart.md",
        "main:tasks/tax.md",
    ]
