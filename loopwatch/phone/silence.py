"""Makes a silent host an alert.

A machine that has died or gone to sleep can say nothing. So while loops work, the server holds a delayed
message, which the listener replaces with a later one when half of the delay has passed. It is cancelled when
the work ends. At the default of an hour, that is 48 messages a day, however many loops there are.
"""

import math
from collections.abc import Sequence

from loopwatch.base import units
from loopwatch.base.text import listed
from loopwatch.core.state.run import UNDER_WAY, Run
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.ntfy import Ntfy, NtfyAccess
from loopwatch.phone.phone_ledger import Outgoing, hashed
from loopwatch.views.alerts import in_quiet_hours

_LONGEST_DELAY_SECONDS = 3 * 86400 - 60
_AFTER_QUIET_SECONDS = 120  # A host that is alive sends its digest, and cancels this, in that time.


def keep_pushed_back(
    context: ListenerContext, ntfy: Ntfy, access: NtfyAccess, runs: Sequence[Run], now: float
) -> None:
    ledger = context.ledger
    silence = context.phone.silence_seconds
    if not access.can_replace:
        return  # Each one would be delivered.
    sequence = f"silent-{hashed(f'{context.machine} {ledger.began_at} {ledger.silences}')[:16]}"
    due_at = ledger.silence_alert_at
    if due_at is not None and now > due_at:
        ledger.silence_alert_at = None
        ledger.silences += 1
        ledger.post(Outgoing(sequence, f"{context.machine} is back", "It is in touch again.", "silent"))
        return
    counted_on = [run for run in runs if _is_counted_on(context, run)]
    if silence is None or not counted_on:
        if due_at is not None:
            ntfy.withdraw(sequence)
            ledger.silence_alert_at = None
        return
    later = alert_time(counted_on, now, silence)
    # A time that was put off for quiet hours is too late for a new run that has none.
    if due_at is not None and now + silence / 2 < due_at <= later + 60:
        return
    if due_at is None:
        # Noted first, or a listener that died here would leave a message that nobody cancels. The time
        # is near enough to be pushed back at once, in case it was not sent.
        ledger.silence_alert_at = now + silence / 2
        context.save()
    body = (
        f"No word from it since {units.clock(now, later)}, when it was in charge of "
        f"{listed([run.name for run in counted_on], 5)}. It may be asleep, off or offline, or loopwatch may "
        "have been killed there. `loopwatch list` on it shows which, and brings the phone back."
    )
    delay = math.ceil(later - now)
    ntfy.publish(access, sequence, f"{context.machine} has gone silent", body, "urgent", delay_seconds=delay)
    ledger.silence_alert_at = later


def alert_time(runs: Sequence[Run], now: float, silence_seconds: float) -> float:
    """It falls after the quiet hours, unless one of the runs has none then."""
    wanted = at = now + silence_seconds
    while at < wanted + 86400 and all(in_quiet_hours(run.settings.notify.quiet, at) for run in runs):
        at = (at // 60 + 1) * 60
    if at > wanted:
        at += _AFTER_QUIET_SECONDS
    return min(at, now + _LONGEST_DELAY_SECONDS)


def _is_counted_on(context: ListenerContext, run: Run) -> bool:
    """News that is held for the morning would also be lost with a host that went to sleep."""
    told = context.ledger.told.get(run.id)
    return run.status in UNDER_WAY or bool(told and told.held)
