"""Brings what the phone shows into line with the runs, and makes a silent host an alert.

It compares states and follows no events, so a listener that was dead or offline catches up by itself, and
says nothing of what was settled meanwhile.

A machine that has died or gone to sleep can say nothing. So while loops work, the server holds a delayed
message, which the listener replaces with a later one when half of the delay has passed. It is cancelled when
the work ends. At the default of an hour, that is 48 messages a day, however many loops there are.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.text import count, listed
from loopwatch.core.state.run import ENDED, UNDER_WAY, Run
from loopwatch.phone.alert import PhoneAlert, occasion_of
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.ntfy import Ntfy, NtfyAccess
from loopwatch.phone.phone_ledger import Ledger, Outgoing, Told, alert_message, hashed, sequence_of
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


_OLD_NEWS_SECONDS = 24 * 3600
_START_SECONDS = 60  # The run that first summons a listener is a little older than its ledger.
_MOST_DIGEST_LINES = 12


def catch_up(context: ListenerContext, runs: Sequence[Run], now: float) -> None:
    ledger = context.ledger
    for run_id in ledger.told.keys() - {run.id for run in runs}:
        _take_back(ledger, run_id)
        del ledger.told[run_id]
    released = []
    for run in runs:
        is_old = run.id not in ledger.told and run.status in ENDED and _is_from_before(ledger, run)
        if not is_old and (alert := _catch_up_on(context, run, now)):
            released.append(alert)
    if released:
        _post_digest(context, released, now)


def _catch_up_on(context: ListenerContext, run: Run, now: float) -> PhoneAlert | None:
    """Returns the run's alert if quiet hours held it back until now."""
    ledger = context.ledger
    told = ledger.told.setdefault(run.id, Told())
    is_quiet = in_quiet_hours(run.settings.notify.quiet, now)
    if occasion_of(run) != told.occasion:
        _announce(context, run, now, is_quiet)
    elif is_quiet and (unsent := _unsent_alert(ledger, run.id)):
        ledger.outbox.remove(unsent)  # The network was down until the quiet hours began.
        told.held = True
    elif told.held and not is_quiet and (alert := context.alert_now(run.id)):
        ledger.told[run.id] = Told(alert.occasion, showing=bool(alert.buttons))
        return alert
    return None


def _is_from_before(ledger: Ledger, run: Run) -> bool:
    return run.created.at < ledger.began_at - _START_SECONDS


def _announce(context: ListenerContext, run: Run, now: float, is_quiet: bool) -> None:
    ledger = context.ledger
    alert = context.alert_now(run.id)
    occasion = alert.occasion if alert else None
    if occasion == ledger.told[run.id].occasion:
        return
    _take_back(ledger, run.id)
    if alert is None:
        ledger.told[run.id] = Told()
    elif is_quiet:
        ledger.told[run.id] = Told(occasion, held=True)
    else:
        if now - run.updated_at > _OLD_NEWS_SECONDS:
            alert = replace(alert, loudness="silent")
        ledger.told[run.id] = Told(occasion, showing=run.status != "done")
        ledger.post(alert_message(alert))


def _unsent_alert(ledger: Ledger, run_id: str) -> Outgoing | None:
    for message in ledger.outbox:
        if message.kind == "alert" and message.about and message.about.run == run_id:
            return message
    return None


def _take_back(ledger: Ledger, run_id: str) -> None:
    told = ledger.told[run_id]
    if told.occasion and told.showing:
        ledger.post(Outgoing(sequence_of(run_id, told.occasion), kind="clear"))


def _post_digest(context: ListenerContext, alerts: list[PhoneAlert], now: float) -> None:
    """Only the digest makes a sound. One message has room for the buttons of just one run."""
    answerable = [alert for alert in alerts if alert.buttons]
    lines = [alert.gist for alert in alerts[:_MOST_DIGEST_LINES]]
    if rest := alerts[_MOST_DIGEST_LINES:]:
        lines.append(f"And {count(len(rest), 'more run')}.")
    title = f"Quiet hours are over on {context.machine}: news of {count(len(alerts), 'run')}"
    if len(answerable) == 1:
        only = answerable[0]
        others = [line for line in lines if line != only.gist]
        body = "\n".join([only.title, only.body, "", *others]).strip()
        context.ledger.post(replace(alert_message(only), title=title, body=body, loudness="normal"))
        return
    for alert in answerable:
        context.ledger.post(replace(alert_message(alert), loudness="silent"))
    context.ledger.post(Outgoing(f"digest-{now:.0f}", title, "\n".join(lines), "normal"))
