"""Keeps the list of runs up to date from the changes that hosts report.

Each host has a `Board` of its own. `AllBoards` joins them, with the runs that need a person first.
"""

import dataclasses
import threading
import time
from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.host.values import Changes, RunState, RunValue
from loopwatch.views.run_lists import Absence
from loopwatch.views.run_text import urgency


class Board:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.revision = 0
        self.series = ""
        self.absence: Absence | None = None  # While there is one, the runs are as they were last known.
        self.heard_at: float | None = None
        self._changed_since_kept = True
        self.clients: list[RunClient] = []  # Those that need a person come first.
        self.damaged: list[str] = []
        self._by_id: dict[str, RunClient] = {}

    @classmethod
    def read(cls, host: Host, in_view: str | None = None) -> "Board":
        board = cls(host)
        board.take(host.read_changes(in_view=in_view))
        return board

    @classmethod
    def read_or_recall(cls, host: Host, in_view: str | None = None) -> "Board":
        """A host that cannot be reached is given as it was last known, if it ever was."""
        try:
            board = cls.read(host, in_view)
        except Unreachable as trouble:
            if (last_known := host.last_known_runs()) is None:
                raise
            board = cls(host)
            board.recall(last_known)
            board.lose(trouble)
        return board

    def get(self, run_id: str) -> RunClient | None:
        return self._by_id.get(run_id)

    def take(self, changes: Changes) -> None:
        gone = set(changes.gone)
        if changes.series != self.series:  # A new connection gives every run that there is.
            gone |= self._by_id.keys() - {state.id for state in changes.runs}
        self.revision = changes.revision
        self.series = changes.series
        self.damaged = changes.damaged
        self.absence = None
        self.heard_at = time.time()
        self._update(changes.runs, gone)

    def lose(self, error: Exception) -> None:
        name = self.host.name or "This machine"
        if isinstance(error, Unreachable):
            self.absence = Absence(name, error.why, error.remedy, self.heard_at)
        else:
            self.absence = Absence(name, str(error).rstrip("."), "", self.heard_at)

    def recall(self, last_known: tuple[list[RunState], float] | None) -> None:
        """Shows what was kept of the host, unless it has been heard from meanwhile."""
        if last_known and self.heard_at is None:
            states, self.heard_at = last_known
            self._update(states, set())
            self._changed_since_kept = False
            if self.absence:
                self.absence = dataclasses.replace(self.absence, heard_at=self.heard_at)

    def remember(self) -> None:
        """Keeps the runs for when the host cannot be reached. Any thread may call it."""
        if self.host.name is None or self.heard_at is None:
            return
        states = None
        if self._changed_since_kept:
            self._changed_since_kept = False
            states = [
                replace(client.state, value=RunValue(client.run), load=None, notes_version="")
                for client in self.clients
            ]
        self.host.keep_runs(states, self.heard_at)

    def _update(self, states: list[RunState], gone: set[str]) -> None:
        for run_id in gone:
            self._by_id.pop(run_id, None)
        for state in states:
            if client := self._by_id.get(state.id):
                client.take(state)
            elif state.value:
                self._by_id[state.id] = RunClient(self.host, state)
        if states or gone:
            self.clients = sorted(self._by_id.values(), key=lambda client: urgency(client.run))
            self._changed_since_kept = True


LIST_SECONDS = 6.0  # A list waits this long for the hosts, all together.


class AllBoards:
    def __init__(self, first: Board) -> None:
        self.host = first.host  # New loops are started there.
        self.boards = {first.host.name: first}
        self.clients: list[RunClient] = list(first.clients)

    @classmethod
    def read(cls, host: Host, others: Sequence[Host]) -> "AllBoards":
        """Reads every host once. One that is late is given as it was last known."""
        deadline = time.monotonic() + LIST_SECONDS
        outcomes: dict[Host, Changes | LoopwatchError] = {}

        def read_other(other: Host) -> None:
            try:
                outcomes[other] = other.read_changes()
            except LoopwatchError as error:
                outcomes[other] = error

        threads = [threading.Thread(target=read_other, args=(other,), daemon=True) for other in others]
        for thread in threads:
            thread.start()
        first = Board.read_or_recall(host)
        first.remember()
        all_boards = cls(first)
        for other, thread in zip(others, threads, strict=True):
            thread.join(max(0.0, deadline - time.monotonic()))
            board = all_boards.add(other)
            outcome = outcomes.get(other) or _late(other)
            if isinstance(outcome, Changes):
                board.take(outcome)
                board.remember()
            else:
                board.recall(other.last_known_runs())
                board.lose(outcome)
        all_boards.sort()
        return all_boards

    def add(self, host: Host) -> Board:
        board = self.boards[host.name] = Board(host)
        board.absence = Absence(host.name or "", None)
        return board

    def sort(self) -> None:
        """Call it after a board has changed."""
        clients = [client for board in self.boards.values() for client in board.clients]
        self.clients = sorted(clients, key=lambda client: urgency(client.run))

    def get(self, address: str) -> RunClient | None:
        board, run_id = self.locate(address)
        return board.get(run_id)

    def locate(self, address: str) -> tuple[Board, str]:
        """An address is `HOST:ID`. An id alone is that of a run on the first host."""
        name, _, run_id = address.rpartition(":")
        return self.boards.get(name) or self.boards[self.host.name], run_id

    def board_of(self, client: RunClient) -> Board:
        return self.boards[client.host.name]

    def absence_of(self, client: RunClient) -> Absence | None:
        return self.board_of(client).absence

    @property
    def absences(self) -> list[Absence]:
        return [board.absence for board in self.boards.values() if board.absence]

    @property
    def damaged(self) -> list[str]:
        return [
            f"On {name}: {message}" if name else message
            for name, board in self.boards.items()
            for message in board.damaged
        ]


def _late(host: Host) -> Unreachable:
    why = f"it did not answer in {LIST_SECONDS:.0f} seconds"
    return Unreachable(host.name or "", why, f"`loopwatch --host {host.name} list` waits longer.")
