"""Runs the checks on the built tree, where that is not the one which was measured."""

from dataclasses import dataclass, field

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import count, listed
from loopwatch.core import explain
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.core.rules import on_the_target as rules
from loopwatch.core.rules.on_the_target import OwedCheck
from loopwatch.core.rules.suite import Expectation
from loopwatch.core.state.run import Lap
from loopwatch.gate.check_runner import CheckRun
from loopwatch.gate.earlier_attempts import GateHistory
from loopwatch.landing.scratch import ScratchCopy
from loopwatch.landing.work import NotLanded, StoredRun

_WHERE = {
    "built": "on what would land",
    "target": "without the work, to compare",
    "measured": "on the files that the run measured, to compare",
}


@dataclass
class Measured:
    passed: list[str] = field(default_factory=list)  # Commands.
    excused: list[str] = field(default_factory=list)  # Sentences, as are the next.
    unknown: list[str] = field(default_factory=list)


@dataclass
class _Red:
    """Holds a check that is red on the built tree, and what is known of the cause so far."""

    debt: OwedCheck
    ran: CheckRun
    verdict: rules.OnTarget
    passes_in_the_copy: bool = False  # On some other tree.
    lacks_something: bool = False


def measure(
    member: StoredRun, lap: Lap, scratch: ScratchCopy, *, built: str, without: str | None, target_name: str
) -> Measured:
    """Runs the checks that the lap passed on the commit `built`. `without` is the target's own commit."""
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
    reds: list[_Red] = []
    try:
        reds = _on_built_tree(owed, scratch, built, without, measured)
        _on_target(reds, scratch, without)
        _on_measured_tree(reds, scratch, lap)
    except (LoopwatchError, OSError) as error:
        measured.unknown.append(str(error))
        reds = [red for red in reds if red.verdict == "red"]
    for red in reds:
        _conclude(red, target_name, measured)
    return measured


def _on_built_tree(
    owed: list[OwedCheck], scratch: ScratchCopy, built: str, without: str | None, measured: Measured
) -> list[_Red]:
    scratch.check_out(built, since=without)
    reds = []
    with scratch.set_up():
        for debt in owed:
            ran = _run(scratch, debt, "built")
            match verdict := rules.judge(debt, ran.result, ran.report):
                case "green":
                    measured.passed.append(debt.check.run)
                case "unknown":
                    measured.unknown.append(f"`{debt.check.run}`: {explain.check_result(ran.result)}.")
                case _:
                    reds.append(_Red(debt, ran, verdict if without else "red"))
    return reds


def _on_target(reds: list[_Red], scratch: ScratchCopy, target: str | None) -> None:
    """Finds out which reds the target is to blame for."""
    doubtful = [red for red in reds if red.verdict == "doubtful"]
    if not (doubtful and target):
        return
    scratch.check_out(target)
    with scratch.set_up():
        for red in doubtful:
            without = _run(scratch, red.debt, "target")
            red.verdict = rules.judge_against_target(red.debt, red.ran.report, without.result, without.report)
            red.passes_in_the_copy = without.result.green


def _on_measured_tree(reds: list[_Red], scratch: ScratchCopy, lap: Lap) -> None:
    """Finds the checks that are red in the copy even on the tree where they passed. They show nothing."""
    unsure = [red for red in reds if not red.passes_in_the_copy and red.verdict != "unknown"]
    is_refused_anyway = any(red.verdict == "red" and red.passes_in_the_copy for red in reds)
    if not (unsure and lap.after) or is_refused_anyway:
        return
    scratch.begin_again(lap.after)
    with scratch.set_up():
        for red in unsure:
            control = _run(scratch, red.debt, "measured")
            if not rules.copy_can_tell(red.debt, red.verdict, red.ran.report, control.result, control.report):
                red.verdict, red.lacks_something = "unknown", True


def _conclude(red: _Red, name: str, measured: Measured) -> None:
    command, result = red.debt.check.run, red.ran.result
    if red.verdict == "red":
        raise _refusal(red.debt, red.ran, name)
    if red.lacks_something:
        measured.unknown.append(
            f"`{command}` is red ({explain.check_result(result)}), and now also on the very files where it "
            "passed. It may lack a variable or a service that the run had."
        )
    elif red.verdict == "unknown":
        measured.unknown.append(f"`{command}` is red, and cannot be run on {name} to compare.")
    elif result.tests and (failed := result.tests.failed):
        tests = f"{count(len(failed), 'test')} of `{command}` ({listed(failed)})"
        measured.excused.append(f"Failing on {name} without the work too, and so excused: {tests}.")
    else:
        measured.excused.append(f"`{command}` is red on {name} without the work too, and so excused.")


def _run(scratch: ScratchCopy, debt: OwedCheck, purpose: str) -> CheckRun:
    runner = scratch.runner
    scratch.announce(f"Running `{debt.check.run}` {_WHERE[purpose]}")
    expected = Expectation(reports=bool(debt.tests), known=debt.known)
    return runner.check(debt.check, expected, scratch.logs / runner.log_for(debt.check, 0, purpose).name)


def _refusal(debt: OwedCheck, ran: CheckRun, name: str) -> NotLanded:
    finding = explain.check_result(ran.result)
    if ran.result.green and ran.report:
        finding = f"{listed(rules.not_passing(debt, ran.report))} did not run"
    why = f"With the work on {name}, `{debt.check.run}` is red: {finding}."
    return NotLanded(LandingRefusal("red", why, ran.result.excerpt))
