import os
import tempfile

import pytest

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.landing.branches import build_branch, commit_paths, head
from loopwatch.landing.commits import BranchMaterial, CommitStep
from loopwatch.workspace import scan
from loopwatch.workspace.snapshots import Snapshots
from tests.store.git_projects import commit, contents, git, no_personal_settings, write  # noqa: F401

LINES = "".join(f"{number}\n" for number in range(10))
BRANCH = "loopwatch/work"


@pytest.fixture(params=["sha1", "sha256"])
def top(tmp_path, request):
    top = write(tmp_path / "top", {"a": LINES, "b": "b\n", "pkg/c": "c\n", ".gitignore": "*.env\n"})
    git(top, "init", "-qb", "main", f"--object-format={request.param}")
    commit(top, "Base")
    return top


class Run:
    def __init__(self, tree, shadow):
        self.tree, self.base, self.steps = tree, head(tree), []
        self.snapshots = Snapshots.create(shadow, tree)
        self.snapshots.watch(["*.env"])
        self.baseline = self.snapshots.take()

    def step(self, message, files):
        write(self.tree, files)
        self.steps.append(CommitStep(self.snapshots.take(), message, head(self.tree)))

    def land(self, name=BRANCH, include=()):
        personal = self.snapshots.files(self.baseline).keys() - self.snapshots.tracked()
        work = BranchMaterial(self.base, self.baseline, self.steps, ["STATE.md"], personal, include=include)
        return build_branch(self.tree, self.snapshots, name, work)


def left_out(landed):
    return {each.path: each.why for each in landed.left_out}


@pytest.fixture
def start(tmp_path):
    return lambda tree: Run(tree, tmp_path / "shadow")


def story(top, tip=BRANCH):
    """Each commit's author, subject and files, the oldest first, less the first of all."""
    commits = git(top, "rev-list", "--reverse", tip).split()[1:]
    return [git(top, "show", "--name-only", "--format=%an: %s", each).split("\n\n") for each in commits]


def test_a_branch_has_the_work_alone_and_the_persons_things_are_untouched(top, start):
    write(top, {"a": "mine\n" + LINES, "b": "staged\n", "scratch": "mine"})
    git(top, "add", "b")
    run = start(top)
    run.step("One", {"a": f"mine\n{LINES}agent\n", "STATE.md": "notes", "key.env": "secret"})
    (top / "pkg/c").unlink()
    run.step("Two", {"new": "n"})
    before = contents(top)
    landed = run.land()
    assert story(top) == [["loopwatch: One", "a"], ["loopwatch: Two", "new\npkg/c"]]
    assert git(top, "show", f"{BRANCH}:a") == f"{LINES}agent"
    assert (landed.commits, landed.entangled) == (2, ())
    assert left_out(landed) == {
        "a": "uncommitted",
        "b": "uncommitted",
        "key.env": "ignored",
        "scratch": "personal",
    }
    assert before.items() <= contents(top).items()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a second disk")
def test_the_temporary_folder_may_be_on_another_disk(top, start, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    run = start(top)
    run.step("One", {"new": "n"})
    run.land()
    assert git(top, "show", f"{BRANCH}:new") == "n"


def test_the_agents_commits_are_kept_without_what_they_swept_up(top, start):
    write(top, {"a": "mine\n" + LINES, "scratch": "mine"})
    run = start(top)
    write(top, {"a": f"mine\n{LINES}agent\n", "STATE.md": "notes", "temporary": ""})
    commit(top, "Fix a\n\nBecause.", "--author=Agent <agent@example.com>")
    (top / "temporary").unlink()
    run.step("One", {"b": "uncommitted\n"})
    write(top, {"pkg/c": "later\n"})
    git(top, "commit", "-qm", "Fix c", "pkg/c")
    run.step("Two", {})
    run.land()
    assert story(top) == [
        ["Agent: Fix a", "a\ntemporary"],
        ["loopwatch: One", "b\ntemporary"],
        ["Person: Fix c", "pkg/c"],
        ["loopwatch: Two"],
    ]
    assert "mine" not in git(top, "log", "-p", BRANCH) and "Because." in git(top, "log", BRANCH)


def test_a_commit_that_needs_no_change_keeps_its_id(top, start):
    run = start(top)
    own = commit(write(top, {"b": "2"}))
    run.step("One", {})
    assert git(top, "rev-parse", f"{run.land().commit}^") == own


def test_edits_that_cannot_be_told_apart_are_reported_and_the_work_is_whole(top, start):
    write(top, {"b": "mine\n", "scratch": "mine\n"})
    run = start(top)
    run.step("One", {"b": "mine, improved\n", "scratch": "mine\nmore\n"})
    assert run.land().entangled == ("b",)
    assert git(top, "show", f"{BRANCH}:b") == "mine, improved"


def test_a_file_of_the_persons_is_landed_under_no_name_unless_they_ask(top, start):
    write(top, {"edited": "one\n", "moved": "two\n", "still": "three\n"})
    run = start(top)
    (top / "moved").rename(top / "pkg/moved")
    commit(write(top, {"edited": "one\nmore\n"}))
    run.step("One", {"b": "2"})
    assert left_out(run.land()) == dict.fromkeys(["edited", "pkg/moved", "still"], "personal")
    assert git(top, "log", "--format=", "--name-only", f"{run.base}..{BRANCH}").split() == ["b"]
    assert left_out(run.land(include=["edited", "still"])) == {"pkg/moved": "personal"}
    assert git(top, "show", f"{BRANCH}:edited", f"{BRANCH}:still").split() == ["one", "more", "three"]


def test_what_the_last_tree_ignores_is_in_no_commit(top, start):
    run = start(top)
    commit(write(top, {"keys/prod": "secret"}))
    run.step("One", {"dist/bundle.js": "built"})
    run.step("Two", {".gitignore": "keys/\ndist/\n"})
    git(top, "checkout", "-q", "--", ".gitignore")
    assert left_out(run.land()) == {"dist/bundle.js": "ignored", "keys/prod": "ignored"}
    assert git(top, "log", "--format=", "--name-only", f"{run.base}..{BRANCH}").split() == [".gitignore"]


def test_the_agents_commit_messages_are_masked(top, start):
    run = start(top)
    commit(write(top, {"b": "2"}), "Use sk-live-4eC39HqLyjWD")
    run.step("One", {})
    run.land()
    assert story(top)[0] == ["Person: Use [masked]", "b"]


def test_many_files_land_whole_through_a_filter_and_around_it(top, start):
    git(top, "config", "filter.loud.clean", "tr a-z A-Z")
    run = start(top)
    files = {f"many/{number}": f"file {number}" for number in range(150)}
    run.step("One", {**files, ".gitattributes": "*.up filter=loud\n", 'odd\n"name.up': "quiet"})
    run.land()
    assert git(top, "show", f"{BRANCH}:many/149") == "file 149"
    assert git(top, "show", f'{BRANCH}:odd\n"name.up') == "QUIET"
    git(top, "fsck", "--connectivity-only", "--no-dangling")


def test_a_sub_folder_lands_in_its_place_through_the_repositorys_line_ends(top, start):
    commit(write(top, {".gitattributes": "* text eol=crlf\n", "pkg/c": "c\r\n"}))
    run = start(top / "pkg")
    run.step("One", {"c": "c\r\nd\r\n", "STATE.md": "", "../b": "outside"})
    assert run.land().entangled == ()
    assert (
        story(top)[-1] == ["loopwatch: One", "pkg/c"]
        and git(top, "cat-file", "blob", f"{BRANCH}:pkg/c") == "c\nd"
    )


def test_what_cannot_be_landed_is_named(top, start, monkeypatch):
    monkeypatch.setattr(scan, "FILE_CAP_BYTES", 50)
    git(top, "clone", "-q", ".", "module")
    commit(top)
    run = start(top)
    run.step("One", {"big": "x" * 99, "module/m": "2", "b": "2"})
    assert left_out(run.land()) == {"big": "large", "module/m": "nested"}
    assert story(top)[-1] == ["loopwatch: One", "b"]


def test_a_repository_with_no_commits_can_be_landed_in(tmp_path, start):
    top = write(tmp_path / "top", {"mine": ""})
    assert head(top) is None
    git(top, "init", "-q")
    run = start(top)
    run.step("One", {"new": ""})
    run.land()
    assert (git(top, "ls-tree", "--name-only", BRANCH), head(top)) == ("new", None)


def test_a_branch_is_overwritten_only_if_it_is_as_we_left_it(top, start):
    run = start(top)
    run.step("One", {"b": "1"})
    assert run.land() == run.land()
    run.step("Two", {"b": "2"})
    assert run.land().commit == git(top, "rev-parse", BRANCH)
    theirs = git(top, "commit-tree", "-m", "Review", "-p", BRANCH, "main^{tree}")
    git(top, "branch", "-f", BRANCH, theirs)
    for name in (BRANCH, "main", "loopwatch", "a..b", "-f"):
        with pytest.raises(BadInput, match="another"):
            run.land(name)
    assert git(top, "rev-parse", BRANCH, "main").split() == [theirs, run.base]


def test_a_branch_that_is_checked_out_is_not_moved(top, start):
    run = start(top)
    run.step("One", {"b": "1"})
    git(top, "worktree", "add", "-q", "../review", run.land().branch)
    run.step("Two", {"b": "2"})
    with pytest.raises(BadInput, match="checked out"):
        run.land()


def test_only_the_named_paths_are_committed_and_what_was_staged_stays_staged(top):
    git(top, "config", "user.name", "Set")
    git(top, "config", "user.email", "set@example.com")
    write(top, {"b": "staged\n", "a": "staged\n" + LINES})
    git(top, "add", "a", "b")
    for hook in ("pre-commit", "reference-transaction"):
        write(top, {f".git/hooks/{hook}": "#!/bin/sh\nexit 1\n"})
        (top / ".git/hooks" / hook).chmod(0o755)
    write(top, {"a": LINES + "agent\n", "pkg/:new": "", "pkg/key.env": "", "other": ""})
    (top / "pkg/c").unlink()
    paths = [":new", "c", "key.env", "absent", "../a"]
    assert commit_paths(top / "pkg", paths, "Lap 1") == head(top)
    assert story(top, "main") == [["Set: Lap 1", "a\npkg/:new\npkg/c"]]
    assert git(top, "status", "--short").splitlines() == ["MM a", "M  b", "?? other"]
    assert git(top, "show", ":a") == f"staged\n{LINES}agent"
    assert commit_paths(top / "pkg", paths, "Lap 2") is None


def test_a_first_commit_needs_no_identity(tmp_path):
    top = write(tmp_path / "top", {"a": ""})
    with pytest.raises(BadInput, match="git init"):
        commit_paths(top, ["a"], "Lap 1")
    git(top, "init", "-q")
    assert commit_paths(top, ["a"], "Lap 1") == git(top, "rev-parse", "HEAD")
    assert git(top, "status", "--short") == ""


def test_nothing_is_committed_in_the_middle_of_a_merge(top):
    write(top, {"b": "2", ".git/MERGE_HEAD": head(top)})
    with pytest.raises(LoopwatchError, match="under way"):
        commit_paths(top, ["b"], "Lap 1")
