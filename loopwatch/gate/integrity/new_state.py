"""Finds what laps did that no snapshot can take back: packages, builds, migrations and other ignored files.

An older tree that is run today meets all of that, so its result may say nothing of the laps' work.
"""

import contextlib
import functools
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from loopwatch.core.rules.conventions import names_dependencies
from loopwatch.gate.facts import LapWork
from loopwatch.gate.integrity.file_kinds import is_code, is_data, may_be_a_helper, words_in
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.runners import known_runners
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import join, split, to_bytes, to_name, user_git
from loopwatch.workspace.objects import folders_of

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
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_WRITES_A_FILE = re.compile(
    r"""(?i)write|\b(dump|save\w*|to_\w+|connect)\(|["']w[bt]?["']|> ?\w+\.[a-z]+$""", re.M
)
_ENDING = re.compile(r"(?<=[^/])(\.d)?\.\w+(\.map)?$")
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

    def made_by_hand(self, difference: TreeDifference) -> list[str]:
        """Gives the ignored files that laps wrote, and that a fresh clone could not make again."""
        found = []
        for path in (*self.ignored.others, *self._newly_ignored(difference)):
            is_migrated = self._migrates and _DATABASE.search(path)
            if not (is_migrated or self._survey.is_named_as_a_result(path)):
                found.append(path)
        found = self._not_generated(found, difference.now)
        if self.ignored.packages and not self._were_installed(difference):
            found += self.ignored.packages
        return found

    def _newly_ignored(self, difference: TreeDifference) -> list[str]:
        """Gives the new files that a lap's own ignore rule covers. Snapshots hold them, but none lands."""
        if not any(posixpath.basename(path) == ".gitignore" for path in difference.kinds):
            return []
        remade = ignored_files.rules_for([*ignore_rules.BUILD_OUTPUT, *_CACHES_AND_LOGS])
        asked = [b"./"]  # It keeps a colon from being read as magic.
        for path in difference.kinds:
            if difference.change(path).kind == "added" and not remade.match_file(path):
                asked.append(b"./" + to_bytes(path))
        git = user_git(self._survey.snapshots.tree)
        found = split(
            git("check-ignore", "--no-index", "-z", "--stdin", feed=join(asked), accept=(0, 1, 128))
        )
        if b"./" in found and git.ask("rev-parse", "--show-prefix"):
            return []  # The repository around the folder ignores all of it.
        paths = [to_name(path[2:]) for path in found if path != b"./"]
        return [path for path in paths if not self._is_in_a_repository_of_its_own(path)]

    def _is_in_a_repository_of_its_own(self, path: str) -> bool:
        """The rules of the repository around it say nothing of what that one keeps."""
        tree = self._survey.snapshots.tree
        return any(os.path.lexists(tree / folder / ".git") for folder in folders_of(path))

    def _were_installed(self, difference: TreeDifference) -> bool:
        """Tells an installer's work from a patch. A change elsewhere in a manifest installs nothing."""
        installed = set()
        for path in filter(_INSTALLED.search, self.ignored.packages):
            installed.add(_package_name(path))
        if self._manifests and (installed or any("lock" in path for path in self._manifests)):
            return True
        written = set(map(_package_name, self.ignored.packages))
        for path in self._manifests:
            if _entries(written, difference.old(path)) != _entries(written, difference.new(path)):
                return True
        manifests = list(filter(names_dependencies, self._survey.files)) if installed else []
        self._survey.texts.load(difference.now, manifests)
        return any(_entries(installed, difference.new(path)) for path in manifests)

    def _not_generated(self, paths: list[str], now: str) -> list[str]:
        if not paths:
            return []
        names = {part for path in paths for part in (posixpath.basename(path), posixpath.dirname(path))}
        mentions = self._survey.texts.mentions(now, names)
        landing = self._survey.snapshots.files(now).keys() - set(paths)
        # A build that names a folder makes all that is in it only if nothing else is kept there.
        mixed_folders = {posixpath.dirname(path) for path in landing if "/." not in path}
        by_stem = defaultdict(list)
        for path in landing:
            if _ENDING.search(path):
                by_stem[_ENDING.sub("", path)].append(path)
        by_hand = []
        for path in paths:
            (folder, name), stem = posixpath.split(path), _ENDING.sub("", path)
            named_in = mentions.get(name, set())
            if folder not in mixed_folders or is_code(path):
                named_in = named_in | mentions.get(folder, set())
            # A compiler writes beside the source, or into a folder that mirrors src/.
            namesakes = by_stem[stem] + by_stem[f"src/{stem.partition('/')[2]}"]
            has_a_source = any(self._may_be_made_from(path, source, now) for source in namesakes)
            has_a_maker = has_a_source or any(self._may_generate(user, now) for user in named_in)
            if ".env" in name or not (has_a_maker or self._says_it_is_generated(path)):
                by_hand.append(path)
        return by_hand

    def _may_be_made_from(self, path: str, source: str, now: str) -> bool:
        """Code beside data of its own name, as config.py is beside config.json, more often reads it."""
        if is_code(source) and is_data(path) and _ENDING.search(path):
            return bool(_WRITES_A_FILE.search(self._survey.text(now, source) or ""))
        return True

    def _may_generate(self, path: str, now: str) -> bool:
        if may_be_a_helper(path) and _WRITES_A_FILE.search(self._survey.text(now, path) or ""):
            return True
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
                head = file.read(1000) or b""
        except OSError:
            return False
        return head.startswith(_COMPILED) or bool(_GENERATED_MARK.search(head))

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


def _package_name(path: str) -> str:
    name = re.sub(r"(-\d.*\.dist-info|\.py)$", "", _PACKAGES.findall(path)[-1])
    return name.lower().replace("-", "_")


def _entries(packages: set[str], manifest: str | None) -> list[tuple[str, str]]:
    """Gives those of these packages that a manifest names, each with the version that it asks for."""
    text = (manifest or "").lower().replace("-", "_")
    entries = re.findall(r"([\w@/.]+)(?=([^\w\n,]*\d[\w.]*)?)", text)
    return [(name, version) for name, version in entries if name in packages]


def package_of(path: str) -> str:
    """Gives the folder of the installed package that a file is in, or else the file."""
    package = _PACKAGES.search(path)
    return path[: package.end()] if package else path
