"""The parts of reaching a host that need no server."""

import contextlib
import io
import json
import subprocess
import threading

import msgspec
import pytest

from loopwatch.base.errors import BadInput, LoopwatchError, NoSuchRun
from loopwatch.base.size_limits import OverLimit, check_json
from loopwatch.client import frames, wire
from loopwatch.client.connect import split_address, ssh_target
from loopwatch.client.connection_errors import NeverArrived, Unreachable
from loopwatch.client.local import LocalHost
from loopwatch.client.ssh import connection
from loopwatch.client.ssh.connection import trouble_at_start
from loopwatch.client.ssh.server import Server, carry_out_once
from loopwatch.client.ssh.target import SshTarget, folder_candidates
from tests.support.sshd import name_hosts

TICKET = frames.Ticket("ticket-1")
INQUIRY = frames.Ticket(TICKET.id, only_if_begun=True)


def laps(number):
    return json.dumps([{"lap": n, "said": f"é {n} " * 50} for n in range(number)], separators=",:").encode()


def across(packer, unpacker, reply):
    line = msgspec.json.encode(packer.pack(1, reply))
    assert unpacker.unpack(msgspec.json.decode(line, type=frames.Response)) == reply
    return len(line)


def test_a_run_with_one_more_lap_costs_about_that_lap():
    ends = frames.Packer(), frames.Unpacker()
    assert across(*ends, laps(200)) > 100_000
    assert across(*ends, laps(201)) < 1500
    assert across(*ends, laps(201)) < 100


def test_both_ends_forget_their_pieces_together(monkeypatch):
    monkeypatch.setattr(frames, "_MOST_REMEMBERED_CHARACTERS", 30_000)
    ends = frames.Packer(), frames.Unpacker()
    sizes = [across(*ends, laps(number)) for number in (30, 31, 90, 30, 31)]
    assert [size > 10_000 for size in sizes] == [True, False, True, True, False]


@pytest.mark.parametrize("piece", [(0, 1), (-1, 0), (1, 0)])
def test_a_piece_that_was_never_sent_is_refused(piece):
    with pytest.raises(ValueError, match="never sent"):
        frames.Unpacker().unpack(frames.Response(1, pieces=["a", piece]))


def test_a_ticket_that_comes_on_many_connections_at_once_is_carried_out_once(tmp_path):
    done, replies = [], []

    def work():
        done.append(True)
        return b'{"result":%d}' % len(done)

    def send():
        replies.append(carry_out_once(tmp_path, TICKET, work, repeatable=True))

    threads = [threading.Thread(target=send) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    replies.append(carry_out_once(tmp_path, INQUIRY, work, repeatable=True))
    assert (replies, done) == ([b'{"result":1}'] * 9, [True])


def test_a_call_that_was_said_not_to_have_arrived_does_nothing_if_it_comes_late(tmp_path):
    for ticket in (INQUIRY, TICKET):
        reply = carry_out_once(tmp_path, ticket, pytest.fail, repeatable=True)
        assert isinstance(wire.failure_in(reply), NeverArrived)


def test_a_call_that_was_cut_short_is_begun_again_only_if_that_is_safe(tmp_path):
    with pytest.raises(ZeroDivisionError):
        carry_out_once(tmp_path, TICKET, lambda: 1 / 0, repeatable=False)
    with pytest.raises(LoopwatchError, match="in the middle"):
        carry_out_once(tmp_path, TICKET, pytest.fail, repeatable=False)
    assert carry_out_once(tmp_path, INQUIRY, lambda: b"{}", repeatable=True) == b"{}"


def test_a_ticket_names_no_other_file(tmp_path):
    with pytest.raises(BadInput):
        carry_out_once(tmp_path, frames.Ticket("../outside"), pytest.fail, repeatable=True)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_words_arrive_as_they_were_typed_with_the_profile_in_force(tmp_path, shell):
    program = tmp_path / "my tools/loopwatch"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s|" "$KEY" "$@"\n')
    program.chmod(0o755)
    (tmp_path / ".profile").write_text("export KEY=set; printf noise; cat\n")
    words = ["it's $HOME", "`id`; *", "~", "a\nb", ""]
    command = SshTarget("box", "box", "'~/my tools/loopwatch'").running_loopwatch(words, terminal=False)[-1]
    env = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    ran = subprocess.run([shell, "-c", command], env=env, input="data", capture_output=True, text=True)
    assert ran.stdout.split("|")[:-1] == ["set", *words]


def test_the_host_key_check_is_left_to_the_person():
    argv = SshTarget("box", "ssh -p 2222 -J gate dev@box").serving()
    assert argv[-6:-1] == ["-p", "2222", "-J", "gate", "dev@box"]
    assert "BatchMode=yes" in argv
    assert not [word for word in argv if "HostKey" in word or "KnownHosts" in word]


def test_a_folder_that_the_shell_here_expanded_is_also_tried_under_the_hosts_home(monkeypatch):
    monkeypatch.setenv("HOME", "/Users/me")
    assert folder_candidates("/Users/me/shop") == ["/Users/me/shop", "~/shop"]
    assert folder_candidates("/Users/mel/shop") == ["/Users/mel/shop"]


def test_only_what_is_surely_a_host_is_given_to_ssh(inside_project):
    name_hosts(inside_project, '[hosts.box]\nssh = "dev@box"\n')
    assert split_address("shop") == (None, "shop")
    assert split_address("box:shop") == ("box", "shop")
    assert split_address("me@other:shop") == ("me@other", "shop")
    assert split_address("other:a1234567") == ("other", "a1234567")
    with pytest.raises(NoSuchRun, match='Did you mean "box"'):
        split_address("boxx:shop")
    with pytest.raises(BadInput, match="not a host"):
        ssh_target("-V")


def test_what_ssh_says_is_shown_as_text():
    trouble = trouble_at_start(SshTarget("box", "box"), 255, "banner\nssh: \x1b]0;title\x07no route\r\n")
    assert (trouble.why, trouble.needs_a_person) == ("no route", False)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (b"[" * 64 + b"]" * 64, None),
        (json.dumps(["[" * 99 + "\\", '"{,' * 200, {"a": [[], {}]}]).encode(), None),
        (b"[" * 65 + b"]" * 65, "nested over 64 deep"),
        (b'{"a":' * 90, "nested over 64 deep"),
        (b"[" + b"0," * 100 + b"0]", "over 100 values"),
        (b" " * 2049, "over 2 kB"),
    ],
)
def test_json_is_measured_before_it_is_parsed(content, limit):
    with pytest.raises(OverLimit, match=limit) if limit else contextlib.nullcontext():
        check_json(content, most_bytes=2048, most_values=100)


def test_a_request_over_a_limit_is_refused_by_name_and_the_next_is_answered(inside_project, monkeypatch):
    monkeypatch.setattr(frames, "LONGEST_REQUEST_BYTES", 2048)
    unknown = b'{"number":3,"question":{"call":"teleport","arguments":{}}}'
    responses = io.BytesIO()
    Server(LocalHost(), responses).serve(io.BytesIO(b"\n".join([b"x" * 9000, b"[" * 99, unknown, b""])))
    long, deep, answered = responses.getvalue().splitlines()[-3:]
    assert b"over 2 kB" in long and b"64 deep" in deep and answered.startswith(b'{"number":3')


def test_a_host_that_never_lets_its_pieces_be_forgotten_is_refused(monkeypatch):
    monkeypatch.setattr(frames, "_MOST_REMEMBERED_CHARACTERS", 1000)
    unpacker = frames.Unpacker()
    with pytest.raises(OverLimit, match="remembered"):
        for _ in range(300):
            unpacker.unpack(frames.Response(1, pieces=[""]))


@pytest.mark.parametrize(
    ("sends", "why"),
    [("", "heartbeats, but no answer"), ("[" * 99, "nested over 64 deep")],
    ids=["heartbeats", "deep"],
)
def test_a_host_that_sends_no_answer_that_can_be_used_is_given_up_on(monkeypatch, sends, why):
    greeting = frames.greeting_line(frames.Greeting("1", 0.0)).decode()
    script = 'printf %s "$0"; read request; while echo "$1"; do sleep 0.01; done'
    monkeypatch.setattr(SshTarget, "serving", lambda _: ["sh", "-c", script, greeting, sends])
    link = connection.Connection(SshTarget("box", "box"))
    link.await_greeting()
    monkeypatch.setattr(connection, "TICK_SECONDS", 0.1)
    with pytest.raises(Unreachable, match=why):
        link.exchange(b"{}", 0.5)
