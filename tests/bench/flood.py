"""An agent that prints as fast as it can, with the screen open."""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.bench.measure import ENDLESS, SIZE, limit_row, medians, peak_megabytes, ratio_row, screen
from tests.support.project import wait_until
from tests.support.terminal import Terminal

# It times itself, one write a line, as agents stream.
PRINTER = """
import os, sys, time
if sys.argv[1] == "plain":
    line = b"\\x1b[32m%09d\\x1b[0m " + b"x" * 80 + b"\\n"
else:
    line = b'{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"%09d '
    line += b"x" * 10 + b'"}]}}\\n'
assert len(line % 0) == 100
started = time.perf_counter()
for number in range(500_000):
    os.write(1, line % number)
with open(os.environ["OUT"] + "/took.draft", "w") as file:
    file.write(str(time.perf_counter() - started))
os.rename(file.name, os.environ["OUT"] + "/took")
"""


def _printer(project, kind):
    return f"python {project.write('printer.py', PRINTER, under=project.outside)} {kind}"


def _took(project):
    path = project.outside / "took"
    wait_until(path.exists, 300)
    took = float(path.read_text())
    path.unlink()
    return took


def _start(project, kind, script):
    for name in ("go", "go.reached"):
        (project.outside / name).unlink(missing_ok=True)
    reading = ("--agent", "claude") if kind == "stream-json" else ()
    return project.start(f"await go; {script}", *reading, *ENDLESS, "--laps", 1)


def throughput(project):
    reference = project.outside / "reference"
    mprocs = Path(os.environ.get("LOOPWATCH_TEST_JS", "/none"), "node_modules/.bin/mprocs")
    for kind in ("plain", "stream-json"):
        printer, peaks = _printer(project, kind), []

        def piped(printer=printer):
            subprocess.run(f"{printer} | cat > {reference}", shell=True, env=project.env, check=True)
            return _took(project)

        def watched(kind=kind, printer=printer, peaks=peaks):
            run = _start(project, kind, f"{printer}; await end")
            with screen(project, "attach", run) as terminal:
                terminal.seconds_until("output")
                time.sleep(1)  # Past its start-up, as a screen that has been open is.
                project.release("go")
                took = _took(project)
                terminal.seconds_until("000499999")
                peaks.append((peak_megabytes(terminal.process.pid), peak_megabytes(project.status()["pid"])))
            project.loopwatch("stop", expect=0)
            logged = project.handle().folder.lap(1).raw.read_bytes()
            assert hashlib.sha256(logged).digest() == hashlib.sha256(reference.read_bytes()).digest()
            project.loopwatch("clean", expect=0)
            return took

        def under_mprocs(printer=printer):
            project.write(
                "mprocs.json", json.dumps({"procs": {"agent": {"shell": printer}}}), under=project.outside
            )
            with Terminal(
                project, "-c", project.outside / "mprocs.json", program=[mprocs], size=SIZE
            ) as terminal:
                took = _took(project)
                terminal.type("Q")
                terminal.wait()
            return took

        pipe, ours = medians(piped, watched)
        yield ratio_row(f"500,000 lines, {kind}; log exact", ours, "a pipe to a file", pipe, 1.2)
        if mprocs.exists():
            yield ratio_row("The same", ours, "mprocs", medians(under_mprocs, times=3)[0], 1)
        else:
            print("mprocs is not in LOOPWATCH_TEST_JS, so it was left out.", file=sys.stderr)
        yield limit_row("The screen's peak memory in it", max(peak[0] for peak in peaks), 70, "MB")
        yield limit_row("The supervisor's", max(peak[1] for peak in peaks), 35, "MB")


def key_delays(terminal):
    terminal.type("/")
    time.sleep(0.5)
    delays = []
    for number in range(60):
        letter = chr(0x410 + number)  # Cyrillic, which nothing else on the screen has.
        delays.append(terminal.seconds_until(letter, keys=letter))
        time.sleep(0.07)
    return delays


def keys(project):
    for kind in ("plain", "stream-json"):
        run = _start(project, kind, f"while :; do {_printer(project, kind)}; done")
        with screen(project, "attach", run) as terminal:
            terminal.seconds_until("output")
            project.release("go")
            terminal.seconds_until("xxxxx")
            delays = key_delays(terminal)
        project.loopwatch("stop", expect=0)
        project.loopwatch("clean", expect=0)
        yield limit_row(
            f"Key to paint in a {kind} flood, p95", statistics.quantiles(delays, n=20)[-1] * 1000, 50, "ms"
        )
