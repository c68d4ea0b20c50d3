import pytest

from tests.support.project import Project, path_without_agents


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
    import os

    for name in set(os.environ) - project.env.keys():
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.tree)
    return project
