import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from loopwatch.process.job import Job, run
from loopwatch.process.sandbox import Confinement, confine, probe, probe_tree
from tests.process.helpers import alive, command, until
from tests.store.git_projects import commit, git, write

needs_sandbox = pytest.mark.skipif(probe(strict=True) is not None, reason="needs a working bubblewrap")
needs_overlay = pytest.mark.skipif(probe(strict=True, overlay=True) is not None, reason="needs overlays")
both_levels = pytest.mark.parametrize("strict", [False, True])


@pytest.fixture
def tree(tmp_path):
    write(tmp_path, {"oracle/answer": "SECRET", "tree/a/b/locked": "old", "tree/code": "code"})
    return tmp_path / "tree"


def confined(text, confinement):
    order = command(confinement.tree, text, log=confinement.tree.parent / "log")
    return replace(order, argv=confine(order.argv, confinement))


def output(text, tree, **options):
    order = confined(f"exec 2>/dev/null; {text}", Confinement(tree, **options))
    run(order, 30, id)
    return order.log.read_text()


@needs_sandbox
@both_levels
def test_what_is_hidden_cannot_be_read_or_moved(tree, strict):
    oracle = tree.parent / "oracle"
    text = f"umount {oracle}; cat {oracle}/answer /proc/{os.getpid()}/root{oracle}/answer a/b/locked; "
    text += "mv a z; cat code"
    assert output(text, tree, hidden=(oracle, tree / "a/b/locked"), strict=strict) == "code"
    assert (tree / "a/b/locked").read_text() == "old"


@needs_sandbox
@both_levels
def test_what_is_read_only_cannot_be_changed_even_by_renaming_its_parents(tree, strict):
    text = f"mount -o remount,rw a/b/locked; rm a/b/locked; mv a/b a/c; mv a z; mv {tree} {tree}2; "
    text += "echo new | tee a/b/locked a/b/free"
    output(text, tree, read_only=(tree / "a/b/locked", tree / "absent"), strict=strict)
    assert [(tree / "a/b" / name).read_text() for name in ("locked", "free")] == ["old", "new\n"]


@needs_sandbox
@both_levels
@pytest.mark.portable
def test_chosen_paths_show_through_a_hidden_folder(tmp_path, strict):
    home = tmp_path / "home"
    write(
        home,
        {
            "journal": "J",
            "prompt": "P",
            "out/keep": "",
            "tree/code": "C",
            "oracle/probe": "O",
            "oracle/expect": "E",
        },
    )
    seen = output(
        "cat ../journal ../prompt ../oracle/* code; echo x | tee ../prompt ../out/new made >/dev/null",
        home / "tree",
        hidden=(home, home / "oracle/expect"),
        visible=(home / "prompt", home / "oracle"),
        writable=(home / "out",),
        read_only=(home / "journal",),
        strict=strict,
    )
    assert seen == "POC"
    assert [(home / name).read_text() for name in ("prompt", "out/new", "tree/made")] == ["P", "x\n", "x\n"]


@needs_sandbox
def test_strict_has_a_private_tmp_and_the_rest_read_only(tree, request):
    outside = f"{sys.prefix} {request.config.rootpath} / /etc"
    text = (
        f"ls ../oracle; for d in {outside}; do [ -w $d ] && echo $d; done; echo private >../note; cat ../note"
    )
    assert output(text, tree, strict=True).split() == ["private"]
    assert not (tree.parent / "note").exists()


@needs_sandbox
@pytest.mark.parametrize("place", ["top", "sub-folder", "worktree"])
def test_strict_hides_history_but_git_still_works(tree, place):
    write(tree, {"oracle": "SECRET", "a/code": "code"})
    commit(tree, "SECRET")
    (tree / "oracle").unlink()
    tip, repository = commit(tree), tree
    if place == "worktree":
        git(tree, "worktree", "add", "--detach", "../linked")
    tree = {"top": tree, "sub-folder": tree / "a", "worktree": tree.parent / "linked"}[place]
    text = f"git log --all -p; git -C {repository} log -p; echo more >>code; git diff; "
    text += "git -c user.name=a -c user.email=a@b commit -qam work && echo committed"
    seen = output(text + "; rm .git", tree, strict=True)
    assert "SECRET" not in seen and "+codemore" in seen and "committed" in seen, seen
    assert git(tree, "rev-parse", "HEAD") == tip


@needs_sandbox
@pytest.mark.parametrize("network", [True, False])
def test_the_network_can_be_cut(tree, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; print(socket.socket().connect_ex({server.getsockname()}) == 0)"
        assert output(f'{sys.executable} -c "{code}"', tree, network=network) == f"{network}\n"


@needs_overlay
@both_levels
def test_an_overlay_shows_other_files_and_leaves_the_tree_as_it_was(tree, strict):
    upper = tree.parent / "upper"
    write(upper, {"a/b/locked": "upper"})
    write(tree, {"a/it's new": "added"})
    text = "cat a/b/locked a/it*; echo x >code; echo x >a/b/new; rm -r a/b; cat code"
    options = {"upper": upper, "removed": ("a/it's new", "absent"), "read_only": (tree / "a/b/locked",)}
    assert output(text, tree, overlay=True, strict=strict, **options) == "upperx\n"
    assert [(tree / name).read_text() for name in ("a/b/locked", "code", "a/it's new")] == [
        "old",
        "code",
        "added",
    ]
    assert not (tree / "a/b/new").exists()


@needs_overlay
def test_git_finds_its_repository_from_an_overlay_of_a_sub_folder(tree):
    tip = commit(tree)
    assert output("git rev-parse HEAD", tree / "a", overlay=True).strip() == tip


@needs_overlay
def test_removing_from_an_overlay_never_reaches_a_real_file(tree):
    (tree / "link").symlink_to(tree.parent / "oracle")
    removed = ("link/answer", "../oracle/answer", str(tree.parent / "oracle"), "..", "link")
    assert output("ls -d l*; echo ran", tree, overlay=True, removed=removed) == "ran\n"
    assert (tree.parent / "oracle/answer").exists()


@needs_sandbox
def test_exit_codes_pass_through(tree):
    order = confined("exit 9", Confinement(tree))
    assert run(order, 30, id).code == 9
    assert run(replace(order, argv=confine(["no-such-program"], Confinement(tree))), 30, id).code == 127


@needs_sandbox
@both_levels
def test_a_confined_agent_and_its_children_get_their_grace(tree, strict):
    child = "trap 'sleep 0.2; echo saved; exit' TERM; : > ready; sleep 60 & wait"
    order = confined(f"""trap 'exit 7' TERM; sh -c "{child}" & wait""", Confinement(tree, strict=strict))
    with Job(order) as job:
        until((tree / "ready").exists)
        pids = [process.pid for process in psutil.Process(job.pid).children(recursive=True)]
        assert (job.end().code, alive(pids)) == (7, [])
    assert order.log.read_text() == "saved\n"


@needs_sandbox
@pytest.mark.portable
def test_a_confined_command_that_leaves_a_daemon_still_ends(tree):
    assert not run(confined("sleep 60 & exit 0", Confinement(tree)), 20, id).timed_out


@needs_sandbox
def test_the_probe_of_a_tree_agrees_with_a_real_write(tree):
    assert probe_tree(tree) is None
    order = confined("touch made", Confinement(tree))
    if os.getuid() == 0:
        os.chown(tree, 65534, 65534)
    assert (probe_tree(tree) is None) == (run(order, 30, id).code == 0)


@needs_sandbox
def test_the_probe_for_nesting_agrees_with_a_real_attempt(tree):
    inner = f"{shutil.which('bwrap')} --unshare-user --ro-bind / / true && echo nested"
    assert (probe(nested=True) is None) == (output(inner, tree) == "nested\n")


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "is not installed"),
        ("echo 'setting up uid map: Permission denied' >&2; exit 1", "uid map"),
        ('until [ "$1" = /bin/sh ]; do shift; done; PATH=/bin:/usr/bin exec "$@"', "confined nothing"),
    ],
)
def test_the_probe_says_why_there_is_no_sandbox(tmp_path, script, reason):
    for name in ("bwrap", "sandbox-exec") if script else ():
        Path(tmp_path, name).write_text(f"#!/bin/sh\n{script}\n")
        Path(tmp_path, name).chmod(0o755)
    code = "from loopwatch.process.sandbox import probe; print(probe())"
    assert reason in subprocess.check_output(
        [sys.executable, "-c", code], env={"PATH": str(tmp_path)}, text=True
    )
