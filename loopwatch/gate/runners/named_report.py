"""The report files that a check's `junit` setting names. Only what this run wrote counts."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from loopwatch.base.size_limits import REPORT_BYTES
from loopwatch.base.text import decode
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners.formats import junit, tap, trx

# An overlay is gone with its last process, so the files are copied out from inside.
_COPY_OUT = """copy=$1 pattern=$2; shift 2; "$@"; code=$?; IFS=
[ -d "$pattern" ] && pattern=$pattern/*.xml
for file in $pattern; do [ -f "$file" ] && cat "$file" >>"$copy"; done; exit $code"""


def read(copy: Path) -> SuiteReport | None:
    if not copy.exists():
        return None
    text = decode(junit.read_report_file(copy))
    if "<TestRun" in text:
        return trx.parse(text)
    if "<test" not in text and (report := tap.parse(text.splitlines())):
        return report
    return junit.parse(text)


def copying_out(argv: list[str], setting: str, copy: Path) -> list[str]:
    return ["/bin/sh", "-c", _COPY_OUT, "junit", str(copy), _pattern_for(setting), *argv]


def _pattern_for(setting: str) -> str:
    """The setting names a file, a glob or a folder."""
    return f"{setting}*.xml" if setting.endswith("/") else setting


def matches(root: Path, setting: str) -> list[Path]:
    pattern = _pattern_for(f"{setting}/" if os.path.isdir(root / setting) else setting)
    return [root / name for name in sorted(glob.glob(pattern, root_dir=root)) if os.path.isfile(root / name)]


@contextlib.contextmanager
def fresh_only(root: Path, setting: str, copy: Path) -> Iterator[None]:
    """Moves what the block writes to the JUnit files into `copy`, and leaves them as they were."""
    stale = {path: (_stamp(path), _start_of(path)) for path in matches(root, setting)}
    try:
        yield
    finally:
        for path in matches(root, setting):
            stamp, content = stale.get(path, (None, None))
            if stamp == _stamp(path):
                continue
            with contextlib.suppress(OSError), copy.open("ab") as gathered:
                if gathered.tell() <= REPORT_BYTES:
                    gathered.write(_start_of(path))
                if content is None:
                    path.unlink()
                elif len(content) <= REPORT_BYTES and not path.is_symlink():
                    path.write_bytes(content)


def _start_of(path: Path) -> bytes:
    """Reads enough of a report to tell that it is over the limit."""
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, REPORT_BYTES + 1))


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
