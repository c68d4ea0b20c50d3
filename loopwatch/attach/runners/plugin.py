"""Claude Code's ralph-loop plugin: a Stop hook inside a person's session, which counts laps in one file."""

import re
from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners.runner import LoopFiles, LoopRunner, read
from loopwatch.attach.runners.shell import files_named_in

FILE = ".claude/ralph-loop.local.md"


def front_matter(tree: Path) -> dict[str, str]:
    """Reads the state file's fields, with the prompt as "prompt".

    It is empty while the file is absent or half written.
    """
    parts = re.split(r"^---$", read(tree / FILE), maxsplit=2, flags=re.M)
    if len(parts) < 3:
        return {}
    values = {key: value.strip().strip('"') for key, value in re.findall(r"^(\w+):(.*)", parts[1], re.M)}
    return values | {"prompt": parts[2].strip()}


def _layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    values = front_matter(tree)
    prompt = values.get("prompt", "")
    promise = values.get("completion_promise", "")
    return LoopFiles(
        *files_named_in(prompt),
        prompt=prompt,
        promise=None if promise in ("", "null") else f"<promise>{promise}</promise>",
    )


RUNNER = LoopRunner(
    "the ralph-loop plugin", _layout, remains=FILE, says_complete=lambda ending: ending.promise in ending.said
)
