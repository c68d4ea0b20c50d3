"""Hears the test runners that a command starts, however deep in scripts, with no change to the project.

Every runner prepares the command's environment. Afterwards, the best evidence that there is counts:

1. What the runners that we know reported, through a hook or in their output.
2. JUnit, TRX or TAP files that the command wrote.
3. JUnit, TRX or TAP that it printed.
4. Its summary lines, which give counts and no names.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners import known_runners, report_files
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.formats import junit, printed_totals, tap, trx
from loopwatch.gate.runners.interface import Globs

_SUMMARY_BYTES = 1 << 20
_USUAL_REPORTS = Globs(pattern for runner in known_runners.RUNNERS for pattern in runner.reports)
_BUILDS_THAT_REPORT = [name for runner in known_runners.RUNNERS if runner.reports for name in runner.build]
_XML_START = re.compile(r"\s*+(?:<\?xml[^<>]*+>\s*+)?(?=<(testsuites|testsuite|TestRun)(?:[\s>]|$))")


class _HookReport(msgspec.Struct):
    results: list[tuple[str, Outcome]]
    crash: str = ""
    skipped_by: dict[str, str] = {}
    narrowed: bool = False


def prepare(request: ReportRequest) -> None:
    request.env["LOOPWATCH_REPORTS"] = str(request.folder)
    request.env["LOOPWATCH_TREE"] = os.path.realpath(request.root)
    if request.only:
        (request.folder / "only").write_bytes(b"\n".join(map(os.fsencode, sorted(request.only))))
        (request.folder / "only-tests").write_text(json.dumps(request.only_tests))
    for runner in known_runners.RUNNERS:
        runner.prepare(request)
    report_files.mark_start(request)


def report(
    request: ReportRequest, exit_code: int | None, *, searched: bool, hooked: bool
) -> SuiteReport | None:
    """Returns what the command's tests came to, or None if nothing was heard.

    `searched` says that the command wrote no file, or found its own reports, as one in an overlay must.
    `hooked` says that it plainly starts a runner with a hook. If that is silent, something took its place.
    """
    reports = _of_known_runners(request)
    if hooked and not reports:
        return None
    if not searched and (not reports or build_may_report(request)):
        report_files.search(request)
    # Any other file would repeat, under other names, the tests of a runner that was heard.
    reports += [
        found for path, found in report_files.reports(request) if not reports or path in _USUAL_REPORTS
    ]
    return suite.combine(reports) or _printed(request) or _summarised(request, exit_code)


def build_may_report(request: ReportRequest) -> bool:
    """A search takes time in a large tree, so beside a runner that was heard it needs this reason."""
    return any(map(request.has_file, _BUILDS_THAT_REPORT))


def _of_known_runners(request: ReportRequest) -> list[SuiteReport]:
    hooked = [_read_hook_report(path) for path in sorted(request.folder.glob("*.json"))]
    named = known_runners.named_in(request.command)
    reports = list(hooked)
    for runner in known_runners.RUNNERS:
        # A failing test may show the output of a runner that it started, which is no part of the check.
        if runner.heard_by_output_alone and hooked and runner not in named:
            continue
        if heard := runner.read(request):
            reports.append(heard)
    return reports


def _read_hook_report(path: Path) -> SuiteReport:
    try:
        # An id can hold half a surrogate pair, which the standard library reads and nothing can store.
        content = json.loads(junit.read_report_file(path).decode(errors="replace"))
        text = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        heard = msgspec.json.decode(text, type=_HookReport)
    except (OSError, ValueError, RecursionError):
        return SuiteReport(crash=suite.UNFINISHED)
    return SuiteReport(suite.gather(heard.results), heard.crash, heard.skipped_by, narrowed=heard.narrowed)


def _printed(request: ReportRequest) -> SuiteReport | None:
    reports = []
    if request.printed(b"</testsuite") or request.printed(b"</TestRun>"):
        for document, tag in printed_documents(request.pieces()):
            if tag == "TestRun":
                reports.append(trx.parse(document))
            elif not report_files.is_from_linter(document):
                reports.append(
                    junit.parse(document, lambda case: junit.declared_file(case, request.relative))
                )
    elif request.printed(b"1..") or request.printed(b"TAP version "):
        reports += filter(None, [tap.parse(request.lines(), str(request.root))])
    return suite.combine([report for report in reports if report.outcomes])


def printed_documents(pieces: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields each XML report that begins a line of the output, with its outermost tag."""
    held: list[str] = []
    tag = ""
    size = 0
    last = ""
    for piece in pieces:
        if not tag and (start := _XML_START.match(piece)):
            tag = start[1]
            piece = piece[start.end() :]
            last = ""
        if not tag:
            continue
        held.append(piece)
        size += len(piece)
        junit.refuse_over_limit(size)
        closing = f"</{tag}>"
        if closing in last[-len(closing) :] + piece:  # A long line comes in several pieces.
            document = "".join(held)
            yield document[: document.index(closing) + len(closing)], tag
            held = []
            tag = ""
        last = piece


def _summarised(request: ReportRequest, exit_code: int | None) -> SuiteReport | None:
    counts = printed_totals.parse(request.lines(_SUMMARY_BYTES))
    # A line that the exit code contradicts may be anything, and must not turn a green check red. Where the
    # baseline had a summary, having none is red all the same.
    if counts is None or (exit_code == 0 and (counts.failed or not counts.total)):
        return None
    return SuiteReport(summary=counts)
