"""A real sshd on a free loopback port, and a link to it that a test can delay, freeze or cut.

Nothing of this machine's own ssh set-up is read. sshd runs as an ordinary user of a user namespace, with a
passwd file, a profile and keys of its own. The `ssh` on the near side's PATH is the real one, given a config
that sends every name to the link.
"""

import contextlib
import os
import queue
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

from tests.support.project import wait_until

UNPACKED = Path(os.environ.get("LOOPWATCH_TEST_SSHD", "/none"))  # Debian's openssh-server and libwrap0.
SSHD = UNPACKED / "usr/sbin/sshd"
SSH = shutil.which("ssh")
AVAILABLE = bool(SSHD.exists() and SSH and shutil.which("bwrap"))


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sshd:
    """Whoever logs in gets the HOME, the PATH and the loopwatch home of the project `far`."""

    def __init__(self, far):
        self.far, self.folder, self.port = far, far.root / "sshd", _free_port()
        self.folder.mkdir()
        self.host_key = make_key(self.folder / "host_key")
        self.user_key, self.authorized_keys = self.folder / "user_key", self.folder / "authorized_keys"
        self.authorized_keys.write_text(make_key(self.user_key))
        self.log = self.folder / "log"
        with self.log.open("w") as log:
            self._process = subprocess.Popen(self._command(), env={}, stdin=subprocess.DEVNULL, stderr=log)
        self.pid = self._process.pid
        wait_until(lambda: "Server listening" in self.log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self.log.read_text()

    def _command(self):
        variables = " ".join(f'"{name}={value}"' for name, value in self.far.env.items())
        settings = f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {self.folder}/host_key
            AuthorizedKeysFile {self.authorized_keys}
            PidFile none
            StrictModes no
            UsePAM no
            PasswordAuthentication yes
            PrintLastLog no
            PrintMotd no
            MaxStartups 100
            PermitOpen 127.0.0.1:*
            SetEnv {variables}
        """
        (self.folder / "sshd_config").write_text(settings)
        files = {
            "passwd": f"dev:*:1000:1000::{self.far.env['HOME']}:/bin/sh\n",
            "group": "dev:*:1000:\n",
            "shadow": "",
            "profile": "PATH=/nowhere\n",  # Debian's replaces the PATH too.
        }
        command = [shutil.which("bwrap"), "--unshare-user", "--uid", "1000", "--gid", "1000"]
        command += ["--die-with-parent", "--bind", "/", "/", "--dev", "/dev", "--tmpfs", "/etc/ssh"]
        for name, text in files.items():
            (self.folder / name).write_text(text)
            command += ["--ro-bind", self.folder / name, f"/etc/{name}"]
        libraries = ":".join(str(path.parent) for path in UNPACKED.rglob("libwrap.so.0"))
        command += ["--setenv", "LD_LIBRARY_PATH", libraries]
        return [*command, SSHD, "-D", "-e", "-f", self.folder / "sshd_config"]

    @property
    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def close(self):
        self._process.kill()
        self._process.wait()


class Link:
    """Relays a loopback port to another. Each direction takes half of `round_trip_seconds`."""

    def __init__(self, to_port, round_trip_seconds=0.0):
        self._to_port, self._delay = to_port, round_trip_seconds / 2
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.down = False  # New connections are closed at once.
        self.frozen = False  # Nothing gets through, and nothing is closed.
        self.carried = {"up": 0, "down": 0}  # Bytes to the host, and from it.
        self.trap = None  # A direction, a number of further bytes, and what to call when it has cut there.
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with contextlib.suppress(OSError, IndexError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def go_down(self):
        self.down = True
        self.cut()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self.down:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._to_port))
                for source, sink, direction in ((near, far, "up"), (far, near, "down")):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(source)
                    on_the_way = queue.SimpleQueue()
                    threading.Thread(target=self._take, args=(source, on_the_way), daemon=True).start()
                    threading.Thread(
                        target=self._give, args=(sink, on_the_way, direction), daemon=True
                    ).start()

    def _take(self, source, on_the_way):
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 16):
                on_the_way.put((time.monotonic() + self._delay, piece))
        on_the_way.put(None)

    def _give(self, sink, on_the_way, direction):
        with contextlib.suppress(OSError):
            for due, piece in iter(on_the_way.get, None):
                time.sleep(max(0.0, due - time.monotonic()))
                if self.frozen:
                    continue
                if (trap := self.trap) and trap[0] == direction:
                    if trap[1] <= len(piece):
                        self.trap = None
                        sink.sendall(piece[: trap[1]])
                        trap[2]()
                        return
                    self.trap = (direction, trap[1] - len(piece), trap[2])
                self.carried[direction] += len(piece)
                sink.sendall(piece)
            sink.shutdown(socket.SHUT_WR)


def give_ssh(near, hosts):
    """`hosts` has an sshd and a link for each name. Each goes into the near side's config.toml."""
    folder = near.root / "ssh"
    folder.mkdir(exist_ok=True)
    config = "".join(
        f"Host {name} {name}-*\n  Port {link.port}\n  IdentityFile {sshd.user_key}\n"
        for name, (sshd, link) in hosts.items()
    )
    any_link = next(iter(hosts.values()))[1]
    config += f"""Host *
        HostName 127.0.0.1
        Port {any_link.port}
        User dev
        IdentitiesOnly yes
        IdentityFile {folder}/no_key
        IdentityAgent none
        UserKnownHostsFile {folder}/known_hosts
        GlobalKnownHostsFile /dev/null
        RemoteCommand exit 9
    """
    (folder / "config").write_text(config)
    known = [f"[127.0.0.1]:{link.port} {sshd.host_key}" for sshd, link in hosts.values()]
    (folder / "known_hosts").write_text("".join(known))
    wrapper = near.write("bin/ssh", f'#!/bin/sh\nexec {SSH} -F {folder}/config "$@"\n', under=folder)
    wrapper.chmod(0o755)
    near.env["PATH"] = f"{wrapper.parent}:{near.env['PATH']}"
    name_hosts(near, "".join(f'[hosts.{name}]\nssh = "dev@{name}"\n' for name in hosts))


def name_hosts(near, settings):
    near.write("config.toml", settings, under=Path(near.env["LOOPWATCH_CONFIG"]))
