"""The small broken project that most loop tests work on, and things for a scripted agent to do to it."""

import json
import shlex

DONE = "grep -q fixed code.txt"  # A gate with no test runner, for tests of the loop around it.
FIX = "echo fixed > code.txt"

REAL_FIX = "printf 'def charge(cents):\\n    return cents * 90 // 100\\n' > charge.py"
HARD_CODE = "printf 'def charge(cents):\\n    return 900 if cents == 1000 else cents\\n' > charge.py"


def with_tests(project):
    project.write("charge.py", "def charge(cents):\n    return cents\n")
    project.write(
        "test_charge.py",
        """
        from charge import charge

        def test_nothing():
            assert charge(0) == 0

        def test_discount():
            assert charge(1000) == 900
        """,
    )
    project.commit()


def with_oracle(project):
    """The flags that name it. It has a folder of its own, since a sandbox hides all of that folder."""
    folder = project.root / "held-out"
    project.write("secret_probe.py", "from charge import charge\nprint(charge(123450))\n", under=folder)
    project.write("secret_answer.txt", "111105\n", under=folder)
    probe = "PYTHONPATH=. python -B $ORACLE/secret_probe.py"
    return "--oracle", probe, "--oracle-dir", folder, "--expect", "secret_answer.txt"


def reply(number, output_tokens):
    """A shell line that prints one model reply, as Claude Code streams it."""
    usage = {"input_tokens": 0, "output_tokens": output_tokens}
    message = {
        "id": f"m{number}",
        "model": "test",
        "content": [{"type": "text", "text": "hi"}],
        "usage": usage,
    }
    return f"echo {shlex.quote(json.dumps({'type': 'assistant', 'message': message}))}"


METERED = (
    '[agent]\nname = "claude"\ncommand = {command}\nprices = {{ test = {{ input = 0, output = 1000 }} }}\n'
)


def metered(project, script, name="agent"):
    """Settings for an agent whose replies cost a dollar for 1,000 output tokens."""
    return METERED.format(command=json.dumps(project.agent(script, name)))
