"""Every run of a host, kept up to date from the changes that it reports."""

from loopwatch.client.calls.watching import Changes, ReadChanges
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.views.urgency import urgency


class Board:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.revision = 0
        self.clients: list[RunClient] = []  # Those that need a person come first.
        self.damaged: list[str] = []
        self._by_id: dict[str, RunClient] = {}

    @classmethod
    def read(cls, host: Host, in_view: str | None = None) -> "Board":
        board = cls(host)
        board.take(host.ask(ReadChanges(in_view=in_view)))
        return board

    def get(self, run_id: str) -> RunClient | None:
        return self._by_id.get(run_id)

    def take(self, changes: Changes) -> None:
        self.revision, self.damaged = changes.revision, changes.damaged
        for run_id in changes.gone:
            self._by_id.pop(run_id, None)
        for state in changes.runs:
            if client := self._by_id.get(state.id):
                client.take(state)
            else:
                self._by_id[state.id] = RunClient(self.host, state)
        if changes.runs or changes.gone:
            self.clients = sorted(self._by_id.values(), key=lambda client: urgency(client.run))
