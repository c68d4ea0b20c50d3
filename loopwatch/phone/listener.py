"""The one process of a home folder that talks to the phone.

    the host's runs ──thread──▶ ┐                ┌─▶ answers: taps and typed text become requests
                                ├─▶ main thread ─┼─▶ news: alerts are posted, held and cleared
    the ntfy stream ──thread──▶ ┘                └─▶ sending, silence: to the server

Only the main thread touches the ledger. A supervisor starts a listener, and so does any command that finds it
dead. It leaves when no run is at work or can be answered, and nothing is left to send.
"""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Iterable

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.boards import Board
from loopwatch.config.user_settings import PhoneSettings, load_user_settings
from loopwatch.core.state.run import ENDED, UNDER_WAY, Run
from loopwatch.host.values import LONGEST_WAIT_SECONDS
from loopwatch.phone import news, taps
from loopwatch.phone.listener_context import ListenerContext, PhoneHost
from loopwatch.phone.listener_files import PhoneFiles
from loopwatch.phone.ntfy import Ntfy, NtfyAccess, NtfyEvent, NtfyFailed, machine_name
from loopwatch.phone.phone_ledger import Outgoing, hashed, read_ledger
from loopwatch.phone.sending import RetryDelay, Sender
from loopwatch.phone.setting_up import TRIAL_SEQUENCE

_TICK_SECONDS = 1.0
_OVERLAP_SECONDS = 120  # The stream is read again from a little before where it was left.
_GIVE_UP_SECONDS = 3600  # With no run left, what cannot be sent by then waits for the next listener.
_MOST_WAITING_EVENTS = 100


def listen(lock: int) -> None:
    """Gives up the lock before it returns."""
    files = PhoneFiles()
    files.note_listener()
    try:
        phone = load_user_settings().phone
    except BadInput as error:
        _log(str(error))
        return  # A listener is still wanted, and the first command after the file is mended starts one.
    if phone is None:
        files.wanted.unlink(missing_ok=True)
        return
    listener = Listener(files, phone)
    try:
        listener.work()
    finally:
        listener.close()
    os.close(lock)
    # A supervisor that wanted a listener during the last look found the lock held, and counts on this one.
    files.revive_listener()


def runs_for_the_phone(runs: Iterable[Run]) -> list[Run]:
    """A person who prompts an agent by hand is at the machine, and each turn would cost several messages."""
    return [run for run in runs if not run.source.takes_turns]


class Listener:
    def __init__(self, files: PhoneFiles, phone: PhoneSettings) -> None:
        self._files, self._ntfy = files, Ntfy(phone, self._secrets)
        self._host = PhoneHost()
        ledger = read_ledger(files.read_ledger(), hashed(phone.url), time.time())
        self._context = ListenerContext(
            host=self._host, phone=phone, machine=machine_name(), ledger=ledger, write=files.write_ledger
        )
        self._sender = Sender(self._context, self._ntfy)
        self._retry_delay = RetryDelay()
        self._access: NtfyAccess | None = None
        self._board = Board.read(self._host)
        self._events: queue.Queue[NtfyEvent] = queue.Queue(_MOST_WAITING_EVENTS)
        self._woken = threading.Event()
        self._closed = threading.Event()
        self._follower = threading.Thread(target=self._follow_runs, daemon=True)
        self._needed_at = time.monotonic()
        self._last_trouble = ""

    def work(self) -> None:
        self._follower.start()
        while self._files.lock.exists() and self._settings_hold():
            if not self._follower.is_alive():
                raise SystemExit(1)  # Its traceback is in the log. The next command starts another.
            self._woken.clear()
            try:
                self._step()
                if self._may_leave():
                    return
            except (LoopwatchError, OSError) as error:  # A full disk, or a run that cannot be read just now.
                self._complain(str(error))
            self._woken.wait(_TICK_SECONDS)

    def close(self) -> None:
        self._closed.set()
        self._host.close()

    @property
    def _runs(self) -> list[Run]:
        return runs_for_the_phone(client.run for client in self._board.clients)

    def _secrets(self) -> set[str]:
        told = self._context.ledger.told
        return self._host.secrets_of([run for run in self._runs if run.id in told or run.status not in ENDED])

    def _step(self) -> None:
        while not self._events.empty():
            self._take(self._events.get())
        taps.run_errands(self._context, time.time())
        runs = self._runs
        news.catch_up(self._context, runs, time.time())
        self._context.save()
        if self._retry_delay.seconds_left:
            return
        try:
            access = self._access or self._connect()
            self._sender.send_all(access)
            news.keep_pushed_back(self._context, self._ntfy, access, runs, time.time())
        except NtfyFailed as failure:
            self._retry_delay.note(failure)
            self._sender.note_failure(failure)
            self._complain(f"Nothing could be sent: {failure}.")
        else:
            self._retry_delay.reset()
        self._context.save()

    def _take(self, event: NtfyEvent) -> None:
        ledger = self._context.ledger
        if event.event == "open":
            self._retry_delay.reset()
        elif event.event == "keepalive":
            # Only this says that nothing earlier is still to come.
            if event.time - (ledger.read_until or 0) > 5 * _OVERLAP_SECONDS:
                ledger.read_until = event.time
        elif event.event != "message":
            return
        elif hashed(event.message.strip()) == self._files.open_trial():
            title = f"loopwatch on {self._context.machine}: it works"
            ledger.post(
                Outgoing(TRIAL_SEQUENCE, title, "Your tap arrived. You can answer from here.", "normal")
            )
            self._context.save()
            self._files.end_trial()
        else:
            taps.hear(self._context, event, self._runs, time.time())

    def _connect(self) -> NtfyAccess:
        access = self._ntfy.find_access()
        ledger = self._context.ledger
        if ledger.read_until is None:
            ledger.read_until = access.server_time
        if ledger.typed_from is None:
            ledger.typed_from = access.server_time
        self._access = access
        threading.Thread(target=self._follow_stream, args=(access,), daemon=True).start()
        return access

    def _follow_stream(self, access: NtfyAccess) -> None:
        retry_delay = RetryDelay()
        while not self._closed.wait(retry_delay.seconds_left):
            began = time.monotonic()
            failure = NtfyFailed("the server closed the connection")
            since = max(1, (self._context.ledger.read_until or 0) - _OVERLAP_SECONDS)
            try:
                for event in self._ntfy.stream(access, since):
                    self._events.put(event)
                    self._woken.set()
            except NtfyFailed as error:
                failure = error
            if time.monotonic() - began > 5:
                retry_delay.reset()
            retry_delay.note(failure)

    def _follow_runs(self) -> None:
        supervisors: dict[str, int | None] = {}
        while not self._closed.is_set():
            for run in self._runs:
                if run.status in UNDER_WAY and supervisors.get(run.id) != run.pid:
                    supervisors[run.id] = run.pid
                    with contextlib.suppress(LoopwatchError):
                        self._host.keep_variables(run.id)
            try:
                changes = self._host.read_changes(self._board.revision, LONGEST_WAIT_SECONDS)
            except (LoopwatchError, OSError) as error:
                self._complain(str(error))
                self._closed.wait(LONGEST_WAIT_SECONDS)
                continue
            self._board.take(changes)
            if changes.gone or any(state.value for state in changes.runs):
                self._woken.set()

    def _settings_hold(self) -> bool:
        """With another topic or token, this listener gives way to a new one."""
        old = self._context.phone
        try:
            new = load_user_settings().phone
        except BadInput:
            return True  # It may be half edited.
        if new and (new.url, new.token) == (old.url, old.token):
            self._context.phone = new
            return True
        if self._access:
            with contextlib.suppress(NtfyFailed):
                news.keep_pushed_back(self._context, self._ntfy, self._access, [], time.time())
                self._context.save()
        return False

    def _may_leave(self) -> bool:
        if self._is_needed(self._runs):
            self._needed_at = time.monotonic()
            return False
        ledger = self._context.ledger
        has_unsent = bool(ledger.outbox) or ledger.silence_alert_at is not None
        if has_unsent and time.monotonic() - self._needed_at < _GIVE_UP_SECONDS:
            return False
        # Whoever wants a listener from here on leaves that file again, so one more look misses nothing.
        self._files.wanted.unlink(missing_ok=True)
        with contextlib.closing(PhoneHost()) as fresh:
            runs = runs_for_the_phone(client.run for client in Board.read(fresh).clients)
        if self._is_needed(runs) or self._has_news(runs):
            self._files.summon_listener()
            return False
        ledger.typed_from = None
        self._context.save()
        return True

    def _has_news(self, runs: list[Run]) -> bool:
        before = list(self._context.ledger.outbox)
        news.catch_up(self._context, runs, time.time())
        return self._context.ledger.outbox != before or self._is_needed(runs)

    def _is_needed(self, runs: list[Run]) -> bool:
        ledger = self._context.ledger
        if any(run.status not in (*ENDED, "queued") for run in runs):
            return True
        return bool(
            ledger.errands or self._files.open_trial() or any(told.held for told in ledger.told.values())
        )

    def _complain(self, trouble: str) -> None:
        if trouble != self._last_trouble:
            self._last_trouble = trouble
            _log(trouble)


def _log(text: str) -> None:
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)
