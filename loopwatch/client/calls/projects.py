"""Looking at the folder that the person is in: proposing a loop for it, and trying its gate."""

from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.client.calls.starting import LoopChoice
from loopwatch.config.proposal import Draft
from loopwatch.core.model.measurement import CheckResult, OracleResult
from loopwatch.core.model.notices import Caveat
from loopwatch.views.doctor import HealthCheck


class ProposedLoop(Struct, frozen=True):
    folder: str
    draft: Draft
    saved: bool  # The draft is from the folder's settings file.
    found: str  # What was found in the folder, in a sentence.


class ProposeLoop(Call[ProposedLoop], frozen=True):
    folder: str = ""  # As it was typed. By default, the current one.


class StartDraft(ActingCall[str], frozen=True):
    """Gives the id of the first run."""

    draft: Draft
    save: bool
    folder: str = ""


class WrittenSettings(Struct, frozen=True):
    draft: Draft
    found: str
    name: str
    text: str


class WriteSettings(ActingCall[WrittenSettings], frozen=True):
    goal: str
    agent: str = ""
    command: str = ""


@dataclass(frozen=True)
class Trial:
    missing_files: list[str]
    checks: list[CheckResult]
    oracle: OracleResult | None
    caveats: tuple[Caveat, ...] = ()
    oracle_failures: tuple[str, ...] = ()  # The ids of its tests that failed.
    oracle_output: str = ""  # The end of it.

    @property
    def green(self) -> bool:
        agrees = self.oracle is None or self.oracle.passed
        return agrees and not self.missing_files and all(check.green for check in self.checks)


class TryGate(Call[Trial], frozen=True):
    deadline_seconds: ClassVar[float] = 24 * 3600  # Each check has a time limit of its own.

    choice: LoopChoice


class Examine(Call[list[HealthCheck]], frozen=True):
    """Checks the host, as `loopwatch doctor` does."""

    deadline_seconds: ClassVar[float] = 600

    send_alert: bool = False
