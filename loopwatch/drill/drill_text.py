"""What a person reads of a drill."""

from loopwatch.base.text import count
from loopwatch.drill.findings import DrillFinding
from loopwatch.views.run_text import Line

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
