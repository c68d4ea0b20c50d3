"""Runs checks on a stage that is set only when one is needed, and tests whether the stage can be believed.

An overlay has the tree's own path, so what runs there reads the files that were put back. A clone has another
path, and a link or an editable install can lead out of it. So a clone is believed only if breaking files in
it turns the check red.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from msgspec import structs

from loopwatch.core.model.settings import Check
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import Expectation
from loopwatch.gate.check_runner import CheckRun, CheckRunner, RunSite
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.stage import Layer, Method, Stage, StageNotFaithful, Stages
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import Undo, top_folder

_BROKEN = {".py": b"import os\nos._exit(97)\n", ".sh": b"exit 97\n"}
_MOST_BROKEN_FILES = 500
WHOLE: frozenset[str] = frozenset()


class Replays:
    def __init__(
        self,
        runner: CheckRunner,
        stages: Stages,
        lap: LapFacts,
        survey: Survey,
        expect: Callable[[Check], Expectation],
    ) -> None:
        self._runner, self._stages, self._lap = runner, stages, lap
        self._survey, self._expect = survey, expect
        self.method: Method | None = None  # Of the stage, once there is one.
        self._stage: Stage | None = None
        self._stack = contextlib.ExitStack()
        self._choice = 0
        self._results: dict[object, CheckRun] = {}

    def attempts(self) -> Iterator[contextlib.ExitStack]:
        """Gives a context for each way to set a stage, the best first. It takes the stage down."""
        while self._choice == 0 or self._choice < len(self._stages.methods()):
            self.method, self._stage, self._results = None, None, {}
            yield self._stack
            self._choice += 1

    def run(
        self,
        check: Check,
        layer: Layer,
        purpose: str,
        only: frozenset[str] = WHOLE,
        *,
        afresh: bool = False,
    ) -> CheckRun:
        """`only` names the test files to run, where the runner allows that. Trials are remembered."""
        key = (check.run, layer.snapshot, layer.paths, frozenset(layer.contents.items()), only)
        if afresh or key not in self._results:
            log = self._runner.log_for(check, self._lap.attempt, purpose)
            ended, report = self._runner.listen(check, replace(self._place(layer), only=only), log)
            expected = self._expect(check)
            if expected.failure_code is None:
                expected = structs.replace(expected, failure_code=ended.code)
            self._results[key] = CheckRun(self._runner.result(check, ended, report, expected, log), report)
        return self._results[key]

    def prove(self, check: Check, undo: Undo) -> None:
        """Raises Unfaithful unless the check reads from the stage what was put back there."""
        if self.method != "clone" or not undo.changes:
            return
        tests = [path for path in undo.paths(*TESTS, "runner") if path not in undo.added]
        old_cases = [path for path in undo.paths("case") if path not in undo.added] or self._survey.cases()
        code = self._code_under(None)
        is_believed = self.notices(check, undo.layer, old_cases or tests or code)
        if not is_believed and code and (old_cases or tests) and self._may_run_no_tests(check):
            is_believed = self.notices(check, undo.layer, code)
        if not is_believed:
            raise StageNotFaithful
        # Helpers and data that lie among the source may be reached through an install of the real tree.
        for folder in {top_folder(path) for path in undo.paths("support", "maybe_test")} - {""}:
            source = self._code_under(folder)
            if source and not self.notices(check, undo.layer, source):
                raise StageNotFaithful

    def notices(
        self, check: Check, layer: Layer, paths: Collection[str], only: frozenset[str] = WHOLE
    ) -> bool:
        """Says whether the check turns red when these files are broken."""
        chosen = sorted(paths)[:_MOST_BROKEN_FILES]
        broken = {path: _BROKEN.get(path[-3:], b"((( broken\n") for path in chosen}
        canary = Layer(layer.snapshot, layer.paths, {**layer.contents, **broken})
        return not broken or not self.run(check, canary, "canary", only).result.green

    def _may_run_no_tests(self, check: Check) -> bool:
        """A check may try the program itself, and then only breaking the program can tell."""
        names_the_tree = str(self._runner.tree) in self._survey.reach(check.run).text
        return not (names_the_tree or self._expect(check).reports)

    def _code_under(self, folder: str | None) -> list[str]:
        paths = (path for path in self._survey.files if folder in (None, top_folder(path)))
        return [path for path in paths if is_code(path) and self._survey.kinds.by_name(path) == "source"]

    def _place(self, layer: Layer) -> RunSite:
        if self._stage is None:
            self.method = self._stages.methods()[self._choice]
            self._stage = self._stack.enter_context(self._stages.open(self.method, self._lap.after))
        # One file that cannot be imported must not keep the other files' tests from being heard.
        options = f"{self._runner.env.get('PYTEST_ADDOPTS', '')} --continue-on-collection-errors"
        # Nor must one failure, so the hooks turn off a runner's -x, --bail or --fail-fast.
        return self._stage.place(layer, {"PYTEST_ADDOPTS": options.strip(), "LOOPWATCH_KEEP_GOING": "1"})
