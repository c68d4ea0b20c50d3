"""A command that dies on its set-up is told from one that waits for the agent's work."""

import pytest

from loopwatch.core.rules.setup_errors import ProjectFacts, RedCommand, diagnose, error_line

FILES = ["shop/__init__.py", "src/cart.js"]
DEPENDENCIES = '["left-pad>=1"]\n{"@acme/money": "^2", "shop-core": "workspace:*", "tsx": "4"}'


def kind(output, command="pytest -q", goal="Fix the tests.", *, oracle=False, tests_ran=False):
    red = RedCommand(None if oracle else command, command, output, tests_ran, ["test_a.py"] if oracle else [])
    caveat = diagnose(red, ProjectFacts(goal, FILES, DEPENDENCIES, ["shop-core"]))
    return caveat and caveat.kind


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("E   ModuleNotFoundError: No module named 'left_pad'", "hopeless"),
        ("E   ModuleNotFoundError: No module named 'yaml'", "hopeless"),
        ("Error: Cannot find package '@acme/money' imported from /a/b.js", "hopeless"),
        ("sh: 1: tsx: not found", "hopeless"),
        ("/bin/sh: 1: Syntax error: Unterminated quoted string", "hopeless"),
        ("E   ModuleNotFoundError: No module named 'slugs'", "suspect"),
        ("E   ModuleNotFoundError: No module named 'shop'", "suspect"),
        ("ERROR: file or directory not found: tests/test_new.py", "suspect"),
        ('npm error Missing script: "tset"', "suspect"),
        ("E   ModuleNotFoundError: No module named 'shop.export'", None),
        ("E   ImportError: cannot import name 'export' from 'shop'", None),
        ("Error: Cannot find module './export.js'", None),
        ("Error: Cannot find module '/work/shop/src/export.js'", None),
        ("Error: Cannot find package 'shop-core' imported from /a/b.js", None),
        ("./cart_test.go:9:2: undefined: Total", None),
    ],
)
def test_only_what_no_lap_is_meant_to_mend_is_hopeless(output, expected):
    assert kind(output) == expected


def test_the_goal_can_make_a_missing_name_the_agents_job():
    assert kind("No module named 'slugs'", goal="Write slugs.py") is None
    assert kind("No module named 'yaml'", goal="Read YAML too") == "suspect"
    assert kind("No module named 'yaml'", goal="Install what the tests need") == "suspect"


def test_a_suite_whose_other_tests_run_is_never_refused():
    assert kind("No module named 'yaml'", tests_ran=True) == "suspect"
    assert kind("error: unrecognized arguments: --csv", "pytest --csv", tests_ran=True) is None


@pytest.mark.parametrize(
    ("command", "output", "expected"),
    [
        ("pytest --cov=shop", "pytest: error: unrecognized arguments: --cov=shop", "hopeless"),
        ("npx vitest run --fast", "CACError: Unknown option `--fast`", "hopeless"),
        ("go test -fast ./...", "flag provided but not defined: -fast", "hopeless"),
        ("cargo test --fast", "error: unexpected argument '--fast' found", "hopeless"),
        ("shop --csv", "shop: error: unrecognized arguments: --csv", "suspect"),
        ("pytest && shop --csv", "shop: error: unrecognized arguments: --csv", "suspect"),
    ],
)
def test_a_rejected_flag_is_hopeless_only_for_a_tool(command, output, expected):
    assert kind(output, command) == expected


def test_an_oracle_is_hopeless_where_the_agent_cannot_see_what_to_mend():
    assert kind("No module named 'shop'", oracle=True) == "hopeless"
    broken = 'E     File "/tmp/g/oracle/test_a.py", line 1\nE       def (\nE   SyntaxError: invalid syntax'
    assert kind(broken, oracle=True) == "hopeless"
    in_the_project = (
        '/tmp/g/oracle/test_a.py:1: in <module>\nE     File "/shop/a.py", line 1\nE   SyntaxError: x'
    )
    assert kind(in_the_project, oracle=True) is None


def test_the_error_is_picked_from_among_the_noise():
    assert error_line("= ERRORS =\nE   ImportError: no cart\n1 error in 0.1s") == "ImportError: no cart"
    assert error_line("checking\n3 rows differ\n---") == "3 rows differ"


def test_a_runner_that_crashes_is_suspect_with_its_own_error():
    crash = (
        "INTERNALERROR> Traceback (most recent call last):\n"
        "INTERNALERROR>     raise exception\n"
        "INTERNALERROR> pytest.PytestDeprecationWarning: An option is unset.\n"
        "INTERNALERROR> Set it.\n"
    )
    assert kind(crash) == "suspect"
    assert error_line(crash) == "pytest.PytestDeprecationWarning: An option is unset."
