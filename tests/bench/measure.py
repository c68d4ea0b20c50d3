"""Timing, and the rows of the table."""

import statistics
import subprocess
import time

import psutil

from tests.support.terminal import Terminal

SIZE = (160, 45)
ENDLESS = ("--done", "test -e finished", "--idle-laps", "none", "--stalled-laps", "none")


def seconds(value):
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def ratio_row(work, ours, name, theirs, most):
    ratio = ours / theirs
    met = "met" if ratio <= most else "**missed**"
    return f"| {work} | {seconds(ours)} | {name}, {seconds(theirs)} | {ratio:.2f}x | {most}x | {met} |"


def limit_row(work, value, most, unit):
    return f"| {work} | {value:.3g} {unit} | | | {most} {unit} | {'met' if value <= most else '**missed**'} |"


def medians(*measures, times=7):
    """Taken in turns, so that a busy moment weighs on each alike."""
    rounds = [[measure() for measure in measures] for _ in range(times)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def command_seconds(project, *argv):
    return timed(
        lambda: subprocess.run(argv, cwd=project.tree, env=project.env, capture_output=True, check=True)
    )


def peak_megabytes(pid):
    """The most that was ever resident, which Linux keeps."""
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def cpu_seconds(*pids):
    """Of these processes and all below them, from the scheduler's own clock."""
    total = 0
    for top in map(psutil.Process, pids):
        for process in (top, *top.children(recursive=True)):
            for thread in process.threads():
                with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as times:
                    total += int(times.read().split()[0])
    return total / 1e9


def screen(project, *arguments):
    return Terminal(project, *arguments, size=SIZE)


def frame_seconds(project, text, *arguments):
    """Until the frame that holds this text of the run's own."""
    with screen(project, *arguments) as terminal:
        return terminal.seconds_until(text)
