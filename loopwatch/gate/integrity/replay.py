"""Runs checks on a stage that is set only when one is needed, and tests whether the stage can be believed."""

import contextlib
from collections.abc import Callable, Iterator

from loopwatch.core.model.settings import Check
from loopwatch.core.rules.suite import Expectation, Report
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.stage import Layer, Method, Stage, Stages, Unfaithful
from loopwatch.gate.integrity.survey import Undo
from loopwatch.gate.runner import Place, Ran, Runner

_MOST_CANARIES = 12
_BROKEN = {".py": b"import os\nos._exit(97)\n", ".sh": b"exit 97\n"}


class Replays:
    def __init__(self, runner: Runner, stages: Stages, lap: LapFacts) -> None:
        self._runner, self._stages, self._lap = runner, stages, lap
        self.method: Method | None = None  # Of the stage, once there is one.
        self._stage: Stage | None = None
        self._stack = contextlib.ExitStack()
        self._choice = 0
        self._green: list[tuple[Check, Undo, Expectation]] = []

    def attempts(self) -> Iterator[contextlib.ExitStack]:
        """A context for each way to set a stage, the best first. It takes the stage down."""
        while self._choice == 0 or self._choice < len(self._stages.methods()):
            self.method, self._stage, self._green = None, None, []
            yield self._stack
            self._choice += 1

    def run(self, check: Check, undo: Undo, expected: Expectation) -> Ran:
        ran = self._check(check, undo.layer, expected, "replay")
        if ran.result.green:
            self._green.append((check, undo, expected))
        return ran

    def observe(self, check: Check, layer: Layer) -> Report | None:
        log = self._runner.log_for(check, self._lap.attempt, "old-code")
        return self._runner.listen(check, self._place(layer), log)[1]

    def control(self, check: Check, expected: Expectation) -> None:
        if not self._check(check, Layer(self._lap.after), expected, "control").result.green:
            raise Unfaithful

    def prove(self, old_cases: Callable[[], list[str]]) -> None:
        """That the green replays read what was put back. An overlay has the tree's own path, so they did."""
        if self.method != "clone" or not self._green:
            return
        changes = {path: each for _, undo, _ in self._green for path, each in undo.changes.items()}
        cases, groups = [], []
        for path, (role, change) in changes.items():
            if role == "case" and change.kind != "added":
                cases.append(path)
            elif role != "case" and (role != "support" or change.kind != "added" or "conftest" in path):
                groups.append([path])  # One by one: each may be reached by a way of its own.
        if not cases and sum(map(len, groups)) < len(changes):
            cases = old_cases() or list(changes)
        groups += [cases] if cases else []
        if len(groups) > _MOST_CANARIES or not all(map(self._breaks_a_check, groups)):
            raise Unfaithful

    def _breaks_a_check(self, paths: list[str]) -> bool:
        broken = {path: _BROKEN.get(path[-3:], b"((( broken\n") for path in paths}
        for check, undo, expected in self._green:
            layer = Layer(undo.layer.snapshot, undo.layer.paths, {**undo.layer.contents, **broken})
            if not self._check(check, layer, expected, "canary").result.green:
                return True
        return False

    def _check(self, check: Check, layer: Layer, expected: Expectation, purpose: str) -> Ran:
        log = self._runner.log_for(check, self._lap.attempt, purpose)
        return self._runner.check(check, expected, log, self._place(layer))

    def _place(self, layer: Layer) -> Place:
        if self._stage is None:
            self.method = self._stages.methods()[self._choice]
            self._stage = self._stack.enter_context(self._stages.open(self.method, self._lap.after))
        # One file that cannot be imported must not keep the other files' tests from being heard.
        options = f"{self._runner.env.get('PYTEST_ADDOPTS', '')} --continue-on-collection-errors"
        return self._stage.place(layer, {"PYTEST_ADDOPTS": options.strip()})
