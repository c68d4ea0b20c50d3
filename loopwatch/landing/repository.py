"""The user's repository, as far as making commits in it goes."""

import functools
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.workspace.git import Git, join, locate, quoted, split, to_bytes, to_name, user_git
from loopwatch.workspace.objects import Objects, folders_of


class Repository:
    def __init__(self, tree: Path) -> None:
        place = locate(tree)
        if place is None:
            raise BadInput(f"{tree} is not in a git repository, so nothing can be committed. Run `git init`.")
        self.top, self.prefix = place
        self.git = user_git(self.top)
        self.objects = Objects(self.git)
        self._repositories: dict[str, bool] = {}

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
        """Moves a ref, and fails if someone else has moved it meanwhile."""
        self._signed("update-ref", "-m", "loopwatch", ref, new, old or "")

    def ignored(self, paths: Iterable[str]) -> set[str]:
        # Git refuses to judge a path beyond a symlink; "./" keeps a colon from being read as magic.
        asked = [b"./" + to_bytes(path) for path in paths if not any(map(self._is_symlink, folders_of(path)))]
        found = self.git("check-ignore", "--no-index", "-z", "--stdin", feed=join(asked), accept=(0, 1))
        return {to_name(path[2:]) for path in split(found)}

    def is_nested(self, path: str) -> bool:
        """Tells whether a file belongs to a submodule, or to another repository inside this one."""
        return any(map(self._is_repository, folders_of(path)))

    def ids_of(self, top: Path, paths: Collection[str]) -> dict[str, str]:
        """Returns the ids that `git add` would give those of these files under `top` that are plain and
        readable.
        """
        files = {path: os.fsencode(top) + b"/" + to_bytes(path) for path in paths}
        plain = [
            path
            for path, file in files.items()
            if os.path.isfile(file) and not os.path.islink(file) and os.access(file, os.R_OK)
        ]
        if not plain:
            return {}
        git_dir = self.git.line("rev-parse", "--absolute-git-dir")
        git = replace(self.git, cwd=top).with_env(GIT_DIR=git_dir, GIT_WORK_TREE=str(top))
        feed = b"".join(quoted(to_bytes(path)) + b"\n" for path in plain)
        return dict(zip(plain, git.line("hash-object", "--stdin-paths", feed=feed).split(), strict=True))

    def kept_files(self, base: str | None) -> set[tuple[str, str]]:
        """Returns each path and blob that is safe here: in `base`, on a branch or in a stash since, or
        staged.
        """
        stashes = self.git.ask("log", "--walk-reflogs", "--format=%H", "refs/stash", "--") or ""
        tips = ["--branches", "--tags", "--remotes", *stashes.split(), *filter(None, [self.resolve("HEAD")])]
        kept = set()
        for record in split(self.git("ls-files", "-sz")):
            facts, _, path = record.partition(b"\t")
            kept.add((to_name(path), facts.split()[1].decode()))
        if base and self.resolve(f"{base}^{{commit}}"):
            kept.update((path, entry.id) for path, entry in self.objects.entries(base).items())
            tips += ["--not", base]
        commits = self.git("rev-list", *tips, "--")
        options = ("--stdin", "-r", "-m", "-z", "--root", "--no-renames", "--no-commit-id")
        records = split(self.git("diff-tree", *options, feed=commits))
        for facts, path in zip(records[::2], records[1::2], strict=True):
            kept.add((to_name(path), facts.split()[3].decode()))
        return kept

    def is_on_a_branch(self, commit: str) -> bool:
        places = ("refs/heads", "refs/tags", "refs/remotes")
        return bool(self.git.ask("for-each-ref", "--count=1", "--contains", commit, *places))

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """A commit counts as its own ancestor, and one that is gone as nobody's."""
        return self.git.ask("merge-base", "--is-ancestor", earlier, later) is not None

    def has_file(self, path: str) -> bool:
        """Tells whether a file or a symlink is there, with no symlink on the way to it."""
        file = self.file(path)
        folder = os.path.dirname(file)
        return os.path.realpath(folder) == folder and (os.path.isfile(file) or os.path.islink(file))

    def file(self, path: str) -> bytes:
        return os.fsencode(self.top) + b"/" + to_bytes(path)

    def _is_repository(self, folder: str) -> bool:
        if folder not in self._repositories:
            self._repositories[folder] = os.path.lexists(self.file(f"{folder}/.git"))
        return self._repositories[folder]

    def _is_symlink(self, path: str) -> bool:
        return os.path.islink(self.file(path))

    @functools.cached_property
    def _signed(self) -> Git:
        """Returns a git with the user's name, or with ours where none is set."""
        git = self.git
        for role in ("AUTHOR", "COMMITTER"):
            if git.ask("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") is None:
                git = git.with_env(
                    **{f"GIT_{role}_NAME": "loopwatch", f"GIT_{role}_EMAIL": "loopwatch@localhost"}
                )
        return git
