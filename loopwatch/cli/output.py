"""Printing. Everything passes through here, so that no agent's text can command the terminal."""

import os
import sys
from typing import TextIO

from loopwatch.base.text import safe

_CODES = {"good": "32", "bad": "31", "warn": "33", "calm": "36", "dim": "2", "bold": "1"}


def in_colour(stream: TextIO | None = None) -> bool:
    return (
        (stream or sys.stdout).isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )


def say(*parts: str | tuple[str, str], stream: TextIO | None = None) -> None:
    """A part is text, or text and a meaning such as "good"."""
    stream = stream or sys.stdout
    colour = in_colour(stream)
    line = ""
    for part in parts:
        text, style = (part, "") if isinstance(part, str) else part
        if colour and style:
            line += f"\x1b[{_CODES[style]}m{safe(text)}\x1b[0m"
        else:
            line += safe(text)
    print(line, file=stream, flush=True)


def complain(message: str) -> None:
    say(("loopwatch: ", "bad"), message, stream=sys.stderr)


def say_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2), flush=True)


def say_rows(rows: list[tuple[str, str]], stream: TextIO | None = None) -> None:
    from loopwatch.views.event_lines import rows_as_lines

    for line in rows_as_lines(rows):
        say(*line, stream=stream)
