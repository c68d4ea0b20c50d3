"""A command in a real pseudo-terminal, whose output is read as fast as it comes."""

import contextlib
import fcntl
import os
import struct
import subprocess
import termios
import threading
import time

import pyte

from tests.support.project import LOOPWATCH, wait_until


class Terminal:
    def __init__(self, project, *arguments, program=LOOPWATCH, size=(120, 30), **env):
        self.screen, self.written, self._drawn = pyte.Screen(*size), bytearray(), 0
        self._stream = pyte.ByteStream(self.screen)
        self._arrived = threading.Condition()
        self._near, far = os.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            stdin=far,
            stdout=far,
            stderr=far,
            cwd=project.tree,
            env=project.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | env,
            start_new_session=True,
        )
        os.close(far)
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()
        os.close(self._near)

    def _drain(self):
        with contextlib.suppress(OSError):
            while piece := os.read(self._near, 1 << 16):
                with self._arrived:
                    self.written += piece
                    self._arrived.notify_all()

    def wait(self):
        code = self.process.wait(120)
        self._reader.join(10)
        return code

    def type(self, keys):
        os.write(self._near, keys.encode())

    def text(self):
        """What a person would see."""
        end = len(self.written)
        self._stream.feed(bytes(self.written[self._drawn : end]))
        self._drawn = end
        return "\n".join(self.screen.display)

    def sees(self, text):
        wait_until(lambda: text in self.text(), 30, text)

    def seconds_until(self, text, keys=None):
        """From the keys, or else from the start, until this text is sent to the terminal."""
        offset, started = (len(self.written), time.perf_counter()) if keys else (0, self.started)
        if keys:
            self.type(keys)
        with self._arrived:
            assert self._arrived.wait_for(lambda: self.written.find(text.encode(), offset) >= 0, 120), (
                self.text()
            )
        return time.perf_counter() - started
