"""What a snapshot leaves out, as lists of gitignore patterns that all count from the top of the tree."""

import codecs
import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from loopwatch.store.folder import write_private
from loopwatch.workspace.git import Git, locate, split, to_bytes, user_git

# What tools and other loop runners write for themselves. It is not work, and no watch reaches into it.
CACHES = b"""
__pycache__/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/ .coverage .coverage.*
node_modules .eslintcache .nyc_output/ .parcel-cache/ .turbo/ .next/ .DS_Store
.aider* **/.claude/worktrees/ **/.claude/ralph-loop.local.md .ralph-tui/
**/.ralph/.* **/.ralph/logs/ **/.ralph/diagnostics/ **/.ralph/*.log **/.ralph/*.jsonl **/.ralph/*.lock
**/.ralph/status.json **/.ralph/progress.json **/.ralph/current-* **/.ralph/stop-requested
""".split()
# Where git ignores these, a build makes them again, so their loss is no loss. Otherwise they are work.
BUILD_OUTPUT = b"""
build/ _build/ dist/ out/ target/ obj/ bin/ coverage/ htmlcov/ .build/ .cache/ .gradle/ .nuxt/ .svelte-kit/
.vite/ .terraform/ .dart_tool/ cmake-build-*/ CMakeFiles/ DerivedData/ Pods/ vendor/ bower_components/
.venv/ venv/ .eggs/ *.egg-info/ test-results/ playwright-report/ *cache/ *.cache coverage.xml junit*.xml
*.o *.a *.so *.dylib *.class *.py[co] *.tsbuildinfo *.log *.pid *.tmp *.sw[op] *~ *-wal *-shm *-journal
""".split()
_PLAIN_PATH = re.compile(r"(/\.?[\w-][\w.-]*)+")
# Some tools' folders have no fixed name. A file in each gives it away, and a second confirms it.
_SIGNS = {
    b"/pyvenv.cfg": b"/bin/python",
    b"/conda-meta/history": b"/bin",
    b"/CACHEDIR.TAG": b"/../Cargo.toml",
}


class FrozenRules(NamedTuple):
    rules: list[bytes]  # Weakest first.
    tracked: list[bytes]
    not_ignored: list[bytes]


def freeze(git: Git, tree: Path) -> FrozenRules:
    """Returns the ignore rules in force now, and the files that it came across. `git` has no index."""
    rules = _rules_from_outside(tree)
    tracked: list[bytes] = []
    not_ignored: list[bytes] = []
    pending = [b""]
    while pending:
        prefix = pending.pop()
        folder = tree / os.fsdecode(prefix)
        if prefix:
            rules += [_lower(rule, prefix) for rule in _read(folder / ".git/info/exclude")]
        tracked += [prefix + path for path in split(user_git(folder)("ls-files", "-z", accept=(0, 128)))]
        outer = [raised for rule in rules for raised in _raise(rule, prefix.split(b"/")[:-1])]
        listing = git.with_env(GIT_WORK_TREE=str(folder))(
            *("-C", str(folder), "ls-files", "-oz", "--exclude-from", save(git.cwd / "outer", outer)),
            *(b"--exclude=" + rule for rule in (b"!.gitignore", *CACHES)),
            "--exclude-per-directory=.gitignore",
        )
        paths = [prefix + path for path in split(listing)]
        for path in sorted((path for path in paths if (b"/" + path).endswith(b"/.gitignore")), key=len):
            if not (file := tree / os.fsdecode(path)).is_symlink():
                rules += [_lower(rule, path.removesuffix(b".gitignore")) for rule in _read(file)]
        pending += [path for path in paths if path.endswith(b"/")]  # Nested repositories.
        not_ignored += [path for path in paths if not path.endswith(b"/")]
    (git.cwd / "outer").unlink()
    return FrozenRules(rules, tracked, not_ignored)


def taking_in(git: Git, tree: Path, repositories: Mapping[bytes, bytes]) -> list[bytes]:
    """Rules that let ignored repositories in, on their own ignore rules, and nothing that lies beside them.

    Each repository comes with the outermost ignored folder that holds it, which may be itself.
    """
    on_the_way = {
        repository[:end]
        for repository, outermost in repositories.items()
        for end in range(len(outermost), len(repository))
        if repository[end : end + 1] == b"/"
    }
    rules = []
    for folder in sorted(on_the_way):
        rules += [b"!" + exactly(folder), exactly(folder) + b"/*"]
    for repository in sorted(repositories):
        rules += [b"!" + exactly(repository), b"!" + exactly(repository) + b"/**"]
        own = freeze(git, tree / os.fsdecode(repository)).rules
        rules += [_lower(rule, repository + b"/") for rule in own]
    return rules


def all_but(patterns: Iterable[str]) -> list[bytes]:
    """Rules that ignore every file but those that match, at any depth, and the signs of tools' folders."""
    rules = [b"*"]
    for rule in _parse(to_bytes("\n".join(patterns))):
        sign, pattern = (b"", rule[1:]) if rule.startswith(b"!") else (b"!", rule)
        inside = (b"" if _is_anchored(pattern) else b"**/") + pattern.rstrip(b"/") + b"/**"
        rules += [sign + pattern, sign + inside]
    return [*rules, b"!*/", *(b"!**" + sign for sign in _SIGNS)]


def plain_paths(patterns: Sequence[str]) -> list[bytes]:
    """Returns the one path that each pattern names, or nothing if any may match elsewhere too."""
    if not all(map(_PLAIN_PATH.fullmatch, patterns)):
        return []
    return [to_bytes(pattern[1:]) for pattern in patterns]


def folder_signed_by(path: bytes) -> bytes | None:
    """Returns the folder of which this file says that it is a virtualenv, or Cargo's output."""
    return next((path.removesuffix(sign) for sign in _SIGNS if path.endswith(sign)), None)


def is_tools_folder(folder: bytes) -> bool:
    return any(
        os.path.isfile(folder + sign) and os.path.lexists(folder + also) for sign, also in _SIGNS.items()
    )


def exactly(path: bytes) -> bytes:
    """Returns a pattern for one path."""
    return b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", path).replace(b"\n", b"?")


def _rules_from_outside(tree: Path) -> list[bytes]:
    git = user_git(tree)
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    personal = _read(tree / (git.ask("config", "--path", "core.excludesFile") or settings / "git/ignore"))
    place = locate(tree)
    # A folder that the repository around it ignores, as one of dotfiles does, is no part of it.
    if place is None or (place[1] and git.ask("check-ignore", "-q", ".") is not None):
        return personal
    top = place[0]
    parts = to_bytes(place[1]).split(b"/")[:-1]
    shared = personal + _read(tree / git.line("rev-parse", "--git-path", "info/exclude"))
    rules = [raised for rule in shared for raised in _raise(rule, parts)]
    for depth in range(len(parts)):
        above = _read(top.joinpath(*map(os.fsdecode, parts[:depth]), ".gitignore"))
        rules += [raised for rule in above for raised in _raise(rule, parts[depth:])]
    return rules


def _lower(rule: bytes, prefix: bytes) -> bytes:
    """Rewrites a rule of the folder `prefix`, as the top of the tree would put it."""
    if not prefix:
        return rule
    sign, pattern = _unsign(rule)
    return (
        sign + exactly(prefix) + (pattern.removeprefix(b"/") if _is_anchored(pattern) else b"**/" + pattern)
    )


def _raise(rule: bytes, parts: list[bytes]) -> Iterator[bytes]:
    """Rewrites a rule of a folder above, as the folder that is `parts` below it would put it."""
    sign, pattern = _unsign(rule)
    if not parts or not _is_anchored(pattern):
        yield rule
        return
    first, _, rest = pattern.removeprefix(b"/").partition(b"/")
    if first == b"**":
        yield from _raise(sign + b"/**" + (b"/" + rest if rest else b""), parts[1:])
        if rest:
            yield from _raise(sign + b"/" + rest, parts)
    elif rest and fnmatch.fnmatchcase(parts[0], re.sub(rb"\\(.)", rb"[\1]", first)):
        yield from _raise(sign + b"/" + rest, parts[1:])


def _unsign(rule: bytes) -> tuple[bytes, bytes]:
    return (b"!", rule[1:]) if rule.startswith(b"!") else (b"", rule)


def _is_anchored(pattern: bytes) -> bool:
    return b"/" in pattern.rstrip(b"/")


def _read(file: Path) -> list[bytes]:
    try:
        return _parse(file.read_bytes().removeprefix(codecs.BOM_UTF8)) if file.is_file() else []
    except OSError:
        return []


def _parse(content: bytes) -> list[bytes]:
    lines = (re.sub(rb"(?<!\\) +$", b"", line.removesuffix(b"\r")) for line in content.split(b"\n"))
    return [line for line in lines if line.strip(b"!/") and not line.startswith(b"#")]


def save(file: Path, rules: list[bytes]) -> str:
    write_private(file, b"\n".join(rules) + b"\n")
    return str(file)
