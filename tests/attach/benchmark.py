"""How long a held agent runs first, and what watching costs. Run: python -m tests.attach.benchmark"""

import statistics
import tempfile
from pathlib import Path

import psutil

from tests.attach.theirs import Theirs
from tests.support.project import Project, path_without_agents

LAPS = 40
# It writes down the time for as long as it runs, so the last line before a hold shows when it was stopped.
AGENT = """
    #!/bin/bash
    until [ -e "$OUT/go" ]; do echo $EPOCHREALTIME; done > "$OUT/times"; rm "$OUT/go"; echo $$ > work
"""


def cost_of(pid, seconds=5):
    process = psutil.Process(pid)
    return f"{process.cpu_percent(seconds):.1f}% of a core, {process.memory_info().rss / 1e6:.0f} MB"


def main(root):
    (root / "path").mkdir()
    project = Project(root, path_without_agents(root / "path"))
    theirs = Theirs(project)
    try:
        theirs.agent("await first")
        loop = theirs.start('while :; do echo $EPOCHREALTIME > "$OUT/born"; claude -p < PROMPT.md; done')
        project.reached("first")
        theirs.attach("--laps", "1", "--stalled-laps", "none")
        print("Watching a lap:", cost_of(project.status()["pid"]))
        project.loopwatch("hold", expect=0)
        print("With the hold on:", cost_of(project.status()["pid"]))
        (theirs.bin / "claude").unlink()
        theirs.program("claude", AGENT)
        project.release("first")
        ran = []
        for lap in range(1, LAPS + 1):
            theirs.gated(lap)
            theirs.held()
            times, born = project.outside / "times", float((project.outside / "born").read_text())
            last = times.read_text().split()[-1:] if times.exists() else []
            ran.append(max(0.0, float(last[0]) - born) * 1000 if last else 0.0)
            project.release("go")
            project.loopwatch("retry", expect=0)
        print(f"A held agent ran for {statistics.median(ran):.0f} ms (median), {max(ran):.0f} ms at most")
        assert loop.poll() is None
    finally:
        theirs.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
