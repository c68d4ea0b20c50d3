"""Runs one command, in the work tree or a stand-in for it, and says how it went."""

import contextlib
import functools
import os
import posixpath
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from loopwatch.base.size_limits import ReportTooLarge
from loopwatch.core.model.measurement import CheckResult, DeniedWrite, Protection
from loopwatch.core.model.settings import Check, Settings
from loopwatch.core.rules import luck, suite, violations
from loopwatch.core.rules.suite import Expectation, SuiteReport
from loopwatch.gate import excerpt, outcomes, shell_commands
from loopwatch.gate.denied_writes import denied_writes, sandbox_sign
from loopwatch.gate.preflight import missing_program
from loopwatch.gate.protection import confinement, push_block
from loopwatch.gate.runners import collector, report_files
from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.process import check_turns, job
from loopwatch.process.job import Exit, Job, JobSpec
from loopwatch.process.sandbox import Confinement, confine, cut_off
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.workspace import checkout
from loopwatch.workspace.worktrees import worktree_of

_LIBRARY = re.compile(r"(site|dist)-packages|python\d\.\d+t?")


def fresh(root: Path, source_folders: Iterable[str], cache: Path) -> dict[str, str]:
    """Variables under which the tree's own files are compiled afresh, and no bytecode lands in it.

    Python runs a cached .pyc if the source's size and time match, whatever the source now says.
    """
    has_bytecode = any(os.access(f"{root}/{folder}/__pycache__", os.F_OK) for folder in source_folders)
    if not has_bytecode and not _is_part_of_a_repository(root):
        return {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": ""}
    # A cache elsewhere also passes over the libraries' bytecode, so theirs is kept for the whole run.
    _keep_only_libraries(cache)
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}


def _is_part_of_a_repository(root: Path) -> bool:
    """Then a check may import source that lies outside the folders which we know."""
    return not (root / ".git").exists() and any((folder / ".git").exists() for folder in root.parents)


def _keep_only_libraries(cache: Path) -> None:
    for entry in os.scandir(cache):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry)
        elif entry.name.startswith("gate-"):
            shutil.rmtree(entry, ignore_errors=True)
        elif not _LIBRARY.fullmatch(entry.name):
            _keep_only_libraries(Path(entry))


Heard = tuple[Exit, SuiteReport | None, Path]  # The last is its log.
JobCallback = Callable[[str, Job, Path], None]

WHOLE: frozenset[str] = frozenset()  # Where a run may be narrowed, this stands for all of the check.

_LONGEST_VARIABLE = 100_000  # Linux refuses to start a program with one over 128 KiB.
_NAMED_REPORT = "named.xml"
_UNSEEN_SECONDS = 0.5
_IDLE = ("sleep", "2147483647")
_PYTEST_FOUND_NO_TESTS = 5
_FOUND_NO_TESTS = re.compile(r"^(Error: )?No test(s| files) found(, exiting with code 1|$|:)", re.MULTILINE)


@dataclass(frozen=True)
class RunSite:
    """Says where a command runs: the work tree, a clone, or an overlay whose writes are thrown away."""

    root: Path
    overlay: bool = False
    upper: Path | None = None
    removed: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    writable: tuple[Path, ...] = ()
    only: frozenset[str] = WHOLE  # Run just these test files and tests, where the runner allows.
    prefix: str = ""  # As "a/b/", where the overlay or the clone is of the whole repository around `root`.
    is_cut_off: bool = False  # No service can be reached from it. That takes an overlay.

    def top_of(self, folder: Path) -> Path:
        """Goes up from `root`, `upper` or the work tree to where the overlay or the clone begins."""
        return folder.parents[self.prefix.count("/") - 1] if self.prefix else folder


@dataclass(frozen=True)
class CheckRun:
    result: CheckResult
    report: SuiteReport | None


class CheckRunner:
    def __init__(
        self,
        settings: Settings,
        tree: Path,
        folder: RunFolder,
        env: Mapping[str, str],
        protection: Protection,
        lock_fd: int | None,
        tick: JobCallback,
    ) -> None:
        self.settings = settings
        self.tree = tree
        self.folder = folder
        self.env = env
        self.protection = protection
        self._lock_fd = lock_fd
        self._tick = tick
        self._caches = folder.scratch / "caches"
        self._source_folders: set[str] = set()
        self._files: Collection[str] = ()
        self._changed: Sequence[str] = ()
        self._unread_reports: dict[Path, str] = {}  # Why, by the log of the command's run.
        self._worktree = worktree_of(tree)
        self.may_have_written = False  # Whether a check that has run could have changed the tree.

    def look_at(self, files: Collection[str], changed: Sequence[str]) -> None:
        """Notes the tree that the next commands will find."""
        self._source_folders = {path.rpartition("/")[0] for path in files if path.endswith(".py")}
        self._files = set(files)
        self._changed = changed

    def narrowed_to(self, tests: Iterable[str]) -> frozenset[str]:
        """Returns what to run for these tests: each by its id or else its file, or else the whole check."""
        file_of = functools.cache(lambda name: violations.file_of(name, self._files))
        only = set()
        for test in tests:
            name = suite.suite_of(test)
            file = file_of(name)
            if file is None:
                return WHOLE
            only.add(test if file == name else file)
        return frozenset(only)

    @contextlib.contextmanager
    def temporary(self) -> Iterator[Path]:
        # A tree cannot be cloned into itself, nor have a layer of its overlay inside it.
        inside_tree = self.folder.scratch.is_relative_to(self.tree)
        parent = None if inside_tree else make_private(self.folder.scratch)
        with tempfile.TemporaryDirectory(prefix="gate-", dir=parent, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()

    def log_for(self, check: Check, attempt: int, purpose: str = "") -> Path:
        name = re.sub(r"[^A-Za-z0-9]+", "-", check.name).strip("-")[:40]
        stem = f"{name}-{outcomes.key(check.run)}".lstrip("-") + (f".{purpose}" if purpose else "")
        return make_private(self.folder.lap(attempt).checks) / f"{stem}.log"

    def check(self, check: Check, expected: Expectation, log: Path, place: RunSite | None = None) -> CheckRun:
        """Runs a check, and runs a test that newly fails once more."""
        place = place or RunSite(self.tree)
        first = (*self.listen(check, place, log), log)
        ended, report, log = self.repeated(check, expected, place, first)
        return CheckRun(self.result(check, ended, report, expected, log), report)

    def repeated(
        self, check: Check, expected: Expectation, place: RunSite, first: Heard, times: int = 1
    ) -> Heard:
        """The first run stands, unless a later one shows that a test which newly failed is flaky."""
        ended, report, log = first
        if report is None or ended.code == 0 or ended.timed_out:
            return first
        failed = report.having("failed") - expected.known
        if failed <= expected.old or not all(map(suite.is_loaded, failed)):
            return first
        seconds = ended.seconds
        last_whole = first

        def run(tests: frozenset[str]) -> SuiteReport | None:
            nonlocal seconds, last_whole
            again_log = log.with_suffix(".again.log")
            again, second = self.listen(check, replace(place, only=self.narrowed_to(tests)), again_log)
            seconds += again.seconds
            if second is None or again.timed_out:
                return None
            if not second.narrowed:
                last_whole = (again, second, again_log)
            return second

        repeated = luck.without_bad_luck(report, expected.known, run, times)
        if repeated.flaky:
            ended = last_whole[0]
            report = repeated
            log = last_whole[2]
        return replace(ended, seconds=seconds), report, log

    def listen(
        self, check: Check, place: RunSite, log: Path, stderr_log: Path | None = None
    ) -> tuple[Exit, SuiteReport | None]:
        if self._worktree:
            junit = check.junit and self._worktree.repoint(check.junit)
            check = structs.replace(check, run=self._worktree.repoint(check.run), junit=junit)
        with self._turn(alone=False) as turn:
            ended, report = self._listen_once(check, place, log, stderr_log)
            was_alone = turn is None or turn.was_alone()
        # A suspended machine drops connections, and another run's check may have had the port. Neither is a
        # finding.
        if (ended.slept or not was_alone) and (ended.code != 0 or ended.timed_out):
            with self._turn(alone=True):
                return self._listen_once(check, place, log, stderr_log)
        return ended, report

    @contextlib.contextmanager
    def _turn(self, *, alone: bool) -> Iterator[check_turns.CheckTurn | None]:
        if not (self._worktree or self.folder.journal.exists()):
            yield None  # It is no run's, as with `loopwatch check`, which leaves nothing behind.
            return
        project = self._worktree.repointer.originals[-1] if self._worktree else self.tree
        top = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
        with self.busy_with("other run's") as tick:

            def wait() -> None:
                tick()
                time.sleep(job.TICK_SECONDS)

            with check_turns.turn(self.folder.home, top, alone=alone, wait=wait) as turn:
                yield turn

    @contextlib.contextmanager
    def busy_with(self, name: str) -> Iterator[Callable[[], None]]:
        """Gives a function to call during long work of our own, which shows it and lets a person stop it."""
        log = self.folder.scratch / "busy.log"
        due = time.monotonic() + _UNSEEN_SECONDS
        with contextlib.ExitStack() as stack:
            # The supervisor stays within reach only while a job runs.
            idle = functools.cache(lambda: stack.enter_context(Job(JobSpec(_IDLE, self.tree, self.env, log))))

            def tick() -> None:
                if time.monotonic() > due:
                    self._tick(name, idle(), log)

            yield tick

    def _listen_once(
        self, check: Check, place: RunSite, log: Path, stderr_log: Path | None
    ) -> tuple[Exit, SuiteReport | None]:
        with self.temporary() as folder:
            request = ReportRequest(check.run, folder, place.root, self._environment(place, folder))
            if check.junit is None:
                _narrow(request, place.only)
            request.upper = place.upper
            request.logs = [log, *filter(None, [stderr_log])]
            if place.upper:
                _make_newest(place.top_of(place.upper))
            may_write = not shell_commands.only_reads(check.run)
            self.may_have_written |= may_write
            with request.cleanup:
                collector.prepare(request)
                if check.junit is None:
                    argv = job.shell(check.run)
                    if place.overlay and may_write:
                        always = collector.build_may_report(request)
                        argv = report_files.searching_afterwards(request, argv, even_if_heard=always)
                else:
                    argv = _with_named_report(check.run, check.junit, place, request)
                argv = self.confined(argv, _without(request.stale, place), folder, command=check.run)
                command = JobSpec(argv=argv, cwd=place.root, env=request.env, log=log, stderr_log=stderr_log)
                ended = self.run(check.name, command, check.timeout_seconds)
            self._unread_reports.pop(log, None)
            try:
                if check.junit is None:
                    hooked = shell_commands.starts_runner(check.run)
                    searched = place.overlay or not may_write
                    report = collector.report(request, ended.code, searched=searched, hooked=hooked)
                else:
                    report = report_files.read(folder / _NAMED_REPORT)
            except ReportTooLarge as limit:
                self._unread_reports[log] = f"its test report {limit}, so only the exit code counts"
                report = None
        return ended, report and suite.with_exit_code(report, ended.code)

    def run(self, name: str, command: JobSpec, timeout_seconds: float | None) -> Exit:
        locked = replace(command, lock_fd=self._lock_fd)
        return job.run(locked, timeout_seconds, lambda running: self._tick(name, running, command.log))

    def confined(self, argv: list[str], place: RunSite, *writable: Path, command: str = "") -> list[str]:
        tree = place.top_of(self.tree)
        if self.protection.level != "none" and command not in self.protection.unconfined:
            usual = confinement(self.settings, tree, self.folder, self.protection, self.env)
        elif place.overlay:
            usual = Confinement(tree)
        else:
            return argv
        if place.is_cut_off:
            usual = cut_off(usual)
        # A clone may reach the work tree through links, and must not write to it that way.
        beside = () if place.root == self.tree else (tree,)
        # An oracle may lay its own tests over protected ones, in its overlay.
        unprotected = beside or "ORACLE" in place.env
        return confine(
            argv,
            replace(
                usual,
                tree=place.top_of(place.root),
                writable=(*usual.writable, *writable, *place.writable, self._caches),
                visible=(*usual.visible, *beside, *([] if HOOKS.is_relative_to(place.root) else [HOOKS])),
                read_only=() if unprotected else usual.read_only,
                overlay=place.overlay,
                upper=place.upper and place.top_of(place.upper),
                removed=tuple(posixpath.normpath(place.prefix + path) for path in place.removed),
            ),
        )

    def denied_writes(self, check: Check, log: Path) -> tuple[DeniedWrite, ...]:
        if not self.protection.confines(check.run):
            return ()
        return denied_writes([log], self.protection, self._usual_confinement)

    def _usual_confinement(self) -> Confinement:
        return confinement(self.settings, self.tree, self.folder, self.protection, self.env)

    @cached_property
    def _push_block(self) -> dict[str, str]:
        return push_block(self.settings, self.tree, self.folder, self.protection, self.env)

    def cannot_run(self, command: str, ended: Exit, output: str) -> bool:
        """A missing file in the tree is the agent's to write, so only a program from outside counts."""
        if ended.code == 127:
            return missing_program(command, self.env) is not None
        return ended.code == 1 and bool(re.fullmatch(r"\S*python\S*: No module named pytest", output))

    def _environment(self, place: RunSite, reports: Path) -> dict[str, str]:
        listing = "\n".join(self._changed)
        lines = "".join(f"{path}\n" for path in self._changed)
        (reports / "changed").write_text(lines, errors="surrogateescape")
        env = {
            **self.env,
            **self._push_block,
            **place.env,
            "LOOPWATCH_CHANGED_LIST": str(reports / "changed"),
        }
        env |= fresh(place.root, self._source_folders, make_private(self._caches / "python"))
        if self.settings.gate.ignore_known_failures or self.settings.plan or "LOOPWATCH_KEEP_GOING" in env:
            # One file that cannot be imported must not keep the other files' tests from being heard.
            options = env.get("PYTEST_ADDOPTS", "")
            env["PYTEST_ADDOPTS"] = f"{options} --continue-on-collection-errors".strip()
        env.pop("LOOPWATCH_CHANGED_FILES", None)
        # A list that was cut short would have a check pass over files in silence.
        if len(listing.encode(errors="replace")) <= _LONGEST_VARIABLE:
            env["LOOPWATCH_CHANGED_FILES"] = listing
        if self.protection.level == "strict":
            env |= {"XDG_CACHE_HOME": str(self._caches), "GOCACHE": str(self._caches / "go")}
        return env

    def result(
        self, check: Check, ended: Exit, report: SuiteReport | None, expected: Expectation, log: Path
    ) -> CheckResult:
        code = 0 if expected.no_tests_yet and _found_no_tests(ended, report, log) else ended.code
        green, note = (False, "") if ended.timed_out else suite.judge(code, report, expected)
        if log in self._unread_reports and not ended.timed_out:
            green = ended.code == 0
            note = f"exit {ended.code}; {self._unread_reports[log]}"
        elif note == suite.NO_REPORT and check.junit:
            note = f"exited 0, but did not write {check.junit}"
        tests = suite.tally(report, expected.known) if report else None
        excused = (*tests.known, *tests.flaky) if tests else ()
        failed = tests.failed if tests else ()
        tail = "" if green else excerpt.read(log, excused, failed)
        denied = () if green else self.denied_writes(check, log)
        may_be_the_sandbox = not (green or denied) and self.protection.confines(check.run)
        return CheckResult(
            name=check.name,
            command=check.run,
            green=green,
            exit_code=ended.code,
            seconds=ended.seconds,
            tests=tests,
            timed_out=ended.timed_out,
            cannot_run=self.cannot_run(check.run, ended, tail),
            note=note,
            excerpt=tail,
            output_lines=excerpt.count_lines(log),
            log=str(log.relative_to(self.folder.path)),
            denied_writes=denied,
            sandbox_sign=sandbox_sign(log) if may_be_the_sandbox else "",
        )


def _narrow(request: ReportRequest, only: frozenset[str]) -> None:
    request.only = frozenset(map(suite.suite_of, only))
    for test in sorted(only):
        file, _, name = test.partition("::")
        if file not in only:
            request.only_tests.setdefault(file, []).append(name.partition("[")[0])


def _found_no_tests(ended: Exit, report: SuiteReport | None, log: Path) -> bool:
    """Tells whether a runner failed only because it has nothing to run."""
    if report is None or report.outcomes:
        return False
    return ended.code == _PYTEST_FOUND_NO_TESTS or bool(_FOUND_NO_TESTS.search(excerpt.read(log)))


def _with_named_report(command: str, junit: str, place: RunSite, request: ReportRequest) -> list[str]:
    """Returns the command line for a check that names its report, which is then the only thing heard."""
    # Without this variable the hooks do nothing, and the user's own report is left to be written.
    del request.env["LOOPWATCH_REPORTS"]
    request.env["PYTEST_ADDOPTS"] = request.env["LOOPWATCH_USER_ADDOPTS"]
    argv = job.shell(command)
    copy = request.folder / _NAMED_REPORT
    if place.overlay and not posixpath.normpath(junit).startswith(("/", "../")):
        request.stale += [
            str(path.relative_to(place.root)) for path in report_files.matches(place.root, junit)
        ]
        return report_files.copying_out(argv, junit, copy)
    request.cleanup.enter_context(report_files.fresh_only(place.root, junit, copy))
    return argv


def _without(stale: list[str], place: RunSite) -> RunSite:
    if place.overlay:
        return replace(place, removed=(*place.removed, *stale))
    for path in stale:
        with contextlib.suppress(OSError):
            checkout.remove(place.root, path)
    return place


def _make_newest(upper: Path) -> None:
    """A build tool goes by times, and must not take what it built from the tree for these files' output."""
    for path in upper.rglob("*"):
        os.utime(path, follow_symlinks=False)
