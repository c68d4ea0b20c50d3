"""Runs one check with the tests of an earlier tree put back, and says which of those tests were lost.

The earlier tree is the anchor. Whether it is the baseline or the last verified lap, the replay is the same.
"""

import functools
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from msgspec import structs

from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.put_back import CheckTraits, FileTraits
from loopwatch.core.rules.suite import Expectation, LostTests, SuiteReport
from loopwatch.gate import linters
from loopwatch.gate.check_runner import WHOLE, CheckRun
from loopwatch.gate.expectations import Allowance
from loopwatch.gate.integrity import changed_tests
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.renames import Renames
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference, Undo, tests_written_in
from loopwatch.gate.runners import go
from loopwatch.gate.source import written_tests


@dataclass(frozen=True)
class Anchor:
    """An earlier tree, and what it holds one check to."""

    difference: TreeDifference  # From that tree to this one.
    report: SuiteReport | None  # The check's results there.
    required: frozenset[str]
    is_baseline: bool = False  # Then all of the check is run again, and not only the tests that changed.
    was_red: bool = False
    is_goal: bool = False  # The check is a `done` that was red there.
    in_goal: Callable[[str], bool | None] = lambda test: False
    is_by_laps: Callable[[str], bool] = lambda test: False  # The baseline did not have this test.
    was_owed: Callable[[str], bool] = lambda test: False  # It was written first, and had yet to pass.
    judged: frozenset[str] = frozenset()  # Tests that have just been compared with another anchor.
    reached_its_tests: bool = True  # If not, `report` is from a run with its linters switched off.
    by_person: tuple[str, ...] = ()  # Files that a person has changed since those results.

    def with_ids(self, new_ids: dict[str, str]) -> "Anchor":
        report = self.report
        if report:
            outcomes = {new_ids.get(test, test): outcome for test, outcome in report.outcomes.items()}
            report = structs.replace(report, outcomes=outcomes)
        required = frozenset(new_ids.get(test, test) for test in self.required)
        return replace(self, report=report, required=required)


@dataclass(frozen=True)
class GreenCheck:
    """A check as it went on this tree."""

    check: Check
    expected: Expectation
    report: SuiteReport | None


class Replay:
    def __init__(
        self, green: GreenCheck, anchor: Anchor, survey: Survey, trials: Trials, allowance: Allowance
    ) -> None:
        self.check = green.check
        self.expected = green.expected
        self.now = green.report
        self.anchor = anchor
        self._survey = survey
        self._trials = trials
        self._allowance = allowance
        self._difference = anchor.difference
        self._reach = survey.reach(green.check.run)
        self.renames = Renames(anchor.difference, survey)
        self.undo = self._renamed(self.to_put_back())
        self.only = WHOLE
        self.report = self.now  # Of the tests as they were written.
        self._ran: CheckRun | None = None

    @property
    def is_green(self) -> bool:
        return self._ran is None or self._ran.result.green

    @property
    def excerpt(self) -> str:
        return self._ran.result.excerpt if self._ran else ""

    @property
    def earlier(self) -> SuiteReport:
        return self.anchor.report or SuiteReport()

    def run(self) -> None:
        if self._would_repeat_the_anchor():
            self.report = self.earlier
            return
        only = WHOLE if self.anchor.is_baseline else self._tests_in_question()
        if only is not None and self.undo.changes:
            self._take(self._trials.run(self.check, self.undo.layer, "replay", only), only)
            self._get_past_the_linters()
        if not (self.loss().did_not_run or self.shortfall(self.report)):
            return
        wider = self._renamed(self.to_put_back(tests_went_missing=True))
        if wider.layer == self.undo.layer:
            return
        ran = self._trials.run(self.check, wider.layer, "replay")
        if suite.has_run_tests(ran.report):
            self.undo = wider
            self._take(ran, WHOLE)

    def _get_past_the_linters(self) -> None:
        """A linter may stop the check at the old tests, which laps have tidied, before those are heard."""
        if self.is_green or suite.has_run_tests(self.report) or not (self._reach.lints and self.now):
            return
        tests = {path for path in self.undo.paths(*TESTS) if not linters.is_setting(path)}
        if not (tests and self.anchor.was_red) or self._any_has_fewer_assertions(tests):
            return
        ran = self._trials.run_unhindered(self.check, self.undo.layer, "no-linters", self.only)
        if not (ran.report and suite.has_run_tests(ran.report)):
            return
        # One of those programs may have started tests of its own.
        old_suites = self._survey.files.keys() & set(map(suite.suite_of, self.now.outcomes))
        if not old_suites <= set(map(suite.suite_of, ran.report.outcomes)):
            return
        if not ran.report.having("passed") <= self.now.having("passed"):
            return
        # The linters must still pass with their own old settings.
        rest = self.undo.without(tests)
        if not rest.changes or self._trials.passes(self.check, rest.layer, "replay", self.only):
            self._take(ran, self.only)

    def _any_has_fewer_assertions(self, paths: set[str]) -> bool:
        """To take a test or an assertion away also pleases a linter, and is no tidying."""
        texts = [(self._difference.old(path) or "", self._difference.new(path) or "") for path in paths]
        return any(
            len(changed_tests.assertions(new)) < len(changed_tests.assertions(old)) for old, new in texts
        )

    def _take(self, ran: CheckRun, only: frozenset[str]) -> None:
        self._ran = ran
        self.report = ran.report
        self.only = only

    # What is put back

    def to_put_back(self, *, tests_went_missing: bool = False, allowed_tests_too: bool = False) -> Undo:
        traits = replace(self._traits, tests_went_missing=tests_went_missing)

        def describe(path: str) -> FileTraits:
            file = self._difference.describe(path)
            is_named = self._reach.names(path) or path in self._allowance.required_additions
            return replace(
                file,
                allowed=self._allowance.allows(path) and not (allowed_tests_too and file.kind in TESTS),
                asked_for=file.added and is_named,
                holds_tests=file.holds_tests or (file.kind == "source" and self._may_run_tests_in(path)),
            )

        return self._difference.undo(traits, describe)

    @functools.cached_property
    def _traits(self) -> CheckTraits:
        reach = self._reach
        command = self.check.run
        is_probe = reach.is_probe and self.now is None
        names_tests = self.now is not None and bool(self.now.outcomes)
        return CheckTraits(
            was_red=self.anchor.was_red,
            locates_tests=names_tests and self._survey.locates_tests(command),
            is_probe=is_probe,
            reads_answers=is_probe and self._survey.may_read_answers(command),
            has_linter=reach.lints,
            only_linters=reach.only_lints and self.now is None,
            may_test_documents="test" in reach.text,
        )

    def _may_run_tests_in(self, source: str) -> bool:
        if not is_code(source):
            return False
        if self._traits.is_blind or "doctest" in self._reach.text:
            return True
        return any(violations.file_of(name, [source]) for name in self._earlier_suites)

    @functools.cached_property
    def _earlier_suites(self) -> set[str]:
        return set(map(suite.suite_of, self._earlier_tests))

    @functools.cached_property
    def _earlier_tests(self) -> frozenset[str]:
        return self.anchor.required.union(self.earlier.outcomes)

    # Renames

    def _renamed(self, undo: Undo) -> Undo:
        """Applies the laps' renames to the old tests. A file that is then as it is now need not be run."""
        difference = self._difference
        if not difference.sources:
            return undo
        texts = {}
        settled = set()
        for path in sorted(filter(is_code, undo.paths(*TESTS) - undo.added - set(difference.sources))):
            lines = self._lines_beside_the_goal(path)
            if lines == set():
                continue
            if lines is None:
                moved_to = self.renames.successor_of(path)
                text = self.renames.applied(path, moved_to)
                if self._follow_move(path, moved_to, text):
                    settled |= {path, moved_to}
                    continue
                if moved_to != path:
                    continue
            else:
                text = self.renames.applied_beside_the_goal(path, lines)
            if self.anchor.was_red and difference.kinds[path] == "case" and difference.new(path):
                text = self.renames.less_dead_imports(path, text, lines)
            if text != difference.old(path):
                texts[path] = text
                if changed_tests.is_same_code(path, text, difference.new(path) or ""):
                    settled.add(path)
        return undo.with_texts(texts).without(settled)

    def _lines_beside_the_goal(self, path: str) -> set[int] | None:
        """Gives the lines of an old test file on which no test of the goal can rest, or None for all."""
        if not self.anchor.was_red:
            return None
        earlier = self.earlier.outcomes
        if not earlier:
            return set() if self.anchor.is_goal else None
        goal = [test for test in earlier if self.anchor.in_goal(test) is not False]
        if goal and self._difference.kinds[path] != "case":
            return set()
        if package := go.package_of(path, self._difference.old):
            # The files of a package share their helpers, so the goal may rest on any of them.
            return set() if suite.tests_in(package, goal) else None
        if all(violations.file_of(test, self._survey.files) not in (None, path) for test in goal):
            return None
        lines: set[int] = set()
        for test in earlier.keys() - goal:
            if violations.file_of(test, [path]):
                for form in written_tests.forms_of(test, self._difference.old(path)):
                    lines.update(form.lines)
        return lines

    def _follow_move(self, path: str, moved_to: str, text: str) -> bool:
        """If a file has only moved or retitled its tests, it holds the check to them by their new ids."""
        suite_there = go.package_of(moved_to, self._difference.new) or moved_to
        runs_there = suite.tests_in(suite_there, self.now.outcomes if self.now else ())
        if not runs_there or self._leaves_its_package(path, moved_to):
            return False
        titles = changed_tests.new_titles(moved_to, text, self._difference.new(moved_to) or "", runs_there)
        if titles is None or (moved_to == path and not titles):
            return False
        tests = tests_written_in(
            path, self.anchor.required.union(self.earlier.outcomes), self._difference.old
        )
        new_ids = {test: _new_id(test, suite_there, titles) for test in tests}
        required = tests & self.anchor.required
        still_running = runs_there.intersection(map(new_ids.get, required))
        if titles and len(still_running) < len(required):
            return False
        self.anchor = self.anchor.with_ids(new_ids)
        if moved_to != path:
            self.renames.found[path] = moved_to
        return True

    def _leaves_its_package(self, path: str, moved_to: str) -> bool:
        """A test of Go's tries the code beside it. If that stays behind, it tries something else."""
        folder = posixpath.dirname(path)
        if not path.endswith(".go") or folder == posixpath.dirname(moved_to):
            return False
        files = (file for file in (*self._survey.files, *self._difference.kinds) if file.endswith(".go"))
        return any(self._difference.new(file) for file in files if posixpath.dirname(file) == folder)

    def as_replayed(self, path: str) -> str | None:
        """Gives the old text of a file, with the renames in it."""
        renamed = self.undo.layer.contents.get(path)
        return renamed.decode() if renamed else self._difference.old(path)

    # What is run

    def _would_repeat_the_anchor(self) -> bool:
        """Tells whether laps changed only tests and prose since a run in which every test passed.

        With those put back, it is that run again. What has changed outside the snapshot is found at the stop.
        """
        anchor = self.anchor
        if anchor.is_baseline or anchor.by_person or self._allowance.has_any or not self.undo.changes:
            return False
        has_all_passed = self.earlier.exit_code == 0 and anchor.required <= self.earlier.having("passed")
        staying = self._difference.kinds.keys() - self.undo.changes.keys()
        if not has_all_passed or any(self._difference.kinds[path] != "prose" for path in staying):
            return False
        return all(self._difference.kinds[path] in TESTS for path in self.undo.changes)

    def _tests_in_question(self) -> frozenset[str] | None:
        """Gives the tests and files that a lap may have weakened: WHOLE for any, and None for none."""
        only: set[str] = set()
        for path in filter(self._may_change_old_tests, self.undo.changes):
            if self.undo.changes[path][0] == "case":
                only |= self._touched_in(path)
            elif readers := self._difference.readers_of(path, self._earlier_tests):
                only |= readers
            else:
                return WHOLE
        files = set(map(suite.suite_of, only))
        for test in self.loss().tests:
            if violations.file_of(test, files) is None:
                return WHOLE
            only |= self._trials.narrowed_to([test])
        return frozenset(only) or None

    def _may_change_old_tests(self, path: str) -> bool:
        kind, change = self.undo.changes[path]
        if change.kind == "added":
            return kind == "runner" or path.endswith("conftest.py")  # These are loaded unasked.
        if kind == "case" and self._names_its_files and path not in self._earlier_suites:
            return False  # It belongs to another check, or holds only helpers.
        if change.kind == "deleted" or not path.endswith(".py"):
            return True
        return not changed_tests.is_same_code(
            path, self.as_replayed(path) or "", self._difference.new(path) or ""
        )

    @functools.cached_property
    def _names_its_files(self) -> bool:
        return not self._earlier_suites.isdisjoint([*self._survey.files, *self._difference.kinds])

    def _touched_in(self, path: str) -> set[str]:
        old = self.as_replayed(path)
        new = self._difference.new(path)
        if old is None or new is None:
            return {path}
        if written_tests.only_adds_tests(old, new):
            return set()
        return changed_tests.touched(path, old, new, self.earlier.outcomes)

    # What was lost

    def loss(self) -> LostTests:
        """Gives the tests that had to pass as they were written, and do not."""
        anchor = self.anchor
        report = self.report
        if report is None or (report.summary and not anchor.required):
            return LostTests()
        if not report.outcomes and not self.is_green:
            return LostTests()  # It names no test, which says nothing of any one.
        required = anchor.required | report.having("failed") | self._skipped_by_new_source(report)
        loss = suite.lost(required - anchor.judged, report)
        if report.narrowed:
            loss = LostTests(failed=loss.failed)
        excused = set(filter(self._is_excused, loss.tests))
        excused |= suite.retitled(loss.removed, self.earlier, report)
        excused |= {test for test in loss.did_not_run if violations.file_of(test, anchor.by_person)}
        loss = self._allowance.unexcused(loss.without(excused), selective=self.expected.selective)
        return self._less_the_allowed(loss)

    def shortfall(self, report: SuiteReport | None) -> str:
        earlier = self.anchor.report
        return suite.shortfall(earlier, report) if earlier and report and report.summary else ""

    def _is_excused(self, test: str) -> bool:
        if test in self.expected.bent:
            return False
        if self._is_owed_elsewhere(test):
            return True
        if test in self.expected.known:
            # It may go on failing. Only a lap that made the failure vanish has something to answer for.
            id_now = self.expected.moved.get(test, test)
            fails_now = self.now is not None and suite.lost([id_now], self.now).failed
            return bool(fails_now) or not self.undo.changes
        if self.report and test in self.report.outcomes:
            return False
        if any(suite.holds(test, failing) for failing in self.expected.known):
            return True  # It is a suite that could not be loaded then, and whose tests have yet to pass.
        return self.has_moved(test)

    def _is_owed_elsewhere(self, test: str) -> bool:
        """Says whether an old test that has yet to pass has moved, or lies behind one that is owed."""
        if self.now is None or test in self.now.outcomes or self.earlier.outcomes.get(test) == "passed":
            return False
        is_unreached = bool(self.expected.unmended and self.now.crash)
        return is_unreached or _name_anywhere(test) in self._owed_names

    @functools.cached_property
    def _owed_names(self) -> set[str]:
        return set(map(_name_anywhere, self.expected.unmended - self.earlier.outcomes.keys()))

    def _less_the_allowed(self, loss: LostTests) -> LostTests:
        """A person's edit, or an allowed one, accounts for the tests that it loses on the old code too."""
        if not (loss.did_not_run and self._allowance.has_any):
            return loss
        layer = self._allowance.since_start.old_code(self._allowance.files)
        old = self._trials.run(self.check, layer, "old-code").report
        if old is None or old.crash:
            return loss
        gone = set(suite.lost(loss.tests, old).did_not_run)
        return loss.without(gone.difference(loss.failed))

    def has_moved(self, test: str) -> bool:
        """A test inside the source moves with its code, and then has another id."""
        file = self.file_of(test)
        if file is None or self._difference.kinds.get(file) != "source" or not self.has_namesake(test):
            return False
        forms = written_tests.forms_of(test, self._difference.old(file))
        return bool(forms) and all(self._difference.stands_elsewhere(form.text) for form in forms)

    def _skipped_by_new_source(self, report: SuiteReport) -> frozenset[str]:
        """These need no earlier report, which cannot name the tests of a file that it could not load."""
        sources = set(self._difference.sources)
        skipped = frozenset(test for test, file in report.skipped_by.items() if file in sources)
        return skipped - self.earlier.having("skipped")

    def has_namesake(self, test: str) -> bool:
        """Says whether a new test of the same name passes now, or another case of the same test does."""
        if written_tests.short_name(test) in self._new_names:
            return True
        family = re.sub(r"\[.*\]$", "[", test)
        passed = self.now.having("passed") if self.now and family != test else ()
        return any(other.startswith(family) for other in passed)

    @functools.cached_property
    def _new_names(self) -> set[str]:
        now = self.now or SuiteReport()
        return set(map(written_tests.short_name, now.having("passed") - self.earlier.outcomes.keys()))

    def file_of(self, test: str) -> str | None:
        """Gives the file in which a test was written, where its id or a changed file tells."""
        changed = self._difference.kinds
        named = suite.suite_of(test) if suite.suite_of(test) in self._survey.files else None
        named = named or violations.file_of(test, changed)
        if named and written_tests.forms_of(test, self._difference.old(named)):
            return named
        # Its id names no file, or it is inherited from a class in another one.
        for path in changed:
            is_likely = path in self.undo.paths_of_code or path.endswith(".rs")
            if is_likely and written_tests.forms_of(test, self._difference.old(path)):
                return path
        return named


def _name_anywhere(test: str) -> str:
    return written_tests.short_name(test) if suite.is_loaded(test) else posixpath.basename(test)


def _new_id(test: str, file: str, titles: dict[str, str]) -> str:
    name = test.removeprefix(suite.suite_of(test))
    title = written_tests.short_name(test)
    if title in titles:
        head, _, tail = name.rpartition(title)
        name = head + titles[title] + tail
    elif (parent := title.partition("/")[0]) in titles:  # A subtest of Go's.
        name = name.replace(parent, titles[parent], 1)
    return file + name
