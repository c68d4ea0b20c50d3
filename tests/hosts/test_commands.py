"""The command line, against a real sshd."""

import json
import sys

import pytest

import loopwatch
from loopwatch.base.errors import BadInput
from loopwatch.client.connect import open_host, open_other_hosts
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.run_client import RunClient
from loopwatch.client.ssh.host_checks import check_hosts
from loopwatch.core.model import commands
from tests.support.sshd import make_key, name_hosts
from tests.support.terminal import Terminal
from tests.workers import nights

pytestmark = pytest.mark.slow

DONE = ("--done", "test -e fixed")
TOKEN = "not-a-real-token-1234"


def listed(project, expect=0):
    result = project.loopwatch("list", "--json", expect=expect)
    return {run["host"]: run for run in json.loads(result.stdout)}, result.stderr


def test_a_loop_is_started_answered_and_fetched_from_another_machine(project, box):
    far = box.far
    far.write("code.txt", "old\n")
    far.commit()
    project.git("clone", "-q", str(far.tree), ".")
    (far.root / "user/shop").symlink_to(far.tree)
    agent = far.agent("echo $LAP > code.txt; [ $LAP = 2 ] && touch fixed; true")
    goal = "Fix it's $HOME `now`"
    flags = ("--command", f"API_TOKEN={TOKEN} {agent}", "--done", f"test -e fixed # --token {TOKEN}")
    tilde_shop = f"{project.env['HOME']}/shop"

    ran = project.loopwatch("--host", "box", "run", "-C", tilde_shop, goal, *flags, "--laps", 1, expect=1)
    run = far.status()["id"]
    assert goal in far.prompts()[0]
    assert f"loopwatch retry box:{run}" in ran.stdout
    assert box.sshd.logins == 1

    project.loopwatch("retry", "box:shop", "--laps", 2, expect=0)
    waited = project.loopwatch("--host", "dev@box", "wait", "--json", expect=0)
    assert json.loads(waited.stdout)["host"] == "dev@box"
    assert [answer.request.who for answer in far.handle().run.answers] == ["dev over ssh from 127.0.0.1"]

    landed = project.loopwatch("land", f"box:{run}", "--fetch", expect=0)
    assert project.git("rev-parse", "loopwatch/shop") == far.git("rev-parse", "loopwatch/shop")
    assert project.git("show", "loopwatch/shop:code.txt") == "2\n"
    assert (project.read("code.txt"), project.git("status", "--porcelain")) == ("old\n", "")

    assert listed(project)[0]["box"]["status"] == "done"
    (kept,) = project.home.glob("hosts/*/runs.json")
    assert "API_TOKEN=[masked]" in kept.read_text()
    assert TOKEN not in kept.read_text() + ran.stdout + waited.stdout + landed.stdout

    project.git("commit", "-q", "--allow-empty", "-m", "Mine")
    project.git("branch", "-f", "loopwatch/shop", "main")
    refused = project.loopwatch("land", f"box:{run}", "--fetch", expect=64)
    assert "it was left alone" in refused.stderr
    assert project.git("rev-parse", "loopwatch/shop") == project.git("rev-parse", "main")


def test_a_host_out_of_reach_keeps_its_last_known_state_and_its_loop_goes_on(project, box):
    project.run("touch fixed", *DONE, expect=0)
    run = box.far.start("await go; touch fixed", *DONE)
    box.far.reached("go")
    runs, _ = listed(project)
    assert [(host, run["status"]) for host, run in runs.items()] == [("box", "running"), (None, "done")]
    assert "unreachable" not in runs["box"]

    box.link.go_down()
    box.far.release("go")
    box.far.wait_for("done")
    runs, errors = listed(project)
    assert (runs["box"]["status"], runs[None]["status"]) == ("running", "done")
    assert runs["box"]["unreachable"]["age_seconds"] > 0
    assert "box is unreachable (seen " in errors
    assert "Last known" in project.loopwatch("stop", f"box:{run}", expect=69).stderr

    box.link.down, box.link.frozen = False, True
    frozen = project.loopwatch("list", expect=0)
    assert "did not answer in 6 seconds" in frozen.stderr
    assert f"box:{run}" in frozen.stdout
    assert "ago: running" in frozen.stdout

    name_hosts(project, "[hosts.box]\nshh = 'box'\n")
    runs, errors = listed(project, expect=64)
    assert list(runs) == [None]
    assert 'Did you mean "ssh"' in errors


def test_a_shell_opens_in_the_tree_there(project, box):
    box.far.run("true", *DONE, "--laps", 1, expect=1)
    with Terminal(project, "shell", "box:shop") as terminal:
        terminal.sees("$ ")
        terminal.type("test -t 0 && echo $SSH_TTY > mine.txt; exit\r")
        terminal.sees("Recheck")
        terminal.type("n\r")
        assert terminal.wait() == 0
    assert box.far.read("mine.txt").startswith("/dev/pts/")


def test_workers_there_are_watched_and_steered_by_item(project, box):
    nights.plan(box.far, "search", "paging")
    nights.begin(box.far, 'echo "hello from $ITEM"; again || await "$ITEM"; touch "$ITEM.txt"; tick')
    box.far.reached("paging")
    with Terminal(project, "attach", "box:shop", size=(160, 45)) as screen:
        screen.sees("2 ● paging")
        screen.sees("hello from search")
    assert "hello from paging" in project.loopwatch("logs", "box:shop", "--item", "pag", expect=0).stdout
    project.loopwatch("cut", "box:shop", "--item", "search", "-m", "Use the index", expect=0)
    with Terminal(project, "shell", "box:shop", "--item", "paging", "--cut") as shell:
        shell.sees("Type exit to leave")
        shell.type("echo mine > by-hand.txt; exit\r")
        assert shell.wait() == 0
    box.far.loopwatch("wait", expect=2)
    assert box.far.read("by-hand.txt") == "mine\n"
    assert "Use the index" in (box.far.outside / "prompt.search").read_text()


def test_a_key_that_may_only_watch_changes_nothing(box, host):
    box.far.run("true", *DONE, "--laps", 1, expect=1)
    forced = f'command="{sys.executable} -m loopwatch serve --stdio --read-only" '
    box.sshd.authorized_keys.write_text(forced + box.sshd.authorized_keys.read_text())
    client = RunClient.find(host, "shop")
    assert host.read_only
    host.read_only = False  # As a front end that takes no notice.
    with pytest.raises(BadInput, match="read-only"):
        client.send(commands.Stop())
    assert box.far.status()["status"] == "waiting"


def test_a_jump_host_and_a_shell_that_prints_are_no_obstacle(project, box, host):
    noisy = box.far.write("noisy", 'printf "Welcome"; exec loopwatch "$@"', under=box.far.outside)
    name_hosts(project, f'[hosts.box]\nssh = "-J box-gate box"\nprogram = "sh {noisy}"\n')
    (check,) = check_hosts(open_other_hosts())
    assert (check.name, check.status) == ("host box", "ok"), check
    assert box.sshd.logins == 2
    version = project.loopwatch("--host", "box", "--version", expect=0)
    assert version.stdout == f"Welcomeloopwatch {loopwatch.__version__}\n"


def test_each_way_of_not_getting_in_has_its_remedy(project, box, host):
    def trouble(program="loopwatch"):
        name_hosts(project, f"[hosts.box]\nprogram = '''{program}'''\n")
        with pytest.raises(Unreachable) as raised:
            open_host("box").list_run_names()
        assert raised.value.needs_a_person
        return str(raised.value)

    assert "Install loopwatch there" in trouble("~/no/loopwatch")
    assert "the same loopwatch on both" in trouble('sh -c "echo loopwatch-serve/99 {}"')
    assert "cannot be read" in trouble('sh -c "echo loopwatch-serve/2 nonsense"')

    box.sshd.authorized_keys.write_text("")
    assert "asks for a password" in trouble()

    known_hosts = project.root / "ssh/known_hosts"
    known_hosts.write_text(f"[127.0.0.1]:{box.link.port} {make_key(project.root / 'other_key')}")
    assert "host key has changed" in trouble()
    known_hosts.write_text("")
    assert "Run `ssh box` once by hand" in trouble()
    assert known_hosts.read_text() == ""

    checks = json.loads(project.loopwatch("doctor", "--json", expect=1).stdout)["checks"]
    (check,) = [each for each in checks if each["name"] == "host box"]
    assert (check["status"], "once by hand" in check["fix"]) == ("problem", True)
