"""Describes what `land` made, and what it left out. Paths count from the top of the repository."""

from typing import Literal

from loopwatch.core.model.record import Record

# personal: an untracked or ignored file of the person's. uncommitted: their edits to a tracked one.
WhyLeftOut = Literal["large", "nested", "outside", "ignored", "personal", "uncommitted"]
Destination = Literal["branch", "merged", "pull_request"]


class LeftOut(Record, frozen=True):
    path: str
    why: WhyLeftOut
    needed_by: str | None = None  # A check or a landed file that names it.


class Landed(Record, frozen=True):
    branch: str
    commit: str
    commits: int  # The steps' and the agent's own.
    entangled: tuple[str, ...]  # These may hold the person's uncommitted edits, which could not be taken out.
    left_out: tuple[LeftOut, ...]


class Merged(Record, frozen=True):
    """Says what `land --merge` did to the person's branch."""

    branch: str
    commit: str  # Where that branch stood afterwards.
    tip: str  # The last of the run's own commits.
    files: int  # With none, the branch had the work already.
    still_edited: tuple[str, ...] = ()  # These hold uncommitted edits of the person's, beside the work.


class Landing(Record, frozen=True):
    """Says where a run's work went when it was last landed."""

    snapshot: str
    commit: str | None = None
    left_out: tuple[str, ...] = ()
    branch: str | None = None
    merged: Merged | None = None  # It outlasts a later landing on a branch, for the next merge to build on.
    merged_snapshot: str | None = None
    pushed: str | None = None  # The commit.
    pull_request: str | None = None  # Its address.


class Whereabouts(Record, frozen=True):
    """Says where a run's latest work is, as the lists show it."""

    how: Destination
    place: str  # A branch, or the pull request's address.


class PushTarget(Record, frozen=True):
    """Says where a pull request would go."""

    remote: str
    url: str  # With no password in it.
    base: str | None  # None leaves the choice to gh, which takes the repository's default branch.
    unpushed: int  # The person's own commits under the work, which no branch of the remote has.


class IssueAuthor(Record, frozen=True):
    login: str = ""


class Issue(Record, frozen=True):
    """It has the names that `gh issue view --json` gives."""

    title: str
    body: str | None = None
    number: int = 0
    author: IssueAuthor | None = None
    url: str = ""
    state: str = "OPEN"
