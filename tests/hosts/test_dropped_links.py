"""The link is cut at random moments. No answer may be applied twice, or lost without a word."""

import contextlib
import os
import random
import signal
import threading

import psutil
import pytest

from loopwatch.client.connect import open_host
from loopwatch.client.connection_errors import NoAnswer, Unreachable
from loopwatch.client.run_client import RunClient
from loopwatch.client.ssh import connection
from loopwatch.client.ssh import ssh_host as ssh_host
from loopwatch.core.model import commands
from loopwatch.host.values import LogName, LoopChoice

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("LOOPWATCH_TEST_SEEDS", "9"))


@pytest.fixture
def client(box, host):
    box.far.start("await go", "--done", "test -e fixed")
    box.far.reached("go")
    return RunClient.find(host, "shop")


def servers_of(box):
    below = psutil.Process(box.sshd.pid).children(recursive=True)
    found = []
    for process in below:
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[-2:] == ["serve", "--stdio"]:
                found.append(process)
    return found


def test_an_answer_is_applied_once_wherever_the_link_or_the_server_dies(box, client):
    chance = random.Random(ROUNDS)
    for number in range(ROUNDS):
        logins, killer = box.sshd.logins, None
        if number % 3 == 2:
            (server,) = servers_of(box)[-1:]
            killer = threading.Timer(chance.uniform(0, 0.05), server.kill)
            killer.start()
        else:
            box.link.trap = (("up", "down")[number % 3], chance.randrange(40), box.link.cut)
        client.send(commands.Message(f"message {number}"))
        if killer:
            killer.join()
        client.host.patience_seconds = 60
        client.refresh()
        assert box.sshd.logins > logins
    assert list(client.run.pending.messages) == [f"message {number}" for number in range(ROUNDS)]
    assert client.run.status == "running"


@pytest.mark.parametrize(
    ("direction", "outcome", "messages"),
    [("up", "was not applied", []), ("down", "was applied, once", ["hi"])],
)
def test_the_next_command_tells_what_became_of_an_answer(
    project, box, client, monkeypatch, direction, outcome, messages
):
    monkeypatch.setattr(ssh_host, "RESEND_SECONDS", 0.5)
    box.link.trap = (direction, 10, box.link.go_down)
    with pytest.raises(NoAnswer, match="not known yet"):
        client.send(commands.Message("hi"))
    with pytest.raises(Unreachable, match="Nothing was sent"):
        client.send(commands.Stop())

    box.link.down = False
    told = project.loopwatch("status", "box:shop", expect=0).stderr
    assert f'Your "message" for box:{client.id}' in told
    assert outcome in told
    assert list(box.far.handle().run.pending.messages) == messages
    client.host.patience_seconds = 60
    client.refresh()
    assert client.host.news == []  # It is told once.


def test_a_start_whose_reply_is_lost_makes_one_run(box, host):
    flags = {"goal": "Go", "agent": {"command": box.far.agent("await go")}, "gate": {"done": "test -e fixed"}}
    with contextlib.closing(open_host("box", folder=str(box.far.tree))) as in_the_shop:
        in_the_shop.connect()
        box.link.trap = ("down", 10, box.link.cut)
        (state,) = in_the_shop.start_loops(LoopChoice(flags=flags))
    assert box.sshd.logins == 2
    assert [folder.name for folder in (box.far.home / "runs").iterdir()] == [state.id]


def test_a_loopwatch_that_has_frozen_there_is_given_up_and_replaced(box, host, monkeypatch):
    host.list_run_names()
    (server,) = servers_of(box)
    server.send_signal(signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch, pytest.raises(Unreachable, match="stopped answering"):
            patch.setattr(connection, "SILENT_TICKS", 2)
            host.list_run_names()
    finally:
        server.kill()
    assert host.read_changes().runs == []


def test_only_the_rows_in_view_cross_from_a_large_log(box, host):
    box.far.start("seq 300000; await go", "--done", "test -e fixed")
    box.far.reached("go")
    client = RunClient.find(host, "shop")
    before = box.link.carried["down"]
    assert len(client.host.read_log_window(client.id, LogName(1), 40).last) == 40
    assert box.link.carried["down"] - before < 4000
