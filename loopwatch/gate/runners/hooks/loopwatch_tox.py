"""tox and nox choose the environment of what they start. This adds the variables that the hooks need.

An override of tox's `pass_env` would lose to an environment's own, and could hide the user's `passenv`.
"""

from __future__ import annotations

import os
import subprocess
from typing import Any

_HOOKS = os.path.dirname(os.path.abspath(__file__))
_KEEP_GOING = "--continue-on-collection-errors"


def pass_environment_on() -> None:
    start = subprocess.Popen.__init__

    def start_with_hooks(process: Any, *arguments: Any, **options: Any) -> None:
        if options.get("env") is not None and "LOOPWATCH_REPORTS" in os.environ:
            options["env"] = _with_hooks(dict(options["env"]))
        start(process, *arguments, **options)

    subprocess.Popen.__init__ = start_with_hooks  # type: ignore[method-assign, assignment]


def _with_hooks(env: dict[str, str]) -> dict[str, str]:
    folders = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if _HOOKS not in folders:
        env["PYTHONPATH"] = os.pathsep.join([_HOOKS, *folders])
    if "LOOPWATCH_REPORTS" not in env:
        env["LOOPWATCH_USER_ADDOPTS"] = env.get("PYTEST_ADDOPTS", "")
        if _KEEP_GOING in os.environ.get("PYTEST_ADDOPTS", ""):
            env["PYTEST_ADDOPTS"] = env["LOOPWATCH_USER_ADDOPTS"] + " " + _KEEP_GOING
    ours = ("LOOPWATCH_REPORTS", "LOOPWATCH_TREE", "LOOPWATCH_KEEP_GOING")
    # The last two keep Python from running stale bytecode.
    for name in (*ours, "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        if name in os.environ:
            env.setdefault(name, os.environ[name])
    return env
