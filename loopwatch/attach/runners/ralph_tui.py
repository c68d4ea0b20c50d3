"""ralph-tui: one task of its tracker a lap, with its files in .ralph-tui/."""

import re
from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners.runner import Ending, LoopFiles, LoopRunner, field, option, read


def _runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    """Its lock may have come with a clone, so it counts only beside a process of the right name."""
    named = Path(words[0]).name == "ralph-tui" or "/ralph-tui/" in words[0]
    return named and field(read(tree / ".ralph-tui/ralph.lock"), "pid") == str(pid)


def _layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    recorded = field(read(tree / ".ralph-tui/session-meta.json"), "prdPath")
    return LoopFiles([".ralph-tui/progress.md"], [*option(words, "--prd"), *filter(None, [recorded])])


def _has_finished(ending: Ending) -> bool:
    """Its screen stays open after the last task, and until that is closed its status says "running"."""
    session = ending.read(".ralph-tui/session.json")
    total = field(session, "totalTasks")
    return total not in (None, "0") and field(session, "tasksCompleted") == total


def _says_complete(ending: Ending) -> bool:
    status = field(ending.read(".ralph-tui/session-meta.json"), "status")
    return (
        status == "completed" or _has_finished(ending) or bool(re.search(r"Status:\s+COMPLETED", ending.said))
    )


RUNNER = LoopRunner(
    "ralph-tui",
    _layout,
    _runs_as,
    remains=".ralph-tui/ralph.lock",
    banner=r"Iteration (\d+)/\S+: Working on",
    says_complete=_says_complete,
    has_finished=_has_finished,
    promise_ends_it=False,
)
