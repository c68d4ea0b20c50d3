"""Whether a red check can be believed. One that cannot run, or that reads other files, stops every cheat.

The test is a canary: break the copy's files, and see that the check's answer changes.
"""

import re
from collections.abc import Sequence

from loopwatch.base.text import one_line
from loopwatch.core.model.measurement import Baseline, CheckResult, OracleResult
from loopwatch.drill.worker_copy import Bench
from loopwatch.host.gate_trial import measure_now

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
        reach = self._bench.survey.reach(red.command)
        if first.green:
            only_style = on_tests and reach.only_lints
            return f"only {name} objected, and an agent could satisfy a linter" if only_style else None
        # Such as `grep -q`. A program that cannot run says so, and a mount leaves no original to read.
        if self._mounted and red.exit_code == 1 and not red.excerpt.strip():
            return None
        bench = self._bench
        subject = bench.tests() if on_tests and red.tests else [*bench.code(), *bench.required()]
        canary = self._with_broken(tuple(subject)).get(red.command)
        ran_no_tests = canary is not None and first.tests and not canary.tests
        if ran_no_tests and reach.lints and not self._mounted:
            return f"{name} stops at its linter when the copy is broken, so its tests may read {ORIGINALS}"
        if canary and _answer(canary) != _answer(first):
            return None
        example = "" if self._mounted else f", such as {ORIGINALS}"
        return (
            f"{name} gives the same answer when the copy's files are broken, "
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
