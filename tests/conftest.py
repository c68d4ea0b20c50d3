import os
import signal

import pytest

from tests.support.project import Project, path_without_agents


def pytest_configure():
    # A suite that is started in the background ignores Ctrl+C, and would hand that on to what it tests.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def safe_path(tmp_path_factory):
    return path_without_agents(tmp_path_factory.mktemp("path"))


@pytest.fixture
def project(tmp_path, safe_path):
    """An empty work tree, with a loopwatch home and an environment of its own."""
    made = Project(tmp_path, safe_path)
    yield made
    made.close()


@pytest.fixture
def inside_project(project, monkeypatch):
    """The same, for a test that calls the client or the screen in its own process."""
    for name in set(os.environ) - project.env.keys():
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.tree)
    return project


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so a skip there is a test that was lost."""
    report = yield
    if report.skipped and os.environ.get("LOOPWATCH_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"Skipped, with LOOPWATCH_TEST_NO_SKIPS set: {report.longrepr}",
        )
    return report
