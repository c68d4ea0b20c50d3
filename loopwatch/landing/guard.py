"""Keeps secrets, conflict markers and the person's own lines out of every commit.

It reads files as they would be committed, so a secret in an encrypted file is none. Nor is anything that the
target holds already.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeGuard

from loopwatch.base.secrets import values_named_in
from loopwatch.base.text import listed
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.core.rules.outgoing import (
    MARKER_ATTRIBUTE,
    adds_conflict_markers,
    bare_lines,
    is_binary,
    is_telling,
)
from loopwatch.landing.build import Build, CommitDraft, fold
from loopwatch.landing.own_trees import OwnTrees
from loopwatch.landing.work import NotLanded
from loopwatch.store.run_secrets import RunSecrets
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import split, to_name
from loopwatch.workspace.objects import FILE, PROGRAM, FileDifference, TreeEntry

# Of the person's own files, these limits say how much is read.
_LARGEST_SOURCE_BYTES = 1 << 20
_MOST_SOURCES = 2000
_MOST_SOURCE_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 20
_ENCRYPTS = re.compile(r"crypt|sops|secret|strongbox|vault|^age$", re.IGNORECASE)
_KINDS = {
    "secret": "The work puts the value of a secret of yours in {files}.",
    "private": "The work puts lines in {files} that only your own uncommitted {sources} had.",
    "marker": "The work leaves conflict markers in {files}.",
    "unencrypted": "{files} would be committed in plain text: the filter {sources} is not set up here.",
}


@dataclass(frozen=True)
class Leak:
    kind: Literal["secret", "marker", "private", "unencrypted"]
    path: str
    text: bytes = b""
    source: str = ""  # The person's file, or the filter.


def guard(own: OwnTrees, build: Build, secrets: RunSecrets) -> list[CommitDraft]:
    """Gives the drafts, folded so that none holds what a later one takes out. The last must hold none."""
    if not build.drafts:
        return []
    known_trees = [build.beneath]
    if build.joined:
        known_trees.append(own.repository.tree_of(build.joined))
    search = _LeakSearch(own, known_trees, secrets)
    found = [search.leaks_in(draft.tree) for draft in build.drafts]
    excused = search.excused(set().union(*found))
    leaks = [in_draft - excused for in_draft in found]
    if leaks[-1]:
        raise NotLanded(LandingRefusal("guard", _explain(leaks[-1], own.repository.prefix)))
    return _fold_leaking(build, leaks)


def _fold_leaking(build: Build, leaks: list[set[Leak]]) -> list[CommitDraft]:
    """Folds each draft that has a leak into the next. `leaks` has those of each draft."""
    drafts = []
    tree_before = build.beneath
    waiting = None
    for draft, in_draft in zip(build.drafts, leaks, strict=True):
        waiting = fold(waiting, draft) if waiting else draft
        if in_draft:
            continue
        if waiting.tree != tree_before or build.joined:
            drafts.append(waiting)
            tree_before = waiting.tree
        waiting = None
    return drafts


class _LeakSearch:
    def __init__(self, own: OwnTrees, known_trees: Sequence[str], secrets: RunSecrets) -> None:
        self._own = own
        self._known_trees = known_trees
        self._recalled = secrets
        self._objects = own.repository.objects
        self._secrets = {value.encode(errors="replace") for value in own.work.secrets}
        self._sources: dict[bytes, str] = {}  # The person's file that had each line.
        self._edits: dict[str, set[bytes]] = {}  # Their uncommitted lines, by the tracked file.
        self._searched: dict[FileDifference, list[Leak]] = {}
        for path, lines in self._own_lines():
            self._sources.update(dict.fromkeys(lines, path))
            for value in values_named_in(b"\n".join(lines).decode(errors="replace")):
                if "(" not in value:  # Otherwise it is code that fetches one.
                    self._secrets.add(value.encode())

    def leaks_in(self, tree: str) -> set[Leak]:
        leaks = set[Leak]()
        for change in self._objects.differences(self._known_trees[0], tree):
            if change not in self._searched:
                self._searched[change] = list(self._leaks_of(change))
            leaks.update(self._searched[change])
        return leaks

    def excused(self, leaks: set[Leak]) -> set[Leak]:
        """Returns the leaks that do no harm: the target has their text, or the file's markers are meant."""
        attributes = self._own.staging.attributes({leak.path for leak in leaks if leak.kind == "marker"})
        may_have_markers = {path for path in attributes if MARKER_ATTRIBUTE in attributes[path]}
        held = self._held_by_target(leaks)
        return {
            leak for leak in leaks if leak.text in held or (not leak.text and leak.path in may_have_markers)
        }

    def _held_by_target(self, leaks: set[Leak]) -> set[bytes]:
        """Returns those of the leaked lines and values that some file of the target has."""
        lines = {leak.text for leak in leaks if leak.kind == "private"}
        values = {leak.text for leak in leaks if leak.kind == "secret"}
        held = set[bytes]()
        if not (lines or values):
            return held
        for chunk in self._text_of_target():
            if lines:
                held |= lines.intersection(map(bytes.strip, chunk))
            text = b"".join(chunk)
            held.update(value for value in values if value in text)
        return held

    def _text_of_target(self) -> Iterator[list[bytes]]:
        options = ("-h", "-I", "--no-color", "--no-line-number", "--no-column", "-F", "-e", "")
        with self._own.repository.git.start("grep", *options, *self._known_trees, "--") as process:
            assert process.stdout
            while chunk := process.stdout.readlines(_CHUNK_BYTES):
                yield chunk

    def _leaks_of(self, change: FileDifference) -> Iterator[Leak]:
        own = self._own
        path, old, new, *_ = change
        if not _is_plain(new) or own.is_included(path):
            return
        if any(self._objects.entry(tree, path) == new for tree in self._known_trees[1:]):
            return
        missing_filter = own.staging.unfiltered.get(path, "")
        if _ENCRYPTS.search(missing_filter):
            yield Leak("unencrypted", path, source=missing_filter)
        in_lfs = own.staging.in_lfs.get(new.id)
        content = own.shadow.read(in_lfs) if in_lfs else self._objects.read(new.id)
        before = self._objects.read(old.id) if _is_plain(old) else b""
        if adds_conflict_markers(before, content):
            yield Leak("marker", path)
        yield from self._new_secrets(path, before, content)
        if self._sources and not in_lfs:
            yield from self._private_lines(path, before, content)

    def _new_secrets(self, path: str, before: bytes, content: bytes) -> Iterator[Leak]:
        if not is_binary(content):  # This shell may lack a variable that the run had.
            self._recalled.search([content.decode(errors="replace")])
        recalled = {value.encode(errors="replace") for value in self._recalled.values}
        for value in self._secrets | recalled:
            if value in content and value not in before:
                yield Leak("secret", path, value)

    def _private_lines(self, path: str, before: bytes, content: bytes) -> Iterator[Leak]:
        for line in (bare_lines(content) & self._sources.keys()) - bare_lines(before):
            if line in self._edits.get(path, ()) and re.search(rb"\w", line):
                yield Leak("private", path, line, path)
            elif is_telling(line):
                yield Leak("private", path, line, self._sources[line])

    def _own_lines(self) -> Iterator[tuple[str, set[bytes]]]:
        """Yields each of the person's files, with its lines that are in no commit."""
        found = self._own.files_of(self._own.work.as_found)
        self._edits = self._uncommitted_lines(found)
        yield from self._edits.items()
        room = _MOST_SOURCE_BYTES
        sources = itertools.chain(self._ignored_copies(), self._ignored_on_disk(), self._untracked(found))
        for path, content in sources:
            if len(content) <= _LARGEST_SOURCE_BYTES:
                room -= len(content)
                yield path, bare_lines(content)
            if room < 0:
                return

    def _uncommitted_lines(self, found: dict[str, TreeEntry]) -> dict[str, set[bytes]]:
        own = self._own
        first_commit = own.repository.tree_of(own.work.steps[0].start.commit)
        lines = {}
        for path in own.edited_among(found):
            committed = self._objects.entry(first_commit, path)
            if committed and self._is_guarded(path) and not own.is_included(path):
                edited = own.shadow.read(found[path].id)
                lines[path] = bare_lines(edited) - bare_lines(self._objects.read(committed.id))
        return lines

    def _is_guarded(self, path: str) -> bool:
        """Tells whether a file's lines are private: it is no note, and the goal does not name it."""
        return self._own.is_work(path) and path not in self._own.named

    def _ignored_copies(self) -> Iterator[tuple[str, bytes]]:
        """Yields ignored files as the run found them. A lap may since have changed or moved one."""
        own = self._own
        for name, blob in own.work.ignored_copies.items():
            path = own.repository.prefix + name
            if self._is_guarded(path):
                yield path, own.shadow.read(blob)

    def _untracked(self, found: dict[str, TreeEntry]) -> Iterator[tuple[str, bytes]]:
        """Yields the person's untracked files, those nearest the top first."""
        own = self._own
        work = own.work
        files = dict(found)
        for change in own.shadow.differences(work.as_found, work.later_files or work.as_found):
            if change.new and change.old is None:
                files[own.repository.prefix + change.path] = change.new
        generated = set(own.from_top(work.generated))
        paths = [path for path in files.keys() - own.committed.keys() - generated if own.is_private(path)]
        for path in sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_SOURCES]:
            if _is_plain(files[path]) and own.is_work(path):
                yield path, own.shadow.read(files[path].id)

    def _ignored_on_disk(self) -> Iterator[tuple[str, bytes]]:
        """Yields the ignored files that are older than the run. A newer one may hold the agent's lines."""
        own = self._own
        repository = self._own.repository
        tops = split(repository.git("ls-files", "-oiz", "--exclude-standard", "--directory"))
        skipped = ignored_files.rules_for([*ignore_rules.CACHES, *ignore_rules.BUILD_OUTPUT])
        ignored = ignored_files.walk(repository.file(""), tops, skipped, _MOST_SOURCES)
        for name, status in ignored.files.items():
            path = to_name(name)
            file = repository.file("") + name
            is_old = status.st_mtime < own.work.began_at and status.st_size <= _LARGEST_SOURCE_BYTES
            if is_old and self._is_guarded(path) and not os.path.islink(file):
                with contextlib.suppress(OSError), open(file, "rb") as opened:
                    yield path, opened.read()


def _is_plain(entry: TreeEntry | None) -> TypeGuard[TreeEntry]:
    return entry is not None and entry.mode in (FILE, PROGRAM)


def _explain(leaks: set[Leak], prefix: str) -> str:
    """Says which files leak what, and never quotes it."""
    sentences = []
    for kind, wording in _KINDS.items():
        if of_this_kind := [leak for leak in leaks if leak.kind == kind]:
            files = sorted({leak.path for leak in of_this_kind})
            sources = sorted({leak.source for leak in of_this_kind})
            sentences.append(wording.format(files=listed(files, 8), sources=listed(sources)))
    first = os.path.relpath(min(leak.path for leak in leaks), prefix or ".")
    return " ".join([*sentences, f"If that is meant, land with --include {first}."])
