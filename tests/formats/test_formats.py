"""Real runs, as each released format stored them. Add one for a new format, and never edit one.

N.tar.gz holds the run's folder, and N.json what `status --json` said of it then.
"""

import json
import subprocess
from pathlib import Path

import pytest

from loopwatch.core.model.events import FORMAT

HERE = Path(__file__).parent
WORDING = ("summary", "finding")


def keeps(old, new):
    """Fields may be added, and sentences reworded."""
    if isinstance(old, dict):
        return all(key in new and (key in WORDING or keeps(value, new[key])) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_opens_whole_and_can_be_answered(project, version):
    project.home.mkdir()
    subprocess.run(["tar", "-xzf", HERE / f"{version}.tar.gz"], cwd=project.home, check=True)
    then = json.loads((HERE / f"{version}.json").read_text())
    run = then["id"]

    assert keeps(then, json.loads(project.loopwatch("status", run, "--json", expect=0).stdout))
    assert "Matching the test." in project.loopwatch("logs", run, "--lap", 4, expect=0).stdout
    assert "+    return 900" in project.loopwatch("diff", run, "--lap", 4, expect=0).stdout
    assert "oracle" in project.loopwatch("report", run, expect=0).stdout
    project.loopwatch("stop", run, expect=0)
    assert project.status(run)["status"] == "stopped"
