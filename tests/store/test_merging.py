"""`land --merge` keeps the person's files, index and branches, or changes nothing."""

import os

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.landing import merging
from loopwatch.landing.merging import Incoming, MergeConflict, merge_into_current_branch
from loopwatch.landing.repository import Repository
from tests.store.git_projects import commit, git, no_personal_settings, write  # noqa: F401

LINES = "".join(f"line {number}\n" for number in range(12))
WORK = {"app.txt": LINES.replace("line 1\n", "fixed\n"), "new/deep.txt": "new\n"}


def with_work(folder, files=WORK, gone=("old.txt",)):
    """Gives the tip of a branch that holds the work. The folder is left clean, on main."""
    commit(write(folder, {"app.txt": LINES, "old.txt": "old\n", "other.txt": "v0\n"}), "Start")
    git(folder, "switch", "-qc", "work")
    git(folder, "rm", "-q", *gone)
    tip = commit(write(folder, files))
    git(folder, "switch", "-q", "main")
    return tip


def merge(folder, tip, **facts):
    return merge_into_current_branch(Repository(folder), Incoming(tip, "Merge the work\n", **facts))


def everything(folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return {path: content for path, content in files.items() if "objects" not in path.parts}


def test_what_was_staged_stays_staged_and_what_was_edited_stays_edited(tmp_path):
    tip = with_work(tmp_path)
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged"), "other.txt": "v1\n"})
    git(tmp_path, "add", "-u")
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged") + "edited\n", "mine.txt": "mine\n"})

    assert merge(tmp_path, tip).still_edited == ("app.txt",)

    assert git(tmp_path, "rev-parse", "main") == tip
    assert git(tmp_path, "status", "--short").split("\n") == ["MM app.txt", "M  other.txt", "?? mine.txt"]
    assert git(tmp_path, "show", ":app.txt") + "\n" == WORK["app.txt"].replace("line 6", "staged")
    assert (tmp_path / "app.txt").read_text() == WORK["app.txt"].replace("line 6", "staged") + "edited\n"
    assert merge(tmp_path, tip).files == 0


def test_work_that_lies_in_the_folder_is_committed_and_a_later_edit_of_it_stays(tmp_path):
    tip = with_work(tmp_path)
    (write(tmp_path, WORK | {"new/deep.txt": "newer\n"}) / "old.txt").unlink()

    merge(tmp_path, tip, in_the_folder={})

    assert git(tmp_path, "status", "--short") == " M new/deep.txt"
    assert (tmp_path / "new/deep.txt").read_text() == "newer\n"


def test_a_branch_that_has_moved_on_gets_a_merge_commit_that_follows_its_renames(tmp_path):
    tip = with_work(tmp_path)
    git(tmp_path, "mv", "app.txt", "moved.txt")
    before = commit(tmp_path, "Mine")

    merge(tmp_path, tip)

    assert git(tmp_path, "log", "-1", "--format=%P") == f"{before} {tip}"
    assert (tmp_path / "moved.txt").read_text() == WORK["app.txt"]
    assert git(tmp_path, "status", "--short") == ""


@pytest.mark.parametrize(
    ("files", "then", "named"),
    [
        ({"app.txt": LINES.replace("line 1\n", "mine\n")}, ("commit", "-qam", "Mine"), "app.txt"),
        ({"app.txt": LINES.replace("line 1\n", "mine\n")}, ("add", "-u"), "app.txt"),
        ({"old.txt": "still needed\n"}, (), "old.txt"),
        ({"new/deep.txt": "mine\n", ".git/info/exclude": "new\n"}, (), "new/deep.txt"),
        ({"new": "a file\n", ".git/info/exclude": "new\n"}, (), "new"),
        ({"new/deep.txt/inside": "mine\n", ".git/info/exclude": "new\n"}, (), "new/deep.txt"),
    ],
)
def test_a_conflict_changes_nothing(tmp_path, files, then, named):
    tip = with_work(tmp_path)
    write(tmp_path, files)
    if then:
        git(tmp_path, *then)
    before = everything(tmp_path)

    with pytest.raises(MergeConflict) as conflict:
        merge(tmp_path, tip)

    assert conflict.value.paths == [named]
    assert everything(tmp_path) == before


def test_a_file_may_become_a_folder(tmp_path):
    merge(tmp_path, with_work(tmp_path, {"old.txt/inside": "new\n"}))
    assert git(tmp_path, "status", "--short") == "" and (tmp_path / "old.txt/inside").exists()


def test_a_second_landing_adds_only_what_is_new(tmp_path):
    first = merge(tmp_path, with_work(tmp_path))
    git(tmp_path, "switch", "-qc", "again", "main~")
    again = commit(write(tmp_path, WORK | {"app.txt": LINES.replace("line 1\n", "better\n")}), "Again")
    git(tmp_path, "switch", "-q", "main")

    merge(tmp_path, again, merged_before=first)

    assert git(tmp_path, "log", "-1", "--format=%P") == first.commit
    assert git(tmp_path, "diff", "main", again) == ""


def test_the_agents_own_commits_on_the_branch_are_not_told_twice(tmp_path):
    commit(write(tmp_path, {"app.txt": "v0\n"}), "Start")
    dated = ("--date", "2020-01-01T00:00:00")
    git(tmp_path, "switch", "-qc", "work")
    commit(write(tmp_path, {"app.txt": "v1\n"}), "By the agent", *dated)
    tip = commit(write(tmp_path, {"app.txt": "v2\n"}), "The rest")
    git(tmp_path, "switch", "-q", "main")
    own = commit(write(tmp_path, {"app.txt": "v1\n", "notes.md": "notes\n"}), "By the agent", *dated)
    write(tmp_path, {"app.txt": "v2\n"})

    merge(tmp_path, tip, agents_head=own, in_the_folder={})

    assert git(tmp_path, "log", "--format=%s").split("\n") == ["Merge the work", "By the agent", "Start"]
    assert git(tmp_path, "status", "--short") == "" and (tmp_path / "notes.md").exists()


def test_a_write_that_fails_puts_everything_back(tmp_path):
    tip = with_work(tmp_path, WORK | {"z.big": "content\n"})
    write(tmp_path, {".git/info/attributes": "*.big filter=broken\n", "app.txt": LINES + "mine\n"})
    for name, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
        git(tmp_path, "config", f"filter.broken.{name}", value)
    head = git(tmp_path, "rev-parse", "HEAD")

    with pytest.raises(BadInput, match="could not be written"):
        merge(tmp_path, tip)

    assert (git(tmp_path, "rev-parse", "HEAD"), git(tmp_path, "status", "--short")) == (head, " M app.txt")
    assert (tmp_path / "app.txt").read_text() == LINES + "mine\n"


def test_another_gits_lock_and_a_detached_head_are_respected(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "_LOCK_SECONDS", 0)
    tip = with_work(tmp_path)
    lock = write(tmp_path, {".git/index.lock": "theirs"}) / ".git/index.lock"
    with pytest.raises(BadInput, match="another git"):
        merge(tmp_path, tip)
    os.unlink(lock)
    git(tmp_path, "switch", "-q", "--detach")
    with pytest.raises(BadInput, match="no branch"):
        merge(tmp_path, tip)


@pytest.mark.parametrize(("mark", "tag"), [("--skip-worktree", "S"), ("--assume-unchanged", "h")])
def test_a_mark_that_hides_a_local_edit_from_git_outlives_the_merge(tmp_path, mark, tag):
    tip = with_work(tmp_path)
    git(tmp_path, "update-index", mark, "app.txt")
    write(tmp_path, {"app.txt": LINES + "local password\n"})

    merge(tmp_path, tip)

    assert (tmp_path / "app.txt").read_text() == WORK["app.txt"] + "local password\n"
    assert (git(tmp_path, "ls-files", "-v", "app.txt"), git(tmp_path, "status", "-s")) == (
        f"{tag} app.txt",
        "",
    )
