"""Which two trees a diff compares: for the run, a lap, two laps, an item, or what is unread."""

import contextlib
import os
import re
import tempfile
import threading
from collections.abc import Generator, Iterator
from itertools import islice

import msgspec

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.text import listed
from loopwatch.core.model.measurement import Change
from loopwatch.core.rules import merge_queue, taking_back, verdicts
from loopwatch.core.state.run import Lap, Run
from loopwatch.host.caller import Caller
from loopwatch.host.changes import current_run
from loopwatch.host.local_run import LocalRun
from loopwatch.host.values import PAGE_LINES, Diff, DiffChoice, PatchPage, Span
from loopwatch.views.patch import PatchLine, read_patch
from loopwatch.workspace.outside import Outside, is_outside
from loopwatch.workspace.three_way import stacked


def of_run(local_run: LocalRun) -> Span:
    """Spans what laps did, without what a person edited between them."""
    return Span(
        "the whole run", _begun(local_run.run).trees.reference, _latest(local_run), covers_unread=True
    )


def of_unread(local_run: LocalRun) -> Span:
    return Span(
        "unread changes", _begun(local_run.run).review.read_snapshot, _latest(local_run), covers_unread=True
    )


def of_lap(local_run: LocalRun, lap: Lap) -> Span:
    if lap.recheck:
        title = "the recheck"
    elif lap.after is None:
        title = f"lap {lap.number}, so far"
    else:
        title = f"lap {lap.number}"
    return Span(title, verdicts.work_began(local_run.run, lap), lap.after or local_run.tree_now())


def of_laps(local_run: LocalRun, first: int, last: int | None) -> Span:
    """Spans the trees that two laps left. 0 is the baseline, and None the latest."""

    def left_by(number: int) -> str:
        if number:
            return of_lap(local_run, lap_numbered(local_run.run, number)).new
        return _begun(local_run.run).trees.first

    names = [_name_of_end(first), _name_of_end(last)]
    return Span(" to ".join(names), left_by(first), _latest(local_run) if last is None else left_by(last))


def of_snapshots(run: Run, old: str, new: str) -> Span:
    items = (entry.item.id for entry in run.items if entry.parked_diff == (old, new))
    if item := next(items, None):
        return Span(f"parked item {item}", old, new)
    names = {run.trees.reference: "the baseline"} | {lap.after: f"lap {lap.number}" for lap in run.laps}
    return Span(f"{names.get(old, 'an earlier tree')} to {names.get(new, 'a later tree')}", old, new)


def _item_meant(name: str, known: list[str]) -> str:
    if name in known:
        return name
    matches = [item_id for item_id in known if item_id.lower().startswith(name.lower())]
    if len(matches) == 1:
        return matches[0]
    hint = f" These have some: {listed(known, 8)}." if known else " No item of this run has any."
    raise BadInput(f'"{name}" does not name one item with work to show.{did_you_mean(name, known) or hint}')


def of_item(local_run: LocalRun, name: str) -> Span:
    """Spans the work of an item's laps, or else what was set aside when it was parked."""
    run = local_run.run
    with_work = [entry.item.id for entry in taking_back.items_with_work(run)]
    aside = {assignment.item: assignment for assignment in merge_queue.unmerged_work(run)}
    with_any = {*with_work, *aside}
    known = [entry.item.id for entry in run.items if entry.parked_diff or entry.item.id in with_any]
    entry = run.plan[_item_meant(name, known)]
    if assignment := aside.get(entry.item.id):
        return Span(f"item {entry.item.id}, not merged", assignment.began.base, assignment.left)
    if entry.parked_diff and (entry.parked or entry.item.id not in with_work):
        return of_snapshots(run, *entry.parked_diff)
    spans = taking_back.spans_of(run, entry.item.id)
    return Span(f"item {entry.item.id}", *stacked(local_run.snapshots, spans))


def lap_numbered(run: Run, number: int) -> Lap:
    """Returns the last attempt at the lap with this number."""
    if attempts := run.attempts(number):
        return attempts[-1]
    last = max((lap.number for lap in run.laps), default=0)
    raise BadInput(
        f"There is no lap {number}. " + (f"Choose 1 to {last}." if last else "None has begun yet.")
    )


def changes(local_run: LocalRun, span: Span) -> list[Change]:
    """The state file and the plan are not work, so they are left out."""
    notes = local_run.run.settings.notes
    inside = [
        change for change in local_run.snapshots.changes(span.old, span.new) if change.path not in notes
    ]
    outside = _outside(local_run, span)
    return inside + (outside.by_laps() if outside else [])


def patch(local_run: LocalRun, span: Span, path: str | None = None) -> str:
    return "".join(f"{line}\n" for line in patch_lines(local_run, span, path))


def patch_lines(local_run: LocalRun, span: Span, path: str | None = None) -> Generator[str, None, None]:
    if not (path and is_outside(path)):
        paths = [path] if path else []
        yield from local_run.snapshots.diff_lines(span.old, span.new, paths, local_run.run.settings.notes)
    if outside := _outside(local_run, span):
        yield from outside.diff_lines(
            [change.path for change in outside.by_laps() if path in (None, change.path)]
        )


def _outside(local_run: LocalRun, span: Span) -> Outside | None:
    """What laps changed in the rest of the repository is known only for the run as a whole."""
    trees = local_run.run.trees
    is_whole = span.covers_unread and span.old in (trees.reference, trees.first)
    return Outside.as_last_seen(local_run.folder) if is_whole else None


def _begun(run: Run) -> Run:
    if run.baseline is None:
        raise BadInput("There is no diff yet: the baseline has not been measured.")
    return run


def _latest(local_run: LocalRun) -> str:
    lap = local_run.run.last
    is_lap_open = lap and lap.after is None and local_run.run.status != "stopped"
    return local_run.tree_now() if is_lap_open else local_run.run.trees.latest


def _name_of_end(lap_number: int | None) -> str:
    if lap_number is None:
        return "now"
    return "the baseline" if lap_number == 0 else f"lap {lap_number}"


# One file's diff, cut into pages and kept in a temporary file, so that its size costs no memory.


class PatchPages:
    def __init__(self, lines: Iterator[PatchLine]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts = [0]  # Where each page starts in the file, and where the last one ends.
        self._total_lines = self._last_number = 0
        while page := list(islice(lines, PAGE_LINES)):
            self._total_lines += len(page)
            self._last_number = max(self._last_number, *(max(line.old or 0, line.new or 0) for line in page))
            self._file.write(msgspec.msgpack.encode(page))
            self._starts.append(self._file.tell())
        self._file.flush()

    def page(self, number: int) -> PatchPage:
        lines: list[PatchLine] = []
        if 0 <= number < len(self._starts) - 1:
            start, end = self._starts[number : number + 2]
            content = os.pread(self._file.fileno(), end - start, start)
            lines = msgspec.msgpack.decode(content, type=list[PatchLine])
        return PatchPage(lines, self._total_lines, self._last_number)

    def close(self) -> None:
        self._file.close()


@contextlib.contextmanager
def reading(caller: Caller, run_id: str, span: Span | None = None) -> Iterator[LocalRun]:
    if span and not all(re.fullmatch("[0-9a-f]+", name) for name in (span.old, span.new)):
        raise BadInput("That diff is not between two snapshots.")
    with current_run(caller, run_id) as local_run:
        yield local_run


def read_diff(caller: Caller, run: str, which: DiffChoice) -> Diff:
    with reading(caller, run) as local_run:
        span = _span_of(local_run, which)
        return Diff(span, changes(local_run, span))


def _span_of(local_run: LocalRun, which: DiffChoice) -> Span:
    if which.attempt is not None:
        return of_lap(local_run, local_run.run.laps[which.attempt - 1])
    if which.lap is not None:
        return of_lap(local_run, lap_numbered(local_run.run, which.lap))
    if which.laps is not None:
        return of_laps(local_run, *which.laps)
    if which.item is not None:
        return of_item(local_run, which.item)
    return of_unread(local_run) if which.unread else of_run(local_run)


def read_whole_patch(caller: Caller, run: str, span: Span, path: str | None) -> str:
    with reading(caller, run, span) as local_run:
        return patch(local_run, span, path)


def read_patch_start(caller: Caller, run: str, span: Span, most_lines: int) -> list[PatchLine]:
    with (
        reading(caller, run, span) as local_run,
        contextlib.closing(patch_lines(local_run, span)) as lines,
    ):
        return list(islice(read_patch(lines), most_lines))


class _PatchInView:
    """Holds the pages of the file that was asked for last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.key: object = None
        self.pages: PatchPages | None = None

    def close(self) -> None:
        if self.pages:
            self.pages.close()


def read_patch_page(caller: Caller, run: str, span: Span, path: str, page: int) -> PatchPage:
    in_view = caller.kept(_PatchInView)
    key = (run, span, path)
    with in_view.lock:
        if in_view.pages and in_view.key == key:
            return in_view.pages.page(page)
    with reading(caller, run, span) as local_run:
        lines = read_patch(patch_lines(local_run, span, path))
        pages = PatchPages(line for line in lines if line.kind != "file")
    with in_view.lock:
        in_view.close()
        in_view.key = key
        in_view.pages = pages
        return pages.page(page)
