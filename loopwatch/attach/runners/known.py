"""The loop runners that loopwatch knows by name. A shell loop and the plugin have files of their own."""

import re
from collections.abc import Sequence
from pathlib import Path

from loopwatch.attach.runners import plugin, shell
from loopwatch.attach.runners.runner import Ending, LoopFiles, LoopRunner, field, option, read

# snarktank/ralph: a script with its prompt, prd.json and progress.txt beside it.


def _snarktank_runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    return Path(words[0]).name == "ralph.sh" and (tree / words[0]).with_name("prd.json").exists()


def _snarktank_layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    folders = [Path(words[0]).parent] if words else [Path("scripts/ralph"), Path()]
    prompts = (
        ("CLAUDE.md", "prompt.md") if "claude" in option(words, "--tool") else ("prompt.md", "CLAUDE.md")
    )

    def beside(*names: str) -> list[str]:
        return [str(folder / name) for folder in folders for name in names]

    return LoopFiles(beside("progress.txt"), beside("prd.json"), beside(*prompts))


SNARKTANK = LoopRunner(
    "snarktank/ralph",
    _snarktank_layout,
    _snarktank_runs_as,
    remains="scripts/ralph/prd.json",
    banner=r"^Ralph Iteration (\d+) of \d+",
    # It stops on the promise anywhere in a lap's output, even in "I will not say ...".
    says_complete=lambda ending: "Ralph completed all tasks" in ending.said or ending.promise in ending.said,
)


# frankbria/ralph-claude-code: ralph_loop.sh, with its files in .ralph/ or, in early versions, at the top.


def _frankbria_says_complete(ending: Ending) -> bool:
    status = ending.read(".ralph/status.json") or ending.read("status.json")
    return field(status, "status") == "completed" or "Ralph has completed the project" in ending.said


_FRANKBRIA_PLANS = (".ralph/fix_plan.md", ".ralph/@fix_plan.md", "@fix_plan.md")

FRANKBRIA = LoopRunner(
    "ralph-claude-code",
    lambda tree, words: LoopFiles(
        state=_FRANKBRIA_PLANS,
        plan=_FRANKBRIA_PLANS,
        prompt_file=(*option(words, "-p", "--prompt"), ".ralph/PROMPT.md", "PROMPT.md"),
        log=(".ralph/logs/ralph.log", "logs/ralph.log", ".ralph/live.log"),
    ),
    lambda tree, pid, words: Path(words[0]).name == "ralph_loop.sh",
    remains=".ralph/status.json",
    banner=r"=== Starting Loop #(\d+) ===",
    says_complete=_frankbria_says_complete,
)


# ralph-tui: one task of its tracker a lap, with its files in .ralph-tui/.


def _ralph_tui_runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    """Its lock may have come with a clone, so it counts only beside a process of the right name."""
    named = Path(words[0]).name == "ralph-tui" or "/ralph-tui/" in words[0]
    return named and field(read(tree / ".ralph-tui/ralph.lock"), "pid") == str(pid)


def _ralph_tui_layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    recorded = field(read(tree / ".ralph-tui/session-meta.json"), "prdPath")
    return LoopFiles([".ralph-tui/progress.md"], [*option(words, "--prd"), *filter(None, [recorded])])


def _ralph_tui_has_finished(ending: Ending) -> bool:
    """Its screen stays open after the last task, and until that is closed its status says "running"."""
    session = ending.read(".ralph-tui/session.json")
    total = field(session, "totalTasks")
    return total not in (None, "0") and field(session, "tasksCompleted") == total


def _ralph_tui_says_complete(ending: Ending) -> bool:
    status = field(ending.read(".ralph-tui/session-meta.json"), "status")
    return (
        status == "completed"
        or _ralph_tui_has_finished(ending)
        or bool(re.search(r"Status:\s+COMPLETED", ending.said))
    )


RALPH_TUI = LoopRunner(
    "ralph-tui",
    _ralph_tui_layout,
    _ralph_tui_runs_as,
    remains=".ralph-tui/ralph.lock",
    banner=r"Iteration (\d+)/\S+: Working on",
    says_complete=_ralph_tui_says_complete,
    has_finished=_ralph_tui_has_finished,
    promise_ends_it=False,
)


# ralph-orchestrator: the `ralph` program, with a lock, a scratchpad and a log of events in .ralph/.


def _orchestrator_runs_as(tree: Path, pid: int, words: Sequence[str]) -> bool:
    return Path(words[0]).name == "ralph" and field(read(tree / ".ralph/loop.lock"), "pid") == str(pid)


def _orchestrator_layout(tree: Path, words: Sequence[str]) -> LoopFiles:
    return LoopFiles(
        state=(".ralph/agent/scratchpad.md", ".agent/scratchpad.md"),
        prompt_file=(*option(words, "-P", "--prompt-file"), "PROMPT.md"),
        prompt=next(iter(option(words, "-p", "--prompt")), ""),
        promise=next(iter(option(words, "--completion-promise")), "LOOP_COMPLETE"),
    )


def _orchestrator_says_complete(ending: Ending) -> bool:
    events = ending.read(read(ending.tree / ".ralph/current-events").strip() or ".ralph/events.jsonl")
    last = next((line for line in reversed(events.split("\n")) if '"loop.terminate"' in line), "")
    return bool(re.search(r"## Reason\\ncompleted\b", last))


ORCHESTRATOR = LoopRunner(
    "ralph-orchestrator",
    _orchestrator_layout,
    _orchestrator_runs_as,
    remains=".ralph/loop.lock",
    banner=r"\bITERATION (\d+) [|│]",
    says_complete=_orchestrator_says_complete,
    stop_file=".ralph/stop-requested",
)

RUNNERS: dict[str, LoopRunner] = {
    runner.name: runner
    for runner in (SNARKTANK, FRANKBRIA, RALPH_TUI, ORCHESTRATOR, plugin.RUNNER, shell.RUNNER)
}
