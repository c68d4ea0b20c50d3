"""Bun's runner is heard by what it prints: away from a terminal, a line for each test. It is not narrowed."""

import re
from collections.abc import Iterable
from types import MappingProxyType

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("(pass)", "✓"), "passed"),
    **dict.fromkeys(("(fail)", "✗"), "failed"),
    **dict.fromkeys(("(skip)", "(todo)", "»", "✎"), "skipped"),
}
_FILE = re.compile(r"(?:::group::)?(\S.*[._](?:test|spec)\.[cm]?[jt]sx?):$")
_RESULT = re.compile(r"(\(\w{4}\)|[✓✗»✎]) (.*?)(?: \[[\d.]+m?s\])?$")
_RECAP = re.compile(r"\d+ tests? (failed|skipped|todo):$")
_PASSES = re.compile(r" *(\d+) pass$")
_END = re.compile(r"Ran \d+ tests? across ")


class Bun(RunnerKind):
    name = "bun"
    language = node_projects.LANGUAGE
    command = r"bun test"
    heard_by_output_alone = True

    sections = MappingProxyType({"bunfig.toml": ("test",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "bun test" if has_any(project, "bun.lock", "bun.lockb", "bunfig.toml") else None

    def read(self, request: ReportRequest) -> SuiteReport | None:
        return read_output(request.lines()) if request.printed(b"bun test ") else None


def read_output(lines: Iterable[str]) -> SuiteReport | None:
    """Reads Bun's output.

    It returns None unless the lines add up to Bun's own total, as they do not under its quieter reporters.
    """
    results: list[tuple[str, Outcome]] = []
    file, running, heard, crash, passes = "", False, False, "", 0
    for line in lines:
        if line.startswith("bun test v"):
            if running:
                crash = suite.UNFINISHED
            running = heard = True
        elif not running:
            continue
        elif found := _FILE.match(line):
            file = found[1]
        elif _RECAP.match(line):
            file = ""  # What follows repeats earlier lines.
        elif file and (found := _RESULT.match(line)) and found[1] in _OUTCOMES:
            results.append((f"{file}::{found[2]}", _OUTCOMES[found[1]]))
        elif file and line.startswith("# Unhandled error between tests"):
            results.append((file, "failed"))
        elif found := _PASSES.match(line):
            passes += int(found[1])
        elif _END.match(line):
            file, running = "", False
    if running or crash:
        return SuiteReport(suite.gather(results), suite.UNFINISHED)
    if not heard or passes != sum(outcome == "passed" for _, outcome in results):
        return None
    return SuiteReport(suite.gather(results))
