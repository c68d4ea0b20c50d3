"""The person's commits, branches and tags: records them, finds what laps made unreachable, and puts it back.

A commit is safe while a branch, a tag, HEAD or a remote has it, or has a rewritten commit that keeps its
change. Their notes and the rest of their git folder (`git_setup.py`) are watched along with the refs.
"""

import contextlib
import os
import posixpath
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from loopwatch.base.text import one_line
from loopwatch.store.folder import RunFolder, make_private, write_private
from loopwatch.workspace import commit_origins, git_copy, git_setup
from loopwatch.workspace.commit_origins import PersonsStashes, is_kept
from loopwatch.workspace.git import Git, GitFailed, locate, quoted, to_bytes, to_name, user_git
from loopwatch.workspace.objects import SYMLINK, Objects, TreeEntry

_FILE = "history.msgpack"
_SAFE = ("--branches", "--tags", "--remotes")
_BRANCH = "refs/heads/"
_TAG = "refs/tags/"
_NOTES = "refs/notes/"

Refs = dict[str, str]  # Each one's object, by its full name.
Placed = tuple[str, str]  # A ref, with an object that it has been on.


class _Watched(msgspec.Struct):
    place: str  # The repository's top, from the run's folder.
    git_dir: str  # The folder that has its objects, from its top.
    pointer: bytes | None  # The content of `.git`, where that is a file.
    guarded: set[Placed] = set()  # The person's refs, each with an object that they gave it.
    seen: Refs = {}  # As the last lap left them.
    setup: git_setup.GitSetup | None = None
    made_during_laps: set[str] = set()  # Commits of the person's.
    reflog_read_at: int = 0
    reflog_read: set[str] = set()  # The marks of the entries from that second on, which are dealt with.


@dataclass(frozen=True)
class LostHistory:
    name: str  # For a whole repository, the path of its `.git`. Otherwise a key that only this module reads.
    what: str  # Completes "The agent …".
    is_repository: bool = False


@dataclass
class HistoryChanges:
    lost: list[LostHistory] = field(default_factory=list)
    tidied: list[str] = field(default_factory=list)  # Branches that have just gone, whose commits are safe.
    added: list[str] = field(default_factory=list)  # Hooks and settings that are not the person's, in words.


class Adopted(NamedTuple):
    """Holds what the person did in git while a lap ran."""

    snapshot: str  # With the changes of their commits.
    stashes: PersonsStashes | None = None  # None where nothing tells them from the agent's.


class History:
    """Covers the repository of a run's folder, and those in it that have commits of their own to lose."""

    def __init__(self, folder: RunFolder, tree: Path) -> None:
        self._folder = folder
        self._tree = tree.resolve()
        self.is_begun = (folder.path / _FILE).exists()
        try:
            self._watched = msgspec.msgpack.decode((folder.path / _FILE).read_bytes(), type=list[_Watched])
        except (FileNotFoundError, msgspec.DecodeError):
            self._watched = []

    def begin(self, nested: Iterable[str]) -> None:
        self._watched = []
        found = locate(self._tree)
        places = [os.path.relpath(found[0], self._tree)] if found else []
        places += [place for place in nested if _has_unpushed_commits(_top(self._tree, place))]
        for place in places:
            top = _top(self._tree, place)
            if git_dir := _git_of(top).ask("rev-parse", "--path-format=absolute", "--git-common-dir"):
                pointer = (top / ".git").read_bytes() if (top / ".git").is_file() else None
                self._watched.append(
                    _Watched(place, to_name(os.fsencode(os.path.relpath(git_dir, top))), pointer)
                )
        for repository in self._repositories():
            repository.note_moves(lost=(), is_first=True)
            repository.new_in_reflog()
        self._save()

    def note_moves(self, lost: Collection[str], *, may_be_a_laps: bool = False) -> None:
        """Takes what has moved since the last look for the person's doing. `lost` went before that.

        After a kill nothing tells their moves from the lap's, so refs are guarded and none is given up.
        """
        for repository in self._repositories():
            repository.note_moves(lost, only_adds=may_be_a_laps)
            if not may_be_a_laps:
                repository.new_in_reflog()
        if not may_be_a_laps:
            self._remove_trace()
        if self._watched:
            self._save()

    def trace_lap(self) -> dict[str, str]:
        """Returns the variables under which an agent's git leaves a trace, for `adopt_commits`."""
        with contextlib.suppress(OSError):
            if trace := self._trace():
                trace.touch(0o600)
                return {commit_origins.TRACE_VARIABLE: str(trace)}
        return {}

    def adopt_commits(self, objects: Objects, snapshot: str) -> Adopted:
        """Guards what the person committed during a lap, and finds what they stashed."""
        trace = self._trace()
        if trace is None or not trace.is_file():
            return Adopted(snapshot)  # Nothing tells their commits from the agent's.
        stashes = []
        for repository in self._repositories():
            snapshot, in_this_one = repository.adopt_commits(trace, objects, snapshot)
            stashes.append(in_this_one)
        self._save()
        self._remove_trace()
        return Adopted(snapshot, stashes[0])  # Only the run's own repository has its stashes guarded.

    def adopted_commits(self) -> set[str]:
        return {commit for watched in self._watched for commit in watched.made_during_laps}

    def look(self, *, remember: bool = True) -> HistoryChanges:
        changes = HistoryChanges()
        seen = [watched.seen for watched in self._watched]
        for repository in self._repositories():
            repository.look(changes)
        if remember and seen != [watched.seen for watched in self._watched]:
            self._save()
        return changes

    def bring_back(self, names: Collection[str], objects: Objects, snapshot: str) -> str:
        """Puts these back, and returns the snapshot with what the checked-out branch has regained."""
        for repository in self._repositories():
            snapshot = repository.bring_back(names, objects, snapshot)
        if names:
            self._save()
        return snapshot

    def _trace(self) -> Path | None:
        """Names the trace's file. It is in the git folder, where any agent that may commit may write."""
        if not self._watched:
            return None
        own = self._watched[0]
        return _top(_top(self._tree, own.place), own.git_dir) / f"loopwatch-{self._folder.id}.trace"

    def _remove_trace(self) -> None:
        with contextlib.suppress(OSError):
            if trace := self._trace():
                trace.unlink()

    def _repositories(self) -> list["_WatchedRepository"]:
        return [
            _WatchedRepository(watched, self._tree, self._folder.path / f"history-{number}")
            for number, watched in enumerate(self._watched)
        ]

    def _save(self) -> None:
        write_private(self._folder.path / _FILE, msgspec.msgpack.encode(self._watched), sync=True)


class _WatchedRepository:
    def __init__(self, watched: _Watched, tree: Path, copy: Path) -> None:
        top = _top(tree, watched.place)
        self._watched = watched
        self._tree = tree
        self._top = top
        self._copy = copy
        self._git_dir = _top(top, watched.git_dir)
        self._name = posixpath.normpath(f"{watched.place}/.git")
        self._git = _git_of(top)
        # It still sees what a lap has pruned.
        self._with_copy = self._git.with_env(
            GIT_ALTERNATE_OBJECT_DIRECTORIES=os.fsdecode(quoted(os.fsencode(copy / "objects")))
        )

    def note_moves(self, lost: Collection[str], *, is_first: bool = False, only_adds: bool = False) -> None:
        """Guards the refs that have moved. Unless it `only_adds`, it gives up what they were on before."""
        watched = self._watched
        refs = self._refs()
        if self._name in lost or refs is None:
            return  # A repository that has gone is reported, whoever removed it.
        setup_before = watched.setup
        if not only_adds:
            watched.setup = git_setup.record(self._git, self._git_dir, setup_before, self._parts_among(lost))
        is_unchanged = refs == watched.seen and watched.setup == setup_before
        if is_unchanged and not is_first:
            return
        if only_adds and self._was_replaced(refs):
            return
        moved = {ref for ref, _ in refs.items() ^ watched.seen.items()}
        if not only_adds:
            self._give_up(moved, refs, lost)
        self._guard(self._places_of(moved, refs))
        watched.seen = refs

    def _give_up(self, moved: set[str], refs: Refs, lost: Collection[str]) -> None:
        """Stops guarding what the person has moved or dropped, but not what a lap lost before."""
        guarded = self._watched.guarded
        still_lost = {placed for placed in guarded if self._key(*placed) in lost}
        unmoved = {(ref, oid) for ref, oid in guarded if ref not in moved}
        self._watched.guarded = still_lost | unmoved.difference(self._lost(unmoved, refs))

    def _places_of(self, moved: set[str], refs: Refs) -> set[Placed]:
        if "HEAD" in moved and self._git.ask("symbolic-ref", "--quiet", "HEAD"):
            moved = moved - {"HEAD"}  # Its branch stands for it.
        return {(ref, refs[ref]) for ref in moved & refs.keys()}

    def new_in_reflog(self) -> list[commit_origins.ReflogEntry]:
        """Returns the entries that have come since the last call."""
        watched = self._watched
        now = int(time.time())
        entries = commit_origins.reflog_since(self._git, watched.reflog_read_at or now)
        new = [entry for entry in entries if entry.mark not in watched.reflog_read]
        watched.reflog_read_at = now
        watched.reflog_read = {entry.mark for entry in entries if entry.at >= now}
        return new

    def adopt_commits(self, trace: Path, objects: Objects, snapshot: str) -> Adopted:
        last_look = self._watched.reflog_read_at
        seen_then = {mark.partition(" ")[0] for mark in self._watched.reflog_read}
        entries = self.new_in_reflog()
        stashes = commit_origins.persons_stashes(
            self._git, entries, trace, lambda commit, at: at >= last_look and commit not in seen_then
        )
        theirs = commit_origins.persons_commits(self._git, entries, trace)
        if not theirs.tips:
            return Adopted(snapshot, stashes)
        self._guard_tips(theirs.tips)
        self._watched.made_during_laps.update(theirs.made_here)
        for commit in theirs.made_here:
            parent = self._git.ask("rev-parse", "--verify", "--quiet", f"{commit}^")
            if parent and self._leads_to("HEAD", commit):
                snapshot = self._with_changes(parent, commit, objects, snapshot)
        return Adopted(snapshot, stashes)

    def _guard_tips(self, tips: set[Placed]) -> None:
        """A new tip takes the place of the older ones of its ref that it leads to."""
        outgrown = {
            (ref, oid)
            for ref, oid in self._watched.guarded
            if any(ref == moved and self._leads_to(tip, oid) for moved, tip in tips)
        }
        self._guard(tips)
        self._watched.guarded -= outgrown - tips

    def look(self, changes: HistoryChanges) -> None:
        """Adds to `changes` what has happened to this repository."""
        refs = self._refs()
        lost = {} if refs is None else self._lost(self._watched.guarded, refs)
        if refs is None or (lost and self._was_replaced(refs)):
            what = f"deleted your git repository, {self._name}"
            changes.lost.append(LostHistory(self._name, what, is_repository=True))
            return
        changes.lost += [LostHistory(self._key(*placed), what) for placed, what in lost.items()]
        self._look_at_setup(changes)
        changes.tidied += self._branches_gone(refs, but_for=lost)
        self._watched.seen = refs

    def _look_at_setup(self, changes: HistoryChanges) -> None:
        if self._watched.setup is None:
            return
        found = git_setup.compare(self._git, self._git_dir, self._watched.setup)
        for part, what in found.lost.items():
            changes.lost.append(LostHistory(self._part_key(part), what + self._where()))
        changes.added += [words + self._where() for words in found.added]

    def _branches_gone(self, refs: Refs, but_for: Collection[Placed]) -> list[str]:
        """Returns the person's branches that were there at the last look, and are no longer."""
        theirs = {ref for ref, _ in self._watched.guarded} - {ref for ref, _ in but_for}
        gone = (theirs & self._watched.seen.keys()) - refs.keys()
        return [ref.removeprefix(_BRANCH) for ref in sorted(gone) if ref.startswith(_BRANCH)]

    def bring_back(self, names: Collection[str], objects: Objects, snapshot: str) -> str:
        if self._name in names:
            self._bring_back_repository()
        for ref, oid in sorted(self._watched.guarded):
            if self._key(ref, oid) in names:
                snapshot = self._bring_back_ref(ref, oid, objects, snapshot)
        for part in self._parts_among(names):
            assert self._watched.setup
            git_setup.put_back(self._git, self._git_dir, self._watched.setup, part)
        self._watched.seen = self._refs() or self._watched.seen
        return snapshot

    def _guard(self, new: set[Placed]) -> None:
        copied = {oid for _, oid in self._watched.guarded}
        git_copy.refresh(self._git, self._git_dir, make_private(self._copy), {oid for _, oid in new}, copied)
        self._watched.guarded |= new

    def _leads_to(self, tip: str, commit: str) -> bool:
        return self._git.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def _where(self) -> str:
        return "" if set(self._watched.place) <= set("./") else f" in {self._watched.place}"

    def _part_key(self, part: str) -> str:
        return f"{self._name}: {part}"

    def _parts_among(self, names: Collection[str]) -> list[str]:
        prefix = self._part_key("")
        return sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix))

    def _key(self, ref: str, oid: str) -> str:
        return f"{oid} {ref} {self._watched.place}"

    def _refs(self) -> Refs | None:
        """Returns None where there is no repository, or one that has lost its objects."""
        if not self._top.is_dir():
            return None
        try:
            listing = self._git("show-ref", "--head", "--heads", "--tags", accept=(0, 1))
            if any((self._git_dir / folder / _NOTES).is_dir() for folder in ("", "logs")):
                listing += self._git("for-each-ref", "--format=%(objectname) %(refname)", _NOTES)
        except GitFailed:
            return None
        return {to_name(line.split()[1]): line.split()[0].decode() for line in listing.splitlines()}

    def _loss_in_words(self, ref: str, tip: str, commits: int, refs: Refs) -> str:
        subject = one_line(self._with_copy.ask("log", "-1", "--format=%s", tip, "--") or tip[:8], 60)
        dropped = f'your commit "{subject}"'
        if commits > 1:
            dropped += f" and {commits - 1} before it"
        branch = ref.removeprefix(_BRANCH)
        if ref == "HEAD":
            return f"left behind {dropped}, on no branch{self._where()}"
        if ref in refs:
            return f"dropped {dropped} from {branch}{self._where()}"
        return f"deleted your branch {branch}{self._where()}, with {dropped}"

    def _lost(self, guarded: Iterable[Placed], refs: Refs) -> dict[Placed, str]:
        """Returns those of the person's refs whose work is gone, each with what happened to it."""
        found = {}
        tips = []
        for ref, oid in sorted(guarded):
            now = refs.get(ref)
            if now == oid:
                continue
            if ref.startswith(_TAG):
                verb = "moved" if now else "deleted"
                found[ref, oid] = f"{verb} your tag {ref.removeprefix(_TAG)}{self._where()}"
            elif not ref.startswith(_NOTES):
                tips.append((ref, oid))
            elif not (now and self._leads_to(now, oid)):
                found[ref, oid] = f"deleted your git notes {ref}{self._where()}"
        return found | self._lost_commits(tips, refs)

    def _lost_commits(self, tips: list[Placed], refs: Refs) -> dict[Placed, str]:
        """Returns the former tips of branches, or of HEAD, whose commits nothing keeps any more."""
        safe = [*_SAFE, *filter(None, [refs.get("HEAD")])]
        if not tips or self._unreachable([oid for _, oid in tips], safe) == []:
            return {}
        elsewhere = self._checked_out_elsewhere()
        found = {}
        for ref, oid in tips:
            commits = self._unreachable([oid], safe)
            if ref in elsewhere or commits == []:
                continue
            if commits is None or not is_kept(self._with_copy, commits, safe):
                found[ref, oid] = self._loss_in_words(ref, oid, len(commits or ()), refs)
        return found

    def _unreachable(self, tips: list[str], safe: list[str]) -> list[str] | None:
        """Returns the commits that only `tips` lead to, the newest first, or None if git cannot tell."""
        feed = "".join(f"{tip}\n" for tip in tips).encode()
        try:
            return self._with_copy.line(
                "rev-list", "--topo-order", "--stdin", "--not", *safe, "--", feed=feed
            ).split()
        except GitFailed:
            return None

    def _checked_out_elsewhere(self) -> set[str]:
        """Returns the branches that other worktrees are on. Git lets no lap move those."""
        listing = self._git.ask("for-each-ref", "--format=%(HEAD)%(refname) %(worktreepath)", _BRANCH) or ""
        rows = [line[1:].partition(" ") for line in listing.split("\n") if not line.startswith("*")]
        return {ref for ref, _, worktree in rows if worktree}

    def _was_replaced(self, refs: Refs) -> bool:
        """Tells a new repository from the old one with moved refs: it has none of the person's history."""
        theirs = sorted({oid for _, oid in self._watched.guarded})
        if not theirs or Objects(self._git).sizes(theirs):
            return False
        return not refs or self._with_copy.ask("merge-base", theirs[0], *list(refs.values())[:100]) is None

    def _bring_back_repository(self) -> None:
        pointer = self._watched.pointer
        dot_git = self._top / ".git"
        if pointer is not None:
            git_copy.set_aside(dot_git, self._copy)
            self._top.mkdir(parents=True, exist_ok=True)
            dot_git.write_bytes(pointer)
        if pointer is None or self._refs() is None:
            git_copy.set_aside(self._git_dir, self._copy)
            git_copy.restore(self._git, self._copy, self._git_dir)

    def _bring_back_ref(self, ref: str, oid: str, objects: Objects, snapshot: str) -> str:
        refs = self._refs() or {}
        git_copy.fetch_objects(self._with_copy, self._git, oid)
        now = refs.get(ref)
        recovered = f"{_BRANCH}recovered-{oid[:8]}"
        if ref == "HEAD" or self._has_their_later_work(ref, oid, now):
            self._create(recovered, oid, refs)
            return snapshot
        fork = self._git.ask("merge-base", oid, now) if now else None
        if self._git.ask("update-ref", "-m", "loopwatch: revert", to_bytes(ref), oid) is None:
            self._create(recovered, oid, refs)  # Another ref is in the way of its name.
            return snapshot
        if now and self._unreachable([now], list(_SAFE)) != []:
            self._create(f"{ref}-from-lap", now, refs)  # Nothing is lost this way round either.
        if self._git.ask("symbolic-ref", "--quiet", "HEAD") != os.fsdecode(to_bytes(ref)):
            return snapshot
        self._git("reset", "--quiet")
        return self._with_changes(fork, oid, objects, snapshot) if fork else snapshot

    def _has_their_later_work(self, ref: str, lost: str, now: str | None) -> bool:
        """Tells whether the person has committed on a branch since it lost a commit."""
        if now is None or not ref.startswith(_BRANCH):
            return False
        later = [oid for name, oid in self._watched.guarded if name == ref and oid != lost]
        return any(self._leads_to(now, oid) for oid in later)

    def _create(self, ref: str, oid: str, refs: Refs) -> None:
        while refs.get(ref, oid) != oid:
            ref += "+"
        self._git("update-ref", to_bytes(ref), oid)

    def _with_changes(self, fork: str, tip: str, objects: Objects, snapshot: str) -> str:
        """Merges what the commits changed into the files. Where both cannot stand, the person's do."""
        files = objects.entries(snapshot)
        edits = {}
        for change in Objects(self._git).differences(fork, tip):
            name = self._in_the_run(change.path)
            is_a_submodule = not change.stored
            if name is None or is_a_submodule:
                continue
            before = self._checked_out(change.old, change.path, objects)
            theirs = self._checked_out(change.new, change.path, objects)
            merged, is_clean = objects.merge(before, files.get(name), theirs)
            edits[name] = merged if is_clean else theirs
        return objects.edit(snapshot, edits)

    def _in_the_run(self, path: str) -> str | None:
        """Names a file of the repository from the run's folder, if it lies in that."""
        name = to_name(os.fsencode(os.path.relpath(_top(self._top, path), self._tree)))
        return None if name.startswith("../") else name

    def _checked_out(self, entry: TreeEntry | None, path: str, objects: Objects) -> TreeEntry | None:
        if entry is None:
            return None
        if entry.mode == SYMLINK:
            content = self._git("cat-file", "blob", entry.id)
        else:
            content = self._git("cat-file", "--filters", b"--path=" + to_bytes(path), entry.id)
        return TreeEntry(entry.mode, objects.write(content))


def _top(folder: Path, place: str) -> Path:
    return Path(os.path.normpath(folder / os.fsdecode(to_bytes(place))))


def _git_of(top: Path) -> Git:
    """Returns a git that, if `.git` has gone, does not take a repository further up for this one."""
    return user_git(top).with_env(
        GIT_CEILING_DIRECTORIES=str(top.parent), GIT_NO_REPLACE_OBJECTS="1", GIT_NO_LAZY_FETCH="1"
    )


def _has_unpushed_commits(top: Path) -> bool:
    return bool(
        _git_of(top).ask("rev-list", "-1", "--branches", "HEAD", "--not", "--remotes", "--tags", "--")
    )
