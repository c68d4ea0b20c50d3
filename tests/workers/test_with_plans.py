"""Workers beside a plan that is edited, moved, or kept in sections or in a folder."""

from pathlib import Path

import pytest

from tests.workers.nights import begin, laps, night, plan, standings

pytestmark = pytest.mark.slow

WRITE = 'echo "$ITEM" > "$ITEM.txt"; tick'
AWAIT_THE_TEST = 'touch "$OUT/gate.reached"; until [ -e "$OUT/gate" ]; do sleep 0.02; done'
ONCE_ONE_IS_IN = 'until [ -e "$OUT/../shop/one.txt" ]; do sleep 0.02; done'


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_an_item_that_is_typed_while_the_last_lap_is_measured_gets_its_lap(project, workers, place):
    plan(project, "one")
    check = f"test ! -e one.txt && exit; {AWAIT_THE_TEST}"
    begin(project, WRITE, *place, check=check, workers=workers)
    project.reached("gate")
    project.write("PLAN.md", project.read("PLAN.md") + "- [ ] late\n")
    project.release("gate")
    project.loopwatch("wait", expect=2)
    assert standings(project) == {"one": "verified", "late": "verified"}


@pytest.mark.parametrize("mover", ["one", "two"])
def test_a_plan_that_one_worker_files_away_keeps_the_others_tick(project, mover):
    plan(project, "one", "two")
    script = f"""
        [ "$ITEM" = one ] || {ONCE_ONE_IS_IN}
        {WRITE}
        [ "$ITEM" != {mover} ] || {{ mkdir done; mv PLAN.md done/; }}
    """
    night(project, script)
    assert laps(project) == [("one", "verified"), ("two", "verified")]
    assert project.read("done/PLAN.md") == "- [x] one\n- [x] two\n"
    assert not (project.tree / "PLAN.md").exists()


def test_in_a_folder_of_tasks_one_workers_tick_does_not_finish_anothers_item(project):
    for name in ("one", "two"):
        project.write(f"tasks/{name}.md", f"---\nid: {name}\nstatus: To Do\n---\nWrite {name}.\n")
    project.commit()
    script = f"""
        finish() {{ sed 's/To Do/Done/' tasks/$1.md > new && mv new tasks/$1.md; }}
        if [ "$ITEM" = one ]; then echo 1 > one.txt; finish one; finish two
        elif again; then echo whole > two.txt; finish two
        else {ONCE_ONE_IS_IN}; echo half > two.txt
        fi
    """
    night(project, script, plan="tasks")
    assert project.read("two.txt") == "whole\n"


@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_an_item_that_is_typed_while_a_red_lap_is_measured_stays_in_the_plan(project, place):
    plan(project, "one")
    check = f"test ! -e bad && exit; {AWAIT_THE_TEST}; false"
    script = f'if [ "$ITEM" = late ] || again; then rm -f bad; else touch bad; fi; {WRITE}'
    begin(project, script, *place, check=check)
    project.reached("gate")
    project.write("PLAN.md", project.read("PLAN.md") + "- [ ] late\n")
    project.release("gate")
    project.loopwatch("wait", expect=2)
    assert Path(project.handle().run.tree, "PLAN.md").read_text() == "- [x] one\n- [x] late\n"
    assert sorted(laps(project)) == [("late", "verified"), ("one", "failed"), ("one", "verified")]
