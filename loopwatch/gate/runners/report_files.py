"""Finds the JUnit, TRX and TAP files that a command wrote: those that `junit` names, and those unasked.

A file counts only if it changed after a marker that is made just before the command starts. The search is a
shell script, because an overlay is gone with its last process and has to be searched from inside.
"""

import contextlib
import glob
import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from loopwatch.base.size_limits import REPORT_BYTES
from loopwatch.base.text import decode
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners.check_run import ReportRequest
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


# Builds copy the tests' data into some of these, and that may well be a report with failures in it.
_NOT_SEARCHED = (
    *(".git", "node_modules", "site-packages", "vendor", "__pycache__"),
    *("fixtures", "__fixtures__", "testdata", "resources", "classes", "test-classes"),
)
_PRUNED = " -o ".join(f"-name {name}" for name in _NOT_SEARCHED)
_SEARCH = rf"""find . \( {_PRUNED} \) -prune -o \( -name '*.xml' -o -name '*.trx' -o -name '*.tap' \) \
  -type f -cnewer "$folder/started" -exec sh -c '
    grep -lE "<testcase|<UnitTestResult|^(not )?ok" "$@" | while IFS= read -r file; do
      printf "\0%s\0" "$file"; tr -d "\000" <"$file"
    done
  ' search {{}} + >"$folder/written" 2>/dev/null"""
_RUN_COMMAND = 'folder=$1; shift; "$@"; code=$?'
_END_IF_HEARD = 'for file in "$folder"/*.json; do [ -e "$file" ] && exit $code; done'
_SEARCH_SECONDS = 120
_JUNIT = re.compile(r"\s*+(?><!--.*?-->\s*|<\?.*?\?>\s*)*+<testsuites?[\s>]", re.DOTALL)
# Linters can write JUnit too. Their "tests" are complaints, which rightly vanish when they are mended.
_LINTER = re.compile(
    r"<testsuites? [^<>]*(?:name|package)=[\"'](?:org\.)?"
    r"(?:eslint|ruff|mypy|flake8|pylint|stylelint|rubocop|biome|phpstan|PHP_CodeSniffer)\b",
    re.IGNORECASE,
)
_BUILD_FOLDER = re.compile(r"(.*/|)(?:target|build)/")
_JVM_SOURCES = ("java/{}.java", "kotlin/{}.kt", "java/{}.kt", "groovy/{}.groovy", "scala/{}.scala")


def mark_start(request: ReportRequest) -> None:
    marker = request.folder / "started"
    marker.touch()
    # File times move in steps, and a quick command can write its report within the marker's own step.
    just_before = marker.stat().st_mtime_ns - 1
    os.utime(marker, ns=(just_before, just_before))


def searching_afterwards(request: ReportRequest, argv: list[str], *, even_if_heard: bool) -> list[str]:
    """A runner was heard if its hook left a report."""
    script = "\n".join([_RUN_COMMAND, "" if even_if_heard else _END_IF_HEARD, _SEARCH, "exit $code"])
    return ["/bin/sh", "-c", script, "loopwatch", str(request.folder), *argv]


def search(request: ReportRequest) -> None:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        subprocess.run(
            ["/bin/sh", "-c", _SEARCH],
            cwd=request.root,
            env={
                "PATH": request.env.get("PATH", "") + os.pathsep + os.defpath,
                "folder": str(request.folder),
            },
            stdin=subprocess.DEVNULL,
            timeout=_SEARCH_SECONDS,
        )


def reports(request: ReportRequest) -> Iterator[tuple[str, SuiteReport]]:
    """Yields each file that the search found with tests in it, by its path."""
    found = request.folder / "written"
    parts = junit.read_report_file(found).split(b"\0")[1:] if found.exists() else []
    for name, content in sorted(zip(parts[::2], parts[1::2], strict=False)):
        path = posixpath.normpath(os.fsdecode(name))
        if (
            request.upper
            and (request.upper / path).is_file()
            and (request.upper / path).read_bytes() == content
        ):
            continue  # It was laid on the stage a moment before the command started.
        report = _parse(request, path, decode(content).lstrip("\ufeff"))
        if report and report.outcomes:
            yield path, report


def is_from_linter(text: str) -> bool:
    return bool(_LINTER.search(text))


def is_junit(text: str) -> bool:
    return bool(_JUNIT.match(text)) and not is_from_linter(text)


def _parse(request: ReportRequest, path: str, text: str) -> SuiteReport | None:
    if path.endswith(".trx"):
        return trx.parse(text)
    if path.endswith(".tap"):
        return tap.parse(text.splitlines(), str(request.root))
    if not is_junit(text):
        return None
    return junit.parse(text, lambda case: _file_of(request, path, case))


def _file_of(request: ReportRequest, report_path: str, case: junit.Attributes) -> str | None:
    if declared := junit.declared_file(case, request.relative):
        return declared
    # Maven and Gradle name only the class, but their layout says where its source is.
    if module := _BUILD_FOLDER.match(report_path):
        stem = case.get("classname", "").partition("$")[0].replace(".", "/")
        places = (f"{module[1]}src/test/{place.format(stem)}" for place in _JVM_SOURCES)
        return next(filter(request.has_file, places), None)
    return None
