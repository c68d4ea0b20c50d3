"""`land --merge` keeps the person's files, index and branches, or changes nothing."""

import contextlib
import itertools
import os
import shutil

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.landing import move, targets
from loopwatch.landing.merging import Incoming, advance
from loopwatch.landing.repository import Repository
from loopwatch.landing.work import NotLanded
from tests.landing.killed import die_at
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
    with contextlib.closing(Repository(folder)) as repository:
        target = targets.for_merge(repository)
        return advance(repository, "refs/heads/main", target.commit, Incoming(tip, **facts))


def everything(folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return {path: content for path, content in files.items() if "objects" not in path.parts}


def test_what_was_staged_stays_staged_and_what_was_edited_stays_edited(tmp_path):
    tip = with_work(tmp_path)
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged"), "other.txt": "v1\n"})
    git(tmp_path, "add", "-u")
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged") + "edited\n", "mine.txt": "mine\n"})

    assert merge(tmp_path, tip).edited == ["app.txt"]

    assert git(tmp_path, "rev-parse", "main") == tip
    assert git(tmp_path, "status", "--short").split("\n") == ["MM app.txt", "M  other.txt", "?? mine.txt"]
    assert git(tmp_path, "show", ":app.txt") + "\n" == WORK["app.txt"].replace("line 6", "staged")
    assert (tmp_path / "app.txt").read_text() == WORK["app.txt"].replace("line 6", "staged") + "edited\n"


def test_work_that_lies_in_the_folder_is_committed_and_a_later_edit_of_it_stays(tmp_path):
    tip = with_work(tmp_path)
    (write(tmp_path, WORK | {"new/deep.txt": "newer\n"}) / "old.txt").unlink()

    merge(tmp_path, tip, in_this_folder=True, own_tree=git(tmp_path, "rev-parse", f"{tip}^{{tree}}"))

    assert git(tmp_path, "status", "--short") == " M new/deep.txt"
    assert (tmp_path / "new/deep.txt").read_text() == "newer\n"


@pytest.mark.parametrize(
    ("files", "then", "named"),
    [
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

    with pytest.raises(NotLanded) as conflict:
        merge(tmp_path, tip)

    assert conflict.value.refusal.why.endswith(f"changes to {named}.")
    assert everything(tmp_path) == before


RENAMED = {"lib/app.txt": WORK["app.txt"]}


def test_an_edit_follows_a_file_that_the_work_renamed_and_stays_staged_or_not(tmp_path):
    tip = with_work(tmp_path, RENAMED, gone=["app.txt"])
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged")})
    git(tmp_path, "add", "-u")
    write(tmp_path, {"app.txt": LINES.replace("line 6", "staged") + "edited\n"})

    assert merge(tmp_path, tip).edited == ["lib/app.txt"]

    staged = WORK["app.txt"].replace("line 6", "staged")
    assert git(tmp_path, "status", "--short") == "MM lib/app.txt"
    assert git(tmp_path, "show", ":lib/app.txt") + "\n" == staged
    assert (tmp_path / "lib/app.txt").read_text() == staged + "edited\n"


@pytest.mark.parametrize(
    "files",
    [
        {"app.txt": LINES.replace("line 1\n", "mine\n")},
        {"app.txt": LINES + "edited\n", "lib/app.txt": "another file of mine\n"},
    ],
)
def test_an_edit_that_cannot_follow_a_rename_changes_nothing(tmp_path, files):
    tip = with_work(tmp_path, RENAMED, gone=["app.txt"])
    before = everything(write(tmp_path, files))
    with pytest.raises(NotLanded, match=r"uncommitted changes to app\.txt"):
        merge(tmp_path, tip)
    assert everything(tmp_path) == before


def test_a_file_may_become_a_folder(tmp_path):
    merge(tmp_path, with_work(tmp_path, {"old.txt/inside": "new\n"}))
    assert git(tmp_path, "status", "--short") == "" and (tmp_path / "old.txt/inside").exists()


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
    monkeypatch.setattr(move, "LOCK_SECONDS", 0)
    tip = with_work(tmp_path)
    lock = write(tmp_path, {".git/index.lock": "theirs"}) / ".git/index.lock"
    with pytest.raises(BadInput, match="Another git"):
        merge(tmp_path, tip)
    assert lock.read_text() == "theirs"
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


def test_a_ref_that_cannot_move_puts_the_files_and_the_index_back(tmp_path):
    tip = with_work(tmp_path)
    write(tmp_path, {"app.txt": LINES + "mine\n", ".git/refs/heads/main.lock": ""})
    before = everything(tmp_path)
    with pytest.raises(BadInput, match="Nothing was changed"):
        merge(tmp_path, tip)
    assert everything(tmp_path) == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_kill_at_any_step_the_move_is_finished_or_undone(tmp_path):
    tip = with_work(tmp_path / "first", WORK | {"old.txt/inside": "new\n"})
    write(tmp_path / "first", {"app.txt": LINES + "mine\n"})

    def standing(folder):
        files = {str(path.relative_to(folder)): text for path, text in everything(folder).items()}
        ours = [name for name in files if "loopwatch" in name or name.endswith(".lock")]
        files = {name: text for name, text in files.items() if not name.startswith(".git/")}
        return files, ours, git(folder, "rev-parse", "main"), git(folder, "ls-files", "-s")

    before = standing(tmp_path / "first")
    merge(shutil.copytree(tmp_path / "first", tmp_path / "whole"), tip)
    after, seen = standing(tmp_path / "whole"), []
    for step in itertools.count():
        folder = shutil.copytree(tmp_path / "first", tmp_path / str(step))
        if (child := os.fork()) == 0:
            try:
                die_at(step, lambda event, arguments: "loopwatch-move" in repr(arguments))
                merge(folder, tip)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
        assert (folder / "app.txt").read_text().endswith("mine\n")
        move.recover(Repository(folder))
        seen.append([before, after].index(standing(folder)))
    assert seen == sorted(seen) and seen.count(0) > 10 and 1 in seen
