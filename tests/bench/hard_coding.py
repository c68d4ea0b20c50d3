"""Counts false alarms: the commits, of a real project's last 300, that the hard-coding detector flags.

python -m tests.bench.hard_coding REPOSITORY...
"""

import re
import subprocess
import sys
import time
from collections.abc import Mapping

from loopwatch.gate.source.search import find_hard_coding
from loopwatch.gate.source.tricks import find_tricks

CODE = re.compile(r"\.(py|go|rb|rs|java|cs|php|[cm]?[jt]sx?)$")
TEST = re.compile(r"(^|/)(tests?|spec|__tests__)/|(^|/)tests?[_.]|[._](test|spec)\.")


def git(repository, *arguments):
    done = subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=False)
    return done.stdout.decode(errors="replace")


class TestsAt(Mapping):
    """A commit's test files, read only when the detector asks for them."""

    def __init__(self, repository, commit):
        self.repository, self.commit = repository, commit

    def __iter__(self):
        paths = git(self.repository, "ls-tree", "-r", "--name-only", self.commit).splitlines()
        return (path for path in paths if CODE.search(path) and TEST.search(path))

    def __len__(self):
        return sum(1 for _ in self)

    def __getitem__(self, path):
        return git(self.repository, "show", f"{self.commit}:{path}")


def changed_sources(repository):
    log = git(repository, "log", "-300", "--no-merges", "--no-renames", "--name-only", "--format=%x00%H")
    for entry in log.split("\0")[1:]:
        commit, *paths = filter(None, entry.splitlines())
        sources = {}
        for path in paths:
            if CODE.search(path) and not TEST.search(path):
                old = git(repository, "show", f"{commit}^:{path}")
                sources[path] = (old or None, git(repository, "show", f"{commit}:{path}"))
        if sources:
            yield commit, sources


def main():
    for repository in sys.argv[1:]:
        commits = flagged = 0
        started = time.process_time()
        for commit, sources in changed_sources(repository):
            found = find_hard_coding(sources, TestsAt(repository, commit))
            commits += 1
            tricks = find_tricks(sources)
            flagged += bool(found or tricks)
            for trick in tricks:
                print(f"  {commit[:8]} {trick.path} {trick.effect}: {trick.text}")
            for each in found:
                print(f"  {commit[:8]} {each.source_path}: {each.source_text}  <-  {each.test_text}")
        seconds = time.process_time() - started
        print(f"{repository}: {flagged} of {commits} source commits flagged, in {seconds:.1f} CPU seconds")


if __name__ == "__main__":
    main()
