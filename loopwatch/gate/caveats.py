"""Reads the baseline's logs and the project's files for what is wrong with the gate itself."""

import functools
import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import parse_toml
from loopwatch.base.text import safe
from loopwatch.core.model.measurement import Baseline, CheckResult, OracleResult
from loopwatch.core.model.notices import Caveat
from loopwatch.core.model.settings import Settings
from loopwatch.core.rules import setup_errors, suite
from loopwatch.core.rules.setup_errors import ProjectFacts, RedCommand
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate import oracle
from loopwatch.gate.earlier_attempts import GateHistory
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.shell_commands import CommandReach, simple_commands, starts_runner
from loopwatch.store.folder import RunFolder

MANIFEST = re.compile(r"pyproject\.toml|package\.json|requirements[\w.-]*\.txt|Pipfile|Gemfile|go\.mod")
MOST_MANIFESTS = 40
LOG_END_BYTES = 64 << 10
SPEAKS_OF_TESTS = re.compile(
    r"(?<![a-z])(tests?|specs?|\w+unit|ctest|pytest|bats|prove)(?![a-z])", re.IGNORECASE
)
# The shell's own `test -f report.md` runs no tests.
SHELL_TEST = re.compile(r"(^|[;&|(!]|\b(if|then|do))\s*test\s", re.MULTILINE)
PLAIN_TOOL = re.compile(r"test|\[+|[ef]?grep|rg|diff|cmp|jq|cat|wc|ls|true|false|echo|cd|sleep|touch|git")
STARTS_OTHER_FILES = re.compile(
    r"\b(make|just|rake|npm|pnpm|yarn|xargs|subprocess|glob|listdir)\b|\bfor \w+ in [^;\n]*\*"
)
TIMEOUT_ADVICE = "If it is only slow, give it longer with --check-timeout. Otherwise every lap waits as long."


def find_caveats(baseline: Baseline, settings: Settings, survey: Survey, folder: RunFolder) -> list[Caveat]:
    results = {check.command: check for check in baseline.results}
    history = GateHistory(folder)
    any_is_heard = any(check.tests for check in results.values())
    project = functools.cache(lambda: _project_facts(settings, survey))
    found: list[Caveat | None] = []
    for check in results.values():
        report = history.report(0, check.command)
        if check.timed_out:
            found.append(_timed_out(check.command, check.seconds))
        elif not check.green:
            output = _both_ends(folder.path / check.log)
            red = RedCommand(check.command, survey.reach(check.command).text, output, _tests_ran(report))
            found.append(setup_errors.diagnose(red, project()))
        found.append(_blind_spot(check, report, survey, any_is_heard=any_is_heard))
    if settings.oracle and baseline.oracle and not baseline.oracle.passed:
        found.append(_of_oracle(baseline.oracle, settings.oracle.run, project(), folder))
    return list(filter(None, found))


def _oracle_output(result: OracleResult, folder: RunFolder) -> str:
    if not result.log:
        return ""
    log = folder.path / result.log
    errors = log.with_suffix(".stderr.log")
    return _both_ends(errors if errors.exists() else log)


def _of_oracle(result: OracleResult, command: str, project: ProjectFacts, folder: RunFolder) -> Caveat | None:
    if result.detail == oracle.TIMED_OUT:
        return _timed_out(None, result.seconds)
    files = [str(path.relative_to(folder.oracle)) for path in folder.oracle.rglob("*.py")]
    red = RedCommand(
        command=None,
        text=command,
        output=_oracle_output(result, folder),
        tests_ran=_tests_ran(oracle.first_report(folder)),
        own_files=files,
    )
    return setup_errors.diagnose(red, project)


def _timed_out(command: str | None, seconds: float) -> Caveat:
    return Caveat("suspect", command, f"it had not ended after {units.duration(seconds)}", TIMEOUT_ADVICE)


def _tests_ran(report: SuiteReport | None) -> bool:
    """A failure with no "::" in its id is a file that could not be loaded, and not a test."""
    if report is None:
        return False
    if not report.outcomes:
        return suite.counts(report).passed > 0
    return any("::" in test and "_FailedTest" not in test for test in report.having("passed", "failed"))


def _blind_spot(
    check: CheckResult, report: SuiteReport | None, survey: Survey, *, any_is_heard: bool
) -> Caveat | None:
    if report is None:
        if not check.green and starts_runner(check.command):
            return None  # It stopped before it came to its tests.
        if not _may_run_tests(survey.reach(check.command), any_is_heard=any_is_heard):
            return None
        advice = "Have it print TAP or write JUnit XML, or hold some tests out in an oracle."
        return Caveat("blind", check.command, "only its exit code was heard, not its tests", advice)
    suites = {suite.suite_of(test) for test in report.outcomes}
    if suite.counts(report).total == 0 or not suites.isdisjoint(survey.files):
        return None
    if survey.cases() or any(map(survey.is_inline_test, survey.files)):
        return None
    return Caveat("blind", check.command, "the files of its tests were not found", "Name them with --tests.")


def _may_run_tests(reach: CommandReach, *, any_is_heard: bool) -> bool:
    """A linter, a `grep` or a script that is complete in itself has no tests to lose."""
    programs = [posixpath.basename(words[0]) for words in simple_commands(reach.command)]
    if reach.only_lints or (programs and all(map(PLAIN_TOOL.fullmatch, programs))):
        return False
    if any_is_heard:
        # A Makefile speaks of tests whichever of its targets is run.
        return bool(SPEAKS_OF_TESTS.search(SHELL_TEST.sub(" ", reach.command)))
    text = SHELL_TEST.sub(" ", reach.text)
    return bool(SPEAKS_OF_TESTS.search(text) or STARTS_OTHER_FILES.search(text))


def _project_facts(settings: Settings, survey: Survey) -> ProjectFacts:
    task = [settings.goal, *settings.gate.files]
    if settings.plan:
        task.append(survey.text(survey.reference, settings.plan) or "")
    manifests = [path for path in survey.files if MANIFEST.fullmatch(posixpath.basename(path))]
    dependencies: list[str] = []
    own_names: list[str] = []
    for path in sorted(manifests, key=len)[:MOST_MANIFESTS]:
        text = survey.text(survey.reference, path) or ""
        document = _parsed(path, text)
        if document is None:
            dependencies.append(text)
            own_names += re.findall(r"(?m)^module (\S+)", text)
        else:
            dependencies += _dependency_lists(document)
            for table in (document, document.get("project")):
                if isinstance(table, dict) and isinstance(name := table.get("name"), str):
                    own_names += [name, name.replace("-", "_")]
    return ProjectFacts("\n".join(task), survey.files.keys(), "\n".join(dependencies), own_names)


def _parsed(path: str, text: str) -> dict[str, Any] | None:
    """Returns None for a manifest that is a plain list."""
    if not path.endswith((".toml", ".json")):
        return None
    try:
        document = json.loads(text) if path.endswith(".json") else parse_toml(text, path)
    except (ValueError, RecursionError, BadInput):
        return {}
    return document if isinstance(document, dict) else {}


def _dependency_lists(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if "dependenc" in key.lower():
            yield json.dumps(value, default=str)
        elif isinstance(value, dict):
            yield from _dependency_lists(value)


def _both_ends(log: Path) -> str:
    """A rejected flag comes before a long usage text, and an import error after a long traceback."""
    try:
        with log.open("rb") as file:
            start = file.read(LOG_END_BYTES)
            file.seek(max(len(start), log.stat().st_size - LOG_END_BYTES))
            return safe((start + file.read(LOG_END_BYTES)).decode(errors="replace"))
    except OSError:
        return ""
