"""Chooses the commit that a landing builds on, and the branch that it then moves."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import msgspec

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
    """Chooses the target of a plain branch.

    A new one begins where the work did, so that it holds the very tree that was measured.
    """
    branch, tip = _choose_branch(repository, run, work, named)
    start = work.steps[-1].start.commit
    began_on = run.created.origin.branch
    onto = run.trees.caught_up.branch if run.trees.caught_up else began_on or None
    if tip:
        return LandingTarget(
            name=branch, commit=tip, branch=branch, was=tip, base=start, onto=onto, is_our_branch=True
        )
    at_the_start = LandingTarget(
        name=began_on or "the start", commit=start, branch=branch, was=None, base=start, onto=onto
    )
    home_tip = repository.resolve(f"refs/heads/{began_on}") if began_on else None
    if start is None or _leads_to(repository, home_tip, start):
        return at_the_start
    may_be_of_another_branch = home_tip is None or run.trees.caught_up
    if may_be_of_another_branch and repository.is_on_a_branch(start):
        return replace(at_the_start, name=start[:12])
    return _in_place_of_a_dropped_start(repository, branch, began_on, home_tip)


def _in_place_of_a_dropped_start(
    repository: Repository, branch: str, began_on: str, home_tip: str | None
) -> LandingTarget:
    """Builds on the tip of the branch that the run began on or, if that is gone too, on HEAD."""
    name = began_on
    commit = home_tip
    if home_tip is None:
        name = current_branch(repository.top) or "HEAD"
        commit = repository.resolve("HEAD")
    remark = f"The commit that the run began on is no longer on {name}, so the work was built on its tip."
    return LandingTarget(
        name=name, commit=commit, branch=branch, was=None, base=commit, onto=name, remark=remark
    )


def for_pull_request(repository: Repository, run: Run, work: Work, named: str | None) -> LandingTarget:
    """Chooses a target on the remote's branch, so that no unpushed commit of the person's goes along."""
    push = github.push_target(repository)
    start = work.steps[-1].start.commit
    bases = _possible_bases(repository, run, start)
    remote = github.look_at_remote(repository, push, bases, named or usual_branch(run))
    is_taken = functools.partial(_is_taken_on_remote, repository, work, push, remote)
    branch, local_tip = _choose_branch(repository, run, work, named, is_taken)
    remote_tip = remote.branches.get(branch)
    if _leads_to(repository, remote.base_commit, remote_tip):
        remote_tip = None  # It was merged, so the base's tip only adds to it.
    base = remote.base_commit or start
    tip = _tip_to_add_to(repository, work, branch, local_tip, remote_tip, base)
    commit = tip or base
    unpushed = 0
    if start and _leads_to(repository, commit, start):
        unpushed = _count_unpushed(repository, start, push, remote.base_commit)
    onto = None
    if remote_tip and not _is_as_we_left_it(work, remote_tip):
        onto = f"{push.remote}/{branch}"  # Somebody has added to it.
    elif remote.base:
        onto = f"{push.base_remote}/{remote.base}"
    return LandingTarget(
        name=onto or "the start",
        commit=commit,
        branch=branch,
        was=local_tip,
        base=base,
        onto=onto,
        is_our_branch=tip is not None,
        push=msgspec.structs.replace(push, base=remote.base, unpushed=unpushed),
        remark=remote.remark,
    )


def _leads_to(repository: Repository, tip: str | None, commit: str | None) -> bool:
    return bool(tip and commit and repository.is_ancestor(commit, tip))


def _is_as_we_left_it(work: Work, tip: str) -> bool:
    return any(landing.commit == tip for landing in work.landings)


def _possible_bases(repository: Repository, run: Run, start: str | None) -> list[str]:
    """Returns the branches that a pull request may be for, the likeliest first."""
    names = [run.created.origin.branch]
    if _leads_to(repository, "HEAD", start):
        names.append(current_branch(repository.top) or "")
    return [name for name in names if name and not name.startswith("loopwatch/")]


def _is_taken_on_remote(
    repository: Repository, work: Work, push: PushTarget, remote: github.RemoteBranches, name: str
) -> bool:
    """Tells whether the remote has a branch of this name that the run may not add to."""
    if name not in remote.branches:
        return False
    if name not in _pushed_branches(work):
        return True
    github.fetch(repository, push.remote, name, remote.branches[name], from_push_address=True)
    return _was_squashed(repository, remote.branches[name], remote.base_commit)


def _pushed_branches(work: Work) -> set[str]:
    names = {name for landing in work.landings for name in landing.pushed_branches}
    for first in work.landings[:1]:  # An earlier release kept no such list.
        if first.pushed and first.branch:
            names.add(first.branch)
    return names


def _was_squashed(repository: Repository, tip: str, base: str | None) -> bool:
    """Tells whether the base has a branch's change but not its commits, which would then come twice."""
    if base is None:
        return False
    fork = repository.git.ask("merge-base", tip, base)
    if fork is None or fork == tip:
        return False
    began, theirs, ours = map(repository.tree_of, (fork, base, tip))
    if were_all_committed(repository, repository.objects.differences(began, ours), fork, base):
        return True
    return merge_trees(repository.objects, began, theirs, ours) == MergeResult(theirs, ())


def _tip_to_add_to(
    repository: Repository, work: Work, branch: str, local: str | None, remote: str | None, base: str | None
) -> str | None:
    """Chooses between a branch's tip here and its tip on the remote. None says that it is built anew."""
    if local is None:
        return remote
    is_as_we_left_it = _is_as_we_left_it(work, local)
    if remote:
        if repository.is_ancestor(remote, local):
            return local
        if is_as_we_left_it or repository.is_ancestor(local, remote):
            return remote
        raise BadInput(f"{branch} has commits here and others on the remote. Pull it, then land again.")
    start = work.steps[-1].start.commit
    is_on_the_base = _leads_to(repository, base, start) and _leads_to(repository, local, base)
    if is_as_we_left_it and not is_on_the_base:
        return None  # Nobody but us has it.
    return local


def _count_unpushed(repository: Repository, start: str, push: PushTarget, base_commit: str | None) -> int:
    known = [f"--remotes={push.remote}", f"--remotes={push.base_remote}"]
    if base_commit:
        known.append(base_commit)
    return int(repository.git.ask("rev-list", "--count", start, "--not", *known, "--") or 0)


def _can_name_a_branch(repository: Repository, name: str) -> bool:
    if name.startswith("-") or name == "HEAD":
        return False
    return repository.git.ask("check-ref-format", f"refs/heads/{name}") is not None


def _choose_branch(
    repository: Repository,
    run: Run,
    work: Work,
    named: str | None,
    is_taken_on_remote: Callable[[str], bool] | None = None,
) -> tuple[str, str | None]:
    """Gives a name that is free or this run's own, and the commit that the local branch is on."""
    usual = named or usual_branch(run)
    if not _can_name_a_branch(repository, usual):
        raise BadInput(f'"{usual}" cannot be the name of a branch. Choose another.')
    refs = _refs(repository)
    for name in [named] if named else _numbered(usual):
        tip = refs.get(f"refs/heads/{name}")
        is_usable_here = tip is None or _has_a_landing(repository, work, name, tip)
        if is_taken_on_remote:
            is_taken = is_taken_on_remote(name)
        else:
            is_taken = not named and _is_fetched_from_another(refs, work, name)
        if is_usable_here and not is_taken:
            return name, tip
    raise BadInput(
        f"The branch {usual} exists, and this run cannot add to it. Choose another name with --branch."
    )


def _numbered(name: str) -> Iterator[str]:
    yield name
    for number in itertools.count(2):
        yield f"{name}-{number}"


def _has_a_landing(repository: Repository, work: Work, branch: str, tip: str) -> bool:
    return any(
        _leads_to(repository, tip, landing.commit) for landing in work.landings if landing.branch == branch
    )


def _is_fetched_from_another(refs: Mapping[str, str], work: Work, name: str) -> bool:
    """Tells whether a remote had a branch of this name at the last fetch, which this run did not make."""
    if any(landing.branch == name for landing in work.landings):
        return False
    return any(ref.startswith("refs/remotes/") and ref.endswith(f"/{name}") for ref in refs)


def _refs(repository: Repository) -> Mapping[str, str]:
    listing = repository.git.line(
        "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes"
    )
    return dict(line.split() for line in listing.splitlines())
