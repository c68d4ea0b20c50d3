"""The dashboard with many hosts, each behind a real sshd and a link with a round trip of 100 ms.

All of them are on this machine, so their work competes with the screen's for its cores.
"""

import contextlib
import os
import shutil
import statistics
import sys
import time

from tests.bench.flood import PRINTER
from tests.bench.measure import ENDLESS, frame_seconds, limit_row, medians, ratio_row, screen
from tests.bench.opening import small_live_run
from tests.support import sshd
from tests.support.project import Project, wait_until

HOSTS = int(os.environ.get("LOOPWATCH_BENCH_HOSTS", "10"))
RUNS_EACH = 20
ROUND_TRIP_SECONDS = 0.1
FLOOD_SECONDS = 5


def many_hosts(project):
    if not sshd.AVAILABLE:
        print("sshd is not in LOOPWATCH_TEST_SSHD, so the hosts were left out.", file=sys.stderr)
        return
    with contextlib.ExitStack() as stack:
        alone = stack.enter_context(contextlib.closing(small_live_run(project)))
        project.run("echo $LAP > code.txt; [ $LAP = 5 ] && touch finished", *ENDLESS, expect=0)
        hosts = {f"box{number}": _host(stack, project, number) for number in range(HOSTS)}
        project.loopwatch("clean", "--force", expect=0)
        (project.tree / "finished").unlink()
        project.start("echo READY; await end", *ENDLESS)
        sshd.give_ssh(project, hosts)

        ours, theirs = medians(
            lambda: frame_seconds(project, "READY", "attach"),
            lambda: frame_seconds(alone, "READY", "attach"),
            times=11,
        )
        yield ratio_row(f"First frame, with {HOSTS} hosts of {RUNS_EACH} runs", ours, "none", theirs, 1.05)
        yield from _in_a_flood(project, *hosts["box0"])
        yield _escalations(project, [server.far for server, _ in hosts.values()])


def _host(stack, project, number):
    """Its runs are copies of the project's finished one."""
    far = stack.enter_context(contextlib.closing(Project(project.root / f"box{number}", project.env["PATH"])))
    original = project.handle().folder
    for place in range(RUNS_EACH):
        copy = far.home / "runs" / f"a{number:03d}{place:04d}"
        shutil.copytree(original.path, copy, ignore=shutil.ignore_patterns("shadow.git", "checks"))
        (copy / "journal.jsonl").write_text(original.journal.read_text().replace(original.id, copy.name))
    server = stack.enter_context(contextlib.closing(sshd.Sshd(far)))
    return server, stack.enter_context(contextlib.closing(sshd.Link(server.port, ROUND_TRIP_SECONDS)))


def _await_all_runs(terminal, live):
    wait_until(lambda: f"of {HOSTS * RUNS_EACH + live}" in terminal.text(), 120, "every host's runs")
    wait_until(lambda: "connecting" not in terminal.text(), 120, "every host")


def _in_a_flood(project, server, link):
    far = server.far
    printer = far.write("printer.py", PRINTER, under=far.outside)
    far.start(f"await go; while :; do python {printer} plain; done", *ENDLESS)
    with screen(project) as terminal:  # The newest run that is at work is the one in view.
        _await_all_runs(terminal, live=2)
        time.sleep(5)  # A host's runs are shown as last known before it has been reached.
        far.release("go")
        terminal.sees("xxxxx")
        before = link.carried["down"]
        time.sleep(FLOOD_SECONDS)
        carried = link.carried["down"] - before
        terminal.type("/")
        time.sleep(0.5)
        delays = []
        for number in range(60):
            letter = chr(0x410 + number)  # Cyrillic, which nothing else on the screen has.
            delays.append(terminal.seconds_until(letter, keys=letter))
            time.sleep(0.07)
    far.loopwatch("stop", expect=0)
    far.loopwatch("clean", "--force", far.status()["id"], expect=0)
    slow = statistics.quantiles(delays, n=20)[-1]
    yield limit_row("Key to paint, with a flood on a host in view, p95", slow * 1000, 50, "ms")
    # Ten times a second, 45 rows of 100 bytes, in base64 and with their places, and the run's progress.
    yield limit_row("Sent by that host", carried / FLOOD_SECONDS / 1000, 100, "kB/s")


def _escalations(project, fars):
    delays = []
    with screen(project) as terminal:
        _await_all_runs(terminal, live=1)
        for number, far in enumerate(fars[:5], 1):
            far.start("await halt", *ENDLESS, "--laps", 1)
            far.reached("halt")
            _await_all_runs(terminal, live=1 + number)
            far.release("halt")
            terminal.seconds_until(f"! {number} loop")
            delays.append(time.time() - far.handle().run.escalation.at)
    return limit_row("A host's new escalation is on the screen, slowest", max(delays) * 1000, 1000, "ms")
