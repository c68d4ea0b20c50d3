"""What a project's files suggest for a loop, and the loopwatch.toml that says so."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from loopwatch.base.errors import BadInput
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
class Project:
    names: Collection[str]  # What is in its top folder.
    read: Callable[[str], str | None]  # None where there is no such file.
    runnable: Callable[[str], bool]  # A program on PATH, or a path in the project.


@dataclass(frozen=True)
class Draft:
    """A loop that has not been written yet. An empty field is left out."""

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


@dataclass(frozen=True)
class Toolchain:
    name: str
    linters: tuple[str, ...]
    tests: str | None


def toolchains(project: Project) -> list[Toolchain]:
    """A language's own runner comes before Make, since loopwatch can read each test's result from it."""
    found = [each for look in (_python, _node, _go, _rust) if (each := look(project))]
    make = _make(project)
    if make and not any(each.tests for each in found):
        return [*found, make]
    return found


def propose(project: Project, agents: Sequence[str], goal: str = "") -> Draft:
    def first(names: Sequence[str]) -> str:
        # On a file system that ignores case, "plan.md" can be read as "PLAN.md" too.
        there = (name for name in names if name.partition("/")[0] in project.names)
        return next((name for name in there if (project.read(name) or "").strip()), "")

    tools = toolchains(project)
    linters = [linter for each in tools for linter in each.linters]
    tests = [each.tests for each in tools if each.tests]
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
        checks=(*linters, *tests),
    )


def _has_open_items(project: Project, name: str) -> bool:
    try:
        return any(not item.ticked for item in read_plan(project.read(name) or "", name).items)
    except BadInput:
        return False


def _python(project: Project) -> Toolchain | None:
    files = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "requirements.txt")
    if not any(name in files or name.endswith(".py") for name in project.names):
        return None
    config = "\n".join(project.read(name) or "" for name in files)

    def command(program: str) -> str:
        for lock, runner in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
            if lock in project.names and project.runnable(runner):
                return f"{runner} run {program}"
        places = (f"{folder}/bin/{program}" for folder in (".venv", "venv"))
        return next((place for place in places if project.runnable(place)), program)

    linters = []
    if "[tool.ruff" in config or {"ruff.toml", ".ruff.toml"} & set(project.names):
        linters.append(f"{command('ruff')} check .")
    if "[tool.mypy]" in config or "[mypy]" in config or "mypy.ini" in project.names:
        names_files = re.search(r"(?m)^files\s*=", config + "\n" + (project.read("mypy.ini") or ""))
        linters.append(command("mypy") + ("" if names_files else " ."))
    tested = "pytest" in config or any(
        re.fullmatch(r"tests?|test_.*\.py|.*_test\.py|conftest\.py|pytest\.ini", name)
        for name in project.names
    )
    # A stray script does not make a Python project of one in another language.
    foreign = {"package.json", "go.mod", "Cargo.toml"} & set(project.names) and not config.strip()
    return (
        None
        if foreign
        else Toolchain("Python", tuple(linters), f"{command('pytest')} -q" if tested else None)
    )


def _node(project: Project) -> Toolchain | None:
    if "package.json" not in project.names:
        return None
    try:
        scripts = dict(json.loads(project.read("package.json") or "")["scripts"])
    except (ValueError, LookupError, TypeError):
        scripts = {}
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    manager = next((name for lock, name in locks.items() if lock in project.names), "npm")
    linters = tuple(
        f"{manager} run {name}" for name in ("lint", "typecheck", "type-check") if name in scripts
    )
    tested = "no test specified" not in str(scripts.get("test", "no test specified"))
    # `bun test` is Bun's own runner, not the script.
    return Toolchain(
        "Node", linters, ("bun run test" if manager == "bun" else f"{manager} test") if tested else None
    )


def _go(project: Project) -> Toolchain | None:
    return Toolchain("Go", ("go vet ./...",), "go test ./...") if "go.mod" in project.names else None


def _rust(project: Project) -> Toolchain | None:
    return Toolchain("Rust", (), "cargo test") if "Cargo.toml" in project.names else None


def _make(project: Project) -> Toolchain | None:
    rules = "\n".join(project.read(name) or "" for name in ("GNUmakefile", "Makefile", "makefile"))
    targets = {word for head in re.findall(r"(?m)^([\w. -]+):(?!:?=)", rules) for word in head.split()}
    tests = next((f"make {name}" for name in ("test", "tests", "check") if name in targets), None)
    linters = ("make lint",) if "lint" in targets else ()
    return Toolchain("Make", linters, tests) if tests or linters else None
