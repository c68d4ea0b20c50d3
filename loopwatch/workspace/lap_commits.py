"""Tells the commits that the person makes while a lap runs from the lap's own.

Both have the same author, in the same repository. But the agent's git is told to trace the refs that it
moves, so a commit that is in the reflog and not in the trace was made by someone else.
"""

import mmap
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from loopwatch.workspace.git import Git, to_bytes, to_name

TRACE_VARIABLE = "GIT_TRACE_REFS"
_MOST_ENTRIES = 2000
_ENTRY = re.compile(rb"^(\w+) (\S+)@\{(\d+)\} <(.*?)> (\w*)", re.MULTILINE)
_TRACED = re.compile(rb'-> ([0-9a-f]{40,64})[^"\n]*"(\w*)')
_MAKES_A_COMMIT = ("commit", "cherry", "revert", "am")
_MOVES_ITS_BRANCH = (*_MAKES_A_COMMIT, "reset", "rebase", "merge", "pull")


class ReflogEntry(NamedTuple):
    ref: str
    commit: str
    at: int
    email: str
    action: str  # The first word of its message.

    @property
    def mark(self) -> str:
        """It leaves the ref out, since a branch that is renamed takes its log along."""
        return f"{self.commit} {self.at} {self.action}"


class PersonsCommits(NamedTuple):
    tips: set[tuple[str, str]]  # Each ref, with a commit that the person left it on.
    made_here: list[str]  # The commits that they made in this work tree, the oldest first.


def reflog_since(git: Git, moment: int) -> list[ReflogEntry]:
    """Returns the moves of HEAD and of the branches, the oldest first."""
    shape = ("--date=unix", "--format=%H %gD <%ge> %gs", "--no-show-signature", f"-{_MOST_ENTRIES}")
    listing = git.ask("log", "--walk-reflogs", *shape, "--ignore-missing", "--branches", "HEAD", "--") or ""
    entries = []
    for commit, name, at, email, action in _ENTRY.findall(to_bytes(listing)):
        if int(at) >= moment:
            ref = "HEAD" if name == b"HEAD" else f"refs/heads/{to_name(name.removeprefix(b'refs/heads/'))}"
            entries.append(
                ReflogEntry(
                    ref=ref, commit=commit.decode(), at=int(at), email=to_name(email), action=action.decode()
                )
            )
    return entries[::-1]


def persons_commits(git: Git, entries: Collection[ReflogEntry], trace: Path) -> PersonsCommits:
    found = PersonsCommits(set(), [])
    if not any(entry.action in _MAKES_A_COMMIT for entry in entries):
        return found
    by_laps = _traced(trace)
    untraced = {entry for entry in entries if (entry.commit, entry.action) not in by_laps}
    # An agent in a container is not traced, and usually commits under a name of its own.
    identity = (git.ask("var", "GIT_COMMITTER_IDENT") or "") if untraced else ""
    left_on: dict[str, str] = {}
    for entry in entries:
        earlier = left_on.pop(entry.ref, None)
        if entry not in untraced or f"<{entry.email}>" not in identity:
            continue
        if entry.action in (_MOVES_ITS_BRANCH if earlier else _MAKES_A_COMMIT):
            found.tips.discard((entry.ref, earlier or ""))  # They went on from it, or took it back.
            found.tips.add((entry.ref, entry.commit))
            left_on[entry.ref] = entry.commit
        if entry.ref == "HEAD" and entry.action in _MAKES_A_COMMIT:
            found.made_here.append(entry.commit)
    on_branches = {commit for ref, commit in found.tips if ref != "HEAD"}
    found.tips.difference_update(("HEAD", commit) for commit in on_branches)
    return found


def _traced(trace: Path) -> set[tuple[str, str]]:
    """A suite that runs git a great deal can make it large, so it is not read into memory."""
    if trace.stat().st_size == 0:
        return set()
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {(commit.decode(), action.decode()) for commit, action in _TRACED.findall(content)}
