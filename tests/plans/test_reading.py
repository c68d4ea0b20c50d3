"""Each format, read from files as people write and save them."""

import json
import re
from pathlib import Path

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode_saved
from loopwatch.config.settings_reader import read_name
from loopwatch.drill.rewrites import ticked
from loopwatch.plans.reading import FORMATS, check_dependencies, read_plan

CASES = Path(__file__).parent / "cases"
OWED = {
    "all-ticked.md": [],
    "beads.jsonl": ["s-1", "s-2", "s-3"],
    "first-story-blocks-all.json": ["S1", "S2", "S3"],
    "jsonl-plan.jsonl": ["k-1", "k-2"],
    "kiro.md": ["2. Load the data", "2.1 Create the loader", "3. Checkpoint - Ensure all tests pass"],
    "last-item-verifies.md": ["Add search", "Run the full test suite"],
    "not-tasks.md": ["Add search"],
    "openspec.md": ["1.2 Serve orders", "2.1 Run the suite"],
    "optional.md": ["Add search"],
    "parent-first.md": ["1. Build the cart", "1.1 Add an item", "1.2 Remove an item"],
    "plan-moved.md": ["Add search"],
    "same-words.md": ["Write the code", "Run the tests", "Write the code (2)", "Run the tests (2)"],
    "snake-case.json": ["B", "A"],
    "spec-kit.md": [
        "T002 [P] Add the order model in src/order.py",
        "T003 [P] [US1] Test the basket",
        "T004 [US1] Add the basket (depends on T001, T002)",
    ],
    "status-key.json": ["C"],
    "stories-key.json": ["A"],
    "stray-fence.md": ["Write first.txt", "Write second.txt", "Write third.txt"],
    "task-master.json": ["2", "2.1", "2.2", "billing:1"],
    "tick-with-note.md": ["Add search", "Add paging"],
    "wrapped-and-notes.md": ["In the loop that writes rows,"],
    "yaml-plan.yaml": ["Write first.txt", "Write second.txt", "Write third.txt"],
}
WAYS_TO_SAVE = {
    "as it is": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "no last line end": lambda text: text.rstrip().encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "keys in capitals": lambda text: re.sub(r'"\w+":|(?<= )\w+:', lambda key: key[0].upper(), text).encode(),
    "states in capitals": lambda text: re.sub(
        r'\[x\]|"(?:done|closed|cancelled|deferred|parent-child)"', lambda word: word[0].upper(), text
    ).encode(),
}


def owed(text, name="plan.md"):
    return [item.id for item in read_plan(text, name).items if not (item.ticked or item.optional)]


def items_of(name):
    return {item.id: item for item in read_plan((CASES / name).read_text(), name).items}


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_a_plan_is_read_the_same_however_it_is_saved(name):
    text = (CASES / name).read_text()
    links = [(item.parent, item.depends_on) for item in items_of(name).values()]
    for way, save in WAYS_TO_SAVE.items():
        saved = decode_saved(save(text), name)
        assert owed(saved, name.upper()) == OWED[name], way
        assert [(item.parent, item.depends_on) for item in read_plan(saved, name).items] == links, way
    check_dependencies(read_plan(text, name).items, name)


@pytest.mark.parametrize("name", OWED)
def test_the_drill_can_tick_every_format(name):
    assert owed(ticked((CASES / name).read_text()), name) == []


@pytest.mark.parametrize(
    ("format", "name"),
    list(zip(FORMATS[1:], ["a.yml", "a.jsonl", "a.json", "a.json", "a.md", "a.md"], strict=True)),
)
def test_each_formats_example_is_a_plan_in_that_format(format, name):
    plan = read_plan(format.example, name)
    assert (plan.format, plan.items[0].title.removeprefix("Task 1: "), plan.items[0].ticked) == (
        format.name,
        "Add search",
        False,
    )


def test_an_item_has_its_wrapped_lines_notes_and_heading():
    (item,) = items_of("wrapped-and-notes.md").values()
    assert item.title == "In the loop that writes rows, quote every cell that holds a comma."
    assert (item.heading, item.line) == ("Export", 3)
    assert item.detail == "- File: export.py\n- Do not change the header row."


def test_what_is_passed_over_is_named_with_its_line():
    outline = read_plan((CASES / "not-tasks.md").read_text(), "plan.md").outline
    assert [(each.line, each.why) for each in outline.passed_over] == [
        (2, "in a comment"),
        (4, "marked [-]"),
        (5, "struck out"),
        (9, "a legend"),
    ]


def test_parents_and_dependencies_as_each_tool_writes_them():
    assert items_of("kiro.md")["2.1 Create the loader"].parent == "2. Load the data"
    assert items_of("parent-first.md")["1. Build the cart"].detail == ""
    first, second, _, last = items_of("spec-kit.md").values()
    assert last.depends_on == (first.id, second.id)
    assert items_of("snake-case.json")["B"].depends_on == ("A",)

    tasks = items_of("task-master.json")
    assert [tasks[name].depends_on for name in ("2", "2.2", "2.3", "4")] == [("1",), ("2.1",), ("2.2",), ()]
    assert (tasks["2.1"].parent, tasks["2.1"].priority) == ("2", 1)
    assert tasks["2"].detail == "details: Use SQLite\ntestStrategy: Insert one"

    issue = items_of("beads.jsonl")["s-2"]
    assert (issue.parent, issue.depends_on) == ("s-1", ("s-3",))


def test_the_agent_is_told_to_tick_in_the_files_own_words():
    assert [item.how_to_tick for item in items_of("status-key.json").values()][1:] == [
        'set its "complete" to true',
        'set its "status" to "done"',
    ]
    assert items_of("jsonl-plan.jsonl")["k-1"].how_to_tick == 'set its "status" to "closed"'
    assert items_of("yaml-plan.yaml")["Write first.txt"].how_to_tick == 'set its "completed" to true'


@pytest.mark.parametrize(
    "text",
    [
        "• [ ] a",
        "-[ ] a",
        "- [] a",
        "-\u00a0[\u00a0]\u00a0a",
        "    - [ ] a",
        "> 1) [/] a",
        "- Backend\n\t- [ ] a",
        "<details>\n<summary>Later</summary>\n- [ ] a\n</details>",
        "## Optional arguments\n- [ ] a",
        "## Optional\n- [ ] b\n## Required\n- [ ] a",
        "**Nice to have:**\n- [ ] b\n\n**Must have:**\n- [ ] a",
        "- [ ] a\n- [ ] b (optional)\n  - [ ] c",
        "Legend:\n- [ ] Not started\n- [~] In progress\n- [x] Done\n\n# Tasks\n- [ ] a",
        "## Optional: hooks\n- [ ] b\n## Core\n- [ ] a",
        "## API key\n- [ ] a",
        "- [-] under way\n  - [ ] a",
        "- [ ] ~~b~~ (not needed)\n  - [ ] c\n- [ ] a",
        "````\n```\n- [ ] b\n````\n- [ ] a",
    ],
)
def test_markdown_with_one_open_task(text):
    assert owed(text) == ["a"]


def test_a_line_that_is_only_partly_struck_out_is_a_task():
    assert owed("- [ ] ~~Fax~~ Mail the invoice") == ["Fax Mail the invoice"]


@pytest.mark.parametrize(
    "document",
    [
        {"features": [{"id": "a", "name": "Search", "passing": False}]},
        {"tasks": [{"task": "a", "done": False}, {"task": "b", "done": True}]},
        {"prd": {"User Stories": [{"title": "a"}]}},
        {"phases": [{"name": "One", "tasks": [{"title": "a", "status": "todo"}]}]},
        {"features": {"a": {"title": "Search", "passes": False}, "b": {"title": "Paging", "passes": True}}},
        {"userStories": [{"id": "b", "passes": True}], "bugs": [{"id": "a", "passes": False}]},
        {"features": ["fast"], "userStories": [{"id": "a"}], "risks": [{"id": "r", "status": "open"}]},
        {"work": [{"id": "a", "status": "open"}]},
        [{"id": "a", "passes": False, "status": "done", "dependencies": ["react"]}],
    ],
)
def test_json_with_one_open_task(document):
    assert owed(json.dumps(document), "prd.json") == ["a"]
    assert owed(json.dumps(document), "prd.yaml") == ["a"]
    check_dependencies(read_plan(json.dumps(document), "prd.json").items, "prd.json")


def test_an_exported_array_with_ids_as_decimals_is_read():
    assert owed('[{"id": 1.0, "title": "a", "status": "open"}]', "issues.jsonl") == ["1"]


def test_yaml_values_stay_as_they_were_typed():
    text = "- id: 1.10\n  title: No\n  done: no\n- '[x] b'\n- c\n- title: d\n  done: yes\n"
    items = read_plan(text, "tasks.yml").items
    assert [(item.id, item.title, item.ticked, item.done) for item in items] == [
        ("1.10", "No", False, None),
        ("b", "b", True, None),
        ("c", "c", False, None),
        ("d", "d", True, None),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("plan.md", "# Plan\n1. Add search\n2. Add paging", 'no checkbox.*Line 2 is "Add search"'),
        ("plan.md", "## 1. Add search\n## 2. Add paging", "no checkbox"),
        ("plan.md", "| Task | State |\n|---|---|\n| Add search | open |", "no checkbox"),
        ("plan.md", "[ ] Add search", "line 1 is not a list item"),
        ("plan.md", "```\n- [ ] Add search\n```", "line 2 is in a code block"),
        ("plan.md", "- [ ] a\n\n```\n- [ ] b\n", "opens on line 3 is never closed"),
        ("plan.md", "- [ ] a\n\n<!--\n- [ ] b", "opens on line 3 is never closed"),
        ("plan.toml", '[[tasks]]\ntitle = "Add search"', "no checkbox"),
        ("prd.json", '{"project": "shop"}', 'no list of tasks.*"project"'),
        ("prd.json", '{"tasks": ["Add search"]}', "no field to tick"),
        ("prd.json", '{"tasks": [], "work": [{"title": "Add search"}]}', 'no list of tasks.*"work"'),
        ("prd.json", '[{"passes": false}]', 'task 1 needs a "title"'),
        ("prd.json", '{"tasks": [', "not valid JSON"),
        ("a.jsonl", '{"id": "a"}\n<<<<<<< HEAD\n', "line 2 is not valid JSON"),
        ("a.yaml", "tasks:\n  - a: b: c", "not valid YAML.*line 2"),
        ("a.yaml", "tasks:\n\t- a", "indented with tabs"),
        ("a.yaml", "Add search", "a single value"),
        ("a.yaml", "[" * 500, "nested more than"),
    ],
)
def test_a_plan_that_is_not_understood_is_refused_with_the_cause_and_an_example(name, text, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        read_plan(text, name)
    assert "Add search" in str(refusal.value).partition("looks like:")[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *((name, " \n") for name in ("a.md", "a.json", "a.jsonl", "a.yaml")),
        ("a.md", "# Plan\n\n## High priority\n<!-- - [ ] An example -->\n\n_No tasks yet._"),
        ("a.json", '{"project": "shop", "userStories": []}'),
        ("a.yaml", "# To come.\ntasks:\n"),
    ],
)
def test_an_empty_plan_is_understood(name, text):
    plan = read_plan(text, name)
    assert (plan.items, plan.outline.given_up) == ((), False)


@pytest.mark.parametrize("name", ["हिंदी", "cafe\u0301"])
def test_a_name_may_have_combining_marks(name):
    assert read_name(name) == name
