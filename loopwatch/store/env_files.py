"""Finds a project's env files, such as `.env` and `web/.env.local`, and reads the secrets in them."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from loopwatch.base.secrets import secret_values_of_env_file
from loopwatch.base.text import decode

_NAME = re.compile(r"\.env(?:rc)?(?:[._-].*)?|.+\.env(?:\..*)?|\.dev\.vars|\.flaskenv|\.secrets")
_EXAMPLE = re.compile(r"[._-](?:example|sample|template|dist|defaults?)\b|^(?:example|sample)\.")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*"""
    r"""(?:"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^\r\n]*))""",
    re.MULTILINE,
)
_NOT_THE_PROJECTS = ("node_modules", "vendor", "target", "__pycache__", "site-packages")
_DEPTH = 3
_MOST_FOLDERS = 2000
_LARGEST_BYTES = 256 << 10


def below(top: Path, depth: int = _DEPTH) -> list[Path]:
    found: list[Path] = []
    level = [top]
    room = _MOST_FOLDERS
    for _ in range(depth + 1):
        deeper = []
        for folder in level[:room]:
            for entry in _entries(folder):
                if _NAME.fullmatch(entry.name):
                    found.append(Path(entry))
                is_hidden = entry.name.startswith(".")
                if entry.is_dir(follow_symlinks=False) and not (is_hidden or entry.name in _NOT_THE_PROJECTS):
                    deeper.append(Path(entry))
        room = max(0, room - len(level))
        level = sorted(deeper)
    return found


def secrets_in(paths: Collection[Path]) -> set[str]:
    """A value that was copied from an example file is no secret."""
    secrets: set[str] = set()
    examples: set[str] = set()
    for path in paths:
        values = secret_values_of_env_file(_variables_in(path))
        (examples if _EXAMPLE.search(path.name) else secrets).update(values)
    return secrets - examples


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _variables_in(path: Path) -> dict[str, str]:
    try:
        if not path.is_file():  # A password manager may serve it through a pipe, and ask the person first.
            return {}
        with path.open("rb") as file:
            text = decode(file.read(_LARGEST_BYTES))
    except OSError:
        return {}
    variables = {}
    for found in _ASSIGNMENT.finditer(text):
        bare = re.split(r"[ \t]#", found["bare"] or "")[0].strip()
        variables[found["name"]] = found["double"] or found["single"] or bare
    return variables
