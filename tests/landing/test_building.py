"""The target gains the run's work, all of it, and nothing else."""

import os
import tempfile

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.core.rules.outgoing import adds_conflict_markers, is_telling
from loopwatch.landing.work import NotLanded
from loopwatch.workspace import snapshot_scan
from tests.landing.nights import Night, story
from tests.store.git_projects import commit, contents, git, no_personal_settings, write  # noqa: F401

LINES = "".join(f"{number}\n" for number in range(10))
either_hash = pytest.mark.parametrize(
    "top", ["sha1", pytest.param("sha256", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def top(tmp_path, request):
    top = write(tmp_path / "top", {"a": LINES, "b": "b\n", "pkg/c": "c\n", ".gitignore": "*.env\n"})
    git(top, "init", "-qb", "main", f"--object-format={getattr(request, 'param', 'sha1')}")
    commit(top, "Base")
    return top


@pytest.fixture
def start(tmp_path):
    return lambda tree: Night(tree, tmp_path / "shadow")


@pytest.fixture
def apart(tmp_path, top):
    """A night in a clone, as a worktree is."""
    git(tmp_path, "clone", "-q", top, "clone")
    return Night(tmp_path / "clone", tmp_path / "shadow", home=top)


def subjects(top, tip="main"):
    return git(top, "log", "--reverse", "--format=%s", tip).split("\n")[1:]


def refusal(night, **facts):
    with pytest.raises(NotLanded) as error:
        night.land(**facts)
    return error.value.refusal


@either_hash
def test_the_commits_have_the_work_alone_and_the_persons_things_are_untouched(top, start):
    write(top, {"a": "mine\n" + LINES, "b": "staged\n", "scratch": "mine"})
    git(top, "add", "b")
    night = start(top)
    night.step("One", {"a": f"mine\n{LINES}agent\n", "STATE.md": "notes", "key.env": "secret"})
    night.step("Nothing", {"STATE.md": "more notes"})
    (top / "pkg/c").unlink()
    night.step("Two", {"new": "n"})
    before = contents(top)
    landed = night.land()
    assert story(top, landed.tip) == [["loopwatch: One", "a"], ["loopwatch: Two", "new\npkg/c"]]
    assert git(top, "show", f"{landed.tip}:a") == f"{LINES}agent"
    assert landed.left_out == {
        "a": "uncommitted",
        "b": "uncommitted",
        "key.env": "ignored",
        "scratch": "personal",
    }
    assert before.items() <= contents(top).items()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second disk")
def test_the_temporary_folder_may_be_on_another_disk(top, start, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    night = start(top)
    night.step("One", {"new": "n"})
    assert git(top, "show", f"{night.land().tip}:new") == "n"


@either_hash
def test_the_agents_commits_are_kept_where_they_add_up_and_otherwise_give_their_messages(top, start):
    write(top, {"scratch": "mine"})
    night = start(top)
    for text in ("2\n", "3\n"):
        write(top, {"b": text})
        git(top, "commit", "-qam", f"b is {text}")
    own = git(top, "rev-parse", "HEAD")
    night.step("One", {})
    commit(write(top, {"a": "fixed\n", "STATE.md": "notes"}), "Fix a\n\nBecause.\n\nSigned-off-by: A <a@b>")
    night.step("Two\n\nThe evidence.", {"pkg/c": "uncommitted\n"})
    git(top, "commit", "-qam", "Commit the last lap's")
    night.step("Three", {"new": "n"})
    tip = night.land().tip
    assert story(top, tip)[2:] == [["loopwatch: Fix a", "a\npkg/c"], ["loopwatch: Three", "new"]]
    assert git(top, "rev-parse", f"{tip}~2") == own
    assert (
        git(top, "log", "-1", "--format=%b", f"{tip}~")
        == "Because.\n\nThe evidence.\n\nSigned-off-by: A <a@b>"
    )


def test_the_agents_commit_messages_are_masked(top, start):
    night = start(top)
    commit(write(top, {"b": "2"}), "Use sk-live-4eC39HqLyjWD")
    night.step("One", {})
    assert story(top, night.land().tip) == [["Person: Use [masked]", "b"]]


def test_an_edit_of_the_persons_stays_out_beside_the_agents_line_and_through_a_rename(top, start):
    write(top, {"a": LINES.replace("4", "mine"), "b": "b\nmy password\n"})
    night = start(top)
    (top / "a").rename(top / "moved")
    night.step("One", {"b": "B\nmy password\n"})
    tip = night.land().tip
    assert git(top, "show", f"{tip}:moved", f"{tip}:b") == f"{LINES}B"


def test_lines_of_the_persons_that_cannot_be_taken_out_are_refused_until_they_ask(top, start):
    write(top, {"b": "mine\nkept\n"})
    night = start(top)
    night.step("One", {"b": "improved\nkept\n"})
    assert "lines in b" in refusal(night).why
    assert git(top, "show", f"{night.land(include=['b']).tip}:b") == "improved\nkept"
    assert night.land(named=["b"]).made == 1


@either_hash
def test_a_file_of_the_persons_is_landed_under_no_name_unless_they_ask(top, start):
    write(top, {"edited": "one\n", "moved": "two\n", "still": "three\n"})
    night = start(top)
    (top / "moved").rename(top / "pkg/moved")
    commit(write(top, {"edited": "one\nmore\n"}))
    night.step("One", {"b": "2"})
    landed = night.land()
    assert landed.left_out == dict.fromkeys(["edited", "pkg/moved", "still"], "personal")
    assert [files for _, files in story(top, landed.tip)] == ["b"]
    landed = night.land(include=["edited", "still"])
    assert landed.left_out == {"pkg/moved": "personal"}
    assert git(top, "show", f"{landed.tip}:edited", f"{landed.tip}:still").split() == ["one", "more", "three"]


@pytest.mark.parametrize(
    ("line", "facts"),
    [
        ("I must call the doctor", {}),
        ("key = 'plain-value'", {"secrets": ["plain-value"]}),
        ("<<<<<<< HEAD", {}),
    ],
)
def test_what_a_later_lap_took_out_is_in_no_commit_and_what_is_left_is_refused(top, start, line, facts):
    write(top, {"diary": "Monday\nI must call the doctor\n"})
    night = start(top)
    night.step("Clean", {"b": "2\n"})
    night.step("Leak", {"new": f"code\n{line}\n"})
    why = refusal(night, **facts).why
    assert "--include new" in why and line not in why
    assert night.land(include=["new"], **facts).made == 2
    night.step("Mend", {"new": "code\n"})
    tip = night.land(**facts).tip
    assert subjects(top, tip) == ["Clean", "Mend"] and line not in git(top, "log", "-p", tip)


def test_what_the_target_holds_already_is_neither_secret_nor_private(top, start):
    commit(write(top, {"compose.yml": "password: postgres\nimage: the same old line\n"}))
    write(top, {"scratch.py": "import itertools\nimage: the same old line\n"})
    night = start(top)
    night.step("One", {"new.py": "import itertools\nurl = 'postgres'\nimage: the same old line\n"})
    assert night.land(secrets=["postgres"]).made == 1


@pytest.mark.parametrize(
    ("line", "tells"),
    [
        (b"PRIVATE123", True),
        (b"DB_HOST=db.internal.example", True),
        (b"use the spare key under the mat", True),
        (b"from pathlib import Path", False),
        (b'if __name__ == "__main__":', False),
        (b"except ValueError as error:", False),
        (b"PORT=3000", False),
        (b'"private": true,', False),
        (b"}", False),
    ],
)
def test_a_line_that_anyone_would_write_tells_of_no_copy(line, tells):
    assert is_telling(line) == tells


def test_only_new_conflict_markers_count():
    assert adds_conflict_markers(b"", b"a\n=======\nb\n>>>>>>> side\n")
    assert not adds_conflict_markers(b"<<<<<<< ours\n", b"<<<<<<< ours\n<<<<<<< again\n")
    assert not adds_conflict_markers(b"", b"Title\n=======\n<<<<<<< SEARCH\n  <<<<<<< HEAD\n")


def test_what_the_last_tree_ignores_is_in_no_commit(top, start):
    night = start(top)
    commit(write(top, {"keys/prod": "secret"}))
    night.step("One", {"dist/bundle.js": "built"})
    night.step("Two", {".gitignore": "keys/\ndist/\n"})
    git(top, "checkout", "-q", "--", ".gitignore")
    landed = night.land()
    assert landed.left_out == {"dist/bundle.js": "ignored", "keys/prod": "ignored"}
    assert story(top, landed.tip) == [["loopwatch: Two", ".gitignore"]]


def test_a_link_into_the_persons_folder_never_lands(top, apart):
    for name, place in (("absolute", top / "pkg"), ("relative", "../top/a"), ("inner", "pkg/c")):
        (apart.tree / name).symlink_to(place)
    apart.step("One", {})
    landed = apart.land()
    assert landed.left_out == {"absolute": "link", "relative": "link"}
    assert story(top, landed.tip) == [["loopwatch: One", "inner"]]


@either_hash
def test_many_files_land_whole_through_a_filter_of_the_projects_and_around_it(top, start):
    write(top, {"many/loud.sh": "#!/bin/sh\nexec tr a-z A-Z\n"})
    (top / "many/loud.sh").chmod(0o755)
    git(top, "config", "filter.loud.clean", "many/loud.sh")
    night = start(top)
    files = {f"many/{number}": f"file {number}" for number in range(150)}
    night.step("One", {**files, ".gitattributes": "*.up filter=loud\n", 'many/odd\n"name.up': "quiet"})
    tip = night.land().tip
    assert git(top, "show", f"{tip}:many/149") == "file 149"
    assert git(top, "show", f'{tip}:many/odd\n"name.up') == "QUIET"
    git(top, "fsck", "--strict", "--no-dangling", tip)


def test_a_filter_that_fails_or_is_missing_lets_no_plain_text_through(top, start):
    commit(write(top, {".gitattributes": "*.key filter=crypt\n"}))
    night = start(top)
    night.step("One", {"prod.key": "plain"})
    assert "plain text" in refusal(night).why
    git(top, "config", "filter.crypt.clean", "false")
    with pytest.raises(BadInput, match=r"filter.*failed"):
        night.land()


def test_a_sub_folder_lands_in_its_place_through_the_repositorys_line_ends(top, start):
    commit(write(top, {".gitattributes": "* text eol=crlf\n", "pkg/c": "c\r\n"}))
    night = start(top / "pkg")
    night.step("One", {"c": "c\r\nd\r\n", "STATE.md": "", "../b": "outside"})
    tip = night.land().tip
    assert story(top, tip)[-1] == ["loopwatch: One", "pkg/c"]
    assert git(top, "cat-file", "blob", f"{tip}:pkg/c") == "c\nd"


def test_what_cannot_be_landed_is_named(top, start, monkeypatch):
    monkeypatch.setattr(snapshot_scan, "FILE_CAP_BYTES", 50)
    git(top, "clone", "-q", ".", "module")
    commit(top)
    night = start(top)
    night.step("One", {"big": "x" * 99, "module/m": "2", "b": "2"})
    landed = night.land()
    assert landed.left_out == {"big": "large", "module/m": "nested"}
    assert story(top, landed.tip)[-1] == ["loopwatch: One", "b"]


def test_a_repository_with_no_commits_can_be_landed_in(tmp_path, start):
    top = write(tmp_path / "top", {"mine": ""})
    git(top, "init", "-q")
    night = start(top)
    night.step("One", {"new": ""})
    night.land(merge=True)
    assert git(top, "ls-tree", "--name-only", "HEAD") == "new"
    assert git(top, "status", "--short") == "?? mine"


def test_the_work_goes_on_top_of_a_branch_that_has_moved_and_follows_its_renames(top, apart):
    apart.step("One", {"a": f"{LINES}one\n"})
    apart.step("Two", {"a": f"{LINES}two\n"})
    git(top, "mv", "a", "moved")
    commit(top, "Mine")
    apart.land(merge=True)
    assert subjects(top) == ["Mine", "One", "Two"] and (top / "moved").read_text() == f"{LINES}two\n"


def test_a_commit_that_the_person_has_dropped_does_not_come_back(top, tmp_path):
    commit(write(top, {"wip": "half done"}), "WIP")
    git(tmp_path, "clone", "-q", top, "clone")
    night = Night(tmp_path / "clone", tmp_path / "shadow", home=top)
    night.step("One", {"b": "2"})
    git(top, "reset", "-q", "--hard", "HEAD~")
    night.land(merge=True)
    assert story(top, "main") == [["loopwatch: One", "b"]]


def test_only_a_conflict_that_no_later_lap_has_resolved_stops_the_landing(top, apart):
    commit(write(top, {"b": "mine\n"}), "Mine")
    apart.step("One", {"b": "theirs\n", "one": "1"})
    assert refusal(apart, merge=True).why == "The work conflicts with main in b."
    apart.step("Two", {"b": "b\n", "two": "2"})
    apart.land(merge=True)
    assert story(top, "main")[1:] == [["loopwatch: One", "one"], ["loopwatch: Two", "two"]]


@pytest.mark.parametrize("how", ["by us", "squashed", "and changed since"])
def test_what_the_branch_has_of_the_work_is_not_told_twice(top, apart, how):
    apart.step("One", {"b": "1\n", "temporary": "t"})
    (apart.tree / "temporary").unlink()
    apart.step("Two", {"b": "2\n", "new": LINES})
    if how == "by us":
        apart.land(merge=True)
    else:
        commit(write(top, {"b": "2\n", "new": LINES}), "Squashed")
    if how == "and changed since":
        commit(write(top, {"new": "mine\n"}), "Mine")
    before = subjects(top)
    assert apart.land(merge=True).made == 0
    apart.step("Three", {"b": "1\n"})
    apart.land(merge=True)
    assert subjects(top) == [*before, "Three"] and story(top, "main")[-1][1] == "b"


def test_what_the_agent_left_out_of_its_commits_on_the_branch_is_added(top, start):
    night = start(top)
    night.step("One", {"helper": "h"})
    write(top, {"b": "1\n", "temporary": "t"})
    git(top, "add", "b", "temporary")
    git(top, "commit", "-qm", "Use the helper")
    (top / "temporary").unlink()
    night.step("Two", {"b": "2\n"})
    night.land(merge=True)
    assert [files for _, files in story(top, "main")] == ["b\ntemporary", "helper", "b\ntemporary"]
    assert git(top, "status", "--short") == ""


def test_the_person_may_commit_the_edits_that_the_run_began_with(top, tmp_path):
    git(tmp_path, "clone", "-q", top, "clone")
    for folder in (top, tmp_path / "clone"):
        write(folder, {"b": "draft\nkept\n", "helper": "draft\n"})
    night = Night(tmp_path / "clone", tmp_path / "shadow", home=top)
    night.step("One", {"b": "final\nkept\n", "helper": "final\n"})
    commit(top, "Mine")
    night.land(merge=True)
    assert git(top, "show", "main:b", "main:helper") == "final\nkept\nfinal"


@pytest.fixture
def on_drafts(top, tmp_path):
    """A night that began on uncommitted work, and took it out, removed it and renamed it."""
    git(tmp_path, "clone", "-q", top, "clone")
    for folder in (top, tmp_path / "clone"):
        write(folder, {"a": f"{LINES}debugging\n", "spare": "not needed\n", "helper": "a helper of mine\n"})
    night = Night(tmp_path / "clone", tmp_path / "shadow", home=top)
    (night.tree / "spare").unlink()
    (night.tree / "helper").rename(night.tree / "pkg/helper")
    night.step("One", {"a": f"first\n{LINES}"})
    return night


def test_what_laps_took_out_of_drafts_that_were_committed_since_is_taken_out_there_too(top, on_drafts):
    commit(top, "Mine")
    on_drafts.land(merge=True)
    assert git(top, "rev-parse", "main^{tree}") == on_drafts.steps[-1].snapshot
    assert on_drafts.land(merge=True).made == 0


@pytest.mark.parametrize("later", [{"spare": "needed after all\n"}, {"a": f"{LINES}debugging\nmore\n"}])
def test_a_draft_that_a_lap_took_out_and_the_person_went_on_with_is_a_conflict(top, on_drafts, later):
    commit(write(top, later), "Mine")
    with pytest.raises(NotLanded, match=f"conflicts with main in {next(iter(later))}"):
        on_drafts.land(merge=True)


@pytest.mark.parametrize("commits", [False, True])
def test_a_file_that_the_agent_took_out_of_git_leaves_the_branch_and_stays_on_the_disk(top, apart, commits):
    write(top, {"b": "my own settings\n"})
    git(write(apart.tree, {".gitignore": "*.env\nb\n"}), "rm", "-q", "--cached", "b")
    if commits:
        commit(apart.tree, "Stop tracking b")
    apart.step("One", {})
    apart.land(merge=True)
    assert git(top, "ls-files", "b") == git(top, "status", "-s") == ""
    assert (top / "b").read_text() == "my own settings\n"


def test_a_plan_never_conflicts(top, tmp_path):
    commit(write(top, {"PLAN.md": "- [ ] one\n"}))
    git(tmp_path, "clone", "-q", top, "clone")
    night = Night(tmp_path / "clone", tmp_path / "shadow", home=top)
    night.step("One", {"PLAN.md": "- [x] one\n"})
    commit(write(top, {"PLAN.md": "- [ ] one\n- [ ] two\n"}))
    write(top, {"PLAN.md": "- [ ] zero\n- [ ] one\n- [ ] two\n"})
    night.land(merge=True, plan="PLAN.md")
    assert git(top, "show", "main:PLAN.md") == "- [x] one\n- [ ] two"
    assert (top / "PLAN.md").read_text() == "- [ ] zero\n- [x] one\n- [ ] two\n"


def test_what_a_commit_of_the_agents_took_of_the_persons_is_named_and_not_called_left_out(top, start):
    write(top, {"a": f"mine\n{LINES}", "diary": "mine\n"})
    night = start(top)
    commit(write(top, {"a": f"mine\n{LINES}agent\n"}))
    night.step("One", {})
    landed = night.land(merge=True)
    assert (landed.made, landed.swept_up, landed.left_out) == (0, ("a", "diary"), {})
