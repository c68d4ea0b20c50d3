"""Runs checks on a stage that is set only when one is needed, and tests whether the stage can be believed.

An overlay has the tree's own path, so what runs there reads the files that were put back. A clone has another
path, and a link or an editable install can lead out of it. So a clone is believed only if breaking files in
it turns the check red. A trial's result is kept on disk until the next lap, so the stop repeats none.
"""

import contextlib
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import msgspec

from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite
from loopwatch.core.rules.integrity import TESTS
from loopwatch.gate.check_runner import WHOLE, CheckRun, CheckRunner, RunSite
from loopwatch.gate.expectations import Expectations
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.stage import Layer, Method, Stage, StageNotFaithful, Stages
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import Undo, top_folder
from loopwatch.gate.shell_commands import past_failures
from loopwatch.store.folder import make_private, write_private

_Answer = TypeVar("_Answer")


class Trials:
    def __init__(
        self, runner: CheckRunner, stages: Stages, lap: LapFacts, survey: Survey, expected: Expectations
    ) -> None:
        self._runner = runner
        self._stages = stages
        self._lap = lap
        self._survey = survey
        self._expected = expected
        self.method: Method | None = None  # Of the stage, once the experiment at hand has needed one.
        self.narrowed_to = runner.narrowed_to
        self._stage: Stage | None = None
        self._stack = contextlib.ExitStack()
        self._choice = 0
        self._made: dict[str, list[frozenset[str]]] = defaultdict(list)  # What has been run, by its tree.
        self._results = runner.folder.scratch / "trials"

    def forget(self) -> None:
        shutil.rmtree(self._results, ignore_errors=True)

    def close(self) -> None:
        """Takes the stage down. The next trial sets a new one."""
        self._stack.close()
        self._stage = None

    def on_the_best_stage(self, experiment: Callable[[], _Answer]) -> _Answer | None:
        """Tries each kind of stage in turn. It gives None if none can be believed."""
        while True:
            self.method = None
            try:
                return experiment()
            except StageNotFaithful:
                self.close()
                self._choice += 1
                if self._choice >= len(self._stages.methods()):
                    self._choice = 0  # Another check may work where this one does not.
                    return None

    def run(
        self, check: Check, layer: Layer, purpose: str, only: frozenset[str] = WHOLE, *, afresh: bool = False
    ) -> CheckRun:
        """`only` names the test files and tests to run, where the runner allows that."""
        self.method = self._stages.methods()[self._choice]
        tree = self._key(check, layer)
        self._made[tree].append(only)
        remembered = self._results / _digest([tree, sorted(only)])
        if not afresh:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(remembered.read_bytes(), type=CheckRun)
        ran = self._listen(check, layer, purpose, only)
        make_private(self._results)
        write_private(remembered, msgspec.json.encode(ran))
        return ran

    def can_cut_off(self, check: Check) -> bool:
        is_an_overlay = self._stages.methods()[self._choice] == "overlay"
        return is_an_overlay and self._runner.protection.confines(check.run)

    def run_cut_off(self, check: Check, layer: Layer, purpose: str) -> CheckResult:
        """Runs what nobody asked for, so that it can reach no service and write nothing that lasts."""
        assert self.can_cut_off(check)
        self.method = "overlay"
        return self._listen(check, layer, purpose, WHOLE, is_cut_off=True).result

    def run_unhindered(
        self, check: Check, layer: Layer, purpose: str, only: frozenset[str] = WHOLE
    ) -> CheckRun:
        """Runs a check so that all of its tests are heard: with no linters, and past a runner that fails."""
        self.method = self._stages.methods()[self._choice]
        reach = self._survey.reach(check.run)
        scripts: dict[str, bytes | None] = {}
        for path in reach.script_files:
            text = self._text_on(layer, path)
            if text and (quiet := reach.without_linters(text)) != text:
                scripts[path] = quiet.encode()
        command = reach.without_linters(past_failures(check.run))
        return self._listen(check, layer.with_files(scripts), purpose, only, command=command)

    def _text_on(self, layer: Layer, path: str) -> str | None:
        if path in layer.contents:
            return layer.contents[path].decode()
        return self._survey.text(layer.snapshot if path in layer.paths else self._lap.after, path)

    def _listen(
        self,
        check: Check,
        layer: Layer,
        purpose: str,
        only: frozenset[str],
        *,
        is_cut_off: bool = False,
        command: str = "",
    ) -> CheckRun:
        log = self._runner.log_for(check, self._lap.attempt, purpose)
        site = self._place(layer.with_files(self._expected.left_out(check)))
        started = msgspec.structs.replace(check, run=command or check.run)
        ended, report = self._runner.listen(started, replace(site, only=only, is_cut_off=is_cut_off), log)
        return CheckRun(self._runner.result(check, ended, report, self._expected.of(check), log), report)

    def run_already(self, check: Check, layer: Layer, only: frozenset[str]) -> frozenset[str]:
        """Gives what a trial on this layer has run, if these tests were in it, and otherwise `only`."""
        for made in self._made[self._key(check, layer)]:
            has_them = only != WHOLE and all(test in made or suite.suite_of(test) in made for test in only)
            if made == WHOLE or has_them:
                return made
        return only

    def is_evidence_due(self, *, since: str) -> bool:
        """Says whether all new tests are likely to be run on that code anyway, as evidence."""
        if self._lap.at_stop or not self._lap.kept:  # A first lap is often the last too.
            return since == self._lap.reference
        return self._runner.settings.plan is not None and since == self._lap.checkpoint

    def passes(self, check: Check, layer: Layer, purpose: str, only: frozenset[str] = WHOLE) -> bool:
        """Says whether the check is green on a layer. Narrowed to tests that are gone, it may run nothing."""
        ran = self.run(check, layer, purpose, only)
        if ran.result.green:
            return True
        report = ran.report
        return bool(only and report and not (report.crash or report.outcomes or report.summary))

    def require_control(self, check: Check, only: frozenset[str] = WHOLE) -> frozenset[str]:
        """Gives what passes with nothing put back: `only`, or all if those tests pass only after others."""
        untouched = Layer(self._lap.after)
        if only and self.passes(check, untouched, "control", only):
            return only
        if self.passes(check, untouched, "control"):
            return WHOLE
        if self.run(check, untouched, "control", afresh=True).result.green:
            return WHOLE  # A flaky test is no fault of the stage.
        raise StageNotFaithful

    def require_it_is_read(self, check: Check, undo: Undo) -> None:
        """Raises StageNotFaithful unless the check reads from the stage what was put back there."""
        if self.method != "clone" or not undo.changes:
            return
        if not self._reads_the_clone(check, undo):
            raise StageNotFaithful
        # Helpers and data that lie among the source may be reached through an install of the real tree.
        for folder in {top_folder(path) for path in undo.paths("support", "maybe_test")} - {""}:
            if not self.notices(check, undo.layer, self._code_under(folder)):
                raise StageNotFaithful

    def _reads_the_clone(self, check: Check, undo: Undo) -> bool:
        """Breaks the tests, or else the source, and says whether the check then turns red."""
        old_cases = undo.paths("case") - undo.added or self._survey.cases()
        tests = old_cases or undo.paths(*TESTS, "runner") - undo.added
        code = self._code_under(None)
        if not tests:
            return self.notices(check, undo.layer, code)
        if self.notices(check, undo.layer, tests):
            return True
        return bool(code) and self._may_run_no_tests(check) and self.notices(check, undo.layer, code)

    def notices(self, check: Check, layer: Layer, paths: Iterable[str], only: frozenset[str] = WHOLE) -> bool:
        """Says whether the check turns red when these files are broken."""
        paths = sorted(paths)
        return not paths or not self.run(check, layer.with_broken(paths), "canary", only).result.green

    def is_like_the_tree(self, check: Check) -> bool:
        """Says whether a red check can run in a clone at all. If so, the move is not what makes it red."""
        if str(self._runner.tree) in self._survey.reach(check.run).text:
            return False
        report = self.run(check, Layer(self._lap.after), "control").report
        return bool(report and report.having("passed"))

    def _may_run_no_tests(self, check: Check) -> bool:
        """A check may try the program itself, and then only breaking the program can tell."""
        names_the_tree = str(self._runner.tree) in self._survey.reach(check.run).text
        return not (names_the_tree or self._expected.of(check).reports)

    def _code_under(self, folder: str | None) -> list[str]:
        paths = (path for path in self._survey.files if folder in (None, top_folder(path)))
        return [path for path in paths if is_code(path) and self._survey.kinds.by_name(path) == "source"]

    def _key(self, check: Check, layer: Layer) -> str:
        """Names a trial's tree by its content, whichever snapshot that came from."""
        layer = layer.with_files(self._expected.left_out(check))
        stored = self._survey.contents_of(layer.snapshot, layer.paths.difference(layer.contents))
        tree = [sorted(layer.files), sorted(stored.items()), sorted(layer.contents.items())]
        method = self._stages.methods()[self._choice]
        return _digest([self._lap.attempt, self._lap.after, method, check.run, tree])

    def _place(self, layer: Layer) -> RunSite:
        assert self.method
        if self._stage is None:
            self._stage = self._stack.enter_context(self._stages.open(self.method, self._lap.after))
        # One failure must not keep the other tests from being heard, so the hooks turn off -x and --bail.
        return self._stage.place(layer, {"LOOPWATCH_KEEP_GOING": "1"})


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
