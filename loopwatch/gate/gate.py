"""Measures a tree: at the baseline, after each lap, and at the stop. It decides nothing.

The commands that a reload brought run on a stand-in for the tree as it was before any lap.
"""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.size_limits import STORED_FILE_BYTES
from loopwatch.base.text import decode
from loopwatch.core.model.measurement import (
    Baseline,
    CheckResult,
    Confirmation,
    Measurement,
    Protection,
    UnconfinedCheck,
)
from loopwatch.core.model.settings import Check, Settings
from loopwatch.core.rules.suite import Expectation
from loopwatch.gate import expectations, oracle, outside_trial
from loopwatch.gate.caveats import find_caveats
from loopwatch.gate.check_runner import CheckRunner, Heard, JobCallback, RunSite
from loopwatch.gate.earlier_attempts import GateHistory, GateMemo
from loopwatch.gate.expectations import Expectations, as_goal, expect
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful, Stages
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.lap import LapGate
from loopwatch.gate.runners import known_runners
from loopwatch.gate.start_trials import WorktreeTrials, try_unconfined
from loopwatch.gate.watch_mode import WatchModeGuard
from loopwatch.process.job import Job
from loopwatch.store.folder import RunFolder
from loopwatch.workspace.objects import EMPTY_TREE
from loopwatch.workspace.outside import Outside
from loopwatch.workspace.snapshots import Snapshots


class SurveyInPlace(Survey):
    """Surveys the work tree's own files, where no snapshot of them is to be kept."""

    def __init__(self, settings: Settings, snapshots: Snapshots, folder: RunFolder) -> None:
        names = snapshots.list_files()
        super().__init__(settings, snapshots, EMPTY_TREE, folder)
        self.files = dict.fromkeys(names, "")

    def text(self, snapshot: str, path: str) -> str | None:
        file = self.snapshots.file(path)
        if path not in self.files or not os.path.isfile(file) or os.path.getsize(file) > STORED_FILE_BYTES:
            return None
        try:
            with open(file, "rb") as content:
                return decode(content.read())
        except OSError:
            return None


class Remeasurement:
    def __init__(
        self, runner: CheckRunner, stages: Stages, survey: Survey, history: GateHistory, now: str
    ) -> None:
        self._runner = runner
        self._stages = stages
        self._history = history
        self._now = now
        work = frozenset(change.path for change in survey.work(survey.reference, now))
        self._old_tree = Layer(survey.reference, work)

    def measure(
        self,
        old: Baseline,
        checks: Sequence[Check],
        expect: Callable[[Check], Expectation],
        *,
        ask_oracle: bool,
    ) -> Baseline:
        """A check that cannot be run faithfully on the old tree gets no result, and so confirms nothing."""
        runner = self._runner
        gate = self._runner.settings.gate
        results = {result.command: result for result in old.results}
        # Which failures are known depends on all the reports, so every command is heard before any is judged.
        heard = {check: self._listen(check) for check in checks}
        for check, outcome in heard.items():
            self._history.save_report(0, check.run, outcome[1] if outcome else None)
        for check, outcome in heard.items():
            results.pop(check.run, None)
            if outcome:
                ended, report, log = outcome
                results[check.run] = runner.result(check, ended, report, expect(check), log)

        def result(check: Check | None) -> CheckResult | None:
            if check is None or check.run not in results:
                return None
            return replace(results[check.run], name=check.name)

        asked = runner.settings.oracle
        answer = old.oracle if asked else None
        if asked and ask_oracle:
            answer = oracle.ask(asked, runner, self._stages, 0, self._now, self._old_tree)
        lap_results = tuple(filter(None, map(result, gate.lap_checks)))
        done = result(gate.done)
        return replace(old, checks=lap_results, done=done and as_goal(done), oracle=answer)

    def _listen(self, check: Check) -> Heard | None:
        runner = self._runner
        log = runner.log_for(check, 0)
        for method in self._stages.methods():
            try:
                with self._stages.open(method, self._now) as stage:
                    first = (*runner.listen(check, stage.place(self._old_tree), log), log)
                    # A `done` that was red only by bad luck would confirm any work at all.
                    heard = runner.repeated(check, Expectation(), stage.place(self._old_tree), first)
                    if method == "clone" and heard[0].code != 0:
                        self._require_same_answer(check, stage.place(Layer(self._now)))
                    return heard
            except StageNotFaithful:
                continue
        return None

    def _require_same_answer(self, check: Check, clone: RunSite) -> None:
        """A command that passes in the work tree, and fails in a plain copy of it, is red for being moved."""
        log = self._runner.log_for(check, 0, "control")
        if self._runner.listen(check, clone, log)[0].code == 0:
            return
        if self._runner.listen(check, RunSite(self._runner.tree), log)[0].code == 0:
            raise StageNotFaithful


__all__ = ["Gate", "LapFacts"]


class Gate:
    def __init__(
        self,
        settings: Settings,
        tree: Path,
        folder: RunFolder,
        snapshots: Snapshots,
        env: Mapping[str, str],
        protection: Protection,
        lock_fd: int | None = None,
        tick: JobCallback = lambda name, job, log: None,
    ) -> None:
        """`tick(name, job, log)` is called while a command runs. If it raises, the command is ended."""
        self._settings = settings
        self._folder = folder
        self._snapshots = snapshots
        self._tick = tick
        self._watch_mode: WatchModeGuard | None = None  # Only while a baseline is measured.
        self._runner = CheckRunner(settings, tree.resolve(), folder, env, protection, lock_fd, self._on_tick)
        self._stages = Stages(self._runner, snapshots)
        self._history = GateHistory(folder)
        self._survey: Survey | None = None

    def pin_oracle(self) -> None:
        oracle.pin(self._settings.oracle, self._folder)

    def watch(self, *more: str) -> None:
        """Has snapshots take in the files that steer the checks, even ignored ones."""
        self._snapshots.watch([*more, *known_runners.WATCHED, *self._settings.gate.protect])

    def measure_in_place(self, *, may_unconfine: bool) -> Baseline:
        """Measures as at a baseline, but stores no file. An oracle cannot be asked in this way."""
        self._survey = SurveyInPlace(self._settings, self._snapshots, self._folder)
        return self.measure_baseline(self._survey.reference, may_unconfine=may_unconfine)

    def measure_baseline(
        self, snapshot: str = "", *, may_unconfine: bool = False, freed: Sequence[UnconfinedCheck] = ()
    ) -> Baseline:
        """`snapshot` is the tree as it is now, where that was taken already, after `watch`.

        With `may_unconfine`, a red check is tried outside the sandbox. That is never for a lap's code.
        `freed` has the checks that such a trial has freed in the loops before this one.
        """
        gate = self._settings.gate
        runner = self._runner
        commands = (*runner.protection.unconfined, *(check.command for check in freed))
        runner.protection = replace(runner.protection, unconfined=commands)
        self.pin_oracle()
        if not snapshot:
            self.watch()
            snapshot = self._snapshots.take()
        survey = self._look_at(snapshot, snapshot)
        self._guard_against_watch_mode(survey)
        # Which failures are known depends on all the reports, so every command is heard before any is judged.
        heard = {}
        unconfined = list(freed)
        for check in survey.checks:
            if check.run not in heard:
                log = runner.log_for(check, 0)
                first = (*runner.listen(check, RunSite(runner.tree), log), log)
                if may_unconfine:
                    first, found = try_unconfined(runner, check, first)
                    unconfined += filter(None, [found])
                if gate.done and check.run == gate.done.run:
                    # A `done` that was red only by bad luck would confirm any work at all.
                    first = runner.repeated(check, Expectation(), RunSite(runner.tree), first)
                self._history.save_report(0, check.run, first[1])
                heard[check.run] = first

        def result(check: Check) -> CheckResult:
            ended, report, log = heard[check.run]
            return runner.result(check, ended, report, expect(check, gate, survey, self._history, 0), log)

        asked = self._settings.oracle
        answer = oracle.ask(asked, runner, self._stages, 0, snapshot) if asked else None
        stamps = expectations.stamps(runner.tree, gate.files, survey.files)
        self._history.save_entry(0, GateMemo(snapshot, snapshot, stamps=stamps))
        done = expectations.as_goal(result(gate.done)) if gate.done else None
        checks = tuple(map(result, gate.lap_checks))
        baseline = Baseline(snapshot, checks, done, answer, unconfined=tuple(unconfined))
        return self._with_caveats(baseline, survey)

    def remeasure_baseline(
        self, old: Baseline, reference: str, checks: Sequence[Check], *, ask_oracle: bool
    ) -> Baseline:
        """Runs these checks on the tree as it is without the laps' work, and keeps the other results."""
        now = self._snapshots.take()
        survey = self._look_at(reference, reference)
        self._guard_against_watch_mode(survey)

        def expected(check: Check) -> Expectation:
            return expect(check, self._settings.gate, survey, self._history, 0)

        again = Remeasurement(self._runner, self._stages, survey, self._history, now)
        return self._with_caveats(again.measure(old, checks, expected, ask_oracle=ask_oracle), survey)

    def worktree_trials(self, baseline: Baseline) -> WorktreeTrials:
        survey = self._look_at(baseline.snapshot, baseline.snapshot)
        return WorktreeTrials(baseline, self._runner, survey, self._snapshots)

    def measure_lap(self, lap: LapFacts) -> Measurement:
        with contextlib.closing(self._for(lap)) as gate:
            return gate.measure()

    def confirm(self, lap: LapFacts, measurement: Measurement) -> Confirmation:
        """Runs the checks that were put off, then the oracle, then new tests. It stops at the first red."""
        with contextlib.closing(self._for(lap)) as gate:
            return gate.confirm(measurement)

    def item_evidence(self, lap: LapFacts, since: str) -> tuple[str, ...]:
        """Gives the tests that pass after this lap, and fail on the code of the snapshot `since`."""
        with contextlib.closing(self._for(lap)) as gate:
            return gate.item_evidence(since)

    def run_check(self, check: Check, attempt: int) -> CheckResult:
        """Runs a plan item's own `done`."""
        entry = self._history.entry(attempt)
        now = entry.snapshot if entry else self._snapshots.take()
        survey = self._look_at(entry.reference if entry else now, now)
        expected = expect(check, self._settings.gate, survey, self._history, attempt)
        ran = self._runner.check(check, expected, self._runner.log_for(check, attempt, "item"))
        return expectations.as_goal(ran.result)

    def rests_on_outside(self, lap: LapFacts, beside: Outside) -> outside_trial.OutsideFinding | None:
        """Asks whether the stop needs what laps changed outside the run's folder."""
        survey = self._look_at(lap.reference, lap.after)
        expected = Expectations(self._settings.gate, survey, self._history, lap)
        stages = Stages(self._runner, beside.snapshots, beside.prefix)
        whole = dataclasses.replace(lap, after=beside.latest)
        with contextlib.closing(Trials(self._runner, stages, whole, survey, expected)) as trials:
            return outside_trial.unproven(beside, self._settings, trials)

    def keep_passing(self, attempt: int) -> None:
        """This lap was verified, so its passing tests join those that must keep passing."""
        self._history.keep(attempt)

    def tree_after_checks(self, before: str) -> str:
        """Takes a snapshot, unless no command that has run could have changed the tree from `before`."""
        return self._snapshots.take() if self._runner.may_have_written else before

    def learn_outputs(self, measured: str, settled: str) -> None:
        """Takes the tree from before the checks ran and from after, while nothing else wrote to it."""
        survey = self._survey
        if survey and (outputs := survey.with_outputs_since(measured, settled)) != survey.outputs:
            survey.outputs = outputs
            self._history.save_outputs(outputs)

    def _on_tick(self, name: str, job: Job, log: Path) -> None:
        self._tick(name, job, log)
        if self._watch_mode:
            self._watch_mode.look(name, job.pid, log)

    def _guard_against_watch_mode(self, survey: Survey) -> None:
        texts = {check.name: survey.reach(check.run).text for check in survey.checks}
        if self._settings.oracle:
            texts["oracle"] = self._settings.oracle.run
        self._watch_mode = WatchModeGuard(texts)

    def _with_caveats(self, baseline: Baseline, survey: Survey) -> Baseline:
        self._watch_mode = None
        return replace(baseline, caveats=tuple(find_caveats(baseline, self._settings, survey, self._folder)))

    def _for(self, lap: LapFacts) -> LapGate:
        survey = self._look_at(lap.reference, lap.after)
        return LapGate(lap, survey, self._runner, self._stages, self._history)

    def _look_at(self, reference: str, now: str) -> Survey:
        if self._survey is None:
            for left_by_a_kill in self._folder.scratch.glob("gate-*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
        if self._survey is None or self._survey.reference != reference:
            self._survey = Survey(self._settings, self._snapshots, reference, self._folder)
            self._survey.outputs = self._history.outputs()
        changed = [change.path for change in self._survey.work(reference, now)]
        self._runner.look_at([*self._survey.files, *changed], changed)
        return self._survey
