"""Each attempt's per-test results, kept beside its checks' logs."""

import hashlib
from pathlib import Path

import msgspec

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.store.folder import RunFolder, make_private, write_private

_SUFFIX = ".tests.json"


def read_outcomes(folder: RunFolder, attempt: int) -> dict[str, Outcome] | None:
    """Returns the per-test results of all an attempt's checks, or None where only exit codes are known.

    Attempt 0 is the baseline.
    """
    files = sorted(folder.lap(attempt).checks.glob(f"*{_SUFFIX}"))
    report = suite.combine([report for file in files if (report := read(file))])
    return report.outcomes if report else None


def key(command: str) -> str:
    return hashlib.sha256(command.encode(errors="replace")).hexdigest()[:8]


def file_for(folder: RunFolder, attempt: int, command: str) -> Path:
    return folder.lap(attempt).checks / f"{key(command)}{_SUFFIX}"


def read(file: Path) -> SuiteReport | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=SuiteReport)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def write(file: Path, report: SuiteReport | None) -> None:
    if report is None:
        file.unlink(missing_ok=True)
    else:
        make_private(file.parent)
        write_private(file, msgspec.json.encode(report))
