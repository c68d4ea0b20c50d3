"""ctest is heard by the line that it prints for each test, under `make test` too. It is not narrowed."""

import re
from collections.abc import Iterable

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, text_of

_RESULT = re.compile(r" *(\d{1,9})/(\d{1,9}) +Test +#\d+: (.+?) \.*(?:   |\*\*\*)(\w.*?) +[\d.]+ sec$")
_LONGEST_RESULT = 1000
_ENDINGS = ("c", "cc", "cpp", "cxx")


class CTest(RunnerKind):
    name = "ctest"
    language = "C"
    command = r"ctest"
    heard_by_output_alone = True

    tests = tuple(
        f"{stem}.{ending}" for stem in ("test_*", "*_test", "*_tests", "*_unittest") for ending in _ENDINGS
    )
    settings = ("CTestCustom.cmake", "CTestConfig.cmake")
    build = ("CMakeLists.txt", "*.cmake", "CMakePresets.json")
    caches = (
        *("CMakeFiles/", "CMakeCache.txt", "cmake_install.cmake", "CTestTestfile.cmake"),
        "Testing/Temporary/",
    )

    def propose(self, project: ProjectFiles) -> str | None:
        if re.search(r"(?i)enable_testing|include\s*\(\s*CTest", text_of(project, "CMakeLists.txt")):
            return "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"
        return None

    def read(self, request: ReportRequest) -> SuiteReport | None:
        if request.printed(b"Test project ") or request.printed(b"No tests were found!!!"):
            return read_output(request.lines())
        return None


def read_output(lines: Iterable[str]) -> SuiteReport | None:
    results: list[tuple[str, Outcome]] = []
    heard, still_to_run = False, 0
    for line in lines:
        if line.startswith("No tests were found!!!"):
            heard = True
        elif len(line) <= _LONGEST_RESULT and (found := _RESULT.match(line)):
            heard = True
            still_to_run = int(found[2]) - int(found[1])
            results.append((f"ctest::{found[3]}", _outcome(found[4])))
    if not heard:
        return None
    return SuiteReport(suite.gather(results), suite.UNFINISHED if still_to_run > 0 else "")


def _outcome(status: str) -> Outcome:
    if status == "Passed":
        return "passed"
    return "skipped" if status in ("Skipped", "Not Run (Disabled)") else "failed"
