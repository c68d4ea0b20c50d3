"""Brings what the phone shows into line with the runs.

It compares states and follows no events, so a listener that was dead or offline catches up by itself, and
says nothing of what was settled meanwhile.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch.base.text import count
from loopwatch.core.state.run import ENDED, Run
from loopwatch.phone.alert import PhoneAlert, occasion_of
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.phone_ledger import Ledger, Outgoing, Told, alert_message, sequence_of
from loopwatch.views.alerts import in_quiet_hours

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
        if run.id not in ledger.told and run.status in ENDED and _is_from_before(ledger, run):
            continue
        told = ledger.told.setdefault(run.id, Told())
        is_quiet = in_quiet_hours(run.settings.notify.quiet, now)
        if occasion_of(run) != told.occasion:
            _announce(context, run, now, is_quiet)
        elif is_quiet and (unsent := _unsent_alert(ledger, run.id)):
            ledger.outbox.remove(unsent)  # The network was down until the quiet hours began.
            told.held = True
        elif told.held and not is_quiet and (alert := context.alert_now(run.id)):
            ledger.told[run.id] = Told(alert.occasion, showing=bool(alert.buttons))
            released.append(alert)
    if released:
        _post_digest(context, released, now)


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
