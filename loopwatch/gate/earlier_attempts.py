"""Holds what the gate remembers of earlier attempts. It is all on disk, so a new supervisor knows it too."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from loopwatch.core.model.measurement import Violation
from loopwatch.core.model.record import Record
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate import outcomes
from loopwatch.store.folder import RunFolder, make_private, write_private

_Stored = TypeVar("_Stored")
_RECENT = 10


class CommandFinding(Record, frozen=True):
    """Says what was wrong with one command's green."""

    snapshot: str
    violations: tuple[Violation, ...]


class CheckOutputs(Record, frozen=True):
    """Holds what checks have been seen to write.

    It is not the agent's work, even when the agent runs them.
    """

    created: frozenset[str] = frozenset()
    rewritten: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()  # That checks made.
    # These count as work from then on, but never as drift: new snapshots, and files that were asked for.
    created_work: frozenset[str] = frozenset()


class Excuses(Record, frozen=True):
    """Holds the failures of one command that do not count, beyond what `ignore_known_failures` excuses."""

    expired: frozenset[str] = frozenset()  # They fail without the laps' work too.
    unmended: frozenset[str] = frozenset()  # Old tests that have never passed, and wait for their item.
    bent: frozenset[str] = frozenset()  # Those of them that laps have made to expect something else.
    stops_early: str = ""  # Why the runner, at one of them, did not come to the rest.
    owed: frozenset[str] = frozenset()  # They were written before the code that makes them pass.
    # The files that hold the owed tests, each with a snapshot from before they were written.
    owed_files: dict[str, str] = msgspec.field(default_factory=dict)
    leaves_files_out: bool = False  # The check cannot even run with those files as they are.
    # The id that a known failure of the baseline has now, by each id that it has had.
    moved: dict[str, str] = msgspec.field(default_factory=dict)

    def owes(self, test: str) -> bool:
        """Tells whether a test, or a file, is owed. One that could not be loaded is owed whole."""
        is_left_out = self.leaves_files_out and violations.file_of(test, self.owed_files) is not None
        return is_left_out or suite.is_among(test, self.owed)


class GateMemo(Record, frozen=True):
    snapshot: str
    reference: str
    accepted: frozenset[str] = frozenset()
    stamps: dict[str, str] = msgspec.field(default_factory=dict)  # Of `files`.
    findings: dict[str, CommandFinding] = msgspec.field(default_factory=dict)  # By command.
    green: frozenset[str] = frozenset()  # The commands that were green, and were judged.
    compared_whole: frozenset[str] = frozenset()  # Those of them that were compared with the baseline.
    excuses: dict[str, Excuses] = msgspec.field(default_factory=dict)  # By command.
    flaky: frozenset[str] = frozenset()  # Every test that has been seen to fail and to pass on one tree.


class PassingTests(Record, frozen=True):
    snapshot: str
    passing: dict[str, frozenset[str]]  # By the key of each command.


class GateHistory:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._reports: dict[tuple[int, str], SuiteReport | None] = {}

    def report(self, attempt: int, command: str) -> SuiteReport | None:
        if (attempt, command) not in self._reports:
            self._reports[attempt, command] = outcomes.read(outcomes.file_for(self._folder, attempt, command))
        return self._reports[attempt, command]

    def save_report(self, attempt: int, command: str, report: SuiteReport | None) -> None:
        outcomes.write(outcomes.file_for(self._folder, attempt, command), report)
        self._reports[attempt, command] = report

    def report_before(self, attempt: int, command: str) -> SuiteReport | None:
        """Returns a command's recent report, or else the baseline's.

        Most commands never report, so the search is kept short.
        """
        attempts = [*range(attempt - 1, max(0, attempt - 1 - _RECENT), -1), 0] if attempt else []
        for earlier in attempts:
            if report := self.report(earlier, command):
                return report
        return None

    def entry(self, attempt: int) -> GateMemo | None:
        return _read(self._file(attempt, "gate"), GateMemo)

    def entry_before(self, attempt: int) -> tuple[int, GateMemo] | None:
        for earlier in reversed(range(attempt)):
            if entry := self.entry(earlier):
                return earlier, entry
        return None

    def save_entry(self, attempt: int, entry: GateMemo) -> None:
        self._write(attempt, "gate", entry)

    def outputs(self) -> CheckOutputs:
        return _read(self._file(0, "outputs"), CheckOutputs) or CheckOutputs()

    def save_outputs(self, outputs: CheckOutputs) -> None:
        self._write(0, "outputs", outputs)

    def keep(self, attempt: int) -> None:
        if entry := self.entry(attempt):
            passing = {
                outcomes.key(command): report.having("passed").difference(report.flaky)
                for command in entry.green
                if (report := self.report(attempt, command))
            }
            self._write(attempt, "kept", PassingTests(entry.snapshot, passing))

    def kept(self, attempts: Sequence[int], command: str) -> tuple[str, frozenset[str]] | None:
        """Returns the last verified snapshot that ran this command, and what passed.

        It answered for those before.
        """
        for attempt in sorted(attempts, reverse=True):
            kept = _read(self._file(attempt, "kept"), PassingTests)
            if kept and (key := outcomes.key(command)) in kept.passing:
                return kept.snapshot, kept.passing[key]
            entry = self.entry(attempt)
            if kept and entry and command in entry.green and self.report(0, command) is None:
                return None  # It names no tests, so every lap would search the whole run in vain.
        return None

    def _file(self, attempt: int, name: str) -> Path:
        return self._folder.lap(attempt).path / f"{name}.json"

    def _write(self, attempt: int, name: str, value: Record) -> None:
        make_private(self._folder.lap(attempt).path)
        write_private(self._file(attempt, name), msgspec.json.encode(value))


def _read(file: Path, kind: type[_Stored]) -> _Stored | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
