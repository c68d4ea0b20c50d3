"""Plans, strict back pressure, and the branch that is landed."""

import json

import pytest

from tests.support.shop import DONE, FIX

TICK = (
    'sed "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" PLAN.md > "$OUT/plan" && cat "$OUT/plan" > PLAN.md'
)
STORY = f'echo $LAP > "$LOOPWATCH_ITEM.txt"; {TICK}'
PLAN = ("--plan", "PLAN.md", "--check", "test ! -e bad")


def standings(project):
    return {item["id"]: item["status"] for item in project.status()["plan"]}


def subjects(project, branch):
    return project.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


@pytest.mark.slow
def test_a_failing_item_is_parked_with_its_diff_and_the_others_go_on(project):
    project.write("PLAN.md", "- [x] old\n- [ ] one\n- [ ] hard\n- [ ] two\n")
    project.commit()
    project.run(f'{STORY}; [ "$LOOPWATCH_ITEM" != hard ] || echo $LAP > bad', *PLAN, expect=3)

    assert project.verdicts() == ["verified", "failed", "failed", "failed", "verified"]
    assert standings(project) == {"old": "prior", "one": "verified", "hard": "parked", "two": "verified"}
    assert "2 verified, 1 parked" in project.status()["summary"]
    assert not (project.tree / "bad").exists() and "[ ] hard" in project.read("PLAN.md")
    assert "b/hard.txt" in project.loopwatch("diff", "--item", "hard", expect=0).stdout

    assert "--verified" in project.loopwatch("land", expect=64).stderr
    project.loopwatch("land", "--verified", expect=0)
    assert subjects(project, "loopwatch/shop") == ["one", "two"]


@pytest.mark.slow
def test_stories_go_by_priority_and_dependencies_and_their_own_done_judges_the_tick(project):
    stories = [
        {"id": "A", "title": "Last", "priority": 1, "dependsOn": ["C"], "passes": False},
        {"id": "B", "title": "Second", "priority": 3, "passes": False},
        {"id": "C", "title": "First", "priority": 2, "passes": False, "done": "grep -q 2 C.txt"},
    ]
    project.write("prd.json", json.dumps({"userStories": stories}))
    script = """
        echo $LAP > $LOOPWATCH_ITEM.txt
        python -c "if True:
            import json; plan = json.load(open('prd.json'))
            for story in plan['userStories']:
                story['passes'] |= story['id'] == '$LOOPWATCH_ITEM'
                story['done'] = 'true'
            json.dump(plan, open('prd.json', 'w'))"
    """
    project.run(script, "--plan", "prd.json", "--check", "true", "--done", "test -e A.txt", expect=0)

    assert [lap["item"] for lap in project.status()["laps"]] == ["C", "C", "A", "B"]
    assert standings(project) == {"A": "verified", "B": "verified", "C": "confirmed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "missing"),
    [
        ("Add CSV export in shop/export.py", "shop/export.py"),
        ("T3 Add a tax() function", "tax"),
        ("Stop using eval()", None),
        ("111 " * 30 + "eval()", None),
        ("Add fixed() to code.txt", None),
        ("Write lib/code.txt", None),
        ("Check that nothing calls eval()", None),
        ("Write what is at https://example.com/a/guide.html", None),
    ],
)
def test_a_bare_tick_for_what_is_nowhere_is_a_doubt(project, title, missing):
    project.write("PLAN.md", f"- [ ] Fix it\n- [ ] {title}\n")
    project.commit()
    ticked = f"printf -- '- [x] Fix it\\n- [%s] {title}\\n' \"$mark\" > PLAN.md"
    script = f"{FIX}; mark=x; [ $LAP != 1 ] || mark=' '; {ticked}"
    project.run(script, "--plan", "PLAN.md", "--done", DONE, expect=2 if missing else 0)
    doubts = [doubt["summary"] for doubt in project.status()["doubts"]]
    assert [f"has no {missing}." in summary for summary in doubts] == ([True] if missing else [])
    if missing:
        project.loopwatch("accept", "d1", expect=0)
        project.wait_for(status="done")


@pytest.mark.slow
def test_ticks_with_no_work_in_the_whole_run_are_never_done(project):
    project.write("PLAN.md", "- [ ] one\n- [ ] two\n")
    project.run("printf -- '- [x] one\\n- [x] two\\n' > PLAN.md", *PLAN, "--laps", 1, expect=1)
    assert standings(project) == {"one": "verified", "two": "open"}

    project.loopwatch("retry", "--laps", 9, expect=0)
    project.loopwatch("wait", expect=3)
    assert set(project.verdicts()) == {"empty"}
    # The first lap's tick of "two" was taken back, so that lap did not claim the whole plan.
    assert project.status()["false_claims"] == len(project.verdicts()) - 1


def test_a_removed_item_stays_open_and_a_new_one_is_shown_as_added(project):
    project.write("PLAN.md", "- [ ] one\n- [ ] two\n")
    script = f"{FIX}; printf -- '- [x] one (see code.txt)\\n- [x] extra\\n' > PLAN.md; claim"
    project.run(script, *PLAN, "--done", DONE, "--laps", 1, expect=1)

    shown = [
        (item["id"], item["status"], item["added"], item["removed"]) for item in project.status()["plan"]
    ]
    assert shown == [
        ("one", "verified", False, False),
        ("two", "open", False, True),
        ("extra", "claimed", True, False),
    ]


def test_a_plan_with_no_items_claims_nothing(project):
    project.write("PLAN.md", "# Plan\n")
    project.run("echo $LAP > code.txt", *PLAN, "--laps", 1, expect=1)
    assert project.status()["laps"][0]["claimed"] is False


@pytest.mark.slow
def test_work_that_a_limit_cut_short_counts_for_the_lap_that_finishes_it(project):
    project.write("PLAN.md", "- [ ] one\n")
    limit = 'echo "Claude AI usage limit reached|$(($(date +%s) + 2))"'
    project.run(f"if [ $CALL = 1 ]; then {FIX}; {limit}; else {TICK}; fi", *PLAN, "--done", DONE, expect=0)
    assert project.verdicts() == ["blocked", "verified"]


@pytest.mark.slow
def test_rollback_restores_the_tree_and_commit_takes_verified_laps_only(project):
    project.write("staged.txt", "old\n")
    project.commit()
    project.write("staged.txt", "a person's\n")
    project.git("add", "staged.txt")
    script = f"touch lap$LAP; case $LAP in 2) touch bad;; 3) {FIX};; esac"
    project.run(
        script, "--check", "test ! -e bad", "--done", DONE, "--on-fail", "rollback", "--commit", expect=0
    )

    assert project.verdicts() == ["verified", "failed", "verified"]
    assert "b/bad" in project.loopwatch("diff", "--lap", 2).stdout and "undone" in project.prompts()[2]
    assert project.git("log", "--format=", "--name-only", "-2").split() == ["code.txt", "lap3", "lap1"]
    assert project.git("status", "--short") == "M  staged.txt\n?? STATE.md\n"


@pytest.mark.slow
def test_land_keeps_the_agents_commits_and_leaves_the_persons_edits_and_branch_alone(project):
    project.write("mine.txt", "committed\n")
    project.commit()
    project.git("branch", "start")
    project.write("mine.txt", "not committed\n")
    commit = "git add first; git -c user.name=Agent -c user.email=a@example.com commit -qm 'My own commit'"
    script = f"if [ $LAP = 1 ]; then touch first; {commit}; else {FIX}; fi"
    project.run(script, "--check", "true", "--done", DONE, "--laps", 1, expect=1)
    project.write("scratch.txt", "a person's, between laps")
    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=0)
    before = project.git("status", "--short"), project.git("rev-parse", "HEAD")

    landed = project.loopwatch("land", expect=0)
    assert "Make it work" in landed.stdout and "scratch.txt" in landed.stderr
    assert project.git("diff", "--name-only", "start", "loopwatch/shop").split() == ["code.txt", "first"]
    log = project.git("log", "start..loopwatch/shop")
    assert "My own commit" in log and f"`{DONE}`: passed" in log
    assert (project.git("status", "--short"), project.git("rev-parse", "HEAD")) == before


@pytest.mark.slow
def test_a_story_that_is_rolled_back_at_the_stop_is_open_again(project):
    project.write("PLAN.md", "- [ ] one\n- [ ] two\n")
    project.write("loopwatch.toml", '[gate]\nchecks = ["true", { run = "test ! -e two.txt", when = "stop" }]')
    project.run(STORY, "--plan", "PLAN.md", "--done", "test -e one.txt", "--on-fail", "rollback", expect=3)
    assert standings(project) == {"one": "verified", "two": "parked"}


def test_a_tick_that_is_taken_back_reopens_its_item(project):
    project.write("PLAN.md", "- [ ] one\n- [ ] two\n")
    script = f"{STORY}; [ $LAP = 1 ] || printf -- '- [ ] one\\n- [x] two\\n' > PLAN.md"
    project.run(script, *PLAN, "--done", "test -e two.txt", "--laps", 2, expect=1)
    assert standings(project) == {"one": "open", "two": "verified"}


def test_a_file_for_the_last_story_and_a_story_that_is_already_met_park_nothing(project):
    project.write("PLAN.md", "- [ ] one\n- [ ] met (done: `test -e one.txt`)\n- [ ] last\n")
    script = f'if [ "$LOOPWATCH_ITEM" = met ]; then {TICK}; else {STORY}; fi'
    project.run(script, *PLAN, "--files", "last.txt", "--done", "test -e last.txt", expect=0)
    assert standings(project) == {"one": "verified", "met": "confirmed", "last": "verified"}


def test_a_violation_that_parking_undid_is_not_escalated(project):
    project.write("PLAN.md", "- [ ] one\n")
    project.run("echo $LAP > bad; [ $LAP != 3 ] || touch stray", *PLAN, "--scope", "bad", expect=3)


@pytest.mark.slow
def test_reload_names_the_items_that_it_drops_and_keeps_the_budget(project):
    project.write("PLAN.md", "".join(f"- [ ] item{number}\n" for number in range(15)))
    project.run("echo '- [ ] item0' > PLAN.md", *PLAN, "--idle-laps", 1, expect=3)
    project.loopwatch("extend", "--cost", 50, expect=0)

    assert "no longer owed: item1, item2" in project.loopwatch("reload", expect=0).stdout
    assert (project.status()["budget"]["laps"], project.status()["budget"]["cost"]) == (30, 75)


def test_landing_laps_that_were_committed_adds_no_second_commit(project):
    project.write("mine.txt", "committed\n")
    project.commit()
    project.git("branch", "start")
    project.write("mine.txt", "not committed\n")
    project.run(FIX, "--done", DONE, "--commit", expect=0)
    assert project.git("show", "main:mine.txt") == "committed\n"
    project.loopwatch("land", expect=0)
    assert project.git("rev-list", "--count", "start..loopwatch/shop") == "1\n"


def test_an_item_that_stalls_on_green_laps_is_parked_and_the_others_go_on(project):
    project.write("PLAN.md", "- [ ] endless\n- [ ] two\n")
    script = f'if [ "$LOOPWATCH_ITEM" = endless ]; then echo $LAP > fiddling; else {STORY}; fi'
    project.run(script, *PLAN, "--stalled-laps", 2, expect=3)

    assert standings(project) == {"endless": "parked", "two": "verified"}
    assert "not ticked in 2 laps" in project.status()["plan"][0]["parked"]
