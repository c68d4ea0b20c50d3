"""What `land` says of what it did, or of why it did nothing."""

from loopwatch.base.text import count, listed, safe
from loopwatch.core.model.landing import Landed, Landing, Merged, PushTarget, Whereabouts, WhyLeftOut
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.views.commit_messages import goal_line

_MOST_NAMES = 20
_LEFT_OUT: dict[WhyLeftOut, str] = {
    "outside": "Left out, as they changed outside the run's folder",
    "nested": "Left out, as they changed in a submodule or a nested repository",
    "large": "Left out, as they changed but are too large, or are build output that was no longer stored",
    "ignored": "Left out, as they changed but git ignores them",
    "personal": "Left out, as they are untracked files of yours (--include PATH takes one)",
    "uncommitted": "Left out are your own uncommitted edits to these (--include PATH takes them)",
}


def merge_message(run: Run, branch: str) -> str:
    return f"Merge {branch}\n\n{goal_line(run, 400)}\n\nFrom loopwatch run {run.id}.\n"


def merged_sentence(merged: Merged) -> str:
    if not merged.files:
        return f"{merged.branch} has this work already, so nothing changed."
    return f"Merged into {merged.branch}: {count(merged.files, 'file')} changed, now at {merged.commit[:7]}."


def conflict(run: Run, branch: str, paths: list[str], uncommitted: bool) -> str:
    names = safe(listed(paths, _MOST_NAMES))
    if uncommitted:
        return (
            f"Nothing was changed: the work conflicts with your uncommitted changes to {names}. "
            "Commit, stash or move those, then merge again."
        )
    by_hand = f"`loopwatch land {run.id}`, then `git merge {branch}`"
    if not run.settings.worktree:
        by_hand = f"`git stash -u`, {by_hand}"
    return (
        f"Nothing was changed: the work conflicts with your branch's commits in {names}. "
        f"To resolve that by hand, run {by_hand}."
    )


def push_question(branch: str, target: PushTarget) -> str:
    base = target.base or "the default branch"
    question = f"Push {branch} to {target.remote} ({target.url}), and open a pull request into {base}?"
    if target.unpushed:
        question += f" That also publishes {count(target.unpushed, 'commit')} of yours from before the run."
    return safe(question)


def where_landed(run: Run, landing: Landing | None) -> Whereabouts | None:
    """Gives None if the run's latest work is not landed, as after it was reopened."""
    verified = run.verified_laps
    latest = verified[-1].after if verified else None
    if run.status in ACCEPTED:
        latest = run.trees.final or latest
    if landing is None or landing.snapshot != latest:
        return None
    if landing.merged and landing.merged_snapshot == latest:
        return Whereabouts("merged", landing.merged.branch)
    if landing.pull_request is not None:
        return Whereabouts("pull_request", landing.pull_request)
    return Whereabouts("branch", landing.branch or "")


def landed_words(where: Whereabouts) -> str:
    """Says where the work went, as in "merged into main"."""
    if where.how == "merged":
        return f"merged into {where.place}"
    if where.how == "pull_request":
        number = where.place.rpartition("/")[2]
        return f"pull request #{number}" if number.isdecimal() else "pull request"
    return f"on branch {where.place}" if where.place else "on a branch"


def warnings(run: Run, landed: Landed) -> list[str]:
    """Lists every way in which the branch is not simply the agent's work, as it was measured."""
    left_out = [each.path for each in landed.left_out if each.why != "uncommitted"]
    # Edits made between laps stay on the branch: without them it would not be the tree that was measured.
    edited = [
        path
        for path in sorted(run.review.edited - {run.settings.state})
        if not any(f"/{each}".endswith(f"/{path}") for each in left_out)
    ]
    groups = [
        ("These may hold edits of yours from before the run", list(landed.entangled)),
        ("You edited these during the run, and that was verified too", edited),
    ]
    for why, heading in _LEFT_OUT.items():
        groups.append((heading, [each.path for each in landed.left_out if each.why == why]))
    lines = [f"{heading}: {_named(paths)}." for heading, paths in groups if paths]
    needed = [each for each in landed.left_out if each.needed_by and each.why != "uncommitted"]
    for each in needed[:_MOST_NAMES]:
        lines.append(f"Warning: the branch seems to need {each.path}, which {each.needed_by} names.")
    if landed.left_out:
        lines.append("The checks ran with what was left out, so they may fail on the branch. Run them there.")
    return [safe(line) for line in lines]


def _named(paths: list[str]) -> str:
    """A folder stands for its files where they are too many, so that a long list hides none of the rest."""
    if len(paths) > _MOST_NAMES:
        by_folder: dict[str, list[str]] = {}
        for path in paths:
            by_folder.setdefault(path.partition("/")[0], []).append(path)
        paths = []
        for folder, inside in by_folder.items():
            paths += [f"{folder}/ ({len(inside):,} files)"] if len(inside) > 3 else inside
    return listed(paths, 100)
