"""The user's repository, as far as making commits in it goes."""

import functools
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.landing.tree_editor import OpenObjects
from loopwatch.workspace.git import Git, locate, quoted, split, to_bytes, to_name, user_git

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_TRUE = ("true", "yes", "on", "1")


def persons_variables() -> dict[str, str]:
    """Returns this process's variables, less those that a git hook sets to name its own repository."""
    of_a_hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: value for name, value in os.environ.items() if name not in of_a_hook}


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: bytes  # With the date, as git stores it.
    committed_at: int
    message: str
    is_signed: bool

    @property
    def first_parent(self) -> str | None:
        return self.parents[0] if self.parents else None

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


class Repository:
    """Close it, since it may keep git processes open."""

    def __init__(self, tree: Path) -> None:
        place = locate(tree)
        if place is None:
            raise BadInput(f"{tree} is not in a git repository, so nothing can be committed. Run `git init`.")
        self.top, self.prefix = place
        self.git = user_git(self.top)
        self.objects = OpenObjects(self.git)

    def close(self) -> None:
        self.objects.close()

    @functools.cached_property
    def git_dir(self) -> Path:
        return Path(self.git.line("rev-parse", "--absolute-git-dir"))

    @functools.cached_property
    def common_dir(self) -> Path:
        """Returns the git folder that linked worktrees share."""
        pointer = self.git_dir / "commondir"
        return (self.git_dir / pointer.read_text().strip()).resolve() if pointer.exists() else self.git_dir

    @functools.cached_property
    def config(self) -> dict[str, str]:
        """Returns the person's settings. As git lists them, a key's first and last part are in lower case."""
        settings = {}
        for record in split(replace(self.git, options=())("config", "-z", "--list")):
            key, has_value, value = os.fsdecode(record).partition("\n")
            settings[key] = value if has_value else "true"
        return settings

    def is_on(self, key: str, *, by_default: bool = False) -> bool:
        return self.config[key].lower() in _TRUE if key in self.config else by_default

    def is_under_way(self) -> bool:
        """Tells whether the person is in the middle of a merge, a rebase or the like."""
        return any((self.git_dir / name).exists() for name in _UNDER_WAY)

    @functools.cached_property
    def empty_tree(self) -> str:
        return self.git.line("hash-object", "-w", "-t", "tree", "--stdin")

    def resolve(self, name: str) -> str | None:
        return self.git.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def tree_of(self, commit: str | None) -> str:
        if commit is None:
            return self.empty_tree
        found = self.read_commit(commit)
        if found is None:
            raise BadInput(f"The commit {commit[:12]} is gone from {self.top}. Fetch it, then try again.")
        return found.tree

    def read_commit(self, name: str) -> Commit | None:
        found = self.objects.find(f"{name}^{{commit}}")
        if found is None:
            return None
        head, _, message = found[1].partition(b"\n\n")
        fields = [line.partition(b" ")[::2] for line in head.split(b"\n")]
        named = dict(fields)
        return Commit(
            id=found[0],
            tree=named[b"tree"].decode(),
            parents=tuple(value.decode() for key, value in fields if key == b"parent"),
            author=named[b"author"],
            committed_at=int(named[b"committer"].split()[-2]),
            message=to_name(message),
            is_signed=any(key.startswith(b"gpgsig") for key in named),
        )

    def commit(self, tree: str, parents: Sequence[str], message: str, author: bytes | None = None) -> str:
        """Makes a commit, and signs it if git would. No ref moves."""
        git = self.named_git
        if author:
            name, _, rest = os.fsdecode(author).partition("<")
            email, _, date = rest.partition("> ")
            git = git.with_env(
                GIT_AUTHOR_NAME=name.strip() or "unknown", GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=f"@{date}"
            )
        options = [word for parent in parents for word in ("-p", parent)]
        if self.is_on("commit.gpgsign"):
            options.append("-S")
        return git.line(
            "commit-tree", *options, tree, feed=to_bytes(message).replace(b"\0", b"").rstrip() + b"\n"
        )

    def move(self, ref: str, new: str, old: str | None, *, holding: tuple[int, ...] = ()) -> None:
        """Moves a ref, and fails if someone else has moved it meanwhile."""
        # A git that is killed along with us would leave the ref locked.
        git = replace(self.named_git, holding=holding, own_session=True)
        git("update-ref", "-m", "loopwatch", ref, new, old or "")

    def ids_of(self, top: Path, paths: Collection[str]) -> dict[str, str]:
        """Returns the ids that `git add` would give these files under `top`, if plain and readable."""
        files = {path: os.fsencode(top) + b"/" + to_bytes(path) for path in paths}
        plain = [
            path
            for path, file in files.items()
            if os.path.isfile(file) and not os.path.islink(file) and os.access(file, os.R_OK)
        ]
        if not plain:
            return {}
        git = replace(self.git, cwd=top).with_env(GIT_DIR=str(self.git_dir), GIT_WORK_TREE=str(top))
        feed = b"".join(quoted(to_bytes(path)) + b"\n" for path in plain)
        return dict(zip(plain, git.line("hash-object", "--stdin-paths", feed=feed).split(), strict=True))

    def kept_files(self, base: str | None) -> set[tuple[str, str]]:
        """Returns each path and blob that is safe: staged, in `base`, or on a branch or a stash since."""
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
        """Tells whether `later` is `earlier` or leads to it. A commit that is gone leads nowhere."""
        return earlier == later or self.git.ask("merge-base", "--is-ancestor", earlier, later) is not None

    def has_file(self, path: str) -> bool:
        """Tells whether a file or a symlink is there, with no symlink on the way to it."""
        file = self.file(path)
        folder = os.path.dirname(file)
        return os.path.realpath(folder) == folder and (os.path.isfile(file) or os.path.islink(file))

    def top_above(self, tree: Path) -> Path:
        """Returns the top of a copy of the repository, given the run's folder in that copy."""
        return tree.parents[self.prefix.count("/") - 1] if self.prefix else tree

    @property
    def run_folder(self) -> Path:
        return self.top / os.fsdecode(to_bytes(self.prefix))

    def file(self, path: str) -> bytes:
        return os.fsencode(self.top) + b"/" + to_bytes(path)

    @functools.cached_property
    def named_git(self) -> Git:
        """Returns a git with the user's name, or with ours where none is set."""
        git = self.git
        for role in ("AUTHOR", "COMMITTER"):
            if git.ask("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT") is None:
                git = git.with_env(
                    **{f"GIT_{role}_NAME": "loopwatch", f"GIT_{role}_EMAIL": "loopwatch@localhost"}
                )
        return git
