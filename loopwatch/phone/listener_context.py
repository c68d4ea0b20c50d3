"""What every part of the listener works with: the host, the person's settings and the ledger.

What the listener sends to this machine's runs is recorded as from the phone.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import psutil

from loopwatch.base.errors import BadInput, LoopwatchError, NoSuchRun
from loopwatch.base.secrets import mask
from loopwatch.client import deadline
from loopwatch.client.local import LocalHost
from loopwatch.client.run_client import RunClient
from loopwatch.config.user_settings import PhoneSettings
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.state.run import UNDER_WAY, Run
from loopwatch.host.states import folder_of, open_run
from loopwatch.phone.alert import PhoneAlert, phone_alert
from loopwatch.phone.phone_ledger import Ledger, PhoneRequest
from loopwatch.store.folder import home, run_folder
from loopwatch.store.run_secrets import RunSecrets
from loopwatch.supervisor.notify import deliveries
from loopwatch.views.alerts import Alert

_SEND_SECONDS = 900


class PhoneHost(LocalHost):
    def __init__(self) -> None:
        super().__init__(who="phone")
        # One listener answers for runs that were started in many shells. No value is ever written to disk.
        self._variables_by_run: dict[str, dict[str, str]] = {}
        self._secrets_by_run: dict[str, RunSecrets] = {}

    def secrets_of(self, runs: list[Run]) -> set[str]:
        values: set[str] = set()
        for run in runs:
            if run.id not in self._secrets_by_run:
                self._secrets_by_run[run.id] = RunSecrets(run_folder(home(), run.id))
            self._secrets_by_run[run.id].learn(run)
            values |= self._secrets_by_run[run.id].values
        return values

    def compose_alert(self, run: str, machine: str, may_approve: bool) -> PhoneAlert | None:
        local_run = open_run(run)
        secrets = self.secrets_of([local_run.run])
        return phone_alert(
            local_run.run, time.time(), machine, lambda text: mask(text, secrets), may_approve=may_approve
        )

    def keep_variables(self, run: str) -> None:
        """Keeps in memory the variables that a run is working with, for `send_unattended`."""
        local_run = open_run(run)
        if local_run.run.pid is None or local_run.run.status not in UNDER_WAY:
            return
        with contextlib.suppress(psutil.Error):
            supervisor = psutil.Process(local_run.run.pid)
            is_its_own = str(local_run.folder.path) in supervisor.cmdline()  # A pid is handed out again.
            if is_its_own and (variables := supervisor.environ()):
                self._variables_by_run[run] = variables

    def send_unattended(self, request: PhoneRequest) -> None:
        """Sends a request from no shell. A run that it sets going gets the variables kept for it."""
        if not has_trait(request.command, "from_phone"):
            raise BadInput(f"{type(request.command).__name__} cannot be sent from a phone.")
        local_run = open_run(request.run)
        local_run.who = self.caller.who
        local_run.variables = self._variables_by_run.get(request.run)
        deadline.in_time(
            _SEND_SECONDS, lambda: local_run.send(request.command, request.escalation, request.request_id)
        )

    def note_delivery(self, run: str, title: str, failure: str | None) -> None:
        """Adds to the run's record of notifications, which `why` and the report draw on."""
        alert = Alert("escalation", title, "", wake=True, quiet_hours=False)
        if failure:
            deliveries.record(folder_of(run), alert, "the phone", "failed", failure)
        else:
            deliveries.record(folder_of(run), alert, "the phone", "sent")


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
