"""Reads and searches many files of a snapshot at once, since starting git for each would be slow."""

from collections import defaultdict
from collections.abc import Collection

from loopwatch.base.text import decode
from loopwatch.store.git import shadow_git, to_bytes, to_name
from loopwatch.store.objects import UNSTORED, Entry
from loopwatch.store.snapshots import Snapshots

# With more paths than this, listing the whole snapshot is cheaper than naming them.
_MOST_NAMED_PATHS = 100


class SnapshotTexts:
    """The text of files in snapshots. Each is read once."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._texts: dict[tuple[str, str], str | None] = {}

    def get(self, snapshot: str, path: str) -> str | None:
        """Gives None for a file that was absent, or too large to keep."""
        self.load(snapshot, [path])
        return self._texts[snapshot, path]

    def load(self, snapshot: str, paths: Collection[str]) -> None:
        wanted = {path for path in paths if (snapshot, path) not in self._texts}
        self._texts.update(((snapshot, path), None) for path in wanted)
        wanted = {path for path in wanted if path and not f"{path}/".startswith(("/", "../"))}
        if not wanted:
            return
        entries = self.entries(snapshot, wanted).items()
        stored = {path: entry.id for path, entry in entries if entry.mode != UNSTORED}
        contents = self._snapshots.objects.read_each(stored.values()) if stored else ()
        for path, content in zip(stored, contents, strict=True):
            self._texts[snapshot, path] = decode(content)

    def entries(self, snapshot: str, paths: Collection[str]) -> dict[str, Entry]:
        """Gives those of these files that the snapshot has."""
        if not paths:
            return {}
        named = paths if len(paths) <= _MOST_NAMED_PATHS else ()
        found = self._snapshots.objects.entries(snapshot, *named)
        return {path: found[path] for path in paths if path in found}

    def mentions(self, snapshot: str, words: Collection[str]) -> dict[str, set[str]]:
        """Gives, for each word, the text files of the snapshot in which it stands whole."""
        searched = [word for word in words if word and "\n" not in word]
        found: dict[str, set[str]] = defaultdict(set)
        if not searched:
            return found
        git = shadow_git(self._snapshots.shadow)
        feed = b"\n".join(map(to_bytes, searched)) + b"\n"
        output = git("grep", "-zIowF", "-f", "-", snapshot, feed=feed, accept=(0, 1))
        for line in output.splitlines():
            place, _, word = line.partition(b"\0")
            found[to_name(word)].add(to_name(place.partition(b":")[2]))
        return found
