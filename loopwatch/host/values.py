"""What the calls of `client/host.py` take and give. Front ends may import this module, and no other here.

Every command that reads a run loads it, so it imports nothing that is slow to load.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from loopwatch.core.model.landing import LandingRefusal, TargetNews, Whereabouts
from loopwatch.core.model.measurement import Change, CheckResult, OracleResult
from loopwatch.core.model.notices import Caveat
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.host.run_value import RunValue as RunValue
from loopwatch.views.patch import PatchLine
from loopwatch.views.run_text import Line

# A call that waits for something does so for at most this long, and is then made again.
LONGEST_WAIT_SECONDS = 5.0


# Finding runs, reading where they stand, and sending them requests.


class Load(Struct, frozen=True):
    """Says what all the processes of a lap use."""

    cpu_percent: float
    memory_bytes: int


class RunState(Struct, frozen=True):
    """Holds a run as its host has folded it, with what the journal does not hold."""

    id: str
    version: str  # It changes whenever `value` does.
    value: RunValue | None  # None if the caller has this version already.
    progress: Progress | None = None
    settling: bool = False  # A stop, a rewind or an archive was granted, and is being carried out.
    settings_edited: bool = False
    notes_version: str = ""  # It changes when the state file does. Only a run in view has it, and `load`.
    load: Load | None = None
    landed: Whereabouts | None = None
    target_moved: TargetNews | None = None
    landing_step: str = ""  # What a landing is doing now, if that may take a while.


# Following all of a host's runs, as a dashboard does.


class Changes(Struct, frozen=True):
    revision: int
    runs: list[RunState]  # Those that have changed.
    gone: list[str]
    damaged: list[str]  # A message for every run that cannot be read.
    log_changed: bool
    series: str = ""  # Names the connection whose revisions these are.


# Starting runs: from settings and flags, from a form, or from a loop that something else runs.


class Bareness(Struct, frozen=True):
    lacks_git: bool  # It is in no repository, or in one with no commit.
    is_empty: bool


class LoopChoice(Struct, frozen=True):
    """Holds what a person typed to describe a loop. The host reads the files that it names."""

    file: str | None = None
    flags: dict[str, Any] = {}  # In the shape of loopwatch.toml.
    only: str | None = None  # One of the file's [loops].

    @property
    def path(self) -> Path | None:
        return Path(self.file) if self.file else None


@dataclass(frozen=True)
class AttachOptions:
    file: Path | None
    flags: Mapping[str, Any]
    hold: bool = False
    lap_pattern: str | None = None

    @property
    def any(self) -> bool:
        return bool(self.file or self.flags or self.lap_pattern)


class Attached(Struct, frozen=True):
    state: RunState
    new: bool  # No run was watching that loop before.


class NextProgress(Struct, frozen=True):
    lines: list[Line]
    another_lap: bool | None  # None: it is not decided yet, so ask again.


# Looking at the folder that the person is in: proposing a loop for it, and trying its gate.


@dataclass(frozen=True)
class Trial:
    missing_files: list[str]
    checks: list[CheckResult]
    oracle: OracleResult | None
    caveats: tuple[Caveat, ...] = ()
    oracle_failures: tuple[str, ...] = ()  # The ids of its tests that failed.
    oracle_output: str = ""  # The end of it.
    counts_known_failures: bool = False  # `ignore_known_failures` is set, and could not apply.

    @property
    def green(self) -> bool:
        agrees = self.oracle is None or self.oracle.passed
        return agrees and not self.missing_files and all(check.green for check in self.checks)


# Making an oracle for the folder that the person is in.


class OracleFolder(Struct, frozen=True):
    path: str
    files: dict[str, str]  # The text of each, by its path in the folder.
    has_tests: bool
    in_settings: bool  # The settings file names it already.


class OracleDraft(Struct, frozen=True):
    folder: OracleFolder
    last_message: str
    left_out: list[str]  # What the agent changed that is no test.
    usage: Usage


class OracleTrial(Struct, frozen=True):
    usable: bool  # It is red, and nothing shows that it is red for another reason than the goal.
    finding: str
    output: str


# Reading what a run has written: its logs, its notes and its story.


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


class Notes(Struct, frozen=True):
    text: str | None  # None if there is no state file.
    marked: str  # Each line begins with "+", "-" or " ", for what the lap did to it, and ends with "\n".


class Narration(Struct, frozen=True):
    lines: list[Line]
    told: dict[str, int]
    rested: bool  # Nothing more will happen without a person.


# Reading what laps changed.


PAGE_LINES = 400


class Span(Struct, frozen=True):
    """Holds the two snapshots that a diff compares."""

    title: str
    old: str
    new: str
    covers_unread: bool = False  # Whoever has read it has read everything up to `new`.


class DiffChoice(Struct, frozen=True, omit_defaults=True):
    """With nothing given, it chooses the diff of the whole run."""

    lap: int | None = None
    attempt: int | None = None
    laps: tuple[int, int | None] | None = None  # From and to. 0 is the baseline, and None the latest.
    item: str | None = None
    unread: bool = False


class Diff(Struct, frozen=True):
    span: Span
    changes: list[Change]


class PatchPage(Struct, frozen=True):
    lines: list[PatchLine]
    total_lines: int
    last_number: int  # The highest line number on any page.


# What a review needs beside the diff. Comments themselves are requests, and part of the run.


class PlacedComment(Struct, frozen=True):
    """Holds a comment's lines, followed from the snapshot in which they were chosen."""

    line: int  # Where they end in the diff that was asked about. Zero for the whole file.
    since: list[PatchLine]  # Those lines, with what has changed there since.

    @property
    def changed(self) -> bool:
        return any(line.kind in ("added", "removed") for line in self.since)


class ReviewMarks(Struct, frozen=True):
    viewed: list[str]
    comments: dict[str, PlacedComment]  # By id, for the open comments that are on a file.


class DiffPlace(Struct, frozen=True):
    path: str
    index: int  # Among the lines of that file's patch.


# Landing a run's work, and removing runs.


class LandingReport(Struct, frozen=True):
    """Holds one of three: a refusal, a question, or the outcome. Only with the last has anything changed."""

    refusal: LandingRefusal | None = None
    question: str = ""  # To agree, land again with this `commit`.
    outcome: list[Line] = []
    notes: list[Line] = []  # What to know about the commits.
    branch: str = ""
    commit: str = ""
    title: str = ""
    text: str = ""  # For a pull request.


class LandingOptions(Struct, frozen=True):
    current_branch: str | None
    why_no_push: str = ""


class FinishedRun(Struct, frozen=True):
    id: str
    name: str
    status: str
    tree: str
    why_kept: str | None  # None if it may be removed.
    disk_bytes: int


# What only a caller on another machine needs: a folder to work in, and a branch to take home.


class PackedBranch(Struct, frozen=True):
    commit: str
    size: int
