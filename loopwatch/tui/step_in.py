"""Hands the terminal to a shell or a chat in a run's tree, and offers a recheck afterwards."""

import contextlib
from functools import partial

from textual.app import SuspendNotSupported

from loopwatch.client.run_client import RunClient
from loopwatch.client.terminal_program import run_on_terminal
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import VisitKind
from loopwatch.core.rules import permissions
from loopwatch.host.values import RunState
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.views import visit_text

_GAVE_UP = 130  # The person pressed Ctrl+C while a lap was waited for.


def step_in(app: ScreenApp, client: RunClient, kind: VisitKind, item: str | None = None) -> Dialog | None:
    def begin(cut: bool) -> None:
        call = partial(client.host.prepare_visit, client.id, kind, cut, item)
        ask_in_background(app, call, partial(_hand_over, app, client, kind))

    if permissions.why_closed(client.run, commands.CutLap()):
        begin(cut=False)
        return None
    choices = [
        Choice(
            "wait for the lap", partial(begin, cut=False), f"The {kind} opens once the lap has been measured"
        ),
        Choice("cut the lap", partial(begin, cut=True), "The agent is ended now, and its work is measured"),
    ]
    return Chooser("A lap is running", choices)


def _hand_over(app: ScreenApp, client: RunClient, kind: VisitKind, argv: list[str]) -> None:
    try:
        with app.suspend():
            code = run_on_terminal(client.host, argv)
            if code not in (0, _GAVE_UP):
                with contextlib.suppress(EOFError, KeyboardInterrupt):
                    input("Press Enter to go back to the screen.")  # It would cover the error.
    except SuspendNotSupported:
        app.notify(f"This terminal cannot be handed over. Use `loopwatch {kind}`.", severity="warning")
        return
    if code == 0:
        ask_in_background(app, partial(client.host.read_run, client.id), partial(_after_leaving, app, client))


def _after_leaving(app: ScreenApp, client: RunClient, state: RunState) -> None:
    assert state.value
    run = state.value.run
    visit = run.conversation.visits[-1]
    farewell = visit_text.farewell(run, visit)
    if not (run.escalation and visit_text.offers_recheck(run, visit) and app.screen is app.dashboard):
        app.notify(farewell, timeout=10)
        return
    rows = paragraphs(farewell, "", "A recheck runs the checks on the files as they are now. No agent runs.")
    recheck = partial(app.send, client, commands.Recheck(), run.escalation.number)
    app.push_screen(Dialog("Recheck the tree?", rows, "recheck", recheck))
