"""A worktree is the whole project, points at itself, and leaves the original alone."""

import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.workspace import worktrees
from loopwatch.workspace.copying import copy_installed, copy_tree
from loopwatch.workspace.repointing import Repointer
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.worktrees import copy_commits, make_worktree, remove_worktree, worktree_of
from tests.store.git_projects import commit, contents, git, no_personal_settings, write  # noqa: F401
from tests.support.project import needs

FILE_PROTOCOL = ("-c", "protocol.file.allow=always")


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_HOME", str(tmp_path / "state"))


@pytest.fixture
def top(tmp_path):
    top = write(tmp_path / "top", {"pkg/a": "committed", ".gitignore": ".env\nnode_modules\ndata/\n*.pid\n"})
    commit(top)
    return top


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs/one"


def test_a_slow_copy_of_tracked_files_shows_progress(top, path, monkeypatch, capsys):
    heard = []
    make_worktree(top, path, progress=lambda copied, total: heard.append(total))
    assert any(heard)  # Nothing here is ignored.

    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    worktrees.begin_worktree(top, path.with_name("quick"))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(worktrees, "QUIET_SECONDS", 0)
    worktrees.begin_worktree(top, path.with_name("slow"))
    assert "Copying the project to its worktree: 0 of" in capsys.readouterr().err


def test_a_worktree_has_the_files_as_they_are_and_a_repository_of_its_own(top, path):
    write(top, {"pkg/a": "stashed"})
    git(top, "stash")
    write(top, {"pkg/a": "dirty", "new": "", ".env": f"DB={top}/db\nOLD={top}-old", "server.pid": "7"})
    git(top, "worktree", "add", "-q", "--detach", ".claude/worktrees/other")
    before = contents(top)
    worktree = make_worktree(top / "pkg", path)

    assert worktree_of(path / "pkg").tree == worktree.tree == path / "pkg"
    assert git(path, "status", "--short").splitlines() == [" M pkg/a", "?? new"]
    assert (path / ".env").read_text() == f"DB={path}/db\nOLD={top}-old"
    assert not (path / "server.pid").exists()
    assert git(path, "stash", "list") == git(path, "branch", "--show-current") == ""
    assert len(git(path, "worktree", "list").splitlines()) == 1

    made = commit(path)
    git(path, "branch", "-D", "main")
    git(path, "gc", "-q", "--prune=now")
    assert contents(top) == before
    copy_commits(path, top, made, "1" * 40)
    for _ in range(2):
        remove_worktree(path)
    assert os.listdir(path.parent) == [] and git(top, "show", f"{made}:pkg/a") == "dirty"


def test_a_worktree_needs_a_repository_a_commit_and_a_free_place(tmp_path, path):
    top = write(tmp_path / "top", {"pkg/a": ""})
    with pytest.raises(BadInput, match="git init"):
        make_worktree(top, path)
    git(top, "init", "-q")
    with pytest.raises(BadInput, match="no commits"):
        make_worktree(top, path)
    commit(top)
    with pytest.raises(BadInput, match="in the way"):
        make_worktree(top, top / "pkg")
    with pytest.raises(LoopwatchError, match="left alone"):
        remove_worktree(top)


def test_links_keep_their_meaning_and_are_no_change(top, path):
    write(top, {"../beside/x": "", "node_modules/.bin/tool": ""})
    links = {"absolute": top / "pkg", "relative": "pkg", "out": "../beside", "round": "../top/pkg"}
    for name, aim in links.items():
        (top / name).symlink_to(aim)
    commit(top)
    (top / "node_modules/pkg").symlink_to(top / "pkg")
    make_worktree(top, path)
    for name in ("absolute", "relative", "round", "node_modules/pkg"):
        assert (path / name).resolve() == path / "pkg"
    assert (path / "out").resolve() == top.parent / "beside"
    assert git(path, "status", "--short") == ""


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("#!/my/the shop/.venv/bin/python", "#!/copy/.venv/bin/python"),
        ("-I/my/the\\ shop/include", "-I/copy/include"),
        ('"file:///my/the%20shop"', '"file:///copy"'),
        ('"\\/my\\/the shop\\/a"', '"\\/copy\\/a"'),
        ("/usr/bin:/my/the shop/bin", "/usr/bin:/copy/bin"),
        ("/my/the shop-2 /my/the shop.bak /not/my/the shop /my/the shopping", None),
    ],
)
def test_a_path_is_repointed_however_it_is_written(text, moved):
    assert Repointer([Path("/my/the shop")], Path("/copy")).text(text) == (moved or text)


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_is_the_same_to_the_byte_the_mode_and_the_time(top, path, seed):
    chance = random.Random(seed)
    names = ["a", "é b", "new\nline", os.fsdecode(b"\xff"), "data", "node_modules", "-x"]
    for number in range(40):
        name = "/".join(chance.choices(names, k=chance.randint(1, 3))) + f".{number}"
        size = chance.choice([0, 1, 5000, 5_000_000 if number == 0 else 70_000])
        write(top, {name: b"\0" + bytes(top) + chance.randbytes(size)})
        (top / name).chmod(chance.choice([0o600, 0o644, 0o755, 0o444]))
    os.mkfifo(top / "pipe")
    copy_tree(top, path, Repointer([top], path))

    def facts(folder):
        files = [file for file in folder.rglob("*") if file.is_file() and ".git" not in file.parts]
        return {
            file.relative_to(folder): (file.read_bytes(), file.stat().st_mode, file.stat().st_mtime_ns)
            for file in files
        }

    assert facts(path) == facts(top)


def test_setup_gets_what_it_does_not_make_and_what_is_always_included(top, path):
    files = ["node_modules/a/x", "node_modules/.licence", "venv/pyvenv.cfg", "venv/bin/python", "data/rows"]
    write(top, {**dict.fromkeys(files, ""), ".worktreeinclude": "node_modules/.licence\n"})
    worktree = make_worktree(top, path, leave_installed=True)
    assert [name for name in files if (path / name).exists()] == ["node_modules/.licence", "data/rows"]
    assert "node_modules, venv" in worktree.notes[0]

    shell = {"PATH": f"{top}/venv/bin:/bin", "VIRTUAL_ENV": f"{top}/venv"}
    env = worktree.environment(shell)
    assert (env["PATH"], env["VIRTUAL_ENV"]) == (f"{path}/venv/bin:{top}/venv/bin:/bin", f"{top}/venv")
    (path / "venv").mkdir()
    assert worktree.environment(shell)["VIRTUAL_ENV"] == f"{path}/venv"


def test_past_the_limit_the_largest_is_left_and_named_but_not_the_plan(top, path, monkeypatch):
    monkeypatch.setattr(worktrees, "MOST_IGNORED_BYTES", 1000)
    monkeypatch.setattr("loopwatch.process.system.reflink", lambda source, target: False)
    write(top, {"data/rows": "x" * 2000, "data/plan.md": f"- [ ] Mend {top}/a", ".env": "A=1"})
    seen = []
    worktree = make_worktree(top, path, always=["data/plan.md"], progress=lambda *counts: seen.append(counts))
    assert (path / ".env").exists() and not (path / "data/rows").exists()
    assert (path / "data/plan.md").read_text() == f"- [ ] Mend {top}/a"
    assert "lacks data (2." in worktree.notes[0] and (0, 1) in seen


@pytest.mark.parametrize("linked", [False, True])
def test_submodules_are_whole_and_their_own(top, path, tmp_path, linked):
    commit(write(tmp_path / "lib", {"rate": "4", ".gitignore": "local\n"}))
    git(top, *FILE_PROTOCOL, "submodule", "-q", "add", tmp_path / "lib", "vendor/lib")
    commit(top)
    source = top
    if linked:
        git(top, "worktree", "add", "-qb", "side", source := tmp_path / "linked")
        commit(source)
        git(source, *FILE_PROTOCOL, "submodule", "-q", "update", "--init")
    write(source, {"vendor/lib/local": str(source)})
    before = contents(top)
    make_worktree(source, path)
    assert git(path, "rev-parse", "HEAD") == git(source, "rev-parse", "HEAD")
    git(path, "submodule", "update", "--init", "--recursive")
    assert git(path, "status", "--short") == "" and (path / "vendor/lib/local").read_text() == str(path)
    assert git(path / "vendor/lib", "rev-parse", "--show-toplevel") == str(path / "vendor/lib")
    commit(write(path / "vendor/lib", {"rate": "5"}))
    assert contents(top) == before


def test_settings_that_depend_on_the_folder_still_hold(top, path, tmp_path):
    work = write(tmp_path / "person", {"work.ini": "[user]\nemail = me@work.example\nname = Work\n"})
    write(work, {".gitconfig": f'[includeIf "gitdir:{top}/"]\npath = work.ini\n'})
    git(top, "config", "user.name", "Own")
    git(top, "config", "core.hooksPath", top / "hooks")
    git(top, "remote", "add", "origin", "../remote.git")
    make_worktree(top, path)
    keys = ("user.email", "user.name", "core.hooksPath", "remote.origin.url")
    values = [subprocess.check_output(["git", "config", key], cwd=path, text=True).strip() for key in keys]
    assert values == ["me@work.example", "Own", str(path / "hooks"), str(tmp_path / "remote.git")]


def test_of_a_home_that_is_a_repository_only_the_project_is_copied(tmp_path, path):
    home = write(tmp_path / "person", {".bashrc": "", "shop/a": ""})
    commit(home)
    write(home, {".ssh/key": "", "shop/new": ""})
    env = make_worktree(home / "shop", path).environment({"HOME": str(home), "DATA": f"{home}/shop/a"})
    assert sorted(os.listdir(path)) == [".bashrc", ".git", "shop"] and (path / "shop/new").exists()
    assert (env["HOME"], env["DATA"]) == (str(home), f"{path}/shop/a")


@needs("git-crypt")
@needs("git-lfs")
def test_git_crypt_and_lfs_work_as_in_the_original(top, path):
    git(top, "crypt", "init")
    git(top, "lfs", "install", "--local")
    rules = "secret filter=git-crypt diff=git-crypt\n*.bin filter=lfs diff=lfs merge=lfs -text\n"
    first = commit(write(top, {".gitattributes": rules, "secret": "plain", "model.bin": "weights"}))
    worktree = make_worktree(top, path)
    assert git(path, "status", "--short") == ""

    made = commit(write(path, {"secret": "plainer", "model.bin": "better"}))
    assert "plain" not in git(path, "cat-file", "blob", "HEAD:secret")
    assert "oid sha256" in git(path, "cat-file", "blob", "HEAD:model.bin")
    worktree.check_out(first)
    assert [(path / name).read_text() for name in ("secret", "model.bin")] == ["plain", "weights"]

    copy_commits(path, top, made)
    remove_worktree(path)
    git(top, "merge", "-q", made)
    assert [(top / name).read_text() for name in ("secret", "model.bin")] == ["plainer", "better"]


def test_it_is_set_to_a_commit_or_a_snapshot_and_keeps_what_is_installed(top, path, tmp_path):
    write(top, {"mine": "", "pkg/a": "dirty", ".env": "", "venv/pyvenv.cfg": "", "venv/bin/python": ""})
    snapshots = Snapshots.create(tmp_path / "shadow", top)
    worktree = make_worktree(top, path)
    git(top, "commit", "-qam", "Later")
    later = git(top, "rev-parse", "HEAD")
    worktree.check_out(later)
    assert sorted(os.listdir(path)) == [".env", ".git", ".gitignore", "pkg", "venv"]

    write(path, {"half-done": ""})
    write(top, {"pkg/a": "newest"})
    snapshots.for_copy(tmp_path / "copy", path).restore(snapshots.take())
    worktree.move_head(git(top, "rev-parse", "HEAD^"))
    assert git(path, "status", "--short").splitlines() == [" M pkg/a", "?? mine", "?? venv/"]
    assert (path / "pkg/a").read_text() == "newest" and (path / ".env").exists()


def test_a_neighbour_that_the_project_names_is_found_and_outlives_the_worktree(top, path):
    write(top.parent, {"lib/x": "1", "tools/x": "2", "data/x": "3", "other/x": "4"})
    write(top, {".env": "DATA=../data\n"})
    write(top, {"pkg/go.mod": f"replace lib => ../../lib\n../../{top.name}/pkg\n"})
    worktree = make_worktree(top, path, commands=["../tools/x"])
    second = make_worktree(worktree.top, path.with_name("second"))
    for copy in (worktree.top, second.top):
        assert [(copy / f"../{name}/x").read_text() for name in ("lib", "tools", "data")] == list("123")
        assert (copy / ".." / top.name).resolve() == copy and not (copy / "../other").exists()
    for place in (path, path.with_name("second")):
        remove_worktree(place)
    assert os.listdir(path.parent) == [] and (top.parent / "lib/x").exists()


def test_packages_that_were_installed_since_are_handed_on(top, path):
    write(top, {"node_modules/old/x": "1"})
    make_worktree(top, path)
    write(path, {"node_modules/new/x": str(path), "node_modules/old/x": "22", "data/output": ""})
    copy_installed(path, top)
    assert [(top / f"node_modules/{name}/x").read_text() for name in ("new", "old")] == [str(top), "22"]
    assert not (top / "data").exists()


def test_each_live_worktree_has_a_slot_and_ten_free_ports(top, tmp_path):
    first, second, third = (make_worktree(top, tmp_path / "runs" / name) for name in "abc")
    envs = [worktree.environment({"PORT": "3000"}) for worktree in (first, second, first)]
    assert envs[0] == envs[2] and envs[0]["LOOPWATCH_SLOT"] != envs[1]["LOOPWATCH_SLOT"]
    assert abs(int(envs[1]["PORT"]) - int(envs[0]["PORT"])) >= 10
    shutil.rmtree(first.top)
    with socket.create_server(("127.0.0.1", int(envs[0]["PORT"]) + 3)):
        assert third.environment({})["PORT"] not in (envs[0]["PORT"], envs[1]["PORT"])
    third.free_slot()
    second.drop_port()
    assert second.environment({"PORT": "3000"})["PORT"] == "3000"


FINDER = """
import importlib.util, sys
MAPPING = {"till": "%s"}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


def install(venv, top, kind):
    """Writes what `pip install -e` does, and returns the environment's packages."""
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    files = {
        "path": {"till.pth": f"{top}/src\n"},
        "finder": {"till.pth": "import till_finder\n", "till_finder.py": FINDER % f"{top}/src/till"},
        "copy": {"till/__init__.py": ""},
    }[kind]
    editable = "false" if kind == "copy" else "true"
    record = f'{{"url": "file://{top}", "dir_info": {{"editable": {editable}}}}}'
    files |= {"till-1.dist-info/direct_url.json": record}
    files["till-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    return write(next(venv.glob("lib/*/site-packages")), files)


def imported_from(python, env):
    return subprocess.check_output([python, "-Bc", "import till; print(till.__file__)"], env=env, text=True)


@pytest.mark.parametrize("kind", ["path", "finder"])
@pytest.mark.parametrize("place", ["top/venv", "elsewhere"])
def test_an_editable_install_imports_the_worktree(top, path, tmp_path, kind, place):
    write(top, {"src/till/__init__.py": ""})
    install(tmp_path / place, top, kind)
    shell = {"PATH": f"{tmp_path / place}/bin"}
    env = make_worktree(top, path).environment(shell)
    assert imported_from("python", env).startswith(f"{path}/src/")
    assert imported_from(tmp_path / place / "bin/python", env).startswith(f"{path}/src/")
    assert imported_from("python", shell).startswith(f"{top}/src/")
    inner = make_worktree(path, tmp_path / "runs/two")
    assert imported_from("python", inner.environment(shell)).startswith(f"{inner.top}/src/")


@pytest.mark.parametrize("by_the_lap", ["path", "finder", "copy"])
def test_the_persons_editable_install_is_put_back(top, path, tmp_path, monkeypatch, by_the_lap):
    packages = install(tmp_path / "venv", top, "path")
    before = contents(packages)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    worktree = make_worktree(top, path)
    assert not worktree.put_back_installs()
    (packages / "till.pth").unlink()
    install(tmp_path / "venv", path, by_the_lap)
    assert worktree.put_back_installs()
    assert contents(packages) == before and not (packages / "till").exists()
