"""The user's repository, as far as making commits in it goes."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.store.git import Git, join, locate, split, to_bytes, to_name, user_git
from loopwatch.store.objects import Objects, folders_of


class Repository:
    def __init__(self, tree: Path) -> None:
        place = locate(tree)
        if place is None:
            raise BadInput(f"{tree} is not in a git repository, so nothing can be committed. Run `git init`.")
        self.top, self.prefix = place
        self.git = user_git(self.top)
        self.objects = Objects(self.git)

    @functools.cached_property
    def empty_tree(self) -> str:
        return self.git.line("hash-object", "-w", "-t", "tree", "--stdin")

    def resolve(self, name: str) -> str | None:
        return self.git.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def tree_of(self, commit: str | None) -> str:
        return self.git.line("rev-parse", "--verify", f"{commit}^{{tree}}") if commit else self.empty_tree

    def commit(self, tree: str, parents: Sequence[str], message: bytes, **author: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        message = message.replace(b"\0", b"").rstrip() + b"\n"
        return self._signed.with_env(**author).line("commit-tree", tree, *options, feed=message)

    def move(self, ref: str, new: str, old: str | None) -> None:
        """It fails if someone else has moved it meanwhile."""
        self._signed("update-ref", "-m", "loopwatch", ref, new, old or "")

    def ignored(self, paths: Iterable[str]) -> set[str]:
        # Git refuses to judge a path beyond a symlink; "./" keeps a colon from being read as magic.
        asked = [b"./" + to_bytes(path) for path in paths if not any(map(self._is_symlink, folders_of(path)))]
        found = self.git("check-ignore", "--no-index", "-z", "--stdin", feed=join(asked), accept=(0, 1))
        return {to_name(path[2:]) for path in split(found)}

    def is_nested(self, path: str) -> bool:
        """Whether a file belongs to a submodule, or to another repository inside this one."""
        return any(os.path.lexists(self.file(f"{folder}/.git")) for folder in folders_of(path))

    def file(self, path: str) -> bytes:
        return os.fsencode(self.top) + b"/" + to_bytes(path)

    def _is_symlink(self, path: str) -> bool:
        return os.path.islink(self.file(path))

    @functools.cached_property
    def _signed(self) -> Git:
        """Git with the user's name, or with ours where none is set."""
        git = self.git
        for role in ("AUTHOR", "COMMITTER"):
            if git.ask("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") is None:
                git = git.with_env(
                    **{f"GIT_{role}_NAME": "loopwatch", f"GIT_{role}_EMAIL": "loopwatch@localhost"}
                )
        return git
