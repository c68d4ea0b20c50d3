"""Records what became of each notification.

A notifier is named by its place, never by its text or its output.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Literal

import msgspec

from loopwatch.core.model.record import Record
from loopwatch.store.folder import RunFolder
from loopwatch.views.alerts import Alert

# unconfirmed: the notifier took it, but would say the same if it had dropped it.
Result = Literal["sent", "unconfirmed", "skipped", "failed"]


class Delivery(Record, frozen=True):
    at: float
    title: str
    to: str
    result: Result
    why: str = ""


def log_path(folder: RunFolder) -> Path:
    return folder.path / "notifications.jsonl"


def record(folder: RunFolder, alert: Alert, to: str, result: Result, why: str = "") -> None:
    line = (
        msgspec.json.encode(Delivery(at=time.time(), title=alert.title, to=to, result=result, why=why))
        + b"\n"
    )
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    with contextlib.suppress(OSError), open(os.open(log_path(folder), flags, 0o600), "wb") as file:
        file.write(line)


def deliveries(folder: RunFolder) -> list[Delivery]:
    found = []
    with contextlib.suppress(OSError):
        for line in log_path(folder).read_bytes().splitlines():
            with contextlib.suppress(msgspec.DecodeError):
                found.append(msgspec.json.decode(line, type=Delivery))
    return found


def failing(folder: RunFolder) -> list[Delivery]:
    """Returns the notifiers whose last try failed."""
    last = {delivery.to: delivery for delivery in deliveries(folder) if delivery.result != "skipped"}
    return [delivery for delivery in last.values() if delivery.result == "failed"]
