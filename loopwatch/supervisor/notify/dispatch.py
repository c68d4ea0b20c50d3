"""Hands an alert to a sender: a detached process, so that no notifier can hold a loop."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopwatch.base.secrets import mask
from loopwatch.config.user_settings import phone_may_be_set_up
from loopwatch.core.model import events
from loopwatch.core.model.events import Event
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Notify, Settings
from loopwatch.core.rules import budget
from loopwatch.core.state.run import Run
from loopwatch.process import system
from loopwatch.store.folder import RunFolder
from loopwatch.store.phone_folder import PhoneFolder
from loopwatch.store.run_secrets import secrets_of
from loopwatch.supervisor.notify import deliveries
from loopwatch.supervisor.notify.bell import TERMINAL_VARIABLE
from loopwatch.views.alerts import Alert, alert_for

# Sees to it that a listener is there while a run may need the phone. The listener does all the rest.

# The start of each lap is among them, so that a listener which was killed is soon replaced.
_OCCASIONS = (
    events.SupervisorStarted,
    events.SupervisorLost,
    events.LapStarted,
    events.WaitStarted,
    events.Escalated,
    events.Confirmed,
)


def summon_listener(folder: RunFolder, run: Run, event: events.Event) -> None:
    if isinstance(event, _OCCASIONS) and not run.source.takes_turns and phone_may_be_set_up():
        with contextlib.suppress(OSError):  # The loop must go on, even on a full disk.
            PhoneFolder(folder.home).summon_listener()


NO_APPRISE = "URLs need Apprise: install loopwatch with its extra, as loopwatch[notify]"

_senders: list[subprocess.Popen[bytes]] = []


class Notification(Record, frozen=True):
    """Holds all that a sender needs. It holds secrets, so it travels on stdin."""

    alert: Alert
    payload: bytes  # The JSON that a command reads.
    notify: Notify
    desktop: str | None  # The program.
    run_folder: str
    cwd: str


def announce(folder: RunFolder, run: Run, event: Event, env: Mapping[str, str]) -> None:
    """Call it after each event is applied. It returns at once, and a failure is only logged.

    The bell rings only if `env` has what `notify_terminal.terminal_env()` gave the starting command.
    """
    _senders[:] = [sender for sender in _senders if sender.poll() is None]
    summon_listener(folder, run, event)
    alert = alert_for(run, event)
    if alert is None:
        return
    notify = run.settings.notify
    desktop = _desktop_program(env) if notify.desktop else None
    if not (desktop or notify.commands or notify.urls or TERMINAL_VARIABLE in env):
        return
    secrets = secrets_of(folder, run)
    alert = replace(alert, title=mask(alert.title, secrets), message=mask(alert.message, secrets))
    try:
        payload = _payload(run, alert, event.at)
        _dispatch(
            Notification(
                alert=alert,
                payload=payload,
                notify=notify,
                desktop=desktop,
                run_folder=str(folder.path),
                cwd=run.created.origin.folder,
            ),
            env,
        )
    except (OSError, ValueError) as error:
        deliveries.record(
            folder, alert, "every notifier", "failed", f"could not start ({type(error).__name__})"
        )


def trial_notification(
    notify: Notify, log: RunFolder, cwd: Path, env: Mapping[str, str], now: float
) -> Notification:
    """Makes a test alert. A command gets the fields of a real one, with null for all that concerns a run."""
    alert = Alert("test", "loopwatch: test alert", "Alerts reach you here.", wake=True, quiet_hours=False)
    fields: dict[str, object] = dict.fromkeys(("id", "name", "status", "reason", "blocked"))
    fields |= {"event": alert.kind, "title": alert.title, "message": alert.message, "wake": alert.wake}
    fields |= {"at": now, "tree": str(cwd), "spent": dict.fromkeys(("laps", "seconds", "cost", "tokens"))}
    desktop = _desktop_program(env) if notify.desktop else None
    return Notification(
        alert=alert,
        payload=msgspec.json.encode(fields) + b"\n",
        notify=notify,
        desktop=desktop,
        run_folder=str(log.path),
        cwd=str(cwd),
    )


def notify_warnings(settings: Settings) -> list[str]:
    """Says at the start what is sure to go wrong. No URL is repeated, as they hold secrets."""
    return _of_commands(settings.notify.commands) + _of_urls(settings.notify.urls)


def _of_commands(commands: tuple[str, ...]) -> list[str]:
    if any(word.startswith("./") for command in commands for word in command.split()[:2]):
        return [
            "A notify script is in the work tree: the agent can edit it, and it runs outside any sandbox."
        ]
    return []


def _of_urls(urls: tuple[str, ...]) -> list[str]:
    if urls and importlib.util.find_spec("apprise") is None:
        return [f"No notification will reach a URL. {NO_APPRISE}."]
    if not urls:
        return []
    # In a process of its own: Apprise is large, and whoever asks may live for long.
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(
            _python("urls"), input=msgspec.json.encode(urls), capture_output=True, timeout=20, cwd="/"
        )
        return asked.stdout.decode().splitlines()
    return []


def _python(module: str) -> list[str]:
    # With -P, no file in the current folder can stand in for a module.
    return [sys.executable, "-P", "-m", f"loopwatch.supervisor.notify.{module}"]


def _desktop_program(env: Mapping[str, str]) -> str | None:
    name = system.desktop_notifier(dict(env))
    return shutil.which(name, path=env.get("PATH", os.defpath)) if name else None


def _payload(run: Run, alert: Alert, at: float) -> bytes:
    """This is a public format: add fields, and never rename or remove one."""
    spent = budget.spent_so_far(run, None)
    backoff = run.blocked_by
    fields = {
        "event": alert.kind,
        "title": alert.title,
        "message": alert.message,
        "wake": alert.wake,
        "at": at,
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "reason": run.reason,
        "tree": run.tree,
        "blocked": backoff
        and {"cause": backoff.block.cause, "until": backoff.until and round(backoff.until)},
        "spent": {"laps": spent.laps, "seconds": spent.seconds, "cost": spent.cost, "tokens": spent.tokens},
    }
    return msgspec.json.encode(fields) + b"\n"


def _dispatch(notification: Notification, env: Mapping[str, str]) -> None:
    import tempfile

    # A file with no name, since a write to a pipe could block.
    with tempfile.TemporaryFile() as file:
        file.write(msgspec.json.encode(notification))
        file.seek(0)
        _senders.append(
            subprocess.Popen(
                _python("courier"),
                stdin=file,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=env,
                cwd="/",
                start_new_session=True,
            )
        )
