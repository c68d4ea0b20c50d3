"""Finds what a run changed where its snapshots do not reach: in ignored files, or outside its folder.

These are found by the time of their last change, which no program can set back.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from loopwatch.core.state.run import Run
from loopwatch.landing.repository import Repository
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import to_bytes, to_name
from loopwatch.workspace.snapshots import Snapshots

_MOST_SOUGHT = 200
_MOST_GREPPED = 40  # Git tries each word on each line in turn.
_SHORTEST_STEM = 3
_IMPORTS = re.compile(r"\b(import|require|require_relative|include|use|using|mod|from|source)\b")
_NO_USERS = (":!*.md", ":!*.gitignore", ":!*.dockerignore", ":!*.gitattributes", ":!.gitmodules")
_SCRIPT = re.compile(
    r"\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:\w*sh|python[\d.]*|node|ruby|perl|php)\s+(?:-[a-z]+\s+)*)?([\w./@+-]+)"
)
_PRODUCTS = (b"*.py[co]", b"*.egg-info/", b".venv/", b".git")


def changed_since_the_baseline(top: Path, tops: Collection[bytes], run: Run) -> dict[str, os.stat_result]:
    """Returns the files at and below `tops`, less caches."""
    began = run.laps[0].started_at if run.laps else run.created.at
    skipped = ignored_files.rules_for([*ignore_rules.CACHES, *_PRODUCTS])
    found = ignored_files.walk(os.fsencode(top) + b"/", tops, skipped, most=None)
    return {to_name(path): status for path, status in found.files.items() if status.st_ctime >= began}


def written_by_a_check(run: Run, status: os.stat_result) -> bool:
    """Tells whether a file last changed while checks ran. It then comes back whenever they do."""
    for lap, following in zip(run.laps, [*run.laps[1:], None], strict=True):
        if lap.ended_at is None or lap.cut == "interrupted":
            continue
        # Recording a gate's results takes a moment that its own time does not count.
        gated_at = lap.ended_at + lap.gate_seconds + 0.05
        next_event_at = following.started_at if following else run.updated_at
        if lap.ended_at < status.st_ctime < min(gated_at, next_event_at):
            return True
    return False


def ignored_work(repository: Repository, snapshots: Snapshots, run: Run, commit: str) -> set[str]:
    """Returns the ignored files that laps changed, and that the commit lacks or has with other content."""
    top = repository.top_above(snapshots.tree)
    tops = [to_bytes(repository.prefix) + path for path in snapshots.ignored()]
    changed = changed_since_the_baseline(top, tops, run)
    paths = [path for path, status in changed.items() if not written_by_a_check(run, status)]
    return _unlike_commit(repository, commit, top, paths)


def _unlike_commit(repository: Repository, commit: str, top: Path, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    committed = repository.objects.entries(commit)
    ids = repository.ids_of(top, [path for path in paths if path in committed])
    return {path for path in paths if path not in ids or ids[path] != committed[path].id}


def users_of(
    repository: Repository, commit: str, paths: Collection[str], commands: Collection[str]
) -> Mapping[str, str]:
    """Returns, for each left-out file that a check or a landed file names or imports, the first that does."""
    sought = sorted(paths, key=lambda path: (path.count("/"), path))[:_MOST_SOUGHT]
    words = {word for path in sought[:_MOST_GREPPED] for word in _names_of(path) if "\n" not in word}
    if not words:
        return {}
    lines = [(f"`{command}`", command) for command in commands]
    lines += _lines_with(repository, commit, words)
    return {path: user for path in sought if (user := _first_user(path, lines))}


def _lines_with(repository: Repository, commit: str, words: set[str]) -> Iterator[tuple[str, str]]:
    """Yields each line of the commit that has one of the words, with its file first."""
    found = repository.git(
        *("grep", "-z", "-I", "-F", "-w", "--no-color", "--no-line-number", "--no-column", "-f", "-"),
        *(commit, "--", *_NO_USERS),
        feed=b"".join(to_bytes(word) + b"\n" for word in words),
        accept=(0, 1, 128),
    )
    for record in found.split(b"\n"):
        file, is_a_match, line = record.partition(b"\0")
        if is_a_match:
            yield to_name(file).removeprefix(f"{commit}:"), to_name(line[:1000])


def _first_user(path: str, lines: list[tuple[str, str]]) -> str | None:
    name, *stems = _names_of(path)
    for user, line in lines:
        imports_it = any(_has_word(line, stem) for stem in stems) and _IMPORTS.search(line)
        if user != path and (_has_word(line, name) or imports_it):
            return user
    return None


def script_of(command: str) -> str | None:
    """Returns the file that a command runs: its first word, or what that interprets."""
    found = _SCRIPT.match(command)
    return found[1] if found else None


def _names_of(path: str) -> list[str]:
    """Returns a file's name, and the stem by which it would be imported."""
    name = posixpath.basename(path)
    stem = posixpath.splitext(name)[0]
    if stem in ("__init__", "index", "mod"):
        stem = posixpath.basename(posixpath.dirname(path))
    return [name, stem] if stem != name and len(stem) >= _SHORTEST_STEM else [name]


def _has_word(line: str, word: str) -> bool:
    return word in line and re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", line) is not None
