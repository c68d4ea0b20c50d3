"""Proposes a loopwatch.toml from a project's files: its tests, its installed linters and its Make targets."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import AGENT_NAMES
from loopwatch.plans.reading import read_plan

_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini")
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
# A check that rewrites files would make work out of nothing, and one that watches would never end.
_UNFIT_FLAG = re.compile(r"--(fix|write|apply|watch)\b|\s-w(\s*$|\s+[-.&])")
_CHECKING = r"(lint|check|type-?check|types?|tsc)"
_CHECKING_SCRIPT = re.compile(
    rf"{_CHECKING}([:_-]({_CHECKING}|ts|js|css|eslint|format))?|(test|format)[:_-]{_CHECKING}"
)
_CALLED_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun)(?: run)? ([\w:-]+)")


@dataclass(frozen=True)
class Project:
    names: Collection[str]  # What is in its top folder.
    read: Callable[[str], str | None]  # None where there is no such file.
    runnable: Callable[[str], bool]  # A program on PATH, or a path in the project.


def linters(project: Project) -> list[str]:
    found = [*_python(project), *_node(project)]
    if "go.mod" in project.names and project.runnable("go"):
        found.append("go vet ./...")
    return found


def make_command(project: Project, *wanted: str) -> str | None:
    """Gives the command for the first of these targets that the project's Makefile has."""
    rules = "\n".join(project.read(name) or "" for name in ("GNUmakefile", "Makefile", "makefile"))
    targets = {word for head in re.findall(r"(?m)^([\w. -]+):(?!:?=)", rules) for word in head.split()}
    return next((f"make {name}" for name in wanted if name in targets), None)


def _python(project: Project) -> list[str]:
    settings = "\n".join(project.read(name) or "" for name in _PYTHON_SETTINGS)
    found = []
    uses_ruff = "[tool.ruff" in settings or "ruff.toml" in project.names or ".ruff.toml" in project.names
    if uses_ruff and (ruff := _python_program(project, "ruff")):
        found.append(f"{ruff} check .")
    if ("[tool.mypy]" in settings or "[mypy]" in settings) and (mypy := _python_program(project, "mypy")):
        names_its_files = re.search(r"(?m)^(files|packages)\s*=", settings)
        found.append(mypy if names_its_files else f"{mypy} .")
    return found


def _python_program(project: Project, name: str) -> str | None:
    for lock, manager in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if f'name = "{name}"' in (project.read(lock) or "") and project.runnable(manager):
            return f"{manager} run {name}"
    for environment in (".venv", "venv"):
        if project.runnable(f"{environment}/bin/{name}"):
            return f"{environment}/bin/{name}"
        # A mypy from elsewhere would not see the packages in the project's environment.
        if name == "mypy" and project.runnable(f"{environment}/bin/python"):
            return None
    return name if project.runnable(name) else None


def _node(project: Project) -> list[str]:
    scripts = _scripts(project)
    if not scripts:
        return []
    manager = next((name for lock, name in _NODE_LOCKS.items() if lock in project.names), "npm")
    if not project.runnable(manager):
        return []
    fit = [name for name in scripts if _is_fit_for_a_check(project, name, scripts)]
    run_by_another: set[str] = set()
    for name in fit:
        run_by_another |= _with_those_it_calls(name, scripts) - {name}
    return [f"{manager} run {name}" for name in fit if name not in run_by_another]


def _scripts(project: Project) -> dict[str, str]:
    try:
        scripts = dict(json.loads(project.read("package.json") or "")["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return {name: str(script) for name, script in scripts.items()}


def _is_fit_for_a_check(project: Project, name: str, scripts: dict[str, str]) -> bool:
    if not _CHECKING_SCRIPT.fullmatch(name):
        return False
    program = next((word for word in scripts[name].split() if "=" not in word), "")
    if not program:
        return False
    if any(_UNFIT_FLAG.search(scripts[called]) for called in _with_those_it_calls(name, scripts)):
        return False
    return project.runnable(f"node_modules/.bin/{program}") or project.runnable(program)


def _with_those_it_calls(name: str, scripts: dict[str, str]) -> set[str]:
    found = {name}
    pending = [name]
    while pending:
        for called in _CALLED_SCRIPT.findall(scripts[pending.pop()]):
            if called in scripts and called not in found:
                found.add(called)
                pending.append(called)
    return found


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
    model: str = ""
    until: str = ""
    workers: str = ""
    reviewer: str = ""
    draft: bool = False  # The agent drafts the plan first.

    @property
    def of_the_project(self) -> "Draft":
        """Leaves out what belongs to one night: the goal, what shows that it is met, and the run's name."""
        return replace(self, goal="", done="", name="", draft=False, plan="" if self.draft else self.plan)


def propose(
    project: Project,
    tests: Sequence[str],
    static_checks: Sequence[str],
    agents: Sequence[str],
    goal: str = "",
) -> Draft:
    """`tests` and `static_checks` are the commands that check the project, and that are installed."""
    draft = Draft(
        goal=goal,
        state=_first_with_text(project, _STATES),
        agent=agents[0] if agents else "",
        checks=(*static_checks, *tests),
    )
    if goal:  # It is another job than the one in a prompt or a plan that lies about.
        return draft
    prompt = _first_with_text(project, _PROMPTS)
    plan = _first_with_text(project, [name for name in _PLANS if _has_open_items(project, name)])
    if prompt or plan:
        return replace(draft, prompt=prompt, plan=plan)
    # For any other goal, old tests that turn green would confirm work that nobody did.
    return replace(draft, goal=FIX_THE_TESTS, done=tests[0] if tests else "")


def _first_with_text(project: Project, names: Sequence[str]) -> str:
    for name in names:
        # On a file system that ignores case, "plan.md" can be read as "PLAN.md" too.
        is_spelled_so = name.partition("/")[0] in project.names
        if is_spelled_so and (project.read(name) or "").strip():
            return name
    return ""


def _has_open_items(project: Project, name: str) -> bool:
    try:
        return any(not item.ticked for item in read_plan(project.read(name) or "", name).items)
    except BadInput:
        return False


# A draft as a short, commented loopwatch.toml.

_COMMENT_COLUMN = 38


def settings_text(draft: Draft, *, placeholder: bool = True) -> str:
    """Writes a settings file that always loads.

    A line that the draft has no value for is written as a comment, to show the way.
    """
    checks = draft.checks
    if placeholder and not (checks or draft.done):
        checks = (PLACEHOLDER_CHECK,)
    has_work = draft.goal or draft.prompt or draft.plan
    command = "loopwatch run" if has_work else 'loopwatch run "your goal"'
    lines = [
        f"# Start this loop with `{command}`. Flags override the file.",
        *_top_lines(draft),
        "\n[agent]",
        *_agent_lines(draft),
        "\n[gate]",
        *_gate_lines(draft, checks),
        "\n[budget]",
        *_budget_lines(draft),
    ]
    return "\n".join(lines) + "\n"


def _top_lines(draft: Draft) -> Iterator[str]:
    if draft.prompt:
        yield _line("prompt", draft.prompt, "", "sent word for word on every lap")
    else:
        yield _line("goal", draft.goal, "Add CSV export.", 'or: prompt = "PROMPT.md"')
    yield _line("state", draft.state, "STATE.md", "the agent's notes, carried from lap to lap")
    yield _line("plan", draft.plan, "PLAN.md", "checkboxes or a prd.json: one item a lap")
    yield from _if_given(draft)
    yield _line("notify", "", "ntfy://my-topic", "an Apprise URL, or a command that reads JSON")


def _agent_lines(draft: Draft) -> Iterator[str]:
    default_name = "" if draft.command else AGENT_NAMES[0]
    yield _line("name", draft.agent or default_name, AGENT_NAMES[0], ", ".join(AGENT_NAMES))
    yield _line("command", draft.command, "./agent.sh", "in place of name: any program; prompt on stdin")
    if draft.model:
        yield _line("model", draft.model, "", "by default, the agent's own")


def _gate_lines(draft: Draft, checks: tuple[str, ...]) -> Iterator[str]:
    yield _line("done", draft.done, "./acceptance.sh", "fails now, and passes when the goal is met")
    note = "must pass after every lap" if draft.checks or draft.done else "none was found: put yours here"
    yield _line("checks", checks, ("make test",), note)
    yield _line("protect", (), ("migrations/",), "the agent may not change these")


def _budget_lines(draft: Draft) -> Iterator[str]:
    yield _line("laps", _number(draft.laps), 20, 'these are the defaults; "none" lifts one')
    yield _line("time", draft.time, "8h", 'also: until = "07:00"')
    if draft.until:
        yield _line("until", draft.until, "", "by the clock")
    yield _line("cost", _number(draft.cost), 25, "US dollars; the default counts only billed ones")


def _if_given(draft: Draft) -> list[str]:
    lines = []
    if draft.name:
        lines.append(_line("name", draft.name, "", "by default, the folder's"))
    if draft.worktree:
        lines.append(_line("worktree", True, False, "it works in a git worktree of its own"))
    if draft.workers:
        lines.append(_line("workers", _number(draft.workers), 1, "items of a plan at once"))
    if draft.reviewer:
        lines.append(_line("reviewer", draft.reviewer, "", "a fresh session reads the finished work"))
    return lines


def _number(typed: str) -> int | str:
    return int(typed) if typed.isascii() and typed.isdigit() and int(typed) else typed


def _line(key: str, value: object, example: object, comment: str) -> str:
    # JSON's strings and arrays are TOML's too, but for the one character that only TOML forbids.
    written = json.dumps(value or example, ensure_ascii=False).replace("\x7f", "\\u007f")
    setting = f"{'' if value else '# '}{key} = {written}"
    return f"{setting:<{_COMMENT_COLUMN}} # {comment}"


@dataclass(frozen=True)
class ProposedLoop:
    folder: str
    draft: Draft
    saved: bool  # The draft is from the folder's settings file.
    found: str  # What was found in the folder, in a sentence.
    untried: tuple[str, ...] = ()  # The checks that were only found, and are worth a try.
    linters: tuple[str, ...] = ()  # Those of them that are left out if they fail already.
    drafted_checks: tuple[str, ...] = ()  # The last run's, which are used if none is given.
    lacks_git: bool = False


@dataclass(frozen=True)
class WrittenSettings:
    draft: Draft
    found: str
    name: str
    text: str
