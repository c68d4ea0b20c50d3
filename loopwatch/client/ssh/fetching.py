"""Brings a branch from a host into the repository that the person is in.

git's objects come over the connection that is open, so this works wherever the dashboard does. It writes
those objects and one branch, and nothing else: no file, no index, no remote and no tag.
"""

import re
import tempfile
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.run_client import RunClient
from loopwatch.workspace.git import Git, finish, to_bytes, user_git

_MOST_COMMITS_OFFERED = 5000


class Fetcher:
    def __init__(self) -> None:
        """It is made before anything is landed, so that a wrong folder is found out first."""
        self._git: Git = user_git(Path.cwd())
        if self._git.ask("rev-parse", "--git-dir") is None:
            raise BadInput("--fetch brings the branch into the repository that you are in. Go to your clone.")

    def fetch(self, client: RunClient, branch: str, *, named_by_the_person: bool) -> None:
        git = self._git
        ref = f"refs/heads/{branch}"
        is_expected = named_by_the_person or branch.startswith("loopwatch/")
        if not is_expected or "\0" in ref or git.ask("check-ref-format", ref) is None:
            raise LoopwatchError(f'{client.host.name} named the branch "{branch}", so it was not fetched.')
        have = git.line("rev-list", "--all", f"--max-count={_MOST_COMMITS_OFFERED}").split()
        packed = client.host.pack_branch(client.id, branch, have)
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", packed.commit):
            raise LoopwatchError(f"{client.host.name} named no commit, so nothing was fetched.")
        existing = git.ask("show-ref", "--verify", "--hash", ref)
        if existing == packed.commit:
            return
        self._take_objects(client, packed.commit, packed.size)
        if not self._may_move(branch, existing, packed.commit):
            raise BadInput(
                f"{branch} was made on {client.host.name}, but a different branch of that name is here, and "
                "it was left alone. Land again with --fetch --branch NAME."
            )
        reason = f"loopwatch: fetched from {client.host.name}"
        git("update-ref", "-m", reason, ref, packed.commit, existing or "")

    def _take_objects(self, client: RunClient, commit: str, size: int) -> None:
        with tempfile.TemporaryFile() as pack:
            while pack.tell() < size and (chunk := client.host.read_pack(pack.tell())):
                pack.write(chunk)
            pack.seek(0)
            finish(self._git.start("index-pack", "--stdin", source=pack))
        # This fails unless the commit's whole history is here now.
        self._git("rev-list", "--objects", "--quiet", f"{commit}^{{commit}}", "--not", "--all")

    def _may_move(self, branch: str, existing: str | None, commit: str) -> bool:
        """Of the branches that exist, only one of ours may move: forwards, and while no tree has it."""
        worktrees = self._git("worktree", "list", "--porcelain").splitlines()
        if to_bytes(f"branch refs/heads/{branch}") in worktrees:
            return False
        if not existing:
            return True
        only_adds = self._git.ask("merge-base", "--is-ancestor", existing, commit) is not None
        return only_adds and branch.startswith("loopwatch/")
