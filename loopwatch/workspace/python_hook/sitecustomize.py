"""Has an environment that lies elsewhere import a copy of the project, and not the original.

Each Python that runs in the copy loads this, of any version from 3.7. By then the editable installs have
put the original's folders on `sys.path`, or into the tables of a finder. No file of theirs is changed.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def _moved(value: Any, copy: str, originals: list[str]) -> Any:
    if type(value) in (list, set):
        return type(value)(_moved(part, copy, originals) for part in value)
    if not isinstance(value, str) or not os.path.isabs(value):
        return value
    path = os.path.realpath(value)
    for original in originals:
        # This very Python may be installed in the original, and keeps its libraries.
        own = [prefix for prefix in _PREFIXES if _is_in(prefix, original)]
        if _is_in(path, original) and not any(_is_in(path, kept) for kept in (copy, _LOOPWATCH, *own)):
            return copy + path[len(original) :]
    return value


def _tables(finder: Any) -> list[dict[Any, Any]]:
    """Returns the dictionaries in which a finder may keep the places of its modules."""
    if finder.__module__.startswith("_frozen_importlib"):
        return []
    found = []
    for owner in (finder, sys.modules.get(finder.__module__)):
        for name, value in getattr(owner, "__dict__", {}).items():
            if isinstance(value, dict) and not name.startswith("__"):
                found.append(value)
    return found


def _repoint(copy: str, *originals: str) -> None:
    sys.path[:] = _moved(sys.path, copy, list(originals))
    for finder in sys.meta_path:
        for table in _tables(finder):
            for name, place in table.items():
                moved = _moved(place, copy, list(originals))
                if moved != place:
                    table[name] = moved


def _run_the_next_one() -> None:
    """The environment may have a `sitecustomize` of its own, which this one would hide."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != _HERE])
    if spec and spec.loader:
        module = type(sys)(__name__)
        module.__file__, module.__spec__ = spec.origin, spec
        sys.modules[__name__] = module
        spec.loader.exec_module(module)


_HERE = os.path.dirname(__file__)
_LOOPWATCH = os.path.realpath(os.path.join(_HERE, "..", ".."))  # It may be installed in the original.
_PREFIXES = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
if os.environ.get("LOOPWATCH_REPOINT"):
    _repoint(*os.environ["LOOPWATCH_REPOINT"].split("\n"))
if not hasattr(sys, "loopwatch_repointed"):  # Two hooks that each run the next must not run in a circle.
    sys.loopwatch_repointed = True  # type: ignore[attr-defined]
    _run_the_next_one()
