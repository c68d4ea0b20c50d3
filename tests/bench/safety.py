"""Prints the CPU time that the sandbox and the guard on history add: python -m tests.bench.safety"""

import os
import resource
import subprocess
import tempfile
from pathlib import Path

from loopwatch.core.model.measurement import Protection
from loopwatch.gate.protection import confinement, push_block
from loopwatch.process.sandbox import confine
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.workspace.history import History
from tests.gate.bench import settings_for

FILES = 7000


def show(what, work, times=20):
    def used():
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in both)

    before = used()
    for _ in range(times):
        work()
    print(f"{what}: {(used() - before) / times * 1000:.1f} ms")


def main(root):
    os.environ["HOME"] = str(make_private(root / "home"))
    tree, folder = make_private(root / "home/shop"), RunFolder(make_private(root / "home/state/runs/a1"))
    for number in range(FILES):
        make_private(tree / f"d{number % 70}").joinpath(f"f{number}").write_text(str(number))
    commit = "git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -q --allow-empty -m work"
    subprocess.run(f"git init -q; git add .; {commit}", shell=True, cwd=tree, check=True)
    settings = settings_for("true")

    for tool in ("bubblewrap", "landlock"):
        protection = Protection("sandboxed", tool=tool, guards=False)

        def start(protection=protection):
            bounds = confinement(settings, tree, folder, protection, os.environ)
            subprocess.run(confine(["true"], bounds), check=True)

        show(f"A command under {tool}", start)
    show("Blocking pushes", lambda: push_block(settings, tree, folder, protection, os.environ))
    show(f"Recording history, with {FILES} loose objects", lambda: History(folder, tree).begin([]), times=1)
    show("Looking for lost history", lambda: History(folder, tree).look())
    subprocess.run(commit, shell=True, cwd=tree, check=True)
    show("The same, once a lap has committed", lambda: History(folder, tree).look())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
