"""What is taken for a loop, and what is refused."""

import json
import os
import socket
import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from loopwatch.agents.foreign_processes import identify, still_there
from loopwatch.attach import loop_finder
from loopwatch.attach.start_watching import AttachOptions, attach_to
from loopwatch.base.errors import BadInput, NoLoop
from tests.attach.theirs import FOREVER
from tests.support.project import needs, wait_until
from tests.support.real_clis import have_namespaces, unshare_command


@pytest.fixture(autouse=True)
def impatient(inside_project, monkeypatch):
    monkeypatch.setattr(loop_finder, "BETWEEN_LAPS_SECONDS", 0.0)


def refused(project, target, match, **wishes):
    with pytest.raises(BadInput, match=match):
        attach_to(target, AttachOptions(None, {}, **wishes))
    assert not list(project.home.glob("runs/*"))


def test_a_dead_pid_and_a_process_that_is_no_loop_are_refused(project, theirs):
    (gone := subprocess.Popen(["true"])).wait()
    refused(project, gone.pid, "There is no process")
    refused(project, 10**30, "There is no process")
    refused(project, theirs.spawn(["sleep", "600"]).pid, "is not a loop")


def test_another_users_process_is_refused(project, theirs, monkeypatch):
    process = theirs.spawn(["sleep", "600"])
    monkeypatch.setattr(os, "getuid", lambda real=os.getuid(): real + 1)  # noqa: B008
    refused(project, process.pid, "another user's")


def test_stale_and_committed_locks_are_no_loop(project, theirs):
    stranger = theirs.spawn(["sleep", "600"])
    lock = json.dumps({"pid": stranger.pid, "hostname": socket.gethostname(), "cwd": str(project.tree)})
    for name in (".ralph/loop.lock", ".ralph-tui/ralph.lock"):
        project.write(name, lock)
    project.write(".ralph/status.json", '{"status": "runn')
    project.write(".claude/ralph-loop.local.md", "---\nactive: true\niteration: 3\n---\nGo on.")
    os.utime(project.tree / ".claude/ralph-loop.local.md", (1, 1))
    theirs.agent("await talking")
    theirs.spawn([theirs.bin / "claude"])  # A person's own session.
    project.reached("talking")

    refused(project, project.tree, "No loop is running.*left by ralph-tui.*left by the ralph-loop plugin")


def test_bad_logs_and_patterns_are_refused(project):
    os.mkfifo(project.outside / "pipe")
    log = project.write("log", "hello\n", under=project.outside)
    refused(project, project.outside / "pipe", "not a log")
    refused(project, project.write("empty", ""), "is empty")
    refused(project, log, "not a regular expression", lap_pattern="(")
    refused(project, log, "matches every line", lap_pattern=".*")
    refused(project, log, "No line of", lap_pattern="round")
    refused(project, log, "nothing to hold", hold=True)


@pytest.mark.slow
def test_two_loops_in_one_folder_are_listed_and_a_pid_picks_one(project, theirs):
    theirs.agent('touch "$OUT/agent.$$"; await never')
    first, second = theirs.start(), theirs.start(name="other.sh")
    agents = wait_until(lambda: len(found := list(project.outside.glob("agent.[0-9]*"))) == 2 and found)

    refused(project, project.tree, f"Several loops.*({first.pid}.*{second.pid}|{second.pid}.*{first.pid})")
    found = {loop_finder.by_pid(int(agent.suffix[1:]), None).process.pid for agent in agents}
    assert found == {first.pid, second.pid}


@pytest.mark.slow
def test_the_loop_is_found_above_wrappers_subshells_and_scripts_with_no_loop(project, theirs):
    theirs.agent("await never")
    theirs.script("said=$(timeout 600 claude -p); echo $said", "once.sh")
    loop = theirs.start("while :; do (./once.sh; true) | cat; done")
    project.reached("never")

    assert loop_finder.by_folder(project.tree, None).process.pid == loop.pid
    with pytest.raises(NoLoop):
        loop_finder.by_folder(project.outside, None)


def test_an_agents_subshell_does_not_make_a_loop_of_the_agent(project, theirs):
    theirs.agent("echo | (await at$CALL)")  # `await` is a loop.
    theirs.spawn([theirs.bin / "claude"])
    project.reached("at1")
    with pytest.raises(NoLoop):
        loop_finder.by_folder(project.tree, None, patience=0)

    loop = theirs.start()
    project.reached("at2")
    assert loop_finder.by_folder(project.tree, None).process.pid == loop.pid


ARGUMENTS = 'for word in "$@"; do echo "$word"; done'
WRAPPERS = {
    "passes its arguments on": ("claude", "-p", f'{ARGUMENTS}; claude "$@"; true'),
    "has another name": ("ask", "-p", f'{ARGUMENTS}; claude "$@"; true'),
    "adds a flag": ("claude", "hello", f'{ARGUMENTS}; claude -p "$@"; true'),
    "has a helper that retries": ("claude", "-p", "bash -c 'for try in 1 2; do claude -p; done'; true"),
}


@pytest.mark.parametrize(("name", "argument", "text"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_of_the_agent_is_no_loop_though_it_has_one(project, theirs, name, argument, text):
    theirs.agent('echo $$ > "$OUT/agent"; await never')
    theirs.script(text, name)
    loop = theirs.start(f"while :; do ./{name} {argument}; done")
    project.reached("never")

    assert loop_finder.by_folder(project.tree, name).process.pid == loop.pid
    assert loop_finder.by_pid(int((project.outside / "agent").read_text()), name).process.pid == loop.pid


@pytest.mark.parametrize("caller", [[], ["bash", "-c", '"$@"; true', "-"]], ids=["as a job", "called"])
def test_a_log_leads_to_a_looping_script_with_an_agents_name_only_if_it_is_a_job(project, theirs, caller):
    script = theirs.script('touch "$OUT/looping.reached"; while :; do sleep 600; done', "claude")
    started = theirs.spawn([*caller, script, "-p"], log=(log := project.outside / "log"))
    project.reached("looping")

    found = loop_finder.by_log(log, [project.tree], None)
    assert (found and found.process.pid) == (None if caller else started.pid)


@pytest.mark.slow
@pytest.mark.skipif(not have_namespaces(), reason="needs a process namespace")
@pytest.mark.parametrize(("start", "found"), [("claude -p &", "1"), ("setsid -f claude -p", "No loop")])
def test_a_containers_first_process_is_the_loop_of_no_agent_that_it_adopted(project, theirs, start, found):
    theirs.agent("await never")
    look = "from loopwatch.attach.loop_finder import *; print(by_folder(Path.cwd(), None, 0).process.pid)"
    wait = 'until [ -e "$OUT/never.reached" ]; do sleep 0.05; done'
    first = theirs.script(f"{start}\n{wait}\n{sys.executable} -c '{look}' 2>&1 | tail -n 1", "first.sh")
    container = [*unshare_command(), "setsid", first]
    said = subprocess.run(container, cwd=project.tree, env=project.env, capture_output=True, timeout=60)
    assert said.stdout.decode().removeprefix("loopwatch.base.errors.NoLoop: ").startswith(found), said


def test_a_loop_may_have_its_agents_name(project, theirs):
    theirs.agent("await never")
    loop = theirs.start(name="claude")
    project.reached("never")
    assert loop_finder.by_folder(project.tree, None).process.pid == loop.pid


@pytest.mark.slow
def test_one_agent_that_a_script_or_our_own_ancestor_started_is_no_loop(project, theirs):
    theirs.agent("await at$CALL")
    theirs.start("claude -p; true")
    project.reached("at1")
    script = f"import subprocess as s; s.Popen(['claude', '-p']); s.run({[sys.executable, '-c', ATTACH]!r})"
    theirs.spawn([sys.executable, project.write("parent.py", script, under=project.outside)])

    refused(project, project.tree, "No loop is running")
    said = project.outside / "said"
    assert "is not a loop" in wait_until(lambda: said.exists() and said.read_text())


ATTACH = "import os; os.system(f'loopwatch attach {os.getppid()} 2> $OUT/said')"


@pytest.mark.slow
def test_a_run_of_our_own_is_never_taken_for_a_foreign_loop(project, theirs):
    theirs.agent("await never")
    project.start(FOREVER, "--done", "false")
    project.reached("never")

    with pytest.raises(NoLoop):
        loop_finder.by_folder(project.tree, None)
    with pytest.raises(BadInput, match="part of loopwatch"):
        loop_finder.by_pid(project.status()["pid"], None)


@needs("tmux")
@pytest.mark.slow
def test_a_persons_shell_and_their_conversation_are_no_loop(project, theirs):
    theirs.agent("await talking")
    theirs.program("claude", (theirs.bin / "claude").read_text().replace("cat >", ": >"))
    shell = theirs.terminal("claude")
    project.reached("talking")

    refused(project, project.tree, "No loop is running")
    refused(project, shell.pid, "is not a loop")


def test_a_process_is_the_same_only_if_start_folder_and_command_match(theirs):
    process = psutil.Process(theirs.spawn(["sleep", "600"]).pid)
    identity = identify(process)

    assert still_there(identity) == still_there(replace(identity, host="on-another-network")) == process
    for change in (
        {"started_at": 1.0},
        {"folder": "/elsewhere"},
        {"command": "other"},
    ):
        assert still_there(replace(identity, **change)) is None


def test_the_command_names_what_it_looked_for(project):
    assert "no file or folder" in project.loopwatch("attach", "./nothing.log", expect=64).stderr
