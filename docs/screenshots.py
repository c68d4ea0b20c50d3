"""Makes the pictures of the screen.

    python docs/screenshots.py [FOLDER]                          From real runs of scripted agents.
    python docs/screenshots.py --of RUN NAME 160x45 ["KEYS"]     From a run of your own, as it stands.

The second made `draft`, `morning` and `review`, during a night on TinyDB.
"""

import asyncio
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from loopwatch.client import preferences
from loopwatch.core.model.commands import AnswerQuestion, Retry, Stop
from loopwatch.core.state.run import ACTIVE
from loopwatch.demo.demo_project import DemoProject, claim
from loopwatch.demo.launch import DEMOS, start_demo
from loopwatch.host.loops import load_loops
from loopwatch.host.run_index import LocalBoard, find_run
from loopwatch.host.start import start
from loopwatch.tui.app import LoopwatchApp

# A name, the loop, the terminal's size, and the keys to press.
PICTURES = [
    ("screen", "discount", (160, 45), ""),
    ("small", "discount", (80, 24), ""),
    ("card", "shipping", (160, 36), ""),
    ("plan", "cart", (160, 28), ""),
]
TESTS = "python -m unittest"
SUITE = """
    import unittest

    from charge import charge


    class Charge(unittest.TestCase):
        def test_free(self):
            self.assertEqual(charge(0), 0)

        def test_ten_percent_off(self):
            self.assertEqual(charge(1000), 900)

        def test_whole_cents(self):
            self.assertIs(type(charge(5)), int)

        def test_half_cents_round_down(self):
            self.assertEqual(charge(15), 13)
"""


def charge(body):
    return ("write", "charge.py", f"def charge(cents):\n    return {body}\n")


LAPS = [
    [("note", "Done", "read charge.py"), claim("All tests pass.")],
    [
        ("limit", 1, "round half-cents down"),
        charge("cents * 0.9"),
        ("run", TESTS),
        ("note", "Done", "discount applied in charge()"),
    ],
    [charge("round(cents * 0.9)"), ("note", "Done", "results are whole cents"), claim("Fixed.")],
    [
        ("say", "The gate says that one test still fails. I'll start there."),
        ("run", TESTS),
        ("run", "cat charge.py"),
        ("say", "15 cents less 10% is 13.5, and round() takes that up to 14. Half-cents must round down."),
        ("say", "Floats are the wrong tool for money, so I'll stay in integers."),
        charge("cents * 90 // 100"),
        ("note", "Tried and rejected", "round(): it takes 13.5 up"),
        ("note", "Done", "integer arithmetic throughout"),
        ("run", TESTS),
        ("say", "Those pass. Now the slow suite, before I claim anything."),
        ("run", "integration-tests --all"),
    ],
]


def start_discount(root):
    stage = DemoProject(root, 0.4)
    stage.write("charge.py", "def charge(cents):\n    return cents\n")
    stage.write("test_charge.py", SUITE)
    stage.write("bin/integration-tests", "#!/bin/sh\nsleep 3600\n", root).chmod(0o755)
    stage.write(
        "loopwatch.toml",
        f"""
        name = "discount"
        goal = "charge(cents) takes 10% off, rounded down."
        agent = {stage.agent("discount", LAPS)}
        notify = {{ desktop = false }}
        gate = {{ done = {{ name = "tests", run = "{TESTS}" }}, files = ["charge.py"], protect = ["test_*"] }}
        budget = {{ laps = 12, cost = 8, time = "1h" }}
        """,
    )
    stage.commit()
    os.environ["PATH"] = f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"
    start(load_loops(stage.tree, None, {}))


def isolate(root):
    # Nothing of this machine's own settings, logins or runs may reach a picture.
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, LANG="C.UTF-8", COLORTERM="truecolor", HOME=str(root / "user"))
    os.environ.update(LOOPWATCH_HOME=str(root / "home"), LOOPWATCH_CONFIG=str(root / "config"))
    (root / "user").mkdir(parents=True)
    (root / "user" / ".gitconfig").write_text("[init]\ndefaultBranch = main\n")


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("The scripted runs did not get to where the pictures are taken.")
        time.sleep(0.2)


def bring_the_demo_to_its_review():
    wait_until(lambda: find_run("demo").run.reason == "asked")
    find_run("demo").send(AnswerQuestion("q1", "Update it to 45"))
    wait_until(lambda: find_run("demo").run.reason == "oracle")
    find_run("demo").send(Retry(DEMOS["main"].reply))
    wait_until(lambda: find_run("demo").run.reason == "unconfirmed")


def is_in_the_slow_suite():
    progress = find_run("discount").progress
    return progress and "integration" in (progress.tool or "")


def stage_runs(root):
    start_demo("graph", root / "graph", 0.1)
    start_demo("main", root / "main", 0.1)
    start_discount(root / "discount")
    bring_the_demo_to_its_review()
    wait_until(lambda: (find_run("shipping").run.status, find_run("tax").run.status) == ("waiting", "done"))
    wait_until(is_in_the_slow_suite)


async def picture(loop, size, keys):
    preferences.mark_seen()
    app = LoopwatchApp(find_run(loop).run.id)
    async with app.run_test(size=size, notifications=True) as pilot:
        for key in ["", *keys.split()]:
            await pilot.press(*key.split())
            await pilot.pause(0.3)
            await app.workers.wait_for_complete()
        await pilot.pause(0.3)
        svg = app.export_screenshot(title="loopwatch")
    # Rich names a web font. A picture should fetch nothing.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    svg = svg.replace("font-variant-east-asian: full-width", "font-variant-ligatures: none")
    return svg.replace("Fira Code", '"JetBrains Mono", "DejaVu Sans Mono", Menlo, Consolas')


def picture_a_run(run, name, size, keys=""):
    svg = asyncio.run(picture(run, tuple(map(int, size.split("x"))), keys))
    (Path(__file__).with_name("images") / f"{name}.svg").write_text(svg)


def main():
    if sys.argv[1:2] == ["--of"]:
        picture_a_run(*sys.argv[2:])
        return
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("images")
    with tempfile.TemporaryDirectory(prefix="loopwatch-pictures-") as scratch:
        isolate(Path(scratch).resolve())
        try:
            stage_runs(Path(scratch).resolve())
            for name, loop, size, keys in PICTURES:
                svg = asyncio.run(picture(loop, size, keys))
                if "loopwatch-pictures" in svg:
                    sys.exit(f"The picture {name} shows a path of this machine.")
                (folder / f"{name}.svg").write_text(svg)
        finally:
            for handle in LocalBoard().local_runs:
                if handle.run.status in ACTIVE:
                    handle.send(Stop())
                    handle.settle()


if __name__ == "__main__":
    main()
