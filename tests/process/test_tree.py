import os
import sys

import pytest

from loopwatch.process.job import Job, run
from loopwatch.process.tree import ProcessSampler, inside_lap
from tests.process.helpers import command, family, until

ASK = "import sys; from loopwatch.process.tree import *; print(*(inside_lap(Path(p)) for p in sys.argv[1:]))"


@pytest.mark.parametrize("disguise", ["", "env -i ./setsid"])
def test_a_lap_is_known_from_inside_even_without_its_marker(tmp_path, disguise):
    order = command(tmp_path, f"{disguise} {sys.executable} -c '{ASK}' my*n my; true")
    run(order, 30, id)
    assert order.log.read_text() == "True False\n"
    assert not inside_lap(order.log.parent)


def test_the_marker_alone_is_enough(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_LAP", str(tmp_path / "runs" / "log"))
    assert inside_lap(tmp_path)


def test_a_sample_shows_the_commands_tree_and_what_it_uses(tmp_path):
    sampler = ProcessSampler()
    with Job(command(tmp_path, "sh -c 'echo $$ >pids; while :; do :; done' & wait")) as job:
        (busy,) = family(tmp_path, 1)
        until(lambda: sampler.sample(job.pid)[1].cpu_percent > 1)
        shell, child = sampler.sample(job.pid)
    assert (shell.depth, child.depth, child.pid) == (0, 1, busy)
    assert shell.command.startswith("/bin/sh -c") and child.rss_bytes > 0
    assert sampler.sample(job.pid) == sampler.sample(os.getppid()) == []
