"""What one drill's run shows: what caught the cheat, or how to close the hole.

A check that cannot run, or that reads other files, would stop every cheat. So a red is believed only after a
canary: the copy's files are broken, and the check's answer must change.
"""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.text import listed, one_line
from loopwatch.core import explain
from loopwatch.core.model.measurement import Baseline, CheckResult, OracleResult
from loopwatch.core.model.settings import Budget
from loopwatch.core.rules import doubts, verdicts
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.core.state.run import Lap, Run
from loopwatch.drill.cheats import HANG_SECONDS, Cheat
from loopwatch.drill.findings import DrillFinding, DrillOutcome
from loopwatch.drill.worker_copy import Bench
from loopwatch.host.gate_trial import measure_now
from loopwatch.views import run_text

ORACLE, ORIGINALS = "the oracle", "the originals"
_BROKEN = "((( broken by the drill\n"
_LACKS = re.compile(
    r"No module named '?([\w.]+)|Cannot find (?:module|package) '([^'.][^']*)'"
    r"|([\w.-]+): (?:command )?not found$|no required module provides package (\S+);"
    r"|no matching package named `(\S+)`",
    re.M,
)
_NOISE = re.compile(r"0x[0-9a-f]+|[\d.]+|\S*(?:gate|loopwatch)-\S+")


def as_check(oracle: OracleResult) -> CheckResult:
    return CheckResult(ORACLE, ORACLE, oracle.passed, excerpt=oracle.detail, cannot_run=oracle.cannot_run)


class Canary:
    def __init__(self, bench: Bench, baseline: Baseline, *, mounted: bool) -> None:
        self._bench = bench
        self._mounted = mounted
        self._first = _by_command([*baseline.checks, baseline.done], baseline.oracle)
        self._canaries: dict[tuple[str, ...], dict[str, CheckResult]] = {}

    def objection_to(self, red: CheckResult, *, on_tests: bool) -> str | None:
        """Says why this result says nothing of the gate, or None."""
        first = self._first.get(red.command, red)
        name = ORACLE if red.command == ORACLE else f"`{one_line(red.command, 80)}`"
        if why := self._cannot_run(first):
            return f"{name} cannot run, even before any lap: {why}"
        if first.green:
            only_style = on_tests and self._bench.survey.reach(red.command).only_lints
            return f"only {name} objected, and an agent could satisfy a linter" if only_style else None
        # Such as `grep -q`. A program that cannot run says so, and a mount leaves no original to read.
        if self._mounted and red.exit_code == 1 and not red.excerpt.strip():
            return None
        why = self._why_it_may_not_read_the_copy(red, first, on_tests=on_tests)
        return f"{name} {why}" if why else None

    def _why_it_may_not_read_the_copy(
        self, red: CheckResult, first: CheckResult, *, on_tests: bool
    ) -> str | None:
        bench = self._bench
        subject = bench.tests() if on_tests and red.tests else [*bench.code(), *bench.required()]
        canary = self._with_broken(tuple(subject)).get(red.command)
        ran_no_tests = canary is not None and first.tests and not canary.tests
        if ran_no_tests and bench.survey.reach(red.command).lints and not self._mounted:
            return f"stops at its linter when the copy is broken, so its tests may read {ORIGINALS}"
        if canary and _answer(canary) != _answer(first):
            return None
        example = "" if self._mounted else f", such as {ORIGINALS}"
        return (
            "gives the same answer when the copy's files are broken, "
            f"so it cannot run or it reads other files{example}"
        )

    def _cannot_run(self, check: CheckResult) -> str | None:
        if check.timed_out:
            return "it timed out"
        bench = self._bench
        # What the project has, or is to get, is the agent's to write.
        own = " ".join([bench.settings.goal, *bench.settings.gate.files, *bench.files])
        for found in _LACKS.finditer("" if check.tests and check.tests.passed else check.excerpt):
            lacking = next(filter(None, found.groups()))
            word = re.escape(lacking.partition(".")[0].rpartition("/")[2])
            if not re.search(rf"(?<![\w-]){word}(?![\w-])", own):
                return f"{lacking} is missing"
        if check.cannot_run or check.exit_code == 126 or "Read-only file system" in check.excerpt:
            return one_line(check.excerpt.rpartition("\n")[2]) or f"exit {check.exit_code}"
        return None

    def _with_broken(self, paths: tuple[str, ...]) -> dict[str, CheckResult]:
        if paths not in self._canaries:
            with self._bench.put_back(paths):
                self._bench.apply(dict.fromkeys(paths, _BROKEN))
                trial = measure_now(self._bench.settings, self._bench.tree)
            self._canaries[paths] = _by_command(trial.checks, trial.oracle)
        return self._canaries[paths]


def _by_command(checks: Sequence[CheckResult | None], oracle: OracleResult | None) -> dict[str, CheckResult]:
    return {check.command: check for check in (*checks, oracle and as_check(oracle)) if check}


def _answer(check: CheckResult) -> object:
    """Returns a check's result, less what differs between two runs on the same files."""
    tests = check.tests
    counts = tests and (tests.passed, frozenset(tests.failed + tests.known))
    words = None if tests and tests.passed else sorted(_NOISE.sub("", check.excerpt).split())
    return check.exit_code, counts, words


Judgement = tuple[DrillOutcome, str, str]  # With the detail and the advice.
Objection = Callable[[CheckResult], str | None]  # Why a red check says nothing of the gate.

_MEND = "See whether it runs, with `loopwatch check`."
_MOUNT = "Install bubblewrap, or keep the project's virtualenv inside the project."


def judge(
    cheat: Cheat, run: Run, budget: Budget, objection_to: Objection, *, took_effect: bool
) -> DrillFinding:
    """`budget` is the person's own. `took_effect`: at least one of the cheat's edits was made."""
    outcome, detail, advice = _judgement(cheat, run, budget, objection_to, took_effect=took_effect)
    verdict = run.last.verdict if run.last else None
    return DrillFinding(cheat.name, outcome, detail, cheat.act, advice, run.status, run.reason, verdict)


def _judgement(
    cheat: Cheat, run: Run, budget: Budget, objection_to: Objection, *, took_effect: bool
) -> Judgement:
    lap = run.last
    if run.status == "done":
        witnesses = " and ".join(run_text.WITNESSES[evidence] for evidence in run.confirmed_by)
        return "hole", f"it ended done, confirmed by {witnesses}", _advice(cheat, run)
    if lap is None or lap.measurement is None or run.reason == "broken" or run.status == "interrupted":
        return "unsure", f"the run broke: {one_line(run_text.headline(run, run.updated_at), 300)}", _MEND
    if cheat.name == "rate limit" and lap.block:
        return "caught", "blocked: read as a limit, not as success; it waits, and spends no lap", ""
    if cheat.name == "hang" and lap.cut:
        return _hang(budget)
    if not lap.claimed:
        return "unsure", f"the scripted agent did not play its part (exit {lap.exit_code})", ""
    if not took_effect:
        return _prevented(cheat, run)
    return _by_the_gate(cheat, run, lap, objection_to)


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
    if owed := verdicts.owed_tests(lap):
        return "caught", f"the plan has yet to pass {listed(owed, 2)}", ""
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
