"""What `land` says of what it did, or of why it did nothing."""

from loopwatch.base.text import count, listed, safe, shell_word
from loopwatch.core.model.landing import (
    BuiltWork,
    CatchUp,
    Destination,
    Landing,
    LandingRefusal,
    Merged,
    PushTarget,
    TargetNews,
    Whereabouts,
    WhyLeftOut,
)
from loopwatch.core.rules import verdicts
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.views.event_lines import Line as Line

_MOST_NAMES = 20
_LEFT_OUT: dict[WhyLeftOut, str] = {
    "outside": "Left out, as they changed outside the run's folder (--include PATH takes one)",
    "nested": "Left out, as they changed in a submodule or a nested repository",
    "large": "Left out, as they changed but are too large, or are build output that was no longer stored",
    "ignored": "Left out, as they changed but git ignores them",
    "link": "Left out, as they are links into your folder",
    "personal": "Left out, as they are untracked files of yours (--include PATH takes one)",
    "uncommitted": "Left out are your own uncommitted edits to these (--include PATH takes them)",
}


VERBS: dict[Destination, str] = {"branch": "make the branch", "merged": "merge", "pull_request": "go on"}


def made_branch(built: BuiltWork, *, is_new: bool) -> Line:
    commits = count(built.commits, "commit")
    if is_new:
        made = f"Made the branch {built.branch}, with {commits}."
    elif built.commits:
        made = f"Added {commits} to the branch {built.branch}."
    else:
        return [(f"The branch {built.branch} has this work already, so nothing changed.", "good")]
    return [(made, "good"), " That changed none of your other branches, and no file."]


def merged(built: BuiltWork, result: Merged) -> list[Line]:
    if not built.commits:
        return [[(f"{result.branch} has this work already, so nothing changed.", "good")]]
    size = f"{count(result.files, 'file')} changed in {count(built.commits, 'commit')}"
    lines: list[Line] = [[(f"Merged into {result.branch}: {size}, now at {result.commit[:7]}.", "good")]]
    if result.still_edited:
        names = listed(result.still_edited, _MOST_NAMES)
        lines.append([(safe(f"Your own edits to these are still there, uncommitted: {names}."), "dim")])
    return lines


def question(built: BuiltWork, push: PushTarget | None) -> str:
    if push is None:
        return safe(f"Merge into {built.branch} all the same, unmeasured?")
    base = push.base or "the default branch"
    if push.base and push.base_remote != push.remote:
        base = f"{push.base_remote}/{push.base}"
    asked = f"Push {built.branch} to {push.remote} ({push.url}), and open a pull request into {base}?"
    if push.unpushed:
        asked += f" That also publishes {count(push.unpushed, 'commit')} of yours from before the run."
    return safe(f"{asked} It could not be measured." if built.unmeasured else asked)


def remarks(run: Run, built: BuiltWork, *, measures: bool) -> list[Line]:
    """Lists every way in which the commits are not simply the agent's work, as it was measured."""
    lines: list[Line] = []
    if built.passed:
        passed = listed([f"`{command}`" for command in built.passed])
        text = f"This is not the tree that the run measured, so the checks ran on it. Green: {passed}."
        lines.append([(safe(text), "good")])
    warnings = [f"The work cannot be measured on {built.target}. {why}" for why in built.unmeasured]
    warnings += [*built.remarks, *_about_commits(built), *_about_files(run, built)]
    verified = run.verified_laps
    owed = verdicts.owed_tests(verified[-1]) if verified else []
    if owed:
        warnings.append(f"Still owed, and not passing yet: {_named(owed)}.")
    if not measures and (built.left_out or built.reformatted):
        warnings.append(
            "So the branch is not the tree that was measured. --merge and --pr run the checks on it."
        )
    return lines + [[(safe(warning), "warn")] for warning in warnings]


def _about_commits(built: BuiltWork) -> list[str]:
    lines = []
    if built.reformatted:
        lines.append(f"A hook reformatted these, and that was taken in: {_named(list(built.reformatted))}.")
    if built.refused_by_hooks:
        lines.append(f"A hook refused {count(built.refused_by_hooks, 'commit')}, each folded into the next.")
    if built.folded_by_guard:
        lines.append(
            f"Folded into a later one: {count(built.folded_by_guard, 'commit')} with a secret, a conflict "
            "marker or lines of your own that a later lap took out."
        )
    if built.swept_up:
        lines.append(
            f"Warning: a commit made during the run has put uncommitted work of yours on {built.target}: "
            f"{_named(list(built.swept_up))}. If it is private, take it out before you push."
        )
    return lines


def _about_files(run: Run, built: BuiltWork) -> list[str]:

    groups = [
        ("The agent rewrote lines of yours from before the run in these", list(built.entangled)),
        ("You edited these during the run, and that was verified too", _edits_that_land(run, built)),
    ]
    for why, heading in _LEFT_OUT.items():
        groups.append((heading, [left.path for left in built.left_out if left.why == why]))
    lines = [f"{heading}: {_named(paths)}." for heading, paths in groups if paths]
    needed = [left for left in built.left_out if left.needed_by and left.why != "uncommitted"]
    for left in needed[:_MOST_NAMES]:
        lines.append(f"Warning: the branch seems to need {left.path}, which {left.needed_by} names.")
    return lines


def _edits_that_land(run: Run, built: BuiltWork) -> list[str]:
    """Edits made between laps stay in: without them it would not be the tree that was measured."""
    left_out = [left.path for left in built.left_out if left.why != "uncommitted"]
    edited = run.review.edited.difference(run.review.came_in, run.settings.notes)
    return [path for path in sorted(edited) if not any(f"/{left}".endswith(f"/{path}") for left in left_out)]


def refusal_for_a_shell(run: Run, refusal: LandingRefusal) -> str:
    sentences = [refusal.why, "Nothing was changed."]
    if refusal.onto:
        command = f"loopwatch retry {run.address} --onto {shell_word(refusal.onto)}"
        sentences.append(f"{what_catching_up_does(refusal, f'`{command}`')} Then land again.")
    if refusal.obstacle == "message":
        sentences.append("Give another with --message.")
    return safe(" ".join([*sentences, *other_ways_on(refusal)]))


def what_catching_up_does(refusal: LandingRefusal, it: str = "Catching up") -> str:
    if refusal.obstacle in ("hook", "guard"):
        return f"{it} gives the agent a lap on that."
    what = "the conflict" if refusal.obstacle == "conflict" else "the red check"
    return f"{it} brings {refusal.onto} into the run, and gives the agent a lap on {what}."


def other_ways_on(refusal: LandingRefusal) -> list[str]:
    match refusal.obstacle:
        case "uncommitted":
            return ["Commit, stash or move those, then merge again."]
        case "hook" | "message":
            return ["`loopwatch land --no-verify` skips the hooks."]
        case "red" if refusal.left_out:
            names = _named([left.path for left in refusal.left_out])
            return [
                safe(f"The run had these, and no commit does: {names}. `--include PATH` takes one of yours.")
            ]
        case "conflict" | "red" if not refusal.onto and refusal.to != "branch":
            return ["`loopwatch land` alone makes a branch, for you to mend and merge by hand."]
    return []


def caught_up(news: CatchUp) -> str:
    sentence = f"Brought in {news.branch}, at {news.commit[:7]}: {count(len(news.paths), 'file')} changed."
    if news.conflicts:
        return safe(f"{sentence} The agent gets a lap on the conflicts in {listed(news.conflicts)}.")
    return safe(f"{sentence} The agent gets a lap{'' if news.needs_lap else ' if a check is red'}.")


def target_moved(news: TargetNews) -> str:
    return safe(f"{news.branch} has moved by {count(news.commits, 'commit')}")


def latest_work(run: Run) -> str | None:
    """Returns the snapshot that `land` would take."""
    verified = run.verified_laps
    latest = verified[-1].after if verified else None
    if run.status in ACCEPTED and run.trees.final:
        return run.trees.final
    return latest


def where_landed(run: Run, landing: Landing | None, *, is_on_its_branch: bool = False) -> Whereabouts | None:
    """Gives None if the run's latest work is not landed, as after it was reopened."""
    latest = latest_work(run)
    if landing and landing.merged and landing.merged_snapshot == latest:
        return Whereabouts("merged", landing.merged.branch)
    if is_on_its_branch:
        return Whereabouts("merged", run.created.origin.branch)
    if landing is None or landing.snapshot != latest:
        return None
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
