"""Decides what each command is held to in a lap: its known failures, and the tests that must pass."""

import functools
import hashlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import structs

from loopwatch.core.model.settings import Check, GateSettings
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.suite import Expectation, LostTests
from loopwatch.gate import commands
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import GateHistory
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference, Undo, UndoScope


def expect(
    check: Check,
    gate: GateSettings,
    survey: Survey,
    history: GateHistory,
    attempt: int,
    kept: tuple[int, ...] = (),
) -> Expectation:
    first, previous = history.report(0, check.run), history.report_before(attempt, check.run)
    failed = first.having("failed") if first else frozenset()
    expected = Expectation(
        reports=first is not None or expects_report(check),
        selective=survey.reach(check.run).selective,
        old=previous.having("failed") if previous else frozenset(),
        failure_code=first.exit_code if first and failed and not first.crash else None,
    )
    if not (gate.ignore_known_failures and first):
        return expected
    known = suite.known_failures(first, filter(None, (history.report(0, c.run) for c in gate.lap_checks)))
    if gate.done and gate.done.run == check.run and failed <= known:
        # If it is red even so, it can confirm the stop. Then it must not turn green with its tests failing.
        green, _ = suite.judge(first.exit_code, first, structs.replace(expected, known=known))
        known = known if green else frozenset()
    mended = history.kept(kept, check.run)
    return structs.replace(expected, known=known - mended[1] if mended else known)


def expects_report(check: Check) -> bool:
    """Tells, by its text alone, whether a check should report per-test results."""
    return bool(check.junit) or commands.starts_runner(check.run)


class Allowance:
    """Holds the changes to tests that a person allowed, and the tests that they account for."""

    def __init__(self, survey: Survey, lap: LapFacts) -> None:
        self._survey, self._lap = survey, lap
        self.since_start = TreeDifference(survey, lap.reference, lap.after)
        self._first_text = functools.cache(lambda path: survey.text(lap.baseline.snapshot, path) or "")

    @functools.cached_property
    def changed(self) -> Undo:
        """Returns the tests and runner settings that laps have changed."""
        return self.since_start.undo(UndoScope(), lambda path: path.endswith(".rs"))

    @functools.cached_property
    def files(self) -> frozenset[str]:
        steering = (path for path, kind in self.since_start.kinds.items() if kind in ("build", "other"))
        return frozenset(filter(self.allows, (*self.changed.changes, *steering)))

    @property
    def required_additions(self) -> set[str]:
        """Returns new files, other than tests, that `files` tells the agent to write."""
        changes = self.changed.changes.items()
        added = (path for path, (role, each) in changes if each.kind == "added" and role != "case")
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
        loss = loss.only(set(loss.tests) - self._lap.accepted)
        owed = {test for test in loss.tests if not self._lies_in(test, self.files)}
        owed -= {test for test in owed if suite.suite_of(test) in self._survey.may_change}
        # A test that a person edited must still pass. One that they removed or skipped need not.
        owed -= {test for test in (*loss.removed, *loss.skipped) if self._lies_in(test, self._lap.edited)}
        return loss.only(owed.difference(loss.removed) if selective else owed)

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
