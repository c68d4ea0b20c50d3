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
        with tempfile.TemporaryFile() as pack:
            while pack.tell() < packed.size and (chunk := client.host.read_pack(pack.tell())):
                pack.write(chunk)
            pack.seek(0)
            finish(git.start("index-pack", "--stdin", source=pack))
        # This fails unless the commit's whole history is here now.
        git("rev-list", "--objects", "--quiet", f"{packed.commit}^{{commit}}", "--not", "--all")
        only_adds = existing and git.ask("merge-base", "--is-ancestor", existing, packed.commit) is not None
        is_checked_out = b"branch " + to_bytes(ref) in git("worktree", "list", "--porcelain").splitlines()
        if is_checked_out or (existing and not (only_adds and branch.startswith("loopwatch/"))):
            raise BadInput(
                f"{branch} was made on {client.host.name}, but a different branch of that name is here, and "
                "it was left alone. Land again with --fetch --branch NAME."
            )
        git(
            "update-ref",
            "-m",
            f"loopwatch: fetched from {client.host.name}",
            ref,
            packed.commit,
            existing or "",
        )
