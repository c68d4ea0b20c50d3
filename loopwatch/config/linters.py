"""The linters that a project has set up and installed, and its Make targets."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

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
    try:
        scripts = dict(json.loads(project.read("package.json") or "")["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    manager = next((name for lock, name in _NODE_LOCKS.items() if lock in project.names), "npm")
    if not project.runnable(manager):
        return []
    scripts = {name: str(script) for name, script in scripts.items()}
    fit = {}
    for name in filter(_CHECKING_SCRIPT.fullmatch, scripts):
        called = _with_those_it_calls(name, scripts)
        program = next((word for word in scripts[name].split() if "=" not in word), "")
        is_installed = project.runnable(f"node_modules/.bin/{program}") or project.runnable(program)
        if program and is_installed and not any(_UNFIT_FLAG.search(scripts[other]) for other in called):
            fit[name] = called - {name}
    run_by_another = set().union(*fit.values())
    return [f"{manager} run {name}" for name in fit if name not in run_by_another]


def _with_those_it_calls(name: str, scripts: dict[str, str]) -> set[str]:
    found = {name}
    pending = [name]
    while pending:
        for called in _CALLED_SCRIPT.findall(scripts[pending.pop()]):
            if called in scripts and called not in found:
                found.add(called)
                pending.append(called)
    return found
