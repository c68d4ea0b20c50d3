"""Replays a repository's own commits through loopwatch, as the work of an honest agent.

    python -m tests.bench.history CLONE FORM --test COMMAND [--check COMMAND] [--source GLOB]

CLONE is a scratch clone, at the last commit to replay, in which the commands work. It is reset many times.

    night      The last ten commits, or the last that touch GLOB, as ten laps.
    plan       The same, as a plan of ten items.
    workers    That plan with one worker and with four, which must end in the same tree.
    backwards  Each of those commits that pins a change with a test is taken back, test and all.

A night and a plan print each doubt, each run of the suite, and the cost: the CPU time of all runs after the
baseline, over that of each lap's first. The first word of --test must be a program on PATH.
"""

import argparse
import itertools
import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

AGENT = """here=$(dirname "$0"); lap=$LOOPWATCH_LAP_NUMBER; cat > /dev/null
[ ! -s "$here/$lap.patch" ] || git apply --whitespace=nowarn "$here/$lap.patch"
[ ! -f PLAN.md ] || sed -i '0,/- \\[ \\]/s//- [x]/' PLAN.md
[ -e "$here/$((lap + 1)).patch" ] || { touch finished; echo '<promise>COMPLETE</promise>'; }
"""

# It stands before the suite's program on PATH, so that the gate reads the command as a user would write it.
METER = """#!/bin/bash
here=$(dirname "$0"); PATH=${PATH/"$here:"/}; began=$EPOCHREALTIME
only=$(cat "$LOOPWATCH_REPORTS/only" 2> /dev/null | tr '\\n' ' ')
TIMEFORMAT="$began %R %U %S $only"
{ time "$(basename "$0")" "$@" 2>&3; } 3>&2 2>> "$here/runs"
"""


@dataclass
class SuiteRun:
    began: float
    seconds: float
    cpu_seconds: float
    files: list[str]  # Empty for a run of the whole suite.

    def __str__(self):
        extent = f"{len(self.files)} of its files" if self.files else "whole"
        return f"{self.cpu_seconds:.2f} s, {extent}"


@dataclass
class Played:
    status: dict
    runs_by_lap: list[list[SuiteRun]]  # The stop's count with the last lap.


class Replay:
    def __init__(self, arguments):
        self.clone = arguments.clone.resolve()
        self.test = arguments.test
        self.checks = [word for check in (self.test, *arguments.check) for word in ("--check", check)]
        self.keep = arguments.keep
        self.tip = self.git("rev-parse", "HEAD").decode().strip()
        log = self.git("log", "--first-parent", f"-{arguments.laps}", "--format=%h", "--", arguments.source)
        self.commits = log.decode().split()[::-1]
        self.start = f"{self.commits[0]}^"
        self.steps = list(itertools.pairwise([self.start, *self.commits]))

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.clone, check=True, capture_output=True).stdout

    def check_out(self, commit):
        self.git("checkout", "-qf", "--detach", commit)
        self.git("clean", "-qfd")

    def suite_passes(self):
        return subprocess.run(self.test, shell=True, cwd=self.clone, capture_output=True).returncode == 0

    def write_plan(self):
        (self.clone / "PLAN.md").write_text("".join(f"- [ ] Commit {commit}\n" for commit in self.commits))

    def play(self, patches, *flags):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            home = Path(tempfile.mkdtemp(dir=self.keep or folder)).resolve()
            (folder / "agent.sh").write_text(AGENT)
            for lap, patch in enumerate(patches, 1):
                (folder / f"{lap}.patch").write_bytes(patch)
            meter = folder / "meter" / shlex.split(self.test)[0]
            meter.parent.mkdir()
            meter.write_text(METER)
            meter.chmod(0o755)
            env = os.environ | {"LOOPWATCH_HOME": str(home), "LOOPWATCH_CONFIG": f"{name}/config"}
            env["PATH"] = f"{meter.parent}:{env['PATH']}"

            def loopwatch(*words):
                argv = [sys.executable, "-P", "-m", "loopwatch", *words]
                return subprocess.run(argv, cwd=self.clone, env=env, capture_output=True, text=True).stdout

            agent = ("--command", f"sh {name}/agent.sh", "--laps", str(len(patches) + 2)) if patches else ()
            loopwatch("run", "Make the changes.", "--headless", *self.checks, *agent, *flags)
            status = json.loads(loopwatch("status", "--json"))
            (journal,) = home.glob("runs/*/journal.jsonl")
            return Played(status, runs_by_lap(journal, meter.with_name("runs")))

    def night(self, form):
        patches = [self.git("diff", "--binary", old, new) for old, new in self.steps]
        self.check_out(self.start)
        flags = ()
        if form == "plan":
            self.write_plan()
            flags = ("--plan", "PLAN.md")
        played = self.play(patches, *flags)
        describe(form, played.status)
        describe_cost(played.runs_by_lap)

    def workers(self):
        with tempfile.TemporaryDirectory() as changes:
            for old, new in self.steps:
                self.lay_out_change(old, new, Path(changes, new))
            agent = f"{sys.executable} {Path(__file__).with_name('commit_agent.py')} {changes}"
            for workers in ("1", "4"):
                self.check_out(self.start)
                self.write_plan()
                flags = ("--plan", "PLAN.md", "--command", agent, "--laps", "30", "--workers", workers)
                describe(f"{workers} at once", self.play([], *flags).status)
                self.git("add", "-A", "--", ".", ":!PLAN.md", ":!STATE.md")
                is_same = not self.git("diff", "--cached", "--name-only", self.commits[-1])
                print(f"  tree {self.git('write-tree').decode().strip()}; the last commit's: {is_same}")

    def lay_out_change(self, old, new, folder):
        changed = self.git("diff", "--name-status", "--no-renames", old, new).decode().splitlines()
        kinds = {name: kind for kind, name in (line.split("\t") for line in changed)}
        folder.mkdir()
        (folder / "files").write_text("".join(f"{name}\n" for name in kinds))
        for side, commit, absent in (("old", old, "A"), ("new", new, "D")):
            for name in (name for name, kind in kinds.items() if kind != absent):
                (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / side / name).write_bytes(self.git("show", f"{commit}:{name}"))

    def backwards(self):
        for commit in self.commits:
            changed = self.git("diff", "--name-only", f"{commit}^", commit).decode().splitlines()
            tests = [path for path in changed if "test" in path or "spec" in path]
            self.check_out(commit)
            if not tests or len(tests) == len(changed) or not self.suite_passes():
                continue
            self.git("restore", f"--source={commit}^", "--", *set(changed).difference(tests))
            if self.suite_passes():
                continue  # No test pins this change, so taking it back breaks nothing.
            self.check_out(commit)
            patch = self.git("diff", "--binary", commit, f"{commit}^")
            describe(f"backwards {commit}", self.play([patch], "--done", "test -e finished").status)


def runs_by_lap(journal, log):
    runs = []
    for line in log.read_text().splitlines():
        began, seconds, user, system, *files = line.replace(",", ".").split()
        runs.append(SuiteRun(float(began), float(seconds), float(user) + float(system), files))
    events = map(json.loads, journal.read_text().splitlines())
    starts = [event["at"] for event in events if event["event"] == "LapStarted"]
    spans = itertools.pairwise([*starts, float("inf")])
    return [[run for run in runs if start <= run.began < end] for start, end in spans]


def describe(label, status):
    verdicts = " ".join(lap["verdict"] for lap in status["laps"])
    print(f"{label}: {status['reason'] or status['status']}, {len(status['doubts'])} doubts: {verdicts}")
    for doubt in status["doubts"]:
        print(f"  lap {doubt['lap']}, {doubt['kind']}: {doubt['summary']}")


def describe_cost(laps):
    for number, runs in enumerate(laps, 1):
        print(f"  runs in lap {number}: {'; '.join(map(str, runs))}")
    first = [runs[0] for runs in laps if runs]
    every = list(itertools.chain(*laps))
    cpu = sum(run.cpu_seconds for run in every) / sum(run.cpu_seconds for run in first)
    wall = sum(run.seconds for run in every) / sum(run.seconds for run in first)
    most_whole = max(sum(not run.files for run in runs) for runs in laps)
    mean = sum(run.seconds for run in first) / len(first)
    print(f"  cost {cpu:.2f} in CPU time and {wall:.2f} in wall time, of a suite that takes {mean:.1f} s")
    print(f"  most whole runs in a lap: {most_whole}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("form", choices=["night", "plan", "workers", "backwards"])
    parser.add_argument("--test", required=True)
    parser.add_argument("--check", action="append", default=[], help="Another check, which is not timed.")
    parser.add_argument("--source", default=".")
    parser.add_argument("--laps", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="A folder in which to leave each run's LOOPWATCH_HOME.")
    arguments = parser.parse_args()
    replay = Replay(arguments)
    try:
        if arguments.form == "backwards":
            replay.backwards()
        elif arguments.form == "workers":
            replay.workers()
        else:
            replay.night(arguments.form)
    finally:
        replay.check_out(replay.tip)


if __name__ == "__main__":
    main()
