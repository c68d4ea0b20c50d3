"""What each command costs on Django's source release, in git, with 50,000 ignored files.

LOOPWATCH_BENCH_DJANGO names the archive that `pip download --no-deps --no-binary django django` saves.
"""

import contextlib
import ctypes
import itertools
import os
import resource
import statistics
import subprocess
import time
from typing import NamedTuple

from tests.bench.measure import seconds
from tests.bench.opening import LOOPWATCH

ITEMS = int(os.environ.get("LOOPWATCH_BENCH_ITEMS", 30))
TRIES = int(os.environ.get("LOOPWATCH_BENCH_TRIES", 3))
# With 10, the source and the ignored files are there ten times over.
COPIES = int(os.environ.get("LOOPWATCH_BENCH_COPIES", 1))
IGNORED = {"node_modules": 25_000, ".venv/lib/python3/site-packages": 15_000, "build": 10_000}
_PR_SET_CHILD_SUBREAPER = 36
# Each lap edits a file of the source, adds one, and ticks its item.
_AGENT = """
    LAP=$LOOPWATCH_LAP_NUMBER
    echo "# Lap $LAP." >> django/utils/text.py; echo "LAP = $LAP" > django/utils/lap$LAP.py
    sed -i "${LAP}s/\\[ ]/[x]/" PLAN.md
"""


class Cost(NamedTuple):
    wall: float
    cpu: float


def make_tree(project):
    archive = os.environ.get("LOOPWATCH_BENCH_DJANGO")
    assert archive, __doc__
    for copy in range(COPIES):
        folder = project.tree / f"copy{copy}" if copy else project.tree
        folder.mkdir(exist_ok=True)
        subprocess.run(["tar", "xf", archive, "--strip-components=1", "-C", folder], check=True)
    for top, count in IGNORED.items():
        for number in range(count * COPIES):
            folder = project.tree / top / f"package{number // 200}" / f"lib{number // 10}"
            if number % 10 == 0:
                folder.mkdir(parents=True)
            (folder / f"file{number}.js").touch()
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/bin/python", "")
    project.write(".gitignore", "node_modules/\n.venv/\nbuild/\n")
    project.git("init", "-q", "-b", "main")
    project.git("config", "gc.auto", "0")
    project.git("-c", "core.bigFileThreshold=1", "add", "-A")  # Quicker than loose objects.
    project.commit()
    project.git("repack", "-adq", "--window=0")  # In one pack, as in a clone.
    time.sleep(1.1)  # Git reads again any file that is as new as its index.
    project.git("status")


def cost(project, *argv):
    """The CPU time is that of every process, the detached supervisor and all below it included."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before, started = _cpu_of_children(), time.perf_counter()
    ended = subprocess.run(argv, cwd=project.tree, env=project.env, capture_output=True, text=True)
    wall = time.perf_counter() - started
    assert ended.returncode == 0, f"{argv}\n{ended.stdout}\n{ended.stderr}"
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return Cost(wall, _cpu_of_children() - before)


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_plan(project, items, check="true"):
    """Starts from the release as it was committed."""
    project.git("checkout", "-q", "--", ".")
    project.git("clean", "-fdq")
    project.write("PLAN.md", "".join(f"- [ ] item {number}.\n" for number in range(items)))
    project.git("add", "PLAN.md")
    project.git("commit", "-qm", "Plan", "--allow-empty")
    flags = ("--plan", "PLAN.md", "--check", check, "--done", f"test -e django/utils/lap{items}.py")
    script = project.write("agent.sh", _AGENT, under=project.outside)
    agent = ("--command", f"sh {script}", "--laps", str(items))
    taken = cost(project, LOOPWATCH, "run", "Work", *agent, *flags)
    assert project.verdicts() == ["verified"] * items
    return taken


def _median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _a_lap(whole, one_lap):
    return Cost(*((all_laps - first) / (ITEMS - 1) for all_laps, first in zip(whole, one_lap, strict=True)))


def table(project):
    def row(work, ours, most=None):
        status = _median([cost(project, "git", "status") for _ in range(5)])
        target = "| |"
        if most and COPIES == 1:
            target = f"{most} s | {'met' if ours.wall <= most else '**missed**'} |"
        return (
            f"| {work} | {seconds(ours.wall)}, CPU {seconds(ours.cpu)} "
            f"| `git status`, {seconds(status.wall)}, CPU {seconds(status.cpu)} "
            f"| {ours.wall / status.wall:.1f}x | {target}"
        )

    def command(*arguments):
        return _median([cost(project, LOOPWATCH, *arguments) for _ in range(TRIES)])

    yield row("`check`", command("check", "--check", "true"), 0.5)
    tries = [(run_plan(project, 1), cost(project, LOOPWATCH, "archive")) for _ in range(TRIES)]
    one_lap, archive = map(_median, zip(*tries, strict=True))
    yield row("A run of one lap, from start to end", one_lap, 2.5)
    yield row("`archive`", archive, 1)
    # loopwatch knows that `true` writes nothing. After a real check it looks for reports, and at the tree.
    opaque = "sh -c :"
    first = run_plan(project, 1, opaque)
    yield row("A run of one lap, with a check that might write", first)
    yield row("A lap, with that check", _a_lap(run_plan(project, ITEMS, opaque), first))
    yield row(f"A lap of a plan of {ITEMS} items", _a_lap(run_plan(project, ITEMS), one_lap), 0.4)
    for name in ("status", "list", "report", "diff", "why"):
        yield row(f"`{name}`", command(name))
    branches = (f"try{number}" for number in itertools.count())
    landed = _median([cost(project, LOOPWATCH, "land", "--branch", next(branches)) for _ in range(TRIES)])
    assert project.git("rev-list", "--count", "main..try0") == f"{ITEMS}\n"
    yield row(f"`land` of {ITEMS} items, with nothing to measure", landed, 1.5)
    yield row(f"`clean` of those {TRIES + 3} runs", cost(project, LOOPWATCH, "clean", "--yes", "--force"))


def django(project):
    make_tree(project)
    yield from table(project)
