"""Keeps secrets, conflict markers and the person's own lines out of every commit.

It reads files as they would be committed, so a secret in an encrypted file is none. Nor is anything that the
target holds already.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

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
    excused = search.held_already({leak for leaks in found for leak in leaks})
    if last := [leak for leak in found[-1] if leak not in excused]:
        raise NotLanded(LandingRefusal("guard", _explain(last, own.repository.prefix)))
    drafts: list[CommitDraft] = []
    waiting = None
    for draft, leaks in zip(build.drafts, found, strict=True):
        waiting = fold(waiting, draft) if waiting else draft
        if excused.issuperset(leaks):
            beneath = drafts[-1].tree if drafts else build.beneath
            if waiting.tree != beneath or build.joined:
                drafts.append(waiting)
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

    def leaks_in(self, tree: str) -> list[Leak]:
        leaks = []
        for change in self._objects.differences(self._known_trees[0], tree):
            if change not in self._searched:
                self._searched[change] = list(self._leaks_of(change))
            leaks += self._searched[change]
        return leaks

    def held_already(self, leaks: set[Leak]) -> set[Leak]:
        """Returns those that are none: the target has their text, or the file's markers are meant."""
        marked = {leak.path for leak in leaks if leak.kind == "marker"}
        attributes = self._own.staging.attributes(marked)
        excused = {
            leak for leak in leaks if MARKER_ATTRIBUTE in attributes.get(leak.path, ()) and not leak.text
        }
        lines = {leak.text for leak in leaks if leak.kind == "private"}
        values = {leak.text for leak in leaks if leak.kind == "secret"}
        held = set()
        if lines or values:
            for chunk in self._text_of_target():
                if lines:
                    held |= lines.intersection(map(bytes.strip, chunk))
                text = b"".join(chunk)
                held.update(value for value in values if value in text)
        return excused | {leak for leak in leaks if leak.text in held}

    def _text_of_target(self) -> Iterator[list[bytes]]:
        options = ("-h", "-I", "--no-color", "--no-line-number", "--no-column", "-F", "-e", "")
        with self._own.repository.git.start("grep", *options, *self._known_trees, "--") as process:
            assert process.stdout
            while chunk := process.stdout.readlines(_CHUNK_BYTES):
                yield chunk

    def _leaks_of(self, change: FileDifference) -> Iterator[Leak]:
        own = self._own
        path = change.path
        new = change.new
        if new is None or new.mode not in (FILE, PROGRAM) or own.is_included(path):
            return
        if any(self._objects.entry(tree, path) == new for tree in self._known_trees[1:]):
            return
        missing_filter = own.staging.unfiltered.get(path, "")
        if _ENCRYPTS.search(missing_filter):
            yield Leak("unencrypted", path, source=missing_filter)
        in_lfs = own.staging.in_lfs.get(new.id)
        content = own.shadow.read(in_lfs) if in_lfs else self._objects.read(new.id)
        before = b""
        if change.old and change.old.mode in (FILE, PROGRAM):
            before = self._objects.read(change.old.id)
        if adds_conflict_markers(before, content):
            yield Leak("marker", path)
        if not is_binary(content):  # This shell may lack a variable that the run had.
            self._recalled.search([content.decode(errors="replace")])
        for value in self._secrets.union(value.encode(errors="replace") for value in self._recalled.values):
            if value in content and value not in before:
                yield Leak("secret", path, value)
        if self._sources and not in_lfs:
            yield from self._private_lines(path, before, content)

    def _private_lines(self, path: str, before: bytes, content: bytes) -> Iterator[Leak]:
        for line in (bare_lines(content) & self._sources.keys()) - bare_lines(before):
            if line in self._edits.get(path, ()) and re.search(rb"\w", line):
                yield Leak("private", path, line, path)
            elif is_telling(line):
                yield Leak("private", path, line, self._sources[line])

    def _own_lines(self) -> Iterator[tuple[str, set[bytes]]]:
        own = self._own
        work = self._own.work
        found = own.files_of(work.as_found)
        first_commit = own.repository.tree_of(work.steps[0].start.commit)
        for path in own.edited_among(found):
            committed = self._objects.entry(first_commit, path)
            if committed and path not in own.named and not own.is_included(path) and own.is_work(path):
                lines = bare_lines(own.shadow.read(found[path].id)) - bare_lines(
                    self._objects.read(committed.id)
                )
                self._edits[path] = lines
                yield path, lines
        room = _MOST_SOURCE_BYTES
        for path, content in self._untracked(found):
            if len(content) <= _LARGEST_SOURCE_BYTES:
                room -= len(content)
                yield path, bare_lines(content)
            if room < 0:
                return

    def _untracked(self, found: dict[str, TreeEntry]) -> Iterator[tuple[str, bytes]]:
        """Yields the person's ignored and untracked files, those nearest the top first."""
        own = self._own
        work = self._own.work
        for name, blob in work.ignored_copies.items():  # A lap may since have changed or moved the file.
            if (path := own.repository.prefix + name) not in own.named and own.is_work(path):
                yield path, own.shadow.read(blob)
        yield from self._ignored_on_disk()
        files = dict(found)
        for change in own.shadow.differences(work.as_found, work.later_files or work.as_found):
            if change.new and change.old is None:
                files[own.repository.prefix + change.path] = change.new
        generated = set(own.from_top(work.generated))
        paths = [path for path in files.keys() - own.committed.keys() - generated if own.is_private(path)]
        for path in sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_SOURCES]:
            if files[path].mode in (FILE, PROGRAM) and own.is_work(path):
                yield path, own.shadow.read(files[path].id)

    def _ignored_on_disk(self) -> Iterator[tuple[str, bytes]]:
        """Only what is older than the run counts: a newer file may hold a copy of the agent's own lines."""
        own = self._own
        repository = self._own.repository
        tops = split(repository.git("ls-files", "-oiz", "--exclude-standard", "--directory"))
        skipped = ignored_files.rules_for([*ignore_rules.CACHES, *ignore_rules.BUILD_OUTPUT])
        for name, status in ignored_files.walk(
            repository.file(""), tops, skipped, _MOST_SOURCES
        ).files.items():
            path = to_name(name)
            file = repository.file("") + name
            is_old = status.st_mtime < own.work.began_at and status.st_size <= _LARGEST_SOURCE_BYTES
            if is_old and own.is_work(path) and path not in own.named and not os.path.islink(file):
                with contextlib.suppress(OSError), open(file, "rb") as opened:
                    yield path, opened.read()


def _explain(leaks: list[Leak], prefix: str) -> str:
    """It never quotes what it found."""
    sentences = []
    by_kind = {kind: sorted({leak.path for leak in leaks if leak.kind == kind}) for kind in _KINDS}
    for kind, paths in by_kind.items():
        if paths:
            sources = listed(sorted({leak.source for leak in leaks if leak.kind == kind}))
            sentences.append(_KINDS[kind].format(files=listed(paths, 8), sources=sources))
    first = os.path.relpath(min(leak.path for leak in leaks), prefix or ".")
    return " ".join([*sentences, f"If that is meant, land with --include {first}."])


_KINDS = {
    "secret": "The work puts the value of a secret of yours in {files}.",
    "private": "The work puts lines in {files} that only your own uncommitted {sources} had.",
    "marker": "The work leaves conflict markers in {files}.",
    "unencrypted": "{files} would be committed in plain text: the filter {sources} is not set up here.",
}
