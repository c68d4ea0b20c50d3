"""Keeps a lap or a check from publishing. Only `land` does that.

Git is told, through a variable, to rewrite each remote's address for pushes. Fetches are left alone, and so
are pushes to other places on this machine, as to the scratch remotes of a project's own tests. An agent also
finds a guard before `gh` on its PATH. None of this needs a sandbox.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from loopwatch.store.folder import make_private, write_private
from loopwatch.workspace.git import user_git

# Git takes it for a folder, and prints it in its error.
NOWHERE = "/loopwatch: a lap may not push. The person publishes the work, with loopwatch land/"
# Not GIT_CONFIG_KEY_0: agents keep variables with KEY in their name from the commands that they run.
_VARIABLE = "GIT_CONFIG_PARAMETERS"
_HOSTED = re.compile(
    r"(?:\w+://(?:[^/@]+@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/@]+@)?(?P<short>[^/:]+):(?!//))(?P<path>.+)"
)
_NETWORK = ("https://", "http://", "ssh://", "git://", "git+ssh://", "git@")
_LOOPBACK = ("localhost:", "localhost/", "127.0.0.1:", "127.0.0.1/", "[::1]")
_ADDRESSES = r"^((remote|submodule)\..*\.(push)?url|url\..*\.insteadof)$"
_MOST_NESTED = 50  # Each costs a process at every lap.

# It lets through what is known to read, so that a command which `gh` gains later is refused too.
_GH_GUARD = r"""#!/bin/sh
words= method= has_body= mutates= takes=
for word; do
  case $word in *mutation*|*query=@*|--input*) mutates=1;; esac
  case $takes in method) method=$word;; esac
  if [ -n "$takes" ]; then takes=; continue; fi
  case $word in
    -R|--repo) takes=repo;;
    -X|--method) takes=method;;
    -X*) method=${word#-X};;
    --method=*) method=${word#*=};;
    -f*|-F*|--field*|--raw-field*|--input*) has_body=1;;
    -*) ;;
    *) words="$words$word ";;
  esac
done
[ "$word" != --help ] || exec REAL "$@"
group=${words%% *} rest=${words#* }
case $group/${rest%% *} in
  api/graphql) [ -n "$mutates" ] || exec REAL "$@";;
  api/*) case $method/$has_body in /|[Gg][Ee][Tt]/*|HEAD/*) exec REAL "$@";; esac;;
  */|help/*|search/*|auth/token|auth/git-credential|repo/clone|repo/gitignore|repo/license|gist/clone|\
  */view|*/list|*/ls|*/status|*/diff|*/checks|*/check|*/checkout|*/download|*/watch|*/get|*/verify)
    exec REAL "$@";;
esac
echo "loopwatch: a lap may use gh only to read. The person publishes the work, with loopwatch land." >&2
exit 1
"""


def blocking_pushes(
    repositories: Iterable[Path], env: Mapping[str, str], *, to_any_host: bool = False
) -> dict[str, str]:
    """Returns the variables to add to `env`.

    Git matches addresses by their start, so only `to_any_host` stops one with a token typed into it.
    """
    rules: dict[tuple[str, str, str], None] = {}
    if to_any_host:
        for scheme in _NETWORK:
            rules[NOWHERE, "pushInsteadOf", scheme] = None
            for host in _LOOPBACK:  # The longest match wins, and this one changes nothing.
                rules[scheme + host, "pushInsteadOf", scheme + host] = None
    for repository in filter(os.path.isdir, repositories):
        for key, address in _addresses(repository):
            if key.endswith(".pushurl"):
                rules[NOWHERE, "insteadOf", address] = None  # Git applies no pushInsteadOf to these.
            for spelling in _spellings(address, repository):
                rules[NOWHERE, "pushInsteadOf", spelling] = None
    if not rules:
        return {}
    settings = [f"{_quoted(f'url.{target}.{rule}')}={_quoted(address)}" for target, rule, address in rules]
    return {_VARIABLE: " ".join([*filter(None, [env.get(_VARIABLE)]), *settings])}


def with_nested(tree: Path, nested: Iterable[str]) -> list[Path]:
    """Returns the tree, and the submodules and other repositories in it, which have remotes of their own."""
    return [tree, *(tree / place for place in sorted(nested)[:_MOST_NESTED])]


def guarding_gh(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Puts a `gh` that only reads into `folder`, and returns the variables to add to `env`."""
    real = shutil.which("gh", path=env.get("PATH"))
    if real is None or "PATH" not in env:
        return {}
    guard = make_private(folder) / "gh"
    write_private(guard, os.fsencode(_GH_GUARD.replace("REAL", shlex.quote(os.path.abspath(real)))))
    guard.chmod(0o700)
    return {"PATH": f"{folder}{os.pathsep}{env['PATH']}"}


def _addresses(repository: Path) -> Iterator[tuple[str, str]]:
    """Yields each address as it is written, and as the person's own `insteadOf` expands it."""
    listing = user_git(repository).ask("config", "-z", "--get-regexp", _ADDRESSES) or ""
    settings = [record.partition("\n")[::2] for record in listing.split("\0")]
    aliases = [(short, key[len("url.") : -len(".insteadof")]) for key, short in settings if key[:4] == "url."]
    for key, address in settings:
        if key[:4] == "url." or not address.strip("./"):  # An address is a prefix: "." would match too much.
            continue
        yield key, address
        for short, full in aliases:
            if address.startswith(short):
                yield "", full + address.removeprefix(short)


def _spellings(address: str, repository: Path) -> list[str]:
    """An agent whose push fails may well try the same repository under another name."""
    if hosted := _HOSTED.fullmatch(address):
        host = hosted["host"] or hosted["short"]
        path = hosted["path"].rstrip("/").removesuffix(".git")
        return [address, f"https://{host}/{path}", f"ssh://git@{host}/{path}", f"git@{host}:{path}"]
    given = os.path.normpath(repository / os.path.expanduser(address.removeprefix("file://")))
    found = [address]
    for folder in (given, os.path.realpath(given)):
        short = folder.removesuffix(".git")  # Git tries the ending by itself.
        folder = folder if os.path.lexists(short) else short
        if not repository.resolve().is_relative_to(folder):  # That would match every folder of the project.
            found += [folder, f"file://{folder}", os.path.relpath(folder, repository.resolve())]
    return found


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
