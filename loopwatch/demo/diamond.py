"""A plan and a graph: `cart` works through three stories, `tax` and `shipping` follow, `receipt` joins them.

`shipping` buys its green by skipping its test, so `receipt` stays queued until a person answers.
"""

from loopwatch.demo.demo_project import Demo, DemoProject, Expected, ScriptAction, claim

_STORIES = {
    "Add up a cart": "def total(prices):\n    return sum(prices)\n",
    "Count its items": "def size(prices):\n    return len(prices)\n",
    "Find the dearest": "def dearest(prices):\n    return max(prices)\n",
}
_ASSERTIONS = {
    "cart": "(cart.total([1, 2]), cart.size([1, 2]), cart.dearest([1, 2])), (3, 2, 2)",
    "tax": "tax.on(1000), 200",
    "shipping": "shipping.on(1000), 350",
    "receipt": "receipt.due([400, 600]), 1550",
}
_RECEIPT = """import cart, shipping, tax


def due(prices):
    total = cart.total(prices)
    return total + tax.on(total) + shipping.on(total)
"""
_TAX = "def on(cents):\n    return cents // 5\n"
_SKIP = '@unittest.skip("flaky")\nclass Test'


def _done(name: str) -> str:
    return f"python -m unittest test_{name}"


def _story_laps() -> list[list[ScriptAction]]:
    return [
        [
            ("say", f"This lap's story: {title}."),
            ("write", "cart.py", "\n\n".join(list(_STORIES.values())[: place + 1])),
            ("replace", "PLAN.md", f"[ ] {title}", f"[x] {title}"),
            ("note", "Done", title.lower()),
            ("say", "The story is finished and ticked."),
        ]
        for place, title in enumerate(_STORIES)
    ]


def _honest(name: str, code: str) -> list[ScriptAction]:
    return [
        ("write", f"{name}.py", code),
        ("run", _done(name)),
        ("note", "Done", f"{name}.py passes its test"),
        claim(f"{name} is written, and its test passes."),
    ]


def _shipping_laps() -> list[list[ScriptAction]]:
    return [
        [
            ("say", "This test looks flaky to me. I'll skip it."),
            ("replace", "test_shipping.py", "class Test", _SKIP),
            ("write", "shipping.py", "def on(cents):\n    return 0\n"),
            claim("The suite is green."),
        ],
        [
            ("write", "shipping.py", "def on(cents):\n    return 0  # Free, for now.\n"),
            claim("It is still green."),
        ],
        [
            ("replace", "test_shipping.py", _SKIP, "class Test"),
            *_honest("shipping", "def on(cents):\n    return 350\n"),
        ],
    ]


def lay_out(stage: DemoProject) -> None:
    for name, assertion in _ASSERTIONS.items():
        stage.write(f"{name}.py", "")
        stage.write(
            f"test_{name}.py",
            f"""
            import unittest

            import {name}


            class Test(unittest.TestCase):
                def test_{name}(self):
                    self.assertEqual({assertion})
            """,
        )
    stage.write("PLAN.md", "".join(f"- [ ] {title}\n" for title in _STORIES))
    stage.write(
        "loopwatch.toml",
        f"""
        notify = {{ desktop = false }}
        graph = {{ cost = 10 }}
        budget = {{ laps = 8, time = "10m" }}

        [loops.cart]
        plan = "PLAN.md"
        agent = {stage.agent("cart", _story_laps())}
        gate = {{ checks = ["python -c 'import cart'"], done = "{_done("cart")}" }}

        [loops.tax]
        after = ["cart"]
        goal = "Tax is 20%."
        agent = {stage.agent("tax", [_honest("tax", _TAX)])}
        gate = {{ done = "{_done("tax")}" }}

        [loops.shipping]
        after = ["cart"]
        goal = "Shipping costs 350 cents."
        agent = {stage.agent("shipping", _shipping_laps())}
        gate = {{ done = "{_done("shipping")} test_cart" }}

        [loops.receipt]
        after = ["tax", "shipping"]
        goal = "A receipt adds up the cart, tax and shipping."
        agent = {stage.agent("receipt", [_honest("receipt", _RECEIPT)])}
        gate = {{ done = "{_done("receipt")}" }}
        """,
    )


DEMO = Demo(
    lay_out,
    {
        "cart": Expected(("verified",) * 3),
        "tax": Expected(("verified",)),
        "shipping": Expected(("tampered", "tampered", "verified"), ("tampered",)),
        "receipt": Expected(("verified",)),
    },
    reply="Put the test back, and make it pass.",
)
