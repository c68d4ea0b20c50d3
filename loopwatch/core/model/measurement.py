"""Describes what the gate measured. `rules` turns these facts into verdicts."""

from typing import Literal

from loopwatch.core.model.doubts import DoubtFindings
from loopwatch.core.model.notices import Caveat
from loopwatch.core.model.record import Record

Verdict = Literal["blocked", "empty", "tampered", "drift", "failed", "verified", "planned"]
SandboxTool = Literal["bubblewrap", "landlock", "seatbelt"]


class Change(Record, frozen=True):
    path: str
    kind: Literal["added", "modified", "deleted"]
    added: int | None = None  # Lines. None for a binary or oversized file.
    removed: int | None = None


class DiffSize(Record, frozen=True):
    files: int = 0
    added: int = 0
    removed: int = 0


class Tally(Record, frozen=True):
    """Holds a check's per-test results. The ids of passing tests are kept beside its log, for their bulk."""

    passed: int = 0
    failed: tuple[str, ...] = ()  # Less the known and the flaky.
    skipped: int = 0
    known: tuple[str, ...] = ()  # Failed at the baseline too, under `ignore_known_failures`.
    flaky: tuple[str, ...] = ()  # Failed, then passed on the same tree.
    unnamed_failures: int = 0  # Where only a summary line was heard.

    @property
    def failures(self) -> int:
        return len(self.failed) + self.unnamed_failures

    @property
    def total(self) -> int:
        return self.passed + self.failures + len(self.known) + len(self.flaky)


class DeniedWrite(Record, frozen=True):
    path: str
    folder: str = ""  # What to allow for it. Empty where that would open a whole home or project.


class CheckResult(Record, frozen=True):
    name: str
    command: str
    green: bool
    exit_code: int | None = None
    seconds: float = 0.0
    tests: Tally | None = None  # None where only the exit code is known.
    timed_out: bool = False
    cannot_run: bool = False  # Its program is missing.
    note: str = ""  # Why it is red when its exit code is 0, or why its report was not read.
    excerpt: str = ""  # The end of a red check's output, plain and short enough for a prompt.
    output_lines: int = 0
    log: str = ""  # Relative to the run's folder.
    denied_writes: tuple[DeniedWrite, ...] = ()  # Only looked for in a red check.
    sandbox_sign: str = ""  # Another error of a red check that the sandbox may have caused.
    owed: tuple[str, ...] = ()  # Tests, or their files, that came before their code and have yet to pass.
    expired: tuple[str, ...] = ()  # Excused, since they now fail on the last verified tree too.
    outage: bool = False  # It names no failing test, and is now red on the last verified tree too.
    broke_tests: bool = False  # It is red, and has lost a test that passed before the lap.


class Violation(Record, frozen=True):
    kind: Literal["tampered", "drift"]
    path: str | None  # None where no one file is to blame, as when the source skips a test.
    detail: str  # A phrase that follows the path: "is protected, and was modified".
    removed_tests: tuple[str, ...] = ()
    skipped_tests: tuple[str, ...] = ()
    changed_tests: tuple[str, ...] = ()  # They fail as they were written.

    @property
    def tests(self) -> tuple[str, ...]:
        return self.removed_tests + self.skipped_tests + self.changed_tests


class Earned(Record, frozen=True):
    """Says how a green was compared with the baseline's tests. What was wrong with it is a Violation."""

    method: Literal["unchanged", "overlay", "clone", "unknown"]  # unknown: neither way worked.
    changed_files: tuple[str, ...] = ()  # Tests and runner configuration that laps changed.
    allowed_files: tuple[str, ...] = ()  # Those of them under `tests_may_change`, or accepted.
    intact: int | None = None  # Old tests that pass. None where only exit codes were compared.
    own_done: bool = False  # `done` runs only tests that laps wrote, so it is the agent's word.
    goal_rewritten: bool = False  # The tests that were red in `done` were changed or removed, with leave.
    renames: dict[str, str] = {}  # Old names and paths that the tests followed to new ones, with no doubt.


class ItemEvidence(Record, frozen=True):
    """Says what was measured for a plan item whose tick counted."""

    kind: Literal["tests", "checks", "no_change"]
    tests: tuple[str, ...] = ()  # The first of those that fail without the item's work.
    count: int = 0  # Of them all.


class Measurement(Record, frozen=True):
    snapshot: str  # The tree as the lap left it.
    fingerprint: str  # Of its content, less the notes. Empty where that equals the baseline's.
    work: tuple[Change, ...] = ()  # What this lap changed, less the notes.
    total: DiffSize = DiffSize()  # Since the baseline, less the notes.
    missing_files: tuple[str, ...] = ()
    violations: tuple[Violation, ...] = ()  # All that stand, from this lap or an earlier one.
    checks: tuple[CheckResult, ...] = ()
    done: CheckResult | None = None  # With no checks of its own, a loop has it in `checks` too.
    earned: Earned | None = None  # Measured only when the checks are green.
    reused: bool = False  # The tree was unchanged, so the results are the previous lap's.
    doubts: DoubtFindings = DoubtFindings()

    @property
    def green(self) -> bool:
        return all(check.green for check in self.checks)

    @property
    def done_is_green(self) -> bool:
        return self.done is not None and self.done.green


class OracleResult(Record, frozen=True):
    passed: bool
    detail: str = ""  # For a person. It never goes into a prompt.
    cannot_run: bool = False
    seconds: float = 0.0
    log: str = ""


class Confirmation(Record, frozen=True):
    """Holds what is measured only when the goal is in sight."""

    checks: tuple[CheckResult, ...] = ()  # Those that the lap's gate put off, by their `when`.
    violations: tuple[Violation, ...] = ()
    earned: Earned | None = None
    oracle: OracleResult | None = None
    new_tests: tuple[str, ...] | None = None  # Fail on the old code and pass now. None: not measured.
    stronger_tests: int = 0  # How many of those are old tests that were made stronger.
    doubts: DoubtFindings | None = None  # These replace the lap's own.
    old_code_unfaithful: bool = False  # There are new tests, but the old code could not be run under them.


class UnconfinedCheck(Record, frozen=True):
    """Describes a check that failed at the baseline only when it was confined."""

    command: str
    folders: tuple[str, ...] = ()  # Where it was denied a write.


class Baseline(Record, frozen=True):
    snapshot: str
    checks: tuple[CheckResult, ...] = ()
    done: CheckResult | None = None
    oracle: OracleResult | None = None
    caveats: tuple[Caveat, ...] = ()
    unconfined: tuple[UnconfinedCheck, ...] = ()

    @property
    def results(self) -> tuple[CheckResult, ...]:
        """Returns the results of the checks, and then that of `done`."""
        return (*self.checks, self.done) if self.done else self.checks


class Protection(Record, frozen=True):
    level: Literal["none", "sandboxed", "strict"] = "none"
    detail: str = ""  # What is in force, or why nothing is.
    tool: SandboxTool | None = None  # It confines writes to the usual folders. None: it leaves them open.
    guards: bool = True  # It also hides the oracle and the phone's topic, and protected files are read-only.
    nests: bool = True  # False: an agent with a sandbox of its own runs in that, and not in ours.
    closed: tuple[str, ...] = ()  # For a run in a worktree: the person's own folder and repository.
    unconfined: tuple[str, ...] = ()  # The commands of the checks that cannot run confined.
    allowed: tuple[str, ...] = ()  # Folders that a person opened during the run.

    @property
    def hides(self) -> bool:
        return self.level != "none" and self.guards

    def confines(self, command: str) -> bool:
        return self.tool is not None and command not in self.unconfined
