"""Turns what comes from the phone into requests, and says what became of each.

A tap is first written down as an errand, with its request's id, and its code is marked as used in the same
write. A listener that dies after that sends the same request again, which a run applies only once. One that
dies before it hears the tap again from the server. A message that holds no known code gets no word, so that
nobody can use up the day's messages by guessing.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch.base.errors import ConditionsChanged, LoopwatchError
from loopwatch.base.text import listed, one_line, safe
from loopwatch.client.connection_errors import NoAnswer
from loopwatch.client.run_client import new_request_id
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import items
from loopwatch.core.state.run import ENDED, Run
from loopwatch.phone.alert import buttons_after_a_reply, occasion_of, run_title
from loopwatch.phone.listener_context import ListenerContext
from loopwatch.phone.ntfy import NtfyEvent
from loopwatch.phone.phone_ledger import (
    Grant,
    Outgoing,
    PendingRequest,
    PhoneRequest,
    alert_message,
    hashed,
    holds_a_code,
    is_code,
    sequence_of,
)

LONGEST_TYPED = 1000
MOST_TYPED_A_DAY = 40


def hear(context: ListenerContext, event: NtfyEvent, runs: Sequence[Run], now: float) -> None:
    if event.id in context.ledger.heard:
        return
    text = event.message.strip()
    if is_code(text):
        if grant := context.ledger.grants.get(hashed(text)):
            _hear_tap(context, event, grant)
    elif _was_typed(context, event):
        _hear_typed(context, event, runs, now)


def run_errands(context: ListenerContext, now: float) -> None:
    while context.ledger.errands:
        context.save()
        errand = context.ledger.errands[0]
        refusal = _carry_out(context, errand)
        if errand.occasion is None:
            _report_message(context, errand, refusal, now)
        else:
            _report_tap(context, errand, errand.occasion, refusal)
        del context.ledger.errands[0]
    context.save()


def _hear_tap(context: ListenerContext, event: NtfyEvent, grant: Grant) -> None:
    if grant.replay_refused:
        return
    context.ledger.hear(event.id)
    if grant.used:
        grant.replay_refused = True
        _say(
            context, event, f"Not done again: {grant.label}", "That button was already used. Each works once."
        )
        return
    grant.used = True
    request = PhoneRequest(grant.run, new_request_id(), grant.command, grant.escalation)
    context.ledger.errands.append(PendingRequest(request, grant.occasion, grant.label))


def _was_typed(context: ListenerContext, event: NtfyEvent) -> bool:
    """A program that shares the topic, as loopwatch itself does, gives its messages a title or a tag."""
    if event.topic != context.phone.topic or event.time < (context.ledger.typed_from or 0):
        return False
    if event.title or event.tags or event.attachment or event.encoding:
        return False
    return bool(safe(event.message).strip()) and not holds_a_code(event.message)


def _hear_typed(context: ListenerContext, event: NtfyEvent, runs: Sequence[Run], now: float) -> None:
    ledger = context.ledger
    ledger.typed_at = [at for at in ledger.typed_at if now - at < 24 * 3600]
    if len(ledger.typed_at) > MOST_TYPED_A_DAY:
        return
    ledger.hear(event.id)
    ledger.typed_at.append(now)
    found, text = _addressed([run for run in runs if run.status not in ENDED], safe(event.message).strip())
    if why := _why_not_passed_on(context, found, text):
        _say(context, event, "Your message was not passed on", why)
    else:
        message = _as_message(found[0], text)
        ledger.errands.append(PendingRequest(PhoneRequest(found[0].id, new_request_id(), message)))


def _why_not_passed_on(context: ListenerContext, found: list[Run], text: str) -> str | None:
    if len(context.ledger.typed_at) > MOST_TYPED_A_DAY:
        return f"Only {MOST_TYPED_A_DAY} typed messages a day are taken. Buttons still work."
    if len(text) > LONGEST_TYPED:
        return f"It is longer than {LONGEST_TYPED} characters. Send a shorter one."
    if not found:
        return f"No loop on {context.machine} is at work or waiting."
    if len(found) == 1:
        return None
    names = [run.name for run in found]
    if len(set(names)) < len(names):
        names = [run.id for run in found]
    return f'It could be for {listed(names, 6)}. Start it with one of those, as in "{names[0]}: ...".'


def _addressed(runs: list[Run], text: str) -> tuple[list[Run], str]:
    """Gives the runs that a text may be for, and the text without the name that it may start with."""
    name, _, rest = text.partition(":")
    named = [run for run in runs if name.strip().casefold() in (run.name.casefold(), run.id)]
    if named and rest.strip():
        runs = named
        text = rest.strip()
    waiting = [run for run in runs if run.status == "waiting"]
    return waiting or runs, text


def _as_message(run: Run, text: str) -> commands.Message:
    """With workers, words before a colon may name an item, as in "search: use the index"."""
    name, _, rest = text.partition(":")
    open_items = [entry for entry in run.items if not entry.closed]
    named = items.items_named(run, name, open_items) if run.has_workers and rest.strip() else []
    return commands.Message(text, item=named[0] if len(named) == 1 else None)


def _say(context: ListenerContext, event: NtfyEvent, title: str, body: str) -> None:
    context.ledger.post(Outgoing(f"re-{hashed(event.id)[:16]}", title, body, "normal"))


def _carry_out(context: ListenerContext, errand: PendingRequest) -> str | None:
    """Gives the reason if it was not done."""
    request = errand.request
    run = context.run_now(request.run)
    if run is None:
        return "That run has been removed, or cannot be read."
    if _was_granted(run, request):
        return None
    if errand.occasion not in (None, occasion_of(run)):
        return _why_stale(run, request)
    if isinstance(request.command, commands.Approve) and not context.phone.approve:
        return "Approving from the phone has been turned off in config.toml."
    try:
        context.host.send_unattended(request)
    except ConditionsChanged as changed:
        difference = str(changed).replace("this shell", "the phone's listener")
        return f"{difference} Put that right, or answer on {context.machine}."
    except NoAnswer:
        raise  # It may yet be applied, so the errand stays, and is sent again.
    except LoopwatchError as refusal:
        return str(refusal)
    return None


def _was_granted(run: Run, request: PhoneRequest) -> bool:
    return any(answer.request.id == request.request_id for answer in run.answers)


def _why_stale(run: Run, request: PhoneRequest) -> str:
    earlier = [answer.request for answer in run.answers if answer.request.escalation == request.escalation]
    if earlier and request.escalation is not None:
        return f"That alert was already answered by {earlier[-1].who}. The run {explain.stands(run)}."
    return f"That alert is out of date. The run {explain.stands(run)}."


def _report_tap(context: ListenerContext, errand: PendingRequest, occasion: str, refusal: str | None) -> None:
    ledger = context.ledger
    run_id = errand.request.run
    run = context.run_now(run_id)
    subject = run_title(run, context.machine) if run else f"Run {run_id}"
    sequence = sequence_of(run_id, occasion)
    if refusal is None:
        body = f'"{errand.label}" was applied. {_what_follows(errand.request.command, run)}'
        ledger.post(Outgoing(sequence, f"{subject}: got it", body, "normal"))
        if ledger.is_current(run_id, occasion):
            ledger.told[run_id].showing = False
        return
    title = f"{subject}: refused"
    body = f'"{errand.label}" was not done. {one_line(refusal, 500)}'
    alert = context.alert_now(run_id)
    own_id = f"re-{errand.request.request_id}"
    if alert and alert.occasion == occasion:
        # The run still waits, and that code is spent, so the alert comes again with new buttons.
        body += f"\n\n{alert.body}"
        ledger.post(
            replace(
                alert_message(alert), title=title, body=body, loudness="normal", kind="word", own_id=own_id
            )
        )
    else:
        ledger.post(Outgoing(own_id, title, body, "normal"))


def _what_follows(command: commands.Command, run: Run | None) -> str:
    if isinstance(command, commands.Stop):
        return "The run is stopped, and its work is kept."
    if run is None:
        return "The run has since been removed."
    if run.status == "running":
        return "The loop goes on."
    return f"The run {explain.stands(run)}."


def _report_message(
    context: ListenerContext, errand: PendingRequest, refusal: str | None, now: float
) -> None:
    request = errand.request
    assert isinstance(request.command, commands.Message)
    run = context.run_now(request.run)
    subject = run_title(run, context.machine) if run else f"Run {request.run}"
    sequence = f"re-{request.request_id}"
    if refusal or run is None:
        why = one_line(refusal or "That run has been removed.", 500)
        context.ledger.post(Outgoing(sequence, f"{subject}: message refused", why, "normal"))
        return
    on_item = f' on "{one_line(request.command.item, 80)}"' if request.command.item else ""
    body = f"The agent gets this in its next lap{on_item}: {one_line(request.command.text, 300)}"
    word = Outgoing(sequence, f"{subject}: message kept", body, "normal")
    if alert := context.alert_now(run.id):
        word.about = alert
        word.buttons = buttons_after_a_reply(run, alert, request.command.text, now)
        word.body += "\n\nThe run goes on only when you tap a button."
    context.ledger.post(word)
