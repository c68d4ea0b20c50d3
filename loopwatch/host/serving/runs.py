"""Finds runs, reads where they stand, and delivers requests to them."""

import contextlib

from loopwatch.base.errors import BadInput
from loopwatch.client.calls import LONGEST_WAIT_SECONDS
from loopwatch.client.calls import runs as calls
from loopwatch.client.calls.runs import RunState
from loopwatch.client.errors import Refused
from loopwatch.core.model import commands
from loopwatch.host import run_index
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.local_run import wait_for_rest
from loopwatch.host.states import OpenRuns, hand_out, open_run, state_of

# These carry settings, processes or runs that only the host can vouch for, so it makes them itself.
_MADE_BY_THE_HOST = (commands.Reload, commands.FromTheLoop, commands.TakeOver, commands.Release)


@serves
def find_run(host: LocalHost, call: calls.FindRun) -> RunState:
    return hand_out(host, run_index.find_run(call.name))


@serves
def read_run(host: LocalHost, call: calls.ReadRun) -> RunState:
    with host.kept(OpenRuns).borrow(call.run) as local_run:
        settling = local_run.refresh_while_settling()
        return state_of(local_run, call.known_version, settling=settling)


@serves
def read_graph(host: LocalHost, call: calls.ReadGraph) -> list[RunState]:
    with host.kept(OpenRuns).borrow(call.run) as local_run:
        return [state_of(member) for member in local_run.graph_members()]


@serves
def list_run_names(host: LocalHost, call: calls.ListRunNames) -> list[str]:
    words = [
        word for folder, created in run_index.beginnings() for word in (created.settings.name, folder.id)
    ]
    return list(dict.fromkeys(words))


@serves
def await_rest(host: LocalHost, call: calls.AwaitRest) -> bool:
    with contextlib.ExitStack() as borrowed:
        local_runs = {name: borrowed.enter_context(host.kept(OpenRuns).borrow(name)) for name in call.runs}
        seconds = min(call.wait_seconds, LONGEST_WAIT_SECONDS)
        return wait_for_rest(list(local_runs.values()), local_runs.get(call.only or ""), seconds)


@serves
def send_request(host: LocalHost, call: calls.SendRequest) -> None:
    from loopwatch.host.changes import current_run

    if isinstance(call.command, _MADE_BY_THE_HOST):
        raise BadInput(f"{type(call.command).__name__} cannot be sent as it is. It has a call of its own.")
    with current_run(host, call.run) as local_run:
        local_run.who = host.who
        local_run.send(call.command, call.escalation, call.request_id)


@serves
def release_run(host: LocalHost, call: calls.ReleaseRun) -> bool:
    return open_run(call.run).release()


@serves
def preview_reload(host: LocalHost, call: calls.PreviewReload) -> list[str]:
    from loopwatch.host.reloading import reloaded

    return list(reloaded(open_run(call.run)).weaker)


@serves
def apply_reload(host: LocalHost, call: calls.ApplyReload) -> None:
    from loopwatch.host.reloading import reloaded

    local_run = open_run(call.run)
    command = reloaded(local_run)
    if unseen := [sentence for sentence in command.weaker if sentence not in call.agreed_weaker]:
        raise Refused(
            f"The settings have been edited again, and {unseen[0]}. Reload once more to see it all."
        )
    local_run.who = host.who
    local_run.send(command, None, call.request_id)
