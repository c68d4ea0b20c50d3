"""The real command, through a real terminal."""

import re

import pytest

from tests.support.project import wait_until
from tests.support.terminal import Terminal
from tests.tui.driving import launch


def test_a_night_in_a_real_terminal(inside_project):
    project = inside_project
    script = (
        r"printf 'hello \033]2;owned\007\033]52;c;eA==\007there\n'; await go; echo $LAP > work; await lap$LAP"
    )
    handle = launch(project, script, "[gate]\ndone = 'false'\n[budget]\nlaps = 1\n")
    editor = project.write("editor", 'echo "- from the editor" >> "$1"', under=project.outside)
    with Terminal(project, "attach", handle.run.id, EDITOR=f"sh {editor}") as terminal:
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
        assert terminal.wait() == 0
    assert b"owned" not in terminal.written
    assert b"\x1b]52" not in terminal.written
    assert project.status()["status"] == "running"


@pytest.mark.slow
def test_no_color_sends_no_colour(inside_project):
    launch(inside_project, r"printf '\033[31mred\033[0m\n'; claim", until="waiting")
    with Terminal(inside_project, NO_COLOR="1") as terminal:
        terminal.sees("While you were away")
        steps = {"\r": "shop needs you", "r": "more laps", "\x1b": "retry", "h": "Lap 2", "d": "Review"}
        for key, text in steps.items():
            terminal.type(key)
            terminal.sees(text)
            if key == "\x1b":
                wait_until(lambda: "more laps" not in terminal.text())
    assert not re.search(
        rb"\x1b\[(?:[0-9;]*;)?(?:3[0-8]|4[0-8]|9[0-7]|10[0-7])(?:;[0-9;]*)?m", terminal.written
    )
