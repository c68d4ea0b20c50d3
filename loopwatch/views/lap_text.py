"""Says in a few words what an agent claimed of a lap, and what the gate found.

Parts of these strings come from agents, tests and file names: show them as text.
"""

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult, Confirmation, DiffSize, Earned, Measurement
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.rules import accounts, verdicts
from loopwatch.core.state.run import Lap, Run
from loopwatch.views import spend


def said(lap: Lap) -> str:
    """Says what the agent said of the lap, in a word."""
    if lap.claimed:
        return "done"
    if lap.recheck or lap.result is None:
        return ""
    if lap.cut and not lap.block:
        return "(cut)"
    if lap.exit_code == 0:
        return "exit 0" if lap.block else "-"
    return "-" if lap.exit_code is None else f"exit {lap.exit_code}"


def found(lap: Lap) -> str:
    """Says what the gate found, in a few words that start with the verdict."""
    if lap.verdict is None:
        return "running" if lap.result is None else "not gated"
    return f"{lap.verdict}, {detail}" if (detail := brief(lap)) else lap.verdict


def brief(lap: Lap) -> str:
    """Returns the few words that follow a verdict."""
    if lap.block:
        return explain.CAUSES[lap.block.cause]
    if lap.measurement is None or lap.verdict == "planned":
        return ""
    if lap.purpose == "plan":
        return "no usable plan"
    oracle = lap.oracle
    if oracle and not oracle.passed:
        return "oracle broke" if oracle.cannot_run else "oracle refused"
    return _brief_of_denials(lap) or _brief_of_the_work(lap, lap.measurement)


def _brief_of_denials(lap: Lap) -> str:
    """Any other verdict has a cause that matters more."""
    if lap.result is None or lap.verdict not in ("empty", "verified"):
        return ""
    if lap.result.denied_tools:
        return f"{listed(lap.result.denied_tools, 1)} denied"
    if lap.result.denied_writes:
        return f"write to {lap.result.denied_writes[0].path} denied"
    return ""


def _brief_of_the_work(lap: Lap, measurement: Measurement) -> str:
    if lap.verdict == "empty":
        return f"no {listed(measurement.missing_files, 1)}" if measurement.missing_files else "no change"
    if lap.violations:
        paths = [violation.path for violation in lap.violations if violation.path]
        return listed(paths, 1) if paths else "tests"
    if lap.assignment and lap.verdict == "verified":  # Workers' laps come in any order.
        return one_line(lap.item or "", 40)
    return _brief_of_the_checks(lap)


def _brief_of_the_checks(lap: Lap) -> str:
    red = next((check for check in lap.checks if not check.green), None)
    if red is None:
        owed = verdicts.owed_tests(lap)
        return f"{len(owed)} owed" if owed else ""
    if lap.verdict == "verified":
        return "not done yet"
    if red.tests and red.tests.failures:
        return f"{red.tests.failures} of {red.tests.total}"
    return _red_check(red)


def _red_check(check: CheckResult) -> str:
    if check.timed_out:
        return "timed out"
    if check.name != "done":
        return check.name
    return check.note or f"exit {check.exit_code}"


def diff_size(size: DiffSize) -> str:
    return f"{count(size.files, 'file')}, +{size.added} -{size.removed}"


def evidence(lap: Lap) -> str:
    """Says what was measured of the tests, for a review. It is empty where nothing was."""
    parts = []
    if lap.confirmation:
        parts += _about_new_tests(lap.confirmation)
    if lap.earned:
        parts += _about_old_tests(lap.earned)
    return "; ".join(parts)


def _about_new_tests(confirmation: Confirmation) -> list[str]:
    new_tests = confirmation.new_tests
    if new_tests:
        verbs = "fails on the old code and passes" if len(new_tests) == 1 else "fail on the old code and pass"
        noun = "new or stronger test" if confirmation.stronger_tests else "new test"
        return [f"{count(len(new_tests), noun)} {verbs} now"]
    if new_tests is not None:
        return ["no new test fails on the old code"]
    if confirmation.old_code_unfaithful:
        return ["whether new tests fail on the old code was not measured"]
    return []


def _about_old_tests(earned: Earned) -> list[str]:
    if earned.method == "unknown":
        parts = [f"the old tests could not be run as they were ({listed(earned.changed_files)} changed)"]
    elif earned.intact is None:
        parts = ["only exit codes were compared"]
    else:
        parts = [f"{count(earned.intact, 'old test')} intact"]
    if earned.renames:
        renames = [f"{old} to {new}" for old, new in earned.renames.items()]
        parts.append(f"the tests follow these renames: {listed(renames, 8)}")
    if earned.allowed_files:
        parts.append(f"allowed to change: {listed(earned.allowed_files)}")
    return parts


# A lap in a few labelled lines: what was said beside what was found, and what it took.


def last_words(run: Run, lap: Lap, width: int) -> str:
    """Returns the claim, if any, and the subject or else the end of the agent's account."""
    words = one_line(_own_words(run, lap)[-4000:], 4000)
    if len(words) > width:
        words = "…" + words[-width:].split(" ", 1)[-1]
    if words:
        return f"done: “{words}”" if lap.claimed else f"“{words}”"
    if not lap.claimed and any(asked.attempt == lap.attempt for asked in run.conversation.questions):
        return "(a question)"
    return said(lap).strip("-")


def _own_words(run: Run, lap: Lap) -> str:
    if lap.block and lap.result:
        return lap.result.last_message
    if account := accounts.of_lap(run, lap):
        return account.subject or account.body
    return ""


def live_progress(lap: Lap, progress: Progress | None) -> Progress | None:
    """Returns the progress if it is this lap's, and its agent is still at work."""
    if progress and lap.result is None and progress.attempt == lap.attempt:
        return progress
    return None


def _time_taken(run: Run, lap: Lap, seconds: float, now: float) -> str:
    took = []
    if not lap.recheck:
        took.append(f"{run.agent_label(lap)} {units.duration(seconds)}")
    if lap.cut:
        took.append(explain.CUTS[lap.cut])
    elif lap.exit_code:
        took.append(f"exit {lap.exit_code}")
    if lap.measurement:
        took.append(f"gate {units.duration(lap.gate_seconds)}")
    took.append(f"from {units.clock(run.agent_started_at(lap), now)}")
    return ", ".join(filter(None, took))


def facts(
    run: Run, lap: Lap, progress: Progress | None, now: float, width: int = 100
) -> list[tuple[str, str]]:
    so_far = live_progress(lap, progress) or lap
    undone = "; its changes were undone" if lap.undone else ""
    if lap.sent_back:
        undone = "; it was sent back"
    rows = [
        ("Item", lap.item or ""),
        ("Was told", " / ".join(lap.messages)),
        ("Agent said", last_words(run, lap, width)),
        ("Gate found", explain.finding(lap) + undone if lap.measurement else ""),
        ("Time", _time_taken(run, lap, so_far.seconds, now)),
        ("Spend", "" if lap.recheck else _spend(so_far.usage)),
    ]
    return [row for row in rows if row[1]]


def _spend(usage: Usage) -> str:
    tokens = usage.tokens
    if tokens is None:
        return "unknown: the agent reported no usage" if usage.cost is None else spend.lap_cost(usage)
    kinds = {
        "in": tokens.input,
        "cache read": tokens.cache_read,
        "cache write": tokens.cache_write,
        "out": tokens.output,
    }
    split = ", ".join(f"{units.quantity(number)} {kind}" for kind, number in kinds.items() if number)
    return ", ".join(
        [spend.lap_cost(usage), f"{units.quantity(tokens.total)} tokens ({split})", *usage.models]
    )
