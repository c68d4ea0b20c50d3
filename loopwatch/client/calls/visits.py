"""Stepping into a run's tree."""

from loopwatch.client.calls import ActingCall
from loopwatch.core.model.conversation import VisitKind


class PrepareVisit(ActingCall[list[str]], frozen=True):
    """Gives the command that holds the loop and opens a shell or a chat. Run it with `Host.on_terminal`."""

    run: str
    kind: VisitKind
    cut: bool = False  # A lap that is running is cut short, and not waited for.
