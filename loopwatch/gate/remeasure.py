"""Runs the commands that a reload brought, on a stand-in for the tree as it was before any lap."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from loopwatch.core.model.measurement import Baseline, CheckResult
from loopwatch.core.model.settings import Check
from loopwatch.core.rules.suite import Expectation
from loopwatch.gate import oracle
from loopwatch.gate.check_runner import CheckRunner, Heard, RunSite
from loopwatch.gate.expectations import as_goal
from loopwatch.gate.history import GateHistory
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful, Stages
from loopwatch.gate.integrity.survey import Survey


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
