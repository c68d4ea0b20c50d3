"""Per-test results from what `go test -v` and `cargo test` print."""

import json
import re
from collections.abc import Iterable

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, Report

_OUTCOMES: dict[str, Outcome] = {
    **{"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"},
    **{"ok": "passed", "FAILED": "failed", "ignored": "skipped"},
}
_GO_START = re.compile(r"=== RUN\s+(\S+)$")
_GO_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok|FAIL|\?) *\t(\S+)[\t ](.*)")
_CARGO_TARGET = re.compile(r"\s+(?:Running (?:unittests )?(\S+) \(.*/(.+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_CARGO_START = re.compile(r"running (\d+) tests?$")
_CARGO_RESULT = re.compile(r"test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)(?:, .*)?$")
_CARGO_END = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")


def read_go(lines: Iterable[str]) -> Report | None:
    results: list[tuple[str, Outcome]] = []
    started: dict[str, set[str]] = {}
    ended: dict[str, list[tuple[str, Outcome]]] = {}
    crash, heard = "", False
    for stream, line in map(_go_line, lines):
        if found := _GO_START.search(line):
            started.setdefault(stream, set()).add(found[1])
        elif found := _GO_RESULT.search(line):
            ended.setdefault(stream, []).append((found[2], _OUTCOMES[found[1]]))
        elif line.startswith("panic: "):
            crash = "a panic ended its package's tests early"
        elif found := _GO_PACKAGE.match(line):
            heard = True
            if found[1] == "?":
                continue
            tests, package = ended.pop(stream, []), found[2]
            results += [(f"{package}::{name}", outcome) for name, outcome in tests]
            if started.pop(stream, set()) - {name for name, _ in tests}:
                crash = crash or suite.UNFINISHED
            if found[1] == "FAIL" and all(outcome != "failed" for _, outcome in tests):
                results.append((package, "failed"))
    return Report(suite.gather(results), crash) if heard else None


def _go_line(line: str) -> tuple[str, str]:
    """With -json, packages' lines are mixed, and each says whose it is."""
    if line.startswith('{"') and '"Output"' in line:
        try:
            event = json.loads(line)
            return str(event.get("Package", "")), str(event["Output"]).rstrip("\n")
        except (ValueError, KeyError):
            pass
    return "", line


def read_cargo(lines: Iterable[str]) -> Report | None:
    """None unless the lines add up to cargo's own totals, as they do not under --nocapture."""
    results: list[tuple[str, Outcome]] = []
    target, running, heard, crash, total = "", False, False, "", 0
    for line in lines:
        if found := _CARGO_TARGET.match(line):
            target = f"{found[3]} (doc)" if found[3] else f"{found[2]} ({found[1]})"
        elif _CARGO_START.match(line):
            crash = suite.UNFINISHED if running else crash
            running = heard = True
        elif running and (found := _CARGO_RESULT.match(line)):
            name = re.sub(r" \(line \d+\)", "", found[1])  # An edit above a doc test moves it.
            results.append((f"{target}::{name}", _OUTCOMES[found[2]]))
        elif running and (found := _CARGO_END.match(line)):
            running = False
            total += sum(map(int, found.groups()))
    if running or crash:
        return Report(suite.gather(results), suite.UNFINISHED)
    return Report(suite.gather(results)) if heard and total == len(results) else None
