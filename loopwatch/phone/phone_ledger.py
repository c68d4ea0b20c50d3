"""What the listener must remember through its own death. It is saved before each thing that it permits."""

import hashlib
import re
import secrets
from typing import Literal

import msgspec
from msgspec import Struct

from loopwatch.core.model.commands import Command
from loopwatch.phone.alert import Loudness, PhoneAlert, PhoneButton

_MOST_HEARD = 1000
_MOST_GRANTS = 1000


class Grant(Struct):
    """Says what one button's code stands for."""

    run: str
    occasion: str
    escalation: int | None
    label: str
    command: Command
    used: bool = False
    replay_refused: bool = (
        False  # A second use is told so. Later ones get no word, which would cost messages.
    )


class Told(Struct):
    """Holds the last thing that the phone was told of a run."""

    occasion: str | None = None
    showing: bool = False  # Its alert is on the phone, and nothing has replaced it.
    held: bool = False  # It waits for the end of quiet hours.


class Outgoing(Struct):
    """Holds a message that has yet to reach the server. Its buttons get their codes when it is sent."""

    sequence: str
    title: str = ""
    body: str = ""
    loudness: Loudness = "silent"
    about: PhoneAlert | None = None  # What the buttons belong to.
    buttons: tuple[PhoneButton, ...] = ()
    kind: Literal["alert", "word", "clear"] = "word"
    # A message that takes another's id makes no sound on Android. One that must ring has an id of its own.
    own_id: str = ""


class PhoneRequest(Struct, frozen=True, omit_defaults=True):
    run: str
    request_id: str
    command: Command
    escalation: int | None = None


class PendingRequest(Struct):
    """A tap or a typed message that was heard, and whose outcome is not yet known."""

    request: PhoneRequest
    occasion: str | None = None  # None for a typed message, which is never stale.
    label: str = ""


class Ledger(Struct):
    address: str  # A hash of the topic's address. Under another, none of this holds.
    began_at: float
    told: dict[str, Told] = {}  # By run.
    grants: dict[str, Grant] = {}  # By the hash of the code, oldest first.
    errands: list[PendingRequest] = []
    outbox: list[Outgoing] = []
    heard: list[str] = []  # The ids of messages that were dealt with. The stream repeats some after a gap.
    read_until: int | None = None  # By the server's clock, as is the next.
    typed_from: int | None = None  # What was typed while no listener was wanted is for no run of today.
    typed_at: list[float] = []  # Within the last day.
    silence_alert_at: float | None = None  # When the server will tell the phone that this host is silent.
    silences: int = 0  # How many have been over. Each has an id of its own, so that each rings.
    shown_as: dict[str, list[str]] = {}  # The ids on the phone of a sequence that has others than its own.
    format: int = 1

    def hear(self, message_id: str) -> None:
        self.heard = [*self.heard[1 - _MOST_HEARD :], message_id]

    def grant(self, hashed_code: str, grant: Grant) -> None:
        """Stale codes are kept for a time, so that a tap on an old alert is told why it did nothing."""
        self.grants[hashed_code] = grant
        stale = [
            key for key, granted in self.grants.items() if not self.is_current(granted.run, granted.occasion)
        ]
        for key in stale[:-_MOST_GRANTS]:
            del self.grants[key]

    def is_current(self, run: str, occasion: str) -> bool:
        return run in self.told and self.told[run].occasion == occasion

    def post(self, message: Outgoing) -> None:
        """It takes the place of any that it would replace on the phone."""
        self.outbox = [posted for posted in self.outbox if posted.sequence != message.sequence]
        self.outbox.append(message)


def sequence_of(run: str, occasion: str) -> str:
    return f"{run}-{occasion}"[:64]


def alert_message(alert: PhoneAlert) -> Outgoing:
    sequence = sequence_of(alert.run, alert.occasion)
    return Outgoing(
        sequence=sequence,
        title=alert.title,
        body=alert.body,
        loudness=alert.loudness,
        about=alert,
        buttons=alert.buttons,
        kind="alert",
    )


def read_ledger(content: bytes | None, address: str, now: float) -> Ledger:
    """With a new ledger, old buttons do nothing, and every run that waits is announced again."""
    try:
        ledger = msgspec.json.decode(content or b"", type=Ledger)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Ledger(address, now)
    return ledger if ledger.address == address else Ledger(address, now)


# The codes that buttons carry. Only the phone has a code: this machine keeps its hash.

_CODE = re.compile(r"lw1-[0-9a-f]{32}")


def new_code() -> str:
    return f"lw1-{secrets.token_hex(16)}"


def hashed(code: str) -> str:
    """A code is 128 random bits, so it needs no salt."""
    return hashlib.sha256(code.encode(errors="replace")).hexdigest()


def is_code(text: str) -> bool:
    return _CODE.fullmatch(text) is not None


def holds_a_code(text: str) -> bool:
    return _CODE.search(text) is not None
