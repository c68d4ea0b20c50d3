"""`Host`: all that a front end can ask of a machine that has runs. Each call is declared here, once.

    front end ──▶ Host.NAME ──▶ LocalHost ──▶ the function NAME of the module that its mark names
                            └─▶ SshHost ──ssh──▶ ssh/server.py ──▶ a LocalHost, there

The rest follows from a call's signature and its mark: its JSON, its deadline, whether a read-only host
refuses it, and whether it needs a receipt. What it takes and gives must be serialisable by msgspec.

A file's name in a call is text that a person typed, or that the host gave out. Only the host opens it. Who is
asking, and whether they may act, is known to the `LocalHost` at the far end, and is no part of a call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from loopwatch.client.calls import acts, reads

# These are slow to load. `wire.py` loads those that a call needs when it crosses to another machine.
if TYPE_CHECKING:
    from loopwatch.config.proposal import Draft, ProposedLoop, WrittenSettings
    from loopwatch.core.model.commands import Command
    from loopwatch.core.model.conversation import Side, VisitKind
    from loopwatch.core.model.landing import Issue, LandingWish
    from loopwatch.core.model.measurement import CheckResult
    from loopwatch.host.values import (
        Attached,
        Bareness,
        Changes,
        Diff,
        DiffChoice,
        DiffPlace,
        FinishedRun,
        LandingOptions,
        LandingReport,
        LapPart,
        LogName,
        LogWindow,
        LoopChoice,
        Narration,
        NextProgress,
        Notes,
        OracleDraft,
        OracleFolder,
        OracleTrial,
        PackedBranch,
        PatchPage,
        ReviewMarks,
        RunState,
        Span,
        Trial,
    )
    from loopwatch.views.diagnosis import Why
    from loopwatch.views.doctor_findings import HealthCheck
    from loopwatch.views.folds import Fold
    from loopwatch.views.patch import PatchLine
    from loopwatch.views.report import Report
    from loopwatch.views.run_lists import OverviewTable

_A_DAY = 24 * 3600


class Host(Protocol):
    name: str | None  # None is this machine.
    read_only: bool  # So that a front end need not offer what the host would refuse.
    is_remote: bool
    patience_seconds: float  # How long a reading is tried again after its connection has dropped.
    listener: Callable[[str], object] | None  # It is given news of the connection, on any thread.

    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        """Gives the command that runs a program on the host, with this terminal as its own."""

    def close(self) -> None:
        """Ends any call that is only waiting for news."""

    def keep_runs(self, states: list[RunState] | None, heard_at: float) -> None:
        """A host that can be out of reach keeps these here. None says that those it has still hold."""

    def last_known_runs(self) -> tuple[list[RunState], float] | None:
        """Gives the runs that were kept, and when they were last heard of."""

    # Finding runs, reading where they stand, and sending them requests.

    @reads("runs")
    def find_run(
        self,
        name: str | None = None,  # An id, the start of one, or a name. None is the folder's latest run.
    ) -> RunState: ...

    @reads("runs")
    def read_run(self, run: str, known_version: str = "") -> RunState: ...

    @reads("runs")
    def read_graph(self, run: str) -> list[RunState]:
        """Gives every run of its graph, upstream first, or just the run itself."""

    @reads("runs")
    def list_run_names(self) -> list[str]:
        """Gives the names and ids, newest first, without reading the runs."""

    @reads("runs")
    def await_rest(self, runs: list[str], only: str | None, wait_seconds: float) -> bool:
        """Tells whether nothing can move without a person, or `only` has come to rest, within the wait."""

    @acts("runs", seconds=180)
    def send_request(
        self,
        run: str,
        request_id: str,
        command: Command,
        escalation: int | None = None,  # The one that the person was looking at.
    ) -> None:
        """Returns once the journal has granted it, and raises `Refused` if it was refused.

        Sending the same id again applies nothing, and gives the first answer. The host adds who asked.
        """

    @acts("runs")
    def release_run(self, run: str) -> bool:
        """Starts the loops of its graph that are due, and tells whether this queued run was one."""

    @reads("reloading")
    def preview_reload(self, run: str) -> list[str]:
        """Gives a sentence for each way in which a reload would weaken the gate."""

    @acts("reloading")
    def apply_reload(
        self,
        run: str,
        request_id: str,
        agreed_weaker: list[str],  # From the preview. If more would get weaker by now, it is refused.
    ) -> None:
        """The host reads the settings itself, since they may hold secrets."""

    # Following all of a host's runs, as a dashboard does.

    @reads("changes")
    def read_changes(
        self,
        since: int = 0,
        wait_seconds: float = 0.0,
        in_view: str | None = None,  # The run whose notes, settings file and processes are followed too.
        log: LogName | None = None,  # The log of that run which is on the screen.
        series: str = "",  # That of `since`.
    ) -> Changes:
        """Gives what has changed since a revision, as soon as anything has, or nothing when the wait is over.

        A result that is lost costs nothing: ask again from the same revision. Revision 0 gives every run, and
        so does one of another connection's series. A later call ends the wait of an earlier one.
        """

    # Starting runs: from settings and flags, from a form, or from a loop that something else runs.

    @reads("new_work")
    def look_for_git(self, folder: str = "") -> Bareness: ...

    @acts("new_work")
    def init_git(self, folder: str = "") -> None:
        """Makes a repository with one empty commit, unless the folder has a commit already."""

    @acts("runs")
    def start_loops(self, choice: LoopChoice) -> list[RunState]: ...

    @reads("runs")
    def await_baseline(self, runs: list[str], wait_seconds: float) -> bool:
        """Tells whether runs that this caller started are past their baseline, after a wait for that.

        A start that its baseline refuses leaves no run behind, and raises `BadInput`.
        """

    @reads("attach.attach_target", seconds=900, acts_if="hold")
    def attach(
        self,
        target: str | None,  # As it was typed: a run, or the pid, folder or log of a loop.
        choice: LoopChoice,
        hold: bool = False,
        lap_pattern: str | None = None,
    ) -> Attached:
        """Watching a loop changes nothing for it, and holding it does."""

    @reads("attach.take_over")
    def preview_take_over(
        self,
        run: str,
        choice: LoopChoice,  # Its flags change what was found. A None drops a value.
    ) -> list[tuple[str, str]]:
        """Gives labelled rows that describe the run which would go on, or raises `BadInput` if none could."""

    @acts("attach.take_over")
    def take_over_loop(self, run: str, choice: LoopChoice) -> RunState:
        """Gives the run that goes on."""

    @acts("attach.next_command")
    def begin_next(self, choice: LoopChoice, needs_goal: bool) -> RunState:
        """Begins a `loopwatch next` for the loop that this connection's process belongs to."""

    @acts("attach.next_command")
    def take_prompt(self) -> str | None:
        """Gives the running lap's prompt, once."""

    @acts("attach.next_command")
    def await_next(
        self,
        wait_for_answer: bool,  # An escalation is waited out.
    ) -> NextProgress: ...

    @reads("runs")
    def read_issue(
        self,
        issue: str,  # Its number, or its address.
    ) -> Issue: ...

    # Looking at the folder that the person is in: proposing a loop for it, and trying its gate.

    @reads("project")
    def propose_loop(
        self,
        folder: str = "",  # As it was typed. By default, the current one.
    ) -> ProposedLoop: ...

    @acts("project", seconds=600)
    def try_checks(self, commands: list[str], folder: str = "") -> list[CheckResult]:
        """Runs each for a short while, unless a run is at work in the folder."""

    @acts("project")
    def start_draft(self, draft: Draft, save: bool, folder: str = "") -> str:
        """Gives the id of the first run."""

    @acts("project")
    def write_settings(self, goal: str, agent: str = "", command: str = "") -> WrittenSettings: ...

    @reads("gate_trial", seconds=_A_DAY)  # Each check has a time limit of its own.
    def try_gate(self, choice: LoopChoice) -> Trial: ...

    @reads("doctor", seconds=600)
    def examine(self, send_alert: bool = False) -> list[HealthCheck]:
        """Checks the host, as `loopwatch doctor` does."""

    @reads("phone.doctor_checks", seconds=600)
    def examine_phone(self, send_alert: bool = False) -> list[HealthCheck]:
        """Checks the way from the host to the phone, if one is set up."""

    # Making an oracle for the folder that the person is in.

    @acts("new_oracle")
    def prepare_oracle(self) -> OracleFolder:
        """Makes the folder unless it is there, and reads it."""

    @acts("new_oracle", seconds=_A_DAY)  # The agent has a lap's time limit.
    def draft_oracle(self, flags: dict[str, Any]) -> OracleDraft: ...

    @acts("new_oracle", seconds=_A_DAY)  # Each check has a time limit of its own.
    def try_oracle(self, flags: dict[str, Any]) -> OracleTrial: ...

    @acts("new_oracle")
    def adopt_oracle(self) -> None:
        """Names the oracle in the settings file."""

    # Reading what a run has written: its logs, its notes and its story.

    @reads("log_reading")
    def read_log_window(
        self, run: str, log: LogName, last_lines: int, around: int | None = None, lines_around: int = 0
    ) -> LogWindow:
        """Gives a few lines of a log of any size: its last ones, and those on either side of a byte."""

    @reads("log_reading")
    def read_log_bytes(
        self,
        run: str,
        log: LogName,
        offset: int,  # A negative one counts from the end.
    ) -> bytes:
        """Gives up to a megabyte. A log that has not been written yet is empty."""

    @reads("log_reading")
    def list_lap_parts(self, run: str, attempt: int) -> list[LapPart]:
        """Gives those of the lap's errors and state file that have been kept."""

    @reads("log_reading", seconds=600)
    def search_logs(
        self, run: str, logs: list[LogName], text: str, start: tuple[int, int], backwards: bool = False
    ) -> tuple[int, int] | None:
        """Gives the next match's place in `logs`, and its byte. A later search calls an earlier one off."""

    @reads("log_reading")
    def read_notes(
        self,
        run: str,
        attempt: int | None = None,  # As that lap left them. 0 is the baseline, and None is as they are now.
    ) -> Notes: ...

    @acts("log_reading", masks="nothing")
    def locate_file(self, run: str, name: str, must_exist: bool = False) -> str:
        """Gives the name by which a program on the host can edit a file of the run's tree."""

    @reads("log_reading", advises=True)
    def narrate(
        self,
        told: dict[str, int],  # For each run, how many of its events the caller has had.
    ) -> Narration:
        """Gives the runs' next events in words, after a short wait for some."""

    @reads("log_reading")
    def read_fold(self, run: str, attempt: int, fold: Fold) -> list[PatchLine]:
        """Gives an edit as the lines of a diff, and a text as lines of context. Neither is numbered."""

    # Reading what laps changed.

    @reads("diffs", seconds=600)  # While a lap runs, the tree is snapshotted first.
    def read_diff(self, run: str, which: DiffChoice) -> Diff: ...

    @reads("diffs", seconds=600, masks="known_values")
    def read_whole_patch(self, run: str, span: Span, path: str | None = None) -> str:
        """Gives the whole patch as git writes it. To show one, read it by the page."""

    @reads("diffs", seconds=600, masks="known_values")
    def read_patch_page(self, run: str, span: Span, path: str, page: int = 0) -> PatchPage: ...

    @reads("diffs", masks="known_values")
    def read_patch_start(self, run: str, span: Span, most_lines: int) -> list[PatchLine]:
        """Gives the first lines of the patch of all files, and does not read the rest."""

    # What a review needs beside the diff. Comments themselves are requests, and part of the run.

    @reads("review_marks", masks="known_values")
    def read_review_marks(self, run: str, span: Span) -> ReviewMarks: ...

    @acts("review_marks")
    def mark_viewed(self, run: str, span: Span, paths: list[str], viewed: bool = True) -> None:
        """A mark lasts until its file changes. Once every file of the run is viewed, nothing is unread."""

    @reads("review_marks", seconds=600)
    def search_diff(
        self, run: str, span: Span, text: str, start: DiffPlace | None = None, backwards: bool = False
    ) -> DiffPlace | None:
        """Gives the next line of any file that has the text, going round. With no capitals, either case."""

    @reads("review_marks", seconds=600)
    def find_line(self, run: str, span: Span, path: str, line: int, side: Side = "new") -> DiffPlace:
        """Gives the place of a numbered line in a file's patch, or of the nearest that it shows."""

    # The diagnosis of a run, and its report.

    @reads("diagnosing", advises=True)
    def ask_why(self, run: str) -> Why: ...

    @reads("morning", advises=True)
    def read_report(self, run: str) -> Report:
        """Gives the report's parts for a terminal, which draws no chart."""

    @reads("morning", seconds=600, advises=True)
    def read_overview(self, runs: list[str]) -> OverviewTable: ...

    @reads("morning", seconds=600, advises=True)
    def write_report(
        self,
        runs: list[str],
        format: str = "md",
        as_list: bool = False,  # In JSON, even one run is given as an array.
    ) -> str: ...

    # Landing a run's work, and removing runs.

    @acts("land", advises=True, seconds=_A_DAY)  # It may run hooks and checks.
    def land_run(self, run: str, wish: LandingWish) -> LandingReport: ...

    @reads("land")
    def read_landing_options(self, run: str) -> LandingOptions: ...

    @reads("removal", seconds=900)
    def list_finished(
        self,
        name: str | None = None,  # One run, whatever its status. Otherwise, the ended runs of the folder.
        everywhere: bool = False,
        older_than_seconds: float = 0.0,
        force: bool = False,
    ) -> list[FinishedRun]: ...

    @acts("removal")
    def remove_run(self, run: str) -> None:
        """Removes only what `list_finished` allowed. A run that has come back to life since is refused."""

    # Stepping into a run's tree.

    @acts("shell_or_chat", masks="nothing")
    def prepare_visit(
        self,
        run: str,
        kind: VisitKind,
        cut: bool = False,  # A lap that is running is cut short, and not waited for.
        item: str | None = None,  # It opens in the worktree of the worker that has this item.
    ) -> list[str]:
        """Gives the command that holds the loop and opens a shell or a chat, for `on_terminal`."""

    # What only a caller on another machine needs: a folder to work in, and a branch to take home.

    @reads("ssh_calls")
    def enter_folder(self, candidates: list[str]) -> None:
        """Makes the first of these that exists the folder of this connection's later calls."""

    @reads("ssh_calls", seconds=900)
    def pack_branch(
        self,
        run: str,
        branch: str,
        have: list[str],  # Commits that the caller has, with all their history.
    ) -> PackedBranch:
        """Packs what a branch of the run's repository has, and the caller lacks, for `read_pack`."""

    @reads("ssh_calls", masks="nothing")
    def read_pack(self, offset: int) -> bytes:
        """Gives up to a megabyte of the pack that this connection made last."""
