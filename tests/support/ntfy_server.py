"""A real ntfy server on loopback, and what a phone's app would do with it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest

from tests.support.project import wait_until

PROGRAM = os.environ.get("LOOPWATCH_TEST_NTFY") or shutil.which("ntfy")
TOPIC = "night-shift"
needs_ntfy = pytest.mark.skipif(not PROGRAM, reason="ntfy is not installed")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NtfyServer:
    def __init__(self, folder):
        self.folder, self.process, self.token = Path(folder), None, None
        self.folder.mkdir()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "listen-http": f"127.0.0.1:{self.port}",
            "cache-file": str(self.folder / "cache.db"),
            "visitor-request-limit-exempt-hosts": "127.0.0.1",
        }

    def require_tokens(self, *rules):
        """Each rule is as in "me:night-shift*:rw". The user `me` has `token`."""
        self.token = "tk_" + "a1" * 14 + "z"
        no_password = "$2a$10$" + "a" * 53
        self.settings |= {
            "auth-file": str(self.folder / "users.db"),
            "auth-default-access": "deny-all",
            "auth-users": [f"me:{no_password}:user"],
            "auth-tokens": [f"me:{self.token}"],
            "auth-access": list(rules),
        }

    def start(self):
        (config := self.folder / "server.yml").write_text(json.dumps(self.settings))
        with open(self.folder / "log", "ab") as log:
            argv = [PROGRAM, "serve", "--config", config]
            self.process = subprocess.Popen(argv, env={"HOME": str(self.folder)}, stdout=log, stderr=log)
        wait_until(self._is_up, what="ntfy to start")

    def give_a_paid_tier(self):
        for command, *words in (
            ["tier", "add", "--message-limit=100", "paid"],
            ["user", "change-tier", "me", "paid"],
        ):
            argv = [PROGRAM, command, "--config", self.folder / "server.yml", *words]
            subprocess.run(argv, env={"HOME": str(self.folder)}, check=True, capture_output=True)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.request(f"{self.address}/v1/health")
        except OSError:
            return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def request(self, url, body=None, headers=None):
        assert url.startswith(f"{self.address}/")
        data = None if body is None else body.encode()
        with _direct.open(urllib.request.Request(url, data, headers or {}), timeout=30) as response:
            return response.read().decode()

    def _as_me(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def events(self, topic=TOPIC, *, delayed=False):
        query = "poll=1&sched=1" if delayed else "poll=1"
        lines = self.request(f"{self.address}/{topic}/json?{query}", headers=self._as_me())
        return [json.loads(line) for line in lines.splitlines()]

    def titled(self, words, topic=TOPIC, **options):
        return [event for event in self.events(topic, **options) if words in event.get("title", "")]

    def await_titled(self, words, number=1, topic=TOPIC, **options):
        def found():
            return self.titled(words, topic, **options)[number - 1 :]

        return wait_until(found, 120, f'a message titled "{words}"')[0]

    def tap(self, alert, label, link=None):
        """It sends just what the button says, as the app does. A phone does not cross the listener's link."""
        (button,) = [action for action in alert["actions"] if action["label"] == label]
        url = button["url"].replace(link.address, self.address) if link else button["url"]
        self.request(url, button["body"], button.get("headers"))

    def type(self, text, topic=TOPIC):
        self.request(f"{self.address}/{topic}", text, self._as_me())


def labels(alert):
    return [action["label"] for action in alert.get("actions", ())]


class Link:
    """A way to the server that can be cut, in the middle of whatever is crossing it."""

    def __init__(self, server):
        self._server, self._sockets, self.is_up = server, [], True
        self._door = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self._door.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._door.accept()
                far = socket.socket()
                self._sockets += [near, far]
                if not self.is_up or far.connect_ex(("127.0.0.1", self._server.port)):
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.is_up = False
        while self._sockets:
            _hang_up(self._sockets.pop())

    def close(self):
        self.cut()
        _hang_up(self._door)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
