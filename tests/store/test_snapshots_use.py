"""What can be done with snapshots: compare, combine, and put back."""

import os
import shutil

import pytest

from loopwatch.workspace import snapshot_scan
from loopwatch.workspace.snapshots import Snapshots
from tests.store.git_projects import commit, contents, git, no_personal_settings, write  # noqa: F401

LINES = "".join(f"{number}\n" for number in range(10))


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path / "tree", {"a": LINES, "docs/x/notes": "n", "docs/b": "b", ".gitignore": "*.env\n"})


@pytest.fixture
def snapshots(tree, tmp_path):
    return Snapshots.create(tmp_path / "a:b" / "shadow", tree)


def after(snapshots, files):
    write(snapshots.tree, files)
    return snapshots.take()


def test_a_fingerprint_names_the_content_less_the_notes(snapshots):
    less = ["docs/x/notes", "new/STATE.md", "../outside"]
    old = snapshots.take()
    assert snapshots.fingerprint(old, after(snapshots, {"docs/x/notes": "2", "new/STATE.md": ""}), less) == ""
    first = after(snapshots, {"docs/b": "2"})
    other = after(snapshots, {"docs/b": "3"})
    shutil.rmtree(snapshots.tree / "new")
    again = after(snapshots, {"docs/b": "2", "docs/x/notes": "3"})
    prints = [snapshots.fingerprint(*pair, less) for pair in ((old, first), (other, again), (old, other))]
    assert prints[0] == prints[1] != prints[2] and all(prints)


def test_diff_graft_and_export_take_files_or_folders(snapshots, tmp_path):
    old = snapshots.take()
    (snapshots.tree / "docs/b").unlink()
    new = after(snapshots, {"a": "A\n", "docs/x/notes": "N\n", "docs2": ""})
    assert snapshots.diff(old, new, ["docs/"], ["docs/b"]).count("diff --git") == 1
    assert snapshots.diff(old, new, ["absent"]) == snapshots.diff(old, old) == ""
    grafted = snapshots.graft(old, new, ["docs", "absent"])
    assert [change.path for change in snapshots.changes(grafted, new)] == ["a", "docs2"]
    assert snapshots.graft(old, new, []) == old
    snapshots.export(old, ["docs/x", "absent"], tmp_path / "out")
    assert contents(tmp_path / "out") == {tmp_path / "out/docs/x/notes": b"n"}
    assert [snapshots.read(old, path) for path in ("docs", "absent", "../a", "./docs/b")] == [
        None,
        None,
        None,
        b"b",
    ]


def test_restore_puts_back_every_kind_of_file_and_can_be_undone(tree, snapshots):
    commit(tree)
    (tree / "link").symlink_to("a")
    (tree / "docs/b").chmod(0o755)
    old, repository = snapshots.take(), contents(tree / ".git")
    for name in ("link", "a"):
        (tree / name).unlink()
    shutil.rmtree(tree / "docs")
    new = after(
        snapshots,
        {"link": "file", "a/b/c": "", "a/__pycache__/c.pyc": "", "docs": "", "n/e/w": "", "my.env": "key"},
    )
    assert snapshots.restore(old) == ()
    assert snapshots.take() == old and not (tree / "n").exists()
    assert os.readlink(tree / "link") == "a" and os.access(tree / "docs/b", os.X_OK)
    assert (tree / "my.env").read_text() == "key" and contents(tree / ".git") == repository
    snapshots.restore(new)
    assert snapshots.take() == new


def test_restore_keeps_to_the_paths_it_is_given_and_to_a_files_permissions(tree, snapshots):
    (tree / "docs/b").chmod(0o600)
    old = snapshots.take()
    new = after(snapshots, {"a": "2", "docs/b": "2", "docs/x/notes": "2"})
    snapshots.restore(old, [])
    snapshots.restore(old, ["docs"], less=["docs/x/notes"])
    assert [change.path for change in snapshots.changes(new, snapshots.take())] == ["docs/b"]
    assert (tree / "docs/b").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("paths", [None, ["a", "docs/b"]])
def test_restore_never_writes_through_a_link(tree, snapshots, tmp_path, paths):
    outside = write(tmp_path / "outside", {"b": "theirs", "a": "theirs"})
    old = snapshots.take()
    shutil.rmtree(tree / "docs")
    (tree / "docs").symlink_to(outside)
    (tree / "a").unlink()
    os.link(outside / "a", tree / "a")
    snapshots.restore(old, paths)
    assert set(contents(outside).values()) == {b"theirs"}
    assert ((tree / "docs/b").read_text(), (tree / "a").read_text()) == ("b", LINES)


def test_restore_never_destroys_what_no_snapshot_holds(tree, snapshots, monkeypatch):
    monkeypatch.setattr(snapshot_scan, "FILE_CAP_BYTES", 50)
    old = after(snapshots, {"big": "1" * 99, "shrinks": "1" * 99, "grows": "1"})
    (tree / "a").unlink()
    shutil.rmtree(tree / "docs/x")
    write(tree, {"big": "2" * 99, "shrinks": "2", "grows": "2" * 99, "docs/x": "2" * 99, "a/my.env": "key"})
    before = contents(tree)
    assert snapshots.restore(old) == ("a", "big", "docs/x", "docs/x/notes", "grows", "shrinks")
    assert contents(tree) == before


def test_restore_spares_an_ignored_file_from_before_it_was_watched(tree, snapshots):
    old = after(snapshots, {"my.env": "key"})
    snapshots.watch(["*.env"])
    write(tree, {"planted.env": ""})
    snapshots.watch(["more"])
    assert snapshots.restore(old) == ("my.env",)
    assert sorted(path.name for path in tree.glob("*.env")) == ["my.env"]


def test_an_adopted_snapshot_outlives_the_run_that_took_it(snapshots, tmp_path):
    snapshot = snapshots.take()
    other = Snapshots.create(tmp_path / "other", write(tmp_path / "tree2", {"z": ""}))
    other.adopt(snapshots, snapshot)
    shutil.rmtree(snapshots.shadow)
    other.restore(snapshot)
    assert other.take() == snapshot


def test_a_merge_joins_what_fits_and_names_what_does_not(tree, snapshots):
    base = after(snapshots, {"clash": "0\n", "binary": b"\0", "gone": "0"})
    (tree / "gone").unlink()
    ours = after(
        snapshots, {"a": "top\n" + LINES, "clash": "ours\n", "binary": b"\0o", "kind": "", "same": "s"}
    )
    snapshots.restore(base)
    (tree / "docs/b").unlink()
    theirs = after(
        snapshots,
        {"a": LINES + "end\n", "clash": "theirs\n", "binary": b"\0t", "kind/x": "", "same": "s", "gone": "1"},
    )
    merged = snapshots.merge(base, ours, theirs)
    assert merged.conflicts == ("binary", "clash", "gone", "kind/x")
    assert {
        path: snapshots.read(merged.snapshot, path) for path in ("a", "clash", "binary", "gone", "docs/b")
    } == {
        "a": f"top\n{LINES}end\n".encode(),
        "clash": b"<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n",
        "binary": b"\0o",
        "gone": b"1",
        "docs/b": None,
    }


def test_a_large_tree_gets_a_copy_of_its_committed_objects_and_the_same_snapshot(tmp_path):
    files = {f"part{number % 7}/file{number}": f"line {number}\n" for number in range(300)}
    tree = write(tmp_path / "a:b" / "tree", {**files, "gone": "only in the commit"})
    git(tree, "init", "-q")
    commit(tree)
    (tree / "gone").unlink()
    write(tree, {"part0/file0": "LINE 0\n", "part1/file1": "longer than it was\n", "new": "new"})
    repository = {path: path.stat().st_mtime_ns for path in (tree / ".git").rglob("*")}
    snapshots = Snapshots.create(tmp_path / "shadow", tree)
    snapshot = snapshots.take()
    assert {path: path.stat().st_mtime_ns for path in (tree / ".git").rglob("*")} == repository
    assert len(list(snapshots.shadow.glob("objects/??/*"))) == 6  # Three files, and their folders.
    assert not snapshots.objects.sizes([git(tree, "rev-parse", "HEAD:gone").strip()])

    shutil.rmtree(tree / ".git")
    assert Snapshots.create(tmp_path / "plain", tree).take() == snapshot
    snapshots.export(snapshot, ["."], tmp_path / "out")
    assert sorted(contents(tmp_path / "out").values()) == sorted(contents(tree).values())


def test_a_repository_that_lacks_objects_costs_only_the_head_start(tmp_path):
    tree = write(tmp_path / "tree", {f"part/file{number}": f"line {number}\n" for number in range(300)})
    git(tree, "init", "-q")
    commit(tree)
    for name in ("HEAD:part/file7", "HEAD:part"):
        lost = git(tree, "rev-parse", name).strip()
        (tree / ".git/objects" / lost[:2] / lost[2:]).unlink()
        snapshots = Snapshots.create(tmp_path / lost, tree)
        assert snapshots.read(snapshots.take(), "part/file7") == b"line 7\n"


@pytest.mark.parametrize("pattern", ["/docs/x/old.env", "/docs", "old.env", "/docs/*/old.env"])
def test_a_file_that_was_there_before_it_was_watched_survives_a_restore(snapshots, pattern):
    before = after(snapshots, {"docs/x/old.env": "mine"})
    snapshots.watch([pattern, "/absent/STATE.md"])
    assert "docs/x/old.env" in snapshots.files(snapshots.take())
    assert snapshots.restore(before) == ("docs/x/old.env",)
    assert (snapshots.tree / "docs/x/old.env").read_text() == "mine"
