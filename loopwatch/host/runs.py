"""Starts and finds runs, reads where they stand, and delivers requests to them."""

import contextlib
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.core.model.commands import Command
from loopwatch.core.model.landing import Issue
from loopwatch.core.model.request_traits import has_trait
from loopwatch.host import run_index
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import wait_for_rest
from loopwatch.host.states import OpenRuns, hand_out, open_run, state_of
from loopwatch.host.values import LONGEST_WAIT_SECONDS, LoopChoice, RunState


def find_run(caller: Caller, name: str | None) -> RunState:
    local_run = run_index.find_run(name)
    if local_run.folder.moving.exists():
        from loopwatch.host.land import settle_interrupted

        settle_interrupted(local_run)
    return hand_out(caller, local_run)


def read_run(caller: Caller, run: str, known_version: str) -> RunState:
    with caller.kept(OpenRuns).borrow(run) as local_run:
        settling = local_run.refresh_while_settling()
        return state_of(local_run, known_version, settling=settling)


def read_graph(caller: Caller, run: str) -> list[RunState]:
    with caller.kept(OpenRuns).borrow(run) as local_run:
        return [state_of(member) for member in local_run.graph_members()]


def list_run_names() -> list[str]:
    words = [
        word for folder, created in run_index.beginnings() for word in (created.settings.name, folder.id)
    ]
    return list(dict.fromkeys(words))


def await_rest(caller: Caller, runs: list[str], only: str | None, wait_seconds: float) -> bool:
    with contextlib.ExitStack() as borrowed:
        local_runs = {name: borrowed.enter_context(caller.kept(OpenRuns).borrow(name)) for name in runs}
        seconds = min(wait_seconds, LONGEST_WAIT_SECONDS)
        return wait_for_rest(list(local_runs.values()), local_runs.get(only or ""), seconds)


def send_request(caller: Caller, run: str, request_id: str, command: Command, escalation: int | None) -> None:
    from loopwatch.host.changes import current_run

    if has_trait(command, "made_by_host"):
        raise BadInput(f"{type(command).__name__} cannot be sent as it is. It has a call of its own.")
    with current_run(caller, run) as local_run:
        local_run.who = caller.who
        local_run.send(command, escalation, request_id)


def release_run(run: str) -> bool:
    return open_run(run).release()


# The code that starts a run is slow to load, and reading one needs none of it.


def start_loops(caller: Caller, choice: LoopChoice) -> list[RunState]:
    from loopwatch.host.loops import load_loops
    from loopwatch.host.start import start, stopped_if_interrupted

    loops = load_loops(Path.cwd(), choice.path, choice.flags, choice.only)
    local_runs = start(loops)
    with stopped_if_interrupted([local_run.folder for local_run in local_runs]):
        return [hand_out(caller, local_run, started=True) for local_run in local_runs]


def await_baseline(caller: Caller, runs: list[str], wait_seconds: float) -> bool:
    from loopwatch.host import start

    if not caller.kept(OpenRuns).started.issuperset(runs):
        return True  # Only the one who started a run may have it removed for its baseline.
    local_runs = [open_run(run_id) for run_id in runs]
    start.await_baseline(local_runs, min(wait_seconds, LONGEST_WAIT_SECONDS))
    return local_runs[0].run.baseline is not None or local_runs[0].run.status != "running"


def read_issue(issue: str) -> Issue:
    from loopwatch.landing import github

    return github.read_issue(Path.cwd(), issue)
