"""`loopwatch logs`."""

import codecs
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.cli.common import AsJson, RunName, find_run
from loopwatch.cli.output import in_colour, say
from loopwatch.client.run_client import POLL_SECONDS, RunClient
from loopwatch.core.state.run import ACTIVE, Lap
from loopwatch.host.values import LogName

_CHUNK_BYTES = 1 << 20


def logs(
    run: RunName = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the run ends or needs you.")
    ] = False,
    lap: Annotated[int | None, typer.Option(metavar="N", help="Only this lap.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The exact bytes, control codes and all.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the agent's output."""
    client = find_run(run)
    if follow:
        client.host.patience_seconds = float("inf")
    if raw and as_json:
        raise BadInput("Give --raw or --json, not both.")
    may_come = follow and client.run.status in ACTIVE
    if lap is not None and not client.run.attempts(lap) and not (may_come and lap > 0):
        raise BadInput(f"There is no lap {lap}. This run has had {client.run.spent.laps}.")
    for each in _laps(client, lap, follow):
        chunks = _chunks(client, each, raw, follow)
        if raw:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        elif as_json:
            _print_json_lines(each, _texts(chunks))
        else:
            say((f"── lap {each.number}{' (blocked)' if each.block else ''} ──", "dim"))
            _print_text(_texts(chunks))


def _laps(client: RunClient, number: int | None, follow: bool) -> Iterator[Lap]:
    index = 0
    while True:
        while index < len(client.run.laps):
            lap = client.run.laps[index]
            index += 1
            if not lap.recheck and number in (None, lap.number):
                yield lap
        if not follow or client.run.status not in ACTIVE or client.run.spent.laps >= (number or float("inf")):
            return
        time.sleep(POLL_SECONDS)
        client.refresh()


def _chunks(client: RunClient, lap: Lap, raw: bool, follow: bool) -> Iterator[bytes]:
    log, offset = LogName(lap.attempt, "raw" if raw else "output"), 0
    while True:
        running = client.run.laps[lap.attempt - 1].result is None
        growing = follow and running and client.run.status in ACTIVE
        while chunk := client.host.read_log_bytes(client.id, log, offset):
            offset += len(chunk)
            yield chunk
        if not growing:
            return
        time.sleep(POLL_SECONDS)
        client.refresh()


def _texts(chunks: Iterator[bytes]) -> Iterator[str]:
    """Yields whole lines, where they are of a sane length, so that an escape is not cut in two."""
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
        print(safe(text, colour=colour), end="\x1b[0m" if colour else "", flush=True)


def _print_json_lines(lap: Lap, texts: Iterator[str]) -> None:
    import json

    for text in texts:
        for line in safe(text).removesuffix("\n").split("\n"):
            print(json.dumps({"lap": lap.number, "attempt": lap.attempt, "text": line}))
        sys.stdout.flush()
