"""Comments, sending back and dropping an item's work, on real runs."""

import json

import pytest

from tests.support.project import wait_until

FIRST_DRAFT = r"printf 'def total():\n    return 1\n\ndef tax():\n    return 2\n' > cart.py"
DONE = ("--done", "test -e cart.py")
PLAN = "- [ ] apples\n- [ ] berries\n- [ ] cherries\n"
BY_PLAN = ("--plan", "PLAN.md", "--check", "true", "--done", "test -e cherries.txt")
# Each lap adds to the end of one file, so that each item's lines touch the next one's.
ONE_ITEM_A_LAP = r"""
    name=$(sed -n 's/^- \[ \] //p' PLAN.md | head -1)
    echo "sell $name" >> shop.txt; echo "$name" > "$name.txt"
    sed "s/\[ \] $name/[x] $name/" PLAN.md > "$OUT/plan"; cat "$OUT/plan" > PLAN.md
"""


def states(project):
    return [(each["id"], each["state"]) for each in project.status()["comments"]]


@pytest.mark.slow
def test_comments_reopen_a_done_run_and_reach_the_agent_with_their_code(project):
    script = f"if [ $LAP = 1 ]; then {FIRST_DRAFT}; else await fix; echo '# mended' >> cart.py; fi; claim"
    project.run(script, *DONE, "--laps", "1", expect=0)
    project.loopwatch("comment", "cart.py:4-5", "Tax is a rate.\nNot an amount.", expect=0)
    assert "has 5 lines" in project.loopwatch("comment", "cart.py:9", "Where?").stderr
    assert project.status()["status"] == "done"

    assert "no longer done" in project.loopwatch("send-back", "-m", "Nearly.", expect=0).stdout
    project.reached("fix")
    reopened = json.loads(project.loopwatch("status", "--json").stdout)
    assert (reopened["status"], reopened["confirmed_by"]) == ("running", [])
    assert reopened["unreviewed"]["files"] == 0
    wanted = {"file": "cart.py", "line": 4, "last_line": 5, "code": "def tax():\n    return 2", "lap": 2}
    assert wanted.items() <= reopened["comments"][0].items()
    prompt = project.prompts()[1]
    assert "c1: cart.py:4-5\n```\ndef tax():\n    return 2\n```\nTax is a rate.\nNot an amount." in prompt
    assert "c2: the work as a whole\nNearly." in prompt

    project.release("fix")
    project.wait_for("done")
    assert states(project) == [("c1", "changed"), ("c2", "changed")]


@pytest.mark.slow
def test_a_comment_sent_during_the_last_lap_gets_a_lap_and_if_ignored_holds_the_stop(project):
    project.write("notes.txt", "old\n")
    project.start(f"{FIRST_DRAFT}; await sent; claim", *DONE)
    project.reached("sent")
    project.loopwatch("comment", "notes.txt:1", "Bring this up to date.", expect=0)
    project.loopwatch("send-back", expect=0)
    project.release("sent")
    waiting = project.wait_for("waiting")
    assert (waiting["reason"], len(waiting["laps"])) == ("unconfirmed", 2)
    assert "changed nothing where you commented (c1)" in waiting["escalation"]["why"]
    project.loopwatch("comment", "--close", "c1", expect=0)
    project.wait_for("done")


@pytest.mark.slow
def test_a_comment_outlives_a_lap_that_was_rolled_back(project):
    script = f"case $LAP in 1) {FIRST_DRAFT};; 2) echo broken >> cart.py;; *) echo >> cart.py;; esac; claim"
    project.write("loopwatch.toml", "[gate]\nchecks = ['! grep -qs broken cart.py']\non_fail = 'rollback'\n")
    project.run(script, *DONE, expect=0)
    assert "no new comment" in project.loopwatch("send-back").stderr
    project.loopwatch("comment", "cart.py:2", "Add up the prices.", expect=0)
    project.loopwatch("send-back", expect=0)
    project.wait_for("done")
    assert ["Add up the prices." in prompt for prompt in project.prompts()] == [False, True, True]


@pytest.mark.slow
def test_one_items_work_is_dropped_the_rest_is_kept_and_it_can_come_back(project):
    project.write("PLAN.md", PLAN)
    project.commit()
    project.run(ONE_ITEM_A_LAP, *BY_PLAN, expect=0)

    project.loopwatch("drop", "--with-work", "berr", expect=0)
    dropped = project.wait_for("done")
    assert [item["status"] for item in dropped["plan"]] == ["verified", "dropped", "verified"]
    assert project.read("shop.txt") == "sell apples\nsell cherries\n"
    assert "[ ] berries" in project.read("PLAN.md")
    project.loopwatch("land", "--branch", "fruit", expect=0)
    assert "berries.txt" not in project.git("ls-tree", "--name-only", "fruit")

    project.loopwatch("drop", "--undo", "berries", expect=0)
    restored = project.wait_for("done")
    assert [item["status"] for item in restored["plan"]] == ["verified"] * 3
    assert project.read("shop.txt") == "sell apples\nsell berries\nsell cherries\n"
    assert len(project.prompts()) == 3


@pytest.mark.slow
def test_a_drop_that_clashes_changes_nothing_and_one_that_breaks_the_goal_is_not_done(project):
    project.write("PLAN.md", PLAN)
    script = f"{ONE_ITEM_A_LAP}\necho $name > latest.txt"
    project.run(script, *BY_PLAN, expect=0)
    refused = project.loopwatch("drop", "--with-work", "berries")
    assert "later work changed the same lines of latest.txt" in refused.stderr
    assert (project.status()["status"], project.read("berries.txt")) == ("done", "berries\n")

    project.loopwatch("drop", "--with-work", "cherries", expect=0)
    wait_until(lambda: project.status()["status"] != "running")
    assert (project.status()["status"], project.read("latest.txt")) == ("paused", "berries\n")
    assert len(project.prompts()) == 3


@pytest.mark.slow
def test_dropped_work_is_not_landed_with_the_last_lap_that_was_verified(project):
    project.write("PLAN.md", PLAN)
    project.commit()
    needs_berries = "test -e berries.txt || ! test -e cherries.txt"
    project.run(ONE_ITEM_A_LAP, *BY_PLAN, "--check", needs_berries, expect=0)
    project.loopwatch("drop", "--with-work", "berries", expect=0)
    project.wait_for("paused")

    refused = project.loopwatch("land", "--verified", expect=64)
    assert "since taken out of berries.txt" in " ".join(refused.stderr.split())
    project.loopwatch("rewind", expect=0)
    wait_until(lambda: not project.handle().run.trees.restoring)
    project.loopwatch("land", "--verified", expect=0)
