"""Asks git whether the branch that a run began on has its work, however it got there, and what is new."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from loopwatch.core.model.landing import Landing, TargetNews
from loopwatch.core.state.run import Run
from loopwatch.landing.repository import Repository
from loopwatch.store.folder import RunFolder
from loopwatch.views.landing_text import latest_work
from loopwatch.workspace.git import shadow_git, split, to_name
from loopwatch.workspace.objects import FileDifference, Objects

_MOST_COMMITS_SEARCHED = 2000


def ref_files(run: Run) -> list[str]:
    """Returns the files of which one changes when the branch moves."""
    common = Repository(Path(run.created.origin.folder)).common_dir
    names = (f"refs/heads/{run.created.origin.branch}", "packed-refs", "reftable/tables.list")
    return [str(common / name) for name in names]


def ask_git(folder: RunFolder, run: Run, landing: Landing | None) -> tuple[bool, TargetNews | None]:
    branch = run.created.origin.branch
    caught_up = run.trees.caught_up
    snapshot = latest_work(run)
    start = caught_up.commit if caught_up else run.trees.head
    start_snapshot = caught_up.start if caught_up else run.trees.first
    with contextlib.closing(Repository(Path(run.created.origin.folder))) as repository:
        tip = repository.resolve(f"refs/heads/{branch}")
        if tip is None or tip == start or snapshot is None:
            return False, None
        is_landed_as_it_is = landing is not None and landing.snapshot == snapshot
        if landing and is_landed_as_it_is and landing.commit and repository.read_commit(landing.commit):
            if repository.is_ancestor(landing.commit, tip):
                return True, None
            trees = (repository.tree_of(landing.base or start), repository.tree_of(landing.commit))
            changes = repository.objects.differences(*trees)
        else:
            changes = Objects(shadow_git(folder.shadow)).differences(start_snapshot, snapshot)
            changes = [change for change in changes if not run.settings.is_note(change.path)]
            changes = [change._replace(path=repository.prefix + change.path) for change in changes]
        if changes and were_all_committed(repository, changes, start, tip):
            return True, None
        known = {start, run.laps[-1].head, *(earlier.commit for earlier in run.landings)} - {None}
        count = repository.git.ask(
            "rev-list", "--count", "--ignore-missing", tip, "--not", *map(str, known), "--"
        )
    return False, TargetNews(branch, int(count)) if count and count != "0" else None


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
