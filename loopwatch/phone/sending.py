"""Empties the ledger's outbox, in order, and waits longer after each failure."""

import contextlib
import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.phone import ledger
from loopwatch.phone.desk import Desk
from loopwatch.phone.ledger import Grant, Outgoing
from loopwatch.phone.ntfy import CodedButton, Ntfy, NtfyAccess, NtfyFailed

_NEVER_TAKEN = (400, 413)  # The server would say the same to it next time, and it would hold up the rest.


class Patience:
    """Says when to try the server again. The public one allows a request every five seconds."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._failures, self._until = 0, 0.0

    def note(self, failure: NtfyFailed) -> None:
        self._failures += 1
        longest = 60 if failure.is_denial or failure.status == 429 else 15
        self._until = time.monotonic() + min(2 ** min(self._failures - 1, 6), longest)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._until - time.monotonic())


class Sender:
    def __init__(self, desk: Desk, ntfy: Ntfy) -> None:
        self._desk, self._ntfy = desk, ntfy
        # A message that is tried again keeps its codes, since the first try may have reached the phone.
        self._coded: tuple[Outgoing, list[CodedButton]] | None = None
        self._noted: dict[str, str | None] = {}

    def send_all(self, access: NtfyAccess) -> None:
        outbox = self._desk.ledger.outbox
        while outbox:
            try:
                self._send(access, outbox[0])
            except NtfyFailed as failure:
                if failure.status not in _NEVER_TAKEN:
                    raise
                self._note(outbox[0], str(failure))
            else:
                self._note(outbox[0], None)
            del outbox[0]
            self._desk.save()

    def note_failure(self, failure: NtfyFailed) -> None:
        for message in self._desk.ledger.outbox:
            self._note(message, str(failure))

    def _send(self, access: NtfyAccess, message: Outgoing) -> None:
        if message.kind == "clear":
            if access.can_replace:
                self._ntfy.clear(message.sequence)
            return
        if self._coded is None or self._coded[0] is not message:
            self._coded = (message, self._give_codes(message))
        self._desk.save()
        buttons = self._coded[1]
        self._ntfy.publish(access, message.sequence, message.title, message.body, message.loudness, buttons)

    def _give_codes(self, message: Outgoing) -> list[CodedButton]:
        alert, coded = message.about, []
        if alert is None:
            return []
        for button in message.buttons:
            code = ledger.new_code()
            grant = Grant(alert.run, alert.occasion, alert.escalation, button.label, button.command)
            self._desk.ledger.grant(ledger.hashed(code), grant)
            coded.append(CodedButton(button.label, code))
        return coded

    def _note(self, message: Outgoing, failure: str | None) -> None:
        """A failure that repeats is noted once."""
        if message.kind != "alert" or message.about is None:
            return
        if failure is None or self._noted.get(message.sequence) != failure:
            self._noted[message.sequence] = failure
            with contextlib.suppress(LoopwatchError):  # The run may have been removed.
                self._desk.host.note_delivery(message.about.run, message.title, failure)
