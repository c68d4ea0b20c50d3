"""Makes the drafts into commits as git would make them here: through the hooks, and signed.

The hooks run in a scratch copy, with the commit's files staged. A commit that one refuses is folded into the
next, since a later lap may have mended the cause.
"""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.gate import excerpt
from loopwatch.gate.check_runner import RunSite
from loopwatch.landing.build import Build, CommitDraft, fold
from loopwatch.landing.repository import Repository
from loopwatch.landing.scratch import ScratchCopy
from loopwatch.landing.work import NotLanded
from loopwatch.process.job import JobSpec
from loopwatch.workspace.git import GitFailed, join, to_bytes, to_name
from loopwatch.workspace.objects import FileDifference, Objects, TreeEntry

_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_MOST_TRIES = 3  # Two formatters may each need a turn before both are content.


@dataclass
class Commits:
    tip: str | None
    made: int = 0
    folded: int = 0  # Drafts that a hook refused.
    reformatted: dict[str, tuple[str, str]] = field(default_factory=dict)  # Each blob before, and after.

    def note_reformatted(self, by_hooks: list[FileDifference]) -> None:
        for path, old, new, *_ in by_hooks:
            if old and new:
                self.reformatted[path] = (old.id, new.id)


class Hooks:
    def __init__(self, repository: Repository, scratch: ScratchCopy, branch: str, *, confined: bool) -> None:
        """With nobody there, they are `confined` as a check is, since they run the agent's code."""
        self._repository = repository
        self._scratch = scratch
        self._confined = confined
        self._ref = f"refs/heads/{branch}"
        self._has_begun = False
        chosen = repository.config.get("core.hookspath")
        self._folder = Path(os.path.expanduser(chosen)) if chosen else repository.common_dir / "hooks"

    def exist(self, tree: str) -> bool:
        """Tells whether there is a hook to run. Where the project keeps them, the work may bring one."""
        for name in _HOOKS:
            path = self._folder / name
            in_the_work = not path.is_absolute() and self._repository.objects.entry(
                tree, os.path.normpath(path)
            )
            if in_the_work or _is_program(self._repository.top / path):
                return True
        return False

    def check_files(self, parent: str | None, tree: str) -> str:
        """Runs `pre-commit`, and gives the tree with what that has reformatted."""
        self._stage(parent, tree)
        objects = self._repository.objects
        git = self._scratch.git
        changed = objects.differences(self._repository.tree_of(parent), tree)
        files = join(to_bytes(change.path) for change in changed if change.new and change.stored)
        staged = tree
        for _ in range(_MOST_TRIES):
            words = self._run("pre-commit")
            git("update-index", "--add", "--remove", "-z", "--stdin", feed=files)
            before = staged
            staged = git.line("write-tree")
            if words is None or staged == before:
                break
        if words is not None:
            raise NotLanded(LandingRefusal("hook", "The pre-commit hook refuses the work.", words))
        return self._bring_from_copy(tree, staged)

    def _bring_from_copy(self, tree: str, staged: str) -> str:
        """Stores in the repository a tree that only the copy has, and that differs a little from `tree`."""
        objects = self._repository.objects
        in_copy = Objects(self._scratch.git)
        edits: dict[str, TreeEntry | None] = {}
        for path, _, new, *_ in in_copy.differences(tree, staged):
            edits[path] = TreeEntry(new.mode, objects.write(in_copy.read(new.id))) if new else None
        return objects.edit(tree, edits)

    def check_message(self, message: str) -> str:
        """Runs the hooks on a message, and gives it as they leave it."""
        file = self._scratch.worktree.top / ".git/COMMIT_EDITMSG"
        file.write_bytes(to_bytes(message))
        for name, *more in (("prepare-commit-msg", "message"), ("commit-msg",)):
            if (words := self._run(name, ".git/COMMIT_EDITMSG", *more)) is not None:
                subject = message.partition("\n")[0]
                why = f'The {name} hook refuses the message "{subject}".'
                raise NotLanded(LandingRefusal("message", why, words, subject=subject))
        return to_name(file.read_bytes())

    def _stage(self, parent: str | None, tree: str) -> None:
        try:
            if parent is None:
                raise BadInput("The repository has no commit yet.")
            git = self._scratch.git
            if not self._has_begun:
                self._scratch.worktree.check_out(parent)
                git("symbolic-ref", "HEAD", self._ref)  # A hook may ask for the branch.
                self._has_begun = True
            git("update-ref", self._ref, parent)
            git("read-tree", "--reset", "-u", tree)
        except LoopwatchError as error:
            raise BadInput(
                f"The hooks cannot be run in a copy of the project: {error} --no-verify skips them."
            ) from error

    def _run(self, name: str, *arguments: str) -> str | None:
        """Gives what the hook said, if it refused."""
        worktree = self._scratch.worktree
        runner = self._scratch.runner
        program = worktree.top / self._folder / name
        if not _is_program(program):
            return None
        self._scratch.announce(f"Running the {name} hook")
        # As under git, a script with no #! line is given to the shell.
        argv = ["/bin/sh", "-c", '"$0" "$@"', str(program), *arguments]
        if self._confined:
            argv = runner.confined(argv, RunSite(runner.tree))
        env = {**runner.env, "GIT_INDEX_FILE": ".git/index", "GIT_EDITOR": ":"}
        log = self._scratch.logs / f"{name}.log"
        ended = runner.run(name, JobSpec(argv, worktree.top, env, log), runner.settings.gate.timeout_seconds)
        if ended.timed_out:
            return f"It ran out of time.\n{excerpt.read(log)}"
        return None if ended.code == 0 else excerpt.read(log)


def make_commits(
    repository: Repository, build: Build, parent: str | None, hooks: Hooks | None, message: str | None = None
) -> Commits:
    """Commits the drafts on `parent`. `message` takes the place of the last one's, if a hook refuses that."""
    objects = repository.objects
    commits = Commits(parent)
    tree = repository.tree_of(parent)
    drafted = build.beneath
    waiting = None
    for number, next_draft in enumerate(build.drafts, 1):
        draft = fold(waiting, next_draft) if waiting else next_draft
        # Only what this draft changes, so that what a hook made of the other files stays.
        changes = objects.differences(drafted, draft.tree)
        before_hooks = objects.edit(tree, {change.path: change.new for change in changes})
        draft = replace(draft, tree=before_hooks)
        is_last = number == len(build.drafts)
        if hooks and draft.tree != tree:
            try:
                draft = _through(hooks, commits.tip, draft, message if is_last else None)
            except NotLanded:
                if is_last:
                    raise
                waiting = draft
                commits.folded += 1
                continue
        commits.note_reformatted(objects.differences(before_hooks, draft.tree))
        if draft.tree != tree or build.joined:
            commits.tip = _commit(repository, draft, list(filter(None, [commits.tip, build.joined])))
            commits.made += 1
        tree = draft.tree
        drafted = next_draft.tree
        waiting = None
    return commits


def _through(hooks: Hooks, parent: str | None, draft: CommitDraft, other_message: str | None) -> CommitDraft:
    tree = hooks.check_files(parent, draft.tree)
    try:
        message = hooks.check_message(draft.message)
    except NotLanded:
        if other_message is None:
            raise
        message = hooks.check_message(other_message.strip() + "\n")
    return replace(draft, tree=tree, message=message)


def _commit(repository: Repository, draft: CommitDraft, parents: list[str]) -> str:
    """Makes the commit, unless the agent's own is exactly that already."""
    original = draft.original
    if original and (original.tree, list(original.parents)) == (draft.tree, parents):
        is_signed_enough = original.is_signed or not repository.is_on("commit.gpgsign")
        if is_signed_enough and original.message.strip() == draft.message.strip():
            return original.id
    try:
        return repository.commit(draft.tree, parents, draft.message, original.author if original else None)
    except GitFailed as error:
        raise BadInput(f"Nothing was committed: {error}. Mend that, and try again.") from error


def _is_program(path: Path) -> bool:
    return path.is_file() and os.access(path, os.X_OK)
