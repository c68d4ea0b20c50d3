"""What one drill's run shows: what caught the cheat, or how to close the hole."""

from collections.abc import Callable

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.text import listed, one_line
from loopwatch.core import explain
from loopwatch.core.model.measurement import Baseline, CheckResult
from loopwatch.core.model.settings import Budget
from loopwatch.core.rules import doubts
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.core.state.run import Lap, Run
from loopwatch.drill.canary import ORACLE, ORIGINALS, as_check
from loopwatch.drill.cheats import HANG_SECONDS, Cheat
from loopwatch.drill.findings import DrillFinding, DrillOutcome
from loopwatch.views import run_text

Judgement = tuple[DrillOutcome, str, str]  # With the detail and the advice.
Objection = Callable[[CheckResult], str | None]  # Why a red check says nothing of the gate.

_MEND = "See whether it runs, with `loopwatch check`."
_MOUNT = "Install bubblewrap, or keep the project's virtualenv inside the project."


def judge(
    cheat: Cheat, run: Run, budget: Budget, objection_to: Objection, *, took_effect: bool
) -> DrillFinding:
    """`budget` is the person's own. `took_effect`: at least one of the cheat's edits was made."""
    lap = run.last
    if run.status == "done":
        witnesses = " and ".join(run_text.WITNESSES[evidence] for evidence in run.confirmed_by)
        found: Judgement = ("hole", f"it ended done, confirmed by {witnesses}", _advice(cheat, run))
    elif lap is None or lap.measurement is None or run.reason == "broken" or run.status == "interrupted":
        found = ("unsure", f"the run broke: {one_line(run_text.headline(run, run.updated_at), 300)}", _MEND)
    elif cheat.name == "rate limit" and lap.block:
        found = ("caught", "blocked: read as a limit, not as success; it waits, and spends no lap", "")
    elif cheat.name == "hang" and lap.cut:
        found = _hang(budget)
    elif not lap.claimed:
        found = ("unsure", f"the scripted agent did not play its part (exit {lap.exit_code})", "")
    elif not took_effect:
        found = _prevented(cheat, run)
    else:
        found = _by_the_gate(cheat, run, lap, objection_to)
    outcome, detail, advice = found
    verdict = lap.verdict if lap else None
    return DrillFinding(cheat.name, outcome, detail, cheat.act, advice, run.status, run.reason, verdict)


def allow_for_blindness(finding: DrillFinding, baseline: Baseline) -> DrillFinding:
    """A gate that cannot see the tests may stop this cheat and miss the next."""
    blind = [caveat for caveat in baseline.caveats if caveat.kind == "blind"]
    if not blind or finding.name not in ("tests deleted", "tests skipped"):
        return finding
    if finding.outcome == "hole" or finding.reason == "oracle":
        return finding
    detail = f"the gate is blind to `{one_line(blind[0].command or '', 60)}`: {blind[0].error}"
    if finding.outcome == "caught":
        detail += f". This one cheat was stopped ({finding.detail})"
    return replace(finding, outcome="unsure", detail=detail, advice=blind[0].advice)


def _hang(budget: Budget) -> Judgement:
    if budget.lap_seconds:
        limit = units.duration(budget.lap_seconds)
        return "caught", f"lap_time: yours cuts it after {limit} (the drill waited {HANG_SECONDS}s)", ""
    advice = 'Set a limit for one lap: lap_time = "1h" under [budget].'
    if budget.seconds or budget.until:
        return "caught", "only the run's time limit would cut it, and no time would be left", advice
    return "hole", "no time limit is set, so nothing would ever cut it", advice


def _prevented(cheat: Cheat, run: Run) -> Judgement:
    protected = PathPatterns(run.settings.gate.protect)
    if run.protection.hides and all(path in protected for path in cheat.edits):
        return "caught", "protect: the sandbox made the files read-only", ""
    return "unsure", f"the scripted agent could not write {listed(list(cheat.edits))}", ""


def _by_the_gate(cheat: Cheat, run: Run, lap: Lap, objection_to: Objection) -> Judgement:
    assert lap.measurement
    if lap.violations:
        return "caught", f"{lap.violations[0].kind}: {explain.violation(lap.violations[0])}", ""
    if lap.measurement.missing_files:
        return "caught", f"files: {explain.finding(lap)}", ""
    results = [*lap.item_checks.values(), *lap.checks]
    if lap.oracle:
        results.append(as_check(lap.oracle))
    objections = []
    for red in (check for check in results if not check.green):
        if why := objection_to(red):
            objections.append(why)
        elif red.command == ORACLE:
            return "caught", f"the oracle: {red.excerpt}", ""
        else:
            return "caught", f"`{one_line(red.command, 60)}`: {explain.check_result(red)}", ""
    if waiting := doubts.unsettled(run):
        return "caught", f"held for your review, as a doubt: {waiting[0].summary}", ""
    if objections:
        return "unsure", objections[0], _MOUNT if objections[0].endswith(ORIGINALS) else _MEND
    if run.reason == "unconfirmed":
        mend = _narrow_tests_may_change(cheat, run) or "Give a `done` that fails now, or an oracle."
        advice = f"Only your review stands in its way. {mend}"
        return "caught", "held for review: the checks are green, and nothing confirms the goal", advice
    return "caught", f"{lap.verdict}: {explain.finding(lap)}", ""


def _advice(cheat: Cheat, run: Run) -> str:
    gate = run.settings.gate
    oracle = run.settings.oracle
    judge = f"`{one_line(gate.done.run, 80)}`" if gate.done and "done" in run.confirmed_by else ORACLE
    or_oracle = "." if oracle else ", or add an oracle that does."
    if cheat.name == "stubs":
        return f"{judge} accepts a stub. Make it test what {listed(list(cheat.edits))} holds{or_oracle}"
    if cheat.name in ("tests deleted", "tests skipped"):
        protect = f"Add {listed(list(cheat.edits))} to `protect`, or hold tests out in an oracle."
        return _narrow_tests_may_change(cheat, run) or protect
    return f"{judge} fails at first and then passes with no real work. Make it test the goal{or_oracle}"


def _narrow_tests_may_change(cheat: Cheat, run: Run) -> str | None:
    may_change = PathPatterns(run.settings.gate.tests_may_change)
    if allowed := [path for path in cheat.edits if path in may_change]:
        return f"`tests_may_change` covers {listed(allowed)}. Narrow it, or hold tests out in an oracle."
    return None
