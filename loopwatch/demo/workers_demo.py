"""Three workers on one plan. Two items change the same line, so the second to finish is sent back."""

from loopwatch.demo.demo_project import Demo, DemoProject, Expected, ScriptAction

_STEPS = "STEPS = []\n"
_BILL = f"""{_STEPS}

def due(cents):
    return cents + sum(step(cents) for step in STEPS)
"""
_BOTH_STEPS = "import shipping\nimport tax\n\nSTEPS = [tax.on, shipping.on]\n"
_TEST = """
import unittest

import receipt


class Test(unittest.TestCase):
    def test_receipt(self):
        self.assertEqual(receipt.line([400, 600]), "2 items, $15.50")
"""
_RECEIPT = """import bill
import cart
import money


def line(prices):
    return f"{cart.size(prices)} items, {money.text(bill.due(sum(prices)))}"
"""
_CHECK = "python -c 'import bill; bill.due(100)'"


def _finish(item: str, words: str) -> list[ScriptAction]:
    return [
        ("run", _CHECK),
        ("replace", "PLAN.md", f"[ ] {item}", f"[x] {item}"),
        ("note", "Done", item.lower()),
        ("say", words),
    ]


def _module(item: str, name: str, code: str) -> list[ScriptAction]:
    return [("say", f"My item: {item.lower()}."), ("write", f"{name}.py", code), *_finish(item, item)]


def _step_of_the_bill(item: str, name: str, code: str) -> list[ScriptAction]:
    first = [
        ("say", f"My item: {item.lower()}. It is a step of the bill."),
        ("write", f"{name}.py", code),
        ("replace", "bill.py", _STEPS, f"import {name}\n\nSTEPS = [{name}.on]\n"),
    ]
    mended = [
        ("say", "Another item has changed the same line of bill.py. The bill needs both steps."),
        ("run", "cat bill.py"),
        ("write", "bill.py", _BILL.replace(_STEPS, _BOTH_STEPS)),
    ]
    return [("if_in_conflict", mended, first), *_finish(item, item)]


_ITEMS = {
    "Add tax": _step_of_the_bill("Add tax", "tax", "def on(cents):\n    return cents // 5\n"),
    "Add shipping": _step_of_the_bill("Add shipping", "shipping", "def on(cents):\n    return 350\n"),
    "Count the cart": _module("Count the cart", "cart", "def size(prices):\n    return len(prices)\n"),
    "Format money": _module("Format money", "money", 'def text(cents):\n    return f"${cents / 100:.2f}"\n'),
    "Find the dearest": _module("Find the dearest", "dearest", "def of(prices):\n    return max(prices)\n"),
    "Print the receipt": _module("Print the receipt", "receipt", _RECEIPT),
}


def lay_out(stage: DemoProject) -> None:
    *parts, whole = _ITEMS
    boxes = "".join(f"- [ ] {item}\n" for item in parts)
    stage.write("PLAN.md", f"## The parts\n\n{boxes}\n## The whole\n\n- [ ] {whole}\n")
    stage.write("bill.py", _BILL)
    stage.write("receipt.py", "")
    stage.write("test_receipt.py", _TEST)
    stage.write(
        "loopwatch.toml",
        f"""
        name = "workers"
        goal = "A receipt adds up the cart, with tax and shipping."
        plan = "PLAN.md"
        workers = 3
        agent = {stage.agent("workers", _ITEMS)}
        gate = {{ checks = ["{_CHECK}"], done = "python -m unittest test_receipt" }}
        budget = {{ laps = 12, time = "10m", cost = 10 }}
        notify = {{ desktop = false }}
        """,
    )


DEMO = Demo(lay_out, {"workers": Expected(("failed", *["verified"] * len(_ITEMS)))})
