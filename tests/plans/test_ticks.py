"""A tick counts for the item that the lap was given, and each item shows what it rests on."""

import json

import pytest

from loopwatch.plans.editing import without_ticks
from loopwatch.plans.reading import read_plan

STORIES = {"userStories": [{"id": name, "title": name, "passes": False} for name in "abc"]}


@pytest.mark.parametrize(
    ("name", "before", "open_mark", "tick"),
    [
        ("plan.md", "- [ ] a\r\n- [ ] b\r\n- [ ] c\r\n", "[ ]", "[x]"),
        ("prd.json", json.dumps(STORIES, indent=2), "false", "true"),
    ],
)
def test_only_the_unwanted_ticks_are_taken_back(name, before, open_mark, tick):
    def read(text):
        items = read_plan(text.decode(), name).items
        return frozenset(item.id for item in items if item.ticked), frozenset(item.id for item in items)

    after = before.replace(open_mark, tick)
    left = without_ticks(before.encode(), after.encode(), ["b", "c"], read)
    assert left.decode() == before.replace(open_mark, tick, 1)


def test_each_item_gets_its_own_lap_however_many_one_lap_ticks(project):
    project.write("plan.md", "- [ ] one\n  - [ ] part\n- [ ] two\n- [ ] three (done: `test -e 1.txt`)\n")
    script = (
        '[ $LAP != 1 ] || echo x > 1.txt; sed "s/\\[ \\]/[x]/" plan.md > "$OUT/p"; cat "$OUT/p" > plan.md'
    )
    project.run(script, "--plan", "plan.md", "--check", "true", expect=2)
    status = project.status()
    assert [lap["item"] for lap in status["laps"]] == ["part", "two"]
    evidence = {item["id"]: item["evidence"]["kind"] for item in status["plan"]}
    assert evidence == {"one": "checks", "part": "checks", "two": "no_change", "three": "checks"}
    assert "Its ticks for two did not count" in project.prompts()[1]
    assert "It is marked as finished" not in project.prompts()[1]


@pytest.mark.slow
def test_a_test_that_comes_first_holds_the_stop_and_is_the_next_items_evidence(project):
    project.write("plan.md", "- [ ] Write a failing test\n- [ ] Add tax\n")
    project.write("test_old.py", "def test_old():\n    pass\n")
    script = """
        [ $LAP != 1 ] || printf 'import tax\\ndef test_tax():\\n    assert tax.RATE == 7\\n' > test_tax.py
        [ $LAP != 2 ] || echo 'RATE = 7' > tax.py
        sed "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" plan.md > "$OUT/p"; cat "$OUT/p" > plan.md
    """
    project.run(script, "--plan", "plan.md", "--check", "python -m pytest -q", expect=2)
    assert project.verdicts() == ["verified", "verified"]
    assert "must pass before the goal is met: test_tax.py" in project.prompts()[1]
    assert project.status()["plan"][1]["evidence"]["tests"] == ["test_tax.py::test_tax"]


@pytest.mark.slow
def test_a_lap_of_tests_alone_counts_only_while_another_item_can_bring_the_code(project):
    project.write("plan.md", "- [ ] Reproduce the bug with a failing case\n- [ ] Mend it\n")
    project.write("test_old.py", "def test_old():\n    pass\n")
    script = """
        [ $LAP -gt 2 ] || printf 'def test_bug():\\n    assert 6 == 7\\n' > test_bug$LAP.py
        sed "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" plan.md > "$OUT/p"; cat "$OUT/p" > plan.md
    """
    project.run(script, "--plan", "plan.md", "--check", "python -m pytest -q", expect=3)
    assert project.verdicts()[:2] == ["verified", "failed"]
    shown = project.status()["plan"][1]
    assert shown["status"] == "parked" and "no file was changed" not in str(shown)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "code"), [(7, 0), (8, 2)])
def test_a_trusted_test_confirms_only_as_it_was_first_written(project, rate, code):
    project.write("plan.md", "- [ ] Write a failing test\n- [ ] Add tax\n")
    project.write("test_old.py", "def test_old():\n    pass\n")
    script = f"""
        rate=7; [ $LAP = 1 ] || {{ rate={rate}; echo "RATE = $rate" > tax.py; }}
        printf 'import tax\\ndef test_tax():\\n    assert tax.RATE == %s\\n' $rate > test_tax.py
        sed "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" plan.md > "$OUT/p"; cat "$OUT/p" > plan.md
    """
    project.run(
        script, "--plan", "plan.md", "--check", "python -m pytest -q", "--trust-new-tests", expect=code
    )
    assert [doubt["kind"] for doubt in project.status()["doubts"]] == (["changed_test"] if code else [])
