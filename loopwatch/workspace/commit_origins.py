"""Works out where commits came from: from a rebase, squash or amend of others, and from a lap or the person.

A lap's commits and the person's have the same author, in the same repository. But the agent's git is told to
trace the refs that it moves, so a commit or a stash that it is not seen to make was made by someone else.
"""

import contextlib
import mmap
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from loopwatch.workspace.git import Git, GitFailed, finish, to_bytes, to_name
from loopwatch.workspace.objects import UNSTORED, Objects, TreeEntry

TRACE_VARIABLE = "GIT_TRACE_REFS"
_MOST_ENTRIES = 2000
_ENTRY = re.compile(rb"^(\w+) (\S+)@\{(\d+)\} <(.*?)> (\w*)", re.MULTILINE)
_STASH = "refs/stash"
# In the trace, a space follows the commit that a ref is moved to, and a comma one that is read in a reflog.
_TRACED_MOVE = re.compile(rb'-> ([0-9a-f]{40,64}) [^"\n]*"(\w*)')
_TRACED_STASH_MADE = re.compile(rb"refs/stash \w+ -> ([0-9a-f]{40,64}) ")
_TRACED_STASH_SEEN = re.compile(rb"refs/stash(?::| \(ret \d+\): \w+ ->) ([0-9a-f]{40,64})")
_TRACED_STASH_DROPPED = re.compile(rb"reflog_expire: refs/stash|refs/stash \w+ -> 0{40}")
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


class PersonsStashes(NamedTuple):
    made: dict[str, str]  # Each one's message, by its commit. The lap may have dropped it since.
    lap_dropped_any: bool


def reflog_since(git: Git, moment: int) -> list[ReflogEntry]:
    """Returns the moves of HEAD, of the branches and of the stash, the oldest first."""
    shape = ("--date=unix", "--format=%H %gD <%ge> %gs", "--no-show-signature", f"-{_MOST_ENTRIES}")
    refs = ("--ignore-missing", "--branches", "HEAD", _STASH)
    listing = git.ask("log", "--walk-reflogs", *shape, *refs, "--") or ""
    entries = []
    for commit, name, at, email, action in _ENTRY.findall(to_bytes(listing)):
        if int(at) < moment:
            continue
        ref = to_name(name)
        if ref not in ("HEAD", _STASH):
            ref = "refs/heads/" + ref.removeprefix("refs/heads/")
        entries.append(ReflogEntry(ref, commit.decode(), int(at), to_name(email), action.decode()))
    return entries[::-1]


def persons_commits(git: Git, entries: Collection[ReflogEntry], trace: Path) -> PersonsCommits:
    entries = [entry for entry in entries if entry.ref != _STASH]
    theirs = _made_by_the_person(git, entries, trace)
    tips = set[tuple[str, str]]()
    made_here = []
    left_on: dict[str, str] = {}  # The refs whose last move was the person's.
    for entry in entries:
        earlier = left_on.pop(entry.ref, "")
        if entry not in theirs:
            continue
        if entry.action in (_MOVES_ITS_BRANCH if earlier else _MAKES_A_COMMIT):
            tips.discard((entry.ref, earlier))  # They went on from it, or took it back.
            tips.add((entry.ref, entry.commit))
            left_on[entry.ref] = entry.commit
        if entry.ref == "HEAD" and entry.action in _MAKES_A_COMMIT:
            made_here.append(entry.commit)
    also_on_a_branch = {("HEAD", commit) for ref, commit in tips if ref != "HEAD"}
    return PersonsCommits(tips - also_on_a_branch, made_here)


def _made_by_the_person(git: Git, entries: Collection[ReflogEntry], trace: Path) -> set[ReflogEntry]:
    if not any(entry.action in _MAKES_A_COMMIT for entry in entries):
        return set()
    with _reading(trace) as content:
        by_laps = {(commit.decode(), action.decode()) for commit, action in _TRACED_MOVE.findall(content)}
    untraced = {entry for entry in entries if (entry.commit, entry.action) not in by_laps}
    if not untraced:
        return set()
    identity = _identity(git)
    return {entry for entry in untraced if f"<{entry.email}>" in identity}


def persons_stashes(
    git: Git, entries: Collection[ReflogEntry], trace: Path, is_new: Callable[[str, int], bool]
) -> PersonsStashes:
    """`is_new` tells, from a stash's commit and time, whether it was made since the last look."""
    with _reading(trace) as content:
        by_laps = set(map(bytes.decode, _TRACED_STASH_MADE.findall(content)))
        has_dropped = _TRACED_STASH_DROPPED.search(content) is not None
        seen = set(map(bytes.decode, _TRACED_STASH_SEEN.findall(content)))
    stashes = {entry.commit for entry in entries if entry.ref == _STASH}
    if has_dropped:
        stashes |= seen  # A dropped one has left the reflog, but git read it first.
    stashes -= by_laps
    if not stashes:
        return PersonsStashes({}, has_dropped)
    shape = ("--no-walk", "--ignore-missing", "--no-show-signature", "--format=%H%x00%ct%x00<%ce>%x00%s")
    listing = git.ask("log", *shape, *stashes, "--") or ""
    identity = _identity(git)
    made = {}
    for line in filter(None, listing.split("\n")):
        commit, made_at, email, message = to_name(os.fsencode(line)).split("\0")
        if email in identity and is_new(commit, int(made_at)):
            made[commit] = message
    return PersonsStashes(made, has_dropped)


def _identity(git: Git) -> str:
    """An agent in a container is not traced, and usually commits under a name of its own."""
    return git.ask("var", "GIT_COMMITTER_IDENT") or ""


@contextlib.contextmanager
def _reading(trace: Path) -> Iterator[bytes | mmap.mmap]:
    """A suite that runs git a great deal can make the trace large, so it is not read into memory."""
    if trace.stat().st_size == 0:
        yield b""
        return
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


_MOST_NEW_COMMITS = 2000  # Of those among which the same patches are looked for.
_MOST_SEARCHED = 20  # Of those whose files are compared.
_PATCH = ("--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--format=commit %H", "-p", "-U0")


def is_kept(git: Git, lost: list[str], safe: list[str]) -> bool:
    """Tells whether a rebase, a squash or an amend has kept the change of some unreachable commits.

    `lost` has them, the newest first, and `safe` the arguments that name all that is reachable.
    """
    try:
        parents, made_at = git.line("log", "-1", "--format=%P%n%ct", lost[-1], "--").split("\n")[:2]
        since = f"--since={max(int(made_at) - 86400, 1)} +0000"  # A rewritten commit is not much older.
        listing = git.line("rev-list", f"-{_MOST_NEW_COMMITS}", since, *safe, "--not", lost[0], "--")
        new = listing.split()
        if not new:
            return False
        base = parents.partition(" ")[0]
        return _has_same_patches(git, lost, new) or _has_same_lines(git, base, lost[0], new)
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
    """Tells whether a file still has the lines that a commit added to it, and none that it removed."""
    if theirs is None or now is None:
        return False
    if now == old or UNSTORED in (theirs.mode, now.mode):
        return False
    before, written, after = (objects.read(entry.id) if entry else b"" for entry in (old, theirs, now))
    if b"\0" in written[:8000]:
        return False
    old_lines, own_lines, new_lines = (set(content.splitlines()) for content in (before, written, after))
    added = own_lines - old_lines
    removed = old_lines - own_lines
    return bool(added or removed) and added <= new_lines and removed.isdisjoint(new_lines)
