"""What the Python runners share: where a project keeps its programs, and how the hooks are loaded."""

import os

from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, has_any, text_of

_SETTINGS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini"),
    *("requirements.txt", "requirements-dev.txt"),
)


def is_python(project: ProjectFiles) -> bool:
    if has_any(project, *_SETTINGS, "manage.py"):
        return True
    # A stray script does not make a Python project of one in another language.
    others = ("package.json", "go.mod", "Cargo.toml", "Gemfile", "composer.json", "pom.xml", "CMakeLists.txt")
    return not has_any(project, *others) and any(name.endswith(".py") for name in project.names)


def mentions_pytest(project: ProjectFiles) -> bool:
    return has_any(project, "pytest.ini", "conftest.py") or "pytest" in text_of(project, *_SETTINGS)


def has_tests(project: ProjectFiles) -> bool:
    if has_any(project, "tests", "test"):
        return True
    scripts = (name for name in project.names if name.endswith(".py"))
    return any(name.startswith("test_") or name.endswith("_test.py") for name in scripts)


def program(project: ProjectFiles, name: str) -> str | None:
    """Says how to start a program of the project's environment, or None if it is not installed."""
    for lock, manager in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if lock in project.names and project.runnable(manager):
            return f"{manager} run {name}"
    places = (f".venv/bin/{name}", f"venv/bin/{name}", name)
    return next(filter(project.runnable, places), None)


def load_hooks(request: ReportRequest) -> None:
    """Python imports the `sitecustomize` there by itself."""
    if not request.env.get("PYTHONPATH", "").startswith(str(HOOKS)):
        request.add("PYTHONPATH", str(HOOKS), os.pathsep, first=True)
