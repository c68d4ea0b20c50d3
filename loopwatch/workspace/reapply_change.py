"""Makes one change again, or takes it back, in a snapshot that has moved on since."""

from collections.abc import Collection

from loopwatch.workspace.objects import TreeEntry
from loopwatch.workspace.snapshots import MergeResult, Snapshots
from loopwatch.workspace.three_way import merge_closely


def carry_over(snapshots: Snapshots, old: str, new: str, paths: Collection[str], onto: str) -> MergeResult:
    """Changes these files in `onto` as they changed from `old` to `new`. One in conflict stays as it is."""
    objects = snapshots.objects
    merged = snapshots.merge(old, onto, snapshots.graft(old, new, paths))
    if not merged.conflicts:
        return merged
    bases, wanted, present = (objects.entries(tree, *merged.conflicts) for tree in (old, new, onto))
    edits: dict[str, TreeEntry | None] = {}
    for path in merged.conflicts:
        if entry := merge_closely(objects, bases.get(path), present.get(path), wanted.get(path)):
            edits[path] = entry
    conflicts = tuple(path for path in merged.conflicts if path not in edits)
    return MergeResult(objects.edit(snapshots.graft(merged.snapshot, onto, conflicts), edits), conflicts)
