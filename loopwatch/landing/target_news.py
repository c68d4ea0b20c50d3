"""Asks git which branches have a run's work, however it got there, and what is new on the one it began on."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from loopwatch.core.model.landing import Landing, TargetNews
from loopwatch.core.state.run import Run
from loopwatch.landing.repository import Repository
from loopwatch.store.folder import RunFolder
from loopwatch.views.landing_text import latest_work
from loopwatch.workspace.commit_origins import is_kept
from loopwatch.workspace.git import shadow_git, split, to_name
from loopwatch.workspace.objects import FileDifference, Objects

_MOST_COMMITS_SEARCHED = 2000


class BranchSearch:
    """Looks for a run's latest work on the person's branches. Close it."""

    def __init__(self, folder: RunFolder, run: Run, landings: list[Landing]) -> None:
        self._folder = folder
        self._run = run
        self._landings = landings
        self._snapshot = latest_work(run)
        caught_up = run.trees.caught_up
        self._start = caught_up.commit if caught_up else run.trees.head
        self._start_snapshot = caught_up.start if caught_up else run.trees.first
        self._repository = Repository(Path(run.created.origin.folder))

    def close(self) -> None:
        self._repository.close()

    def ref_files(self) -> list[str]:
        """Returns the files of which one changes when any of those branches moves."""
        branches = sorted({self._run.created.origin.branch, *self._landed_commits()} - {""})
        names = [f"refs/heads/{branch}" for branch in branches] + ["packed-refs", "reftable/tables.list"]
        return [str(self._repository.common_dir / name) for name in names]

    def look_at_first_branch(self) -> tuple[bool, TargetNews | None]:
        """Tells whether the branch that the run began on has the work and, if not, how far it has moved."""
        run = self._run
        branch = run.created.origin.branch
        tip = self._repository.resolve(f"refs/heads/{branch}")
        if tip is None or tip == self._start or self._snapshot is None:
            return False, None
        if self._has_the_work(tip):
            return True, None
        known = {self._start, run.laps[-1].head, *(landing.commit for landing in run.landings)} - {None}
        count = self._repository.git.ask(
            "rev-list", "--count", "--ignore-missing", tip, "--not", *map(str, known), "--"
        )
        if count is None or count == "0":
            return False, None
        return False, TargetNews(branch, int(count))

    def undone_on(self) -> list[str]:
        """Returns the branches that the work was landed on, and that no longer have it."""
        return [
            branch
            for branch, commits in self._landed_commits().items()
            if not self._still_has(branch, commits)
        ]

    def _landed_commits(self) -> dict[str, list[str]]:
        """Returns the commits that hold the latest work, by the branch that they were landed on."""
        commits = defaultdict(list)
        for landing in self._landings:
            if landing.merged and landing.merged_snapshot == self._snapshot:
                commits[landing.merged.branch].append(landing.merged.commit)
            if landing.branch and landing.commit and landing.snapshot == self._snapshot:
                commits[landing.branch].append(landing.commit)
        return commits

    def _still_has(self, branch: str, commits: list[str]) -> bool:
        repository = self._repository
        tip = repository.resolve(f"refs/heads/{branch}")
        if tip is None:  # It may only have been renamed, or deleted after a merge.
            return any(map(repository.is_on_a_branch, commits))
        if any(repository.is_ancestor(commit, tip) for commit in commits):
            return True
        return self._has_committed(self._changes_by_laps(), tip) or self._was_rewritten(commits[-1], tip)

    def _was_rewritten(self, commit: str, tip: str) -> bool:
        """Tells whether an amend, a squash or a rebase has kept the commit's change."""
        git = self._repository.git
        dropped = git.ask("rev-list", "--topo-order", commit, "--not", tip, "--")
        return bool(dropped and is_kept(git, dropped.split(), [tip]))

    def _has_the_work(self, tip: str) -> bool:
        repository = self._repository
        landing = self._landings[-1] if self._landings else None
        commit = landing.commit if landing and landing.snapshot == self._snapshot else None
        if not (landing and commit and repository.read_commit(commit)):
            return self._has_committed(self._changes_by_laps(), tip)
        if repository.is_ancestor(commit, tip):
            return True
        before = repository.tree_of(landing.base or self._start)
        return self._has_committed(repository.objects.differences(before, repository.tree_of(commit)), tip)

    def _has_committed(self, changes: list[FileDifference], tip: str) -> bool:
        return bool(changes) and were_all_committed(self._repository, changes, self._start, tip)

    def _changes_by_laps(self) -> list[FileDifference]:
        assert self._snapshot
        shadow = Objects(shadow_git(self._folder.shadow))
        return [
            change._replace(path=self._repository.prefix + change.path)
            for change in shadow.differences(self._start_snapshot, self._snapshot)
            if not self._run.settings.is_note(change.path)
        ]


def were_all_committed(
    repository: Repository, changes: list[FileDifference], start: str | None, tip: str
) -> bool:
    wanted = {(change.path, change.new.id if change.new else None) for change in changes}
    return wanted.issubset(committed_since(repository, start, tip))


def committed_since(repository: Repository, start: str | None, tip: str) -> Iterator[tuple[str, str | None]]:
    """Yields each file that a branch's commits have changed, with its blob, the newest first."""
    span = [tip, "--not", start] if start else [tip]
    commits = repository.git(
        "rev-list", "--first-parent", f"-n{_MOST_COMMITS_SEARCHED}", "--parents", *span, "--"
    )
    pairs = b"".join(b" ".join(line.split()[:2]) + b"\n" for line in commits.splitlines())
    options = ("--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id")
    records = split(repository.git("diff-tree", *options, feed=pairs)) if pairs else []
    for facts, path in zip(records[::2], records[1::2], strict=True):
        blob = facts.split()[3].decode()
        yield to_name(path), blob if blob.strip("0") else None
