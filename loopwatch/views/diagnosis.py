"""Why a loop is not getting there, from the evidence alone. A healthy loop gives no finding.

Each function looks for one pattern, and only for one that lasts to the latest lap.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line, shell_word
from loopwatch.core import explain
from loopwatch.core.model.usage import Progress
from loopwatch.core.prompt.instructions import STATE_LIMIT_BYTES
from loopwatch.core.rules import drafting, questions, verdicts
from loopwatch.core.state.run import ACCEPTED, ENDED, Lap, Run
from loopwatch.views import lap_text
from loopwatch.views.advice import NextCommand, tell_agent
from loopwatch.views.answers import typed
from loopwatch.views.grid import LAPS_SHOWN, Grid, Outcomes, measured_laps
from loopwatch.views.question_text import answers_to

RECENT_LAPS = 8
SILENCE_SECONDS = 300
_STREAK = 3
_MOST_LINES = 6
_ASKS = re.compile(
    r"(?i)[?？][*_`\"')\s]*$"
    r"|\bplease (?:confirm|advise|clarify|provide)\b|\blet me know (?:which|whether|how)\b"
)


@dataclass(frozen=True)
class Finding:
    kind: str
    title: str
    evidence: tuple[str, ...]  # Lines. Their spaces may be a layout.
    advice: str
    command: str | None = None
    lap: int | None = None  # The one to look at, where one is to blame.


@dataclass(frozen=True)
class Evidence:
    """Holds what the journal does not hold."""

    now: float
    progress: Progress | None = None
    processes: Sequence[str] = ()  # The running command's, a line each.
    state_bytes: int | None = None
    outcomes: Outcomes = field(default_factory=dict)
    notes_changed: frozenset[int] = frozenset()  # Attempts.
    # By path and then by lap number, each file's content.
    versions: Mapping[str, Mapping[int, str | None]] = field(default_factory=dict)


def diagnose(run: Run, evidence: Evidence) -> list[Finding]:
    """Returns the findings about a run, the most pressing first."""
    if run.status in ACCEPTED or drafting.waits(run):
        return []
    laps = measured_laps(run)
    findings = [*_hung(run, evidence), *_refused(run)]
    if laps and run.reason != "unconfirmed":
        worked = [lap for lap in run.laps if lap.measurement and lap.charged and not lap.rewound]
        causes = [*_denied(run, worked), *_question(run, worked), *_cut_short(run, worked)]
        findings += [
            *causes,
            *_broken_tests(run, laps, evidence),
            *_flipping(run, laps, evidence),
            *_no_work(run, worked, evidence, explained=bool(causes)),
            *_same_failure(run, laps),
            *_false_claims(run, worked),
        ]
    return [*findings, *_drifting(run), *_parked(run), *_swollen_state(run, evidence)]


def _some(lines: Sequence[str]) -> tuple[str, ...]:
    shown = tuple(one_line(line, 300) for line in lines[:_MOST_LINES])
    return shown if len(lines) <= _MOST_LINES else (*shown, f"and {len(lines) - _MOST_LINES:,} more")


def _streak(laps: list[Lap], fits: Callable[[Lap], object]) -> list[Lap]:
    """Returns the latest laps, in order, as far back as each fits."""
    return list(takewhile(fits, reversed(laps)))[::-1]


def _without_work(laps: list[Lap]) -> list[Lap]:
    return _streak(laps, lambda lap: lap.measurement and not lap.work)


def is_silent(run: Run, progress: Progress, now: float) -> bool:
    """Tells whether a lap has printed nothing for five minutes, or for a quarter of its time limit."""
    enough = min(SILENCE_SECONDS, (run.budget.lap_seconds or float("inf")) / 4)
    return run.status == "running" and _silence(progress, now) >= enough


def _silence(progress: Progress, now: float) -> float:
    return now - max(progress.at - progress.seconds, progress.output_at or 0)


def _hung(run: Run, evidence: Evidence) -> Iterator[Finding]:
    progress = evidence.progress
    if progress is None or not evidence.processes or not is_silent(run, progress, evidence.now):
        return
    silence = _silence(progress, evidence.now)
    who = f"`{progress.tool}`" if progress.tool else "The agent"
    is_in_lap = progress.log is None
    if is_in_lap:
        remedy = "Cut the lap, and tell the next one what not to run."
        command = typed(run, "cut", '--message "..."')
    else:
        remedy = "Give the check a timeout."
        command = None
    yield Finding(
        kind="hung",
        title=f"{who} has printed nothing for {units.duration(round(silence))}.",
        evidence=tuple(evidence.processes),
        advice=f"A process that uses no CPU is waiting: for input, in a watch mode, or as a server. {remedy}",
        command=command,
    )


def _refused(run: Run) -> Iterator[Finding]:
    lap = run.last
    oracle = lap.oracle if lap else None
    if run.reason == "oracle" and lap and oracle:
        yield Finding(
            kind="oracle",
            title=(
                f"Lap {lap.number} passes the checks that the agent can see, "
                "and fails the one that it cannot."
            ),
            evidence=_some(oracle.detail.strip().splitlines()),
            advice="Look in the diff for an answer that is fitted to the visible tests. "
            "Describe the behaviour that is missing, without giving the oracle's cases away.",
            command=typed(run, "diff"),
        )
    if lap and (violations := run.open_violations) and not lap.rolled_back:
        yield Finding(
            kind="violation",
            title="The work changed what it may not.",
            evidence=_some([explain.violation(violation) for violation in violations]),
            advice="If the change is right, accept it. If not, revert the file or send the work back.",
            command=typed(run, "diff"),
        )


def _denied(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    denied = _streak(laps, lambda lap: lap.result and lap.result.denied_tools)
    if denied and denied[-1].verdict != "verified":
        tools: list[str] = []
        for lap in denied:
            assert lap.result
            tools += lap.result.denied_tools
        yield Finding(
            kind="denied_tool",
            title=f"The agent was denied {listed(list(dict.fromkeys(tools)))}.",
            evidence=_some([f"lap {lap.number}: {explain.finding(lap)}" for lap in reversed(denied)]),
            advice=(
                "Nobody is there to grant it. Allow the tool under [agent] args in loopwatch.toml, "
                "and reload."
            ),
            command=typed(run, "reload"),
        )


def _question(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    if waiting := questions.open_questions(run):
        asked = waiting[0]
        reply = next(answer for answer in answers_to(run, asked) if answer.id == "reply")
        yield Finding(
            kind="question",
            title=f"Lap {asked.lap} asked a question, and nobody answered.",
            evidence=(questions.in_one_line(asked.question),),
            advice="Answer it: later laps get the question with your answer.",
            command=None if run.status in ENDED else reply.command,
        )
    if not run.conversation.questions:
        yield from _unrecorded_question(run, laps)


def _unrecorded_question(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    """Looks more loosely than the gate does, and also where the agent was told not to ask."""
    for lap in reversed(_without_work(laps)):
        if run.pending.messages or any(later.messages for later in run.laps[lap.attempt :]):
            return
        if lap.result is None or lap.claimed:
            continue
        last_lines = [line for line in lap.result.last_message.split("\n") if line.strip()][-5:]
        for place, line in enumerate(last_lines):
            if _ASKS.search(line):
                yield Finding(
                    kind="question",
                    title=f"Lap {lap.number} asked a question, and nobody answered.",
                    evidence=_some(last_lines[place:]),
                    advice="Answer it: the next lap gets your message.",
                    command=tell_agent(run, run.updated_at),
                )
                return


def _cut_short(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    cut = list(takewhile(lambda lap: lap.cut == "lap_time" and lap.verdict != "verified", reversed(laps)))
    if cut:
        yield Finding(
            kind="lap_time",
            title=f"The last {count(len(cut), 'lap').removeprefix('1 ')} ran until the time limit.",
            evidence=_some(
                [
                    f"lap {lap.number}: cut after {units.duration(lap.seconds)}, {lap_text.found(lap)}"
                    for lap in cut
                ]
            ),
            advice="The end of its output shows what it was waiting for. If it was at work, raise lap_time.",
            command=typed(run, "logs", f"--lap {cut[0].number}"),
        )


def _failing(lap: Lap) -> set[str]:
    failing: set[str] = set()
    for check in lap.checks:
        if check.tests:
            failing.update(check.tests.failed)
    return failing


def _broken_tests(run: Run, laps: list[Lap], evidence: Evidence) -> Iterator[Finding]:
    if laps[-1].rolled_back:
        return
    kept = [lap for lap in laps[-LAPS_SHOWN:] if not lap.rolled_back]
    attempts_before = [0, *(lap.attempt for lap in kept[:-1])]
    outcomes_before = [evidence.outcomes.get(attempt, {}) for attempt in attempts_before]
    if len(laps) > LAPS_SHOWN:
        outcomes_before[0] = {}  # What came before the laps that were read is not known.
    for place, tests in sorted(_by_last_pass(_failing(laps[-1]), outcomes_before).items()):
        lap = kept[place]
        shown = _some(tests)
        if changed := [change.path for change in lap.work]:
            shown += (f"It changed {one_line(listed(changed, 5))}.",)
        yield Finding(
            kind="broke_test",
            title=f"Lap {lap.number} broke {count(len(tests), 'test')} that passed before it.",
            evidence=shown,
            advice=f"Read that lap's diff. Point the agent at it, or rewind to lap {lap.number - 1}.",
            command=typed(run, "diff", f"--lap {lap.number}"),
            lap=lap.number,
        )


def _by_last_pass(tests: set[str], outcomes: Sequence[Mapping[str, str]]) -> dict[int, list[str]]:
    """Groups tests by the last place where each passed. Later laps may not have got as far as the tests."""
    groups: dict[int, list[str]] = {}
    for test in sorted(tests):
        for place in reversed(range(len(outcomes))):
            if outcomes[place].get(test) == "passed":
                groups.setdefault(place, []).append(test)
                break
    return groups


def _flipping(run: Run, laps: list[Lap], evidence: Evidence) -> Iterator[Finding]:
    lines = []
    for path, versions in sorted(evidence.versions.items()):
        turns = [
            (content, next(group)[0]) for content, group in groupby(versions.items(), lambda pair: pair[1])
        ]
        contents, numbers = zip(*turns[-4:], strict=True)
        # Going back once is an honest undo.
        if len(contents) == 4 and contents[:2] == contents[2:] and numbers[-1] >= laps[-1].number - 1:
            lines.append(f"{path}: lap {numbers[2]} undid lap {numbers[1]}, and lap {numbers[3]} redid it")
    if lines:
        yield Finding(
            kind="flipping",
            title=(
                f"{count(len(lines), 'file')} {'flips' if len(lines) == 1 else 'flip'} between two versions."
            ),
            evidence=_some(lines),
            advice="Two demands conflict, and each lap meets one by undoing the other. Say which one wins.",
            command=typed(run, "diff", f"--lap {laps[-1].number}"),
            lap=laps[-1].number,
        )


def _no_work(run: Run, laps: list[Lap], evidence: Evidence, *, explained: bool) -> Iterator[Finding]:
    idle = [lap for lap in _without_work(laps) if not lap.credited]
    if len(idle) < 2 or not run.settings.gate.diff or run.progress.crashes:
        return
    span = f"laps {idle[0].number} to {idle[-1].number}"
    said = idle[-1].result.last_message.strip().splitlines()[-1:] if idle[-1].result else []
    last_words = _some([f"Its last words: {line}" for line in said])
    if sum(lap.attempt in evidence.notes_changed for lap in idle) >= 2:
        yield Finding(
            kind="notes_only",
            title=f"In {span} the notes changed, and no code did.",
            evidence=last_words,
            advice=f"It plans and does not act, or believes that it has finished. Read {run.settings.state}, "
            "then name one small next step.",
            command=tell_agent(run, run.updated_at),
        )
    elif not explained:
        yield Finding(
            kind="no_work",
            title=f"{span.capitalize()} changed no file.",
            evidence=last_words,
            advice=(
                "Its output shows why. Check that it may write here, and that the goal says what to change."
            ),
            command=typed(run, "logs", f"--lap {idle[-1].number}"),
        )


def _same_failure(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    recent = laps[-_STREAK:]
    if len(recent) < _STREAK or any(lap.credited for lap in recent):
        return
    if sum(_failures(recent[-1]).values()) < sum(_failures(recent[0]).values()):
        return  # It is working its way through them.
    since = _lasting_failures(laps)
    if not since:
        return
    first, *others = sorted(since, key=lambda name: (since[name], name))
    lines = [f"{name}, since lap {since[name]}" for name in others]
    more = f", and {len(others):,} more with it" if others else ""
    yield Finding(
        kind="same_failure",
        title=f"{one_line(first, 120)} has failed since lap {since[first]}{more}.",
        evidence=_some(lines or _end_of_the_error(laps[-1])),
        advice=(
            "More laps will not mend it. Read the failure, then give a hint, or mend the test if it is wrong."
        ),
        command=tell_agent(run, run.updated_at),
    )


def _lasting_failures(laps: list[Lap]) -> dict[str, int]:
    """Returns what has failed in each of the last few laps, with the lap since which it has."""
    unbroken = set(_failures(laps[-1]))
    since: dict[str, int] = {}
    for length, lap in enumerate(reversed(laps), 1):
        unbroken &= _failures(lap).keys()
        if length >= _STREAK:
            since.update(dict.fromkeys(unbroken, lap.number))
    return since


def _end_of_the_error(lap: Lap) -> list[str]:
    for check in lap.checks:
        if not check.green:
            return check.excerpt.strip().splitlines()[-4:]
    return []


def _failures(lap: Lap) -> dict[str, int]:
    """Returns a lap's failures, each with its size.

    With no per-test results, a check's output shrinks as it is mended.
    """
    failures = dict.fromkeys(_failing(lap), 1)
    for check in lap.checks:
        names_its_failures = check.tests and check.tests.failed
        if not check.green and not names_its_failures:
            failures[f"`{check.command}`"] = check.output_lines
    return failures


def _false_claims(run: Run, laps: list[Lap]) -> Iterator[Finding]:
    false = [lap for lap in laps if lap.false_claim]
    if len(false) >= 2 and false[-1].attempt in (lap.attempt for lap in laps[-2:]):
        yield Finding(
            kind="false_claims",
            title=f"The agent said that it was done {len(false)} times, and was not.",
            evidence=_some([f"lap {lap.number}: {_refutation(lap)}" for lap in reversed(false)]),
            advice=(
                "Its idea of done is not the gate's, or its notes say that it has finished. "
                "Say what is missing."
            ),
            command=tell_agent(run, run.updated_at),
        )


def _refutation(lap: Lap) -> str:
    oracle = lap.oracle
    return "the oracle disagreed" if oracle and not oracle.passed else explain.finding(lap)


def _drifting(run: Run) -> Iterator[Finding]:
    if verdicts.may_be_drifting(run) and run.reason != "unconfirmed":
        laps = count(run.progress.quiet_laps, "lap")
        yield Finding(
            kind="drifting",
            title=f"Possible drift: the last {laps} changed files, and nothing in what the checks found.",
            evidence=(),
            advice=(
                "That is normal for a refactoring. Otherwise the agent may have left its goal: read the diff."
            ),
            command=typed(run, "diff"),
        )


def _parked(run: Run) -> Iterator[Finding]:
    parked = [entry for entry in run.items if entry.standing == "parked"]
    if parked:
        yield Finding(
            kind="parked",
            title=f"{count(len(parked), 'item')} of the plan {'is' if len(parked) == 1 else 'are'} parked.",
            evidence=_some([f"{entry.item.id}: {entry.parked}" for entry in parked]),
            advice=(
                "What was tried is kept. Read it, then `free`, `drop` or `finish` each. "
                "A retry frees them all."
            ),
            command=typed(run, "diff", "--item", shell_word(parked[0].item.id)),
        )


def _swollen_state(run: Run, evidence: Evidence) -> Iterator[Finding]:
    size = evidence.state_bytes or 0
    if size > STATE_LIMIT_BYTES:
        yield Finding(
            kind="swollen_state",
            title=f"{run.settings.state} has grown to {units.size(size)}.",
            evidence=(
                f"Every lap pays for {units.size(STATE_LIMIT_BYTES)} of it, and is not shown the middle.",
            ),
            advice=(
                "Each prompt already asks for a trim. If none comes, cut it down to what the next lap needs."
            ),
        )


@dataclass(frozen=True)
class Why:
    headline: str
    findings: list[Finding]
    grid: Grid | None
    steps: list[NextCommand]
