"""The real command, through a real terminal."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios

import pyte
import pytest

from tests.support.project import LOOPWATCH, wait_until
from tests.tui.driving import launch


class Terminal:
    def __init__(self, project, *arguments, **env):
        self.screen, self.written = pyte.Screen(120, 30), b""
        self._stream = pyte.ByteStream(self.screen)
        self._near, far = os.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 120, 0, 0))
        env = project.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | env
        self.process = subprocess.Popen(
            [*LOOPWATCH, *arguments], stdin=far, stdout=far, stderr=far, env=env, start_new_session=True
        )
        os.close(far)

    def _read(self):
        with contextlib.suppress(OSError):
            while select.select([self._near], [], [], 0.02)[0] and (piece := os.read(self._near, 1 << 16)):
                self.written += piece
                self._stream.feed(piece)
        return "\n".join(self.screen.display)

    def sees(self, text):
        wait_until(lambda: text in self._read(), 30, text)

    def type(self, keys):
        os.write(self._near, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._near)


def test_a_night_in_a_real_terminal(inside_project):
    project = inside_project
    script = (
        r"printf 'hello \033]2;owned\007\033]52;c;eA==\007there\n'; await go; echo $LAP > work; await lap$LAP"
    )
    handle = launch(project, script, "[gate]\ndone = 'false'\n[budget]\nlaps = 1\n")
    editor = project.write("editor", 'echo "- from the editor" >> "$1"', under=project.outside)
    with contextlib.closing(Terminal(project, "attach", handle.run.id, EDITOR=f"sh {editor}")) as terminal:
        terminal.sees("hello there")
        terminal.type("e")
        terminal.sees("+ - from the editor")
        project.release("go")
        project.release("lap1")
        terminal.sees("shop needs you · spent")
        wait_until(lambda: terminal.sees("") or terminal.screen.title.startswith("! 1 loop needs you"))
        assert b"\x07" in re.sub(rb"\x1b\].*?\x07", b"", terminal.written)
        terminal.type("rgo on, and stop at nothing\r")
        terminal.sees("» delivered go on, and stop at nothing")
        terminal.type("m\x03")
        terminal.sees(f"shop goes on. Return with: loopwatch attach {handle.run.id}")
        assert terminal.process.wait(30) == 0
    assert b"owned" not in terminal.written
    assert b"\x1b]52" not in terminal.written
    assert project.status()["status"] == "running"


@pytest.mark.slow
def test_no_color_sends_no_colour(inside_project):
    launch(inside_project, r"printf '\033[31mred\033[0m\n'; claim", until="waiting")
    with contextlib.closing(Terminal(inside_project, NO_COLOR="1")) as terminal:
        terminal.sees("While you were away")
        steps = {"\r": "shop needs you", "r": "more laps", "\x1b": "retry", "h": "Lap 2", "d": "Diff"}
        for key, text in steps.items():
            terminal.type(key)
            terminal.sees(text)
            if key == "\x1b":
                wait_until(lambda: "more laps" not in terminal._read())
    assert not re.search(
        rb"\x1b\[(?:[0-9;]*;)?(?:3[0-8]|4[0-8]|9[0-7]|10[0-7])(?:;[0-9;]*)?m", terminal.written
    )
