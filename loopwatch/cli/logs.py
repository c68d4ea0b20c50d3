"""`loopwatch logs`."""

import codecs
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.cli.common import AsJson, RunName
from loopwatch.cli.output import in_colour, say
from loopwatch.client.local.board import find_run
from loopwatch.client.local.handle import POLL_SECONDS, Handle
from loopwatch.core.state.run import ACTIVE, Lap

_CHUNK_BYTES = 1 << 20


def logs(
    run: RunName = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run rests.")] = False,
    lap: Annotated[int | None, typer.Option(metavar="N", help="Only this lap.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The exact bytes, control codes and all.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the agent's output."""
    handle = find_run(run)
    if raw and as_json:
        raise BadInput("Give --raw or --json, not both.")
    if lap is not None and not handle.run.attempts(lap) and not (follow and lap > 0 and handle.busy):
        raise BadInput(f"There is no lap {lap}. This run has had {handle.run.spent.laps}.")
    for each in _laps(handle, lap, follow):
        chunks = _chunks(handle, each, raw, follow)
        if raw:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        elif as_json:
            _print_json_lines(each, _texts(chunks))
        else:
            say((f"── lap {each.number}{' (blocked)' if each.block else ''} ──", "dim"))
            _print_text(_texts(chunks))


def _laps(handle: Handle, number: int | None, follow: bool) -> Iterator[Lap]:
    index = 0
    while True:
        for lap in handle.run.laps[index:]:
            index += 1
            if not lap.recheck and number in (None, lap.number):
                yield lap
        if index < len(handle.run.laps):
            continue
        if not follow or handle.run.status not in ACTIVE or handle.run.spent.laps >= (number or float("inf")):
            return
        time.sleep(POLL_SECONDS)
        handle.refresh()


def _chunks(handle: Handle, lap: Lap, raw: bool, follow: bool) -> Iterator[bytes]:
    files, offset = handle.folder.lap(lap.attempt), 0
    path: Path | None = None
    while True:
        growing = follow and lap.account is None and handle.run.status in ACTIVE
        # The raw log is made last, so by then it is known whether there is a readable one.
        path = path or ((files.raw if raw else files.output) if files.raw.exists() or not growing else None)
        if path and path.exists():
            with path.open("rb") as file:
                file.seek(offset)
                while chunk := file.read(_CHUNK_BYTES):
                    offset += len(chunk)
                    yield chunk
        if not growing:
            return
        time.sleep(POLL_SECONDS)
        handle.refresh()


def _texts(chunks: Iterator[bytes]) -> Iterator[str]:
    """In whole lines, where they are of a sane length, so that an escape is not cut in two."""
    decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), ""
    for chunk in chunks:
        held += decoder.decode(chunk)
        end = len(held) if len(held) > _CHUNK_BYTES and "\n" not in held else held.rfind("\n") + 1
        if end:
            yield held[:end]
            held = held[end:]
    if held := held + decoder.decode(b"", final=True):
        yield held + "\n"


def _print_text(texts: Iterator[str]) -> None:
    colour = in_colour()
    for text in texts:
        print(safe(text, colour=colour), end="\x1b[0m" * colour, flush=True)


def _print_json_lines(lap: Lap, texts: Iterator[str]) -> None:
    import json

    for text in texts:
        for line in safe(text).removesuffix("\n").split("\n"):
            print(json.dumps({"lap": lap.number, "attempt": lap.attempt, "text": line}))
        sys.stdout.flush()
