"""A whole morning, and a chat, in a real terminal with the real Claude Code against the mock.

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
from tests.agents.scenes import CLAIM, FIX, LOOPWATCH, make_shop, usage
from tests.support.project import PYTEST, wait_until
from tests.support.real_clis import ROOT, RealCli
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

CART = """\
def total(prices):
    return prices[0]


def count(prices):
    return len(prices)


def is_empty(prices):
    return not prices


def label(amount):
    return f"{amount} USD"
"""
TESTS = """\
from cart import label, total


def test_total():
    assert total([2, 3]) == 5


def test_label():
    assert label(5) == "5 USD"
"""
FIRST_TRY = CART.replace("prices[0]", "sum([p for p in prices])").replace(
    'f"{amount} USD"', 'str(amount) + " EUR"'
)
REVIEWED = CART.replace("prices[0]", "sum(prices)").replace("USD", "EUR")


def writes(text):
    return f"cat > cart.py <<'END'\n{text}END"


NIGHT = [
    {"say": "<question>\nWhich currency should labels use?\n- Dollars\n- Euros\n</question>"},
    {"say": "Euros it is.", "run": f"sed -i s/USD/EUR/ test_cart.py; {writes(FIRST_TRY)}"},
    {"say": f"I updated test_label, since labels are in euros now.\n{DEFAULT_PROMISE}"},
    {"say": "On to the comments.", "run": writes(REVIEWED)},
    {"say": f"c1: it is a plain sum now.\nc2: it is an f-string now.\n{DEFAULT_PROMISE}"},
]


def play(cli, part, tree, steps):
    outcome = cli.run([sys.executable, "-m", __name__, part.__name__, tree], steps, cwd=ROOT, timeout=900)
    assert outcome.code == 0, outcome.stdout + outcome.stderr
    return outcome, json.loads(cli.run([*LOOPWATCH, "status", "--json"], steps, cwd=tree).stdout)


def test_a_morning_from_a_question_to_a_merge(tmp_path):
    cli, tree = RealCli("claude", tmp_path), make_shop(tmp_path / "shop")
    (tree / "cart.py").write_text(CART)
    (tree / "test_cart.py").write_text(TESTS)
    (tree / ".gitignore").write_text("__pycache__/\n")
    subprocess.run("git add . && git commit -qm tests", shell=True, cwd=tree, env=cli.env, check=True)

    outcome, status = play(cli, morning, tree, [step | {"usage": usage(100, 0, 0, 50)} for step in NIGHT])

    assert (status["status"], len(status["laps"]), outcome.survivors) == ("done", 3, [])
    assert [each["answer"] for each in status["questions"]] == ["Euros"]
    assert [(each["kind"], each["accepted"]) for each in status["doubts"]] == [("changed_test", True)]
    prompts = [path.read_text() for path in sorted(cli.folder.glob("loopwatch/runs/*/laps/*/prompt.md"))]
    assert ["answered: Euros" in prompt for prompt in prompts] == [False, True, True]
    for words in (
        "cart.py:2",
        "sum([p for p in prices])",
        "No list is needed.",
        "cart.py:14",
        "an f-string.",
    ):
        assert words in prompts[2]
    merged = subprocess.run(["git", "show", "HEAD:cart.py"], cwd=tree, env=cli.env, capture_output=True)
    assert merged.stdout.decode() == (tree / "cart.py").read_text() == REVIEWED


def test_a_chat_opens_the_laps_session_and_is_metered_apart(tmp_path):
    cli, tree = RealCli("claude", tmp_path), make_shop(tmp_path / "shop")
    first_start_is_over = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {str(tree): {"hasTrustDialogAccepted": True}},
    }
    (cli.home / ".claude.json").write_text(json.dumps(first_start_is_over))
    reply = {"say": "Quantity was missing.", "usage": usage(700, 0, 0, 70)}

    _, status = play(cli, chat, tree, [FIX, CLAIM, reply])

    [visit] = status["visits"]
    assert (visit["kind"], visit["tokens"], visit["changed_files"]) == ("chat", 770, 0)
    assert visit["cost"] > 0
    assert status["spent"]["tokens"] == status["laps"][0]["tokens"]


class Person(Terminal):
    def does(self, keys, *then_sees):
        self.type(keys)
        try:
            wait_until(lambda: all(text in self.text() for text in then_sees), 120, then_sees)
        except AssertionError:
            print(self.text())
            raise


def morning(project):
    goal = "Fix the total, and show labels in the shop's currency."
    flags = ["--agent", "claude", "--worktree", "--done", f"{PYTEST} -k test_total", "--check", PYTEST]
    with Person(project, "run", goal, *flags, size=(160, 45), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1") as person:
        person.does("", "q1 · question", "Which currency should labels use?", "2  Euros")
        person.does("2", "is ready for review", "changed test", '"5 USD"', '"5 EUR"')

        person.does("d", "To read first", "Doubt d1", "n next file  / search")
        person.does("/", "Search the diff")
        person.does("return s\r", "▌    2 +")
        person.does("c", "Comment on cart.py:2")
        person.does("No list is needed.\r", "c1")
        person.does("n", "▌   14 +")
        person.does("c", "Comment on cart.py:14")
        person.does("Use an f-string.\r", "c2")
        person.does("r", "Send shop back")
        person.does("\r", "lap 3", "is ready for review", "it is a plain sum now")

        person.does("d", "Doubt d1", "2 comments")
        person.does("n", "Your comments", "✓ changed here", "return sum(prices)")
        person.does("N", "Doubt d1")
        person.does("A")
        person.does("q", "Confirmed by the done command", "B land")
        person.does("B", "Land shop")
        person.does("\r", "Merged into")


def chat(project):
    flags = ["--agent", "claude", "--done", "grep QUANTITY cart.py", "--headless"]
    subprocess.run([*LOOPWATCH, "run", "Fix the total.", *flags], cwd=project.tree, check=True)
    with Person(project, "chat", size=(120, 40)) as person:
        person.does("", "Fixed the total.")
        person.does("Why was it wrong?", "Why was it wrong?")
        person.does("\r", "Quantity was missing.")
        person.does("/exit", "/exit")
        person.does("\r", "The chat's spend:", "770 tokens")
        assert person.wait() == 0


if __name__ == "__main__":
    globals()[sys.argv[1]](SimpleNamespace(tree=Path(sys.argv[2]), env=dict(os.environ)))
