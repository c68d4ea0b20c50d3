"""Chooses the commit that a landing builds on, and the branch that it then moves."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from loopwatch.base.errors import BadInput
from loopwatch.core.model.landing import PushTarget
from loopwatch.core.state.run import Run
from loopwatch.landing import github
from loopwatch.landing.repository import Repository
from loopwatch.landing.target_news import were_all_committed
from loopwatch.landing.work import Work
from loopwatch.workspace.git import current_branch
from loopwatch.workspace.snapshots import MergeResult
from loopwatch.workspace.three_way import merge_trees


@dataclass(frozen=True)
class LandingTarget:
    name: str  # As the person would name what is built on, such as "origin/main".
    commit: str | None  # None in a repository with no commits.
    branch: str  # The local one that moves.
    was: str | None  # Where that stands.
    base: str | None  # The commit without any of the work. It is `commit`, unless this adds to a landing.
    onto: str | None = None  # What the run would catch up with.
    is_our_branch: bool = False  # `commit` is on a branch that this run has landed on before.
    push: PushTarget | None = None
    remark: str = ""


def usual_branch(run: Run) -> str:
    return "loopwatch/" + re.sub(r"\s+|\.{2,}|\.(lock)?$", "-", run.name)


def for_merge(repository: Repository) -> LandingTarget:
    branch = current_branch(repository.top)
    if repository.is_under_way():
        raise BadInput("Nothing was merged, because a merge or a rebase is under way. Finish it first.")
    if branch is None:
        raise BadInput("Nothing was merged, because no branch is checked out. Switch to one first.")
    head = repository.resolve("HEAD")
    return LandingTarget(name=branch, commit=head, branch=branch, was=head, base=head, onto=branch)


def for_commit(repository: Repository) -> LandingTarget:
    if repository.is_under_way():
        raise BadInput("A merge or a rebase is under way. Finish it first.")
    head = repository.resolve("HEAD")
    return LandingTarget(name="the last commit", commit=head, branch="HEAD", was=head, base=head)


def for_branch(repository: Repository, run: Run, work: Work, named: str | None) -> LandingTarget:
    """A new branch begins where the work did, so that it holds the very tree that was measured."""
    branch, tip = choose_branch(repository, run, work, named)
    start = work.steps[-1].start.commit
    began_on = run.created.origin.branch or None
    onto = run.trees.caught_up.branch if run.trees.caught_up else began_on
    if tip:
        return LandingTarget(
            name=branch, commit=tip, branch=branch, was=tip, base=start, onto=onto, is_our_branch=True
        )
    home = repository.resolve(f"refs/heads/{began_on}") if began_on else None
    if start is None or (home and repository.is_ancestor(start, home)):
        return LandingTarget(
            name=began_on or "the start", commit=start, branch=branch, was=None, base=start, onto=onto
        )
    if (home is None or run.trees.caught_up) and repository.is_on_a_branch(start):
        return LandingTarget(name=start[:12], commit=start, branch=branch, was=None, base=start, onto=onto)
    # The person has dropped or rewritten the commit that the run began on.
    name = began_on if home and began_on else current_branch(repository.top) or "HEAD"
    commit = home or repository.resolve("HEAD")
    remark = f"The commit that the run began on is no longer on {name}, so the work was built on its tip."
    return LandingTarget(
        name=name, commit=commit, branch=branch, was=None, base=commit, onto=name, remark=remark
    )


def for_pull_request(repository: Repository, run: Run, work: Work, named: str | None) -> LandingTarget:
    """It builds on the remote's branch, so that no unpushed commit of the person's goes along."""
    push = github.push_target(repository)
    start = work.steps[-1].start.commit
    wanted = [run.created.origin.branch]
    if start and repository.is_ancestor(start, "HEAD"):
        wanted.append(current_branch(repository.top) or "")
    wanted = [name for name in wanted if name and not name.startswith("loopwatch/")]
    remote = github.look_at_remote(repository, push, wanted, named or usual_branch(run))
    base = remote.base_commit or start
    onto = f"{push.base_remote}/{remote.base}" if remote.base else None
    pushed = {name for landing in work.landings for name in landing.pushed_branches}
    pushed.update(landing.branch for landing in work.landings[:1] if landing.pushed and landing.branch)

    def is_taken(name: str) -> bool:
        if name not in remote.branches or name not in pushed:
            return name in remote.branches
        github.fetch(repository, push.remote, name, remote.branches[name], from_push_address=True)
        return _was_squashed(repository, remote.branches[name], remote.base_commit)

    branch, local = choose_branch(repository, run, work, named, is_taken)
    theirs = remote.branches.get(branch)
    if theirs and remote.base_commit and repository.is_ancestor(theirs, remote.base_commit):
        theirs = None  # It was merged, so the base's tip only adds to it.
    tip = _tip_to_add_to(repository, work, branch, local, theirs, base)
    unpushed = 0
    if start and repository.is_ancestor(start, tip or base or start):
        unpushed = _count_unpushed(repository, start, push, remote.base_commit)
    push = replace(push, base=remote.base, unpushed=unpushed)
    name = onto or "the start"
    if theirs and all(landing.commit != theirs for landing in work.landings):
        name = f"{push.remote}/{branch}"  # Somebody has added to it.
        onto = name
    return LandingTarget(
        name=name,
        commit=tip or base,
        branch=branch,
        was=local,
        base=base,
        onto=onto,
        is_our_branch=tip is not None,
        push=push,
        remark=remote.remark,
    )


def _was_squashed(repository: Repository, tip: str, base: str | None) -> bool:
    """Tells whether the base has a branch's change but not its commits, which would then come twice."""
    fork = repository.git.ask("merge-base", tip, base) if base else None
    if fork is None or fork == tip:
        return False
    began, theirs, ours = map(repository.tree_of, (fork, base, tip))
    return were_all_committed(repository, repository.objects.differences(began, ours), fork, str(base)) or (
        merge_trees(repository.objects, began, theirs, ours) == MergeResult(theirs, ())
    )


def _tip_to_add_to(
    repository: Repository, work: Work, branch: str, local: str | None, remote: str | None, base: str | None
) -> str | None:
    """Gives None where the branch is built anew: nobody but us has it, and it is not on the base's tip."""
    is_as_we_left_it = any(landing.commit == local for landing in work.landings)
    if local and remote:
        if repository.is_ancestor(remote, local):
            return local
        if is_as_we_left_it or repository.is_ancestor(local, remote):
            return remote
        raise BadInput(f"{branch} has commits here and others on the remote. Pull it, then land again.")
    if remote or not local:
        return remote
    start = work.steps[-1].start.commit
    is_on_the_base = (
        base and start and repository.is_ancestor(start, base) and repository.is_ancestor(base, local)
    )
    return local if is_on_the_base or not is_as_we_left_it else None


def _count_unpushed(repository: Repository, start: str, push: PushTarget, base_commit: str | None) -> int:
    known = [f"--remotes={push.remote}", f"--remotes={push.base_remote}"]
    if base_commit:
        known.append(base_commit)
    return int(repository.git.ask("rev-list", "--count", start, "--not", *known, "--") or 0)


def _can_name_a_branch(repository: Repository, name: str) -> bool:
    if name.startswith("-") or name == "HEAD":
        return False
    return repository.git.ask("check-ref-format", f"refs/heads/{name}") is not None


def choose_branch(
    repository: Repository,
    run: Run,
    work: Work,
    named: str | None,
    is_taken: Callable[[str], bool] | None = None,
) -> tuple[str, str | None]:
    """Gives a name that is free or this run's own, and the commit that the local branch is on."""
    usual = named or usual_branch(run)
    if not _can_name_a_branch(repository, usual):
        raise BadInput(f'"{usual}" cannot be the name of a branch. Choose another.')
    refs = _refs(repository)
    landed = {landing.branch for landing in work.landings}
    for name in itertools.chain([usual], (f"{usual}-{number}" for number in itertools.count(2))):
        tip = refs.get(f"refs/heads/{name}")
        commits = [landing.commit for landing in work.landings if landing.branch == name and landing.commit]
        is_ours = tip is not None and any(repository.is_ancestor(commit, tip) for commit in commits)
        if is_taken:
            is_elsewhere = is_taken(name)
        else:
            on_a_remote = any(ref.startswith("refs/remotes/") and ref.endswith(f"/{name}") for ref in refs)
            is_elsewhere = on_a_remote and not named and name not in landed
        if (tip is None or is_ours) and not is_elsewhere:
            return name, tip
        if named:
            break
    raise BadInput(
        f"The branch {usual} exists, and this run cannot add to it. Choose another name with --branch."
    )


def _refs(repository: Repository) -> Mapping[str, str]:
    listing = repository.git.line(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes"
    )
    return dict(line.split() for line in listing.splitlines())
