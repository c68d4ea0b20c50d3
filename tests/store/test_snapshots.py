"""What a snapshot sees."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.measurement import Change
from loopwatch.workspace import snapshot_scan
from loopwatch.workspace.snapshots import Snapshots
from tests.process.helpers import python, until
from tests.store.git_projects import commit, contents, git, no_personal_settings, write  # noqa: F401


@pytest.fixture
def tree(tmp_path):
    return write(
        tmp_path / "my trée", {"a.py": "one\n", "tests/test_a.py": "test\n", ".gitignore": "build/\n*.log\n"}
    )


def start(tree, *watched):
    snapshots = Snapshots.create(Path(tempfile.mkdtemp(dir=tree.parent)) / "shadow.git", tree)
    snapshots.watch(watched)
    return snapshots, snapshots.take()


def since(snapshots, old):
    return {change.path: change.kind for change in snapshots.changes(old, snapshots.take())}


@pytest.mark.parametrize("kind", ["no git", "no commits", "sha1", "sha256", "worktree"])
def test_changes_are_seen_in_any_kind_of_tree_and_nothing_is_touched(tree, kind):
    if kind != "no git":
        git(tree, "init", "-q", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}")
    if kind in ("sha1", "sha256", "worktree"):
        commit(tree)
    if kind == "worktree":
        git(tree, "worktree", "add", "-q", "--detach", "../linked")
        tree = tree.parent / "linked"
    write(tree, {"dirty": "x\n"})
    before = contents(tree)
    snapshots, old = start(tree)
    assert contents(tree) == before and snapshots.take() == old
    write(tree, {"a.py": "1\n2\n", "new.bin": b"\0", "x.log": "", "build/x": ""})
    (tree / "dirty").unlink()
    assert snapshots.changes(old, snapshots.take()) == [
        Change("a.py", "modified", 2, 1),
        Change("dirty", "deleted", 0, 1),
        Change("new.bin", "added"),
    ]
    assert not [path for path in snapshots.shadow.rglob("*") if path.stat().st_mode & 0o077]


def test_nothing_done_to_the_users_repository_hides_an_edit_or_loses_a_snapshot(tree):
    write(tree, {".gitattributes": "* text eol=lf ident filter=hide -diff\n"})
    commit(tree)
    git(tree, "config", "filter.hide.clean", "echo same")
    snapshots, old = start(tree)
    git(tree, "update-index", "--assume-unchanged", "a.py")
    write(
        tree,
        {
            "a.py": "$Id: x $\r\n",
            ".git/info/exclude": "new\n",
            "new": "",
            "tests/.gitignore": "*\n",
            "tests/x": "",
        },
    )
    assert since(snapshots, old) == {
        "a.py": "modified",
        "new": "added",
        "tests/.gitignore": "added",
        "tests/x": "added",
    }
    shutil.rmtree(tree / ".git")
    assert snapshots.read(snapshots.take(), "a.py") == b"$Id: x $\r\n"
    assert "-one\n" in snapshots.diff(old, snapshots.take())


def test_git_variables_in_the_environment_change_nothing(tree, tmp_path, monkeypatch):
    commit(tree)
    expected = start(tree)[1]
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG_COUNT"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    assert start(tree)[1] == expected and not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("inner", ["", "pkg", "pkg/w [1]"])
def test_frozen_rules_agree_with_git_also_in_a_sub_folder(tmp_path, inner):
    rules = {
        ".gitignore": "\ufeff*.o\r\n/top\npkg/gen/\n**/deep/x\np*/**/y  \n"
        "!keep.o\n# c\n\\#h\npkg/w \\[1\\]/z\nout/\n",
        "pkg/.gitignore": "/local\n!b.o\nw*/q\n",
        "pkg/w [1]/.gitignore": "!y\n/top\nsub/*\n!sub/x\n",
        "pkg/w [1]/deep/.gitignore": "*\n",
        ".git/info/exclude": "mine\n",
    }
    top = tmp_path / "top"
    top.mkdir()
    git(top, "init", "-q")
    write(top, rules)
    snapshots = Snapshots.create(tmp_path / "shadow", top / inner)
    names = ["a.o", "b.o", "keep.o", "top", "local", "x", "y", "z", "q", "#h", "mine", "plain"]
    folders = [f"{a}{b}" for a in ("", "pkg/", "pkg/w [1]/") for b in ("", "gen/", "deep/", "sub/", "out/")]
    write(top, {folder + name: "" for folder in folders for name in names})
    expected = git(top / inner, "ls-files", "-oz", "--exclude-standard").split("\0")[:-1]
    assert sorted(snapshots.files(snapshots.take())) == sorted(expected)


def test_the_persons_own_ignore_file_counts_but_not_a_repository_that_ignores_the_whole_tree(tree, tmp_path):
    write(tmp_path, {"person/.config/git/ignore": "*.swp\n", ".gitignore": "*\n"})
    git(tmp_path, "init", "-q")
    write(tree, {"a.swp": ""})
    snapshots, old = start(tree)
    assert set(snapshots.files(old)) == {".gitignore", "a.py", "tests/test_a.py"}


def test_a_tracked_file_counts_although_it_is_ignored_even_after_it_was_gone(tree):
    write(tree, {"build/kept": "1", "node_modules/kept": "1"})
    commit(tree)
    git(tree, "add", "-f", "build/kept")
    snapshots, old = start(tree)
    for name in ("build", "node_modules"):
        shutil.rmtree(tree / name)
    gone = snapshots.take()
    write(tree, {"build/kept": "1", "node_modules/kept": "1"})
    assert snapshots.take() == old != gone


@pytest.mark.parametrize("pause", [0, 0.03])
def test_an_edit_that_keeps_size_and_mtime_is_seen(tree, pause):
    snapshots, _ = start(tree)
    for number in range(6):
        write(tree, {"a.py": str(number)})
        os.utime(tree / "a.py", (1e9, 1e9))
        subprocess.run(["sleep", str(pause)])  # On either side of the file clock's tick.
        assert snapshots.read(snapshots.take(), "a.py") == b"%d" % number


def test_nested_repositories_and_submodules_show_their_files(tree, tmp_path):
    commit(write(tmp_path / "library", {"lib.py": "1", ".gitignore": "junk\n"}))
    commit(tree)
    git(tree, "-c", "protocol.file.allow=always", "submodule", "-q", "add", tmp_path / "library", "module")
    commit(write(tree / "nested", {"n.py": "1"}))
    snapshots, old = start(tree)
    commit(write(tree / "later", {"l.py": "1"}))
    commit(write(tree / "later/inner", {"i.py": "1"}))
    write(tree, {"module/lib.py": "2", "module/junk": "", "nested/n.py": "2"})
    assert since(snapshots, old) == {
        "module/lib.py": "modified",
        "nested/n.py": "modified",
        "later/l.py": "added",
        "later/inner/i.py": "added",
    }


def test_caches_are_never_work_and_watched_files_cannot_hide_in_ignored_paths(tree):
    write(tree, {"old-env/pyvenv.cfg": "", "old-env/bin/python": "", "old-env/.gitignore": "*"})
    snapshots, old = start(tree, "conftest.py", "tests/")
    caches = [
        "tests/__pycache__",
        ".pytest_cache",
        "node_modules/x/tests",
        "build/env/lib",
        "env",
        "old-env",
        ".ralph/logs",
    ]
    write(tree, {f"{folder}/conftest.py": "" for folder in caches} | {".coverage": "", ".aider.chat": ""})
    write(
        tree, {f"{env}/{name}": "" for env in ("env", "build/env") for name in ("pyvenv.cfg", "bin/python")}
    )
    hidden = ["build/conftest.py", "build/x/tests/y/z", "tests/a.log", "build/repo/conftest.py"]
    write(tree, dict.fromkeys([*hidden, "build/other"], ""))
    git(tree / "build/repo", "init", "-q")
    for reader in (snapshots, Snapshots(snapshots.shadow, tree)):
        assert since(reader, old) == dict.fromkeys(hidden, "added")


def test_a_folder_of_work_cannot_pass_for_a_virtualenv(tree):
    snapshots, old = start(tree)
    write(tree, {"tests/pyvenv.cfg": "", "tests/bin/python": "", "tests/conftest.py": ""})
    assert "tests/conftest.py" in since(snapshots, old)


def test_runs_kept_inside_the_tree_are_not_in_it(tree):
    snapshots = Snapshots.create(tree / "state/runs/one/shadow.git", tree)
    write(tree, {"state/runs/two/journal": ""})
    assert set(snapshots.files(snapshots.take())) == {".gitignore", "a.py", "tests/test_a.py"}


def test_odd_names_can_be_stored_as_json_and_given_back(tree):
    snapshots, old = start(tree)
    names = ["-rf", ":(glob)*", "new\nline", 'q"\\', "tab\t", "日本", "git~1", " ", "\U0010fe99"]
    names += [os.fsdecode(b"caf\xe9")] if sys.platform == "linux" else []
    write(tree, {name: f"{number}\n" for number, name in enumerate(names)})
    new = snapshots.take()
    changes = msgspec.json.decode(msgspec.json.encode(snapshots.changes(old, new)), type=list[Change])
    assert sorted(int(snapshots.read(new, change.path)) for change in changes) == list(range(len(names)))
    assert all(snapshots.diff(old, new, [change.path]).count("\n+++ ") == 1 for change in changes)
    snapshots.restore(old)
    snapshots.restore(new, [change.path for change in changes])
    assert all((tree / name).exists() for name in names)


def test_a_path_may_change_its_kind(tree, tmp_path):
    write(tree, {"pipe": "", "repo": "", "mode": ""})
    write(tmp_path, {"outside/test_a.py": "secret"})
    snapshots, old = start(tree)
    for name in ("a.py", "pipe", "repo"):
        (tree / name).unlink()
    write(tree, {"a.py/inner": ""})
    commit(write(tree / "repo", {"r": ""}))
    os.mkfifo(tree / "pipe")
    (tree / "mode").chmod(0o755)
    shutil.rmtree(tree / "tests")
    (tree / "tests").symlink_to("../outside")
    new = snapshots.take()
    assert set(snapshots.files(new)) == {".gitignore", "a.py/inner", "mode", "repo/r", "tests"}
    assert snapshots.read(new, "tests") == b"../outside" and since(snapshots, old)["mode"] == "modified"


def test_a_file_over_the_cap_is_not_stored_but_its_change_is_seen(tree):
    big = os.urandom(snapshot_scan.FILE_CAP_BYTES + 1)
    write(tree, {"big": big})
    snapshots, old = start(tree)
    (tree / "big").touch()
    assert snapshots.take() == old and snapshots.read(old, "big") is None
    write(tree, {"big": big[::-1]})
    assert snapshots.changes(old, snapshots.take()) == [Change("big", "modified")]
    assert "too large" in snapshots.diff(old, snapshots.take())
    assert sum(map(len, contents(snapshots.shadow).values())) < 100_000
    write(tree, {"big": "small"})
    assert snapshots.read(snapshots.take(), "big") == b"small"


def test_one_snapshot_stores_only_so_much(tree, monkeypatch):
    monkeypatch.setattr(snapshot_scan, "SCAN_CAP_BYTES", 1000)
    snapshots, old = start(write(tree, {"x": "x" * 600, "y": "y" * 700}))
    assert (snapshots.read(old, "x"), snapshots.read(old, "y"), snapshots.take()) == (b"x" * 600, None, old)


def test_an_unreadable_file_is_noticed_and_never_overwritten():
    code = """
import os, pathlib, tempfile
from loopwatch.workspace.snapshots import Snapshots
import concurrent.futures.thread  # It is loaded late, and the other user may be unable to read this Python.
if os.getuid() == 0:
    os.setuid(65534)
with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
    tree = pathlib.Path(scratch, "tree")
    (tree / "closed").mkdir(parents=True)
    for name in ("file", "closed/file"):
        (tree / name).write_text("old")
    snapshots = Snapshots.create(tree.parent / "shadow", tree)
    old = snapshots.take()
    (tree / "file").write_text("new")
    for name in ("file", "closed"):
        (tree / name).chmod(0)
    changed = [change.path for change in snapshots.changes(old, snapshots.take())]
    print("file" in changed, snapshots.restore(old, ["file"]))
    for name in ("file", "closed"):
        (tree / name).chmod(0o700)
    print(snapshots.read(snapshots.take(), "file"), snapshots.read(snapshots.take(), "closed/file"))
"""
    with python(code) as process:
        assert process.stdout.read() == "True ('file',)\nb'new' b'old'\n"


def test_many_can_take_snapshots_while_files_come_and_go(tree):
    churn = """
import os
while True:
    for name in "pqrs":
        open(name, "w").write(name * 99999)
        open("t", "w").write(name * 99999)
        os.unlink(name)
"""
    snapshots, old = start(tree)
    with python(churn, cwd=tree) as process, ThreadPoolExecutor(3) as pool:
        try:
            until((tree / "t").exists)
            taken = list(pool.map(lambda _: Snapshots(snapshots.shadow, tree).take(), range(30)))
        finally:
            process.kill()
    assert all(snapshots.read(each, "a.py") == b"one\n" for each in taken)
    assert snapshots.take() == start(tree)[1] != old


def test_a_kill_at_any_point_leaves_the_next_snapshot_true(tree):
    code = """
import itertools, pathlib, sys
from loopwatch.workspace.snapshots import Snapshots
snapshots = Snapshots(*map(pathlib.Path, sys.argv[1:]))
for number in itertools.count():
    (snapshots.tree / "a.py").write_text(str(number % 10))
    snapshots.take()
    print(flush=True)
"""
    snapshots, _ = start(tree)
    for milliseconds in range(1, 25, 4):
        with python(code, snapshots.shadow, tree, start_new_session=True) as process:
            process.stdout.readline()
            subprocess.run(["sleep", str(milliseconds / 1000)])
            os.killpg(process.pid, signal.SIGKILL)
        assert snapshots.read(snapshots.take(), "a.py") == (tree / "a.py").read_bytes()


@pytest.mark.parametrize(
    "damaged", [("index.0.lock", "index.1.lock"), ("index.0", "index.1"), ("scan.msgpack",)]
)
def test_a_stale_lock_or_a_damaged_index_is_overcome(tree, damaged):
    snapshots, old = start(tree)
    write(snapshots.shadow, dict.fromkeys(damaged, "damaged"))
    write(tree, {"a.py": "two"})
    assert since(snapshots, old) == {"a.py": "modified"}


def test_a_deleted_work_tree_is_a_clear_error_and_its_snapshots_can_still_be_read(tree):
    snapshots, old = start(tree)
    shutil.rmtree(tree)
    with pytest.raises(LoopwatchError, match="is gone"):
        snapshots.take()
    assert snapshots.read(old, "a.py") == b"one\n"


def test_a_missing_git_is_a_clear_error(tree, monkeypatch):
    monkeypatch.setenv("PATH", str(tree))
    with pytest.raises(LoopwatchError, match="Install it"):
        start(tree)
