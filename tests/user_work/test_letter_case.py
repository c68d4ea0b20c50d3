"""A rename of letter case alone. `tests/systems/run mac` runs these on a disk that ignores case."""

import os

import pytest

from tests.support.shop import DONE, FIX

pytestmark = pytest.mark.portable


def names_on_disk(project):
    return [f"{folder}/{name}" for folder in ("ui", "Lib", "lib") for name in listing(project, folder)]


def listing(project, folder):
    return sorted(os.listdir(project.tree / folder)) if folder in os.listdir(project.tree) else []


@pytest.mark.slow
@pytest.mark.parametrize("flags", [pytest.param((), marks=pytest.mark.slow), ("--commit",)])
def test_land_and_rewind_keep_one_name(project, flags):
    project.write("ui/button.js", "button\n")
    project.write("Lib/util.js", "util\n")
    project.commit()
    project.run(
        f"git mv ui/button.js ui/Button.js; mv Lib x; mv x lib; {FIX}", "--done", DONE, *flags, expect=0
    )
    project.loopwatch("land", expect=0)
    for branch in ("loopwatch/shop", "main") if flags else ("loopwatch/shop",):
        landed = project.git("ls-tree", "-r", "--name-only", branch).split()
        assert landed == ["code.txt", "lib/util.js", "ui/Button.js"]

    project.loopwatch("rewind", "--lap", 0, expect=0)
    assert (
        names_on_disk(project) == ["ui/button.js", "Lib/util.js"]
        and project.read("ui/button.js") == "button\n"
    )
    project.loopwatch("rewind", "--undo", expect=0)
    assert names_on_disk(project) == ["ui/Button.js", "lib/util.js"]
