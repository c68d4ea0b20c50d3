"""Reads and searches many files of a snapshot at once, since starting git for each would be slow."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from loopwatch.base.text import decode
from loopwatch.workspace.git import to_bytes
from loopwatch.workspace.objects import UNSTORED, TreeEntry
from loopwatch.workspace.snapshots import Snapshots

_WORD = re.compile(rb"\w+")
_MOST_WORDS_FOR_GREP = 40  # Git tries each word on each line in turn.
_MOST_NAMED_PATHS = 100  # With more, listing the whole snapshot is cheaper than naming them.


class SnapshotTexts:
    """Gives the text of files in snapshots. Each is read once."""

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

    def entries(self, snapshot: str, paths: Collection[str]) -> dict[str, TreeEntry]:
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
        if len(searched) > _MOST_WORDS_FOR_GREP:
            return self._mentions_of_many(snapshot, searched)
        for word, path in self._snapshots.search(snapshot, frozenset(searched)):
            found[word].add(path)
        return found

    def _mentions_of_many(self, snapshot: str, words: Collection[str]) -> dict[str, set[str]]:
        """Reads each file once, and looks for a word only in the files that have its rarest part."""
        parts = {word: _WORD.findall(to_bytes(word)) for word in words}
        uses = Counter(part for pieces in parts.values() for part in pieces)
        by_part: dict[bytes, list[str]] = defaultdict(list)
        for word, pieces in parts.items():
            by_part[min(pieces, key=uses.__getitem__, default=b"")].append(word)
        objects = self._snapshots.objects
        files = {
            path: entry.id for path, entry in objects.entries(snapshot).items() if entry.mode != UNSTORED
        }
        found: dict[str, set[str]] = defaultdict(set)
        for path, content in zip(files, objects.read_each(files.values()), strict=True):
            if b"\0" in content[:8000]:
                continue
            for part in by_part.keys() & {b"", *_WORD.findall(content)}:
                for word in by_part[part]:
                    name = to_bytes(word)
                    if name in content and re.search(rb"(?<!\w)%s(?!\w)" % re.escape(name), content):
                        found[word].add(path)
        return found
