"""Empties the ledger's outbox, in order, and waits longer after each failure."""

import contextlib
import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.phone import phone_ledger
from loopwatch.phone.alert import MOST_BUTTONS
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.ntfy import CodedButton, Ntfy, NtfyAccess, NtfyFailed
from loopwatch.phone.phone_ledger import Grant, Outgoing

_NEVER_TAKEN = (400, 413)  # The server would say the same to it next time, and it would hold up the rest.
# Its app has one set of buttons for all notifications, and those are the newest one's.
_ON_AN_IPHONE = "On an iPhone, open the ntfy app to answer any notification but the newest."


class RetryDelay:
    """Says when to try the server again. The public one allows a request every five seconds."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._until = 0.0

    def note(self, failure: NtfyFailed) -> None:
        self._failures += 1
        longest = 60 if failure.is_denial or failure.status == 429 else 15
        self._until = time.monotonic() + min(2 ** min(self._failures - 1, 6), longest)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._until - time.monotonic())


class Sender:
    def __init__(self, context: ListenerContext, ntfy: Ntfy) -> None:
        self._context = context
        self._ntfy = ntfy
        # A message that is tried again keeps its codes, since the first try may have reached the phone.
        self._coded: tuple[Outgoing, list[CodedButton]] | None = None
        self._noted: dict[str, str | None] = {}

    def send_all(self, access: NtfyAccess) -> None:
        outbox = self._context.ledger.outbox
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
            self._context.save()

    def note_failure(self, failure: NtfyFailed) -> None:
        for message in self._context.ledger.outbox:
            self._note(message, str(failure))

    def _send(self, access: NtfyAccess, message: Outgoing) -> None:
        shown_as = self._context.ledger.shown_as
        before = shown_as.get(message.sequence, [message.sequence])
        now = [] if message.kind == "clear" else self._publish(access, message, message.own_id or before[0])
        for message_id in before:
            if access.can_replace and message_id not in now:
                self._ntfy.clear(message_id)
        if message.buttons and now != [message.sequence]:
            shown_as[message.sequence] = now
        else:
            shown_as.pop(message.sequence, None)

    def _publish(self, access: NtfyAccess, message: Outgoing, message_id: str) -> list[str]:
        """Gives the ids that it used. Buttons that do not fit go first, so that the alert ends up on top."""
        if self._coded is None or self._coded[0] is not message:
            self._coded = (message, self._give_codes(message))
        self._context.save()
        buttons = self._coded[1]
        body = message.body
        ids = [message_id]
        for start in reversed(range(MOST_BUTTONS, len(buttons), MOST_BUTTONS)):
            more = buttons[start : start + MOST_BUTTONS]
            ids.append(f"{message_id[:60]}-{start}")
            labels = "\n".join(button.label for button in more)
            self._ntfy.publish(access, ids[-1], f"{message.title}: more answers", labels, "silent", more)
        if buttons and (len(ids) > 1 or self._others_wait(message)):
            body += f"\n\n{_ON_AN_IPHONE}"
        self._ntfy.publish(access, message_id, message.title, body, message.loudness, buttons[:MOST_BUTTONS])
        return ids

    def _others_wait(self, message: Outgoing) -> bool:
        own_run = message.about.run if message.about else None
        return any(told.showing and run != own_run for run, told in self._context.ledger.told.items())

    def _give_codes(self, message: Outgoing) -> list[CodedButton]:
        alert = message.about
        coded = []
        if alert is None:
            return []
        for button in message.buttons:
            code = phone_ledger.new_code()
            grant = Grant(alert.run, alert.occasion, alert.escalation, button.label, button.command)
            self._context.ledger.grant(phone_ledger.hashed(code), grant)
            coded.append(CodedButton(button.label, code))
        return coded

    def _note(self, message: Outgoing, failure: str | None) -> None:
        """A failure that repeats is noted once."""
        if message.kind != "alert" or message.about is None:
            return
        if failure is None or self._noted.get(message.sequence) != failure:
            self._noted[message.sequence] = failure
            with contextlib.suppress(LoopwatchError):  # The run may have been removed.
                self._context.host.note_delivery(message.about.run, message.title, failure)
