"""snarktank/ralph: a script with its prompt, prd.json and progress.txt beside it."""

from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners.runner import LoopFiles, LoopRunner, option


def _runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    return Path(words[0]).name == "ralph.sh" and (tree / words[0]).with_name("prd.json").exists()


def _layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    folders = [Path(words[0]).parent] if words else [Path("scripts/ralph"), Path()]
    prompts = (
        ("CLAUDE.md", "prompt.md") if "claude" in option(words, "--tool") else ("prompt.md", "CLAUDE.md")
    )

    def beside(*names: str) -> list[str]:
        return [str(folder / name) for folder in folders for name in names]

    return LoopFiles(beside("progress.txt"), beside("prd.json"), beside(*prompts))


RUNNER = LoopRunner(
    "snarktank/ralph",
    _layout,
    _runs_as,
    remains="scripts/ralph/prd.json",
    banner=r"^Ralph Iteration (\d+) of \d+",
    # It stops on the promise anywhere in a lap's output, even in "I will not say ...".
    says_complete=lambda ending: "Ralph completed all tasks" in ending.said or ending.promise in ending.said,
)
