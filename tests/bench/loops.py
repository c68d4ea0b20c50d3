"""What a loop costs: a lap, a snapshot, an idle minute, and two thousand laps."""

import time

import psutil

from loopwatch.workspace.snapshots import Snapshots
from tests.bench.measure import (
    ENDLESS,
    command_seconds,
    cpu_seconds,
    limit_row,
    medians,
    peak_megabytes,
    ratio_row,
    screen,
    timed,
)
from tests.bench.opening import LOOPWATCH, beside_a_small_run
from tests.support.project import wait_until

IDLE_SECONDS = 30


def _fill(project, files):
    for number in range(files):
        project.write(f"src/part{number // 100}/file{number}.txt", f"line {number}\n" * 20)
    project.commit()
    time.sleep(1.1)  # Git reads again any file that is as new as its index.
    project.git("status")


def idle(project):
    project.start("echo READY; sleep 600", *ENDLESS)
    with screen(project, "attach") as terminal:
        terminal.seconds_until("READY")
        time.sleep(3)
        pids = terminal.process.pid, project.status()["pid"]
        before = cpu_seconds(*pids)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(*pids) - before) / IDLE_SECONDS
    yield limit_row("Idle: screen, supervisor and keeper", share * 100, 1, "% of a core")


def lap_overhead(project):
    _fill(project, 1000)
    agent, check = "sleep 1; date +%N > code.txt", "test -s code.txt"
    run = f"{LOOPWATCH} run Work --command '{agent}' --check '{check}' --stalled-laps none; [ $? = 1 ]"
    shell = f"for lap in $(seq 20); do sh -c '{agent}'; sh -c '{check}'; done"
    ours, theirs = medians(
        lambda: command_seconds(project, "sh", "-c", run),
        lambda: command_seconds(project, "sh", "-c", shell),
        times=1,
    )
    assert project.verdicts() == ["verified"] * 20
    yield ratio_row("20 laps of a 1 s agent, 1,000 files", ours, "a shell loop", theirs, 1.1)


def snapshot(project):
    _fill(project, 50_000)
    snapshots = Snapshots.create(project.root / "shadow.git", project.tree)
    first = timed(snapshots.take)

    def edited(measure):
        project.write("src/part7/file700.txt", f"{time.time()}\n")
        return measure()

    def status():
        return command_seconds(project, "git", "status")

    for work, around in (("unchanged", lambda measure: measure()), ("one edited", edited)):
        ours, theirs = medians(
            lambda around=around: around(lambda: timed(snapshots.take)), lambda around=around: around(status)
        )
        yield ratio_row(f"Snapshot of 50,000 files, {work}", ours, "`git status`", theirs, 2)
    yield f"| The first, which stores them all | {first:.1f} s | | | | |"


def soak(project):
    script = "echo $LAP > code.txt; case $LAP in 201|2001) echo READY; await lap$LAP;; esac"
    project.start(script, "--check", "test -s code.txt", *ENDLESS, "--laps", "none")
    supervisor, held = psutil.Process(wait_until(lambda: project.status()["pid"])), []
    for lap in ("lap201", "lap2001"):
        wait_until((project.outside / f"{lap}.reached").exists, 3600)
        # The waiting agent's own children come and go, so only the supervisor's are counted.
        held.append((min(supervisor.num_fds() for _ in range(50)), len(supervisor.children())))
        project.release("lap201")
    laps = project.handle().run.laps
    early, late = (laps[first + 199].ended_at - laps[first].started_at for first in (0, 1800))
    yield ratio_row("Laps 1,801 to 2,000 of a soak", late, "laps 1 to 200", early, 1.1)
    yield limit_row("Descriptors gained in 1,800 laps", held[1][0] - held[0][0], 0, "more")
    yield limit_row("Processes gained", held[1][1] - held[0][1], 0, "more")
    yield limit_row("The supervisor's peak memory by then", peak_megabytes(supervisor.pid), 35, "MB")
    (project.home / "seen").write_text(str(time.time()))  # Or the screen would open on the night's news.
    yield beside_a_small_run(project, "Open that run of 2,000 laps", "attach")
