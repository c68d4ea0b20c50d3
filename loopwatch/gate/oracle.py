"""The check that the agent never sees. It runs the agent's code, so it is not told the answer either."""

import codecs
import contextlib
import hashlib
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from loopwatch.base.errors import BadInput
from loopwatch.base.text import count, decode, listed, one_line
from loopwatch.core.model.measurement import OracleResult
from loopwatch.core.model.settings import Check, Oracle
from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Expectation, SuiteReport
from loopwatch.gate import excerpt, outcomes, shell_commands
from loopwatch.gate.check_runner import CheckRunner
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful, Stages
from loopwatch.process.job import Exit
from loopwatch.store.folder import RunFolder, make_private

# Gives a folder a name that a shell command can use without quotes.


@contextlib.contextmanager
def plain_name(folder: Path) -> Iterator[Path]:
    """Yields the folder itself, or a link to it.

    A link shows nothing to a lap from which the folder is hidden.
    """
    if _is_plain(str(folder)):
        yield folder
        return
    parent = tempfile.gettempdir() if _is_plain(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="loopwatch-", dir=parent, ignore_cleanup_errors=True) as scratch:
        link = Path(scratch, folder.name)
        link.symlink_to(folder)
        yield link


def _is_plain(path: str) -> bool:
    return shlex.quote(path) == path


TIMED_OUT = "timed out"
_STAGE_FOLDER = re.compile(r"\bgate-\w{8}(?=[./]oracle\b)")
_SLACK_BYTES = 1 << 20
_NOT_PINNED = (".git", "__pycache__")


def pin(oracle: Oracle | None, folder: RunFolder) -> None:
    """Links are followed, so that nothing in the copy can change later."""
    draft = folder.oracle.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    make_private(draft)
    if oracle and oracle.dir:
        unwanted = shutil.ignore_patterns(*_NOT_PINNED)
        try:
            shutil.copytree(
                oracle.dir, draft, ignore=unwanted, ignore_dangling_symlinks=True, dirs_exist_ok=True
            )
        except OSError as error:
            raise BadInput(f"Cannot copy the oracle from {oracle.dir}: {one_line(str(error))}") from error
        for inside, _, _ in os.walk(draft):
            os.chmod(inside, 0o700)
    shutil.rmtree(folder.oracle, ignore_errors=True)
    draft.rename(folder.oracle)


def was_edited(oracle: Oracle | None, folder: RunFolder) -> bool:
    """Tells whether the oracle's folder differs from the pinned copy."""

    def contents(top: Path) -> dict[Path, bytes]:
        found = {}
        for inside, folders, names in os.walk(top, followlinks=True):
            folders[:] = [name for name in folders if name not in _NOT_PINNED]
            for path in (Path(inside, name) for name in names if name not in _NOT_PINNED):
                if path.is_file():
                    found[path.relative_to(top)] = hashlib.sha256(path.read_bytes()).digest()
        return found

    return bool(
        oracle
        and oracle.dir
        and folder.oracle.exists()
        and contents(Path(oracle.dir)) != contents(folder.oracle)
    )


def ask(
    oracle: Oracle,
    runner: CheckRunner,
    stages: Stages,
    attempt: int,
    snapshot: str,
    layer: Layer | None = None,
    log_name: str = "oracle.log",
) -> OracleResult:
    """`snapshot` is the tree as it is now, and `layer` takes some of its files back to another time."""
    folder = runner.folder
    log = make_private(folder.lap(attempt).path) / log_name
    errors = log.with_suffix(".stderr.log") if oracle.expect else None
    try:
        with stages.open(stages.methods()[0], snapshot) as stage:
            # A copy for each use, which the code under test cannot spoil for the next.
            copy = Path(shutil.copytree(folder.oracle, stage.folder / "oracle"))
            if oracle.expect and (copy / oracle.expect).resolve().is_relative_to(copy):
                (copy / oracle.expect).unlink()
            check = Check("oracle", _by_variable(oracle), oracle.timeout_seconds)
            with plain_name(copy) as name:
                place = stage.place(layer or Layer(snapshot), {"ORACLE": str(name)})
                # pytest lists the folder that holds both the oracle and a copy of the tree.
                in_view = stage.folder if stage.method == "clone" else copy
                linked = () if name == copy else (name.parent,)
                place = replace(place, writable=(*place.writable, in_view, *linked))
                ended, report = runner.listen(check, place, log, errors)
                report = _with_lasting_ids(report, name.parent.name)
        answer = (folder.oracle / oracle.expect).read_bytes() if oracle.expect else None
    except (StageNotFaithful, OSError) as error:
        reason = one_line(str(error)) or "the tree could not be copied"
        return OracleResult(False, f"could not be set up: {reason}", cannot_run=True)
    if attempt == 0:
        outcomes.write(_first_report_file(folder), report)
    tail = excerpt.read(errors or log)
    detail = _objection(oracle, ended, report, first_report(folder), tail)
    if not detail and answer is not None:
        detail = _difference(answer, log)
    broken = runner.cannot_run(oracle.run, ended, tail)
    return OracleResult(
        passed=not detail,
        detail=detail,
        cannot_run=broken,
        seconds=ended.seconds,
        log=str(log.relative_to(folder.path)),
    )


def first_report(folder: RunFolder) -> SuiteReport | None:
    return _with_lasting_ids(outcomes.read(_first_report_file(folder)))


def _with_lasting_ids(report: SuiteReport | None, temporary: str | None = None) -> SuiteReport | None:
    """A runner may name a test by its whole path, and each copy of the oracle has a new folder."""
    if report is None:
        return None

    def lasting(text: str) -> str:
        if temporary:
            text = text.replace(temporary, "stage")
        return _STAGE_FOLDER.sub("stage", text)

    return structs.replace(
        report,
        outcomes={lasting(test): outcome for test, outcome in report.outcomes.items()},
        skipped_by={lasting(test): lasting(file) for test, file in report.skipped_by.items()},
    )


def _first_report_file(folder: RunFolder) -> Path:
    return folder.lap(0).path / "oracle.json"


def _by_variable(oracle: Oracle) -> str:
    """Rewrites the oracle's command to name its folder as $ORACLE.

    A command that spells the folder out must get the pinned copy too.
    """
    if not oracle.dir:
        return oracle.run
    spellings = [oracle.dir]
    if Path(oracle.dir).is_relative_to(Path.home()):
        below = Path(oracle.dir).relative_to(Path.home())
        spellings += [f"~/{below}", f"$HOME/{below}"]
    spelled = rf"(?<![\w/.'-])(?:{'|'.join(map(re.escape, spellings))})(?![\w.-])"
    return re.sub(spelled, "${ORACLE}", oracle.run)


def _objection(
    oracle: Oracle, ended: Exit, report: SuiteReport | None, first: SuiteReport | None, tail: str
) -> str:
    if ended.timed_out:
        return TIMED_OUT
    expected = Expectation(reports=first is not None or shell_commands.starts_runner(oracle.run))
    green, note = suite.judge(ended.code, report, expected)
    if report and (failed := sorted(report.having("failed"))):
        return f"{count(len(failed), 'test')} failed: {listed(failed)}"
    if not green:
        last_line = one_line(tail.rpartition("\n")[2])
        return note or (f"exited {ended.code}: {last_line}" if last_line else f"exited {ended.code}")
    return _tests_not_run(report, first) if report else ""


def _tests_not_run(report: SuiteReport, first: SuiteReport | None) -> str:
    skipped_by_the_tree = {test for test, file in report.skipped_by.items() if file != suite.suite_of(test)}
    required = first.having("passed", "failed") if first else frozenset()
    newly = skipped_by_the_tree - (first.having("skipped") if first else frozenset())
    if gone := suite.lost(required | newly, report).tests:
        return f"{count(len(gone), 'test')} did not run: {listed(gone)}"
    return "" if report.having("passed") else "no test passed"


def _difference(answer: bytes, log: Path) -> str:
    """Line ends, and blank space at the very end, do not count."""
    with log.open("rb") as file:
        printed = file.read(len(answer) + _SLACK_BYTES)
        whole = not file.read(1)
    wanted = _lines(answer)
    got = _lines(printed)
    if whole and wanted == got:
        return ""
    line = next((n for n, pair in enumerate(zip(wanted, got, strict=False)) if pair[0] != pair[1]), None)
    if line is None:
        return f"expected {count(len(wanted), 'line')}, got {len(got) if whole else 'far more'}"
    where = f" on line {line + 1}" if len(wanted) > 1 else ""
    return f'expected "{one_line(decode(wanted[line]), 60)}"{where}, got "{one_line(decode(got[line]), 60)}"'


def _lines(content: bytes) -> list[bytes]:
    return content.removeprefix(codecs.BOM_UTF8).rstrip().splitlines() or [b""]
