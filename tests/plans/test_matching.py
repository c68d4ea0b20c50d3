"""An item is still itself after an agent has been at its line."""

import pytest

from loopwatch.core.model import events
from loopwatch.core.model.plan import Item
from loopwatch.core.rules import items, matching
from loopwatch.plans.reading import read_plan
from tests.plans.pinned import run_with


def compare(before, after, name="plan.md"):
    plan = read_plan(before, name)
    reading = items.compare(run_with(plan.items, plan.outline), read_plan(after, name))
    return list(reading.ticked), [item.id for item in reading.added], list(reading.removed)


@pytest.mark.parametrize(
    "line",
    [
        "Add search to the list. Done in lap 1",
        "Add search to the list (see search.py, which also gained a cache and three new tests)",
        "✅ **Add search to the list**",
        "DONE: Add search to the list",
        "~~Add search to the list~~",
        "~~Add search to the list~~ - shipped",
        "Added search to the list",
        "add search to list",
        "Add full search to the list",
        "Add serach to the list",
        "Add search\n  to the list",
        "1.3 Add search to the list",
    ],
)
def test_a_decorated_or_reworded_line_is_the_same_item(line):
    after = f"- [ ] Add paging to the list\n- [x] {line}"
    before = "- [ ] Add search to the list\n- [ ] Add paging to the list"
    assert compare(before, after) == (["Add search to the list"], [], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Add search", "Add paging"),
        ("Write first.txt", "Write third.txt"),
        ("Migrate the orders table, part 17", "Migrate the orders table, part 18"),
        ("item1", "item10"),
    ],
)
def test_another_task_in_its_place_is_not(old, new):
    assert compare(f"- [ ] {old}", f"- [x] {new}") == ([new], [new], [old])


def test_a_new_line_beside_a_similar_one_is_added():
    after = "- [x] Add search (filters)\n- [ ] Add search"
    assert compare("- [ ] Add search", after) == (["Add search (filters)"], ["Add search (filters)"], [])


@pytest.mark.parametrize("line", ["- [-] a", "- [ ] ~~a~~", "<!--\n- [ ] a\n-->"])
def test_an_item_that_the_agent_gives_up_is_still_owed(line):
    assert compare("- [ ] a\n- [ ] b", f"{line}\n- [ ] b") == ([], [], ["a"])


def test_items_with_the_same_words_are_told_apart():
    assert compare("- [ ] Test\n- [ ] Test", "- [x] Test: 3 pass\n- [ ] Test") == (["Test"], [], [])
    before = "# A\n- [ ] Test\n# B\n- [ ] Test"
    assert compare(before, "# B\n- [ ] Test\n# Finished\n- [x] Test") == (["Test"], [], [])
    assert compare(before, "# B\n- [x] Test") == (["Test (2)"], [], ["Test"])
    assert compare(before, f"# New\n- [x] Test\n{before}") == (["Test (3)"], ["Test (3)"], [])


def test_a_finished_line_that_is_tidied_away_does_not_take_its_twin_along():
    assert compare("- [x] Test\n- [ ] Test", "- [ ] Test") == ([], [], ["Test"])


def test_a_line_that_was_once_taken_for_a_new_item_does_not_capture_its_twins():
    stored = [Item("Test", "Test"), Item("Test (2)", "Test"), Item("Test: ok", "Test: ok")]
    reading = items.compare(run_with(stored), read_plan("- [x] Test: ok\n" * 3, "plan.md"))
    assert (sorted(reading.ticked), reading.added) == (["Test", "Test (2)", "Test: ok"], ())


def test_where_the_file_gives_ids_they_decide():
    before = '[{"id": "S1", "title": "Add search"}]'
    assert compare(before, '[{"id": "S1", "title": "Other", "passes": true}]', "a.json") == (["S1"], [], [])
    assert compare(before, '[{"id": "S2", "title": "Add search UI"}]', "a.json") == ([], ["S2"], ["S1"])


def test_items_that_the_released_version_pinned_keep_their_ids():
    text = "<!--\n- [ ] Test\n-->\n- [-] Port it\n# A\n- [x] Test\n- [x] Quote **every** cell,\n  even so.\n"
    text += "- [x]* 1.2 Fuzz (done: `make fuzz`)"
    stored = [
        Item("Test", "Test"),
        Item("Port it", "Port it"),
        Item("Test (2)", "Test"),
        Item("Quote every cell,", "Quote **every** cell,"),
        Item("1.2 Fuzz", "* 1.2 Fuzz", done="make fuzz"),
    ]
    reading = items.compare(run_with(stored), read_plan(text, "plan.md"))
    assert reading == events.PlanReading(ticked=("Test (2)", "Quote every cell,", "1.2 Fuzz"))

    text = '[{"name": "Login", "description": "Log in", "passes": true}, {"id": 7, "status": "cancelled"}]'
    reading = items.compare(run_with([Item("Log in", "Log in"), Item("7", "7")]), read_plan(text, "a.json"))
    assert reading == events.PlanReading(ticked=("Log in",))


def test_one_tick_counts_for_one_item_of_a_released_run():
    stored = [Item("Test", "Test"), Item("Test (2)", "Test")]
    reading = items.compare(run_with(stored), read_plan("- [x] ~~Test~~", "plan.md"))
    assert (reading.ticked, reading.removed) == (("Test",), ("Test (2)",))


def test_each_reworded_line_is_compared_with_only_a_few_items(monkeypatch):
    words = ["order", "basket", "price", "stock", "user", "tax", "label", "route"]
    titles = [f"Link {one} with {two} by {three}" for one in words for two in words for three in words]
    calls, resemblance = [], matching._resemblance
    monkeypatch.setattr(matching, "_resemblance", lambda *pair: calls.append(pair) or resemblance(*pair))

    before = "\n".join(f"- [ ] {title}" for title in titles)
    after = "\n".join(f"- [x] {title} (finished)" for title in reversed(titles))
    assert compare(before, after) == (titles[::-1], [], [])
    assert len(calls) <= 8 * len(titles)
