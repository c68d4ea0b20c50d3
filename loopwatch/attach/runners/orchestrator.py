"""ralph-orchestrator: the `ralph` program, with a lock, a scratchpad and a log of events in .ralph/."""

import re
from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners.runner import Ending, LoopFiles, LoopRunner, field, option, read


def _runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    return Path(words[0]).name == "ralph" and field(read(tree / ".ralph/loop.lock"), "pid") == str(pid)


def _layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    return LoopFiles(
        state=(".ralph/agent/scratchpad.md", ".agent/scratchpad.md"),
        prompt_file=(*option(words, "-P", "--prompt-file"), "PROMPT.md"),
        prompt=next(iter(option(words, "-p", "--prompt")), ""),
        promise=next(iter(option(words, "--completion-promise")), "LOOP_COMPLETE"),
    )


def _says_complete(ending: Ending) -> bool:
    events = ending.read(read(ending.tree / ".ralph/current-events").strip() or ".ralph/events.jsonl")
    last = next((line for line in reversed(events.split("\n")) if '"loop.terminate"' in line), "")
    return bool(re.search(r"## Reason\\ncompleted\b", last))


RUNNER = LoopRunner(
    "ralph-orchestrator",
    _layout,
    _runs_as,
    remains=".ralph/loop.lock",
    banner=r"\bITERATION (\d+) [|│]",
    says_complete=_says_complete,
    stop_file=".ralph/stop-requested",
)
