"""Recognises a command's orphans on a Mac, which has no subreaper and hides some processes' environments.

A priority is inherited, cannot be raised again, and can be read from outside. So the command runs one step
nicer than its keeper. Whatever began after it, works in its folder and has that priority is taken for its
own: only one agent works in a tree, and a person's processes do not have that priority by chance.

The keeper imports this, so it uses only those parts of the standard library that load at once.
"""

import os
import sys
import time

from loopwatch.process import system

STEP = 1
_ZSH_BACKGROUND_STEP = 5  # zsh lowers the priority of whatever it starts with `&`.
_NICEST = 19


class ProcessMarks:
    """Holds what the processes of a command that is about to start will have in common."""

    def __init__(self, folder: str, libraries: list[str]) -> None:
        self._folder = os.path.join(os.path.realpath(folder), "")
        self._libraries = libraries
        self._began = time.time()
        ours = os.getpriority(os.PRIO_PROCESS, 0)
        # At the end of the scale, processes that were lowered by different steps look alike.
        steps = (STEP, STEP + _ZSH_BACKGROUND_STEP)
        self._priorities = {ours + step for step in steps if ours + step < _NICEST}

    def fits(self, pid: int) -> bool:
        try:
            if not self._has_priority(pid) or self._has_another_leader(pid):
                return False
        except OSError:
            return False
        reach_libraries(self._libraries)
        import psutil

        try:
            process = psutil.Process(pid)
            is_new = system.exact_start(process.create_time()) >= self._began
            return is_new and os.path.join(process.cwd(), "").startswith(self._folder)
        except psutil.Error:
            return False

    def _has_priority(self, pid: int) -> bool:
        return os.getpriority(os.PRIO_PROCESS, pid) in self._priorities

    def _has_another_leader(self, pid: int) -> bool:
        """Its session is that of a person's shell, or of another keeper."""
        try:
            return not self._has_priority(os.getsid(pid))
        except ProcessLookupError:
            return False


def reach_libraries(folders: list[str]) -> None:
    """A keeper starts with no site-packages, to start fast. This lets it import psutil after all."""
    sys.path += [folder for folder in folders if folder not in sys.path]


def libraries() -> list[str]:
    """Returns the folders in which a keeper can find psutil."""
    import importlib.util

    found = importlib.util.find_spec("psutil")
    return [os.path.dirname(os.path.dirname(found.origin))] if found and found.origin else []
