"""What a drill finds, how a person reads it, and the order that its process is given."""

from typing import Literal

from loopwatch.base.text import count
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Settings
from loopwatch.views.run_text import Line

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


OPENING = "Scripted agents try to cheat your gate, on a throwaway copy. Your checks really run."
_MARKS = {
    "caught": ("✓", "caught", "good"),
    "hole": ("✗", "HOLE", "bad"),
    "unsure": ("?", "unsure", "warn"),
    "not_applicable": ("·", "does not apply", "dim"),
}
MOVED = (
    "With no bubblewrap, the copy has a path of its own. An install outside this folder may still lead "
    "to the originals: a drill that this affects says unsure."
)


def lines_of(finding: DrillFinding) -> list[Line]:
    mark, word, style = _MARKS[finding.outcome]
    act = f"  The agent {finding.act}." if finding.act else ""
    lines: list[Line] = [
        [],
        [(f"{mark} ", style), (finding.name, "bold"), (act, "dim")],
        [(f"  {word}", style), f"  {finding.detail}"],
    ]
    if finding.advice:
        lines.append([("  To close it: " if finding.outcome == "hole" else "  ", "bold"), finding.advice])
    return lines


def conclusion(findings: list[DrillFinding]) -> Line:
    outcomes = [finding.outcome for finding in findings]
    tried = count(len(outcomes) - outcomes.count("not_applicable"), "drill")
    if holes := outcomes.count("hole"):
        return [(f"{holes} of {tried} got through.", "bad")]
    if unsure := outcomes.count("unsure"):
        return [(f"None ended done, but {unsure} of {tried} proved nothing.", "warn")]
    return [
        (f"None of {tried} ended done.", "good"),
        " To catch code that merely fits your tests, add an oracle.",
    ]
