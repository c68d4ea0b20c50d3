"""What the phone's listener asks of its host, beyond what every front end does."""

from loopwatch.client.calls import ActingCall, Call
from loopwatch.client.calls.runs import SendRequest
from loopwatch.views.phone_alert import PhoneAlert


class ComposeAlert(Call[PhoneAlert | None], frozen=True):
    """The host composes it, since only the host knows the secrets that it must not hold."""

    run: str
    machine: str
    may_approve: bool


class KeepVariables(Call[None], frozen=True):
    """Has the host keep in memory the variables that a run is working with, for `SendUnattended`."""

    run: str


class SendUnattended(ActingCall[None], frozen=True):
    """Sends a request from no shell. A run that it sets going gets the variables that were kept for it."""

    request: SendRequest


class NoteDelivery(ActingCall[None], frozen=True):
    """Adds to the run's record of notifications, which `why` and the report draw on."""

    run: str
    title: str
    failure: str | None


class CheckPhoneSetUp(Call[list[str]], frozen=True):
    """Refuses an agent, and gives a sentence on each way in which one could get at the phone's topic."""
