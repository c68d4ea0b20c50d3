"""Follows a comment's lines through later snapshots, to show where it belongs and what changed there."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.rules.line_changes import Replacement, follow, lines_of, replacements
from loopwatch.core.state.dialogue import Comment
from loopwatch.host.values import PlacedComment, Span
from loopwatch.views.patch import PatchLine, PatchLineKind, visible
from loopwatch.workspace.objects import UNSTORED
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
        """Gives nothing if no line changed in or near the chosen ones."""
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
