import os
import random
import signal
import sys
from dataclasses import replace

import psutil
import pytest

from loopwatch.base.errors import LoopwatchError
from loopwatch.process import locks, sweep
from loopwatch.process.job import Job, end_strays, run
from tests.process.helpers import ESCAPIST, FAMILY, alive, command, family, python, until

SUPERVISOR = """
import pathlib, sys, time
from loopwatch.process import job, locks, sweep
from tests.process.helpers import command
folder = pathlib.Path(sys.argv[1])
sweep.LINUX = sys.argv[3] == "True"
print(job.Job(command(folder, sys.argv[2], lock_fd=locks.try_lock(folder / "lock"))).pid, flush=True)
time.sleep(60)
"""


@pytest.fixture(params=["native", "no subreaper"])
def brood(request, monkeypatch):
    """A script that starts processes of every kind that this system can follow, and their number."""
    if request.param == "no subreaper":
        monkeypatch.setattr(sweep, "LINUX", False)
    return (FAMILY + ESCAPIST, 5) if sweep.LINUX else (FAMILY, 4)


def finish(order, timeout=30):
    return run(order, timeout, lambda job: None)


def supervisor(request, folder, text):
    return python(SUPERVISOR, folder, text, sweep.LINUX, cwd=request.config.rootpath)


def test_output_reaches_a_private_log_byte_for_byte(tmp_path):
    content = random.Random(1).randbytes(5_000_000)
    (tmp_path / "in").write_bytes(content)
    order = command(tmp_path, "cat; echo end >/dev/stderr; exit 3", stdin=tmp_path / "in")
    ended = finish(order)
    assert (ended.code, ended.truncated, ended.timed_out) == (3, False, False)
    assert order.log.read_bytes() == content + b"end\n"
    assert order.log.stat().st_mode & 0o777 == 0o600


def test_stderr_can_have_a_log_of_its_own(tmp_path):
    order = command(tmp_path, "cat; echo out; echo err >&2", stderr_log=tmp_path / "err")
    finish(order)
    assert (order.log.read_text(), order.stderr_log.read_text()) == ("out\n", "err\n")


def test_the_command_gets_its_environment_the_marker_a_tmux_folder_and_nothing_else(tmp_path):
    order = replace(command(tmp_path, ""), argv=["/usr/bin/env"], env={"A": "é" * 50_000, "PWD": "/stale"})
    finish(order)
    *variables, tmux = order.log.read_text().splitlines()
    assert tmux.startswith("TMUX_TMPDIR=/") and not os.path.exists(tmux.partition("=")[2])
    assert variables == [
        "A=" + "é" * 50_000,
        f"PWD={tmp_path}",
        f"LOOPWATCH_LAP={order.log}",
    ]


def test_the_command_inherits_no_descriptor_and_no_ignored_signal(tmp_path):
    code = "import os\nfor fd in range(3, 256):\n try: os.fstat(fd); print(fd)\n except OSError: pass"
    lock = locks.try_lock(tmp_path / "lock")
    order = command(tmp_path, f"{sys.executable} -S -c '{code}'; yes | head -n1; kill -INT $$", lock_fd=lock)
    assert finish(order).code == -signal.SIGINT
    os.close(lock)
    assert order.log.read_text() == "y\n"


@pytest.mark.parametrize(
    "fault", [{"argv": ["no-such-program"]}, {"cwd": "/no/such"}, {"argv": ["sh", "\0"]}]
)
def test_a_command_that_cannot_start_gives_127_and_says_why(tmp_path, fault):
    order = replace(command(tmp_path, "true"), **fault)
    assert finish(order).code == 127
    assert order.log.read_text().startswith("loopwatch: cannot start")


def test_a_log_that_cannot_be_made_is_a_clear_error(tmp_path):
    with pytest.raises(LoopwatchError, match="Cannot start"):
        Job(command(tmp_path, "true", log=tmp_path / "setsid" / "log"))


def test_no_process_outlives_its_command(tmp_path, brood):
    text, size = brood
    with Job(command(tmp_path, text + "until [ -e go ]; do sleep 0.01; done")) as job:
        pids = family(tmp_path, size)
        (tmp_path / "go").touch()
        assert job.wait(20).code == 0
        assert alive(pids) == []


def test_ending_a_job_ends_its_whole_tree_and_no_other(tmp_path, brood):
    text, size = brood
    with Job(command(tmp_path, "sleep 60", log=tmp_path / "my rún" / "raw.log2")) as neighbour:
        with Job(command(tmp_path, text + "sleep 60")) as job:
            pids = family(tmp_path, size)
        assert (job.wait(0).code, alive(pids)) == (-signal.SIGTERM, [])
        assert neighbour.wait(0.05) is None


def test_term_leaves_time_to_clean_up_and_its_output_is_kept(tmp_path, brood):
    text = "trap 'sleep 0.2 && head -c 3000000 /dev/zero && exit 7' TERM; echo $$ >pids; sleep 60 & wait"
    order = command(tmp_path, text)
    with Job(order) as job:
        family(tmp_path, 1)
        assert job.end().code == 7
    assert order.log.read_bytes().count(0) == 3_000_000


def test_what_ignores_term_and_keeps_forking_is_killed(tmp_path):
    text = "trap '' TERM; while :; do sleep 60 & echo $! >>pids; sleep 0.01; done"
    with Job(command(tmp_path, text, grace_seconds=0.1)) as job:
        until((tmp_path / "pids").exists)
        assert job.end().code == -signal.SIGKILL
    assert alive(map(int, (tmp_path / "pids").read_text().split())) == []


def test_a_silent_command_times_out(tmp_path):
    assert finish(command(tmp_path, "exec >&- 2>&-; sleep 60"), 0.1).timed_out


def test_a_tick_that_raises_ends_the_tree(tmp_path):
    def tick(job):
        raise KeyError(family(tmp_path, 4))

    with pytest.raises(KeyError) as raised:
        run(command(tmp_path, FAMILY + "sleep 60"), None, tick)
    assert alive(raised.value.args[0]) == []


def test_a_command_cannot_shake_off_its_keeper(tmp_path):
    assert finish(command(tmp_path, "kill -STOP $PPID; kill -KILL 0")).code == -signal.SIGKILL


@pytest.mark.parametrize("half", ["outer", "inner"])
def test_a_killed_keeper_leaves_no_process(tmp_path, brood, half):
    text, size = brood
    with Job(command(tmp_path, text + "sleep 60")) as job:
        pids = family(tmp_path, size)
        os.kill(job.pid if half == "outer" else psutil.Process(job.pid).children()[0].pid, signal.SIGKILL)
        assert (job.wait(20).code, alive(pids)) == (None, [])


def test_a_keeper_killed_whole_leaves_no_process_that_can_be_traced(tmp_path, brood):
    with Job(command(tmp_path, FAMILY + "sleep 60")) as job:
        pids = family(tmp_path, 4)
        os.killpg(job.pid, signal.SIGKILL)
        assert (job.wait(20).code, alive(pids)) == (None, [])


def test_the_tree_dies_with_the_supervisor_and_stays_locked_until_then(request, tmp_path, brood):
    text, size = brood
    text += "trap 'touch ending; until [ -e go ]; do sleep 0.01; done' TERM; echo $$ >>pids; sleep 60 & wait"
    with supervisor(request, tmp_path, text) as process:
        pids = family(tmp_path, size + 1)
        process.kill()
    until((tmp_path / "ending").exists)
    assert locks.is_locked(tmp_path / "lock")
    (tmp_path / "go").touch()
    until(lambda: not locks.is_locked(tmp_path / "lock"))
    assert alive(pids) == []


def test_strays_of_one_run_are_ended_after_supervisor_and_keeper_were_killed(request, tmp_path, brood):
    with supervisor(request, tmp_path, FAMILY + "sleep 60") as process:
        keeper = int(process.stdout.readline())
        pids = family(tmp_path, 4)
        process.send_signal(signal.SIGSTOP)
        os.killpg(keeper, signal.SIGKILL)
        process.kill()
    assert end_strays(tmp_path / "my r") == 0
    assert alive(pids) == pids
    assert end_strays(tmp_path / "my rún") >= 4
    assert alive(pids) == []


def test_past_its_cap_a_log_says_so_and_keeps_the_end(tmp_path):
    order = command(tmp_path, "yes | head -c 30000000; echo RESULT", log_cap_bytes=1000)
    ended = finish(order)
    log = order.log.read_bytes()
    assert (ended.code, ended.truncated) == (0, True)
    assert log.startswith(b"y\n" * 500 + b"\n[loopwatch: this log stops here: it reached its limit of 1,000")
    assert log.endswith(b"y\nRESULT\n") and len(log) < 5_000_000


def test_a_log_that_cannot_grow_still_ends_with_the_result(request, tmp_path):
    code = """
import pathlib, resource, sys
from loopwatch.process.job import run
from tests.process.helpers import command
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
print(run(command(pathlib.Path(sys.argv[1]), "yes | head -c 9000000; echo RESULT"), 30, id))
"""
    with python(code, tmp_path, cwd=request.config.rootpath) as process:
        printed = process.stdout.read()
    log = (tmp_path / "my rún" / "raw.log").read_bytes()
    assert "code=0" in printed and "truncated=True" in printed
    assert log.startswith(b"y\n") and b"output was left out here" in log and log.endswith(b"RESULT\n")


def test_jobs_leave_no_descriptor_or_child_behind(tmp_path):
    me = psutil.Process()
    descriptors, children = me.num_fds(), set(me.children())
    for _ in range(5):
        Job(command(tmp_path, "sleep 60")).end()
    assert me.num_fds() <= descriptors and set(me.children()) <= children
