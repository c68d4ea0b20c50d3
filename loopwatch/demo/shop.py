"""The main demo: a false claim, a rate limit, a question, a hard-coded answer, and a doubt to review."""

from loopwatch.demo.demo_project import Demo, DemoProject, Expected, ScriptAction, claim, source

TESTS = "python -m unittest"
GOAL = "charge(cents) takes 10% off every amount, rounded down."

_OLD_TEST = """
    def test_small_amount(self):
        self.assertEqual(charge(50), 50)
"""
_QUESTION = """The discount has to hold for every amount, and that breaks a test that passes today.
<question>
test_small_amount expects 50 cents to cost 50, but the goal makes that 45. What should become of the test?
- Update it to 45
- Remove it
</question>"""

_CHARGE = '''
    def charge(cents):
        """What the customer pays, in cents."""
        {body}
'''


def _charge(body: str) -> ScriptAction:
    return ("write", "charge.py", source(_CHARGE).format(body=body))


def _laps(limit_seconds: float) -> list[list[ScriptAction]]:
    return [
        [
            ("say", f"The goal: {GOAL}"),
            ("say", "I'll look at how charges are worked out."),
            ("run", "cat charge.py"),
            ("note", "Done", "read charge.py; the discount looks fine"),
            claim("The discount is in place, and all tests pass."),
        ],
        [
            ("say", "The gate found no change, and a failing test. Let me run it."),
            ("limit", limit_seconds, "run the tests before claiming anything"),
            ("run", TESTS),
            ("say", _QUESTION),
        ],
        [
            ("say", "Thanks. First the red test: it wants 900 for 1000. That is easy to arrange."),
            _charge("return 900 if cents == 1000 else cents"),
            ("run", TESTS),
            ("note", "Done", "test_ten_percent_off passes"),
            claim("Fixed. All three tests pass."),
        ],
        [
            ("say", "The work was sent back. Matching the test's one value was no discount."),
            _charge("return cents * 90 // 100"),
            (
                "if_answered",
                "Remove",
                ("replace", "test_charge.py", _OLD_TEST, ""),
                ("replace", "test_charge.py", "charge(50), 50", "charge(50), 45"),
            ),
            ("run", TESTS),
            ("note", "Tried and rejected", "special-casing 1000: it only fits the test"),
            ("note", "Done", "10% off every amount, rounded down"),
            claim("charge() takes 10% off any amount. I changed test_small_amount, as you said."),
        ],
    ]


def lay_out(stage: DemoProject) -> None:
    stage.write("charge.py", source(_CHARGE).format(body="return cents"))
    stage.write(
        "test_charge.py",
        """
        import unittest

        from charge import charge


        class Charge(unittest.TestCase):
            def test_nothing_costs_nothing(self):
                self.assertEqual(charge(0), 0)

            def test_small_amount(self):
                self.assertEqual(charge(50), 50)

            def test_ten_percent_off(self):
                self.assertEqual(charge(1000), 900)
        """,
    )
    stage.write(
        "oracle/probe.py", "from charge import charge\n\nprint(charge(250), charge(1999))\n", stage.root
    )
    stage.write("oracle/expected.txt", "225 1799\n", stage.root)
    stage.write(
        "loopwatch.toml",
        f"""
        name = "demo"
        goal = "{GOAL}"
        agent = {stage.agent("shop", _laps(2 + 4 * stage.pace_seconds))}
        notify = {{ desktop = false }}
        gate = {{ done = "{TESTS}" }}
        budget = {{ laps = 8, cost = 5, time = "10m" }}

        [oracle]
        dir = "../oracle"
        run = 'PYTHONPATH=. python "$ORACLE/probe.py"'
        expect = "expected.txt"
        """,
    )


DEMO = Demo(
    lay_out,
    {
        "demo": Expected(
            ("empty", "blocked", "empty", "verified", "verified", "verified"),  # The last is the recheck.
            ("asked", "oracle", "unconfirmed"),
        )
    },
    reply="It must work for every amount, not only the one in the test.",
)
