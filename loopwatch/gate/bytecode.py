"""Python runs a cached .pyc if the source's size and time match, whatever the source now says."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

_LIBRARY = re.compile(r"(site|dist)-packages|python\d\.\d+t?")


def fresh(root: Path, source_folders: Iterable[str], cache: Path) -> dict[str, str]:
    """Variables under which the tree's own files are compiled afresh, and no bytecode lands in it."""
    if not any(os.path.lexists(root / folder / "__pycache__") for folder in source_folders):
        return {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPYCACHEPREFIX": ""}
    # A cache elsewhere also passes over the libraries' bytecode, so theirs is kept for the whole run.
    _keep_only_libraries(cache)
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}


def _keep_only_libraries(cache: Path) -> None:
    for entry in os.scandir(cache):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry)
        elif entry.name.startswith("gate-"):
            shutil.rmtree(entry, ignore_errors=True)
        elif not _LIBRARY.fullmatch(entry.name):
            _keep_only_libraries(Path(entry))
