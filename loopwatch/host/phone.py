"""Composes a phone's alerts, and delivers its answers with the variables of the runs that they are for."""

import contextlib
import time

import psutil

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import mask
from loopwatch.core.model.request_traits import has_trait
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.states import folder_of, open_run
from loopwatch.host.values import PhoneRequest
from loopwatch.store.folder import home
from loopwatch.store.run_secrets import secrets_of
from loopwatch.supervisor.notify import deliveries
from loopwatch.views.alerts import Alert
from loopwatch.views.phone_alert import PhoneAlert, phone_alert


class _KeptVariables:
    """One listener answers for runs that were started in many shells. No value is ever written to disk."""

    def __init__(self) -> None:
        self.by_run: dict[str, dict[str, str]] = {}


def compose_alert(run: str, machine: str, may_approve: bool) -> PhoneAlert | None:
    local_run = open_run(run)
    secrets = secrets_of(local_run.folder, local_run.run)
    return phone_alert(
        local_run.run,
        time.time(),
        machine,
        lambda text: mask(text, secrets),
        may_approve=may_approve,
    )


def keep_variables(caller: Caller, run: str) -> None:
    local_run = open_run(run)
    if local_run.run.pid is None or local_run.run.status not in ("running", "blocked"):
        return
    with contextlib.suppress(psutil.Error):
        supervisor = psutil.Process(local_run.run.pid)
        is_its_own = str(local_run.folder.path) in supervisor.cmdline()  # A pid is handed out again.
        if is_its_own and (variables := supervisor.environ()):
            caller.kept(_KeptVariables).by_run[run] = variables


def send_unattended(caller: Caller, request: PhoneRequest) -> None:
    if not has_trait(request.command, "from_phone"):
        raise BadInput(f"{type(request.command).__name__} cannot be sent from a phone.")
    local_run = open_run(request.run)
    local_run.who = caller.who
    local_run.variables = caller.kept(_KeptVariables).by_run.get(request.run)
    local_run.send(request.command, request.escalation, request.request_id)


def note_delivery(run: str, title: str, failure: str | None) -> None:
    alert = Alert("escalation", title, "", wake=True, quiet_hours=False)
    if failure:
        deliveries.record(folder_of(run), alert, "the phone", "failed", failure)
    else:
        deliveries.record(folder_of(run), alert, "the phone", "sent")


def check_phone_set_up() -> list[str]:
    from loopwatch.host.phone_check import ways_in

    refuse_inside_lap(home())
    return ways_in()
