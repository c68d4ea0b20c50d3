"""Which laps become which commits, what their messages say, and what `land` says of the branch."""

from loopwatch.base.text import count, listed, one_line, safe
from loopwatch.core import explain
from loopwatch.core.model.landing import Landed, Landing, Merged, PushTarget, Whereabouts, WhyLeftOut
from loopwatch.core.state.run import ACCEPTED, Lap, Run
from loopwatch.views import lap_text, run_text

_MOST_NAMES = 20
_LEFT_OUT: dict[WhyLeftOut, str] = {
    "outside": "Left out, as they changed outside the run's folder",
    "nested": "Left out, as they changed in a submodule or a nested repository",
    "large": "Left out, as they changed but are too large, or are build output that was no longer stored",
    "ignored": "Left out, as they changed but git ignores them",
    "personal": "Left out, as they are untracked files of yours (--include PATH takes one)",
    "uncommitted": "Left out are your own uncommitted edits to these (--include PATH takes them)",
}


def commits_of(run: Run) -> list[list[Lap]]:
    """Groups the verified laps: one group a story, or with no plan one a lap."""
    groups: list[list[Lap]] = []
    for lap in run.verified_laps:
        if lap.recheck and run.status in ACCEPTED:
            continue  # If it was the accepted tree, that is the last commit anyway.
        unfinished = groups and lap.item and groups[-1][-1].item == lap.item and not groups[-1][-1].credited
        if unfinished:
            groups[-1].append(lap)
        else:
            groups.append([lap])
    return groups


def commit_message(run: Run, laps: list[Lap]) -> str:
    lap = laps[-1]
    stories = [run.plan[name].item for name in lap.credited if name in run.plan]
    titles = [
        item.title if item.id in item.title or len(item.id) > 40 else f"{item.id}: {item.title}"
        for item in stories
    ]
    if titles:
        subject = titles[0] + (f" (and {len(titles) - 1} more)" if len(titles) > 1 else "")
    elif lap.item:
        subject = f"Part of {lap.item}"
    else:
        subject = f"{goal_line(run, 56)} (lap {lap.number})"
    numbers = ", ".join(str(each.number) for each in laps)
    lines = [f"Verified by loopwatch in run {run.id}, {'laps' if len(laps) > 1 else 'lap'} {numbers}."]
    lines += [f"- {title}" for title in titles[1:]] + _evidence(lap)
    return "\n".join([one_line(subject, 72), "", *(one_line(line, 400) for line in lines)]) + "\n"


def closing_message(run: Run) -> str:
    """Returns the commit message for accepted work that no verified lap holds."""
    lines = [f"Run {run.id}: {run_text.headline(run, run.updated_at)}"]
    if run.status == "approved":
        lines.append(f"The gate had said: {run.escalations[-1].why}")
    lines += _evidence(run.laps[-1]) if run.laps else []
    return "\n".join([goal_line(run, 72), "", *(one_line(line, 400) for line in lines)]) + "\n"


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


def goal_line(run: Run, width: int) -> str:
    lines = (line.strip("# \t") for line in run.settings.goal.split("\n"))
    return one_line(next(filter(None, lines), run.name), width)


def _evidence(lap: Lap) -> list[str]:
    green = [check for check in (*lap.checks, *lap.item_checks.values()) if check.green]
    lines = [f"- `{check.command}`: {explain.check_result(check)}" for check in green]
    oracle = lap.confirmation.oracle if lap.confirmation else None
    if oracle and oracle.passed:  # A refusal stays out of a history that the agent may yet read.
        lines.append("- The oracle agrees")
    return lines + ([f"- {tests}"] if (tests := lap_text.evidence(lap)) else [])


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
