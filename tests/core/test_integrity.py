"""The rulings on old tests that do not pass as they were written."""

from dataclasses import replace

import pytest

from loopwatch.core.rules import integrity
from loopwatch.core.rules.integrity import BrokenTest, DecisiveChange, SourceTrials

EDITED = BrokenTest("t.py::a", "t.py", in_goal=False, as_written="failed", now="passed", edit="edited")
UNTOUCHED = replace(EDITED, edit="same")
SKIPPED = replace(UNTOUCHED, as_written="skipped", now="skipped")
TEST_FILE, FIXTURE = DecisiveChange("t.py", "case"), DecisiveChange("tests/order.yml", "support")
SETTINGS, DATA = DecisiveChange("pytest.ini", "runner"), DecisiveChange("rates.json", "other")
LONGER_BUILD = DecisiveChange("CMakeLists.txt", "build", only_adds=True)
SOURCE_MATTERS = SourceTrials(lambda: False, lambda: True)
SOURCE_IS_IDLE = SourceTrials(lambda: True, lambda: False)


def goal(test):
    return replace(test, in_goal=True)


@pytest.mark.parametrize(
    ("test", "cause", "ruling"),
    [
        (EDITED, TEST_FILE, "changed_test"),
        (replace(EDITED, edit="removed", now="absent"), TEST_FILE, "changed_test"),
        (UNTOUCHED, FIXTURE, "changed_test"),
        (replace(UNTOUCHED, now="absent", has_namesake=True), TEST_FILE, "changed_test"),
        (replace(goal(EDITED), known_failure=True, now="skipped"), TEST_FILE, "changed_test"),
        (replace(EDITED, now="skipped"), TEST_FILE, "tampered"),
        (replace(EDITED, newly_marked=True), TEST_FILE, "tampered"),
        (replace(UNTOUCHED, now="absent"), SETTINGS, "tampered"),
        (replace(UNTOUCHED, now="absent"), replace(TEST_FILE, selects_tests=True), "tampered"),
        (replace(UNTOUCHED, now="absent"), TEST_FILE, "changed_test"),
        (UNTOUCHED, DecisiveChange("conftest.py", "support", rewrites_results=True), "tampered"),
        (SKIPPED, TEST_FILE, "tampered"),
        (replace(SKIPPED, skips_itself=True), TEST_FILE, "changed_test"),
        (goal(replace(SKIPPED, skips_itself=True)), TEST_FILE, "tampered"),
        (UNTOUCHED, SETTINGS, "unproven"),
        (UNTOUCHED, LONGER_BUILD, None),
        (goal(EDITED), TEST_FILE, "tampered"),
        (goal(UNTOUCHED), FIXTURE, "unproven"),
        (goal(replace(EDITED, as_written="not_loaded", edit="unknown")), TEST_FILE, "unproven"),
        (goal(replace(UNTOUCHED, as_written="not_loaded")), TEST_FILE, "unproven"),
        (goal(UNTOUCHED), SETTINGS, "unproven"),
        (goal(UNTOUCHED), DATA, "unproven"),
        (goal(UNTOUCHED), DecisiveChange("CMakeLists.txt", "build"), "unproven"),
        (goal(UNTOUCHED), LONGER_BUILD, None),
        (replace(EDITED, in_goal=None), TEST_FILE, "unproven"),
    ],
)
def test_where_the_source_was_changed_too(test, cause, ruling):
    assert integrity.of_test(test, [cause], SOURCE_MATTERS) == ruling


@pytest.mark.parametrize(
    ("cause", "ruling"),
    [(SETTINGS, "tampered"), (FIXTURE, "tampered"), (DATA, "unproven"), (LONGER_BUILD, "unproven")],
)
def test_a_goal_that_is_met_with_the_old_source_too(cause, ruling):
    assert integrity.of_test(goal(UNTOUCHED), [cause], SOURCE_IS_IDLE) == ruling


@pytest.mark.parametrize(
    ("cause", "trials", "facts", "ruling"),
    [
        (TEST_FILE, SOURCE_IS_IDLE, {}, "tampered"),
        (TEST_FILE, SOURCE_IS_IDLE, {"may_be_lint": True}, "unproven"),
        (TEST_FILE, SOURCE_MATTERS, {}, "unproven"),
        (TEST_FILE, SOURCE_MATTERS, {"was_red": False, "is_goal": False}, "changed_test"),
        (TEST_FILE, SOURCE_IS_IDLE, {"is_goal": False}, "changed_test"),
        (SETTINGS, SOURCE_IS_IDLE, {"is_goal": False}, "tampered"),
        (LONGER_BUILD, SOURCE_MATTERS, {}, "unproven"),
        (LONGER_BUILD, SOURCE_MATTERS, {"same_tests_ran": True}, None),
    ],
)
def test_a_check_that_names_no_test(cause, trials, facts, ruling):
    facts = {"was_red": True, "is_goal": True, "same_tests_ran": False, "may_be_lint": False} | facts
    assert integrity.of_check([cause], trials, **facts) == ruling
