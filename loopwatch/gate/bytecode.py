"""Python runs a cached .pyc if the source's size and time match, whatever the source now says."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

_LIBRARY = re.compile(r"(site|dist)-packages|python\d\.\d+t?")


def fresh(root: Path, source_folders: Iterable[str], cache: Path) -> dict[str, str]:
    """Variables under which the tree's own files are compiled afresh, and no bytecode lands in it."""
    has_bytecode = any(os.path.lexists(root / folder / "__pycache__") for folder in source_folders)
    if not has_bytecode and not _is_part_of_a_repository(root):
        return {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": ""}
    # A cache elsewhere also passes over the libraries' bytecode, so theirs is kept for the whole run.
    _keep_only_libraries(cache)
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}


def _is_part_of_a_repository(root: Path) -> bool:
    """Then a check may import source that lies outside the folders which we know."""
    return not (root / ".git").exists() and any((folder / ".git").exists() for folder in root.parents)


def _keep_only_libraries(cache: Path) -> None:
    for entry in os.scandir(cache):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry)
        elif entry.name.startswith("gate-"):
            shutil.rmtree(entry, ignore_errors=True)
        elif not _LIBRARY.fullmatch(entry.name):
            _keep_only_libraries(Path(entry))
