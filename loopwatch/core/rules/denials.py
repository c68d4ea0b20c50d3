"""The writes that the sandbox denied during a run, and which of their folders a person may still allow."""

from typing import NamedTuple

from loopwatch.base.text import listed
from loopwatch.core.model.measurement import DeniedWrite
from loopwatch.core.state.run import Lap, Run


class Denial(NamedTuple):
    write: DeniedWrite
    lap: int  # The last in which it happened.
    check: str | None  # The check's name. None for the agent.

    @property
    def sentence(self) -> str:
        who = f"the check {self.check}" if self.check else "the agent"
        return f"In lap {self.lap} the sandbox denied {who} a write to {self.write.path}."


def standing(run: Run) -> list[Denial]:
    """Returns one for each folder that is still closed, the latest first."""
    by_place: dict[str, Denial] = {}
    for lap in reversed(run.laps):
        for denial in _of_lap(lap):
            by_place.setdefault(denial.write.folder or denial.write.path, denial)
    return [denial for place, denial in by_place.items() if not _has_been_opened(run, place)]


def _of_lap(lap: Lap) -> list[Denial]:
    denials = []
    for check in lap.checks:
        denials += [Denial(write, lap.number, check.name) for write in check.denied_writes]
    if lap.result:
        denials += [Denial(write, lap.number, check=None) for write in lap.result.denied_writes]
    return denials


def _has_been_opened(run: Run, place: str) -> bool:
    opened = (*run.settings.writable, *run.protection.allowed)
    return any(f"{place}/".startswith(f"{folder}/") for folder in opened)


def folders(run: Run) -> list[str]:
    return [denial.write.folder for denial in standing(run) if denial.write.folder]


def why_not_allow(run: Run, folder: str) -> str | None:
    offered = folders(run)
    if folder in offered:
        return None
    hint = f" These were: {listed(offered, 8)}." if offered else ""
    return f"No write to {folder} was denied.{hint} To open any other, add it to `writable` and reload."
