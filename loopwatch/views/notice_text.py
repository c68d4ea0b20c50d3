"""What happened to a person's files and repository, beside the work: notices and rollbacks."""

from typing import Any

from loopwatch.base.text import count, listed, one_line, safe
from loopwatch.core.model.notices import Caveat, Notice
from loopwatch.core.rules import denials
from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import ACCEPTED, Run

_MOST_ROLLBACKS = 20
_MOST_DENIALS = 10


def current(run: Run) -> list[Notice]:
    """Work in an ignored folder matters only for as long as it is all that the laps do."""
    stuck_on = run.last.number if run.last and run.status not in ACCEPTED else None
    notices = [notice for notice in run.notices if notice.kind != "ignored_work" or notice.lap == stuck_on]
    caveats = run.baseline.caveats if run.baseline else ()
    for caveat in caveats:
        if caveat.kind == "blind_to_worktree":
            notices.append(Notice("blind", 0, blind_to_worktree(caveat), caveat.advice))
    for denial in reversed(denials.standing(run)[:_MOST_DENIALS]):
        advice = "Nothing there was changed."
        if folder := denial.write.folder:
            advice = f"If laps need that, add {folder} to `writable` in loopwatch.toml."
        notices.append(Notice("denied_write", denial.lap, denial.sentence, advice))
    return notices


def blind_to_worktree(caveat: Caveat) -> str:
    return f"`{one_line(caveat.command or '', 80)}` is blind to the worktree: {caveat.error}."


def taken_back(rollback: Rollback, most: int = 10) -> str:
    """Names what a rollback took back, as in "2 files: a.py, b.py"."""
    if not rollback.files:
        return "no file" if rollback.files == 0 else "its changes"
    names = ", ".join(rollback.paths[:most])
    if rollback.files > most:
        names += f" and {rollback.files - most:,} more"
    return safe(f"{count(rollback.files, 'file')}: {names}")


def rollback_line(run: Run, rollback: Rollback, most: int = 10) -> str:
    what = f"The rollback after lap {rollback.lap} took back {taken_back(rollback, most)}."
    if rollback.undone:
        return f"{what} It was undone."
    return f"{what} `loopwatch rewind {run.address} --undo --lap {rollback.lap}` brings that back."


def rollback_lines(run: Run) -> tuple[str, ...]:
    rollbacks = [rollback for rollback in run.trees.rollbacks if rollback.files != 0]
    lines = [rollback_line(run, rollback, 30) for rollback in rollbacks[-_MOST_ROLLBACKS:]]
    if earlier := len(rollbacks) - len(lines):
        lines.insert(0, f"{count(earlier, 'earlier rollback')} left out here: the JSON has them all.")
    return tuple(lines)


def commit_failures(run: Run) -> tuple[str, ...]:
    """Says which laps `commit` failed for, once for each cause, and whether a later commit made up for it."""
    laps_by_cause: dict[str, list[str]] = {}
    for lap in run.laps:
        if lap.commit_error:
            laps_by_cause.setdefault(lap.commit_error, []).append(str(lap.number))
    if not laps_by_cause:
        return ()
    lines = [
        safe(f"The commit failed after {'laps' if len(laps) > 1 else 'lap'} {listed(laps, 8)}: {cause}")
        for cause, laps in laps_by_cause.items()
    ]
    if next(lap for lap in reversed(run.laps) if lap.committed).commit_error:
        return (
            *lines,
            f"That work is safe, and not committed. `loopwatch land {run.address} --merge` commits it.",
        )
    return (*lines, "A later commit holds that work.")


def status_rows(run: Run) -> list[tuple[str, str]]:
    rows = [("Note", f"{notice.text} {notice.advice}") for notice in current(run)[-5:]]
    if failures := commit_failures(run):
        rows.append(("Commits", " ".join(failures[-2:])))
    for rollback in run.trees.rollbacks[-1:]:
        if rollback.attempt == len(run.laps) and rollback.files and not rollback.undone:
            rows.append(
                ("Rolled back", f"{taken_back(rollback)}; `loopwatch rewind --undo` brings that back")
            )
    return rows


def as_json(run: Run) -> dict[str, Any]:
    return {
        "notices": [
            {"kind": notice.kind, "lap": notice.lap, "text": notice.text, "advice": notice.advice}
            for notice in current(run)
        ],
        "rollbacks": [
            {"lap": rollback.lap, "files": rollback.files, "paths": rollback.paths, "undone": rollback.undone}
            for rollback in run.trees.rollbacks
        ],
    }
