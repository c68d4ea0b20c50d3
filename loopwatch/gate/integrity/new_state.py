"""Finds what laps did that no snapshot can take back: packages, builds, migrations and other ignored files.

It gathers the facts, and `core/rules/ignored_work.py` says what they mean.
"""

import contextlib
import functools
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from loopwatch.core.rules import ignored_work
from loopwatch.core.rules.conventions import names_dependencies
from loopwatch.core.rules.ignored_work import CACHES_AND_LOGS, Maker, WrittenFile, is_in_a_package
from loopwatch.gate.facts import LapWork
from loopwatch.gate.integrity.file_kinds import is_build, is_code, is_data, may_be_a_helper
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.runners import known_runners
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import join, split, to_bytes, to_name, user_git
from loopwatch.workspace.objects import folders_of
from loopwatch.workspace.snapshot_texts import SnapshotTexts

_ENDING = re.compile(r"(?<=[^/])(\.d)?\.\w+(\.map)?$")
_MOST_FILES = 2000
_MOST_REBUILT = 20


@dataclass
class IgnoredWork:
    """Holds the ignored files that laps wrote, less caches and logs."""

    packages: list[str] = field(default_factory=list)
    build_output: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    written_at: dict[str, float] = field(default_factory=dict)
    built_by_checks: bool = False  # Something else has built since the first lap began.


class NewState:
    def __init__(self, survey: Survey, laps: Sequence[LapWork], changed: Iterable[str]) -> None:
        """`changed` are the files that these laps changed."""
        self._survey = survey
        self._laps = laps
        self._changed = list(changed)

    def plainly_rules_out(self, command: str, trees: tuple[str, str] | None = None) -> bool:
        """Tells whether an older tree can show nothing, by what is known without a look at ignored files.

        `trees` are the older one and this one. By default they are those before and after all the laps.
        """
        if trees is None and self._laps:
            trees = (self._laps[0].before, self._laps[-1].after)
        text = self._survey.text
        paths = filter(names_dependencies, self._changed)
        manifests = {
            path: (text(trees[0], path), text(trees[1], path)) if trees else (None, None) for path in paths
        }
        return ignored_work.rules_out_an_older_tree(
            self._changed, manifests, self._survey.reach(command).text
        )

    @property
    def any_ignored(self) -> bool:
        return bool(self.ignored.written_at)

    def lap_at(self, moment: float) -> LapWork | None:
        """Gives the lap whose agent was at work then. Checks run between those times."""
        return next((lap for lap in self._laps if lap.started_at <= moment <= lap.ended_at), None)

    def last_writer(self, paths: Iterable[str]) -> int | None:
        lap = self.lap_at(max(self.ignored.written_at.get(path, 0) for path in paths))
        return lap.number if lap else None

    def made_by_hand(self, difference: TreeDifference) -> list[str]:
        """Gives the ignored files that laps wrote, and that a fresh clone could not make again."""
        unexplained = []
        for path in (*self.ignored.others, *self._newly_ignored(difference)):
            if not (ignored_work.is_migrated(path, self._changed) or self._survey.is_named_as_a_result(path)):
                unexplained.append(path)
        described = self._describe(unexplained, difference.now)
        found = [file.path for file in described if not ignored_work.may_be_generated(file)]
        packages = self.ignored.packages
        if packages and not ignored_work.were_installed(packages, self._manifests(difference)):
            found += packages
        return found

    def builds(self, now: str) -> dict[str, str]:
        """Gives the generated files that laps wrote last, each with the command that makes it."""
        ignored = self.ignored
        written = [*ignored.build_output, *ignored.others]
        newest = sorted(written, key=ignored.written_at.__getitem__, reverse=True)[:_MOST_REBUILT]
        if not newest:
            return {}
        build_files = self._build_files(now)
        found = {}
        for file in self._describe(newest, now):
            is_generated = file.path in ignored.build_output or ignored_work.may_be_generated(file)
            if is_generated and (command := ignored_work.build_for(file, build_files)):
                found[file.path] = command
        return found

    def is_stray_code(self, path: str, now: str) -> bool:
        """Tells whether a lap wrote this file among caches or build output, and nothing else could have."""
        status = ignored_files.status_of(self._survey.snapshots.file(path))
        if status is None or not self.lap_at(status.st_ctime):
            return False
        if is_in_a_package(path) or path in self.ignored.others:
            return False  # `made_by_hand` answers for those.
        [file] = self._describe([path], now)
        return not (ignored_work.has_a_maker(file) or ignored_work.build_for(file, self._build_files(now)))

    def _build_files(self, now: str) -> dict[str, str]:
        found = {}
        for path in self._survey.snapshots.files(now):
            if posixpath.basename(path) in ("Makefile", "package.json"):
                found[path] = self._survey.text(now, path) or ""
        return found

    def _describe(self, paths: list[str], now: str) -> list[WrittenFile]:
        if not paths:
            return []
        snapshots = self._survey.snapshots
        heads = {path: _head_of(snapshots.file(path)) for path in paths}
        return describe_written(heads, snapshots.files(now), self._survey.texts, now)

    def _manifests(self, difference: TreeDifference) -> dict[str, tuple[str, str]]:
        paths = list(filter(names_dependencies, {*self._survey.files, *self._changed}))
        for snapshot in (difference.then, difference.now):
            self._survey.texts.load(snapshot, paths)
        return {path: (difference.old(path) or "", difference.new(path) or "") for path in paths}

    def _newly_ignored(self, difference: TreeDifference) -> list[str]:
        """Gives the new files that a lap's own ignore rule covers. Snapshots hold them, but none lands."""
        if ".gitignore" not in map(posixpath.basename, difference.kinds):
            return []
        remade = ignored_files.rules_for([*ignore_rules.BUILD_OUTPUT, *CACHES_AND_LOGS])
        added = [path for path in difference.kinds if difference.change(path).kind == "added"]
        ignored = self._ignored_by_git(path for path in added if not remade.match_file(path))
        return [path for path in ignored if not self._is_in_a_repository_of_its_own(path)]

    def _ignored_by_git(self, paths: Iterable[str]) -> list[str]:
        git = user_git(self._survey.snapshots.tree)
        top = b"./"  # It also keeps a colon from being read as magic.
        asked = join([top, *(top + to_bytes(path) for path in paths)])
        found = split(git("check-ignore", "--no-index", "-z", "--stdin", feed=asked, accept=(0, 1, 128)))
        if top in found and git.ask("rev-parse", "--show-prefix"):
            return []  # The repository around the folder ignores all of it.
        return [to_name(path.removeprefix(top)) for path in found if path != top]

    def _is_in_a_repository_of_its_own(self, path: str) -> bool:
        """The rules of the repository around it say nothing of what that one keeps."""
        tree = self._survey.snapshots.tree
        return any(os.path.lexists(tree / folder / ".git") for folder in folders_of(path))

    @functools.cached_property
    def ignored(self) -> IgnoredWork:
        """A file is a lap's if it last changed while an agent was at work."""
        found = IgnoredWork()
        if not self._laps:
            return found
        build_output = ignored_files.rules_for(ignore_rules.BUILD_OUTPUT)
        for path, changed_at in self._changed_since(self._laps[0].started_at):
            is_package = is_in_a_package(path)
            is_built = not is_package and build_output.match_file(path)
            if self.lap_at(changed_at) is None:
                found.built_by_checks |= is_built
                continue
            found.written_at[path] = changed_at
            if is_package:
                found.packages.append(path)
            elif is_built:
                found.build_output.append(path)
            elif len(found.others) < _MOST_FILES:
                found.others.append(path)
        return found

    def _changed_since(self, moment: float) -> Iterator[tuple[str, float]]:
        snapshots = self._survey.snapshots
        skipped = self._caches_and_logs()
        root = snapshots.file("")
        pending = [top.rstrip(b"/") for top in snapshots.ignored()]
        while pending:
            name = pending.pop()
            path = to_name(name)
            status = ignored_files.status_of(root + name)
            if status is None or stat.S_ISSOCK(status.st_mode):
                continue
            if not stat.S_ISDIR(status.st_mode):
                if status.st_ctime >= moment and not _is_a_cache(path, skipped):
                    yield path, status.st_ctime
            elif is_in_a_package(posixpath.dirname(path)) or not skipped.match_file(f"{path}/"):
                with contextlib.suppress(OSError):
                    pending += [name + b"/" + inner for inner in _folders_and_newer(root + name, moment)]

    def _caches_and_logs(self) -> GitIgnoreSpec:
        listed = (self._survey.snapshots.shadow / "caches").read_bytes().splitlines()
        of_this_project = listed[len(ignore_rules.CACHES) :]
        usual = [rule for rule in ignore_rules.CACHES if rule != b"node_modules"]
        return ignored_files.rules_for([*usual, *of_this_project, *CACHES_AND_LOGS])


def describe_written(
    heads: Mapping[str, bytes], files: Iterable[str], texts: SnapshotTexts, snapshot: str
) -> list[WrittenFile]:
    """Takes how each ignored file begins, and finds what may have made it among a snapshot's `files`."""
    tracked = [path for path in files if path not in heads]
    namesakes = _namesakes(heads, tracked)
    named_in = _named_in(heads, tracked, texts, snapshot)
    related = set().union(*namesakes.values(), *named_in.values())
    texts.load(snapshot, [path for path in related if is_code(path) or _builds(path)])

    def maker(path: str) -> Maker:
        text = texts.get(snapshot, path) if is_code(path) or _builds(path) else ""
        return Maker(path, text or "", is_code(path), _builds(path), may_be_a_helper(path))

    makers = {path: maker(path) for path in related}
    return [
        WrittenFile(
            path,
            head,
            is_code=is_code(path),
            is_data=is_data(path) and bool(_ENDING.search(path)),
            namesakes=tuple(makers[source] for source in sorted(namesakes[path])),
            named_in=tuple(makers[user] for user in sorted(named_in[path])),
        )
        for path, head in heads.items()
    ]


def _builds(path: str) -> bool:
    return is_build(path) or posixpath.basename(path) == "package.json"


def _namesakes(paths: Iterable[str], tracked: list[str]) -> dict[str, set[str]]:
    """A compiler writes beside the source, or into a folder that mirrors src/."""
    by_stem = defaultdict(set)
    for source in filter(_ENDING.search, tracked):
        by_stem[_ENDING.sub("", source)].add(source)
    found = {}
    for path in paths:
        stem = _ENDING.sub("", path)
        found[path] = by_stem[stem] | by_stem[f"src/{stem.partition('/')[2]}"]
    return found


def _named_in(
    paths: Iterable[str], tracked: list[str], texts: SnapshotTexts, snapshot: str
) -> dict[str, set[str]]:
    places = {path: posixpath.split(path) for path in paths}
    mentions = texts.mentions(snapshot, {part for place in places.values() for part in place})
    mixed_folders = {posixpath.dirname(path) for path in tracked if "/." not in path}
    found = {}
    for path, (folder, name) in places.items():
        found[path] = set(mentions.get(name, ()))
        # A build that names a folder makes all that is in it only if nothing else is kept there.
        if folder not in mixed_folders or is_code(path):
            found[path].update(mentions.get(folder, ()))
    return found


def _head_of(file: bytes) -> bytes:
    try:
        with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as content:
            return content.read(ignored_work.HEAD_BYTES) or b""
    except OSError:
        return b""


def _is_a_cache(path: str, skipped: GitIgnoreSpec) -> bool:
    return skipped.match_file(path) or (known_runners.is_cache(path) and not is_in_a_package(path))


def _folders_and_newer(folder: bytes, moment: float) -> Iterator[bytes]:
    """Most of a folder of packages is old, and a status is far cheaper to get through the open folder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for entry in list(os.scandir(descriptor)):
            try:
                if (
                    entry.is_dir(follow_symlinks=False)
                    or entry.stat(follow_symlinks=False).st_ctime >= moment
                ):
                    yield os.fsencode(entry.name)
            except OSError:
                continue
    finally:
        os.close(descriptor)
