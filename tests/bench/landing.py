"""What `land` costs on a large change."""

import os
import shutil

from tests.bench.measure import command_seconds, medians, ratio_row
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
