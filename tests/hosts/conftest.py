import contextlib
from types import SimpleNamespace

import pytest

from tests.support import sshd
from tests.support.project import Project


@pytest.fixture
def box(project, safe_path):
    """The host `box` of the project's config.toml: a project of its own, its sshd, and the link to it."""
    if not sshd.AVAILABLE:
        pytest.skip("LOOPWATCH_TEST_SSHD does not hold Debian's sshd, or ssh or bwrap is missing")
    with contextlib.ExitStack() as stack:
        far = stack.enter_context(contextlib.closing(Project(project.root / "far", safe_path)))
        server = stack.enter_context(contextlib.closing(sshd.Sshd(far)))
        link = stack.enter_context(contextlib.closing(sshd.Link(server.port)))
        sshd.give_ssh(project, {"box": (server, link)})
        yield SimpleNamespace(far=far, sshd=server, link=link)


@pytest.fixture
def host(box, inside_project):
    """The same, opened in the test's own process."""
    from loopwatch.client.connect import open_host

    with contextlib.closing(open_host("box")) as opened:
        opened.news = []
        opened.listener = opened.news.append
        yield opened
