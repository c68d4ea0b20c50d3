"""Reading the GitHub issue that a run takes its goal from."""

from loopwatch.client.calls import Call
from loopwatch.core.model.landing import Issue


class ReadIssue(Call[Issue], frozen=True):
    issue: str  # Its number, or its address.
