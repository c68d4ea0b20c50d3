"""From an empty folder to a merge and a second night, with the real Claude Code against the mock.

The person's part runs beside the mock, inside its namespaces: this file is started there as a program.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from loopwatch.core.model.settings import DEFAULT_PROMISE
from tests.agents.scenes import LOOPWATCH, usage
from tests.support.real_clis import ROOT, RealCli
from tests.tui.test_whole_morning import Person

pytestmark = pytest.mark.slow

PLAN = """\
# A till

All money is in cents.

- [ ] Add the mean price
- [ ] Add a web page

## Checks

- `python3 -B -m unittest`
"""
TEST = """\
import unittest

import till


class Till(unittest.TestCase):
    def test_mean(self):
        self.assertEqual(till.mean([2, 4]), 3)
"""
MEAN = "def mean(prices):\n    return sum(prices) // len(prices)\n"
TICK = r"sed -i '0,/\[ \]/s//[x]/' PLAN.md"
NOTHING_FOUND = {"say": "<no-findings/>"}


def writes(name, text):
    return f"cat >> {name} <<'END'\n{text}END\n"


def adds(function):
    return {
        "say": "Adding it.",
        "run": writes("till.py", f"\n\ndef {function}(prices):\n    return prices\n") + TICK,
    }


def nights(task_added):
    first_item = writes("till.py", MEAN) + writes("test_till.py", TEST) + TICK
    return [
        {"say": "Planning.", "run": writes("PLAN.md", PLAN)},
        {"say": "Two items."},
        {"say": "Writing.", "run": f"until [ -e '{task_added}' ]; do true && sleep 0.1; done\n{first_item}"},
        {"say": "feat: add the mean price\n\nIt is in cents.\n\n<heads-up>Half cents round down.</heads-up>"},
        {"say": '<finding file="till.py" line="2">An empty list divides by zero.</finding>'},
        {"say": "Mending.", "run": "sed -i 's/len(prices)/max(len(prices), 1)/' till.py"},
        {"say": "fix: allow an empty list\n\nc1: the mean of nothing is now 0."},
        *(adds("receipt"), {"say": "feat: add a receipt"}, NOTHING_FOUND),
        *(adds("refund"), {"say": "feat: add refunds"}, NOTHING_FOUND),
        *(adds("tips"), {"say": f"feat: add tips\n\n{DEFAULT_PROMISE}"}),
    ]


def test_from_an_empty_folder_to_a_merge_and_a_second_night(tmp_path):
    cli, tree = RealCli("claude", tmp_path), tmp_path / "till"
    tree.mkdir()
    steps = [step | {"usage": usage(100, 0, 0, 50)} for step in nights(tmp_path / "task-added")]

    outcome = cli.run([sys.executable, "-m", __name__, tree], steps, cwd=ROOT, timeout=900)

    assert (outcome.code, outcome.survivors) == (0, []), outcome.stdout + outcome.stderr
    runs = json.loads(cli.run([*LOOPWATCH, "list", "--json"], steps, cwd=tree).stdout)
    first, second = sorted(runs, key=lambda run: run["started_at"])
    assert [item["title"] for item in first["plan"]] == ["Add the mean price", "Add a receipt", "Add refunds"]
    assert first["heads_up"] == [{"lap": 2, "item": "Add the mean price", "text": "Half cents round down."}]
    assert [review["findings"] for review in first["reviews"]] == [1, 0, 0]
    assert first["spent"]["tokens"] + second["spent"]["tokens"] == outcome.tokens.total
    assert (second["plan"], second["laps"][0]["checks"][0]["command"]) == (None, "python3 -B -m unittest")

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=tree, env=cli.env, text=True)

    assert git("log", "--reverse", "--format=%s").splitlines() == [
        "Start the project",
        "feat: add the mean price",
        "feat: add a receipt",
        "feat: add refunds",
    ]
    assert "Heads-up: Half cents round down." in git("log") and "max(len" in git("show", "HEAD:till.py")


def evening_and_morning(project):
    flags = ["--draft", "--agent", "claude", "--reviewer", "claude"]
    editor = "sed -i 's/a web page/a receipt/'"
    with Person(project, "run", "A till for my shop.", *flags, size=(160, 45), EDITOR=editor) as person:
        person.does("", "Run `git init`?")
        person.does("y\r", "has a plan for you to read", "Add a web page", "python3 -B -m unittest")
        person.does("e", "• Add a receipt", "has a plan for you to read")
        person.does("a", "Go with this plan?")
        person.does("\r", "● working")
        person.does("I", "Add a task")
        person.does("Add refunds\r", "joins next")
        (project.tree.parent / "task-added").touch()

        person.does("", "is ready for review", "Half cents round down.", "✓ Add refunds", "divides by zero")
        person.does("d", "The agent's account", "c1 reviewer", "changed here", "the mean of nothing is now 0")
        person.does("a", "Approve till?")
        person.does("\r", "✓ approved")
        person.does("q", "Reviewed and approved", "B land")
        person.does("B", "Land till")
        person.does("\r", "Merged into")


def second_night(project):
    with Person(project, "run", "Add tips.", size=(80, 24)) as person:
        person.does("", "is ready for review")


if __name__ == "__main__":
    place = SimpleNamespace(tree=Path(sys.argv[1]), env=dict(os.environ))
    evening_and_morning(place)
    second_night(place)
