"""Makes one change again, or takes it back, in a snapshot that has moved on since."""

from collections.abc import Collection

from loopwatch.core.rules.line_changes import lines_of, make_again
from loopwatch.workspace.objects import FILE, PROGRAM, Objects, TreeEntry
from loopwatch.workspace.snapshots import MergeResult, Snapshots


def carry_over(snapshots: Snapshots, old: str, new: str, paths: Collection[str], onto: str) -> MergeResult:
    """Changes these files in `onto` as they changed from `old` to `new`. One in conflict stays as it is."""
    objects = snapshots.objects
    merged = snapshots.merge(old, onto, snapshots.graft(old, new, paths))
    if not merged.conflicts:
        return merged
    bases, wanted, present = (objects.entries(tree, *merged.conflicts) for tree in (old, new, onto))
    edits: dict[str, TreeEntry | None] = {}
    for path in merged.conflicts:
        if entry := _line_by_line(objects, bases.get(path), wanted.get(path), present.get(path)):
            edits[path] = entry
    conflicts = tuple(path for path in merged.conflicts if path not in edits)
    return MergeResult(objects.edit(snapshots.graft(merged.snapshot, onto, conflicts), edits), conflicts)


def _line_by_line(
    objects: Objects, base: TreeEntry | None, wanted: TreeEntry | None, present: TreeEntry | None
) -> TreeEntry | None:
    sides = (base, wanted, present)
    if present is None or any(side and side.mode not in (FILE, PROGRAM) for side in sides):
        return None
    contents = [objects.read(side.id) if side else b"" for side in sides]
    if any(b"\0" in content for content in contents):
        return None
    lines = make_again(*map(lines_of, contents))
    return None if lines is None else TreeEntry(present.mode, objects.write(b"".join(lines)))
