"""Describes what `land` made, and what it left out. Paths count from the top of the repository."""

from typing import Literal

from loopwatch.core.model.record import Record

# personal: an untracked or ignored file of the person's. uncommitted: their edits to a tracked one.
# link: it leads into their folder, or the run's.
WhyLeftOut = Literal["large", "nested", "outside", "ignored", "link", "personal", "uncommitted"]
Destination = Literal["branch", "merged", "pull_request"]
# conflict: with the target's commits. uncommitted: with the person's files. message: a hook refused that.
Obstacle = Literal["conflict", "uncommitted", "red", "hook", "message", "guard"]


class LeftOut(Record, frozen=True):
    path: str
    why: WhyLeftOut
    needed_by: str | None = None  # A check or a landed file that names it.


class LandingWish(Record, frozen=True):
    to: Destination = "branch"
    branch: str | None = None
    verified_part: bool = False
    include: tuple[str, ...] = ()  # From the run's folder: files of the person's own that are to land too.
    no_verify: bool = False
    message: str | None = None  # In place of one that a hook refuses.
    agreed: str | None = None  # The commit that a question was about, which the person said yes to.


class LandingRefusal(Record, frozen=True):
    """Says why a landing changed nothing."""

    obstacle: Obstacle
    why: str
    words: str = ""  # What the hook or the check printed.
    onto: str | None = None  # The branch to catch up with, where a lap of the agent's may help.
    to: Destination = "branch"
    subject: str = ""  # Of the message that was refused.
    left_out: tuple[LeftOut, ...] = ()  # The run's checks had these, and the red one did not.


class CatchUp(Record, frozen=True):
    """Holds what came into a run's tree from a branch of the person's. It is a stored format.

    The snapshots are the run's own, each with what came in. Paths count from the run's folder.
    """

    branch: str
    commit: str
    start: str  # The tree without any lap's work.
    reference: str
    checkpoint: str
    read: str = ""  # The tree as far as the person has read it.
    paths: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()  # Laps had changed these too.
    conflicts: tuple[str, ...] = ()
    trouble: str = ""  # What had stopped the landing, for the agent.
    needs_lap: bool = False  # No check would show the agent what to mend.


class BuiltWork(Record, frozen=True):
    """Says what commits were made of the work, before any branch points at them."""

    branch: str
    commit: str
    commits: int  # The new ones.
    target: str  # What they were built on.
    entangled: tuple[str, ...] = ()  # The person's uncommitted edits could not be taken out of these.
    left_out: tuple[LeftOut, ...] = ()
    reformatted: tuple[str, ...] = ()
    refused_by_hooks: int = 0  # Commits, each folded into the next.
    folded_by_guard: int = 0
    swept_up: tuple[str, ...] = ()  # The target got the person's uncommitted work in these during the run.
    passed: tuple[str, ...] = ()  # The checks that were run on the built tree, and are green.
    remarks: tuple[str, ...] = ()
    unmeasured: tuple[str, ...] = ()  # Why the built tree could not be measured.


class Merged(Record, frozen=True):
    """Says what `land --merge` did to the person's branch."""

    branch: str
    commit: str  # Where that branch stood afterwards.
    tip: str  # The last of the run's own commits.
    files: int  # With none, the branch had the work already.
    still_edited: tuple[str, ...] = ()  # These hold uncommitted edits of the person's, beside the work.


class Landing(Record, frozen=True):
    """Says where a run's work is after a landing. It is a stored format."""

    snapshot: str
    commit: str | None = None
    left_out: tuple[str, ...] = ()
    branch: str | None = None
    merged: Merged | None = None  # It outlasts a later landing on a branch, for the next merge to build on.
    merged_snapshot: str | None = None
    pushed: str | None = None  # The commit.
    pull_request: str | None = None  # Its address.
    attempt: int = 0  # The last whose work it holds. 0 where an earlier release did not say.
    base: str | None = None  # The commit that the snapshot's work was done on, and that commit's snapshot.
    start: str | None = None
    included: tuple[str, ...] = ()
    reformatted: dict[str, tuple[str, str]] = {}  # A file's blob before a hook changed it, and after.
    pushed_branches: tuple[str, ...] = ()


class Whereabouts(Record, frozen=True):
    """Says where a run's latest work is, as the lists show it."""

    how: Destination
    place: str  # A branch, or the pull request's address.


class TargetNews(Record, frozen=True):
    """Says how far the branch that a run began on has moved since."""

    branch: str
    commits: int


class PushTarget(Record, frozen=True):
    """Says where a pull request would go."""

    remote: str
    url: str  # With no password in it.
    base_remote: str  # In a fork, this is the upstream's.
    head_owner: str | None = None  # The fork's owner.
    base: str | None = None  # None leaves the choice to gh, which takes the repository's default branch.
    unpushed: int = 0  # The person's own commits under the work, which no branch of the remote has.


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
