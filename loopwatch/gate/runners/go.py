"""`go test` is started through a stand-in that has it print every test. It is narrowed by package."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable

from msgspec import structs

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind

_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_START = re.compile(r"=== RUN\s+(\S+)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
_PACKAGE = re.compile(r"(ok|FAIL|\?) *\t(\S+)[\t ](.*)")
# go's cache does not notice a change to what a test reads through another program, so -count=1 turns it off.
# To narrow, each pattern such as ./... gives way to those of its packages that lie in the folders wanted.
# Build tags change what a pattern means, so a command that has them runs whole.
_STAND_IN = r"""if [ "$1" = test ]; then
  shift; : >"$folder/go.heard"
  case " $* " in *" -tags"* | *" --tags"* | *" -C"*) ;; *) [ -f "$folder/go.only" ] && narrow=1 ;; esac
  if [ -n "$narrow" ]; then
    before= patterns= packages=
    for word; do
      shift
      case $before:$word in
      *-coverpkg:* | *:-*) set -- "$@" "$word" ;;
      *...)
        patterns=1; : >"$folder/go.narrowed"
        for package in $("$real" list -e -f '{{.ImportPath}} {{.Dir}}' "$word" |
          while read -r name place; do
            (cd "$place" && pwd -P) | grep -qFxf "$folder/go.only" && echo "$name"
          done); do
          packages=1; set -- "$@" "$package"
        done ;;
      *) set -- "$@" "$word" ;;
      esac
      before=$word
    done
    [ -n "$patterns" ] && [ -z "$packages" ] && exit 0
  fi
  set -- test -v -count=1 "$@"
fi"""


class Go(RunnerKind):
    name = "go test"
    language = "Go"
    command = r"go test|gotestsum"

    tests = ("*_test.go",)
    build = ("go.mod", "go.work")

    def propose(self, project: ProjectFiles) -> str | None:
        return "go test ./..." if "go.mod" in project.names else None

    def prepare(self, request: ReportRequest) -> None:
        request.stand_in("go", "narrow=\n" + _STAND_IN)
        if request.only:
            folders = {os.path.realpath(request.root / posixpath.dirname(path)) for path in request.only}
            (request.folder / "go.only").write_bytes(b"\n".join(map(os.fsencode, folders)) + b"\n")

    def read(self, request: ReportRequest) -> SuiteReport | None:
        if not (request.folder / "go.heard").exists():
            return None
        report = read_output(request.lines())
        if (request.folder / "go.narrowed").exists():
            return structs.replace(report or SuiteReport(), narrowed=True)
        return report


def package_of(path: str, text_of: Callable[[str], str | None]) -> str | None:
    """Gives the import path by which the tests of a file are reported, if it is a test file of Go's."""
    if not path.endswith("_test.go"):
        return None
    folders = path.split("/")[:-1]
    for depth in range(len(folders), -1, -1):
        if module := _MODULE.search(text_of("/".join([*folders[:depth], "go.mod"])) or ""):
            return "/".join([module[1], *folders[depth:]])
    return None


def read_output(lines: Iterable[str]) -> SuiteReport | None:
    results: list[tuple[str, Outcome]] = []
    started: dict[str, set[str]] = {}
    ended: dict[str, list[tuple[str, Outcome]]] = {}
    crash, heard = "", False
    for stream, line in map(_stream_and_text, lines):
        if found := _START.search(line):
            started.setdefault(stream, set()).add(found[1])
        elif found := _RESULT.search(line):
            ended.setdefault(stream, []).append((found[2], _OUTCOMES[found[1]]))
        elif line.startswith("panic: "):
            crash = "a panic ended its package's tests early"
        elif found := _PACKAGE.match(line):
            heard = True
            if found[1] == "?":
                continue
            tests = ended.pop(stream, [])
            package = found[2]
            results += [(f"{package}::{name}", outcome) for name, outcome in tests]
            if started.pop(stream, set()) - {name for name, _ in tests}:
                crash = crash or suite.UNFINISHED
            if found[1] == "FAIL" and all(outcome != "failed" for _, outcome in tests):
                results.append((package, "failed"))
    return SuiteReport(suite.gather(results), crash) if heard else None


def _stream_and_text(line: str) -> tuple[str, str]:
    """With -json, packages' lines are mixed, and each says whose it is."""
    if line.startswith('{"') and '"Output"' in line:
        try:
            event = json.loads(line)
            return str(event.get("Package", "")), str(event["Output"]).rstrip("\n")
        except (ValueError, KeyError, RecursionError):
            pass
    return "", line
