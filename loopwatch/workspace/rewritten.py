"""Decides whether unreachable commits were only rewritten, as by a rebase, squash or amend."""

from collections import Counter

from loopwatch.workspace.git import Git, GitFailed, finish
from loopwatch.workspace.objects import Objects, TreeEntry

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
