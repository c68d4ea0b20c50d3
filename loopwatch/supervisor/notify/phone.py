"""Sees to it that a listener is there while a run may need the phone. The listener does all the rest."""

import contextlib

from loopwatch.config.user_settings import phone_may_be_set_up
from loopwatch.core.model import events
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder
from loopwatch.store.phone_folder import PhoneFolder

# The start of each lap is among them, so that a listener which was killed is soon replaced.
_OCCASIONS = (
    events.SupervisorStarted,
    events.SupervisorLost,
    events.LapStarted,
    events.WaitStarted,
    events.Escalated,
    events.Confirmed,
)


def summon_listener(folder: RunFolder, run: Run, event: events.Event) -> None:
    if isinstance(event, _OCCASIONS) and not run.source.takes_turns and phone_may_be_set_up():
        with contextlib.suppress(OSError):  # The loop must go on, even on a full disk.
            PhoneFolder(folder.home).summon_listener()
