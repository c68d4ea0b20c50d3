"""Starts runs on this machine."""

import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch.base.errors import BadInput, NoLoop
from loopwatch.base.text import one_line
from loopwatch.client.calls import LONGEST_WAIT_SECONDS
from loopwatch.client.calls import starting as calls
from loopwatch.client.calls.runs import RunState
from loopwatch.client.errors import NoSuchRun
from loopwatch.core.rules.permissions import why_not_take_over
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_index import find_run
from loopwatch.host.states import OpenRuns, hand_out, open_run
from loopwatch.views.narration import Line

# The code that starts a run is slow to load, and attaching to a run that exists needs none of it.
if TYPE_CHECKING:
    from loopwatch.host.attaching import AttachOptions
    from loopwatch.host.loops import Loops
    from loopwatch.host.next_lap import NextCall


def settings_file(choice: calls.LoopChoice) -> Path | None:
    return Path(choice.file) if choice.file else None


@serves
def start_loops(host: LocalHost, call: calls.StartLoops) -> list[RunState]:
    from loopwatch.host.loops import load_loops
    from loopwatch.host.start import start

    loops = load_loops(Path.cwd(), settings_file(call.choice), call.choice.flags, call.choice.only)
    return [hand_out(host, local_run, started=True) for local_run in start(loops)]


@serves
def await_baseline(host: LocalHost, call: calls.AwaitBaseline) -> bool:
    from loopwatch.host import start

    if not host.kept(OpenRuns).started.issuperset(call.runs):
        return True  # Only the one who started a run may have it removed for its baseline.
    local_runs = [open_run(run_id) for run_id in call.runs]
    start.await_baseline(local_runs, min(call.wait_seconds, LONGEST_WAIT_SECONDS))
    return local_runs[0].run.baseline is not None or local_runs[0].run.status != "running"


@serves
def attach(host: LocalHost, call: calls.Attach) -> calls.Attached:
    began = time.time()
    local_run = _run_for(call, read_only=host.read_only)
    new = local_run.run.created.at >= began
    return calls.Attached(hand_out(host, local_run, started=new), new)


def _run_for(call: calls.Attach, *, read_only: bool) -> LocalRun:
    target = call.target
    if target and target.isascii() and target.isdigit():
        return _attach_to(int(target), call)
    path = Path(target or ".")
    if target and ("/" in target or target in (".", "..") or os.path.isfile(path)):
        if not os.path.exists(path):
            raise BadInput(f"There is no file or folder {target}.")
        return _attach_to(path, call)
    try:
        local_run = find_run(target)
    except NoSuchRun as no_run:
        if not os.path.isdir(path):
            raise
        try:
            return _attach_to(path, call)
        except NoLoop as no_loop:
            raise BadInput(str(no_loop) if target else f"{no_run} {no_loop}") from None
    has_wishes = bool(call.choice.file or call.choice.flags or call.lap_pattern or call.hold)
    if target is None and not (local_run.busy or local_run.run.source.asks_for_laps or read_only):
        try:
            return _attach_to(path, call, patient=has_wishes)
        except NoLoop:
            if has_wishes:
                raise
    return _rejoin(local_run, call) if has_wishes else local_run


def _attach_to(target: int | Path, call: calls.Attach, *, patient: bool = True) -> LocalRun:
    from loopwatch.host.attaching import attach_to

    return attach_to(target, _options(call), patient=patient)


def _rejoin(local_run: LocalRun, call: calls.Attach) -> LocalRun:
    from loopwatch.host.attaching import rejoin

    return rejoin(local_run, _options(call))


def _options(call: calls.Attach) -> "AttachOptions":
    from loopwatch.host.attaching import AttachOptions

    return AttachOptions(settings_file(call.choice), call.choice.flags, call.hold, call.lap_pattern)


def _successor(local_run: LocalRun, choice: calls.LoopChoice) -> "Loops":
    from loopwatch.host import takeover

    if why := why_not_take_over(local_run.run, time.time()):
        raise BadInput(why)
    return takeover.prepare(
        local_run.run, choice.flags, Path(choice.file).absolute() if choice.file else None
    )


@serves
def preview_take_over(host: LocalHost, call: calls.PreviewTakeOver) -> list[tuple[str, str]]:
    settings = _successor(open_run(call.run), call.choice).members[0].settings
    agent = settings.agent
    rows = [
        ("Agent", " ".join(filter(None, (agent.command or agent.name, agent.model)))),
        ("Prompt", settings.prompt_file or one_line(settings.goal)),
        ("State file", settings.state),
        ("Plan", settings.plan or ""),
        ("Done", settings.gate.done.run if settings.gate.done else ""),
        *(("Check", check.run) for check in settings.gate.checks),
    ]
    return [row for row in rows if row[1]]


@serves
def take_over_loop(host: LocalHost, call: calls.TakeOverLoop) -> RunState:
    from loopwatch.host.takeover import take_over

    local_run = open_run(call.run)
    local_run.who = host.who
    return hand_out(host, take_over(local_run, _successor(local_run, call.choice)))


class _NextInHand:
    """One `loopwatch next` is several calls, and holds its run's lock from one to the next."""

    call: "NextCall | None" = None
    steps: Generator[list[Line], None, bool] | None = None

    def begun(self) -> "NextCall":
        if self.call is None:
            raise BadInput("No `loopwatch next` has begun on this connection.")
        return self.call

    def close(self) -> None:
        if self.steps:
            self.steps.close()


@serves
def begin_next(host: LocalHost, call: calls.BeginNext) -> RunState:
    from loopwatch.host.next_lap import NextCall

    begun = NextCall(settings_file(call.choice), call.choice.flags, needs_goal=call.needs_goal)
    host.kept(_NextInHand).call = begun
    return hand_out(host, begun.local_run)


@serves
def take_prompt(host: LocalHost, call: calls.TakePrompt) -> str | None:
    return host.kept(_NextInHand).begun().unprinted_prompt()


@serves
def await_next(host: LocalHost, call: calls.AwaitNext) -> calls.NextProgress:
    in_hand = host.kept(_NextInHand)
    in_hand.steps = in_hand.steps or in_hand.begun().ask(wait=call.wait_for_answer)
    try:
        return calls.NextProgress(next(in_hand.steps), None)
    except StopIteration as end:
        return calls.NextProgress([], end.value)
