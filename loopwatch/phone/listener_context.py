"""What every part of the listener works with: the host, the person's settings and the ledger."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from loopwatch.base.errors import LoopwatchError, NoSuchRun
from loopwatch.client.run_client import RunClient
from loopwatch.config.user_settings import PhoneSettings
from loopwatch.core.state.run import Run
from loopwatch.phone.alert import PhoneAlert
from loopwatch.phone.phone_host import PhoneHost
from loopwatch.phone.phone_ledger import Ledger


@dataclass
class ListenerContext:
    host: PhoneHost
    phone: PhoneSettings
    machine: str
    ledger: Ledger
    write: Callable[[bytes], None]
    _saved: bytes = b""

    def save(self) -> None:
        content = msgspec.json.encode(self.ledger)
        if content != self._saved:
            self.write(content)
            self._saved = content

    def alert_now(self, run_id: str) -> PhoneAlert | None:
        """It is read afresh, since the listener's own view of a run may be a moment behind."""
        try:
            return self.host.compose_alert(run_id, self.machine, self.phone.approve)
        except NoSuchRun:
            return None

    def run_now(self, run_id: str) -> Run | None:
        try:
            return RunClient(self.host, self.host.read_run(run_id)).run
        except LoopwatchError:
            return None
