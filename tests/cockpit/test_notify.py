"""Notifications come from the supervisor, never hold it, and never show a secret."""

import json
import os
import pty
import select
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.settings import Agent, Budget, GateSettings, Notify, Settings
from loopwatch.core.model.usage import AgentResult, Block
from loopwatch.host.diagnosing import why_of
from loopwatch.store.folder import RunFolder
from loopwatch.supervisor.notify import bell, courier, deliveries
from loopwatch.supervisor.notify.dispatch import Notification, notify_warnings
from loopwatch.views.alerts import Alert, alert_for, in_quiet_hours
from tests.cockpit import loops
from tests.support.project import is_alive, wait_until

SECRET = "s3cr3t-t0ken"
LOUD = Alert("escalation", "shop: needs you", "Stuck <b>& so on", wake=True, quiet_hours=False)


@pytest.fixture
def server():
    """A path with "refuse" in it gets 403, and one with "hang" no answer."""
    received, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            if "hang" in self.path:
                closing.wait()
                return
            self.send_response(403 if "refuse" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.received, made.address = received, f"127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=(0.02,), daemon=True).start()
        yield made
        closing.set()
        made.shutdown()


def settings_with(notify=None, **more):
    return Settings(
        "shop", "Goal", Agent("claude"), GateSettings(), Budget(), notify=notify or Notify(), **more
    )


def alerts_of(happenings, **settings):
    run = fold.begin(
        events.RunCreated(0, 1, "id", "/tree", settings_with(**settings), events.Origin("/tree"))
    )
    found = []
    for event in happenings:
        fold.apply(run, event)
        found += filter(None, [alert_for(run, event)])
    return found


def blocked_lap(attempt, at, block):
    return [events.LapStarted(at, attempt, ""), events.LapEnded(at + 1, 1, AgentResult(block=block))]


def delivered(tmp_path, alert, notify, desktop=None, seconds=30):
    courier.deliver(Notification(alert, b"{}", notify, desktop, str(tmp_path), str(tmp_path)), seconds)
    return {each.to: (each.result, each.why) for each in deliveries.deliveries(RunFolder(tmp_path))}


@pytest.mark.slow
def test_an_escalation_arrives_with_no_screen_and_failures_are_findable_without_their_secrets(
    project, server
):
    urls = [f"json://{server.address}/{SECRET}", f"json://{server.address}/refuse/{SECRET}"]
    own_arguments = "python -c 'import psutil; print(psutil.Process().parent().cmdline())' > $OUT/argv"
    failing = f"echo {SECRET}; echo {SECRET} >&2; {own_arguments}; exit 3"
    notify = json.dumps(["cat > $OUT/heard", failing, *urls])
    handle = loops.run(project, "true", top=f"notify = {notify}", budget="laps = 1")
    wait_until(lambda: len(deliveries.deliveries(handle.folder)) == 4)
    heard = json.loads((project.outside / "heard").read_text())
    assert (heard["event"], heard["reason"], heard["id"], heard["wake"]) == (
        "escalation",
        "spent",
        handle.run.id,
        True,
    )
    assert [json.loads(body)["title"] for _, _, body in server.received] == ["shop: needs you (spent)"] * 2
    (finding,) = why_of(handle).findings
    assert sorted(finding.evidence) == ["URL 2: the server answered 403", "command 2: exit 3"]
    printed = project.loopwatch("report", "--json", expect=0).stdout
    logs = deliveries.log_path(handle.folder).read_text() + project.supervisor_logs()
    arguments = (project.outside / "argv").read_text()
    assert "/bin/sh" in arguments
    assert SECRET not in printed + logs + arguments


def test_a_hanging_notifier_does_not_hold_the_loop(project):
    hanging = 'notify = "cat > $OUT/heard; until [ -e $OUT/go ]; do sleep 0.05; done"'
    handle = loops.run(project, "put total True", top=hanging)
    assert handle.run.status == "done"
    assert deliveries.deliveries(handle.folder) == []
    project.release("go")
    assert wait_until(lambda: deliveries.deliveries(handle.folder))[0].title == "shop: done"


def test_hanging_notifiers_are_given_up_and_hold_no_other(tmp_path, server):
    notify = Notify(("sleep 600 & echo $! > pid; wait", "true"), (f"json://{server.address}/hang",))
    results = delivered(tmp_path, LOUD, notify, seconds=1)
    assert {to: result for to, (result, _) in results.items()} == {
        "command 1": "failed",
        "command 2": "sent",
        "URL 1": "failed",
    }
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())))


def test_in_quiet_hours_only_what_can_be_silent_goes_out(tmp_path, server):
    quiet = Alert("escalation", "shop: needs you", "Stuck.", wake=False, quiet_hours=True)
    urls = (f"ntfy://{server.address}/topic?mode=private&priority=max", f"mmost://{server.address}/token")
    results = delivered(tmp_path, quiet, Notify(("touch ran",), urls))
    assert {to: result for to, (result, _) in results.items()} == {
        "command 1": "skipped",
        "URL 1": "sent",
        "URL 2": "skipped",
    }
    ((_, headers, _),) = server.received
    assert headers["X-Priority"] == "low"
    assert not (tmp_path / "ran").exists()


def test_the_desktop_gets_agent_text_as_text(tmp_path):
    program = tmp_path / "notify-send"
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "{tmp_path}/arguments"\n')
    program.chmod(0o755)
    delivered(tmp_path, LOUD, Notify(), str(program))
    assert (tmp_path / "arguments").read_text().splitlines()[-3:] == [
        "--",
        LOUD.title,
        "Stuck &lt;b&gt;&amp; so on",
    ]


def test_ready_for_review_never_wakes_anyone():
    review, refusal = alerts_of(
        [events.Escalated(1, "unconfirmed", "Green."), events.Escalated(2, "oracle", "No.")]
    )
    assert (review.kind, review.wake, refusal.wake) == ("review", False, True)


def test_what_a_person_ended_makes_no_sound():
    approval = events.RequestGranted(2, commands.Request("1", "ada", commands.Approve()))
    assert [(each.title, each.wake) for each in alerts_of([approval, events.Stopped(3)])] == [
        ("shop: approved", False),
        ("shop: stopped", False),
    ]


@pytest.mark.parametrize(
    ("hour", "night", "day"), [(22, False, False), (23, True, False), (3, True, False), (7, False, True)]
)
def test_quiet_hours_may_cross_midnight(hour, night, day):
    at = datetime(2026, 6, 1, hour).timestamp()
    assert (in_quiet_hours((23 * 60, 7 * 60), at), in_quiet_hours((7 * 60, 9 * 60), at)) == (night, day)
    (alert,) = alerts_of([events.Escalated(at, "stuck", "Stuck.")], notify=Notify(quiet=(23 * 60, 7 * 60)))
    assert alert.wake is not night


def test_a_row_of_blocks_is_announced_once_when_it_becomes_long():
    happenings, at = [], 0
    for attempt in range(1, 10):  # Waits of 10, 20, 40 ... seconds.
        happenings += [*blocked_lap(attempt, at, Block("rate_limit", "429")), events.WaitStarted(at + 1, 0)]
        at += 1 + 10 * 2 ** (attempt - 1)
    assert alerts_of(happenings[: 3 * 6]) == []
    assert [alert.kind for alert in alerts_of(happenings)] == ["blocked"]


def test_an_agent_that_needs_a_person_is_announced_while_its_fallback_works_on():
    happenings = [*blocked_lap(1, 0, Block("auth", "Not logged in")), events.LapStarted(2, 2, "", agent=1)]
    happenings += [events.LapEnded(3, 1, AgentResult()), events.LapStarted(4, 3, "", agent=1)]
    (alert,) = alerts_of(happenings, fallback=(Agent("codex"),))
    assert (alert.title, alert.wake) == ("shop: claude is not logged in", True)
    assert "goes on with codex" in alert.message


@pytest.mark.slow
def test_the_start_warns_of_urls_that_cannot_work(monkeypatch):
    settings = settings_with(Notify(urls=("json://127.0.0.1/", f"nosuch://{SECRET}")))
    assert notify_warnings(settings) == ["No notification will reach URL 2: Apprise does not understand it."]
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "loopwatch[notify]" in notify_warnings(settings)[0]


def test_the_supervisor_does_not_import_apprise():
    code = "import sys, loopwatch.supervisor.loop; sys.exit('apprise' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_bell_rings_only_while_the_starting_terminal_is_at_its_prompt(tmp_path):
    ours, theirs = pty.openpty()
    name = "from loopwatch.supervisor.notify.bell import *; print(*terminal_env().values())"
    script = f"'{sys.executable}' -c '{name}' > mark; read line; sleep 600; true"
    login = f"import os; os.login_tty({theirs}); os.execv('/bin/sh', ['sh', '-c', {script!r}])"
    shell = subprocess.Popen([sys.executable, "-c", login], cwd=tmp_path, pass_fds=[theirs])
    try:
        mark = wait_until(lambda: (tmp_path / "mark").exists() and (tmp_path / "mark").read_text().strip())
        env = {bell.TERMINAL_VARIABLE: mark}
        wait_until(lambda: bell.ring(env, "shop\x1b]0;x\x07", bell=True) is None)
        assert os.read(ours, 100) == b"\x1b]2;shop\x1b\\\a"
        os.write(ours, b"\n")
        os.read(ours, 100)
        leader = psutil.Process(shell.pid)
        [program] = wait_until(lambda: [child for child in leader.children() if child.name() == "sleep"])
        assert bell.ring(env, "shop", bell=True) == "a program is using it"
        assert select.select([ours], [], [], 0)[0] == []

        leader.suspend()  # So that it leaves its child a zombie.
        wait_until(lambda: leader.status() == psutil.STATUS_STOPPED)
        program.kill()
        wait_until(lambda: program.status() == psutil.STATUS_ZOMBIE)
        assert bell.ring(env, "shop", bell=True) is None
    finally:
        os.killpg(shell.pid, 9)
        shell.wait()
        os.close(ours)
        os.close(theirs)
    assert bell.ring(env, "shop", bell=True) == "it was closed"
