"""What a project's files suggest for a loop, and the loopwatch.toml that says so."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopwatch.base.errors import BadInput
from loopwatch.config.linters import Project, linters, make_command
from loopwatch.plans.reading import read_plan

FIX_THE_TESTS = "Fix the failing tests."
PLACEHOLDER_CHECK = "./check.sh"

_PROMPTS = ("PROMPT.md", "prompt.md", "PROMPT_build.md", ".ralph/PROMPT.md", "scripts/ralph/prompt.md")
_STATES = ("STATE.md", "progress.txt", "PROGRESS.md", "progress.md", "scripts/ralph/progress.txt")
_PLANS = (
    *("prd.json", "scripts/ralph/prd.json", "fix_plan.md", "@fix_plan.md", ".ralph/fix_plan.md"),
    *("IMPLEMENTATION_PLAN.md", "PLAN.md", "plan.md"),
)


@dataclass(frozen=True)
class Draft:
    """Describes a loop that has not been written yet. An empty field is left out."""

    goal: str = ""
    prompt: str = ""
    state: str = ""
    plan: str = ""
    agent: str = ""
    command: str = ""
    done: str = ""
    checks: tuple[str, ...] = ()
    laps: str = ""
    cost: str = ""
    time: str = ""
    name: str = ""
    worktree: bool = False


def propose(project: Project, tests: Sequence[str], agents: Sequence[str], goal: str = "") -> Draft:
    """`tests` are the commands that run the project's tests, and that are installed."""

    def first(names: Sequence[str]) -> str:
        # On a file system that ignores case, "plan.md" can be read as "PLAN.md" too.
        there = (name for name in names if name.partition("/")[0] in project.names)
        return next((name for name in there if (project.read(name) or "").strip()), "")

    static_checks = linters(project)
    if all(command.startswith("make ") for command in tests) and project.runnable("make"):
        static_checks += filter(None, [make_command(project, "lint")])
    # A goal that was typed is another job than the one in a prompt or a plan that lies about.
    prompt = "" if goal else first(_PROMPTS)
    plan = "" if goal else first([name for name in _PLANS if _has_open_items(project, name)])
    fixing = not (goal or prompt or plan)
    return Draft(
        goal=FIX_THE_TESTS if fixing else goal,
        prompt=prompt,
        state=first(_STATES),
        plan=plan,
        agent=agents[0] if agents else "",
        # For any other goal, old tests that turn green would confirm work that nobody did.
        done=tests[0] if fixing and tests else "",
        checks=(*static_checks, *tests),
    )


def _has_open_items(project: Project, name: str) -> bool:
    try:
        return any(not item.ticked for item in read_plan(project.read(name) or "", name).items)
    except BadInput:
        return False
