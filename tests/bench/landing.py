"""What `land` costs on a large change."""

import itertools
import os
import shutil

from tests.bench.measure import command_seconds, limit_row, medians, ratio_row
from tests.bench.opening import LOOPWATCH

FILES = int(os.environ.get("LOOPWATCH_BENCH_FILES", 10_000))


def land(project):
    """Each try starts from a repository that has none of the files' objects."""
    project.commit()
    git_dir, empty = project.tree / ".git", project.outside / "empty.git"
    shutil.copytree(git_dir, empty)
    for number in range(FILES):
        project.write(
            f"src/part{number // 100}/file{number}.txt", f"line {number}\n" * 20, under=project.outside
        )
    project.run('cp -R "$OUT/src" .', "--done", "test -d src", expect=0)

    def afresh(command, tip):
        shutil.rmtree(git_dir)
        shutil.copytree(empty, git_dir)
        seconds = command_seconds(project, "sh", "-c", command)
        assert len(project.git("ls-tree", "-r", tip, "src").splitlines()) == FILES
        return seconds

    commit = "git add -A && git -c gc.auto=0 -c user.name=A -c user.email=a@example.com commit -qm Work"
    ours, theirs = medians(
        lambda: afresh(f"{LOOPWATCH} land", "loopwatch/shop"), lambda: afresh(commit, "HEAD"), times=5
    )
    yield ratio_row(f"`land` of {FILES:,} new files", ours, "`git add -A && git commit`", theirs, 3)


def land_items(project):
    """A tree of Django's size, with a commit for each of 30 items and nothing to measure."""
    for number in range(7000):
        project.write(f"src/part{number // 100}/file{number}.txt", f"line {number}\n" * 20)
    for number in range(50_000):
        project.write(f"node_modules/part{number // 100}/{number}.js", "")
    project.write(".gitignore", "node_modules/\n")
    project.write("PLAN.md", "".join(f"- [ ] item {number}.\n" for number in range(30)))
    project.commit()
    script = """
        echo $LAP >> src/part0/file0.txt; echo $LAP > src/part1/new$LAP.txt
        sed "s/. . $LOOPWATCH_ITEM$/[x] $LOOPWATCH_ITEM/" PLAN.md > next; mv next PLAN.md
    """
    flags = ("--plan", "PLAN.md", "--check", "true", "--done", "test -e src/part1/new30.txt", "--laps", 30)
    project.run(script, *flags, expect=0)
    branches = (f"try{number}" for number in itertools.count())
    (taken,) = medians(
        lambda: command_seconds(project, LOOPWATCH, "land", "--branch", next(branches)), times=5
    )
    assert project.git("rev-list", "--count", "main..try0") == "30\n"
    yield limit_row("`land` of 30 items, in 7,000 files and 50,000 ignored ones", taken, 1.5, "s")
