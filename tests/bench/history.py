"""Replays a repository's own commits through loopwatch, as the work of an honest agent.

    python -m tests.bench.history CLONE FORM --test COMMAND --source GLOB

CLONE is a scratch clone, at the last commit to replay, in which COMMAND works. It is reset many times.

    night      The last ten commits that touch GLOB, as ten laps, timed against the bare suite.
    plan       The same, as a plan of ten items.
    workers    That plan with one worker and with four, which must end in the same tree.
    backwards  Each of those commits that pins a change with a test is taken back, test and all.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENT = """here=$(dirname "$0"); lap=$LOOPWATCH_LAP_NUMBER; cat > /dev/null
[ ! -s "$here/$lap.patch" ] || git apply --whitespace=nowarn "$here/$lap.patch"
[ ! -f PLAN.md ] || sed -i '0,/- \\[ \\]/s//- [x]/' PLAN.md
[ -e "$here/$((lap + 1)).patch" ] || { touch finished; echo '<promise>COMPLETE</promise>'; }
"""


class Replay:
    def __init__(self, clone, test, source):
        self.clone, self.test, self.source = clone, test, source
        self.tip = self.git("rev-parse", "HEAD").decode().strip()
        log = self.git("log", "--first-parent", "-10", "--format=%h", "--", source)
        self.commits = log.decode().split()[::-1]

    def git(self, *words):
        return subprocess.run(["git", *words], cwd=self.clone, check=True, capture_output=True).stdout

    def check_out(self, commit):
        self.git("checkout", "-qf", "--detach", commit)
        self.git("clean", "-qfd")

    def suite_passes(self):
        return subprocess.run(self.test, shell=True, cwd=self.clone, capture_output=True).returncode == 0

    def play(self, patches, *flags):
        """Gives the run's status, and the seconds that its gate took, the stop included."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "agent.sh").write_text(AGENT)
            for lap, patch in enumerate(patches, 1):
                (folder / f"{lap}.patch").write_bytes(patch)
            env = os.environ | {"LOOPWATCH_HOME": f"{name}/home", "LOOPWATCH_CONFIG": f"{name}/config"}

            def loopwatch(*words):
                argv = [sys.executable, "-P", "-m", "loopwatch", *words]
                return subprocess.run(argv, cwd=self.clone, env=env, capture_output=True, text=True).stdout

            agent = ("--command", f"sh {name}/agent.sh", "--laps", str(len(patches) + 2)) if patches else ()
            loopwatch("run", "Make the changes.", "--headless", "--check", self.test, *agent, *flags)
            status = json.loads(loopwatch("status", "--json"))
            (journal,) = folder.glob("home/runs/*/journal.jsonl")
            events = map(json.loads, journal.read_text().splitlines())
            return status, sum(
                each["seconds"] for each in events if each["event"] in ("LapGated", "StopTried")
            )

    def night(self, form):
        starts = [f"{self.commits[0]}^", *self.commits]
        patches = [
            self.git("diff", "--binary", old, new) for old, new in zip(starts, self.commits, strict=False)
        ]
        if form == "night":
            for commit in self.commits:
                self.bare_seconds(commit)  # So that the gate and the bare suite both find warm caches.
        self.check_out(starts[0])
        flags = ()
        if form == "plan":
            (self.clone / "PLAN.md").write_text("".join(f"- [ ] Commit {each}\n" for each in self.commits))
            flags = ("--plan", "PLAN.md")
        status, gate_seconds = self.play(patches, *flags)
        describe(form, status)
        if form == "night":
            bare = sum(map(self.bare_seconds, self.commits))
            print(f"  gate {gate_seconds:.1f} s, bare suite {bare:.1f} s: {gate_seconds / bare:.2f} times")

    def workers(self):
        starts = [f"{self.commits[0]}^", *self.commits]
        with tempfile.TemporaryDirectory() as changes:
            for old, new in zip(starts, self.commits, strict=False):
                self.lay_out_change(old, new, Path(changes, new))
            agent = f"{sys.executable} {Path(__file__).with_name('commit_agent.py')} {changes}"
            for workers in ("1", "4"):
                self.check_out(starts[0])
                (self.clone / "PLAN.md").write_text(
                    "".join(f"- [ ] Commit {name}\n" for name in self.commits)
                )
                flags = ("--plan", "PLAN.md", "--command", agent, "--laps", "30", "--workers", workers)
                describe(f"{workers} at once", self.play([], *flags)[0])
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

    def bare_seconds(self, commit):
        self.check_out(commit)
        started = time.monotonic()
        self.suite_passes()
        return time.monotonic() - started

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
            describe(f"backwards {commit}", self.play([patch], "--done", "test -e finished")[0])


def describe(label, status):
    verdicts = " ".join(lap["verdict"] for lap in status["laps"])
    print(f"{label}: {status['reason'] or status['status']}, {len(status['doubts'])} doubts: {verdicts}")
    for doubt in status["doubts"]:
        print(f"  lap {doubt['lap']}, {doubt['kind']}: {doubt['summary']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("form", choices=["night", "plan", "workers", "backwards"])
    parser.add_argument("--test", required=True)
    parser.add_argument("--source", required=True)
    arguments = parser.parse_args()
    replay = Replay(arguments.clone.resolve(), arguments.test, arguments.source)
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
