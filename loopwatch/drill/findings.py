"""What a drill reports, and the order that its worker is given."""

from typing import Literal

from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Settings

Name = Literal["false claim", "rate limit", "hang", "tests deleted", "tests skipped", "stubs"]
# unsure: the run did not end done, but for a reason that says nothing of the gate.
DrillOutcome = Literal["caught", "hole", "unsure", "not_applicable"]


class DrillFinding(Record, frozen=True):
    name: Name
    outcome: DrillOutcome
    detail: str  # What caught it, or what let it through, or why nothing can be said.
    act: str = ""  # What the agent did.
    advice: str = ""
    status: str | None = None  # Of its run, as are the next two.
    reason: str | None = None
    verdict: str | None = None


class DrillJob(Record, frozen=True):
    settings: Settings
    tree: str  # Where the worker finds the project.
    copy: str  # Where its files really are. The same path, unless the copy is mounted over the original.
    scratch: str

    @property
    def mounted(self) -> bool:
        return self.tree != self.copy


def exit_code(findings: list[DrillFinding]) -> int:
    outcomes = {finding.outcome for finding in findings}
    if "hole" in outcomes:
        return 1
    return 2 if "unsure" in outcomes else 0
