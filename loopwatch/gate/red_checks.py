"""Runs a lap's check and, if it is red, asks whether the lap is the cause.

There are four ways in which it is not:

- The tests were red before the plan began. They are owed until an item mends them.
- Bad luck. The same tree passes when it is run again.
- The tests came first. The check is green without the tests that an item asked for, and those are owed.
- It would be red without the lap. The last verified tree now fails in the same way.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from loopwatch.core.model.settings import Check
from loopwatch.core.rules import luck, suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.check_runner import CheckRun, CheckRunner, Heard, RunSite
from loopwatch.gate.earlier_attempts import Excuses, GateHistory
from loopwatch.gate.expectations import Expectations
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity import changed_tests
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_state import NewState
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests

_STUB = re.compile(r"(?im)not ?implemented|unimplemented|\btodo\b|^\s*(pass|\.\.\.)$")


class CheckInquiry:
    """Measures one check on one tree. It notes what it excuses in `expected`."""

    def __init__(
        self,
        check: Check,
        lap: LapFacts,
        survey: Survey,
        history: GateHistory,
        runner: CheckRunner,
        trials: Trials,
        expected: Expectations,
    ) -> None:
        self._check = check
        self._lap = lap
        self._survey = survey
        self._history = history
        self._runner = runner
        self._trials = trials
        self._expected = expected
        self._site = RunSite(runner.tree)

    def measure(self, known_flaky: frozenset[str]) -> CheckRun:
        log = self._runner.log_for(self._check, self._lap.attempt)
        heard = (*self._runner.listen(self._check, self._site, log), log)
        self._expected.follow_known_failures(self._check, heard[1])
        self._keep_excuses_for(heard[1])
        self._expected.owe_old_failures(self._check, heard[1])
        ran = self._judged(heard)
        if ran.result.green or ran.result.timed_out or ran.result.cannot_run:
            return self._with_excuses(ran)
        ran = self._with_tests_first(heard) or self._judged(heard)
        if ran.result.green:
            return self._with_excuses(ran)
        if self._failing(ran.report):
            return self._with_excuses(self._of_failing_tests(heard, known_flaky))
        return self._with_excuses(self._of_a_nameless_red(ran))

    def _judged(self, heard: Heard) -> CheckRun:
        ended, report, log = heard
        return CheckRun(
            self._runner.result(self._check, ended, report, self._expected.of(self._check), log), report
        )

    def _failing(self, report: SuiteReport | None) -> frozenset[str]:
        return report.having("failed") - self._expected.of(self._check).known if report else frozenset()

    @property
    def _excuses(self) -> Excuses:
        return self._expected.excuses_of(self._check)

    def _excuse(self, **changes: object) -> None:
        self._expected.excuses[self._check.run] = structs.replace(self._excuses, **changes)

    def _keep_excuses_for(self, report: SuiteReport | None) -> None:
        """An excuse lapses when its test passes. Owed tests are worked out afresh."""
        passed = report.having("passed") if report else frozenset()
        expired = self._excuses.expired.difference(
            test for test in self._excuses.expired if _any_in(test, passed)
        )
        self._excuse(expired=expired, owed=frozenset(), leaves_files_out=False)

    def _with_excuses(self, ran: CheckRun) -> CheckRun:
        excuses = self._excuses
        if ran.result.green and not (excuses.owed or excuses.leaves_files_out):
            self._excuse(owed_files={})
        failed = ran.report.having("failed") if ran.report else frozenset()
        owed = excuses.owed or (excuses.owed_files if excuses.leaves_files_out else ())
        result = structs.replace(
            ran.result,
            owed=tuple(sorted(excuses.unmended.union(owed))),
            expired=tuple(sorted(excuses.expired & failed)),
            broke_tests=not ran.result.green and self._broke_tests(ran.report),
        )
        return replace(ran, result=result)

    def _broke_tests(self, report: SuiteReport | None) -> bool:
        """Compares with the last verified tree, and with each red lap since whose work is still there."""
        verified = max(self._lap.kept, default=0)
        # A lap that was rolled back is there again if this one began on its tree.
        standing = [lap for lap in self._lap.laps[:-1] if lap.paths or lap.after == self._lap.before]
        since = [lap.attempt for lap in standing if lap.attempt > verified]
        earlier = (self._history.report(attempt, self._check.run) for attempt in (verified, *since))
        return suite.broke_tests(list(filter(None, earlier)), report, self._expected.of(self._check).known)

    def _passed_when_last_verified(self) -> frozenset[str]:
        kept = self._history.kept(self._lap.kept, self._check.run)
        first = self._history.report(0, self._check.run) or SuiteReport()
        return kept[1] if kept else first.having("passed")

    # Tests may come first

    def _with_tests_first(self, heard: Heard) -> CheckRun | None:
        """Gives the check's result with the owed tests left out, where they keep it from running."""
        written = dict.fromkeys(self._tests_written_first(), self._lap.checkpoint)
        files = written | self._excuses.owed_files
        was_sound = self._excuses.unmended or self._expected.was_green_when_last_verified(self._check)
        if not (files and was_sound):
            return None
        failing = self._failing(heard[1])
        # A file that was left out has passed only in its old form.
        unproven = files if self._expected.excuses_before(self._check).leaves_files_out else written
        regressed = (failing & self._passed_when_last_verified()) - self._rewritten(unproven, heard[1])
        owed = frozenset(test for test in failing - regressed if self._is_written_in(test, files))
        self._excuse(owed=owed, owed_files=files)
        could_all_run = all(map(suite.is_loaded, owed)) and self._judged(heard).result.green
        if owed != failing or could_all_run:
            return None
        self._excuse(leaves_files_out=True)
        without_them = Layer(self._lap.after)
        ran = self._trials.on_the_best_stage(
            lambda: self._trials.run(self._check, without_them, "without-owed")
        )
        if ran and ran.result.green:
            return ran
        self._excuse(owed=frozenset(), leaves_files_out=False)
        return None

    def _tests_written_first(self) -> list[str]:
        """Gives the files in which this lap wrote tests, if it left their code to a later one."""
        lap = self._lap
        if not (lap.asks_for_tests or lap.hands_on):
            return []
        difference = TreeDifference(self._survey, lap.checkpoint, lap.after)
        files = []
        for path, kind in difference.kinds.items():
            if kind in TESTS:
                if is_code(path) and difference.new(path) is not None:
                    files.append(path)
            elif kind == "source" and is_code(path):
                old = difference.old(path)
                is_allowed = old is None and lap.asks_for_tests
                if not (is_allowed or _only_adds_stubs(old or "", difference.new(path) or "")):
                    return []
            elif kind != "prose" and not lap.asks_for_tests:
                return []  # With no word of tests in the item, this may be a failed try at the code.
        return files

    def _rewritten(self, files: dict[str, str], report: SuiteReport | None) -> set[str]:
        """Gives the tests that expect something else than in the snapshot that goes with their file."""
        tests = report.outcomes if report else {}
        found = set()
        for path, snapshot in files.items():
            old = self._survey.text(snapshot, path) or ""
            new = self._survey.text(self._lap.after, path) or ""
            if written_tests.only_adds_tests(old, new):
                continue
            touched = changed_tests.touched(path, new, old, tests)
            in_it = (
                test for test in tests if path in touched and self._is_written_in(test, {path: snapshot})
            )
            found |= touched.union(in_it)
        return found

    def _is_written_in(self, test: str, files: dict[str, str]) -> bool:
        if violations.file_of(test, files):
            return True
        if violations.file_of(test, self._survey.snapshots.entries(self._lap.after)):
            return False
        # Its id names no file. A package that does not build is tried without the files.
        texts = (self._survey.text(self._lap.after, path) for path in files)
        return not suite.is_loaded(test) or any(written_tests.forms_of(test, text) for text in texts)

    # Would it be red without the lap?

    def _of_failing_tests(self, heard: Heard, known_flaky: frozenset[str]) -> CheckRun:
        must_be_sure = self._lap.work_is_at_stake or self._failing(heard[1]) <= known_flaky
        heard = self._repeated(heard, to_be_sure=must_be_sure)
        failing = self._failing(heard[1])
        expected = self._expected.of(self._check)
        is_news = self._lap.work_is_at_stake or failing != expected.old - expected.known
        if failing and is_news and self._fail_without_the_lap(failing):
            if not must_be_sure:
                heard = self._repeated(heard, to_be_sure=True)
            self._excuse(expired=self._excuses.expired | (failing & self._failing(heard[1])))
        return self._judged(heard)

    def _repeated(self, heard: Heard, *, to_be_sure: bool) -> Heard:
        expected = self._expected.of(self._check)
        if to_be_sure:
            expected = structs.replace(expected, old=frozenset())
        times = luck.repeats(work_is_at_stake=to_be_sure)
        return self._runner.repeated(self._check, expected, self._site, heard, times)

    def _fail_without_the_lap(self, failing: frozenset[str]) -> bool:
        """Tells whether all these tests passed on the last verified tree, and now always fail there."""
        passed_before = self._passed_when_last_verified()
        if not all(_any_in(test, passed_before) for test in failing):
            return False

        def fail_there(layer: Layer) -> bool:
            def run(tests: frozenset[str]) -> SuiteReport | None:
                only = self._trials.narrowed_to(tests)
                return self._trials.run(self._check, layer, "without-lap", only, afresh=True).report

            first = run(failing)
            if first is None or not failing <= first.having("failed"):
                return False
            return luck.always_failing(failing, run) == failing

        return self._is_red_when_last_verified(fail_there)

    def _of_a_nameless_red(self, ran: CheckRun) -> CheckRun:
        check = self._check
        at_stake = self._lap.work_is_at_stake
        if ran.result.exit_code == 0 or not self._expected.was_green_when_last_verified(check):
            return ran
        if self._expected.excuses_before(check).unmended:
            return ran  # It has never exited 0, so what fails now may never have been reached.
        has_just_turned_red = self._lap.attempt - 1 in (0, *self._lap.kept)
        if not (has_just_turned_red or at_stake):
            return ran
        runs = [ran]

        def is_green_again() -> bool:
            log = self._runner.log_for(check, self._lap.attempt, "again")
            runs.append(self._judged((*self._runner.listen(check, self._site, log), log)))
            return runs[-1].result.green

        def is_red_there(layer: Layer) -> bool:
            return not self._trials.run(check, layer, "without-lap").result.green

        if luck.passes_at_last(is_green_again, luck.repeats(work_is_at_stake=at_stake)):
            return runs[-1]
        if at_stake and self._is_red_when_last_verified(is_red_there):
            return replace(ran, result=structs.replace(ran.result, outage=True))
        return ran

    def _is_red_when_last_verified(self, is_red: Callable[[Layer], bool]) -> bool:
        """Tries the last verified tree, now. Where that can show nothing, the lap's red is its own."""
        lap = self._lap
        # Not the checkpoint, which has a person's edits: a test that they have made fail is a new task.
        verified = self._history.entry(max(lap.kept, default=0))
        if verified is None or (lap.edited and not lap.kept):
            return False
        changed = [change.path for change in self._survey.changes_to_judge(verified.snapshot, lap.after)]
        since = [work for work in lap.laps if work.attempt > max(lap.kept, default=0)]
        state = NewState(self._survey, since, changed)
        if lap.only_this_tree or state.plainly_rules_out(self._check.run, (verified.snapshot, lap.after)):
            return False

        def experiment() -> bool:
            if not is_red(Layer(verified.snapshot, frozenset(changed))):
                return False
            if self._trials.method == "clone" and not self._trials.is_like_the_tree(self._check):
                raise StageNotFaithful
            return not state.any_ignored

        return bool(self._trials.on_the_best_stage(experiment))


def _only_adds_stubs(old: str, new: str) -> bool:
    """Tells whether old source only gained functions that are yet to be written, for new tests to call."""
    known = written_tests.split(old)
    added = [forms[0].text for name, forms in written_tests.split(new).items() if name not in known]
    return bool(added) and all(map(_STUB.search, added)) and written_tests.only_adds_tests(old, new)


def _any_in(group: str, tests: frozenset[str]) -> bool:
    """Tells whether these tests have this one or, for a suite that could not be loaded, any of its own."""
    if suite.is_loaded(group):
        return group in tests
    return any(suite.holds(group, test) for test in tests)
