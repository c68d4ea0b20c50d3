"""One run, as a front end holds it: the state that its host last sent, and the way to ask for more."""

import os
import time
from collections.abc import Sequence
from functools import partial

from loopwatch.client.host import Host
from loopwatch.core.model.commands import Command
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import Run
from loopwatch.host.values import LONGEST_WAIT_SECONDS, RunState

POLL_SECONDS = 0.05


def new_request_id() -> str:
    """Makes a request's id.

    It starts with the time, since a supervisor takes requests in the order of their ids.
    """
    return f"{time.time_ns()}-{os.urandom(4).hex()}"


class RunClient:
    run: Run  # It is replaced as a whole, and never changed.

    def __init__(self, host: Host, state: RunState) -> None:
        self.host = host
        self.id = state.id
        self.take(state)

    @classmethod
    def find(cls, host: Host, name: str | None) -> "RunClient":
        return cls(host, host.find_run(name))

    def take(self, state: RunState) -> None:
        self.state = state
        if state.value:
            self.run = state.value.run

    @property
    def progress(self) -> Progress | None:
        """It is that of the lap or the check in hand, if there is one."""
        return self.state.progress

    def refresh(self) -> None:
        self.take(self.host.read_run(self.id, self.state.version))

    def request(self, command: Command, escalation: int | None = None) -> partial[None]:
        """Gives a call that can be made any number of times, and is applied once."""
        return partial(self.host.send_request, self.id, new_request_id(), command, escalation)

    def send(self, command: Command, escalation: int | None = None) -> None:
        self.request(command, escalation)()

    def settle(self) -> None:
        """Waits until a stop, a rewind or an archive that was granted has been carried out."""
        self.refresh()
        while self.state.settling:
            time.sleep(POLL_SECONDS)
            self.refresh()

    def graph_members(self) -> list["RunClient"]:
        """Gives every run of its graph, upstream first, or just itself."""
        states = self.host.read_graph(self.id)
        return [self if state.id == self.id else RunClient(self.host, state) for state in states]


def wait_for_rest(clients: Sequence[RunClient], only: RunClient | None, seconds: float) -> bool:
    """Waits until nothing can move without a person, or `only` rests. Gives False if the time runs out."""
    deadline = time.monotonic() + seconds
    ids = [client.id for client in clients]
    while True:
        wait = max(0.0, min(deadline - time.monotonic(), LONGEST_WAIT_SECONDS))
        rested = clients[0].host.await_rest(ids, only.id if only else None, wait)
        if rested or time.monotonic() >= deadline:
            for client in clients:
                client.refresh()
            return rested
