"""Prints each figure beside its baseline, from the same run. Usage: python -m tests.bench [NAME ...]"""

import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

import loopwatch
from tests.bench import (
    flood,
    graphs,
    hosts,
    landing,
    large_tree,
    loops,
    memory,
    opening,
    pages,
    plans,
    workers,
    worktrees,
)
from tests.support.project import Project, path_without_agents

BENCHMARKS = {
    "flood": flood.throughput,
    "keys": flood.keys,
    "frame": opening.first_frame,
    "log": opening.large_log,
    "runs": opening.many_runs,
    "soak": loops.soak,
    "idle": loops.idle,
    "laps": loops.lap_overhead,
    "snapshot": loops.snapshot,
    "graph": graphs.look_up,
    "land": landing.land,
    "django": large_tree.django,
    "pages": pages.pages,
    "worktree": worktrees.worktree,
    "diff": memory.large_diff,
    "plan": memory.large_plan,
    "status": opening.status,
    "plans": plans.reading,
    "hosts": hosts.many_hosts,
    "workers": workers.schedules,
    "crowd": workers.crowd,
}


def main(names):
    compileall.compile_dir(Path(loopwatch.__file__).parent, quiet=1)  # As an installer does.
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | loopwatch | Beside | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="loopwatch-bench-") as scratch:
            (programs := Path(scratch, "path")).mkdir()
            project = Project(Path(scratch), path_without_agents(programs))
            try:
                for row in BENCHMARKS[name](project):
                    print(row, flush=True)
            finally:
                project.close()


main(sys.argv[1:])
