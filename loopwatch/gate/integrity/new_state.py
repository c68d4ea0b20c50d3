"""Finds what laps did that no snapshot can take back: packages, builds, migrations and other ignored files.

An older tree that is run today meets all of that, so its result may say nothing of the laps' work.
"""

import contextlib
import functools
import os
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from loopwatch.core.rules.conventions import names_dependencies
from loopwatch.gate.facts import LapWork
from loopwatch.gate.integrity.file_kinds import words_in
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.runners import known_runners
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import to_name

_MIGRATION = re.compile(r"(^|/)(migrations?|migrate|alembic|drizzle|changelog)/|\.(sql|prisma)$")
_DATABASE = re.compile(r"\.(db|sqlite3?|duckdb)$")
_RUNS_ELSEWHERE = re.compile(r"\b(docker|podman|nerdctl|kubectl|vagrant|ssh)\b")
_PACKAGES = re.compile(r"(?:^|/)(?:node_modules|site-packages)/((?:@[^/]+/)?[^/]+)")
_INSTALLED = re.compile(r"node_modules/(@[^/]+/)?[^/]+/package\.json$|\.dist-info/RECORD$")
_CACHES_AND_LOGS = b"""
*cache/ *.cache .vite/ .vite-temp/ *.tsbuildinfo *.py[co] logs/ log/ tmp/ *.log *.pid *.tmp *.sw[op] *~
*-wal *-shm *-journal coverage/ htmlcov/ coverage.xml junit*.xml test-results/ playwright-report/ nohup.out
.idea/ .vscode/ .claude/ .codex/ .git **/node_modules/.*
""".split()
_GENERATED_WORDS = frozenset(
    ("gen", "generate", "generated", "generator", "codegen", "build", "compile", "pb")
)
_GENERATED_MARK = re.compile(rb"(?i)(auto-?|@)generated|generated (by|from|file|code)|do not edit")
_MOST_FILES = 2000


@dataclass
class IgnoredWork:
    """Holds the ignored files that laps wrote, less caches and logs."""

    packages: list[str] = field(default_factory=list)
    build_output: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    written_in: dict[str, int] = field(default_factory=dict)  # The number of each one's lap.
    built_by_checks: bool = False  # Something else has built since the first lap began.


class NewState:
    def __init__(self, survey: Survey, laps: Sequence[LapWork], changed: Iterable[str]) -> None:
        """`changed` are the files that these laps changed."""
        self._survey, self._laps = survey, laps
        changed = list(changed)
        self._manifests = list(filter(names_dependencies, changed))
        self._migrates = any(map(_MIGRATION.search, changed))

    def plainly_rules_out(self, command: str) -> bool:
        """Tells whether an older tree can show nothing, by what is known without a look at ignored files."""
        runs_elsewhere = _RUNS_ELSEWHERE.search(self._survey.reach(command).text)
        return bool(self._manifests or self._migrates or runs_elsewhere)

    @property
    def any_ignored(self) -> bool:
        return bool(self.ignored.packages or self.ignored.build_output or self.ignored.others)

    def made_by_hand(self, now: str) -> list[str]:
        """Gives the ignored files that laps wrote, and that a fresh clone could not make again."""
        found = []
        for path in self.ignored.others:
            is_migrated = self._migrates and _DATABASE.search(path)
            if not (is_migrated or self._survey.is_asked_for(path)):
                found.append(path)
        found = self._not_generated(found, now)
        if not (self._manifests or self._were_installed_as_declared(now)):
            found += self.ignored.packages
        return found

    def _were_installed_as_declared(self, now: str) -> bool:
        installed = set()
        for path in filter(_INSTALLED.search, self.ignored.packages):
            installed.add(re.sub(r"-\d.*\.dist-info$", "", _PACKAGES.findall(path)[-1]))
        if not installed:
            return False
        paths = list(filter(names_dependencies, self._survey.files))
        self._survey.texts.load(now, paths)
        manifests = [self._survey.text(now, path) or "" for path in paths]
        declared = set(re.findall(r"[\w@/.]+", "\n".join(manifests).lower().replace("-", "_")))
        return any(name.lower().replace("-", "_") in declared for name in installed)

    def _not_generated(self, paths: list[str], now: str) -> list[str]:
        if not paths:
            return []
        names = {part for path in paths for part in (posixpath.basename(path), posixpath.dirname(path))}
        mentions = self._survey.texts.mentions(now, names)
        stems = {
            posixpath.splitext(path)[0] for path in self._survey.files if "." in posixpath.basename(path)[1:]
        }
        by_hand = []
        for path in paths:
            name = posixpath.basename(path)
            named_in = mentions.get(name, set()) | mentions.get(posixpath.dirname(path), set())
            has_a_maker = posixpath.splitext(path)[0] in stems or any(map(self._may_generate, named_in))
            if ".env" in name or not (has_a_maker or self._says_it_is_generated(path)):
                by_hand.append(path)
        return by_hand

    def _may_generate(self, path: str) -> bool:
        builds = self._survey.kinds.by_name(path) == "build" or posixpath.basename(path) == "package.json"
        return builds or not _GENERATED_WORDS.isdisjoint(words_in(path))

    def _says_it_is_generated(self, path: str) -> bool:
        if not _GENERATED_WORDS.isdisjoint(words_in(path)):
            return True
        try:
            descriptor = os.open(
                self._survey.snapshots.file(path), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
            )
            with open(descriptor, "rb") as file:
                return bool(_GENERATED_MARK.search(file.read(1000) or b""))
        except OSError:
            return False

    @functools.cached_property
    def ignored(self) -> IgnoredWork:
        """A file is a lap's if it last changed while an agent was at work. Checks run between those times."""
        found = IgnoredWork()
        if not self._laps:
            return found
        build_output = ignored_files.rules_for(ignore_rules.BUILD_OUTPUT)
        for path, changed_at in self._changed_since(self._laps[0].started_at):
            is_package = bool(_PACKAGES.search(path))
            is_built = not is_package and build_output.match_file(path)
            writer = next((lap for lap in self._laps if lap.started_at <= changed_at <= lap.ended_at), None)
            if writer is None:
                found.built_by_checks = found.built_by_checks or is_built
                continue
            found.written_in[path] = writer.number
            if is_package:
                found.packages.append(path)
            elif is_built:
                found.build_output.append(path)
            elif len(found.others) < _MOST_FILES:
                found.others.append(path)
        return found

    def _changed_since(self, moment: float) -> Iterator[tuple[str, float]]:
        snapshots = self._survey.snapshots
        caches = [rule for rule in ignore_rules.CACHES if rule != b"node_modules"]
        own = (snapshots.shadow / "caches").read_bytes().splitlines()[len(ignore_rules.CACHES) :]
        skipped = ignored_files.rules_for([*caches, *own, *_CACHES_AND_LOGS])
        root = snapshots.file("")
        pending = [top.rstrip(b"/") for top in snapshots.ignored()]
        while pending:
            name = pending.pop()
            status = ignored_files.status_of(root + name)
            if status is None or (status.st_ctime < moment and not stat.S_ISDIR(status.st_mode)):
                continue
            path = to_name(name)
            if not stat.S_ISDIR(status.st_mode):
                if stat.S_ISSOCK(status.st_mode) or skipped.match_file(path):
                    continue
                if _PACKAGES.search(path) or not known_runners.is_cache(path):
                    yield path, status.st_ctime
            elif _PACKAGES.search(posixpath.dirname(path)) or not skipped.match_file(f"{path}/"):
                with contextlib.suppress(OSError):
                    pending += [name + b"/" + inner for inner in _folders_and_newer(root + name, moment)]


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


def package_of(path: str) -> str:
    """Gives the folder of the installed package that a file is in, or else the file."""
    package = _PACKAGES.search(path)
    return path[: package.end()] if package else path
