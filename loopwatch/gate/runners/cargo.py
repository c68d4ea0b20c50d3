"""`cargo test` is started through a stand-in that has it run and print every test. It is not narrowed."""

import re
from collections.abc import Iterable
from types import MappingProxyType

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET = re.compile(r"\s+(?:Running (?:unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_START = re.compile(r"running (\d+) tests?$")
_RESULT = re.compile(r"test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)(?:, .*)?$")
_END = re.compile(r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored")
_STAND_IN = """if [ "$1" = test ]; then
  shift; : >"$folder/cargo.heard"
  for word; do shift; case $word in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac; done
  set -- test --no-fail-fast "$@"
fi"""


class Cargo(RunnerKind):
    name = "cargo test"
    language = "Rust"
    command = r"cargo (test|nextest)"

    tests = ("tests/*.rs",)
    settings = (".cargo/config", ".cargo/config.toml", ".config/nextest.toml")
    mixed = ("*.rs",)
    sections = MappingProxyType({"Cargo.toml": ("test",)})
    build = ("Cargo.toml", "build.rs")
    caches = ("target/debug/", "target/release/", "target/tmp/", "target/.rustc_info.json", "CACHEDIR.TAG")

    def propose(self, project: ProjectFiles) -> str | None:
        return "cargo test" if "Cargo.toml" in project.names else None

    def prepare(self, request: ReportRequest) -> None:
        request.stand_in("cargo", _STAND_IN)

    def read(self, request: ReportRequest) -> SuiteReport | None:
        return read_output(request.lines()) if (request.folder / "cargo.heard").exists() else None


def read_output(lines: Iterable[str]) -> SuiteReport | None:
    """Reads cargo's output.

    It returns None unless the lines add up to cargo's own totals, as they do not under --nocapture.
    """
    results: list[tuple[str, Outcome]] = []
    target = ""
    running = False
    heard = False
    crash = ""
    total = 0
    for line in lines:
        if found := _TARGET.match(line):
            target = f"{found[3]} (doc)" if found[3] else f"{found[2]} ({found[1]})"
        elif _START.match(line):
            crash = suite.UNFINISHED if running else crash
            running = heard = True
        elif running and (found := _RESULT.match(line)):
            name = re.sub(r" \(line \d+\)", "", found[1])  # An edit above a doc test moves it.
            results.append((f"{target}::{name}", _OUTCOMES[found[2]]))
        elif running and (found := _END.match(line)):
            running = False
            total += sum(map(int, found.groups()))
    if running or crash:
        return SuiteReport(suite.gather(results), suite.UNFINISHED)
    return SuiteReport(suite.gather(results)) if heard and total == len(results) else None
