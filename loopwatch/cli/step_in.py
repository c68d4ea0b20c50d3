"""Commands that hold a loop and give a person its tree."""

from typing import Annotated

import typer

from loopwatch.cli.answer import recheck_and_exit
from loopwatch.cli.common import RunName, agreed, find_run, has_terminal
from loopwatch.cli.output import say
from loopwatch.client.calls.visits import PrepareVisit
from loopwatch.client.hand_over import run_on_terminal
from loopwatch.core.model.visits import VisitKind
from loopwatch.views import visit_text
from loopwatch.views.answers import typed

CutOption = Annotated[bool, typer.Option("--cut", help="Cut a running lap short, and do not wait for it.")]


def shell(run: RunName = None, cut: CutOption = False) -> None:
    """Open a shell in the run's tree. The loop is held, and what you change counts as yours."""
    _step_in(run, "shell", cut)


def chat(run: RunName = None, cut: CutOption = False) -> None:
    """Open the last lap's own session in its agent. The loop is held meanwhile."""
    _step_in(run, "chat", cut)


def _step_in(name: str | None, kind: VisitKind, cut: bool) -> None:
    client = find_run(name)
    if code := run_on_terminal(client.host, client.ask(PrepareVisit(client.id, kind, cut))):
        raise typer.Exit(code if code > 0 else 128 - code)
    client.settle()
    run = client.run
    visit = run.conversation.visits[-1]
    say(visit_text.farewell(run, visit))
    if not visit_text.offers_recheck(run, visit):
        return
    if has_terminal() and agreed("Recheck the tree now, with no agent?", yes=False):
        recheck_and_exit(client)
    say((f"`{typed(run, 'recheck')}` measures the tree as it is now.", "dim"))
