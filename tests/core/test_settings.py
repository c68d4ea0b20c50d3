"""Settings and plans, as people type and save them."""

import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.base import text, units
from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import Budget
from loopwatch.core.rules.strength import weakenings
from loopwatch.host.loops import load_loops
from loopwatch.plans.reading import read_plan

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
MINIMAL = 'goal = "Fix it"\nagent.command = "true"\n'


def load(folder, toml, **flags):
    (folder / "loopwatch.toml").write_text(MINIMAL + toml)
    return load_loops(folder, None, flags).members[-1].settings


@pytest.mark.parametrize(
    ("read", "typed", "meant"),
    [
        *(
            (units.read_duration, each, 5400)
            for each in ("1h 30m", "1H30M", "90 min", "1.5h", "1 hour, 30 minutes")
        ),
        *((units.read_money, each, 1250) for each in ("$1,250", " 1250.00 USD", 1250, 1250.0)),
        *((units.read_count, each, 2_000_000) for each in ("2M", "2,000,000", "2000k", 2e6, "2_000_000")),
        *((units.read_time_of_day, each, 19 * 60) for each in ("19:00", "7pm", "7:00 PM", "19:00:00")),
        (units.read_time_of_day, "12am", 0),
    ],
)
def test_amounts_are_read_as_people_type_them(read, typed, meant):
    assert read(typed) == meant


@pytest.mark.parametrize("read", [units.read_duration, units.read_money, units.read_count])
@pytest.mark.parametrize("typed", ["-5", "0", "1,5", "", "five", "1e400", float("nan"), "5 parsecs"])
def test_an_unclear_amount_is_refused(read, typed):
    with pytest.raises(BadInput):
        read(typed)


def test_until_is_the_next_time_that_the_clock_shows_it():
    evening = datetime(2026, 3, 3, 23, 30).timestamp()
    assert units.read_until("07:00", evening) == datetime(2026, 3, 4, 7).timestamp()
    assert units.read_until("23:45", evening) == evening + 900


def test_the_default_budget_and_none(tmp_path):
    defaults = Budget(20, 8 * 3600, None, 3600, 25, None, 3, 6, billed_only=True)
    assert load(tmp_path, 'gate.done = "false"').budget == defaults
    assert load(tmp_path, 'gate.done = "false"\nbudget.cost = "None"').budget.cost is None


def test_a_long_plan_gets_two_laps_an_open_item(tmp_path):
    (tmp_path / "plan.md").write_text(
        "- [x] old\n" + "".join(f"- [ ] item {number}\n" for number in range(30))
    )
    assert load(tmp_path, 'plan = "plan.md"\ngate.done = "false"').budget.laps == 60


def test_flags_override_the_file_and_loops_inherit_it(tmp_path):
    toml = 'gate.done = "false"\nbudget = { laps = 5, cost = 2 }\n[loops.api]\nbudget.cost = 3'
    found = load(tmp_path, toml, budget={"laps": "7"}, agent={"name": "Codex"})
    assert (found.name, found.budget.laps, found.budget.cost) == ("api", 7, 3)
    assert (found.agent.name, found.agent.command) == ("codex", None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252"])
def test_files_give_the_same_loop_however_they_were_saved(tmp_path, encoding):
    files = {
        "loopwatch.toml": 'prompt = "mon été.md"\nplan = "plan.md"\nsandbox = "OFF"\nagent.command = "true"\n'
        'gate.done = "false"\n',
        "mon été.md": "Réparez-le.\nMerci.\n",
        "plan.md": "".join(f"{number}. [ ] café {number}\n" for number in range(15)),
    }
    loaded = []
    for saved_as, line_end in (("utf-8", "\n"), (encoding, "\r\n")):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.replace("\n", line_end).encode(saved_as))
        loaded.append(load_loops(tmp_path, None, {}).members[0].settings)
    assert loaded[0] == loaded[1]
    assert (loaded[1].goal, loaded[1].budget.laps) == ("Réparez-le.\nMerci.", 30)


STRONG = {
    "done": '"pytest a"',
    "checks": '["ruff check"]',
    "files": '["out"]',
    "protect": '["db/"]',
    "scope": '["src/"]',
}


@pytest.mark.parametrize(
    "change",
    [
        {"done": '"true"'},
        {"checks": "[]"},
        {"checks": '[{ run = "ruff check", when = "stop" }]'},
        {"files": "[]"},
        {"protect": "[]"},
        {"protect": '["db/", "!db/x"]'},
        {"scope": "[]"},
        {"scope": '["src/", "*"]'},
        {"diff": "false"},
        {"tests": "[]"},
        {"tests_may_change": '["tests/"]'},
        {"ignore_known_failures": "true"},
        {"trust_new_tests": "true"},
    ],
)
def test_each_way_to_weaken_a_gate_is_named(tmp_path, change):
    strong, weak = (
        load(tmp_path, "[gate]\n" + "\n".join(f"{key} = {value}" for key, value in gate.items()))
        for gate in (STRONG, STRONG | change)
    )
    assert len(weakenings(strong, weak)) == 1
    assert weakenings(strong, strong) == ()


@pytest.mark.parametrize(
    ("key", "strong", "weak", "said"),
    [
        ("protect", ["db/*"], ["db/*", "!db/x"], "!db/x is exempt from protect"),
        ("protect", ["!db/x", "db/*"], ["db/*", "!db/x"], "!db/x is exempt from protect"),
        ("scope", ["src/*", "!src/core"], ["src/*"], "the scope now takes in src/core"),
        ("scope", ["src/*", "!src/core"], ["!src/core", "src/*"], "the scope now takes in src/core"),
        ("tests", ["t/*"], ["t/*", "!t/goal.py"], "only these count as tests: t/*, !t/goal.py"),
        ("tests_may_change", ["t/*", "!t/goal.py"], ["t/*"], "tests in t/goal.py may now change"),
    ],
)
def test_an_exception_to_a_pattern_weakens_a_gate_in_one_direction_only(tmp_path, key, strong, weak, said):
    strong, weak = (load(tmp_path, f'[gate]\ndone = "t"\n{key} = {value}') for value in (strong, weak))
    assert weakenings(strong, weak) == (said,)
    assert weakenings(weak, strong) == ()


def test_checkboxes_of_every_style_and_nothing_else():
    plan = "- [ ] a\n* [X] b\n  + [~] c (done: `make c`)\n12) [x] d\n"
    plan += "- [2026-01-29] no\n- [x](link)\n```\n- [ ] no\n```\n- [ ] a"
    items = read_plan(plan, "plan.md").items
    assert [(item.id, item.ticked) for item in items] == [
        *(("a", False), ("b", True), ("c", False), ("d", True), ("a (2)", False))
    ]
    assert items[2].done == "make c"


def test_a_plan_that_was_pasted_is_read_or_its_slip_is_named():
    assert [item.id for item in read_plan("\x1b[32m- [ ] a\x1b[0m", "plan.md").items] == ["a"]
    with pytest.raises(BadInput, match="Markdown fence"):
        read_plan("```json\n[]\n```", "prd.json")


def test_a_bare_array_is_a_plan_too():
    plan = json.dumps([{"description": "Log in", "steps": ["Open it"], "passes": True}])
    (item,) = read_plan(plan, "features.JSON").items
    assert (item.id, item.ticked, item.detail) == ("Log in", True, "steps:\n- Open it")


_json = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["userStories", "id", "title", "passes", "priority", "dependsOn", "done"]), inner
        )
    ),
    max_leaves=12,
)


@seeded
@given(
    st.tuples(_json.map(json.dumps), st.just("prd.json"))
    | st.tuples(st.text("-*1.[] x`\n(é"), st.just("p.md"))
)
def test_any_plan_gives_items_with_names_or_a_message(case):
    try:
        items = read_plan(*case).items
    except BadInput as error:
        assert case[1] in str(error)
    else:
        assert all(item.title for item in items if case[1] == "prd.json")
        assert len({item.id for item in items}) == len(items)


@seeded
@given(
    st.lists(st.sampled_from([*"\x1b[]\\P;0m2Jé\x07\x9b\x9d\x00\r\n", "\x1b[31m", "\x1b]52;c;"])).map("".join)
)
def test_no_text_keeps_a_control_code_other_than_colour(noise):
    import re

    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", text.safe(noise))
    coloured = re.sub(r"\x1b\[[0-9;:]*m", "", text.safe(noise, colour=True))
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", coloured)
