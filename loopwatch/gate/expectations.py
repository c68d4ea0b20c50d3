"""Decides what each command is held to in a lap: its known failures, and the tests that must pass."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from msgspec import structs

from loopwatch.base.text import listed
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import Check, GateSettings
from loopwatch.core.rules import moved_tests, suite, violations
from loopwatch.core.rules.moved_tests import SeenTest
from loopwatch.core.rules.put_back import CheckTraits
from loopwatch.core.rules.suite import Expectation, LostTests, SuiteReport
from loopwatch.gate import shell_commands
from loopwatch.gate.earlier_attempts import Excuses, GateHistory
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference, Undo
from loopwatch.gate.old_failures import OldFailures
from loopwatch.gate.source import written_tests

_RECENT_LAPS = 10


def expect(
    check: Check,
    gate: GateSettings,
    survey: Survey,
    history: GateHistory,
    attempt: int,
    kept: tuple[int, ...] = (),
) -> Expectation:
    first = history.report(0, check.run)
    previous = history.report_before(attempt, check.run)
    failed = first.having("failed") if first else frozenset()
    expected = Expectation(
        reports=first is not None or expects_report(check),
        selective=survey.reach(check.run).selective,
        old=previous.having("failed") if previous else frozenset(),
        failure_code=first.exit_code if first and failed and not first.crash else None,
        no_tests_yet=_has_had_no_tests(check, survey, history, kept),
    )
    if gate.ignore_known_failures and first:
        return _with_known_failures(expected, first, check, gate, history, kept)
    return expected


def _with_known_failures(
    expected: Expectation,
    first: SuiteReport,
    check: Check,
    gate: GateSettings,
    history: GateHistory,
    kept: tuple[int, ...],
) -> Expectation:
    """Excuses what failed in `first`, the baseline's report, unless a lap has mended it since."""
    of_checks = [history.report(0, other.run) for other in gate.lap_checks]
    known = suite.known_failures(first, filter(None, of_checks))
    if check.run in {other.run for other in gate.lap_checks} or first in of_checks:
        expected = structs.replace(expected, known_crash=suite.error_outside_tests(first))
    if gate.done and gate.done.run == check.run and first.having("failed") <= known:
        # If it is red even so, it can confirm the stop. Then it must not turn green with its tests failing.
        green, _ = suite.judge(first.exit_code, first, structs.replace(expected, known=known))
        if not green:
            known = frozenset()
    mended = history.kept(kept, check.run)
    return structs.replace(expected, known=known - mended[1] if mended else known)


def _has_had_no_tests(check: Check, survey: Survey, history: GateHistory, kept: tuple[int, ...]) -> bool:
    first = history.report(0, check.run)
    if first and suite.counts(first).total:
        return False
    if first and first.exit_code != 0 and survey.cases():
        return False  # The project has tests, so a runner that finds none was given the wrong place.
    verified = history.kept(kept[-_RECENT_LAPS:], check.run)
    return not (verified and verified[1])


def as_goal(result: CheckResult) -> CheckResult:
    """A check may have no tests yet, or tests that are owed. With either, `done` has not been reached."""
    if result.note == suite.NO_TESTS_YET:
        return structs.replace(result, green=False, note=suite.NO_TESTS)
    if result.owed:
        return structs.replace(result, green=False, note=f"has yet to pass {listed(result.owed)}")
    return result


class Expectations:
    """Holds what each check is held to in one lap, with the failures that the lap's gate has excused."""

    def __init__(self, gate: GateSettings, survey: Survey, history: GateHistory, lap: LapFacts) -> None:
        self._gate = gate
        self._survey = survey
        self._history = history
        self._lap = lap
        self.allowance = Allowance(survey, lap)
        self._last_verified = history.entry(max(lap.kept)) if lap.kept else None
        self._before = self._last_verified.excuses if self._last_verified else {}
        this_lap = history.entry(lap.attempt) if lap.at_stop else None
        self.excuses = dict(this_lap.excuses if this_lap else self._before)  # By command.
        self._usual: dict[str, Expectation] = {}

    def of(self, check: Check) -> Expectation:
        if check.run not in self._usual:
            self._usual[check.run] = self._without_excuses(check)
        usual = self._usual[check.run]
        excuses = self.excuses_of(check)
        known = usual.known.union(excuses.expired, excuses.owed, excuses.moved, excuses.moved.values())
        expected = structs.replace(usual, known=known, moved=excuses.moved)
        return suite.owing(expected, excuses.unmended, excuses.bent, excuses.stops_early)

    def owe_old_failures(self, check: Check, report: SuiteReport | None) -> None:
        """Lets a plan mend a red suite an item at a time. The stop still needs every one of its tests."""
        if not self._is_mended_by_a_plan(check):
            return
        excuses = structs.replace(
            self.excuses_of(check), unmended=frozenset(), bent=frozenset(), stops_early=""
        )
        self.excuses[check.run] = excuses
        if report is None:
            return
        first = self._history.report(0, check.run) or SuiteReport()
        kept = self._history.kept(self._lap.kept, check.run)
        once_passing = kept[1] if kept else first.having("passed")
        old = OldFailures(self.allowance.since_start, first)
        unmended = old.among(report, once_passing) - self.of(check).known
        has_lost_none = not suite.lost(once_passing, report).tests
        if self._lap.items_are_open and has_lost_none and suite.fails_after_its_tests(report):
            unmended = frozenset([suite.THE_REST])
        self.excuses[check.run] = structs.replace(
            excuses,
            unmended=unmended,
            bent=old.bent(unmended),
            stops_early=report.crash if unmended and has_lost_none else "",
        )

    def _is_mended_by_a_plan(self, check: Check) -> bool:
        if self.excuses_before(check).unmended:
            return True
        is_every_laps = check.run in {each.run for each in self._gate.lap_checks}
        if not (self._lap.items_are_open and is_every_laps and self.was_red(check)):
            return False
        return self._history.kept(self._lap.kept, check.run) is None

    def old_failures_have_changed(self, check: Check) -> bool:
        """Tells whether a test that was owed at the last verified lap has stopped failing, or been bent."""
        before, now = self.excuses_before(check), self.excuses_of(check)
        return bool(before.unmended - now.unmended) or before.bent != now.bent

    def follow_known_failures(self, check: Check, report: SuiteReport | None) -> None:
        """Keeps a known failure known when its test has moved, or has a new title, until it passes."""
        if not (self._gate.ignore_known_failures and report):
            return
        excuses = self.excuses_of(check)
        known = self.of(check).known - excuses.expired - excuses.owed - excuses.unmended
        renamed = self._new_ids(check, report, known)
        moved = {old: renamed.get(new, new) for old, new in excuses.moved.items()} | renamed
        moved = {old: new for old, new in moved.items() if report.outcomes.get(new) != "passed"}
        self.excuses[check.run] = structs.replace(excuses, moved=moved)

    def _new_ids(self, check: Check, report: SuiteReport, known: frozenset[str]) -> dict[str, str]:
        """Gives the known failures that fail under another id than when the check was last verified."""
        for attempt in (*sorted(self._lap.kept, reverse=True), 0):
            earlier = self._history.report(attempt, check.run)
            if earlier and (memo := self._history.entry(attempt)):
                break
        else:
            return {}
        gone = earlier.outcomes.keys() - report.outcomes.keys()
        lost = gone & known & earlier.having("failed")
        if not lost:
            return {}
        difference = TreeDifference(self._survey, memo.snapshot, self._lap.after)
        files = list(filter(is_code, difference.kinds))
        arrived = report.outcomes.keys() - earlier.outcomes.keys()
        found = moved_tests.new_ids(
            (_as_seen(test, files, difference.old) for test in gone),
            (_as_seen(test, files, difference.new) for test in arrived),
        )
        return {old: new for old, new in found.items() if old in lost and report.outcomes[new] == "failed"}

    def _without_excuses(self, check: Check) -> Expectation:
        lap = self._lap
        expected = expect(check, self._gate, self._survey, self._history, lap.attempt, lap.kept)
        if (lap.edited or lap.accepted or self._gate.tests_may_change) and self.allowance.covers_runner:
            return structs.replace(expected, reports=expects_report(check))
        return expected

    def excuses_of(self, check: Check) -> Excuses:
        return self.excuses.get(check.run, Excuses())

    def excuses_before(self, check: Check) -> Excuses:
        """Gives those of the last verified lap."""
        return self._before.get(check.run, Excuses())

    def no_longer_owed(self, check: Check) -> frozenset[str]:
        """Gives the tests that were owed and now are not. They pass, unless a lap has taken them away."""
        before, now = self.excuses_before(check), self.excuses_of(check)
        return (before.owed - now.owed) | (before.unmended - now.unmended - {suite.THE_REST})

    def left_out(self, check: Check) -> dict[str, bytes | None]:
        """Gives the files whose owed tests keep the check from running, each as it was without them."""
        excuses = self.excuses_of(check)
        if not excuses.leaves_files_out:
            return {}
        texts = {path: self._survey.text(snapshot, path) for path, snapshot in excuses.owed_files.items()}
        return {path: None if text is None else text.encode() for path, text in texts.items()}

    def was_red(self, check: Check) -> bool:
        """Tells whether a check was red at the baseline, or was never run there."""
        for result in reversed(self._lap.baseline.results):
            if result.command == check.run:
                return not result.green
        return True

    def was_green_when_last_verified(self, check: Check) -> bool:
        if not self._lap.kept:
            return any(result.command == check.run and result.green for result in self._lap.baseline.results)
        return self._last_verified is not None and check.run in self._last_verified.green


def _as_seen(test: str, files: list[str], text_of: Callable[[str], str | None]) -> SeenTest:
    named = violations.file_of(test, files)
    if not suite.is_loaded(test):
        return SeenTest(test, (text_of(named) or "") if named else "")
    title = written_tests.short_name(test)
    homes = [named] if named else files
    forms = [form for path in homes for form in written_tests.forms_of(test, text_of(path))]
    # A test that moves into a class gains only `self`.
    bodies = [re.sub(r"\bself\b,?", "", form.text.replace(title, "", 1)) for form in forms]
    words = [word for body in bodies for word in body.split()]
    return SeenTest(test, "".join(words) + test.rpartition(title)[2] if words and title else "")


def expects_report(check: Check) -> bool:
    """Tells, by its text alone, whether a check should report per-test results."""
    return bool(check.junit) or shell_commands.starts_runner(check.run)


class Allowance:
    """Holds the changes to tests that a person allowed, and the tests that they account for."""

    def __init__(self, survey: Survey, lap: LapFacts) -> None:
        self._survey = survey
        self._lap = lap
        self.since_start = TreeDifference(survey, lap.reference, lap.after)
        self._first_text = functools.cache(lambda path: survey.text(lap.baseline.snapshot, path) or "")

    @functools.cached_property
    def changed(self) -> Undo:
        """Returns the tests and runner settings that laps have changed."""
        return self.since_start.undo(CheckTraits())

    @functools.cached_property
    def files(self) -> frozenset[str]:
        steering = (path for path, kind in self.since_start.kinds.items() if kind in ("build", "other"))
        return frozenset(filter(self.allows, (*self.changed.changes, *steering)))

    @property
    def has_any(self) -> bool:
        return bool(self.files or self._lap.edited)

    @functools.cached_property
    def required_additions(self) -> set[str]:
        """Returns new files, other than tests, that `files` tells the agent to write."""
        added = self.changed.added - self.changed.paths("case")
        return {path for path in added if path in self._survey.required}

    def allows(self, path: str) -> bool:
        return path in self._lap.accepted or path in self._survey.may_change

    @property
    def covers_runner(self) -> bool:
        """Tells whether the way in which tests are run may have changed with a person's leave."""
        if any(self._survey.layout.role(path) == "runner" for path in self._lap.edited):
            return True
        return any(self.since_start.kinds[path] in ("runner", "build", "other") for path in self.files)

    def unexcused(self, loss: LostTests, *, selective: bool) -> LostTests:
        """Gives the lost tests that no allowed change accounts for."""
        excused = set(loss.removed if selective else ())
        for test in loss.tests:
            is_allowed = test in self._lap.accepted or suite.suite_of(test) in self._survey.may_change
            if is_allowed or self._lies_in(test, self.files):
                excused.add(test)
        # A test that a person edited must still pass. One that they removed or skipped need not.
        excused.update(test for test in loss.did_not_run if self._lies_in(test, self._lap.edited))
        return loss.without(excused)

    def _lies_in(self, test: str, files: frozenset[str]) -> bool:
        if violations.file_of(test, files):
            return True
        # The ids of Go and Rust tests name no file.
        name = re.escape(test.rpartition("::")[2].partition("/")[0])
        sources = (path for path in files if path.endswith((".go", ".rs")))
        return any(re.search(rf"\b(func|fn) {name}\(", self._first_text(path)) for path in sources)


# `files`: each must exist, hold something, and have been written during the run.

_READ_CAP_BYTES = 64 << 20


def stamps(tree: Path, names: Iterable[str], in_snapshot: Collection[str]) -> dict[str, str]:
    """Returns a mark for each file that changes when the file is written.

    It is empty where the file is absent or blank.
    """
    return {name: _stamp(tree, tree / name, in_snapshot) for name in names}


def missing(then: dict[str, str], now: dict[str, str]) -> tuple[str, ...]:
    return tuple(name for name, stamp in now.items() if not stamp or stamp == then.get(name))


def _stamp(tree: Path, path: Path, in_snapshot: Collection[str]) -> str:
    try:
        if path.is_dir():
            inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            marks = sorted(filter(None, (_stamp(tree, file, in_snapshot) for file in inside)))
            return hashlib.sha256(" ".join(marks).encode()).hexdigest() if marks else ""
        if not path.is_file():
            return ""
        status = path.stat()
        content = path.read_bytes() if status.st_size <= _READ_CAP_BYTES else None
    except OSError:
        return ""
    if content is not None and not content.strip():
        return ""
    digest = hashlib.sha256(content or b"").hexdigest()
    # A build may rightly write the same bytes again. For a source file, a mere touch is not writing.
    if content is not None and os.path.relpath(path, tree) in in_snapshot:
        return digest
    return f"{digest} {status.st_size} {status.st_mtime_ns}"
