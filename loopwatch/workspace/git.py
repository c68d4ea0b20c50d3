"""Runs git, on a shadow or on the user's repository, whatever the environment would have it do."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line

# Any other GIT_ variable may point at another repository, as it does inside a hook.
_HARMLESS = re.compile(
    r"GIT_(EXEC_PATH|CEILING_DIRECTORIES|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|(AUTHOR|COMMITTER)_(NAME|EMAIL))"
)
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")

# A byte that is not UTF-8 cannot go into JSON, so names carry it as a character of private use.
_PRIVATE_USE = 0x10FE00
_NEEDS_ESCAPE = re.compile("[\udc80-\udcff\U0010fe80-\U0010feff]")
_ESCAPED = re.compile("[\U0010fe80-\U0010feff]")


class GitFailed(LoopwatchError):
    pass


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    options: tuple[str, ...] = ()
    umask: int = -1
    holding: tuple[int, ...] = ()  # Locks that must last as long as git does, even if we are killed.
    own_session: bool = False  # A signal to our process group does not reach it.

    def __call__(self, *args: str | bytes, feed: bytes = b"", accept: tuple[int, ...] = (0,)) -> bytes:
        return finish(self.start(*args), feed, accept)

    def line(self, *args: str | bytes, feed: bytes = b"") -> str:
        return os.fsdecode(self(*args, feed=feed)).removesuffix("\n")

    def ask(self, *args: str | bytes) -> str | None:
        """Runs a git command and returns its answer, or None where git has none."""
        try:
            return self.line(*args)
        except GitFailed:
            return None

    def start(self, *args: str | bytes, source: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", *self.options, *args],
                stdin=source or subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.cwd,
                env=self.env,
                umask=self.umask,
                pass_fds=self.holding,
                start_new_session=self.own_session,
            )
        except OSError as error:
            if error.filename == "git":
                raise LoopwatchError("git cannot be run. Install it, or put it on PATH.") from error
            raise LoopwatchError(f"Cannot run git in {self.cwd}: {error.strerror}.") from error

    def with_env(self, **variables: str) -> "Git":
        return replace(self, env={**self.env, **variables})


def finish(process: "subprocess.Popen[bytes]", feed: bytes = b"", accept: tuple[int, ...] = (0,)) -> bytes:
    with process:
        output, errors = process.communicate(feed)
    if process.returncode not in accept:
        lines = errors.decode(errors="replace").splitlines()
        reason = " ".join([line for line in lines if line.startswith(("error", "fatal"))] or lines)
        raise GitFailed(f"git failed: {one_line(reason, 400) or f'exit code {process.returncode}'}")
    return output


def shadow_git(shadow: Path) -> Git:
    """Returns a git that reads none of the user's settings, and whose files only the owner can read."""
    kept = {name: os.environ[name] for name in ("PATH", "GIT_EXEC_PATH", "TMPDIR") if name in os.environ}
    isolated = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
    return Git(shadow, {**kept, **isolated, "GIT_DIR": str(shadow), "LC_ALL": "C"}, umask=0o077)


def user_git(folder: Path) -> Git:
    """Returns a git with the user's settings, for the repository that holds a folder. It runs no hooks."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or _HARMLESS.fullmatch(name)
    }
    return Git(folder, {**env, "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}, _NO_HOOKS)


def locate(tree: Path) -> tuple[Path, str] | None:
    """Returns the top of the repository that holds a tree, and the tree's place in it, which is "" or like
    "a/b/".
    """
    top = user_git(tree).ask("rev-parse", "--show-toplevel")
    if not top or not tree.resolve().is_relative_to(top):
        return None
    return Path(top), "".join(
        f"{to_name(os.fsencode(part))}/" for part in tree.resolve().relative_to(top).parts
    )


def committed_among(tree: Path, texts: set[str]) -> set[str]:
    """Returns those of the texts that a file of the checked-out commit holds."""
    patterns = "".join(f"{text}\n" for text in texts if text.isprintable()).encode()
    try:
        found = user_git(tree)(
            "grep", "-FohI", "--no-color", "-f", "-", "HEAD", "--", ":/", feed=patterns or b"\1"
        )
    except GitFailed:
        return set()  # None of them, or there is no commit.
    lines = set(found.decode(errors="replace").splitlines())
    return {text for text in texts if any(text in line for line in lines)}


def refresh_index(tree: Path) -> bool:
    """Has git note the files' new times, or each `git status` would read them all. It fails in a conflict."""
    return user_git(tree).ask("update-index", "-q", "--ignore-submodules", "--refresh") is not None


def to_name(path: bytes) -> str:
    if path.isascii():
        return path.decode()

    def escape(found: re.Match[str]) -> str:
        return "".join(chr(_PRIVATE_USE + byte) for byte in found[0].encode(errors="surrogateescape"))

    return _NEEDS_ESCAPE.sub(escape, path.decode(errors="surrogateescape"))


def to_bytes(name: str) -> bytes:
    unescaped = _ESCAPED.sub(lambda found: chr(ord(found[0]) - _PRIVATE_USE + 0xDC00), name)
    return unescaped.encode(errors="surrogateescape")


def split(records: bytes) -> list[bytes]:
    return records.split(b"\0")[:-1]


def join(records: Iterable[bytes]) -> bytes:
    return b"".join(record + b"\0" for record in records)


def quoted(path: bytes) -> bytes:
    """Quotes a path in the way that git reads one which has a line to itself."""
    for special, escape in ((b"\\", b"\\\\"), (b'"', b'\\"'), (b"\n", b"\\n"), (b"\r", b"\\r")):
        path = path.replace(special, escape)
    return b'"' + path + b'"'


def head_commit(tree: Path) -> str | None:
    """Returns the current commit, or None with no repository or no commits."""
    return user_git(tree).ask("rev-parse", "--verify", "--quiet", "HEAD") if tree.is_dir() else None


def current_branch(tree: Path) -> str | None:
    """Returns the branch that is checked out, or None if there is none or no repository."""
    ref = user_git(tree).ask("symbolic-ref", "--quiet", "HEAD") if tree.is_dir() else None
    return ref.removeprefix("refs/heads/") if ref else None
