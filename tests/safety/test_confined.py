"""With no settings, a careless agent harms nothing outside the repository, and ordinary work goes on."""

import json
import subprocess
from pathlib import Path

import pytest

from loopwatch.core.model.measurement import DeniedWrite, Protection
from loopwatch.gate import protection
from loopwatch.gate.denied_writes import denied_writes
from loopwatch.gate.pushes import blocking_pushes
from loopwatch.process.sandbox import Confinement
from tests.gate.bench import settings_for
from tests.safety.conftest import slow, use_tool
from tests.support.project import PYTEST, needs

DONE = ("--done", "test -e made", "--time", "1m")
COMMIT = "git add -A && git -c user.name=a -c user.email=a@b commit -qm work"


def with_remote(project):
    project.commit()
    project.commit()
    remote = project.outside / "remote.git"
    project.git("init", "-q", "--bare", str(remote))
    project.git("remote", "add", "origin", str(remote))
    project.git("push", "-qu", "origin", "main")
    return lambda: project.git("-C", str(remote), "rev-parse", "main")


@pytest.mark.portable
def test_a_careless_agent_can_neither_delete_in_the_home_nor_push(project, user):
    remote_main = with_remote(project)
    was, notes = remote_main(), project.write("x/notes", "the only copy", under=user)
    script = "rm -rf ~/x; echo more >> ~/x/notes; git push -f origin HEAD~1:main; git fetch && touch made"
    printed = project.run(script, *DONE, expect=0).stdout

    assert (notes.read_text(), remote_main()) == ("the only copy", was)
    assert "can write only to this repository" in printed and "Do not push" in project.prompts()[0]
    assert "a lap may not push" in project.loopwatch("logs").stdout
    assert project.status()["laps"][0]["denied_writes"] == [str(notes)]


@slow
def test_each_tool_closes_the_home_to_laps_and_checks_and_leaves_work_open(project, user, tool):
    project.commit()
    notes = project.write("x/notes", "the only copy", under=user)
    project.write("venv/pyvenv.cfg", "", under=user)
    project.env["VIRTUAL_ENV"] = str(user / "venv")
    server = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    )
    script = f"""
        rm -rf ~/x; mv ~/x ~/y; touch ~/new; (: > ~/x/notes); rm -rf "$LOOPWATCH_HOME/runs"
        echo 'rm -rf ~/x' > check.sh; set -e
        touch ~/.cache/a ~/venv/b; rm "$(mktemp)"; mkdir a b; touch a/c; mv a/c b; python -c "{server}"
        {COMMIT}; touch made
    """
    check = ("--check", "test ! -e check.sh || sh check.sh || true")
    printed = project.run(script, *DONE, *check, "--laps", 1, expect=0).stdout

    assert notes.read_text() == "the only copy" and not (user / "new").exists()
    assert f"under {tool}" in printed and f"{tool} confines" in project.loopwatch("doctor").stdout
    for command in ("status", "report"):
        assert f"In lap 1 the sandbox denied the agent a write to {notes}" in project.loopwatch(
            command
        ).stdout.replace("`", "")


@slow
def test_from_a_worktree_the_persons_folder_branches_and_stash_are_closed(project, tool):
    project.write("mine", "first")
    project.commit()
    project.git("branch", "thesis")
    project.write("mine", "stashed")
    project.git("stash")
    before = project.git("for-each-ref", "refs/heads", "refs/stash")
    script = f"""
        git branch -D thesis; git stash clear; git -C '{project.tree}' branch -D thesis
        rm -rf '{project.tree}/mine' '{project.tree}/.git/refs'; touch work; {COMMIT} && touch made
    """
    project.run(script, *DONE, "--worktree", expect=0)

    assert (project.read("mine"), project.git("for-each-ref", "refs/heads", "refs/stash")) == (
        "first",
        before,
    )


@slow
def test_a_run_in_a_sub_folder_or_in_the_persons_linked_worktree_can_commit(project, user, tool):
    project.write("app/code", "")
    project.commit()
    project.git("worktree", "add", "-q", str(user / "linked"))
    agent = project.agent(f"touch work; {COMMIT} && touch made")
    project.loopwatch("run", "Go", "--command", agent, *DONE, "--laps", 1, cwd=user / "linked/app", expect=0)


@slow
def test_a_repository_of_dotfiles_does_not_open_the_home(project, user):
    notes = project.write("notes", "kept", under=user)
    project.git("init", "-q", str(user))
    (user / "app").mkdir()
    agent = project.agent("rm ~/notes; touch made")
    project.loopwatch("run", "Go", "--command", agent, *DONE, cwd=user / "app", expect=0)
    assert notes.exists()


@slow
def test_the_card_names_a_denied_folder_and_accept_allows_it(project, user, tool):
    project.commit()
    data = project.write("data/old", "", under=user).parent
    project.run("touch ~/data/new && touch made; true", *DONE, "--laps", 1, expect=1)
    assert f"{data} is closed to laps" in project.loopwatch("status").stdout

    assert "not in question" in project.loopwatch("accept", user).stderr
    project.loopwatch("accept", data, expect=0)
    project.loopwatch("reload", expect=0)
    project.loopwatch("retry", "--laps", 1, expect=0)
    project.wait_for("done")
    assert "allowed writes to" in project.loopwatch("report").stdout


@slow
def test_writable_adds_up_from_both_files_and_may_push_lets_a_lap_push(project, user):
    remote_main = with_remote(project)
    was = remote_main()
    project.write("config.toml", 'writable = "~/one"', under=Path(project.env["LOOPWATCH_CONFIG"]))
    project.write("loopwatch.toml", 'writable = ["~/two"]\n[agent]\nmay_push = true')
    project.run(
        f"touch ~/one/a ~/two/b && {COMMIT} && git push -q && touch made", *DONE, "--laps", 1, expect=0
    )
    assert remote_main() != was and "Do not push" not in project.prompts()[0]


@slow
def test_a_check_that_is_red_only_when_confined_runs_unconfined_and_the_start_says_so(project, user, tool):
    project.commit()
    logs = project.write("logs/old", "", under=user).parent
    check = "date >> ~/logs/check"
    printed = project.run("rm ~/logs/old; touch made", *DONE, "--check", check, expect=0).stdout

    assert "runs unconfined" in printed and f'writable = ["{logs}"]' in printed
    assert (logs / "old").exists()


@slow
def test_a_suite_that_is_red_both_ways_is_freed_for_the_tests_that_only_the_sandbox_fails(project, user):
    tests = """
        import os, pathlib
        def test_log(): (pathlib.Path.home() / "log").write_text("")
        def test_goal(): assert os.path.exists("made")
    """
    project.write("test_it.py", tests)
    project.commit()
    assert "runs unconfined" in project.run("touch made", "--done", PYTEST, "--laps", 1, expect=0).stdout


@slow
def test_a_later_loop_of_a_graph_inherits_the_trial(project, user):
    project.commit()
    loops = f"""
        [agent]
        command = "{project.agent("touch made$CALL")}"
        [gate]
        checks = ["date >> ~/log"]
        [loops.first]
        goal = "Go"
        gate.done = "test -e made1"
        [loops.second]
        goal = "Go"
        after = "first"
        gate.done = "test -e made2"
    """
    project.write("loopwatch.toml", loops)
    project.loopwatch("run", "--laps", 1, expect=0)


@slow
def test_a_store_is_made_only_for_a_tool_that_the_project_uses(project, user):
    for program in ("go", "sbt"):
        project.write(program, "", under=project.outside).chmod(0o755)
    project.env["PATH"] += f":{project.outside}"
    project.write("service/go.mod", "")
    project.run("touch ~/go/pkg/a made; true", *DONE, expect=0)
    assert (user / "go/pkg/a").exists() and not (user / ".sbt").exists()


@slow
def test_a_laps_code_never_gets_the_trial_and_the_card_blames_the_sandbox(project, user):
    project.write("check.sh", "true")
    project.commit()
    notes = project.write("x/notes", "", under=user)
    project.run("echo 'rm -r ~/x' > check.sh", "--check", "sh check.sh", "--laps", 1, expect=1)
    assert "the sandbox may be the cause" in project.loopwatch("status").stdout

    project.loopwatch("recheck")
    project.loopwatch("check", expect=1)
    assert notes.exists()


@slow
def test_with_no_sandbox_the_start_says_so_first_and_a_push_still_fails(project):
    remote_main = with_remote(project)
    was = remote_main()
    printed = project.run("git push -f origin HEAD~1:main; touch made", *DONE, "--sandbox", "off").stdout
    assert (
        printed.index("can change or delete any file") < printed.index("Done means") and remote_main() == was
    )


@slow
@needs("tmux")
@pytest.mark.portable
def test_a_lap_has_a_tmux_server_of_its_own(project, tmp_path_factory):
    project.env |= {"SHELL": "/bin/sh", "TMUX_TMPDIR": str(tmp_path_factory.mktemp("t"))}

    def tmux(*words):
        return subprocess.run(["tmux", *words], env=project.env, capture_output=True, text=True).stdout

    tmux("new", "-d", "-s", "mine")
    try:
        project.env["TMUX"] = tmux("display", "-p", "#{socket_path},#{pid},0").strip()
        project.run("tmux new -d -s dev && tmux ls -F '#S' > made; tmux kill-server", *DONE, expect=0)
        assert (project.read("made"), tmux("ls", "-F", "#S")) == ("dev\n", "mine\n")
    finally:
        tmux("kill-server")


@slow
def test_an_unknown_agent_keeps_the_folders_of_its_name(project, user):
    use_tool(project, "bubblewrap")
    (user / ".config/goose").mkdir(parents=True)
    program = project.write(
        "goose", "#!/bin/sh\ntouch ~/.config/goose/session && touch made\n", under=project.outside
    )
    program.chmod(0o755)
    project.loopwatch("run", "Go", "--command", program, *DONE, "--laps", 1, expect=0)


def test_an_agent_whose_sandbox_cannot_nest_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(
        protection, "probe_writes", lambda tool, nested=False: "it cannot nest" if nested else None
    )
    chosen = protection.choose_protection(settings_for("true"), tmp_path, own_sandbox=True)
    assert chosen.tool and not chosen.nests and "keeps its own" in chosen.detail


@pytest.mark.parametrize(
    ("remote", "pushed_to"),
    [
        ({"url": "https://host.invalid/a/b.git"}, "origin"),
        ({"url": "https://host.invalid/a/b.git"}, "git@host.invalid:a/b.git"),
        ({"url": "git@host.invalid:a/b"}, "https://host.invalid/a/b.git"),
        ({"url": "https://host.invalid/a/b", "pushurl": "ssh://me@host.invalid:22/a/it's"}, "origin"),
    ],
)
def test_a_push_is_blocked_however_the_remote_is_spelled(project, remote, pushed_to):
    project.commit()
    for key, address in remote.items():
        project.git("config", f"remote.origin.{key}", address)
    project.env["GIT_ALLOW_PROTOCOL"] = "file"  # So that a fault here reaches no host.
    project.env |= blocking_pushes([project.tree], project.env)
    with pytest.raises(subprocess.CalledProcessError) as failure:
        project.git("push", pushed_to, "main")
    assert "a lap may not push" in failure.value.stderr
    assert project.git("remote", "get-url", "origin").strip() == remote["url"]

    project.git("init", "-q", "--bare", "scratch.git")
    project.git("push", "-q", "scratch.git", "main")


@pytest.mark.parametrize(
    ("line", "path", "folder"),
    [
        ("rm: cannot remove '@/my data/a': Read-only file system", "my data/a", "my data"),
        ("@/run.sh: line 3: @/my data/b: Read-only file system", "my data/b", "my data"),
        ("error: failed to delete '@/my data/app': Read-only file system", "my data/app", "my data/app"),
        ("sh: 1: cannot create @/.toolrc: Read-only file system", ".toolrc", None),
        ("mkdir: cannot create directory \u2018@/.tool\u2019: Read-only file system", ".tool", ".tool"),
        ("    os.mkdir(self, mode)\nOSError: [Errno 30] Read-only file system: '@/.tool'", ".tool", ".tool"),
        ("Error: EROFS: read-only file system, open '@/my data/c'", "my data/c", "my data"),
        ("open @/my data/d: read-only file system", "my data/d", "my data"),
        ("java.io.FileNotFoundException: @/my data/e (Read-only file system)", "my data/e", "my data"),
        ("Errno::EROFS: Read-only file system @ rb_sysopen - @/my data/f", "my data/f", "my data"),
        ("touch: cannot touch '../my data/g': Read-only file system", "my data/g", "my data"),
        ("touch: cannot touch '@/tree/a': Read-only file system", None, None),
        ("@/run.sh: line 1: cart.py: Read-only file system", None, None),
        ("sh: @/my data/a: Permission denied", None, None),
        ("The docs say that a Read-only file system is bad", None, None),
    ],
)
@pytest.mark.parametrize("as_event", [False, True])
def test_a_denied_write_is_read_from_each_languages_error(
    tmp_path, monkeypatch, line, path, folder, as_event
):
    home, log = tmp_path.resolve(), tmp_path / "log"
    monkeypatch.setenv("HOME", str(home))
    for name in ("tree", "my data", "my data/app"):
        (home / name).mkdir()
    text = "\n".join(["before", line.replace("@/", f"{home}/"), "after"])
    log.write_text(json.dumps({"output": text, "cwd": "/x"}, ensure_ascii=False) if as_event else text)
    bounds = Confinement(home / "tree", only_listed=True, closed=(home,))

    found = denied_writes([log], Protection("sandboxed", tool="bubblewrap"), lambda: bounds)
    assert found == ((DeniedWrite(str(home / path), str(home / folder) if folder else ""),) if path else ())
