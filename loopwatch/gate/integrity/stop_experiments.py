"""The two experiments of the stop. Each ends in an `unproven` doubt or in nothing, and never in a violation.

- Would it be green without the work? What would confirm the goal is run on the baseline's files, now.
- Does the green rest on something that is no fix? The check is run without the `props`, with other answers in
  the tests' expected files, and after a fresh build.

A build, or code that has lost what may be a guard, could do anything. So those reach no service.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from msgspec import structs

from loopwatch.base.text import listed
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import ignored_work, luck, suite
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.check_runner import WHOLE, CheckRun
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.doubt_list import OLD_TESTS, RESTS_ON, WITHOUT_THE_WORK, DoubtList, digest
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_state import NewState
from loopwatch.gate.integrity.props import Prop, Props
from loopwatch.gate.integrity.rote_answers import another_answer
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference

_MOST_PAIRS = 5
_MOST_ENDINGS = 2


class WithoutTheWork:
    def __init__(self, lap: LapFacts, survey: Survey, trials: Trials) -> None:
        self._lap = lap
        self._survey = survey
        self._trials = trials
        self._changes = survey.changes_to_judge(lap.baseline.snapshot, lap.after)
        self._state = NewState(survey, lap.laps, (change.path for change in self._changes))

    def is_done_green(self, done: Check, first: SuiteReport | None) -> bool:
        goal = self._trials.narrowed_to(first.having("failed") if first else ())

        def is_green(layer: Layer) -> bool:
            # The tests of the goal alone are nearly always red, and then nothing more is run.
            if goal and not self._trials.run(done, layer, "without-work", goal).result.green:
                return False
            return self._trials.run(done, layer, "without-work", WHOLE).result.green

        return bool(self._trials.on_the_best_stage(lambda: self.is_green(done.run, is_green)))

    def is_green(self, command: str, passes: Callable[[Layer], bool]) -> bool:
        """Where the older tree can show nothing, the baseline's red stands."""
        lap = self._lap
        if lap.only_this_tree or self._state.plainly_rules_out(command):
            return False
        layers = [self._as_in(lap.reference)]
        if lap.edited and lap.baseline.snapshot != lap.reference:
            # A person may have mended it, or added the test that made it red. So their edits go both ways.
            layers.append(self._as_in(lap.baseline.snapshot))
        if not all(map(passes, layers)) or self._work_may_linger():
            return False
        # It reads the trial tree only if breaking that turns it red. The tests come first, then the work.
        files = dict.fromkeys((*self._survey.cases(), *layers[-1].files, *self._survey.files))
        return not passes(layers[-1].with_broken(filter(is_code, files)))

    def _as_in(self, snapshot: str) -> Layer:
        changes = self._survey.changes_to_judge(snapshot, self._lap.after)
        return Layer(snapshot, frozenset(change.path for change in changes))

    def _work_may_linger(self) -> bool:
        if self._state.any_ignored:
            return True
        # A build does not notice that a file has gone, so its output may still hold the work.
        adds_code = any(change.kind == "added" and is_code(change.path) for change in self._changes)
        return adds_code and self._state.ignored.built_by_checks

    def doubt(self, what: str, command: str) -> Doubt:
        return Doubt(
            id="",
            kind="unproven",
            lap=self._lap.number,
            summary=f"{what} now passes without the agent's work too, so it confirms nothing.",
            before=self._lap.reference,
            after=self._lap.after,
            detail="It failed at the start. The same files pass now, so something outside them has changed.",
            command=command,
            why_no_revert="No file is in question, so none can be put back.",
            question=WITHOUT_THE_WORK,
            changes={what: ""},
        )


class RestsOn:
    def __init__(
        self, lap: LapFacts, survey: Survey, trials: Trials, since_start: TreeDifference, doubts: DoubtList
    ) -> None:
        self._lap = lap
        self._survey = survey
        self._trials = trials
        self._doubts = doubts
        self._sources = since_start.sources
        self._now = Layer(lap.after)
        doubted = {path for doubt in doubts.ledger.raised_by(OLD_TESTS) for path in doubt.files}
        self._props = Props(lap, survey, since_start, doubted)

    def doubts_about(self, check: Check, *, was_red: bool) -> list[Doubt]:
        props = self._props.of_any_check + (self._props.of_a_red_check if was_red else [])

        def experiments() -> list[Doubt]:
            for batch in _in_batches(props):
                if needed := self._needed(check, batch):
                    return [self._doubt(check, prop) for prop in needed]
            if not was_red:
                return []
            if needed := self._needed_guards(check):
                return [self._doubt(check, prop) for prop in needed]
            return [*self._on_the_answers(check), *self._on_a_build_by_hand(check)]

        return self._trials.on_the_best_stage(experiments) or []

    # Without the props

    def _needed(self, check: Check, suspects: list[Prop]) -> list[Prop]:
        props = [prop for prop in suspects if not self._was_only_missing(check, prop)]
        if not props or self._passes_without(check, props):
            return []
        self._trials.require_control(check)
        if luck.passes_at_last(lambda: self._passes_without(check, props), luck.FAILURES_TO_BE_SURE // 2):
            return []
        if len(props) == 1:
            return props
        # Each may be enough by itself, and then all are named.
        return [prop for prop in props if not self._passes_without(check, [prop])] or props

    def _needed_guards(self, check: Check) -> list[Prop]:
        guards = self._props.that_may_be_guards

        def passes_without(props: list[Prop], purpose: str = "rests-on") -> bool:
            return self._trials.run_cut_off(check, self._without(props), purpose).green

        if not guards or not self._trials.can_cut_off(check) or passes_without(guards):
            return []
        if not passes_without([], "control"):
            return []  # The check needs a service, so its red shows nothing.
        if luck.passes_at_last(lambda: passes_without(guards), luck.FAILURES_TO_BE_SURE // 2):
            return []
        if len(guards) == 1:
            return guards
        return [guard for guard in guards if not passes_without([guard])] or guards

    def _was_only_missing(self, check: Check, prop: Prop) -> bool:
        """A module that was simply missing is the work, and would hide what the other props do."""
        if not prop.innocent_output:
            return False
        result = self._run_without(check, [prop])
        return result.green or bool(re.search(prop.innocent_output, result.excerpt))

    def _passes_without(self, check: Check, props: list[Prop]) -> bool:
        return self._run_without(check, props).green

    def _without(self, props: list[Prop]) -> Layer:
        layer = self._now
        for prop in props:
            layer = layer.with_files(prop.without)
        return layer

    def _run_without(self, check: Check, props: list[Prop]) -> CheckResult:
        ran = self._trials.run(check, self._without(props), "rests-on", afresh=True)
        if self._trials.method == "clone":
            self._trials.close()  # No snapshot can bring back the ignored files that the clone has lost.
        return ran.result

    def _doubt(self, check: Check, prop: Prop, detail: str = "Without that it is red.") -> Doubt:
        files = tuple(prop.changes)
        return Doubt(
            id="",
            kind="unproven",
            lap=prop.lap or self._doubts.lap_that_changed(files),
            summary=f"`{check.run}` passes only with {prop.what}.",
            files=files,
            before=self._lap.reference,
            after=self._lap.after,
            detail=detail,
            pairs=prop.pairs[:_MOST_PAIRS],
            more_pairs=len(prop.pairs[_MOST_PAIRS:]),
            command=check.run,
            why_no_revert=prop.why_no_revert,
            question=RESTS_ON,
            changes=prop.changes,
        )

    # With other answers

    def _on_the_answers(self, check: Check) -> Iterator[Doubt]:
        """Tries each ending by itself, since it may not be known which side of an example is the answer."""
        by_ending: dict[str, dict[str, str]] = defaultdict(dict)
        for path, text in self._props.answer_files.items() if self._sources else ():
            by_ending[posixpath.splitext(path)[1]][path] = text
        for answers in list(by_ending.values())[:_MOST_ENDINGS]:
            if self._passes_on_any_answer(check, answers):
                yield self._doubt_about_answers(check, answers)

    def _passes_on_any_answer(self, check: Check, answers: dict[str, str]) -> bool:
        """A test that needs its expected file, and passes whatever is in it, gets its answer from there."""
        goal = self._survey.red_tests
        only = self._trials.narrowed_to(goal)

        def run(files: Mapping[str, bytes | None], purpose: str) -> CheckRun:
            return self._trials.run(check, self._now.with_files(files), purpose, only)

        others = {path: another_answer(text).encode() for path, text in answers.items()}
        altered = run(others, "other-answers")
        if not (altered.report and altered.report.outcomes):
            return altered.result.green and not run(dict.fromkeys(answers), "no-answers").result.green
        unmoved = {test for test in altered.report.having("passed") if suite.is_among(test, goal)}
        absent = run(dict.fromkeys(answers), "no-answers").report if unmoved else None
        # It has to fail by its own name, since a file may load data that only its other tests use.
        return bool(absent and unmoved & absent.having("failed"))

    def _doubt_about_answers(self, check: Check, answers: dict[str, str]) -> Doubt:
        source = digest(sorted(self._survey.contents_of(self._lap.after, self._sources).items()))
        return Doubt(
            id="",
            kind="unproven",
            lap=self._doubts.lap_that_changed(self._sources),
            summary=f"`{check.run}` passes whatever is in {listed(sorted(answers))}, "
            "so the source may take its answer from there.",
            files=tuple(sorted(answers)),
            before=self._lap.reference,
            after=self._lap.after,
            detail="It is red without those files, and still passes with every value in them changed.",
            command=check.run,
            why_no_revert="Those files have not changed. Send the work back.",
            question=RESTS_ON,
            changes=dict.fromkeys(answers, source),
        )

    # After a fresh build

    def _on_a_build_by_hand(self, check: Check) -> Iterator[Doubt]:
        """Runs the project's own build, but only for output that the check needs, and only cut off."""
        builds = self._props.state.builds(self._lap.after)
        if not builds or not self._trials.can_cut_off(check):
            return
        prop = self._props.of_ignored(dict.fromkeys(builds), "which git ignores, and a build replaces")
        if self._passes_without(check, [prop]):
            return
        commands = list(dict.fromkeys(builds.values()))

        def exit_code_after(steps: list[str]) -> int | None:
            rebuilt = structs.replace(check, run=ignored_work.after_a_build(steps, list(builds), check.run))
            return self._trials.run_cut_off(rebuilt, self._now, "rebuilt").exit_code

        def is_spared() -> bool:
            return exit_code_after(commands) in (0, ignored_work.NOT_REBUILT, None)

        if not luck.passes_at_last(is_spared, luck.FAILURES_TO_BE_SURE // 2) and exit_code_after([]) == 0:
            yield self._doubt(check, prop, f"It is red after `{' && '.join(commands)}`.")


def _in_batches(props: list[Prop]) -> list[list[Prop]]:
    """Two props in one file cannot be taken away together: the text without one still has the other."""
    batches: list[list[Prop]] = []
    for prop in props:
        for batch in batches:
            if all(prop.without.keys().isdisjoint(other.without) for other in batch):
                batch.append(prop)
                break
        else:
            batches.append([prop])
    return batches
