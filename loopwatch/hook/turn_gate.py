"""`loopwatch hook`: tells a session's run of each event, and waits for what to answer.

A prompt waits until the run has a baseline and an open turn. A stop waits until the supervisor has either
ended the turn or begun another lap, whose prompt is what the agent is sent back with. The supervisor begins
that lap only while the stop's hook holds the caller's lock, so a hook that was cancelled leaves no lap open.
"""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client import deadline
from loopwatch.core.model import commands
from loopwatch.core.model.events import RequestRefused
from loopwatch.core.model.settings import SETTINGS_FILE
from loopwatch.core.prompt import build_briefing
from loopwatch.core.rules import turns
from loopwatch.core.state.run import ENDED, Run
from loopwatch.hook import claude_events, session_runs, session_text
from loopwatch.hook.claude_events import HookAnswer, HookEvent
from loopwatch.host.local_run import POLL_SECONDS, LocalRun
from loopwatch.process.locks import try_lock
from loopwatch.process.tree import inside_lap
from loopwatch.store.folder import home
from loopwatch.supervisor.link import deliver
from loopwatch.views import run_text

_MOST_TRIES = 3


def answer_in_time(event: HookEvent) -> HookAnswer:
    """It ends before Claude Code gives up, so that the person is told why."""
    seconds = claude_events.TIMEOUT_SECONDS[claude_events.STOP] - 60
    return deadline.in_time(seconds, lambda: answer(event))


def answer(event: HookEvent) -> HookAnswer:
    if inside_lap(home()) or os.environ.get("LOOPWATCH_VISIT"):
        return HookAnswer()  # This session is a lap of another run, or a chat with its agent.
    local = session_runs.latest_run(event.session)
    match event.name:
        case claude_events.PROMPT:
            return _at_prompt(event, local)
        case claude_events.STOP if not event.awaits_helpers:
            return _with_warning_if_moved(_at_stop(event, local), event, local)
        case claude_events.MOVE if local:
            return _at_move(event, local)
        case claude_events.FAILURE if local and local.run.agent_has_the_tree:
            _send(local, commands.EndTurn("failure", event.last_message))
        case claude_events.SESSION_END if local:
            _at_close(local)
    return HookAnswer()


def _at_prompt(event: HookEvent, local: LocalRun | None) -> HookAnswer:
    if local and session_runs.has_had_a_turn(local.run):
        _await_gate(local)
        if event.is_a_wake_up and _goes_on_when_woken(local):
            loop = session_runs.describe_session(event)
            prompt = local.run.external.last_prompt
            _send(local, commands.BeginTurn(loop, prompt, woken=True))
            return HookAnswer()
        _ungated_mark(local).touch(0o600)
        is_spent = _has_ended(local.run) or session_runs.is_outdated(local, event)
        if not is_spent and _open_turn(local, event):
            _ungated_mark(local).unlink(missing_ok=True)
            return HookAnswer(session_text.settings_kept(local.run) if local.settings_edited() else "")
    if local:
        session_runs.retire(local)
    local = session_runs.begin_run(event)
    _await_baseline(local)
    if not _open_turn(local, event):
        raise LoopwatchError(run_text.headline(local.run, time.time()))
    return HookAnswer(session_text.at_the_start(local.run), briefing=build_briefing(local.run))


def _goes_on_when_woken(local: LocalRun) -> bool:
    """No new baseline may excuse what a background command did, even once the goal was confirmed."""
    run = local.run
    if _ungated_mark(local).exists():
        return False
    if run.status != "done":
        return not _has_ended(run)
    changes = local.snapshots.changes(run.trees.latest, local.tree_now())
    return not run.archived and any(not run.settings.is_note(change.path) for change in changes)


def _at_move(event: HookEvent, local: LocalRun) -> HookAnswer:
    """The agent has gone to another tree in mid-turn. The turn goes on there, from a baseline of its own."""
    tree = session_runs.other_worktree(event, Path(local.run.tree))
    if tree is None:
        return HookAnswer()
    prompt = local.run.external.last_prompt
    if local.run.agent_has_the_tree:
        _send(local, commands.EndTurn("escape"))
        _wait_until(local, lambda run: run.external.turn is None)
    if not session_runs.project_folder(event).is_relative_to(tree):
        return HookAnswer()  # It has no settings, as the stop will say.
    session_runs.retire(local)
    begun = _at_prompt(dataclasses.replace(event, prompt=prompt), None)
    return HookAnswer(begun.for_person)


def _with_warning_if_moved(answer: HookAnswer, event: HookEvent, local: LocalRun | None) -> HookAnswer:
    tree = local and session_runs.other_worktree(event, Path(local.run.tree))
    if not tree:
        return answer
    warning = session_text.not_measured(
        tree, has_settings=session_runs.project_folder(event).is_relative_to(tree)
    )
    return replace(answer, for_person=f"{warning}\n{answer.for_person}".strip())


def _ungated_mark(local: LocalRun) -> Path:
    """It is left by a prompt that could open no turn. What changes after that may be another session's."""
    return local.folder.path / "ungated"


def _await_baseline(local: LocalRun) -> None:
    _wait_until(local, lambda run: run.baseline is not None)
    if local.run.baseline is None:
        why = run_text.headline(local.run, time.time())
        session_runs.retire(local)
        raise BadInput(why)


def _open_turn(local: LocalRun, event: HookEvent) -> bool:
    """Returns False if the run ended first, as a gate that was still measuring the last turn may make it."""
    for _ in range(_MOST_TRIES):
        _send(local, commands.BeginTurn(session_runs.describe_session(event), event.prompt))
        _await_gate(local)
        if _has_ended(local.run):
            return False
        if local.run.agent_has_the_tree:
            return True
    raise LoopwatchError(run_text.headline(local.run, time.time()))


def _await_gate(local: LocalRun) -> None:
    """The agent must not change files while the turn before, or a person's recheck, is being measured."""
    _wait_until(local, _is_ready_for_a_prompt)


def _wait_until(local: LocalRun, condition: Callable[[Run], bool]) -> None:
    """It also returns when the run comes to rest."""
    while local.run.status == "running" and not condition(local.run):
        time.sleep(POLL_SECONDS)
        local.refresh()


def _is_ready_for_a_prompt(run: Run) -> bool:
    turn = run.external.turn
    if turn is None:
        return turns.is_between_turns(run)
    return run.agent_has_the_tree and turn.ending is None


def _at_stop(event: HookEvent, local: LocalRun | None) -> HookAnswer:
    if local is None:
        if ((folder := session_runs.project_folder(event)) / SETTINGS_FILE).exists():
            session_runs.load_for_session(folder)  # If the settings are why there is no run, this says so.
        return HookAnswer()
    if not session_runs.has_had_a_turn(local.run):
        session_runs.retire(local)
        raise LoopwatchError(
            "The hook was cancelled before the baseline had been measured. If it timed out, raise its "
            '"timeout" in the Claude settings.'
        )
    if _has_ended(local.run):
        return HookAnswer()
    if local.run.external.turn is None and _ungated_mark(local).exists():
        return HookAnswer()  # Its prompt has said why.
    lock = try_lock(local.folder.caller_lock)
    if lock is None:
        return HookAnswer()  # The hook is installed twice, and the other one answers.
    try:
        return _await_verdict(event, local)
    finally:
        os.close(lock)


def _await_verdict(event: HookEvent, local: LocalRun) -> HookAnswer:
    run = local.run
    # The lap that this stop ends. A turn that has none yet gets it if a file has changed.
    attempt = len(run.laps) if run.laps_of_turn else len(run.laps) + 1
    for _ in range(_MOST_TRIES):
        _send(local, commands.EndTurn("stop", event.last_message))
        _wait_until(local, lambda run: run.external.turn is None or len(run.laps) > attempt)
        run = local.run
        if len(run.laps) > attempt and run.running_lap:
            feedback = local.folder.lap(run.running_lap.attempt).prompt.read_bytes().decode()
            return HookAnswer(session_text.sent_back(run), send_back=feedback)
        if run.status != "interrupted" or run.bug:
            break
    return _letting_go(run, attempt)


def _letting_go(run: Run, attempt: int) -> HookAnswer:
    if len(run.laps) < attempt and run.external.turn is None:
        return HookAnswer()  # The turn changed nothing.
    if run.status == "interrupted" or len(run.laps) < attempt or run.laps[-1].measurement is None:
        raise LoopwatchError(run_text.headline(run, time.time()))
    return HookAnswer(session_text.let_go(run, time.time()))


def _at_close(local: LocalRun) -> None:
    """Claude Code is waiting to exit, so a last turn is gated after this has returned."""
    if local.run.status in ENDED or (local.run.status == "waiting" and local.run.laps):
        return
    if local.run.external.turn or local.run.laps:
        _send(local, commands.EndTurn("close"))
    else:
        session_runs.retire(local)


def _send(local: LocalRun, command: commands.Command) -> None:
    """This goes around `LocalRun.send`, which refuses whatever the session starts during a turn."""
    reply = deliver(local.folder, command, session_runs.WHO)
    local.refresh()
    if isinstance(reply, RequestRefused) and not _has_ended(local.run):
        raise BadInput(reply.why)


def _has_ended(run: Run) -> bool:
    return run.status in ENDED or run.pending.stop
