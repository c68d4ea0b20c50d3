"""The Python runners: pytest, unittest, and tox and nox above them."""

import os
import re
import shlex
import shutil
import threading
from pathlib import Path
from types import MappingProxyType

from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.formats import junit
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any, text_of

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


# pytest is heard and narrowed by a plugin, hooks/loopwatch_pytest.py. Where a command replaces PYTHONPATH
# the plugin is not found, so pytest is also told to write JUnit to a pipe. The plugin takes that option
# away again. A pipe keeps the report of every pytest that the command starts.

_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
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
        if not is_python(project):
            return None
        command = f"{program(project, 'pytest') or 'pytest'} -q"
        if command == "pytest -q" and _needs_src_on_path(project):
            command += " -o pythonpath=src"
        if has_tests(project):
            return command
        modules = (name if name.endswith(".py") else f"{name}/__init__.py" for name in project.names)
        if any(">>> " in (project.read(module) or "") for module in modules):
            return f"{command} --doctest-modules"
        return command if mentions_pytest(project) else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)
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
        return junit.parse(junit.read_report_file(piped).decode(errors="replace"))


def _sets_junit(root: Path) -> bool:
    """Tells whether pytest's settings speak of a JUnit file, which an option of ours would override."""
    files = (root / name for name in _PYTEST_SETTINGS)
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


# unittest, and Django's runner on top of it, are heard and narrowed by hooks/loopwatch_unittest.py.

# For `PYTHONPATH=src python -m unittest`, which would otherwise leave the hook out.
_STAND_IN = f"""hooks={shlex.quote(str(HOOKS))}
case " $* " in *" -m unittest "* | *"manage.py test "*)
  case $PYTHONPATH in *"$hooks"*) ;; *) export PYTHONPATH="$hooks${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
esac"""


class Unittest(RunnerKind):
    name = "unittest"
    language = "Python"
    command = r"unittest|(manage\.py|django-admin) test"

    shadows = ("/unittest.py", "/unittest/", "/src/unittest.py", "/src/unittest/")

    def propose(self, project: ProjectFiles) -> str | None:
        if not is_python(project) or mentions_pytest(project):
            return None
        python = program(project, "python") or "python3"
        if "manage.py" in project.names:
            return f"{python} manage.py test"
        # pytest runs tests of either style, so it is the safer guess wherever it is installed.
        if program(project, "pytest") or not has_tests(project):
            return None
        for folder in ("tests", "test"):
            if has_any(project, folder) and project.read(f"{folder}/__init__.py") is None:
                return f"{python} -m unittest discover -s {folder}"
        return f"{python} -m unittest"

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)
        if "PYTHONPATH=" in request.command and re.search(self.command, request.command):
            for program in ("python", "python3"):
                request.stand_in(program, _STAND_IN)


# tox and nox give a runner an environment of its own. hooks/loopwatch_tox.py adds ours to it.


class Tox(RunnerKind):
    name = "tox"
    language = "Python"
    command = r"tox|nox"

    settings = ("tox.ini", "tox.toml", "noxfile.py")
    sections = MappingProxyType({"pyproject.toml": ("tool.tox",)})
    caches = (".tox/", ".nox/")

    def propose(self, project: ProjectFiles) -> str | None:
        """A whole matrix of environments is too slow for each lap, so it is the one of the Python at hand."""
        settings = text_of(project, "tox.ini", "pyproject.toml")
        if not ("[testenv" in settings or "[tool.tox" in settings or "tox.toml" in project.names):
            return None
        # Where the project has an environment with pytest in it, that is quicker, and needs no network.
        if program(project, "pytest") not in (None, "pytest"):
            return None
        return "tox -q -e py" if project.runnable("tox") else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)
