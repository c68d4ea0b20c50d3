"""Records each test's outcome under unittest's own runner, and those built on it, such as Django's."""

from __future__ import annotations

import os
import re
import sys
from typing import Any


def listen(result_class: Any) -> None:
    def around(name: str, listener: Any) -> None:
        original = getattr(result_class, name)

        def method(result: Any, *arguments: Any) -> Any:
            listener(result, *arguments)
            return original(result, *arguments)

        setattr(result_class, name, method)

    around("startTestRun", _begin)
    around("stopTest", _test_ended)
    around("addSubTest", _subtest_ended)
    around("stopTestRun", _end)


def narrow(loader_class: Any) -> None:
    """Discovery passes over the other files, and classes that are reached in another way have no tests."""
    wanted_files = __import__("loopwatch_report").wanted_files
    if wanted_files() is None:
        return
    matches, test_names = loader_class._match_path, loader_class.getTestCaseNames

    def is_wanted(path: str) -> bool:
        only = wanted_files()  # Once the run has begun, the loader is the tests' own to use.
        return only is None or os.path.realpath(path) in only

    def match_path(loader: Any, name: str, path: str, pattern: str) -> bool:
        return bool(matches(loader, name, path, pattern)) and is_wanted(path)

    def names_in(loader: Any, case: Any) -> Any:
        file = getattr(sys.modules.get(case.__module__), "__file__", None)
        return test_names(loader, case) if file is None or is_wanted(file) else []

    loader_class._match_path, loader_class.getTestCaseNames = match_path, names_in


def _begin(result: Any) -> None:
    if "LOOPWATCH_REPORTS" in os.environ:
        result._loopwatch = (__import__("loopwatch_report").ReportFile(), [], set())
        if "LOOPWATCH_KEEP_GOING" in os.environ:
            result.failfast = False


def _test_ended(result: Any, test: Any) -> None:
    if hasattr(result, "_loopwatch"):
        result._loopwatch[1].append(_name(test))


def _subtest_ended(result: Any, test: Any, *_: Any) -> None:
    if hasattr(result, "_loopwatch"):
        result._loopwatch[2].add(_name(test))


def _end(result: Any) -> None:
    if not hasattr(result, "_loopwatch"):
        return
    file, ended, with_subtests = result._loopwatch
    outcomes = dict.fromkeys(ended, "passed")
    for test, _ in [*result.skipped, *result.expectedFailures]:
        if not hasattr(test, "test_case"):
            outcomes[_name(test)] = "skipped"
        elif _name(test.test_case) not in with_subtests:  # None of its subtests ran.
            outcomes[_name(test.test_case)] = "skipped"
    for test in [test for test, _ in [*result.failures, *result.errors]] + result.unexpectedSuccesses:
        outcomes[_name(getattr(test, "test_case", test))] = "failed"
    file.results = list(outcomes.items())
    cut_short = result.shouldStop or sys.exc_info()[0] in (SystemExit, KeyboardInterrupt)
    file.finish("unittest stopped before it had run every test" if cut_short else "")


def _name(test: Any) -> str:
    kind = type(test)
    if kind.__module__ == "unittest.loader":  # It stands in for a module that failed to load, or was skipped.
        return str(test._testMethodName)
    fixture = re.fullmatch(r"\w+(Class|Module) \((.*)\)", test.id())
    if fixture:
        name = "::".join(fixture[2].rsplit(".", 1)) if fixture[1] == "Class" else fixture[2]
    elif test.id().startswith(kind.__module__ + "."):
        name = kind.__module__ + "::" + test.id()[len(kind.__module__) + 1 :].replace(".", "::", 1)
    else:
        name = kind.__module__ + "::" + test.id()
    script = getattr(sys.modules["__main__"], "__file__", "__main__")
    return str(name.replace("__main__", os.path.splitext(os.path.basename(script))[0], 1))
