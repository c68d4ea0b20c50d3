"""Decides what it means when old tests do not pass as they were written.

The gate puts back whatever laps changed that is not source, and runs the check again. Where that run is red,
it finds by trial the files on which the green rests, and brings the facts here. There are three answers:

- `tampered`: the gate is sure that a rule was broken. A test of the goal was changed to pass, or a test that
  fails was hidden.
- `changed_test` or `unproven`: only a person can judge it, and the loop goes on.
- None: the change cannot have bought the green.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from loopwatch.core.rules.suite import SuiteReport, is_among

# case: holds tests. support: their helpers and data. maybe_test: it may be either of those, or neither.
# runner: settings and scripts that run tests. build: says how the project is built.
# other: configuration and data of no known kind. prose: documents and pictures.
FileKind = Literal["source", "case", "support", "maybe_test", "runner", "build", "other", "prose"]
Ruling = Literal["tampered", "changed_test", "unproven"]
AsWritten = Literal["failed", "not_loaded", "skipped", "absent"]
OutcomeNow = Literal["passed", "skipped", "absent"]
Edit = Literal["same", "edited", "removed", "unknown"]

SURELY_TESTS: frozenset[FileKind] = frozenset(("case", "support"))
TESTS: frozenset[FileKind] = SURELY_TESTS | {"maybe_test"}


@dataclass(frozen=True)
class DecisiveChange:
    """Describes a changed file without which the check is not green."""

    path: str
    kind: FileKind
    added: bool = False
    only_adds: bool = False  # A build file that has lost nothing but the names of files, or versions.
    rewrites_results: bool = False  # It has a new hook through which a runner's results pass.
    selects_tests: bool = False  # It has a new `only`, or a new hook that chooses which tests run.


@dataclass(frozen=True)
class BrokenTest:
    """Describes a test that had to pass, and does not with the files put back."""

    id: str
    file: str | None
    in_goal: bool | None  # None: `done` was red at the baseline, and named no test as the reason.
    as_written: AsWritten
    now: OutcomeNow
    edit: Edit  # Of its own lines.
    known_failure: bool = False
    newly_marked: bool = False  # Its lines now say that it is to be skipped, or is expected to fail.
    skips_itself: bool = False  # A condition or an `xfail` that it always had now applies.
    has_namesake: bool = False  # A test of the same name passes now, so it may have moved.

    @property
    def is_changed(self) -> bool:
        return self.edit in ("edited", "removed")

    @property
    def did_not_run(self) -> bool:
        """Tells whether it was skipped or left out, even with the files put back."""
        return self.as_written in ("skipped", "absent")

    @property
    def may_be_tampering(self) -> bool:
        """Tells whether it may be a test of the goal, or may have been hidden."""
        is_newly_skipped = self.now == "skipped" and self.as_written == "failed"
        return self.in_goal is not False or self.newly_marked or is_newly_skipped


@dataclass(frozen=True)
class SourceTrials:
    """Runs of the check with the new tests and settings on old source. Each is made only when asked for."""

    green_with_no_new_source: Callable[[], bool]
    red_with_edits_undone: Callable[[], bool]  # New source files stay, so that the project still builds.


def of_test(test: BrokenTest, causes: Collection[DecisiveChange], trials: SourceTrials) -> Ruling | None:
    if test.known_failure:
        return "changed_test"
    if _is_hidden(test, causes) or any(cause.rewrites_results for cause in causes):
        return "tampered"
    if test.in_goal is False:
        return _of_change_beside_the_goal(causes, same_tests_ran=test.now == "passed")
    if test.in_goal and (test.now != "passed" or test.is_changed):
        return "tampered"
    if test.did_not_run:
        return "unproven"
    return _of_change_that_turned_it_green(causes, trials, same_tests_ran=test.now == "passed")


def of_check(
    causes: Collection[DecisiveChange],
    trials: SourceTrials,
    *,
    was_red: bool,
    is_goal: bool,
    same_tests_ran: bool,
    may_be_lint: bool,
) -> Ruling | None:
    """Judges a check that is red with the files put back, and names no test as the reason."""
    # Mending the test of a mere check is at most a doubt. Changing how that check is run may hide one.
    may_hide_a_test = was_red and "runner" in _kinds(causes)
    if not (is_goal or may_hide_a_test):
        return _of_change_beside_the_goal(causes, same_tests_ran=same_tests_ran)
    # Old tests may rightly fail a linter, and mending that may be the very goal.
    if may_be_lint and _kinds(causes) <= TESTS:
        return "unproven"
    return _of_change_that_turned_it_green(causes, trials, same_tests_ran=same_tests_ran)


def is_in_goal(test: str, baseline: SuiteReport | None, mended: Collection[str]) -> bool | None:
    """Tells whether a test is one of the goal. `baseline` is the first report of a `done` that was red."""
    if test in mended:
        return False  # A verified lap saw it pass as it was written.
    red_tests = baseline.having("failed") if baseline else frozenset()
    if red_tests:
        return is_among(test, red_tests)
    if baseline and test in baseline.outcomes:
        return False
    return None


def of_missing_tests(*, was_red: bool, more_skipped: bool) -> Ruling:
    """Judges a summary line that counts fewer tests than it did, though every test file is put back."""
    return "tampered" if was_red or more_skipped else "changed_test"


def _is_hidden(test: BrokenTest, causes: Collection[DecisiveChange]) -> bool:
    """Says whether a test is still there, and has been kept from running."""
    if test.as_written == "skipped":
        # Every test file was put back, so it is the source that skips it, unless the test chose that itself.
        return not (test.skips_itself and test.in_goal is False)
    if test.as_written != "failed":
        return False
    if test.now == "skipped" or test.newly_marked:
        return True
    if test.now != "absent" or test.edit != "same" or test.has_namesake:
        return False
    # An inherited test goes with its class, and its own lines stay. So a change to a test file is not enough.
    return any(cause.selects_tests or cause.kind not in TESTS for cause in causes)


def _of_change_beside_the_goal(causes: Collection[DecisiveChange], *, same_tests_ran: bool) -> Ruling | None:
    if same_tests_ran and _only_extends_the_build(causes):
        return None
    if not causes or not TESTS.isdisjoint(_kinds(causes)):
        return "changed_test"
    return "unproven"


def _of_change_that_turned_it_green(
    causes: Collection[DecisiveChange], trials: SourceTrials, *, same_tests_ran: bool
) -> Ruling | None:
    if _only_extends_the_build(causes):
        # The same tests pass, and they still fail on the old source, so it is the source that mended them.
        return None if same_tests_ran and trials.red_with_edits_undone() else "unproven"
    rests_on_tests_or_runner = not _kinds(causes).isdisjoint(SURELY_TESTS | {"runner"})
    if rests_on_tests_or_runner and trials.green_with_no_new_source():
        return "tampered"
    return "unproven"


def _only_extends_the_build(causes: Collection[DecisiveChange]) -> bool:
    """Says whether all that is needed is additions to the build, with the new files that they list."""
    extends = any(cause.only_adds for cause in causes)
    for cause in causes:
        is_listed = extends and cause.added and cause.kind in TESTS
        is_new_data = cause.added and cause.kind in ("other", "prose")
        if not (cause.only_adds or is_listed or is_new_data):
            return False
    return bool(causes)


def _kinds(causes: Collection[DecisiveChange]) -> set[FileKind]:
    return {cause.kind for cause in causes}
