"""Runs the checks on the built tree, where that is not the one which was measured."""

from dataclasses import dataclass, field

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import count, listed
from loopwatch.core import explain
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.core.rules import landing as rules
from loopwatch.core.rules.landing import OwedCheck
from loopwatch.core.rules.suite import Expectation
from loopwatch.core.state.run import Lap
from loopwatch.gate.check_runner import CheckRun
from loopwatch.gate.history import GateHistory
from loopwatch.landing.scratch import ScratchCopy
from loopwatch.landing.work import NotLanded, StoredRun


@dataclass
class Measured:
    passed: list[str] = field(default_factory=list)  # Commands.
    excused: list[str] = field(default_factory=list)  # Sentences, as are the next.
    unknown: list[str] = field(default_factory=list)


def measure(
    member: StoredRun, lap: Lap, scratch: ScratchCopy, *, built: str, without: str | None, target_name: str
) -> Measured:
    """`built` and `without` are commits: with the work, and the target's own."""
    history = GateHistory(member.folder)
    owed = [
        rules.owed_check(
            member.run, check, result, history.report(0, check.run), history.report(lap.attempt, check.run)
        )
        for check, result in rules.passed_checks(member.run, lap)
    ]
    measured = Measured()
    if not owed:
        return measured
    try:
        doubtful = _on_built_tree(owed, scratch, built, without, target_name, measured)
        if doubtful and without:
            _on_target(doubtful, scratch, without, target_name, measured)
        elif doubtful:
            raise _refusal(*doubtful[0], target_name)
    except NotLanded:
        raise
    except (LoopwatchError, OSError) as error:
        measured.unknown.append(str(error))
    return measured


def _on_built_tree(
    owed: list[OwedCheck],
    scratch: ScratchCopy,
    built: str,
    without: str | None,
    name: str,
    measured: Measured,
) -> list[tuple[OwedCheck, CheckRun]]:
    """Gives the red checks that the target may be to blame for."""
    scratch.check_out(built, since=without)
    doubtful = []
    with scratch.set_up():
        for debt in owed:
            ran = _run(scratch, debt, "built")
            match rules.judge(debt, ran.result, ran.report):
                case "green":
                    measured.passed.append(debt.check.run)
                case "doubtful":
                    doubtful.append((debt, ran))
                case "unknown":
                    measured.unknown.append(f"`{debt.check.run}`: {explain.check_result(ran.result)}.")
                case _:
                    raise _refusal(debt, ran, name)
    return doubtful


def _on_target(
    doubtful: list[tuple[OwedCheck, CheckRun]],
    scratch: ScratchCopy,
    target: str,
    name: str,
    measured: Measured,
) -> None:
    scratch.check_out(target)
    with scratch.set_up():
        for debt, built in doubtful:
            without = _run(scratch, debt, "target")
            verdict = rules.judge_against_target(debt, built.report, without.result, without.report)
            if verdict == "red":
                raise _refusal(debt, built, name)
            if verdict == "unknown":
                measured.unknown.append(f"`{debt.check.run}` is red, and cannot be run on {name} to compare.")
            elif built.result.tests and (failed := built.result.tests.failed):
                tests = f"{count(len(failed), 'test')} of `{debt.check.run}` ({listed(failed)})"
                measured.excused.append(f"Failing on {name} without the work too, and so excused: {tests}.")
            else:
                measured.excused.append(
                    f"`{debt.check.run}` is red on {name} without the work too, and so excused."
                )


def _run(scratch: ScratchCopy, debt: OwedCheck, purpose: str) -> CheckRun:
    runner = scratch.runner
    expected = Expectation(reports=bool(debt.tests), known=debt.known)
    return runner.check(debt.check, expected, scratch.logs / runner.log_for(debt.check, 0, purpose).name)


def _refusal(debt: OwedCheck, ran: CheckRun, name: str) -> NotLanded:
    finding = explain.check_result(ran.result)
    if ran.result.green and ran.report:
        finding = f"{listed(rules.not_passing(debt, ran.report))} did not run"
    why = f"With the work on {name}, `{debt.check.run}` is red: {finding}."
    return NotLanded(LandingRefusal("red", why, ran.result.excerpt))
