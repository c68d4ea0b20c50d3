"""Which laps become which commits, and what their messages say."""

import re
import textwrap

from loopwatch.base.text import one_line
from loopwatch.core import explain
from loopwatch.core.rules import accounts, comments
from loopwatch.core.rules.accounts import LONGEST_SUBJECT, Account
from loopwatch.core.state.run import ACCEPTED, Lap, Run
from loopwatch.views import lap_text, run_text

_LONGEST_LINE = 100
_LOOSE_END = re.compile(r"(?:,| (?:a|an|and|as|at|by|for|from|in|of|on|or|that|the|to|with))+$")


def commits_of(run: Run) -> list[list[Lap]]:
    """Groups the verified laps: one group a story, or with no plan one a lap."""
    groups: list[list[Lap]] = []
    for lap in run.verified_laps:
        if lap.recheck and run.status in ACCEPTED:
            continue  # If it was the accepted tree, that is the last commit anyway.
        if groups and _goes_on_with(groups[-1], lap):
            groups[-1].append(lap)
        else:
            groups.append([lap])
    return groups


def _goes_on_with(group: list[Lap], lap: Lap) -> bool:
    """Tells whether a lap mends a group's item, or works on it while it is unfinished."""
    if lap.mends and lap.mends == group[0].item:
        return True
    return bool(lap.item) and lap.item == group[-1].item and not group[-1].credited


def commit_message(run: Run, laps: list[Lap]) -> str:
    titles = _titles_of_items(run, laps)
    told = accounts.of_laps(run, _with_unverified_work(run, laps))
    on_findings = {lap.number for lap in laps[1:] if lap.mends}
    own_subjects = [account.subject for account in told if account.subject and account.lap not in on_findings]
    subject = own_subjects[-1] if own_subjects else _plain_subject(run, laps[-1], titles)
    numbers = ", ".join(str(lap.number) for lap in laps)
    lines = [f"Verified by loopwatch in run {run.id}, {'laps' if len(laps) > 1 else 'lap'} {numbers}."]
    lines += [f"- Item: {title}" for title in titles if title != subject]
    lines += _comments(run, laps)
    lines += _evidence(laps[-1])
    return _message(subject, told, lines)


def _titles_of_items(run: Run, laps: list[Lap]) -> list[str]:
    titles = []
    for lap in laps:
        for name in lap.credited:
            if name in run.plan:
                item = run.plan[name].item
                id_adds_nothing = item.id in item.title or len(item.id) > 40
                titles.append(item.title if id_adds_nothing else f"{item.id}: {item.title}")
    return titles


def _plain_subject(run: Run, lap: Lap, titles: list[str]) -> str:
    """Stands in where the agent wrote no subject."""
    if titles:
        others = f" (and {len(titles) - 1} more)" if len(titles) > 1 else ""
        return _shortened(titles[0], LONGEST_SUBJECT - len(others)) + others
    if lap.item:
        return _shortened(f"Part of {lap.item}", LONGEST_SUBJECT)
    return f"{_shortened(goal_line(run, 400), 56)} (lap {lap.number})"


def _comments(run: Run, laps: list[Lap]) -> list[str]:
    """An account answers comments by their ids, which mean nothing in a history without their words."""
    lines = []
    for comment in run.comments:
        if any(lap in laps for lap in comments.laps_since(run, comment)[:1]):
            whose = "the reviewing model" if comment.source == "reviewer" else "a person"
            lines.append(f"- {comment.id}, from {whose}: {one_line(comment.text, 300)}")
    return lines


def _with_unverified_work(run: Run, laps: list[Lap]) -> list[Lap]:
    """Adds the failed laps that these built on, since the commit holds their work too."""
    found = []
    for lap in laps:
        found.append(lap)
        earlier = lap.parent
        while earlier and earlier.verdict not in ("verified", "planned") and not earlier.no_change:
            if earlier.work and not earlier.undone:
                found.append(earlier)
            earlier = earlier.parent
    return sorted(found, key=lambda lap: lap.attempt)


def closing_message(run: Run) -> str:
    """Returns the commit message for accepted work that no verified lap holds."""
    lines = [f"Run {run.id}: {run_text.headline(run, run.updated_at)}"]
    if run.status == "approved" and not run_text.approved_after_review(run):
        lines.append(f"The gate had said: {run.escalations[-1].why}")
    if run.last:
        lines += _evidence(run.last)
    told = accounts.of_laps(run, _work_since_the_last_verified(run))
    own_subjects = [account.subject for account in told if account.subject]
    subject = own_subjects[-1] if own_subjects else _shortened(goal_line(run, 400), LONGEST_SUBJECT)
    return _message(subject, told, lines)


def _work_since_the_last_verified(run: Run) -> list[Lap]:
    last_verified = max((lap.attempt for lap in run.verified_laps if not lap.recheck), default=0)
    return [lap for lap in run.laps[last_verified:] if lap.work and not lap.undone]


def _message(subject: str, told: list[Account], measured: list[str]) -> str:
    """The agent's word comes first, and is kept apart from what was measured."""
    paragraphs = [account.body if account.subject == subject else account.text for account in told]
    paragraphs += [f"Heads-up: {text}" for account in told for text in account.heads_ups]
    paragraphs = list(filter(None, paragraphs))
    lines = [one_line(line, 2000) for line in measured]
    if paragraphs:
        lines.insert(0, "The words above are the agent's.")
    body = "\n\n".join([*paragraphs, "\n".join(lines)])
    return "\n".join([subject, "", *map(_wrapped, body.split("\n"))]) + "\n"


def _wrapped(line: str) -> str:
    """Hooks that lint messages refuse long lines. Git would take one that starts with # for a comment."""
    line = re.sub(r"^#+ ", "", line)
    if len(line) <= _LONGEST_LINE or line.startswith(("    ", "\t")):
        return line
    hang = "  " if line.startswith(("- ", "* ")) else ""
    return textwrap.fill(line, 72, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False)


def _shortened(title: str, width: int) -> str:
    """Ends a long title at a clause, or else at a word. The commit's body has all of it."""
    title = one_line(title, 400)
    if len(title) <= width:
        return title
    clause = re.match(rf"(.{{{width // 3},{width}}}?)(?:[.:;] | [(—–-])", title)
    return clause[1] if clause else _LOOSE_END.sub("", textwrap.wrap(title, width)[0])


def goal_line(run: Run, width: int) -> str:
    lines = (line.strip("# \t") for line in run.settings.goal.split("\n"))
    return one_line(next(filter(None, lines), run.name), width)


def _evidence(lap: Lap) -> list[str]:
    green = [check for check in (*lap.checks, *lap.item_checks.values()) if check.green]
    lines = [f"- `{check.command}`: {explain.check_result(check)}" for check in green]
    oracle = lap.oracle
    if oracle and oracle.passed:  # A refusal stays out of a history that the agent may yet read.
        lines.append("- The oracle agrees")
    if tests := lap_text.evidence(lap):
        lines.append(f"- {tests}")
    return lines
