"""Which laps become which commits, and what their messages say."""

from loopwatch.base.text import one_line
from loopwatch.core import explain
from loopwatch.core.state.run import ACCEPTED, Lap, Run
from loopwatch.views import lap_text, run_text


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
