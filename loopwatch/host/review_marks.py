"""Keeps viewed marks, places comments in a diff, and searches one.

A comment's lines are followed through later snapshots, to show where it belongs and what changed there.
"""

import contextlib
import hashlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from loopwatch.core.model.commands import MarkRead
from loopwatch.core.model.conversation import CodeSpot, Side
from loopwatch.core.rules import comments
from loopwatch.core.rules.line_changes import Replacement, follow, lines_of, replacements
from loopwatch.core.state.dialogue import Comment
from loopwatch.host import diffs
from loopwatch.host.caller import Caller, Searches
from loopwatch.host.diffs import reading
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.values import DiffPlace, PlacedComment, ReviewMarks, Span
from loopwatch.store import viewed as viewed_marks
from loopwatch.views.patch import PatchLine, PatchLineKind, read_patch, visible
from loopwatch.workspace.objects import FILE, UNSTORED, FileDifference, TreeEntry
from loopwatch.workspace.outside import is_outside
from loopwatch.workspace.snapshots import Snapshots

_NEARBY_LINES = 2
_MOST_LINES = 30
_LONGEST_LINE = 2000
_LARGEST_BYTES = 2_000_000


class _TooLarge(Exception):
    """The file's lines would take more memory than a screen may have."""


class CommentPlaces:
    def __init__(self, snapshots: Snapshots, span: Span, latest: str) -> None:
        self._snapshots = snapshots
        self._span = span
        self._latest = latest
        # Comments come in clusters, so a few files in hand serve many of them.
        self._lines = lru_cache(4)(self._read)
        self._changes = lru_cache(8)(self._compare)

    def place(self, comment: Comment, spot: CodeSpot) -> PlacedComment:
        if not spot.line:
            return PlacedComment(0, [])
        chosen = range(spot.line - 1, spot.end)
        shown = self._span.new if spot.side == "new" else self._span.old
        try:
            line = max(1, follow(self._changes(spot.path, spot.snapshot, shown), chosen).stop)
            if comment.sent_after is None:
                return PlacedComment(line, _as_quoted(spot))
            # Removed lines were gone already when they were commented on.
            then = spot.snapshot if spot.side == "new" else comment.sent_with
            chosen = follow(self._changes(spot.path, spot.snapshot, then), chosen)
            since = list(islice(self._since(spot.path, then, chosen), _MOST_LINES + 1))
        except _TooLarge:
            note = PatchLine("note", "The file is too large to follow these lines. See its diff.")
            return PlacedComment(spot.end, [*_as_quoted(spot), note])
        if len(since) > _MOST_LINES:
            since[_MOST_LINES:] = [PatchLine("note", "… the rest is in the file's diff")]
        return PlacedComment(line, since or _as_quoted(spot))

    def _since(self, path: str, then: str, chosen: range) -> Iterator[PatchLine]:
        """Yields a patch of what has changed in or near the chosen lines since then, if anything has."""
        changes = self._changes(path, then, self._latest)
        start = chosen.start - _NEARBY_LINES
        stop = chosen.stop + _NEARBY_LINES
        near = [change for change in changes if change.old.start <= stop and change.old.stop >= start]
        if not near:
            return
        old = self._lines(path, then)
        new = self._lines(path, self._latest)
        position = max(0, min(chosen.start, near[0].old.start) - 1)
        for removed, added in near:
            for index in range(position, removed.start):
                yield _line("context", old[index], index + 1, index + 1 + added.start - removed.start)
            yield from (_line("removed", old[index], index + 1, None) for index in removed)
            yield from (_line("added", new[index], None, index + 1) for index in added)
            position = removed.stop
        shift = near[-1].new.stop - near[-1].old.stop
        for index in range(position, min(len(old), max(chosen.stop, position + 1))):
            yield _line("context", old[index], index + 1, index + 1 + shift)

    def _compare(self, path: str, old: str, new: str) -> list[Replacement]:
        if old == new:
            return []
        return replacements(self._lines(path, old), self._lines(path, new))

    def _read(self, path: str, snapshot: str) -> list[bytes]:
        objects = self._snapshots.objects
        entry = objects.entries(snapshot, path).get(path)
        if entry is None:
            return []
        if entry.mode == UNSTORED or objects.sizes([entry.id]).get(entry.id, 0) > _LARGEST_BYTES:
            raise _TooLarge
        return lines_of(objects.read(entry.id))


def _as_quoted(spot: CodeSpot) -> list[PatchLine]:
    lines = []
    for number, text in enumerate(spot.code.split("\n"), spot.line):
        old, new = (None, number) if spot.side == "new" else (number, None)
        lines.append(_line("context", text.encode(errors="replace"), old, new))
    return lines


def _line(kind: PatchLineKind, content: bytes, old: int | None, new: int | None) -> PatchLine:
    text = visible(content.decode(errors="replace").removesuffix("\n")).removesuffix("\r").expandtabs(4)
    return PatchLine(kind, text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]} …", old, new)


def _files(local_run: LocalRun, span: Span) -> list[FileDifference]:
    notes = local_run.run.settings.notes
    files = [file for file in local_run.snapshots.differences(span.old, span.new) if file.path not in notes]
    # No snapshot has the files beyond the run's folder, so a digest of the patch names their content.
    for path in (change.path for change in diffs.changes(local_run, span) if is_outside(change.path)):
        digest = hashlib.sha256()
        for line in diffs.patch_lines(local_run, span, path):
            digest.update(line.encode(errors="replace"))
        files.append(FileDifference(path, None, TreeEntry(FILE, digest.hexdigest())))
    return files


def _marks_of(file: FileDifference) -> tuple[str, str]:
    """Returns two marks: that the file was read as it now stands, and that only this change of it was."""
    old, new = (" ".join(entry or ("none",)) for entry in (file.old, file.new))
    name = ascii(file.path)
    return f"{name} {new}", f"{name} {old} {new}"


def read_review_marks(caller: Caller, run: str, span: Span) -> ReviewMarks:
    with reading(caller, run, span) as local_run:
        marks = viewed_marks.read(local_run.folder).marks
        files = _files(local_run, span) if marks else []
        latest = span.new if span.covers_unread else local_run.run.trees.latest
        places = CommentPlaces(local_run.snapshots, span, latest)
        return ReviewMarks(
            [file.path for file in files if marks.intersection(_marks_of(file))],
            {
                comment.id: places.place(comment, comment.spot)
                for comment in comments.open_comments(local_run.run)
                if comment.spot
            },
        )


def mark_viewed(caller: Caller, run: str, span: Span, paths: list[str], viewed: bool) -> None:
    wanted = set(paths)
    with reading(caller, run, span) as local_run:
        refuse_inside_lap(local_run.folder.home)
        files = _files(local_run, span)
        read = local_run.run.review.read_snapshot
        now_read = None
        with viewed_marks.changing(local_run.folder) as kept:
            _set_marks(kept.marks, [file for file in files if file.path in wanted], span, viewed=viewed)
            all_viewed = all(kept.marks.intersection(_marks_of(file)) for file in files)
            if span.covers_unread and not viewed:
                now_read = kept.read_before.pop(span.new, None)
            elif span.covers_unread and read != span.new and all_viewed:
                kept.read_before = {span.new: read}
                now_read = span.new
        if now_read:
            local_run.who = caller.who
            local_run.send(MarkRead(now_read))


def _set_marks(marks: set[str], files: list[FileDifference], span: Span, *, viewed: bool) -> None:
    for whole, one_change in map(_marks_of, files):
        if viewed:
            marks.add(whole if span.covers_unread else one_change)
        else:
            marks.difference_update((whole, one_change))


class _DiffSearches(Searches):
    pass


def search_diff(
    caller: Caller, run: str, span: Span, text: str, start: DiffPlace | None, backwards: bool
) -> DiffPlace | None:
    """Finds the match after `start`, or before it, going round the ends. A newer search calls it off."""
    is_called_off = caller.kept(_DiffSearches).begin()
    with reading(caller, run, span) as local_run:
        # This is the order in which the patch has them.
        files = sorted(_files(local_run, span), key=lambda file: (is_outside(file.path), not file.stored))
        order = {file.path: place for place, file in enumerate(files)}
        began = (order.get(start.path, -1), start.index) if start else (-1, 0)
        lines = takewhile(lambda _: not is_called_off(), _every_line(local_run, span, iter(order)))
        matches = (
            _Match((order[path], index), DiffPlace(path, index))
            for path, index, line in lines
            if _has_text(line, text)
        )
        found = _match_before(matches, began) if backwards else _match_after(matches, began)
    return None if is_called_off() else found


class _Match(NamedTuple):
    position: tuple[int, int]  # Its file's place in the patch, and its own in the file.
    place: DiffPlace


def _has_text(line: PatchLine, text: str) -> bool:
    """Text with no capitals matches either case."""
    searched = line.text.lower() if text == text.lower() else line.text
    return text in searched and line.kind != "hunk"


def _match_after(matches: Iterator[_Match], began: tuple[int, int]) -> DiffPlace | None:
    first = None
    for position, place in matches:
        if position > began:
            return place
        first = first or place
    return first


def _match_before(matches: Iterator[_Match], began: tuple[int, int]) -> DiffPlace | None:
    before = last = None
    for position, place in matches:
        if position < began:
            before = place
        elif before:
            break
        last = place
    return before or last


def _every_line(
    local_run: LocalRun, span: Span, paths: Iterator[str]
) -> Iterator[tuple[str, int, PatchLine]]:
    """Streams a diff's lines from one git process. Git quotes odd names, so files are told by their order."""
    heading = None
    path = ""
    index = 0
    with contextlib.closing(diffs.patch_lines(local_run, span)) as patch:
        for line in read_patch(patch):
            if line.kind != "file":
                yield path, index, line
                index += 1
            elif line.text != heading:  # A file that became a link has two parts under one name.
                heading = line.text
                path = next(paths, path)
                index = 0


def find_line(caller: Caller, run: str, span: Span, path: str, line: int, side: Side) -> DiffPlace:
    found = 0
    with (
        reading(caller, run, span) as local_run,
        contextlib.closing(diffs.patch_lines(local_run, span, path)) as patch,
    ):
        for index, shown in enumerate(row for row in read_patch(patch) if row.kind != "file"):
            if number := shown.new if side == "new" else shown.old:
                found = index
                if number >= line:
                    break
    return DiffPlace(path, found)
