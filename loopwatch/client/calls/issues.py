"""Reading the GitHub issue that a run takes its goal from."""

from msgspec import Struct

from loopwatch.client.calls import Call


class IssueAuthor(Struct, frozen=True):
    login: str = ""


class Issue(Struct, frozen=True):
    """It has the names that `gh issue view --json` gives."""

    title: str
    body: str | None = None
    number: int = 0
    author: IssueAuthor | None = None
    url: str = ""
    state: str = "OPEN"


class ReadIssue(Call[Issue], frozen=True):
    issue: str  # Its number, or its address.
