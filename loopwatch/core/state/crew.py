"""Holds what a run's workers have been given, and what became of it. `rules/merge_queue` explains them."""

from msgspec import Struct, field

from loopwatch.core.model.events import AssignmentEnded, ItemAssigned, ItemReturned


class Assignment(Struct):
    """One try at one item, by one worker. Once it is merged, it is a lap of the run."""

    number: int  # From 1, in the order in which they began.
    began: ItemAssigned
    laps_before: int  # How many attempts the run had begun by then.
    messages: tuple[str, ...] = ()  # What its prompt had from the person.
    cut: bool = False  # A person has asked to end it.
    visited: bool = False  # A person has opened a shell in its worktree.
    ended: AssignmentEnded | None = None
    attempt: int | None = None  # Of the lap that it became.
    returned: ItemReturned | None = None

    @property
    def item(self) -> str:
        return self.began.item

    @property
    def worker(self) -> int:
        return self.began.worker

    @property
    def log_attempt(self) -> int:
        """Names its logs. It has them before it has a place among the laps, so these count down from -1."""
        return -self.number

    @property
    def left(self) -> str:
        """Returns the snapshot of its work."""
        return self.ended.left if self.ended else self.began.start

    @property
    def needs_its_worktree(self) -> bool:
        """Tells whether the merge will read the worktree, which cannot be used again until then."""
        return self.visited or (self.ended is not None and self.ended.installed)


class Crew(Struct):
    assignments: list[Assignment] = field(default_factory=list)
    # These hold numbers, so that a copy of the run has each assignment once.
    working: list[int] = field(default_factory=list)
    queue: list[int] = field(default_factory=list)  # Ended, and not yet merged. The first ended first.
    returned: dict[str, int] = field(default_factory=dict)  # By item: its last try, if that came back.

    def numbered(self, number: int) -> Assignment:
        return self.assignments[number - 1]

    @property
    def at_work(self) -> list[Assignment]:
        return [self.numbered(number) for number in self.working]

    @property
    def queued(self) -> list[Assignment]:
        return [self.numbered(number) for number in self.queue]

    @property
    def is_busy(self) -> bool:
        return bool(self.working or self.queue)

    def at_work_on(self, item: str) -> Assignment | None:
        return next((assignment for assignment in self.at_work if assignment.item == item), None)

    def last_returned(self, item: str) -> Assignment | None:
        return self.numbered(self.returned[item]) if item in self.returned else None
