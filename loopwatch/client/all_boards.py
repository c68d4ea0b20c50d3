"""The runs of every host in one list, those that need a person first. Each host has a `Board` of its own."""

import threading
import time
from collections.abc import Sequence

from loopwatch.base.errors import LoopwatchError
from loopwatch.client.board import Board
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.host.values import Changes
from loopwatch.views.absence import Absence
from loopwatch.views.run_text import urgency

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
