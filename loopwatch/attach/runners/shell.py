"""A plain shell loop. It keeps nothing on disk, so its files are those that its script and prompt name."""

import re
from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners.runner import LoopFiles, LoopRunner, read

_LOOP = re.compile(r"^[^#\n]*?(?<![\w-])(?:while|until|for)[\s(]", re.M)
_FED = re.compile(r"""(?:\bcat\s+|<\s*|--message-file[= ]|@)["']?([\w./-]+\.(?:md|txt))""")
_PROMISE = re.compile(r"<promise>[^<\n]{1,80}</promise>")
_STATES = ("STATE.md", "progress.txt", "progress.md", "PROGRESS.md", "NOTES.md")
_PLANS = ("prd.json", "fix_plan.md", "@fix_plan.md", "IMPLEMENTATION_PLAN.md", "PLAN.md", "TODO.md")


def script_of(folder: Path, words: Sequence[str]) -> str:
    if not words:
        return ""
    return " ".join(words[1:2]) if words[0] == "-c" else read(folder / words[0])


def has_a_loop(script: str) -> bool:
    return bool(_LOOP.search(script))


def files_named_in(instructions: str) -> tuple[list[str], list[str]]:
    """Returns the state files and plans that instructions name.

    A plan that nobody is told to follow must not stand in the way of the goal.
    """
    plans = [name for name in _PLANS if name in instructions]
    return [*(name for name in _STATES if name in instructions), *plans, *_STATES], plans


def _layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    script = script_of(tree, words)
    fed = [name for name in _FED.findall(script) if Path(name).name not in (*_STATES, *_PLANS)]
    prompts = [*fed, "PROMPT.md", "prompt.md"]
    told = script + next(filter(None, (read(tree / name) for name in prompts)), "")
    promise = _PROMISE.search(told)
    return LoopFiles(*files_named_in(told), prompts, promise=promise[0] if promise else None)


RUNNER = LoopRunner("a shell loop", _layout)
