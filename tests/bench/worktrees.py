"""How long a worktree takes to be ready."""

import os
import random
import shutil

from loopwatch.workspace.worktrees import make_worktree, remove_worktree
from tests.bench.measure import command_seconds, medians, ratio_row, timed

TRACKED, IGNORED = 7_000, 50_000


def worktree(project):
    """File sizes are spread as those of installed packages are: most under 4 kB, and a few far larger."""
    chance = random.Random(0)
    os.environ["LOOPWATCH_HOME"] = str(project.home)
    project.write(".gitignore", "node_modules/\n")
    for top, count in (("src", TRACKED), ("node_modules", IGNORED)):
        for number in range(count):
            lines = f"export const line{number} = 1;\n" * int(chance.lognormvariate(4, 1.5))
            project.write(f"{top}/part{number // 200}/lib{number // 10}/file{number}.js", lines)
    project.commit()
    project.git("gc", "-q")
    copy = project.outside / "copy"

    def ours():
        seconds = timed(lambda: make_worktree(project.tree, copy))
        remove_worktree(copy)
        return seconds

    def theirs():
        seconds = command_seconds(project, "cp", "-a", project.tree, copy)
        shutil.rmtree(copy)
        return seconds

    our_seconds, their_seconds = medians(ours, theirs, times=3)
    work = f"A worktree of {TRACKED:,} files and {IGNORED:,} ignored ones"
    yield ratio_row(work, our_seconds, "`cp -a`", their_seconds, 1.5)
