"""Puts a question about itself to an agent's program, such as its version. No model is called."""

import functools
import shutil
import subprocess
from collections.abc import Mapping

_SECONDS = 20


def ask_program(name: str, arguments: tuple[str, ...], env: Mapping[str, str]) -> str:
    """Returns what a program prints, whatever its exit code.

    It is empty if the program is not installed, or does not answer.
    """
    program = shutil.which(name, path=env.get("PATH", ""))
    if program is None:
        return ""
    return _answer((program, *arguments), tuple(sorted(env.items())))


@functools.lru_cache(16)
def _answer(argv: tuple[str, ...], env: tuple[tuple[str, str], ...]) -> str:
    try:
        result = subprocess.run(
            argv, env=dict(env), stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout.decode(errors="replace")
