"""Two trees merge as git would merge them, and ticks and notes never conflict."""

import json
import random

import pytest

from loopwatch.core.rules.note_merging import merge_note
from loopwatch.workspace import three_way
from loopwatch.workspace.git import GitFailed
from loopwatch.workspace.snapshots import Snapshots
from tests.store.git_projects import no_personal_settings, write  # noqa: F401

LINES = "".join(f"line {number}\n" for number in range(12))


@pytest.fixture
def merge(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    snapshots = Snapshots.create(tmp_path / "shadow", tree)
    empty = snapshots.take()

    def merged(*sides, **options):
        taken = []
        for files in sides:
            snapshots.restore(empty)
            write(tree, files)
            taken.append(snapshots.take())
        result = three_way.merge_work(snapshots, *taken, **options)
        files = {
            path: snapshots.read(result.snapshot, path).decode() for path in snapshots.files(result.snapshot)
        }
        return files, result.conflicts

    return merged


def test_a_change_follows_the_other_sides_rename(merge):
    changed = LINES.replace("line 1\n", "fixed\n")
    assert merge({"a": LINES}, {"b": LINES}, {"a": changed}) == ({"b": changed}, ())


@pytest.mark.parametrize("old_git", [False, True])
def test_a_conflict_keeps_ours_unless_markers_are_asked_for(merge, monkeypatch, old_git):
    def unknown_option(*_):
        raise GitFailed("usage")

    if old_git:
        monkeypatch.setattr(three_way, "_merge_with_git", unknown_option)
    sides = ({"a": "0\n"}, {"a": "1\n"}, {"a": "2\n", "new": "n"})
    assert merge(*sides) == ({"a": "1\n", "new": "n"}, ("a",))
    assert merge(*sides, markers=True)[0]["a"] == "<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs\n"
    assert merge({}, {"a": "file"}, {"a/b": "inside"})[1]


def test_ticks_and_notes_are_all_kept(merge):
    base = {"PLAN.md": "- [ ] a\n- [ ] b\n", "STATE.md": "## Done\n"}
    ours = {"PLAN.md": "- [x] a\n- [ ] b\n- [ ] c\n", "STATE.md": "## Done\na\n"}
    theirs = {"PLAN.md": "- [ ] a\n- [x] b\n- [x] c\n", "STATE.md": "## Done\nb\n"}
    merged = {"PLAN.md": "- [x] a\n- [x] b\n- [x] c\n", "STATE.md": "## Done\na\nb\n"}
    assert merge(base, ours, theirs, plan="PLAN.md", notes=["STATE.md"]) == (merged, ())


def as_markdown(items):
    return "".join(f"- [{'x' if done else ' '}] item {name}\n" for name, done in items).encode()


def as_json(items):
    return json.dumps({"userStories": [{"id": name, "passes": done} for name, done in items]}).encode()


@pytest.mark.parametrize(("path", "written"), [("PLAN.md", as_markdown), ("prd.json", as_json)])
def test_any_ticks_and_additions_on_both_sides_add_up(path, written):
    for seed in range(200):
        chance = random.Random(seed)
        size = chance.randrange(1, 7)
        sides = [[(name, chance.random() < 0.4) for name in range(size + chance.randrange(3))] for _ in "ab"]
        ticked = {name for side in sides for name, done in side if done}
        wanted = [(name, name in ticked) for name in range(max(map(len, sides)))]
        base = [(name, False) for name in range(size)]
        assert merge_note(path, *map(written, (base, *sides))) == written(wanted), seed


@pytest.mark.parametrize(
    ("name", "base", "entry"),
    [
        ("PLAN.md", "- [ ] one\n", "- [ ] {0}\n\n  About {0}.\n  - [ ] Test it\n"),
        ("PLAN.md", "## Stage 1\nStatus: Open\n", "\n## Stage {0}\nStatus: Open\n\n- [ ] Test it\n"),
        ("plan.yaml", "tasks:\n  - id: one\n    done: false\n", "  - id: {0}\n    done: false\n"),
        ("STATE.md", "## Done\n", "- {0}\n  because of {0}\n"),
    ],
)
def test_what_two_sides_add_at_one_place_stays_whole_and_what_both_add_is_there_once(name, base, entry):
    both, ours, theirs = map(entry.format, (2, 3, 4))
    merged = merge_note(name, base.encode(), (base + both + ours).encode(), (base + both + theirs).encode())
    assert merged.decode() == base + both + ours + theirs


@pytest.mark.parametrize(
    ("name", "entry", "unfinished", "finished"),
    [
        ("PLAN.md", "## Stage 2\n**Status**: {}\n", "Not Started", "Complete"),
        ("PLAN.md", "## Task 2{}\nSome words.\n", "", " (done)"),
        ("plan.yaml", "- id: two\n  done: {}\n", "false", "true"),
    ],
)
def test_an_item_that_both_sides_added_and_one_finished_is_there_once_and_finished(
    name, entry, unfinished, finished
):
    sides = [entry.format(status).encode() for status in (unfinished, finished)]
    assert merge_note(name, b"", *sides) == merge_note(name, b"", *reversed(sides)) == sides[1]


def test_notes_that_only_look_like_a_status_are_both_kept():
    assert (
        merge_note("STATE.md", b"", b"Done: search\n", b"Done: paging\n") == b"Done: search\nDone: paging\n"
    )
