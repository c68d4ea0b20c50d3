"""Works out where commits came from: from a rebase, squash or amend of others, and from a lap or the person.

A lap's commits and the person's have the same author, in the same repository. But the agent's git is told to
trace the refs that it moves, so a commit that is in the reflog and not in the trace was made by someone else.
"""

import mmap
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from loopwatch.workspace.git import Git, GitFailed, finish, to_bytes, to_name
from loopwatch.workspace.objects import Objects, TreeEntry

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


_MOST_NEW_COMMITS = 2000  # Of those among which the same patches are looked for.
_MOST_SEARCHED = 20  # Of those whose files are compared.
_PATCH = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--format=commit %H", "-p", "-U0")


def is_kept(git: Git, lost: list[str], safe: list[str]) -> bool:
    """`lost` has the commits, the newest first, and `safe` the arguments that name all that is reachable."""
    try:
        oldest = git.line("log", "-1", "--format=%P%n%ct", lost[-1], "--").split("\n")
        since = f"--since={max(int(oldest[1]) - 86400, 1)} +0000"  # A rewritten commit is not much older.
        listing = git.line("rev-list", f"-{_MOST_NEW_COMMITS}", since, *safe, "--not", lost[0], "--")
        new = listing.split()
        if not new:
            return False
        return _has_same_patches(git, lost, new) or _has_same_lines(
            git, oldest[0].partition(" ")[0], lost[0], new
        )
    except (GitFailed, ValueError):
        return False


def _has_same_patches(git: Git, lost: list[str], new: list[str]) -> bool:
    theirs = _changes(git, lost)
    return bool(theirs) and theirs <= _changes(git, new)


def _changes(git: Git, commits: list[str]) -> Counter[str]:
    """Names each commit's change. One with no patch is known by its author's date and its subject."""
    feed = "\n".join(commits).encode() + b"\n"
    listed = ("log", "--no-walk=unsorted", "--no-merges", "--no-show-signature", "--stdin")
    with git.start(*listed, *_PATCH, "--full-index") as log:
        assert log.stdin and log.stdout
        naming = git.start("patch-id", "--stable", source=log.stdout)
        log.stdin.write(feed)
        log.stdin.close()
        patches = {line.split()[1]: line.split()[0] for line in finish(naming).decode().splitlines()}
    rows = [
        line.partition(" ") for line in git.line(*listed, "--format=%H %at %s", feed=feed).split("\n") if line
    ]
    return Counter(patches.get(commit, words) for commit, _, words in rows)


def _has_same_lines(git: Git, base: str, tip: str, new: list[str]) -> bool:
    """Tells whether one new commit has all that the lost ones changed, together with work of its own."""
    objects = Objects(git)
    changes = objects.differences(base or git.line("hash-object", "-t", "tree", "--stdin"), tip)
    if not changes:
        return False
    # A squash is among the first new commits, and a later lap may since have changed its lines.
    for commit in dict.fromkeys([*reversed(new[-_MOST_SEARCHED:]), *new[:_MOST_SEARCHED]]):
        differing = {change.path: change.new for change in objects.differences(tip, commit)}
        if all(
            path not in differing or _keeps(objects, old, theirs, differing[path])
            for path, old, theirs, *_ in changes
        ):
            return True
    return False


def _keeps(objects: Objects, old: TreeEntry | None, theirs: TreeEntry | None, now: TreeEntry | None) -> bool:
    if theirs is None or now is None or now == old or "160000" in (theirs.mode, now.mode):
        return False
    before, written, after = (objects.read(entry.id) if entry else b"" for entry in (old, theirs, now))
    if b"\0" in written[:8000]:
        return False
    old_lines, own_lines, new_lines = (set(content.splitlines()) for content in (before, written, after))
    added = own_lines - old_lines
    removed = old_lines - own_lines
    return bool(added or removed) and added <= new_lines and removed.isdisjoint(new_lines)
