"""Makes a push to one of the project's remotes fail, in a lap or a check. Only `land` publishes.

Git is told, through a variable, to rewrite each remote's address for pushes. Fetches are left alone, and so
are pushes elsewhere, as to the scratch remotes of a project's own tests. It needs no sandbox.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from loopwatch.workspace.git import user_git

# Git takes it for a folder, and prints it in its error.
NOWHERE = "/loopwatch: a lap may not push. The person publishes the work, with loopwatch land/"
# Not GIT_CONFIG_KEY_0: agents keep variables with KEY in their name from the commands that they run.
_VARIABLE = "GIT_CONFIG_PARAMETERS"
_HOSTED = re.compile(
    r"(?:\w+://(?:[^/@]+@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/@]+@)?(?P<short>[^/:]+):(?!//))(?P<path>.+)"
)


def blocking_pushes(repositories: Iterable[Path], env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables to add to `env`."""
    rules: dict[tuple[str, str], None] = {}
    for repository in filter(os.path.isdir, repositories):
        for key, address in _addresses(repository):
            if key.endswith(".pushurl"):
                rules["insteadOf", address] = None  # Git applies no pushInsteadOf to these.
            for spelling in _spellings(address):
                rules["pushInsteadOf", spelling] = None
    if not rules:
        return {}
    settings = [f"{_quoted(f'url.{NOWHERE}.{rule}')}={_quoted(address)}" for rule, address in rules]
    return {_VARIABLE: " ".join([*filter(None, [env.get(_VARIABLE)]), *settings])}


def _addresses(repository: Path) -> Iterator[tuple[str, str]]:
    listing = user_git(repository).ask(
        "config", "-z", "--get-regexp", r"^(remote|submodule)\..*\.(push)?url$"
    )
    for record in (listing or "").split("\0"):
        key, _, address = record.partition("\n")
        if address.strip("./"):  # An address is a prefix, and "." would match far too much.
            yield key, address


def _spellings(address: str) -> list[str]:
    """An agent whose push fails may well try the same repository over ssh or https."""
    hosted = _HOSTED.fullmatch(address)
    if hosted is None:
        return [address]
    host, path = hosted["host"] or hosted["short"], hosted["path"].rstrip("/").removesuffix(".git")
    return [address, f"https://{host}/{path}", f"ssh://git@{host}/{path}", f"git@{host}:{path}"]


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
