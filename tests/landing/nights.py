"""A run's work without a supervisor: snapshots of a real repository, through the real steps of a landing."""

import contextlib
import time
from dataclasses import replace
from types import SimpleNamespace

from loopwatch.core.model.landing import Landing
from loopwatch.landing import targets
from loopwatch.landing.build import Builder
from loopwatch.landing.committing import make_commits
from loopwatch.landing.guard import guard
from loopwatch.landing.merging import Incoming, advance
from loopwatch.landing.own_trees import open_own_trees
from loopwatch.landing.repository import Repository
from loopwatch.landing.work import StartingPoint, Work, WorkStep
from loopwatch.workspace.git import head_commit
from loopwatch.workspace.snapshots import Snapshots
from tests.store.git_projects import git, write

NOTHING_RECALLED = SimpleNamespace(values=(), search=lambda texts: None)


class Night:
    """The laps work in `tree`. With a `home`, that is another folder, and it gets the commits."""

    def __init__(self, tree, shadow, home=None):
        self.tree, self.home, self.steps, self.landings = tree, home or tree, [], []
        self.snapshots = Snapshots.create(shadow, tree)
        self.snapshots.watch(["*.env"])
        self.start, self.began_at = StartingPoint(head_commit(tree), self.snapshots.take()), time.time()

    def step(self, message, files):
        write(self.tree, files)
        snapshot = self.snapshots.take()
        self.steps.append(
            WorkStep(snapshot, self.start, message, head_commit(self.tree), len(self.steps) + 1)
        )

    def work(self, **facts):
        return Work(
            self.steps,
            [self.snapshots.shadow],
            self.tree,
            self.start.snapshot,
            in_worktree=self.home != self.tree,
            began_at=self.began_at,
            notes=["STATE.md"],
            personal=self.snapshots.files(self.start.snapshot).keys() - self.snapshots.tracked(),
            landings=self.landings,
            **facts,
        )

    def land(self, *, merge=False, **facts):
        """Onto the commit that it began on, or into the branch that is checked out at home."""
        with contextlib.closing(Repository(self.home)) as repository:
            if self.home != self.tree:
                git(self.home, "fetch", "-q", self.tree, "HEAD")
            target = targets.LandingTarget("main", self.start.commit, "work", None, self.start.commit)
            target = targets.for_merge(repository) if merge else target
            with open_own_trees(repository, self.work(**facts), target.commit) as own:
                build = Builder(own, target).build()
                build = replace(build, drafts=guard(own, build, NOTHING_RECALLED))
                left_out = (
                    own.left_as_the_person_had_it(build.drafts[-1].tree if build.drafts else build.beneath)
                    | build.own.left_out
                )
            commits = make_commits(repository, build, target.commit, None)
            update = None
            if merge and commits.made:
                incoming = Incoming(
                    commits.tip, build.own.changes, build.own.tree, None, self.home == self.tree
                )
                incoming = replace(incoming, plan=facts.get("plan"), untracked=build.own.untracked)
                update = advance(repository, f"refs/heads/{target.branch}", target.commit, incoming)
                self.landings.append(Landing(self.steps[-1].snapshot, commits.tip, attempt=len(self.steps)))
        return SimpleNamespace(
            tip=commits.tip,
            made=commits.made,
            left_out=left_out,
            entangled=build.own.entangled,
            update=update,
            swept_up=build.swept_up,
        )


def story(top, tip):
    """Each commit's author, subject and files, the oldest first, less the first of all."""
    commits = git(top, "rev-list", "--reverse", tip).split()[1:]
    return [git(top, "show", "--name-only", "--format=%an: %s", commit).split("\n\n") for commit in commits]
