"""Reads what laps changed."""

import contextlib
import re
import threading
from collections.abc import Iterator
from itertools import islice

from loopwatch.base.errors import BadInput
from loopwatch.client.calls import diffs as calls
from loopwatch.client.calls.diffs import Span
from loopwatch.host import diffs
from loopwatch.host.changes import current_run
from loopwatch.host.diffs import PatchPages
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.local_run import LocalRun
from loopwatch.views.patch import PatchLine, read_patch


@contextlib.contextmanager
def reading(host: LocalHost, run_id: str, span: Span | None = None) -> Iterator[LocalRun]:
    if span and not all(re.fullmatch("[0-9a-f]+", name) for name in (span.old, span.new)):
        raise BadInput("That diff is not between two snapshots.")
    with current_run(host, run_id) as local_run:
        yield local_run


@serves
def read_diff(host: LocalHost, call: calls.ReadDiff) -> calls.Diff:
    with reading(host, call.run) as local_run:
        span = _span_of(local_run, call)
        return calls.Diff(span, diffs.changes(local_run, span))


def _span_of(local_run: LocalRun, call: calls.ReadDiff) -> Span:
    if call.attempt is not None:
        return diffs.of_lap(local_run, local_run.run.laps[call.attempt - 1])
    if call.lap is not None:
        return diffs.of_lap(local_run, diffs.lap_numbered(local_run.run, call.lap))
    if call.laps is not None:
        return diffs.of_laps(local_run, *call.laps)
    if call.item is not None:
        return diffs.of_item(local_run, call.item)
    return diffs.of_unread(local_run) if call.unread else diffs.of_run(local_run)


@serves
def read_whole_patch(host: LocalHost, call: calls.ReadPatch) -> str:
    with reading(host, call.run, call.span) as local_run:
        return diffs.patch(local_run, call.span, call.path)


@serves
def read_patch_start(host: LocalHost, call: calls.ReadPatchStart) -> list[PatchLine]:
    with (
        reading(host, call.run, call.span) as local_run,
        contextlib.closing(diffs.patch_lines(local_run, call.span)) as lines,
    ):
        return list(islice(read_patch(lines), call.most_lines))


class _PatchInView:
    """Holds the pages of the file that was asked for last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.key: object = None
        self.pages: PatchPages | None = None

    def close(self) -> None:
        if self.pages:
            self.pages.close()


@serves
def read_patch_page(host: LocalHost, call: calls.ReadPatchPage) -> calls.PatchPage:
    in_view, key = host.kept(_PatchInView), (call.run, call.span, call.path)
    with in_view.lock:
        if in_view.pages and in_view.key == key:
            return in_view.pages.page(call.page)
    with reading(host, call.run, call.span) as local_run:
        lines = read_patch(diffs.patch_lines(local_run, call.span, call.path))
        pages = PatchPages(line for line in lines if line.kind != "file")
    with in_view.lock:
        in_view.close()
        in_view.key, in_view.pages = key, pages
        return pages.page(call.page)
