"""A pytest plugin that records each test's outcome, and can narrow the run. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from typing import Any

import pytest
from loopwatch_report import ReportFile, wanted_files, wanted_tests  # type: ignore[import-not-found]

_NO_RUN = ("version", "help", "markers", "showfixtures")
_VARIABLES = ("PYTEST_PLUGINS", "PYTEST_ADDOPTS")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """This comes before any of the project's code is imported."""
    spare = os.environ.get("LOOPWATCH_SPARE_JUNIT", "")
    args[:] = [word for word in args if not (spare and word == spare)]
    options = early_config.known_args_namespace
    if "LOOPWATCH_REPORTS" in os.environ and not any(getattr(options, name, None) for name in _NO_RUN):
        only = wanted_files()
        if only is not None:
            options.cov_fail_under = 0  # pytest-cov's threshold is set for the whole suite.
            narrower = _Narrower if hasattr(pytest, "version_tuple") else _NarrowerBeforeVersion7
            early_config.pluginmanager.register(narrower(only), "loopwatch-narrower")
        early_config.pluginmanager.register(_Recorder(early_config), "loopwatch-recorder")


class _Narrower:
    """Keeps pytest from so much as importing the other test files."""

    def __init__(self, only: set[str]) -> None:
        self._files = only
        self._tests = wanted_tests()

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        config.option.continue_on_collection_errors = True
        # xdist's workers do not load this plugin, and would collect everything.
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
            config.option.dist = "no"

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        """pytest does not ask whether to ignore a file that the command names."""
        arguments = session.config.args
        arguments[:] = [word for word in arguments if not self._is_unwanted(word.partition("::")[0])]

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        return self._is_unwanted(str(collection_path)) or None

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._tests:
            items[:] = filter(self._is_wanted_test, items)

    def _is_wanted_test(self, item: Any) -> bool:
        file = item.path if hasattr(item, "path") else item.fspath
        names = self._tests.get(os.path.realpath(str(file)))
        return names is None or item.nodeid.partition("::")[2].partition("[")[0] in names

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus == 5:  # It found no tests. The wanted ones may be in the command's next step.
            session.exitstatus = 0

    def _is_unwanted(self, path: str) -> bool:
        real = os.path.realpath(path)
        if os.path.isdir(real):
            return not any(file.startswith(real + os.sep) for file in self._files)
        # Up to pytest 7, a package is reached through its __init__.py.
        return os.path.isfile(real) and real not in self._files and os.path.basename(real) != "__init__.py"


class _NarrowerBeforeVersion7(_Narrower):
    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, path: Any) -> bool | None:
        return self._is_unwanted(str(path)) or None


class _Recorder:
    def __init__(self, config: Any) -> None:
        self._config = config
        self._file = ReportFile()
        self._ended = 0
        self._names: dict[str, str] = {}
        self._saved = {name: os.environ.get(name, "") for name in _VARIABLES}
        # What the tests start must see the environment that the user gave.
        plugins = [name for name in self._saved["PYTEST_PLUGINS"].split(",") if name != __name__]
        os.environ["PYTEST_PLUGINS"] = ",".join(plugins)
        os.environ["PYTEST_ADDOPTS"] = os.environ.get("LOOPWATCH_USER_ADDOPTS", "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        if "LOOPWATCH_KEEP_GOING" in os.environ:
            config.option.maxfail = 0
            config.option.stepwise = False
            # Nobody reads a trial's tracebacks, and pytest's own style parses a file again for each.
            if config.option.tbstyle in ("auto", "long", "short"):
                config.option.tbstyle = "native"

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._record(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "teardown":
            self._ended += 1
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self._record(report)

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        whole = exitstatus in (0, 1, 4, 5) and self._ended >= session.testscollected
        self._file.finish("" if whole else "pytest stopped before it had run every test")
        os.environ.update(self._saved)

    def _record(self, report: Any) -> None:
        path, separator, name = report.nodeid.partition("::")
        if path not in self._names:
            root = getattr(self._config, "rootpath", None) or self._config.rootdir
            self._names[path] = self._file.relative(os.path.join(str(root), path))
        test = self._names[path] + separator + name
        self._file.results.append((test, report.outcome))
        origin = report.skipped and _skipped_in(report.longrepr)
        if origin:
            self._file.skipped_by[test] = self._file.relative(origin)
        elif report.skipped and hasattr(report, "wasxfail"):  # By its own mark.
            self._file.skipped_by[test] = self._names[path]


def _skipped_in(reason: Any) -> str | None:
    if isinstance(reason, (tuple, list)):
        return str(reason[0])
    crash = getattr(reason, "reprcrash", None)
    return str(crash.path) if crash and "XFailed" in crash.message else None
