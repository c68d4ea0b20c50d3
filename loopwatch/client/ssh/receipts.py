"""Remembers what came of each call that acts, so that one whose connection dropped is carried out once.

A receipt is a file named after the call's ticket. It is locked while the call is in hand, by whichever
connection brought it, so the same ticket on a new connection waits for the outcome. It is empty until the
call begins, then holds one byte, and at the end the reply follows that byte.
"""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.connection_errors import NeverArrived
from loopwatch.client.frames import Ticket
from loopwatch.client.wire import failure_reply
from loopwatch.store.folder import make_private

KEPT_SECONDS = 30 * 86400
_BEGUN = b"\n"
_CUT_SHORT = "loopwatch was ended there in the middle of this. Look at the run to see how far it got."


def carry_out_once(home: Path, ticket: Ticket, work: Callable[[], bytes], *, repeatable: bool) -> bytes:
    """Gives the reply of `work`, from now or from the first time. `repeatable` work may be begun again."""
    if not re.fullmatch(r"\w[\w-]{7,79}", ticket.id, re.ASCII):
        raise BadInput("A ticket's id must be 8 to 80 letters, digits and dashes.")
    path = make_private(home / "receipts") / ticket.id
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as receipt:
        fcntl.flock(receipt, fcntl.LOCK_EX)
        written = receipt.readall()
        begun = bool(written)
        if len(written) > len(_BEGUN) and written.endswith(b"\n"):
            return written.strip()
        if begun and not repeatable:
            raise LoopwatchError(_CUT_SHORT)
        receipt.seek(0)
        receipt.write(_BEGUN)
        receipt.truncate()
        os.fsync(receipt.fileno())
        if ticket.only_if_begun and not begun:
            reply = failure_reply(NeverArrived("It never reached the host, so nothing was changed."))
        else:
            reply = work()
        with contextlib.suppress(OSError):  # It has been done, and a full disk must not hide that.
            receipt.write(reply + b"\n")
        return reply


def remove_old_receipts(home: Path) -> None:
    with contextlib.suppress(OSError):
        for path in (home / "receipts").iterdir():
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()
