"""The laps of a person's Claude Code session, whose hooks say when a turn begins and when the agent stops.

While a turn is open, whatever changes in the tree is the agent's work. Between turns it is the person's, and
the run lets go of the tree, so that an idle session holds up no other. Claude Code calls no hook when the
person presses Esc or when it is killed, so its transcript and its process are watched for those.
"""

import os
import time
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents.foreign_processes import still_there
from loopwatch.agents.lenient_json import child, children, moment, parse, text
from loopwatch.agents.lines import changed_at, tail
from loopwatch.attach.external_laps import TICK_SECONDS, ExternalLaps
from loopwatch.attach.lap_listener import Session
from loopwatch.core.model import events
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.sources import TurnEnding
from loopwatch.core.prompt import build_feedback
from loopwatch.core.rules import external, questions, steps, turns
from loopwatch.core.state.parts import Turn
from loopwatch.core.state.run import Lap
from loopwatch.process.locks import is_locked
from loopwatch.store.folder import make_private, write_private
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.lost_work import has_new_losses

_IDLE_SECONDS = 0.2
_LOOK_SECONDS = 1.0  # Between two looks at the session's process, and at the tree.
_UNSEEN_SESSION_SECONDS = 2 * 3600  # Where its process is not known, this much silence counts as closed.
# Claude Code writes its transcript in batches, so the last reply may follow the Stop event.
_TRANSCRIPT_QUIET_SECONDS, _TRANSCRIPT_WAIT_SECONDS = 0.3, 2.0
_ESCAPE_NOTE = "[Request interrupted by user"


class HookLaps(ExternalLaps):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._next_look_at = 0.0
        self._transcript_read_at: float | None = None  # The time of its last change, as of our last look.

    @property
    def _loop(self) -> ExternalLoop:
        assert self.run.external.loop
        return self.run.external.loop

    def next_step(self, now: float) -> external.AnyStep:
        return turns.next_step(self.run, now)

    def recover(self) -> None:
        if self.run.external.turn:
            self.context.tree_may_be_edited = False

    def carry_out(self, step: external.AnyStep) -> bool:
        turn = self.run.external.turn
        match step:
            case external.FollowLap() if turn:
                self._follow(turn)
            case external.AwaitCaller():
                self._send_back()
            case external.AwaitPrompt():
                self._await_prompt()
            case steps.EndRun() if lap := self.run.running_lap:
                self._close(lap, "escape", "")
                return False
            case steps.RemeasureBaseline():
                self.context.hold_tree()
                return False
            case _:
                return False
        return True

    def _follow(self, turn: Turn) -> None:
        self.context.tree_may_be_edited = False
        ending = turn.ending
        if ending is None and self._is_time_to_look():
            ending = self._look(turn)
        if ending and self.run.running_lap is None and (self._tree_has_changed() or self._has_lost_work()):
            self._begin_lap(turn.began_at, turn.prompt)
        lap = self.run.running_lap
        if ending and lap:
            self._close(lap, ending, turn.last_message)
        elif ending:
            self.context.record(events.TurnEnded(time.time()))
        else:
            if lap:
                self._name_the_session()
                self.listen(lap)
            time.sleep(TICK_SECONDS)

    def _look(self, turn: Turn) -> TurnEnding | None:
        """Finds an ending that no hook reports, and a turn's first change, so that the screen shows it."""
        if self._session_is_gone():
            return "close"
        if self._loop.transcript is None:
            return None
        transcript = Path(self._loop.transcript)
        written_at = changed_at(transcript)
        if written_at == self._transcript_read_at:
            return None
        self._transcript_read_at = written_at
        if _ends_in_escape(transcript, since=turn.prompted_at):
            return "escape"
        if self.run.running_lap is None:
            started = time.monotonic()
            self._begin_lap_if_changed(turn)
            # A large tree takes long to scan, and is given a tenth of our time at most.
            self._next_look_at += 10 * (time.monotonic() - started)
        return None

    def _is_time_to_look(self) -> bool:
        if time.monotonic() < self._next_look_at:
            return False
        self._next_look_at = time.monotonic() + _LOOK_SECONDS
        return True

    def _begin_lap_if_changed(self, turn: Turn) -> None:
        if self._tree_has_changed():
            self._begin_lap(turn.began_at, turn.prompt)

    def _tree_has_changed(self) -> bool:
        snapshots = self.context.snapshots
        changes = snapshots.changes(self.run.trees.latest, snapshots.take())
        return any(not self.run.settings.is_note(change.path) for change in changes)

    def _has_lost_work(self) -> bool:
        return has_new_losses(self.context, self.run.trees.latest)

    def _begin_lap(self, at: float, prompt: str) -> None:
        attempt = len(self.run.laps) + 1
        files = self.context.folder.lap(attempt)
        make_private(files.path)
        write_private(files.prompt, prompt.encode(errors="replace"))
        session = self._loop.session or ""
        self.context.record(events.LapStarted(at, attempt, self.run.trees.latest, session=session))

    def _send_back(self) -> None:
        if is_locked(self.context.folder.caller_lock):
            self._begin_lap(time.time(), build_feedback(self.run))
        else:
            self.context.record(events.TurnEnded(time.time()))  # The hook was cancelled, or timed out.

    def _close(self, lap: Lap, ending: TurnEnding, last_message: str) -> None:
        seconds = max(0.0, time.time() - lap.started_at)
        self._await_transcript()
        self._name_the_session()
        result = self.result_of(lap)
        result = replace(result, last_message=last_message or result.last_message, claimed=False)
        if ending == "stop":
            # To stop is to say that the work is finished, unless the agent only has a question.
            only_asks = self._is_a_question(result.last_message) and not self._tree_has_changed()
            result = replace(result, claimed=not only_asks, block=None, crash=None, error=None)
        cut: events.Cut | None = "person" if ending in ("escape", "close") else None
        self.context.record(events.LapEnded(time.time(), seconds, result, cut=cut))

    def _is_a_question(self, message: str) -> bool:
        promise = self.run.settings.agent.promise
        return bool(questions.in_a_block(message, promise) or questions.asked_in_prose(message))

    def _name_the_session(self) -> None:
        loop = self._loop
        if not self.sessions and loop.transcript and os.path.isfile(loop.transcript):
            born = self.run.created.at
            path = Path(loop.transcript)
            self.sessions = [Session("claude", None, born, headless=False, name=loop.session, path=path)]

    def _await_transcript(self) -> None:
        if self._loop.transcript is None or not os.path.isfile(self._loop.transcript):
            return
        deadline = time.monotonic() + _TRANSCRIPT_WAIT_SECONDS
        seen = None
        while time.monotonic() < deadline and seen != (seen := changed_at(Path(self._loop.transcript))):
            time.sleep(_TRANSCRIPT_QUIET_SECONDS)

    def _await_prompt(self) -> None:
        context = self.context
        context.release_tree()
        if self.run.external.session_closed or (self._is_time_to_look() and self._session_is_gone()):
            context.record(events.Stopped(time.time()))
        else:
            context.idle(_IDLE_SECONDS)

    def _session_is_gone(self) -> bool:
        loop = self._loop
        if loop.process:
            return still_there(loop.process, anywhere=True) is None
        written_at = changed_at(Path(loop.transcript)) if loop.transcript else None
        return time.time() - max(self.run.updated_at, written_at or 0) > _UNSEEN_SESSION_SECONDS


def _ends_in_escape(transcript: Path, since: float) -> bool:
    """Tells whether the conversation's last message is Claude Code's note that the person broke in."""
    for line in reversed(tail(transcript).splitlines()):
        row = parse(line)
        if row is None or row.get("type") not in ("user", "assistant") or row.get("isSidechain") is True:
            continue
        texts = [text(block, "text") for block in children(child(row, "message"), "content")]
        is_note = row["type"] == "user" and any(piece.startswith(_ESCAPE_NOTE) for piece in texts)
        return is_note and (moment(text(row, "timestamp")) or 0) >= since
    return False
