"""Delivers one alert to every notifier at once, logs what became of each, and exits within a set time."""

import contextlib
import functools
import html
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from loopwatch.store.folder import RunFolder
from loopwatch.supervisor.notify import bell, deliveries
from loopwatch.supervisor.notify.dispatch import NO_APPRISE, Notification
from loopwatch.views.alerts import Alert

TIMEOUT_SECONDS = 30.0

SendResult = tuple[deliveries.Result, str]

# A command may hold a token, and any user can read a process's arguments.
_SHELL = ["/bin/sh", "-c", 'eval "unset LOOPWATCH_NOTIFY; $LOOPWATCH_NOTIFY"']
_APPLESCRIPT = (
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv){sound}\nend run"
)


def deliver(notification: Notification, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
    folder = RunFolder(Path(notification.run_folder))
    pending = _errands(notification, timeout_seconds)

    def attempt(name: str, errand: Callable[[], SendResult]) -> None:
        try:
            outcome = errand()
        except Exception as error:  # Its message could repeat a secret.
            outcome = "failed", type(error).__name__
        if pending.pop(name, None):
            deliveries.record(folder, notification.alert, name, *outcome)

    threads = [threading.Thread(target=attempt, args=errand, daemon=True) for errand in pending.items()]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout_seconds * 1.2  # A command's own timeout comes first.
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    for name in list(pending):
        if pending.pop(name, None):
            deliveries.record(folder, notification.alert, name, "failed", "it did not answer in time")


def _errands(notification: Notification, timeout_seconds: float) -> dict[str, Callable[[], SendResult]]:
    errands: dict[str, Callable[[], SendResult]] = {}
    if bell.TERMINAL_VARIABLE in os.environ:
        errands["the terminal"] = functools.partial(_terminal, notification.alert)
    if notification.desktop:
        errands["the desktop"] = functools.partial(
            _desktop, notification.desktop, notification.alert, timeout_seconds
        )
    for place, command in enumerate(notification.notify.commands, 1):
        errands[f"command {place}"] = functools.partial(_command, command, notification, timeout_seconds)
    for place, url in enumerate(notification.notify.urls, 1):
        errands[f"URL {place}"] = functools.partial(_url, url, notification.alert)
    return errands


def _terminal(alert: Alert) -> SendResult:
    why_not = bell.ring(os.environ, f"loopwatch · {alert.title}", bell=alert.wake)
    return ("skipped", why_not) if why_not else ("sent", "")


def _desktop(program: str, alert: Alert, timeout_seconds: float) -> SendResult:
    outcome = _run(_desktop_argv(program, alert), {}, "/", b"", timeout_seconds)
    if outcome[0] == "sent" and Path(program).name == "osascript":
        return "unconfirmed", "macOS does not say whether it showed it"
    return outcome


def _desktop_argv(program: str, alert: Alert) -> list[str]:
    if Path(program).name == "osascript":
        script = _APPLESCRIPT.format(sound=' sound name "default"' if alert.wake else "")
        return [program, "-e", script, alert.title, alert.message]
    manner = ["--urgency=normal"] if alert.wake else ["--urgency=low", "--hint=boolean:suppress-sound:true"]
    # The body is read as markup, after its backslash escapes are.
    body = html.escape(alert.message, quote=False).replace("\\", "\\\\")
    return [program, "--app-name=loopwatch", *manner, "--", alert.title, body]


def _command(command: str, notification: Notification, timeout_seconds: float) -> SendResult:
    if notification.alert.quiet_hours:
        return "skipped", "quiet hours"
    cwd = notification.cwd if os.path.isdir(notification.cwd) else "/"
    return _run(_SHELL, {"LOOPWATCH_NOTIFY": command}, cwd, notification.payload, timeout_seconds)


def _run(argv: list[str], env: dict[str, str], cwd: str, stdin: bytes, timeout_seconds: float) -> SendResult:
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | env,
        cwd=cwd,
        start_new_session=True,
    ) as process:
        try:
            process.communicate(stdin, timeout_seconds)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return "failed", f"it was ended after {timeout_seconds:g} seconds"
    if process.returncode == 0:
        return "sent", ""
    if process.returncode == 127:
        return "failed", "exit 127, its program is missing"
    return "failed", f"exit {process.returncode}"


def _url(url: str, alert: Alert) -> SendResult:
    try:
        from loopwatch.supervisor.notify import urls
    except ImportError:
        return "failed", NO_APPRISE
    target = url if alert.wake else urls.silenced(url)
    if target is None:
        return "skipped", "this service cannot be asked to stay silent"
    why_not = urls.send(target, alert)
    return ("failed", why_not) if why_not else ("sent", "")


if __name__ == "__main__":
    deliver(msgspec.json.decode(sys.stdin.buffer.read(), type=Notification))
    os._exit(0)  # A thread may still sit on a socket.
