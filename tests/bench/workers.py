"""Four workers on sixteen items, beside the other runners that work side by side; and eight in a flood.

The agent only sleeps and writes a file, so the figures are the schedulers' own. ralph-tui and ralphy-cli are
looked for in LOOPWATCH_TEST_JS. They call `claude` from PATH, where they find only the stand-in.
"""

import heapq
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import psutil

from tests.bench import flood
from tests.bench.measure import limit_row, ratio_row, screen, timed
from tests.support.project import LOOPWATCH, wait_until

WORKERS = 4
PLANS = {"16 items of 20 s": [20] * 16, "Every fourth takes 60 s, the rest 10 s": [60, 10, 10, 10] * 4}

# Each runner names the item in its prompt before any other, as in "job07-20s".
STAND_IN = r"""#!/bin/sh
case "$*" in *--version*) echo "2.1.358 (Claude Code)"; exit;; "auth status"*) exit;; esac
job=$LOOPWATCH_ITEM
[ -n "$job" ] || job=$({ echo "$*"; [ -t 0 ] || cat; } | grep -o 'job[0-9]*-[0-9]*s' | head -n 1)
[ -n "$job" ] || exit 1
length=${job#*-}; sleep "${length%s}"
echo "$job" > "$job.txt"
if [ -n "$LOOPWATCH_ITEM" ]; then sed -i "s/\[ \] $job/[x] $job/" PLAN.md
else git add "$job.txt"; git commit -qm "$job"
fi
text="Finished. <promise>COMPLETE</promise>"
echo '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"'"$text"'"}]}}'
echo '{"type":"result","subtype":"success","is_error":false,"result":"'"$text"'"}'
"""

PRINTER = """
import os, sys, time
line = b"x" * 99 + b"\\n"
if sys.argv[1] != "plain":
    line = b'{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"'
    line += b"x" * 20 + b'"}]}}\\n'
started = time.monotonic()
for batch in range(3000):
    os.write(1, line * 100)
    time.sleep(max(0, started + batch / 100 - time.monotonic()))
"""


def ideal_seconds(lengths):
    """Each item goes, in the plan's order, to the worker that is free first, and nothing else takes time."""
    free_at = [0] * WORKERS
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def _loopwatch(project, jobs):
    project.write("PLAN.md", "".join(f"- [ ] {job}\n" for job in jobs))
    flags = ("--agent", "claude", "--plan", "PLAN.md", "--check", "true", "--workers", str(WORKERS))
    return [*LOOPWATCH, "run", "--headless", *flags]


def _ralph_tui(project, jobs):
    stories = [
        {
            "id": job,
            "title": job,
            "description": job,
            "acceptanceCriteria": [],
            "priority": 1,
            "passes": False,
        }
        for job in jobs
    ]
    project.write("prd.json", json.dumps({"name": "bench", "branchName": "main", "userStories": stories}))
    settings = 'configVersion = "2.1"\nagent = "claude"\nautoCommit = true\nmaxIterations = 0\n'
    project.write(".ralph-tui/config.toml", settings)
    return ["ralph-tui", "run", "--prd", "prd.json", "--parallel", str(WORKERS), "--headless", "--no-setup"]


def _ralphy(project, jobs):
    tasks = "".join(f"  - title: {job}\n    completed: false\n    parallel_group: 1\n" for job in jobs)
    project.write("tasks.yaml", f"tasks:\n{tasks}")
    return ["ralphy", "--yaml", "tasks.yaml", "--parallel", "--max-parallel", str(WORKERS)]


def _night_seconds(project, lay_out, lengths):
    """From the command's start to its end, in a new repository, which must then have every item's file."""
    shutil.rmtree(project.tree)
    project.tree.mkdir()
    jobs = [f"job{number:02}-{length}s" for number, length in enumerate(lengths)]
    argv = lay_out(project, jobs)
    project.commit()
    project.git("config", "user.name", "Bench")
    project.git("config", "user.email", "bench@example.com")
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    took = timed(lambda: subprocess.run(argv, cwd=project.tree, env=project.env, timeout=900, **streams))
    made = [*os.listdir(project.tree), *project.git("log", "--all", "--name-only", "--format=").split()]
    missing = [job for job in jobs if f"{job}.txt" not in made]
    assert not missing, f"{argv[:3]} left out {missing}"
    return took


def schedules(project):
    stand_in = project.write("bin/claude", STAND_IN, under=project.outside)
    stand_in.chmod(0o755)
    peers = project.outside / "peers"
    peers.mkdir()
    installed = Path(os.environ.get("LOOPWATCH_TEST_JS", "/none"), "node_modules/.bin")
    for name in ("ralph-tui", "ralphy", "bun"):
        if (installed / name).exists():
            (peers / name).symlink_to(installed / name)
    project.env["PATH"] = os.pathsep.join([str(stand_in.parent), str(peers), project.env["PATH"]])
    project.env["DO_NOT_TRACK"] = "1"
    for title, lengths in PLANS.items():
        ours = _night_seconds(project, _loopwatch, lengths)
        yield ratio_row(f"{title}, 4 workers", ours, "the ideal schedule", ideal_seconds(lengths), 1.15)
        yield ratio_row("The same", ours, "the items end to end", sum(lengths), 1)
        for name, program, lay_out in (
            ("ralph-tui", "ralph-tui", _ralph_tui),
            ("ralphy-cli", "ralphy", _ralphy),
        ):
            if (peers / program).exists():
                yield ratio_row("The same", ours, name, _night_seconds(project, lay_out, lengths), 1)
            else:
                print(f"{name} is not in LOOPWATCH_TEST_JS, so it was left out.", file=sys.stderr)
    print(f"The load average was {os.getloadavg()[2]:.1f}.", file=sys.stderr)


def _own_megabytes(supervisor):
    """What the supervisor and its keepers hold, without the agents."""
    process = psutil.Process(supervisor)
    return sum(part.memory_info().rss for part in (process, *process.children())) / 1e6


def crowd(project):
    """Eight agents that printed without pause would measure only how the system shares out its cores."""
    project.write("PLAN.md", "".join(f"- [ ] job{number}\n" for number in range(8)))
    project.commit()
    printer = project.write("printer.py", PRINTER, under=project.outside)
    for kind, reading in (("plain", ()), ("stream-json", ("--agent", "claude"))):
        flags = (*reading, "--plan", "PLAN.md", "--check", "true", "--workers", 8)
        run = project.start(f"touch $OUT/{kind}.$LAP; await {kind}; python {printer} {kind}", *flags)
        wait_until(lambda kind=kind: len(list(project.outside.glob(f"{kind}.?"))) == 8)
        with screen(project, "attach", run) as terminal:
            terminal.seconds_until("Workers")
            project.release(kind)
            terminal.seconds_until("xxxxx")
            delays = flood.key_delays(terminal)
            megabytes = _own_megabytes(project.status()["pid"])
        project.loopwatch("stop", expect=0)
        slowest = statistics.quantiles(delays, n=20)[-1] * 1000
        yield limit_row(
            f"Key to paint, 8 workers at 10,000 lines a second each, {kind}, p95", slowest, 50, "ms"
        )
        yield limit_row(
            "A worker's memory in it: its keeper, and an eighth of the supervisor", megabytes / 8, 45, "MB"
        )
