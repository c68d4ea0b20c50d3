"""`loopwatch next`: ends the lap that a person's own loop has run, and waits to learn if another is due."""

import json
import os
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from loopwatch.attach import loop_details, loop_finder
from loopwatch.attach.start_watching import only_loop
from loopwatch.base.errors import BadInput, Refused
from loopwatch.core.model import commands
from loopwatch.core.model.events import Escalated
from loopwatch.core.model.external_loop import ExternalLoop, log_in_tree
from loopwatch.core.state.run import ACTIVE, ENDED
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import POLL_SECONDS, LocalRun, refuse_inside_lap
from loopwatch.host.loops import Loops, load_loops
from loopwatch.host.run_index import beginnings
from loopwatch.host.start import await_baseline, start
from loopwatch.host.states import hand_out
from loopwatch.host.values import LoopChoice, NextProgress, RunState
from loopwatch.process.locks import try_lock
from loopwatch.store.folder import home
from loopwatch.store.journal import JournalReader
from loopwatch.views.event_lines import Line, lines_for

_MOST_RESTARTS = 3
NO_GOAL = "There is no goal to build a prompt from. Give one, or write it in PROMPT.md, before the first lap."


class NextCall:
    """Carries out one call of `loopwatch next`. It goes on with this folder's run, or begins one."""

    def __init__(self, file: Path | None, flags: Mapping[str, Any], *, needs_goal: bool) -> None:
        refuse_inside_lap(home())
        self._caller = loop_details.describe_caller(loop_finder.caller())
        earlier = _unfinished(Path.cwd(), flags.get("name"), self._caller)
        if earlier and flags and flags != json.loads(earlier.run.created.origin.flags):
            raise BadInput(
                f"Run {earlier.run.id} is unfinished here, and began with other flags. Call `loopwatch next` "
                f"with none to go on with it, or end it with `loopwatch stop {earlier.run.id}`."
            )
        self.local_run = earlier or _begin(file, flags, self._caller, needs_goal)
        self._first = earlier is None
        if needs_goal and not self.local_run.run.settings.goal:
            raise BadInput(NO_GOAL)
        self.local_run.refuse_inside_external_lap()

    def unprinted_prompt(self) -> str | None:
        """Returns the running lap's prompt, once.

        So `next --prompt` can follow a `next`, or stand in its place.
        """
        run = self.local_run.run
        if run.last is None or run.last.result or run.external.lap_over or run.status in ENDED:
            return None
        files = self.local_run.folder.lap(run.last.attempt)
        try:
            (files.path / "prompt-printed").touch(0o600, exist_ok=False)
        except FileExistsError:
            return None
        return files.prompt.read_text(errors="replace")

    def ask(self, *, wait: bool) -> Generator[list[Line], None, bool]:
        """Yields what happens, every moment or so, and returns whether another lap is due.

        With `wait`, an escalation is waited out.
        """
        local_run = self.local_run
        reader = JournalReader(self.local_run.folder)
        if not self._first:
            reader.read()
        laps = 0 if self._first else len(reader.run.laps)  # Before the lock, which lets another begin.
        with self._present():
            if self._first:
                yield from self._await_baseline()
            else:
                self._knock(laps)
            if (yield from self._await_lap(reader, laps, wait=wait)):
                return True
        local_run.settle()
        if local_run.run.status in ENDED:
            local_run.folder.told.touch(0o600)
        return False

    def _await_baseline(self) -> Iterator[list[Line]]:
        await_baseline([self.local_run], 1)
        while self.local_run.run.baseline is None and self.local_run.run.status == "running":
            yield []
            await_baseline([self.local_run], 1)

    def _await_lap(
        self, reader: JournalReader, laps: int, *, wait: bool
    ) -> Generator[list[Line], None, bool]:
        """Returns whether a lap has begun after the first `laps`, before the run came to rest."""
        restarts = 0
        while True:
            self.local_run.refresh()
            yield _news(reader, waiting=wait)
            run = self.local_run.run
            if len(run.laps) > laps and run.laps[-1].result is None and run.status in ACTIVE:
                return True
            has_crashed = run.status == "interrupted" and not run.bug
            may_go_on = run.status in ACTIVE or (wait and run.status == "waiting")
            if has_crashed and restarts < _MOST_RESTARTS:
                restarts += 1
                self._knock(laps)
            elif not may_go_on:
                return False
            time.sleep(POLL_SECONDS if run.status == "running" else 5 * POLL_SECONDS)

    def _knock(self, attempt: int) -> None:
        try:
            if self.local_run.run.status not in ENDED:
                self.local_run.send(commands.NextLap(self._caller, attempt))
        except Refused:
            self.local_run.refresh()
            if self.local_run.run.status not in ENDED:
                raise

    @contextmanager
    def _present(self) -> Iterator[None]:
        """The supervisor starts a lap only while this lock is held."""
        lock = try_lock(self.local_run.folder.caller_lock)
        if lock is None:
            raise BadInput(
                f"Another `loopwatch next` is waiting on run {self.local_run.run.id}. Run one loop here."
            )
        try:
            yield
        finally:
            os.close(lock)


def _news(reader: JournalReader, *, waiting: bool) -> list[Line]:
    lines: list[Line] = []
    for entry in reader.new_lines():
        event = reader.take(entry)
        lines += lines_for(reader.run, event)
        if waiting and isinstance(event, Escalated):
            advice = f"Give it from another terminal: loopwatch attach {reader.run.id}"
            lines.append([(f"Waiting for your answer. {advice}", "dim")])
    return lines


def _unfinished(tree: Path, name: str | None, caller: ExternalLoop) -> LocalRun | None:
    """A run that ended behind its loop's back still has to tell that loop so."""
    for folder, created in beginnings():
        if (created.source, created.tree) == ("next", str(tree)) and name in (None, created.settings.name):
            local_run = LocalRun(folder)
            same_loop = (
                local_run.run.external.loop is not None
                and local_run.run.external.loop.process == caller.process
            )
            untold = same_loop and not folder.told.exists()
            return local_run if local_run.run.status not in ENDED or untold else None
    return None


def _begin(file: Path | None, flags: Mapping[str, Any], caller: ExternalLoop, needs_goal: bool) -> LocalRun:
    tree = Path.cwd()
    loop = only_loop(load_loops(tree, file, flags, ours=False))
    if not loop.settings.goal and (tree / "PROMPT.md").is_file():
        found = only_loop(load_loops(tree, file, {**flags, "prompt": "PROMPT.md"}, ours=False))
        loop = replace(loop, settings=found.settings)
    if needs_goal and not loop.settings.goal:
        raise BadInput(NO_GOAL)
    if loop.settings.worktree:
        raise BadInput(
            "Your loop runs in this folder, so it cannot have a worktree. Make one, and run it there."
        )
    settings = msgspec.structs.replace(loop.settings, fallback=(), log=log_in_tree(caller, str(tree)))
    return start(Loops([replace(loop, settings=settings)]), "next", external_loop=caller)[0]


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


def begin_next(caller: Caller, choice: LoopChoice, needs_goal: bool) -> RunState:
    begun = NextCall(choice.path, choice.flags, needs_goal=needs_goal)
    caller.kept(_NextInHand).call = begun
    return hand_out(caller, begun.local_run)


def take_prompt(caller: Caller) -> str | None:
    return caller.kept(_NextInHand).begun().unprinted_prompt()


def await_next(caller: Caller, wait_for_answer: bool) -> NextProgress:
    in_hand = caller.kept(_NextInHand)
    in_hand.steps = in_hand.steps or in_hand.begun().ask(wait=wait_for_answer)
    try:
        return NextProgress(next(in_hand.steps), None)
    except StopIteration as end:
        return NextProgress([], end.value)
