"""The order in which runs are listed: those that need a person first, and then the newest."""

from loopwatch.core.state.run import Run

_ORDER = ("waiting", "interrupted", "paused", "running", "blocked", "queued")


def urgency(run: Run) -> tuple[int, bool, float]:
    rank = _ORDER.index(run.status) if run.status in _ORDER else len(_ORDER) + run.archived
    can_wait = run.reason == "unconfirmed"  # Work that is ready for review comes after any real trouble.
    return rank, can_wait, -run.created.at
