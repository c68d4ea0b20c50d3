"""pytest is heard and narrowed by a plugin, hooks/loopwatch_pytest.py.

Where a command replaces PYTHONPATH the plugin is not found, so pytest is also told to write JUnit to a pipe.
The plugin takes that option away again. A pipe keeps the report of every pytest that the command starts.
"""

import os
import re
import shlex
import shutil
import threading
from pathlib import Path
from types import MappingProxyType

from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners import python_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.formats import junit
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of

_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_MODULES = ("pytest", "_pytest", "pluggy")
_PIPED = "pytest.xml"


class Pytest(RunnerKind):
    name = "pytest"
    language = "Python"
    command = r"py\.?test"

    tests = (
        *("test_*.py", "*_test.py", "tests.py", "/test.py"),
        *("tests/test*.py", "test/test*.py"),
    )
    support = ("conftest.py",)
    settings = (
        *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".coveragerc"),
        *("sitecustomize.py", "usercustomize.py", "sitecustomize/__init__.py", "usercustomize/__init__.py"),
        *(f"{top}*.{kind}-info/entry_points.txt" for top in ("/", "/src/") for kind in ("dist", "egg")),
    )
    shadows = tuple(top + name + end for top in ("/", "/src/") for name in _MODULES for end in (".py", "/"))
    watched = ("conftest.py", "/pytest.ini", "/.pytest.ini", "/pytest.toml", "/.pytest.toml", "/pytest.py")
    sections = MappingProxyType(
        {
            "pyproject.toml": ("tool.pytest", "tool.coverage", "project.entry-points.pytest11"),
            "setup.cfg": ("tool:pytest", "coverage:run", "coverage:report"),
        }
    )
    build = ("setup.py",)
    caches = (".pytest_cache/", "__pycache__/", ".hypothesis/", ".coverage", ".coverage.*", "htmlcov/")

    def propose(self, project: ProjectFiles) -> str | None:
        if not python_projects.is_python(project):
            return None
        command = f"{python_projects.program(project, 'pytest') or 'pytest'} -q"
        if command == "pytest -q" and _needs_src_on_path(project):
            command += " -o pythonpath=src"
        if python_projects.has_tests(project):
            return command
        modules = (name if name.endswith(".py") else f"{name}/__init__.py" for name in project.names)
        if any(">>> " in (project.read(module) or "") for module in modules):
            return f"{command} --doctest-modules"
        return command if python_projects.mentions_pytest(project) else None

    def prepare(self, request: ReportRequest) -> None:
        python_projects.load_hooks(request)
        request.env.pop("PYTEST_CURRENT_TEST", None)
        request.env["LOOPWATCH_USER_ADDOPTS"] = request.env.get("PYTEST_ADDOPTS", "")
        request.env["LOOPWATCH_SPARE_JUNIT"] = ""
        if not _sets_junit(request.root):
            option = f"--junitxml={_open_pipe(request)}"
            request.env["LOOPWATCH_SPARE_JUNIT"] = option
            request.add("PYTEST_ADDOPTS", shlex.quote(option), " ", first=True)
        cache = request.root / ".pytest_cache"
        if not cache.exists():
            request.cleanup.callback(shutil.rmtree, cache, ignore_errors=True)

    def read(self, request: ReportRequest) -> SuiteReport | None:
        piped = request.folder / _PIPED
        if not piped.exists():
            return None
        return junit.parse(piped.read_text(encoding="utf-8", errors="replace"))


def _sets_junit(root: Path) -> bool:
    """Tells whether pytest's settings speak of a JUnit file, which an option of ours would override."""
    files = (root / name for name in _SETTINGS)
    return any(file.is_file() and re.search(rb"junit-?xml", file.read_bytes()) for file in files)


def _open_pipe(request: ReportRequest) -> Path:
    # pytest expands the variable only inside a test, so a run that a test starts writes elsewhere.
    pipe = request.folder / "junit$PYTEST_CURRENT_TEST"
    os.mkfifo(pipe, 0o600)
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    held_open = os.open(pipe, os.O_WRONLY)
    os.set_blocking(reading, True)

    def drain() -> None:
        with open(reading, "rb") as file:
            if content := file.read():
                (request.folder / _PIPED).write_bytes(content)

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    request.cleanup.callback(reader.join, 5)
    request.cleanup.callback(os.close, held_open)
    return pipe


def _needs_src_on_path(project: ProjectFiles) -> bool:
    """With no environment of its own, a package under src/ may not be installed, or be an old copy."""
    settings = text_of(project, "pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini")
    names = (name.replace("-", "_") for name in re.findall(r"(?m)^name *= *\W?([\w-]+)", settings))
    in_src = any(project.read(f"src/{name}/__init__.py") is not None for name in names)
    return in_src and "pythonpath" not in settings
