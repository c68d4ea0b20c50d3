"""One run of this machine, with its files and its supervisor within reach. Front ends have a `RunClient`."""

import os
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch.base.errors import BadInput, ConditionsChanged, Refused
from loopwatch.base.text import decode
from loopwatch.core.model.commands import Command, Release
from loopwatch.core.model.events import RequestRefused
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import ACTIVE, Lap
from loopwatch.process.locks import is_locked
from loopwatch.store.folder import RunFolder
from loopwatch.store.live import LiveRun
from loopwatch.store.notes import read_note

if TYPE_CHECKING:
    from loopwatch.workspace.snapshots import Snapshots

POLL_SECONDS = 0.05
INSIDE_A_LAP = "This was called from inside a lap. Only a person can act on a loop."


def refuse_inside_lap(home: Path) -> None:
    from loopwatch.process.tree import inside_lap

    if inside_lap(home):
        raise Refused(INSIDE_A_LAP)


def digest_of(content: bytes) -> str:
    import hashlib

    return hashlib.sha256(content).hexdigest()


class LocalRun(LiveRun):
    who: str | None = None  # Requests are recorded as theirs. None is the user that this process runs as.
    variables: dict[str, str] | None = None  # For a supervisor that a request starts. None: this process's.

    @cached_property
    def snapshots(self) -> "Snapshots":
        from loopwatch.workspace.snapshots import Snapshots

        if not self.folder.shadow.is_dir():
            raise BadInput(f"Run {self.run.id} has no snapshots: it has not begun, or it has been cleaned.")
        return Snapshots(self.folder.shadow, Path(self.run.tree))

    def send(self, command: Command, escalation: int | None = None, request_id: str | None = None) -> None:
        """Returns when the journal has the answer. Any thread may call it: the run is not read again."""
        from loopwatch.supervisor.link import deliver

        refuse_inside_lap(self.folder.home)
        self.refuse_inside_external_lap()
        answer = deliver(self.folder, command, self.who or _who(), escalation, request_id, self.variables)
        if isinstance(answer, RequestRefused):
            if answer.conditions_changed:
                raise ConditionsChanged(answer.why)
            raise Refused(answer.why, tree_changed=answer.tree_changed)

    def refuse_inside_external_lap(self) -> None:
        if (loop := self.run.external.loop) and loop.process:
            from loopwatch.agents.foreign_processes import inside_lap_of, started_by

            # Between two turns, it is the person who runs a command from their session.
            if self.run.agent_has_the_tree and started_by(loop.process):
                raise Refused(INSIDE_A_LAP)
            if inside_lap_of(loop.process, loop.program):
                raise Refused(INSIDE_A_LAP)

    def release(self) -> bool:
        """Start whichever loops of its graph are due, in case a kill lost the edge. True if this is one."""
        from loopwatch.supervisor.graphs import release_ready

        refuse_inside_lap(self.folder.home)
        if before := self.run.created.follows:
            if due := LocalRun(RunFolder(self.folder.path.with_name(before))).run.external.handed_over:
                self.send(Release())
            return due
        graph = self.run.created.graph
        return graph is not None and self.run.name in release_ready(self.folder, graph)

    def tree_now(self) -> str:
        return self.snapshots.take()

    def state_text(self, lap: Lap | None = None) -> str | None:
        if lap is None or lap.measurement is None:
            return read_note(Path(self.run.tree), self.run.settings.state)
        return self._kept_state(lap.attempt)

    def state_before(self, lap: Lap) -> str | None:
        return self._kept_state(lap.attempt - 1)

    def _kept_state(self, attempt: int) -> str | None:
        try:
            return decode(self.folder.lap(attempt).state.read_bytes())
        except OSError:
            return None

    def settings_edited(self) -> bool:
        if not (file := self.run.created.origin.file):
            return False
        try:
            return digest_of(Path(file).read_bytes()) != self.run.digest
        except OSError:
            return True

    @property
    def busy(self) -> bool:
        """A supervisor is at work on it, if only to finish what it was asked."""
        return self.run.status in ACTIVE or is_locked(self.folder.lock)

    def settle(self) -> None:
        """Waits until a stop, a rewind or an archive that was granted has been carried out."""
        while self.refresh_while_settling():
            time.sleep(POLL_SECONDS)

    def refresh_while_settling(self) -> bool:
        """Refreshes the run, and tells whether a supervisor was still carrying out what it had granted."""
        alive = is_locked(self.folder.lock)
        self.refresh()
        run = self.run
        changing_files = run.trees.restoring or doubts.revert_is_due(run)
        pending = run.pending.stop or changing_files or run.pending.archive or not run.needs_supervisor
        return alive and bool(pending)

    def graph_members(self) -> list["LocalRun"]:
        """Returns every run of this run's graph, upstream first, or just this run."""
        graph = self.run.created.graph
        folders = (
            [RunFolder(self.folder.path.with_name(run_id)) for run_id in graph.runs.values()] if graph else []
        )
        return [LocalRun(folder) for folder in folders if folder.journal.exists()] or [self]


def _at_work(local_runs: list[LocalRun]) -> bool:
    """A supervisor starts the next in its graph before it lets go, so two looks in a row cannot both miss."""
    return any(
        is_locked(local_run.folder.lock) and not _holds_for_a_person(local_run)
        for local_run in local_runs * 2
    )


def _holds_for_a_person(local_run: LocalRun) -> bool:
    """Tells whether the supervisor stays only to keep an attached loop held."""
    if not local_run.run.watching:
        return False
    local_run.refresh()
    return local_run.run.status == "waiting" and local_run.run.external.held


def wait_for_rest(local_runs: list[LocalRun], only: LocalRun | None, seconds: float) -> bool:
    """Until nothing can move without a person, or `only` has come to rest. False if the time runs out."""
    deadline = time.monotonic() + seconds
    while True:
        rested = not _at_work(local_runs)
        if only and not rested:
            rested = not is_locked(only.folder.lock)
            only.refresh()
            rested = rested and only.run.status not in ("queued", *ACTIVE)
        if rested or time.monotonic() >= deadline:
            for local_run in local_runs:
                local_run.refresh()
            return rested
        time.sleep(POLL_SECONDS)


def _who() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
