"""Tells a command that dies on its own set-up from one that is red because the work is not done yet.

Both end in an error before any test has run, and often in the same error: a module cannot be imported. So
the error alone never decides. A missing name is the agent's to write if the task mentions it, or it lies
inside the project. It is hopeless only with positive evidence: the project declares it as a dependency, it
is a well-known package, or a test runner rejects a flag. All else is suspect, which is shown and stops
nothing, because refusing a start that could have succeeded costs a night too.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from loopwatch.base.text import one_line
from loopwatch.core.model.notices import Caveat

LONGEST_ERROR = 300
EMPTY_ORACLE = "This oracle has no tests yet"  # The script that `init --oracle` writes prints this.
MISSING_NAME = re.compile(
    r"No module named '?(?P<python>[\w.]+)"
    r"|(?:Cannot find (?:module|package)|Failed to (?:load url|resolve import)) ['\"]?(?P<node>[^\s'\"]+)"
    r"|cannot load such file -- (?P<ruby>\S+)|Could not find gem '(?P<gem>[\w-]+)"
    r"|no required module provides package (?P<go>[^\s;]+)|no matching package named `(?P<crate>[^`]+)`"
    r"|(?:^|: )(?P<program>[\w.+-]+): (?:command )?not found$"
)
REJECTED_FLAG = re.compile(
    r"(?:unrecognized (?:arguments?|(?:CLI )?options?|CLI Parameter)|(?:unknown|invalid|bad|no such) "
    r"(?:compiler )?(?:option|flag|argument)s?|(?:unexpected|Found) argument|flag provided but not defined)"
    r"\W+?(?P<flag>-{0,2}\w[\w-]*)",
    re.IGNORECASE,
)
MISSING_TARGET = re.compile(
    r"file or directory not found: |ERROR: not found: |Missing script: |No rule to make target"
    r"|can't open file |No tests? (files? )?found|no tests ran|cannot open \S+: No such file",
    re.IGNORECASE,
)
SHELL_SYNTAX = re.compile(r"^/bin/sh: (-c: )?(line )?\d+: syntax error", re.IGNORECASE)
PYTHON_SYNTAX = re.compile(
    r'File "(?P<file>[^"\n]*)".*(?:\n(?!.*File ").*){0,3}?'
    r"\n(?:E\s+)?(?P<error>(?:Syntax|Indentation)Error: .*)"
)
RUNNER_CRASHED = re.compile(r"^INTERNALERROR> ", re.MULTILINE)  # pytest puts it before each line.
ANY_ERROR = re.compile(r"error|exception|fatal|panic|cannot|not found|denied|refused", re.IGNORECASE)
NAMED_ERROR = re.compile(r"^E  |\w(Error|Exception)\b.*: |\berror(\[\w+\]| \w+)?: ")
# The goal is about the environment, so a broken one is what the agent is there for.
ENVIRONMENT_WORK = re.compile(
    r"\b(install|dependenc|requirements|environment|venv|virtualenv|packaging|set ?up|upgrad|migrat)",
    re.IGNORECASE,
)
# Programs whose flags no lap can add to. A project's own program may be about to get the flag.
TOOLS = re.compile(
    r"pytest|py\.test|unittest|tox|nox|ruff|mypy|flake8|black|vitest|jest|mocha|playwright|eslint|tsc"
    r"|rspec|phpunit|mvn|ctest|cmake|(go|cargo|bun|dotnet) (test|vet|clippy|build)|node --test"
)
# By the name that is imported, where that is not the name that is installed.
INSTALLED_AS = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "sklearn": "scikit-learn",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "jwt": "pyjwt",
}
WELL_KNOWN = re.compile(
    r"pytest([_-]\w+)?|hypothesis|freezegun|tox|mypy|ruff|coverage|numpy|pandas|scipy|matplotlib|torch"
    r"|requests|httpx|aiohttp|django|flask|fastapi|pydantic|sqlalchemy|boto3|psycopg2?|lxml|jinja2"
    r"|vitest|jest|mocha|chai|tsc|eslint|rspec|" + "|".join(INSTALLED_AS)
)


@dataclass(frozen=True)
class ProjectFacts:
    """Holds what tells the agent's work from the machine's set-up."""

    task: str  # The goal, the plan and the names of required files.
    files: Collection[str]
    dependencies: str  # The text of the files that list what is to be installed.
    own_names: Collection[str] = ()  # What those files call the project and its packages.


@dataclass(frozen=True)
class RedCommand:
    command: str | None  # None for the oracle.
    text: str  # The command, with the scripts that it leads to.
    output: str
    tests_ran: bool
    own_files: Collection[str] = ()  # Those in an oracle's folder, which no lap can change.


def diagnose(red: RedCommand, project: ProjectFacts) -> Caveat | None:
    """Returns None where the command is red for a reason that the work can be expected to mend."""
    found = list(_caveats(red, project))
    for caveat in found:
        if caveat.kind == "hopeless":
            return caveat
    return found[0] if found else None


def _caveats(red: RedCommand, project: ProjectFacts) -> Iterator[Caveat]:
    for line in red.output.splitlines():
        if caveat := _diagnose_line(line, red, project):
            yield caveat
    if red.tests_ran:
        return
    for broken in PYTHON_SYNTAX.finditer(red.output):
        if any(broken["file"].endswith(f"/{name}") for name in red.own_files):
            yield _caveat("hopeless", red, broken["error"], "Mend the oracle's own file.")
    if RUNNER_CRASHED.search(red.output):
        advice = "The test runner itself fails. Unless the agent is to mend that, it can never pass."
        yield _caveat("suspect", red, error_line(red.output), advice)


def error_line(output: str) -> str:
    """Picks the line of a command's output that best says why it failed."""
    lines = [line for line in output.splitlines() if re.search(r"\w", line)]
    if RUNNER_CRASHED.search(output):
        return _tidy(_cause_of_the_crash(lines))
    errors = [line for line in lines if ANY_ERROR.search(line)]
    for line in errors:
        if NAMED_ERROR.search(line):
            return _tidy(line)
    if errors:
        return _tidy(errors[0])
    return _tidy(lines[-1]) if lines else ""


def _cause_of_the_crash(lines: list[str]) -> str:
    traceback = [RUNNER_CRASHED.sub("", line) for line in lines if RUNNER_CRASHED.match(line)]
    raised = [line for line in traceback if re.match(r"[\w.]+: ", line)]
    return (raised or traceback)[-1]


def _diagnose_line(line: str, red: RedCommand, project: ProjectFacts) -> Caveat | None:
    if missing := MISSING_NAME.search(line):
        assert missing.lastgroup
        return _missing_name(missing[missing.lastgroup], missing.lastgroup, line, red, project)
    if red.tests_ran:
        # The rest are things that a failing test may print about the program under test.
        return None
    if red.command is None and line.startswith(EMPTY_ORACLE):
        return _caveat(
            "hopeless", red, line, "Put tests in its folder, or run `loopwatch init --oracle --draft`."
        )
    if SHELL_SYNTAX.search(line):
        return _caveat("hopeless", red, line, "Mend the command's quotes and brackets.")
    if rejected := REJECTED_FLAG.search(line):
        return _rejected_flag(rejected["flag"].lstrip("-"), line, red, project)
    if MISSING_TARGET.search(line):
        if red.command is None and "/oracle/" in line:
            return _caveat("hopeless", red, line, "Mend the path in the oracle's `run`.")
        advice = "Unless the agent is to add that, it can never pass: mend the command."
        return _caveat("suspect", red, line, advice)
    return None


def _rejected_flag(flag: str, line: str, red: RedCommand, project: ProjectFacts) -> Caveat | None:
    if re.search(rf"-{re.escape(flag)}(?![\w-])", project.task):
        return None
    steps = re.split(r"[;&|\n]", red.text)
    given_to_a_tool = any(
        re.search(rf"(?<![\w-])(?:{TOOLS.pattern})(?![\w./-]).* --?{re.escape(flag)}(?![\w-])", step)
        for step in steps
    )
    if given_to_a_tool and not _mentions(project.task, flag) and not ENVIRONMENT_WORK.search(project.task):
        advice = "Mend the flag, or install the plugin that adds it. If the agent is to, name it in the goal."
        return _caveat("hopeless", red, line, advice)
    return _caveat("suspect", red, line, "Unless the agent is to add that flag, it can never pass.")


def _missing_name(name: str, kind: str, line: str, red: RedCommand, project: ProjectFacts) -> Caveat | None:
    """Judges a module or a program that was not found. `kind` is its group in `MISSING_NAME`."""
    if name.startswith((".", "/", "@/", "~", "#")):
        return None
    package = _package_of(name, kind)
    if kind == "python":
        if "." in name:
            return None  # Python names the first part that it cannot find, so the package itself is there.
        if folder := _folder_holding(package, project.files):
            return _not_on_the_path(package, folder, line, red, project)
    if any(name == own or name.startswith(f"{own}/") for own in project.own_names):
        return None
    return _missing_package(package, line, red, project)


def _not_on_the_path(package: str, folder: str, line: str, red: RedCommand, project: ProjectFacts) -> Caveat:
    advice = f"{package} is in the project, but not on Python's path. Put PYTHONPATH={folder} before it."
    # The agent cannot see the oracle's error, so it has no reason to mend this.
    is_hopeless = red.command is None and not _may_mend_set_up(red, project)
    return _caveat("hopeless" if is_hopeless else "suspect", red, line, advice)


def _missing_package(package: str, line: str, red: RedCommand, project: ProjectFacts) -> Caveat | None:
    is_dependency = WELL_KNOWN.fullmatch(package) or _is_declared(package, project.dependencies)
    is_in_the_task = _mentions(project.task, package)
    if is_in_the_task and not is_dependency:
        return None
    if is_dependency and not is_in_the_task and not _may_mend_set_up(red, project):
        advice = (
            f"Install {INSTALLED_AS.get(package, package)}, activate the project's environment, or give "
            "--setup. If the agent is to install it, say so in the goal."
        )
        return _caveat("hopeless", red, line, advice)
    advice = f"Unless the agent is to write or install {package}, it can never pass."
    return _caveat("suspect", red, line, advice)


def _may_mend_set_up(red: RedCommand, project: ProjectFacts) -> bool:
    return red.tests_ran or bool(ENVIRONMENT_WORK.search(project.task))


def _package_of(name: str, kind: str) -> str:
    if kind == "go":
        return name
    parts = name.split("/")
    return "/".join(parts[:2]) if name.startswith("@") else parts[0]


def _folder_holding(module: str, files: Collection[str]) -> str | None:
    for folder, prefix in ((".", ""), ("src", "src/"), ("lib", "lib/")):
        for path in files:
            is_inside = path.startswith(f"{prefix}{module}/") and path.endswith(".py")
            if is_inside or path == f"{prefix}{module}.py":
                return folder
    return None


def _is_declared(package: str, dependencies: str) -> bool:
    """Looks for the name as a whole entry, so that a word in a description does not count."""
    name = re.sub(r"\\?[-_]", "[-_]", re.escape(package))
    entry = rf"""(^\s*|["']){name}(\[[^\]]*\])?\s*(["']|[=<>~!;@]|v\d|$)"""
    return bool(re.search(entry, dependencies, re.IGNORECASE | re.MULTILINE))


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE))


def _caveat(kind: Literal["hopeless", "suspect"], red: RedCommand, line: str, advice: str) -> Caveat:
    return Caveat(kind, red.command, _tidy(line), advice)


def _tidy(line: str) -> str:
    return one_line(re.sub(r"^E\s+", "", line), LONGEST_ERROR)
