"""The line between front ends and hosts, crossed as JSON, on real runs."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import get_type_hints

import msgspec
import pytest

from loopwatch.base.errors import BadInput, NoSuchRun, Refused
from loopwatch.client import deadline
from loopwatch.client.boards import Board
from loopwatch.client.calls import CALLS
from loopwatch.client.connection_errors import NoAnswer
from loopwatch.client.local import LocalHost, function_for
from loopwatch.client.run_client import RunClient, new_request_id
from loopwatch.client.ssh.secret_filter import SecretFilter
from loopwatch.client.wire import types_of
from loopwatch.core.fold import fold
from loopwatch.core.model import commands
from loopwatch.host.values import LONGEST_WAIT_SECONDS, LogName, LoopChoice, RunValue, Span
from loopwatch.views.status import run_json
from tests.cockpit import loops
from tests.support.far_host import far_host, reply_to

SECRETS = ("key-in-env", "key-in-args", "key-in-notifier", "key-in-flag")
SETTINGS = """
    goal = "Make it work"
    sandbox = "off"
    plan = "PLAN.md"
    notify = {{ desktop = false }}
    agent = {{ command = "{agent}", env = {{ API_KEY = "key-in-env" }}, args = ["key-in-args"] }}
    gate = {{ checks = ["true"], done = "false" }}
    budget = {{ laps = 2 }}
"""


@pytest.fixture(scope="module")
def halted_project(tmp_path_factory, safe_path):
    with loops.own_project(tmp_path_factory, safe_path) as project:
        project.write("PLAN.md", "- [ ] one\n- [ ] two\n- [ ] three\n")
        agent = project.agent("seq 50000; echo $LAP > work; sed -i.bak 's/ ] one/x] one/' PLAN.md")
        project.write("loopwatch.toml", SETTINGS.format(agent=agent))
        project.loopwatch("run", "--notify", "true key-in-notifier key-in-flag", expect=1)
        yield project


@pytest.fixture
def halted(halted_project):
    with loops.inside(halted_project):
        yield halted_project


def types_that_json_lacks(info, seen):
    """Walks msgspec's description of a type. A path or a function shows up in it as a custom type."""
    if id(info) in seen:
        return
    seen.add(id(info))
    if isinstance(info, msgspec.inspect.CustomType):
        yield info.cls
    elif isinstance(info, msgspec.Struct | tuple):
        for part in info if isinstance(info, tuple) else msgspec.structs.astuple(info):
            yield from types_that_json_lacks(part, seen)


@pytest.mark.parametrize("kind", CALLS.values(), ids=lambda kind: kind.name)
def test_a_call_has_a_function_of_the_same_signature_a_deadline_and_only_plain_values(kind):
    declared, served = types_of(kind), get_type_hints(function_for(kind))
    served.pop("caller", None)
    assert served == {name: type(None) if hint is None else hint for name, hint in declared.items()}
    assert LONGEST_WAIT_SECONDS < kind.deadline_seconds < float("inf")
    for name, hint in declared.items():
        lacking = set(types_that_json_lacks(msgspec.inspect.type_info(hint), set()))
        if (kind.name, name) != ("read_report", "return"):  # Its chart holds a function, and is left out.
            assert lacking <= ({RunValue} if name == "return" else set())


@pytest.mark.slow
def test_a_run_crosses_whole_and_its_secrets_do_not(halted):
    replies = []
    host = far_host(lines=replies)
    client = RunClient.find(host, None)
    client.host.apply_reload(client.id, new_request_id(), [])
    client.settle()

    here = halted.handle().run
    assert run_json(client.run, None, 0) == run_json(here, None, 0)
    assert client.run.plan["one"].credited_in is client.run.laps[0] is client.run.laps[1].parent
    assert Board.read(host).get(client.id).run.status == "waiting"
    assert client.host.read_report(client.id).headline == client.host.ask_why(client.id).headline
    assert client.host.narrate({client.id: 0}).rested
    assert all(secret in halted.handle().folder.journal.read_text() for secret in SECRETS)
    assert [secret for secret in SECRETS if secret.encode() in b"".join(replies)] == []


def test_a_request_that_is_sent_again_is_applied_once_and_recorded_as_the_transport_says(halted):
    client = RunClient.find(far_host(who="the phone"), None)
    before, held = client.run.budget.laps, client.run
    request = client.request(commands.Extend(commands.More(laps=5)))
    for host in (client.host, client.host, far_host(who="another")):
        host.send_request(*request.args)
    client.settle()

    assert (client.run.budget.laps, held.budget.laps) == (before + 5, before)
    assert client.run.answers[-1].request.who == "the phone"
    with pytest.raises(BadInput, match="already used"):
        client.host.send_request(client.id, request.args[1], commands.Stop())
    with pytest.raises(Refused, match="Only a refusal can be approved"):
        client.send(commands.Approve())


def test_read_only_is_enforced_behind_the_line(halted):
    host = far_host(read_only=True)
    host.read_only = False
    client = RunClient.find(host, None)
    for call in (
        client.request(commands.Stop()),
        partial(host.remove_run, client.id),
        partial(host.start_loops, LoopChoice()),
    ):
        with pytest.raises(BadInput, match="read-only"):
            call()
    assert halted.status()["status"] == "waiting"


def test_only_the_rows_in_view_and_only_what_changed_are_sent(halted):
    replies = []
    host = far_host(lines=replies)
    board = Board.read(host)
    window = host.read_log_window(board.clients[0].id, LogName(1), 3, around=100_000, lines_around=2)
    assert [line.text for line in window.last] == ["49998", "49999", "50000"]
    assert len(window.near) == 4 and window.near[2].start <= 100_000 < window.near[2].end
    assert host.read_changes(board.revision).runs == []
    assert max(map(len, replies[1:])) < 500


def test_a_name_in_a_call_reaches_nothing_but_what_it_is_for(halted):
    client = RunClient.find(far_host(), None)
    for call in (
        partial(client.host.read_log_bytes, client.id, LogName(check="laps/../journal.jsonl"), 0),
        partial(client.host.read_log_bytes, f"../runs/{client.id}", LogName(1), 0),
        partial(client.host.read_whole_patch, client.id, Span("", "--stat", "HEAD")),
        partial(client.host.send_request, client.id, "../../elsewhere", commands.Stop()),
        partial(client.host.send_request, client.id, new_request_id(), commands.Reload(client.run.settings)),
    ):
        with pytest.raises(BadInput):
            call()
    with pytest.raises(NoSuchRun):
        client.host.find_run("nothing")


@pytest.mark.parametrize(
    "line",
    [b"{", b'{"call":"teleport","arguments":{}}', b'{"call":"find_run","arguments":{"new":1}}'],
)
def test_a_call_that_the_host_does_not_know_is_answered(line):
    assert (
        "does not understand" in json.loads(reply_to(line, SecretFilter(LocalHost())))["failure"]["message"]
    )


@pytest.mark.parametrize("on_the_main_thread", [True, False])
def test_a_disk_that_hangs_meets_the_deadline(inside_project, monkeypatch, on_the_main_thread):
    (folder := inside_project.home / "runs" / "a1").mkdir(parents=True)
    os.mkfifo(folder / "journal.jsonl")  # Opening it waits for a writer.
    monkeypatch.setattr(deadline, "TICK_SECONDS", 0.05)
    monkeypatch.setattr(CALLS["find_run"], "deadline_seconds", 0.2)
    with pytest.raises(NoAnswer, match="gave no answer"), ThreadPoolExecutor() as pool:
        if on_the_main_thread:
            LocalHost().find_run("a1")
        else:
            pool.submit(LocalHost().find_run, "a1").result()
    os.close(os.open(folder / "journal.jsonl", os.O_RDWR))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"event":"Teleported","at":1}', "newer loopwatch: line 2 has 'Teleported'"),
        ('{"event":"Escalated","at":1,"reason":"bored","why":""}', "newer loopwatch: line 2 has 'bored'"),
        ('{"event":"Escalated","at":"noon"}', "line 2 is damaged"),
        ('{"event":"TreePrepared","at":1}', "a bug in loopwatch"),
    ],
)
def test_a_newer_event_damage_and_a_bug_are_told_apart(halted, tmp_path, monkeypatch, line, message):
    first = halted.handle().folder.journal.read_text().partition("\n")[0]
    (folder := tmp_path / "runs" / "a1").mkdir(parents=True)
    (folder / "journal.jsonl").write_text(f"{first}\n{line}\n")
    monkeypatch.setenv("LOOPWATCH_HOME", str(tmp_path))
    monkeypatch.setattr(fold, "apply", lambda run, event: 1 / 0)
    assert message in Board.read(far_host()).damaged[0]


@pytest.mark.slow
def test_a_new_copy_of_a_run_shares_only_the_plan_items_that_have_not_changed(halted):
    live = halted.handle().run
    earlier = RunValue.of(live)
    live.plan["two"].parked = "It is stuck."
    later = RunValue.of(live, earlier).run

    assert later.plan["three"] is earlier.run.plan["three"] is not live.plan["three"]
    assert (earlier.run.plan["two"].parked, later.plan["two"].parked) == (None, "It is stuck.")
    assert later.plan["one"].credited_in is later.laps[0]
