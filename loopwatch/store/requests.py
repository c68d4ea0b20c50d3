"""The files by which a front end and a supervisor talk: requests one way, a lap's progress the other."""

import os
from pathlib import Path

import msgspec

from loopwatch.core.model.commands import Request
from loopwatch.core.model.usage import Progress
from loopwatch.store.folder import RunFolder, write_private


def post(folder: RunFolder, request: Request) -> None:
    write_private(folder.requests / f"{request.id}.json", msgspec.json.encode(request), sync=True)


def withdraw(folder: RunFolder, request: Request) -> None:
    (folder.requests / f"{request.id}.json").unlink(missing_ok=True)


def pending(folder: RunFolder) -> list[Request]:
    """Returns the unanswered requests, oldest first: an id starts with its time."""
    found = []
    for name in sorted(os.listdir(folder.requests)):
        if name.endswith(".json") and not name.startswith("."):
            path = folder.requests / name
            try:
                found.append(msgspec.json.decode(path.read_bytes(), type=Request))
            except FileNotFoundError:
                continue  # Withdrawn.
            except (msgspec.DecodeError, UnicodeDecodeError):
                path.replace(path.with_suffix(".unreadable"))
    return found


def _progress_file(folder: RunFolder, worker: int | None) -> Path:
    return folder.progress if worker is None else folder.progress.with_name(f"progress-{worker}.json")


def write_progress(folder: RunFolder, progress: Progress, worker: int | None = None) -> None:
    write_private(_progress_file(folder, worker), msgspec.json.encode(progress))


def read_progress(folder: RunFolder, worker: int | None = None) -> Progress | None:
    try:
        return msgspec.json.decode(_progress_file(folder, worker).read_bytes(), type=Progress)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
