"""Reading what a run has written: its logs, its notes and its story."""

from typing import ClassVar, Literal

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.views.narration import Line

LapPart = Literal["output", "raw", "prompt", "errors", "state"]


class LogName(Struct, frozen=True):
    attempt: int = 0
    part: LapPart = "output"
    check: str | None = None  # The `log` of a check's result or progress. It stands in for the other two.


class LogLine(Struct, frozen=True, array_like=True):
    start: int  # Its first byte's place in the log.
    content: bytes  # With its line end, if it has one.

    @property
    def end(self) -> int:
        return self.start + len(self.content)

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace").removesuffix("\n")


class LogWindow(Struct, frozen=True):
    size: int = 0
    near: list[LogLine] = []  # The lines around the byte that was asked for.
    last: list[LogLine] = []
    from_events: bool = False  # loopwatch wrote it from an agent's stream, so its plain lines are prose.


class ReadLogWindow(Call[LogWindow], frozen=True):
    """Gives a few lines of a log of any size: its last ones, and those on either side of a byte."""

    run: str
    log: LogName
    last_lines: int
    around: int | None = None
    lines_around: int = 0


class ReadLogBytes(Call[bytes], frozen=True):
    """Gives up to a megabyte. A log that has not been written yet is empty."""

    run: str
    log: LogName
    offset: int  # A negative one counts from the end.


class ListLapParts(Call[list[LapPart]], frozen=True):
    """Gives those of the lap's errors and state file that have been kept."""

    run: str
    attempt: int


class SearchLogs(Call[tuple[int, int] | None], frozen=True):
    """Gives the next match's place in `logs`, and its byte. A later search calls an earlier one off."""

    deadline_seconds: ClassVar[float] = 600

    run: str
    logs: list[LogName]
    text: str
    start: tuple[int, int]
    backwards: bool = False


class Notes(Struct, frozen=True):
    text: str | None  # None if there is no state file.
    marked: str  # Each line begins with "+", "-" or " ", for what the lap did to it, and ends with "\n".


class ReadNotes(Call[Notes], frozen=True):
    run: str
    attempt: int | None = None  # As that lap left them. 0 is the baseline, and None is as they are now.


class LocateFile(ActingCall[str], frozen=True):
    """Gives the name by which a program on the host can edit a file of the run's tree."""

    run: str
    name: str
    must_exist: bool = False


class Narration(Struct, frozen=True):
    lines: list[Line]
    told: dict[str, int]
    rested: bool  # Nothing more will happen without a person.


class Narrate(Call[Narration], frozen=True):
    """Gives the runs' next events in words, after a short wait for some."""

    told: dict[str, int]  # For each run, how many of its events the caller has had.
