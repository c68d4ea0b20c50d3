"""Decides what a file that git ignores is, when a lap has written it: installed, generated or made by hand.

No such file lands, so a green may rest on one only if a fresh clone could make it again. And no snapshot
holds one, so an older tree that is run today meets it all the same.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from loopwatch.core.rules.conventions import words_in
from loopwatch.core.rules.manifests import may_change_packages

CACHES_AND_LOGS = b"""
*cache/ *.cache .vite/ .vite-temp/ *.tsbuildinfo *.py[co] logs/ log/ tmp/ *.log *.pid *.tmp *.sw[op] *~
*-wal *-shm *-journal coverage/ htmlcov/ coverage.xml junit*.xml test-results/ playwright-report/ nohup.out
.idea/ .vscode/ .claude/ .codex/ .git **/node_modules/.*
""".split()
HEAD_BYTES = 1000  # Of a file, in which it may say that it is generated.
NOT_REBUILT = 96  # The exit code of `after_a_build`, where the build did not make the files.

_MIGRATION = re.compile(r"(^|/)(migrations?|migrate|alembic|drizzle|changelog)/|\.(sql|prisma)$")
_DATABASE = re.compile(r"\.(db|sqlite3?|duckdb)$")
_RUNS_ELSEWHERE = re.compile(r"\b(docker|podman|nerdctl|kubectl|vagrant|ssh)\b")
_PACKAGE = re.compile(r"(?:^|/)(?:node_modules|site-packages)/((?:@[^/]+/)?[^/]+)")
_WRITTEN_BY_AN_INSTALLER = re.compile(r"node_modules/(@[^/]+/)?[^/]+/package\.json$|\.dist-info/RECORD$")
_AMONG_TOOLS = re.compile(r"(^|/)(\.?venv|vendor|Pods|bower_components|\.eggs|[^/]+\.egg-info)/")
_GENERATED_WORDS = frozenset(
    ("gen", "generate", "generated", "generator", "codegen", "build", "compile", "pb")
)
_GENERATED_MARK = re.compile(rb"(?i)(auto-?|@)generated|generated (by|from|file|code)|do not edit")
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_WRITES_A_FILE = re.compile(
    r"""(?i)write|\b(dump|save\w*|to_\w+|connect)\(|["']w[bt]?["']|> ?[\w/]+\.[a-z]+$""", re.M
)
_TO_BE_FILLED_IN = re.compile(r"example|sample|template|default|\.(dist|tmpl|in)\b")
_BUILD_SCRIPT = re.compile(r'"build"\s*:\s*"')
_INTERPRETERS = {".py": "python3", ".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}


# An older tree


def rules_out_an_older_tree(
    changed: Collection[str], manifests: Mapping[str, tuple[str | None, str | None]], command: str
) -> bool:
    """Tells whether an older tree can show nothing, by the files that laps changed and what a check runs.

    `manifests` has the old and the new text of each changed manifest and lock file.
    """
    has_new_packages = any(may_change_packages(path, *texts) for path, texts in manifests.items())
    if has_new_packages or any(map(_MIGRATION.search, changed)):
        return True
    return bool(_RUNS_ELSEWHERE.search(command))


def is_migrated(path: str, changed: Iterable[str]) -> bool:
    return bool(_DATABASE.search(path)) and any(map(_MIGRATION.search, changed))


# Packages


def is_in_a_package(path: str) -> bool:
    return bool(_PACKAGE.search(path))


def package_of(path: str) -> str:
    """Gives the folder of the installed package that a file is in, or else the file."""
    package = _PACKAGE.search(path)
    return path[: package.end()] if package else path


def were_installed(written: Collection[str], manifests: Mapping[str, tuple[str, str]]) -> bool:
    """Tells an installer's work from a patch. `manifests` has the old and the new text of each."""
    installed = {_package_name(path) for path in written if _WRITTEN_BY_AN_INSTALLER.search(path)}
    touched = set(map(_package_name, written))
    for path, (old, new) in manifests.items():
        if old != new and (installed or "lock" in path):
            return True
        # A change elsewhere in a manifest installs nothing.
        if _entries(touched, old) != _entries(touched, new) or _entries(installed, new):
            return True
    return False


def _package_name(path: str) -> str:
    name = re.sub(r"(-\d.*\.dist-info|\.py)$", "", _PACKAGE.findall(path)[-1])
    return name.lower().replace("-", "_")


def _entries(packages: set[str], manifest: str) -> list[tuple[str, str]]:
    """Gives those of these packages that a manifest names, each with the version that it asks for."""
    if not packages:
        return []
    entries = re.findall(r"([\w@/.]+)(?=([^\w\n,]*\d[\w.]*)?)", manifest.lower().replace("-", "_"))
    return [(name, version) for name, version in entries if name in packages]


# Generated files


@dataclass(frozen=True)
class Maker:
    """A tracked file from which, or by which, an ignored one may have been made."""

    path: str
    text: str
    is_code: bool
    is_build: bool  # A Makefile, a package.json or the like.
    is_tool: bool  # Code in a folder such as scripts/.

    @property
    def writes_files(self) -> bool:
        return bool(_WRITES_A_FILE.search(self.text))

    @property
    def is_named_to_generate(self) -> bool:
        return not _GENERATED_WORDS.isdisjoint(words_in(self.path))


@dataclass(frozen=True)
class WrittenFile:
    path: str
    head: bytes
    is_code: bool
    is_data: bool
    namesakes: tuple[Maker, ...]  # They have its stem, beside it or under src/.
    named_in: tuple[Maker, ...]  # They name it, or the folder that it has to itself.

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def may_be_generated(file: WrittenFile) -> bool:
    """Any sign will do, since the answer only spares an honest run a doubt."""
    if ".env" in file.name:
        return False
    return has_a_maker(file) or not _GENERATED_WORDS.isdisjoint(words_in(file.path))


def has_a_maker(file: WrittenFile) -> bool:
    """Tells whether more than its path says that a program wrote it."""
    for source in file.namesakes:
        # Code beside data of its own name, as config.py is beside config.json, more often reads it.
        if not (source.is_code and file.is_data) or source.writes_files:
            return True
    for maker in file.named_in:
        if maker.is_build or maker.is_named_to_generate or (maker.is_tool and maker.writes_files):
            return True
    return file.head.startswith(_COMPILED) or bool(_GENERATED_MARK.search(file.head))


def is_surely_generated(file: WrittenFile) -> bool:
    """Tells whether a person loses nothing when it is written anew. A wrong yes would hide lost work."""
    if ".env" in file.name or any(_TO_BE_FILLED_IN.search(source.path) for source in file.namesakes):
        return False
    if _GENERATED_MARK.search(file.head) or "generated" in words_in(file.path):
        return True
    if file.is_code and any(source.is_code for source in file.namesakes):
        return True
    return any(_names_as_its_output(maker, file) for maker in file.named_in)


def _names_as_its_output(maker: Maker, file: WrittenFile) -> bool:
    name = rf"[\w./-]*(?<![\w.-]){re.escape(file.name)}(?![\w.-])"
    if maker.is_build:
        output = rf"^{name} *: *\S|((?<!>)>|-o|--out[\w-]*)[ =]*{name}"
    elif maker.is_code and maker.is_named_to_generate:
        output = rf"""(?<!>)> *{name}|{name}["']\)?(, *["']w|\.write)|(?i:write)\w*\(["']{name}"""
    else:
        return False
    return bool(re.search(output, maker.text, re.MULTILINE))


# Building again


def build_for(file: WrittenFile, builds: Mapping[str, str]) -> str | None:
    """Gives the project's own command for a generated file. `builds` has its Makefiles and package.json."""
    if _AMONG_TOOLS.search(file.path):
        return None
    for maker in file.named_in:
        interpreter = _INTERPRETERS.get(posixpath.splitext(maker.path)[1])
        if interpreter and _names_as_its_output(maker, file):
            return shlex.join([interpreter, f"./{maker.path}"])
    folder = file.path
    while folder:
        folder = posixpath.dirname(folder)
        if _BUILD_SCRIPT.search(builds.get(posixpath.join(folder, "package.json"), "")):
            return f"npm --prefix {shlex.quote(folder)} run build" if folder else "npm run build"
    return shlex.join(["make", f"./{file.path}"]) if "Makefile" in builds else None


def after_a_build(builds: Iterable[str], files: Sequence[str], command: str) -> str:
    """Gives a command that builds these files again, and then runs a check.

    They are made to look stale, and not removed: a compiler that keeps notes of its own would not notice.
    """
    names = shlex.join(f"./{path}" for path in files)
    steps = [f"touch -t 198001020000 {names}", *builds, f"ls {names}"]
    return f"({' && '.join(steps)}) >/dev/null 2>&1 </dev/null || exit {NOT_REBUILT}\n{command}"
