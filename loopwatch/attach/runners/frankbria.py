"""frankbria/ralph-claude-code: ralph_loop.sh, with its files in .ralph/ or, in early versions, at the top."""

from pathlib import Path

from loopwatch.attach.runners.runner import Ending, LoopFiles, LoopRunner, field, option


def _says_complete(ending: Ending) -> bool:
    status = ending.read(".ralph/status.json") or ending.read("status.json")
    return field(status, "status") == "completed" or "Ralph has completed the project" in ending.said


_PLANS = (".ralph/fix_plan.md", ".ralph/@fix_plan.md", "@fix_plan.md")

RUNNER = LoopRunner(
    "ralph-claude-code",
    lambda tree, words: LoopFiles(
        state=_PLANS,
        plan=_PLANS,
        prompt_file=(*option(words, "-p", "--prompt"), ".ralph/PROMPT.md", "PROMPT.md"),
        log=(".ralph/logs/ralph.log", "logs/ralph.log", ".ralph/live.log"),
    ),
    lambda tree, pid, words: Path(words[0]).name == "ralph_loop.sh",
    remains=".ralph/status.json",
    banner=r"=== Starting Loop #(\d+) ===",
    says_complete=_says_complete,
)
