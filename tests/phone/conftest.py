import contextlib
import os
from pathlib import Path

import pytest

from loopwatch.store.phone_folder import PhoneFolder
from tests.support.ntfy_server import TOPIC, Link, NtfyServer
from tests.support.project import wait_until


class Phone:
    """A project's phone: its settings, and its listener."""

    def __init__(self, project, server):
        self.server, self.folder = server, PhoneFolder(project.home)
        self.config = Path(project.env["LOOPWATCH_CONFIG"], "config.toml")

    def set_up(self, *lines, link=None):
        token = [f'token = "{self.server.token}"'] if self.server.token else []
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(
            "\n".join(["[phone]", f'url = "{(link or self.server).address}/{TOPIC}"', *token, *lines])
        )
        self.config.chmod(0o600)

    def kill_listener(self):
        def is_dead():
            with contextlib.suppress(FileNotFoundError):
                pid = int(self.folder.pid.read_text())
                self.folder.pid.unlink()
                if self.folder.has_listener:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, 9)
            return not self.folder.has_listener

        wait_until(is_dead, what="the listener to die")


@pytest.fixture
def server(tmp_path):
    made = NtfyServer(tmp_path / "ntfy")
    yield made
    made.kill()


@pytest.fixture
def link(server):
    made = Link(server)
    yield made
    made.close()


@pytest.fixture
def phone(project, server):
    made = Phone(project, server)
    yield made
    project.close()
    made.kill_listener()
    log = made.folder.log
    assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
