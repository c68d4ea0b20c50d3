"""Tells a run's work again as commits, as if the work tree had been clean when it began.

Each file goes through a three-way merge. Its base is the file at the baseline; one side is the file as it
was committed, which takes the person's uncommitted edits out; the other is the file as the agent left it.
"""

import os
from collections.abc import Collection

from loopwatch.store.git import to_bytes
from loopwatch.store.objects import FILE, SYMLINK, UNSTORED, Entry, Objects, selector
from loopwatch.store.repository import Repository


class Replay:
    def __init__(
        self, repository: Repository, shadow: Objects, base: str | None, baseline: str, less: Collection[str]
    ) -> None:
        self.commits = 0
        self.entangled: set[str] = set()
        self.left_out: set[str] = set()
        self._repository = repository
        self._shadow = shadow
        self._tip = base
        self._tree = repository.tree_of(base)
        self._seen = [base] if base else []
        self._committed = repository.objects.entries(self._tree)
        self._baseline = self._files(baseline)
        self._wanted = selector(None, [repository.prefix + path for path in less])
        self._touched: set[str] = set()
        self._by_agent: set[str] = set()
        self._brought: dict[tuple[str, Entry], Entry] = {}
        self._modes_count = repository.git.ask("config", "--bool", "core.fileMode") != "false"

    def add_commits_up_to(self, head: str | None) -> None:
        """The agent's own commits. One that was pruned is lost, but its work is in the next snapshot."""
        if head is None or self._repository.resolve(f"{head}^{{commit}}") is None:
            return
        listing = self._repository.git.line(
            "rev-list", "--reverse", "--first-parent", "--parents", head, "--not", *self._seen, "--"
        )
        self._seen.append(head)
        for commit, *parents in map(str.split, listing.splitlines()):
            self._add_commit(commit, parents)

    def add_snapshot(self, snapshot: str, message: str) -> str:
        files = self._files(snapshot)
        changed = {path for path, _ in files.items() ^ self._baseline.items() if self._wanted(path)}
        paths = {path for path in changed | self._touched if path.startswith(self._repository.prefix)}
        ignored = self._repository.ignored(paths)
        edits = {}
        for path in paths:
            entry = files.get(path)
            tracked = path in self._committed or path in self._by_agent
            if path in ignored and not (tracked and (entry or path in self._baseline)):
                continue
            if (entry and entry.mode == UNSTORED) or (not tracked and self._repository.is_nested(path)):
                self.left_out |= ({path} & changed) - self._by_agent
            elif path in changed:
                edits[path] = self._without_earlier_edits(path, self._bring(path, entry))
            elif not os.path.lexists(self._repository.file(f"{path}/.git")):  # Snapshots have no submodules.
                edits[path] = self._committed.get(path)
        before = self._tree
        self._apply(edits)
        # With `commit = true`, the lap's own commit says all this already.
        if self._tip and self._tree == before and self._message_of(self._tip) == message.strip():
            return self._tip
        return self._advance(self._repository.commit(self._tree, self._parents(), to_bytes(message)))

    def _message_of(self, commit: str) -> str:
        return self._repository.git.line(
            "rev-list", "-1", "--no-commit-header", "--format=%B", commit
        ).strip()

    def _add_commit(self, commit: str, parents: list[str]) -> None:
        repository = self._repository
        tree = repository.tree_of(commit)
        edits = {}
        for each in repository.objects.differences(repository.tree_of(parents[0] if parents else None), tree):
            if not self._wanted(each.path):
                continue
            if not each.path.startswith(repository.prefix):
                self.entangled.add(each.path)  # No snapshot says whose edit this is.
            if each.path.startswith(repository.prefix) and each.stored:
                edits[each.path] = self._without_earlier_edits(each.path, each.new)
            else:
                edits[each.path] = each.new
        self._by_agent.update(edits)
        self._apply(edits)
        if (self._tree, self._parents()) != (tree, parents[:1]):
            facts = repository.git(
                "rev-list", "-1", "--no-commit-header", "--date=raw", "--format=%an%n%ae%n%ad%n%B", commit
            )
            *author, message = facts.split(b"\n", 3)
            name, email, date = map(os.fsdecode, author)
            commit = repository.commit(
                self._tree,
                [*self._parents(), *parents[1:]],
                message,
                GIT_AUTHOR_NAME=name or "unknown",
                GIT_AUTHOR_EMAIL=email,
                GIT_AUTHOR_DATE=f"@{date}",
            )
        self._advance(commit)

    def _without_earlier_edits(self, path: str, entry: Entry | None) -> Entry | None:
        earlier, committed = self._baseline.get(path), self._committed.get(path)
        if earlier and earlier.mode == UNSTORED:
            return entry
        merged, clean = self._repository.objects.merge(self._bring(path, earlier), committed, entry)
        if not clean and entry:
            self.entangled.add(path)
        return merged if clean else entry

    def _bring(self, path: str, entry: Entry | None) -> Entry | None:
        """A snapshot's file as `git add` would store it: through the repository's filters and line ends."""
        if entry is None:
            return None
        if (path, entry) not in self._brought:
            content, mode = self._shadow.read(entry.id), entry.mode
            if mode != SYMLINK and not self._modes_count:
                committed = self._committed.get(path)
                mode = committed.mode if committed and committed.mode != SYMLINK else FILE
            how = b"--no-filters" if mode == SYMLINK else b"--path=" + to_bytes(path)
            blob = self._repository.git.line("hash-object", "-w", "--stdin", how, feed=content)
            self._brought[path, entry] = Entry(mode, blob)
        return self._brought[path, entry]

    def _files(self, snapshot: str) -> dict[str, Entry]:
        return {
            self._repository.prefix + path: entry for path, entry in self._shadow.entries(snapshot).items()
        }

    def _apply(self, edits: dict[str, Entry | None]) -> None:
        self._touched.update(edits)
        self._tree = self._repository.objects.edit(self._tree, edits)

    def _parents(self) -> list[str]:
        return [self._tip] if self._tip else []

    def _advance(self, commit: str) -> str:
        self._tip = commit
        self.commits += 1
        return commit
