"""How soon the screen, and `status`, answer."""

import shutil
import sys
import time
from pathlib import Path

from tests.bench.measure import (
    ENDLESS,
    SIZE,
    command_seconds,
    frame_seconds,
    limit_row,
    medians,
    peak_megabytes,
    ratio_row,
    screen,
)
from tests.support.project import Project
from tests.support.terminal import Terminal

MINIMAL_APP = """
from textual.app import App
from textual.widgets import Static

class Minimal(App):
    def compose(self):
        yield Static("READY")

Minimal().run()
"""
LOOPWATCH = Path(sys.executable).with_name("loopwatch")


def small_live_run(project):
    """In a home of its own, so that it is the only run there."""
    small = Project(project.root / "small", project.env["PATH"])
    small.start("echo READY; await end", *ENDLESS)
    small.reached("end")
    return small


def beside_a_small_run(project, work, *arguments):
    small = small_live_run(project)
    try:
        ours, theirs = medians(
            lambda: frame_seconds(project, "READY", *arguments),
            lambda: frame_seconds(small, "READY", "attach"),
        )
    finally:
        small.close()
    return ratio_row(work, ours, "a small run", theirs, 1.5)


def first_frame(project):
    project.start("echo READY; await end", *ENDLESS)

    def minimal():
        with Terminal(project, "-c", MINIMAL_APP, program=[sys.executable], size=SIZE) as terminal:
            return terminal.seconds_until("READY")

    ours, theirs = medians(lambda: frame_seconds(project, "READY", "attach"), minimal, times=11)
    yield ratio_row("First frame, on a live run", ours, "a minimal Textual app", theirs, 2)


def large_log(project):
    filler = "yes 'the quick brown fox jumps over the lazy dog, and then does so again' | head -c 500000000"
    project.start(f"{filler}; {filler}; echo; echo READY; await end", *ENDLESS)
    project.reached("end")
    yield beside_a_small_run(project, "Open a 1 GB log", "attach")

    def search():
        """For text that is not there, so that every byte is read."""
        with screen(project, "attach") as terminal:
            terminal.seconds_until("READY")
            terminal.type("/Needle")
            time.sleep(0.5)
            took = terminal.seconds_until("output has", keys="\r")
            peaks.append(peak_megabytes(terminal.process.pid))
        return took

    peaks, log = [], project.handle().folder.lap(1).raw
    ours, theirs = medians(
        search, lambda: command_seconds(project, "sh", "-c", f"! grep -F Needle {log}"), times=5
    )
    yield ratio_row("Search it", ours, "`grep -F`", theirs, 3)
    yield limit_row("The screen's peak memory in that", max(peaks), 70, "MB")


def many_runs(project):
    """Copies of one real run of five laps."""
    project.run("echo $LAP > code.txt; [ $LAP = 5 ] && touch finished", *ENDLESS, expect=0)
    first, listed = project.handle().folder, []
    for number in range(1, 500):
        copy = first.path.with_name(f"a{number:07d}")
        shutil.copytree(first.path, copy, ignore=shutil.ignore_patterns("shadow.git", "checks"))
        (copy / "journal.jsonl").write_text(first.journal.read_text().replace(first.id, copy.name))
        if number in (49, 499):
            listed += medians(lambda: command_seconds(project, LOOPWATCH, "list"))
    yield ratio_row("`list` of 500 runs", listed[1], "of 50", listed[0], 10)
    (project.tree / "finished").unlink()
    run = project.start("echo READY; await end", *ENDLESS)
    yield beside_a_small_run(project, "Open a list of 500 runs", "attach", run)


def status(project):
    project.run("echo $LAP > code.txt", *ENDLESS, "--laps", 5, expect=1)
    ours, theirs = medians(
        lambda: command_seconds(project, LOOPWATCH, "status"),
        lambda: command_seconds(project, sys.executable, "-c", "pass"),
        times=21,
    )
    yield ratio_row("`loopwatch status`", ours, "`python -c pass`", theirs, 8)
