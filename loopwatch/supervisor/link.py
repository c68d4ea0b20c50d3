"""How to reach a run's supervisor from outside: start one, and get its answer to a request."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model.commands import Command, Request
from loopwatch.core.model.events import Event, RequestGranted, RequestRefused
from loopwatch.process.locks import try_lock
from loopwatch.store import journal, requests
from loopwatch.store.folder import RunFolder
from loopwatch.supervisor.notify.bell import terminal_env

ANSWER_SECONDS = 120
_MOST_STARTS = 3


def spawn(folder: RunFolder, *locks: int, variables: Mapping[str, str] | None = None) -> None:
    """Starts a supervisor, and hands it the run's lock and, at a first start, the tree's.

    So neither is ever seen free.
    """
    with open(os.open(folder.supervisor_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)) as log:
        subprocess.run(
            [sys.executable, "-m", "loopwatch.supervisor", str(folder.path), *map(str, locks)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=Path(__file__).parents[2],  # Never the work tree, whose modules could stand in for ours.
            env={**(variables or os.environ), **terminal_env()},
            pass_fds=locks,
            start_new_session=True,
            check=False,
        )


def deliver(
    folder: RunFolder,
    command: Command,
    who: str,
    escalation: int | None = None,
    request_id: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> RequestGranted | RequestRefused:
    """A request whose id the journal has answered already gets that answer again, and changes nothing.

    A supervisor that has to be started gets `variables`, or else those of this process.
    """
    if request_id is not None and not re.fullmatch(r"\w[\w-]{7,79}", request_id, re.ASCII):
        raise BadInput("A request's id must be 8 to 80 letters, digits and dashes.")
    request = Request(request_id or f"{time.time_ns()}-{os.urandom(4).hex()}", who, command, escalation)
    search = journal.JournalSearch(folder, request.id)
    if earlier := _answer_among(search.new_events(), request):
        return earlier
    try:
        requests.post(folder, request)
        return _await_answer(folder, search, request, variables)
    except OSError as error:
        raise LoopwatchError(
            f"Cannot write to {folder.path}: {error.strerror}. Nothing was changed."
        ) from None
    finally:
        if os.access(folder.requests, os.W_OK):
            requests.withdraw(folder, request)


def _answer_among(events: list[Event], request: Request) -> RequestGranted | RequestRefused | None:
    for event in events:
        if isinstance(event, RequestGranted | RequestRefused) and event.request.id == request.id:
            if type(event.request.command) is not type(request.command):
                raise BadInput("That id was already used for another request. Nothing was changed.")
            return event
    return None


def _await_answer(
    folder: RunFolder, search: journal.JournalSearch, request: Request, variables: Mapping[str, str] | None
) -> RequestGranted | RequestRefused:
    deadline = time.monotonic() + ANSWER_SECONDS
    starts = 0
    while time.monotonic() < deadline:
        # The lock first: with it in hand, an answer that is not in the journal is not on its way.
        lock = try_lock(folder.lock)
        try:
            if answer := _answer_among(search.new_events(), request):
                return answer
            if lock is not None:
                if (starts := starts + 1) > _MOST_STARTS:
                    break
                spawn(folder, lock, variables=variables)
        finally:
            if lock is not None:
                os.close(lock)
        time.sleep(0.02)
    raise LoopwatchError(
        f"The supervisor did not answer, and nothing was changed. See {folder.supervisor_log}."
    )
