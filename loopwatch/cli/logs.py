"""`loopwatch logs`."""

import codecs
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, safe
from loopwatch.cli.common import AsJson, ItemName, RunName, find_run, item_meant
from loopwatch.cli.output import in_colour, say
from loopwatch.client.run_client import POLL_SECONDS, RunClient
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import ACTIVE, Lap, Run
from loopwatch.host.values import LogName

_CHUNK_BYTES = 1 << 20


def logs(
    run: RunName = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the run ends or needs you.")
    ] = False,
    lap: Annotated[int | None, typer.Option(metavar="N", help="Only this lap.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The exact bytes, control codes and all.")] = False,
    item: ItemName = None,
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
    for source in _sources(client, lap, item_meant(client, item), follow):
        chunks = _chunks(client, source, raw, follow)
        if raw:
            for chunk in chunks:
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        elif as_json:
            _print_json_lines(source, _texts(chunks))
        else:
            say((f"── {_title(source)} ──", "dim"))
            _print_text(_texts(chunks))


def _sources(
    client: RunClient, number: int | None, item: str | None, follow: bool
) -> Iterator[Lap | Assignment]:
    """Yields the laps, and after them what workers have not handed in yet. Each comes once."""
    index = 0
    printed: set[int | None] = set()
    while True:
        while index < len(client.run.laps):
            lap = client.run.laps[index]
            index += 1
            is_wanted = number in (None, lap.number) and item in (None, lap.item)
            if is_wanted and not lap.recheck and lap.assignment not in printed:
                yield lap
        run = client.run
        for assignment in _not_handed_in(run, number, item):
            if assignment.number not in printed:
                printed.add(assignment.number)
                yield assignment
        if run is not client.run:
            continue  # More laps may have come while those were followed.
        if not (follow and _may_get_more(run, number, item)):
            return
        time.sleep(POLL_SECONDS)
        client.refresh()


def _not_handed_in(run: Run, number: int | None, item: str | None) -> list[Assignment]:
    if number:
        return []  # Such work has no lap's number yet.
    return [work for work in (*run.crew.queued, *run.crew.at_work) if item in (None, work.item)]


def _may_get_more(run: Run, number: int | None, item: str | None) -> bool:
    if run.status not in ACTIVE:
        return False
    if number and run.spent.laps >= number:
        return False
    if item in run.plan:
        return not (run.plan[item].closed or run.plan[item].parked)
    return True


def _title(source: Lap | Assignment) -> str:
    if isinstance(source, Assignment):
        return f"worker {source.worker}: {one_line(source.item, 80)}"
    title = f"lap {source.number} (blocked)" if source.block else f"lap {source.number}"
    return f"{title}: {one_line(source.item or '', 80)}" if source.assignment else title


def _is_running(run: Run, source: Lap | Assignment) -> bool:
    if isinstance(source, Assignment):
        return source.number in run.crew.working
    return run.laps[source.attempt - 1].result is None


def _chunks(client: RunClient, source: Lap | Assignment, raw: bool, follow: bool) -> Iterator[bytes]:
    attempt = source.log_attempt if isinstance(source, Assignment) else source.attempt
    log = LogName(attempt, "raw" if raw else "output")
    offset = 0
    while True:
        growing = follow and _is_running(client.run, source) and client.run.status in ACTIVE
        while chunk := client.host.read_log_bytes(client.id, log, offset):
            offset += len(chunk)
            yield chunk
        if not growing:
            return
        time.sleep(POLL_SECONDS)
        client.refresh()


def _texts(chunks: Iterator[bytes]) -> Iterator[str]:
    """Yields whole lines, where they are of a sane length, so that an escape is not cut in two."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    held = ""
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


def _print_json_lines(source: Lap | Assignment, texts: Iterator[str]) -> None:
    import json

    whose: dict[str, object] = {"lap": None, "attempt": None}  # A worker's try has none until it is merged.
    if isinstance(source, Lap):
        whose = {"lap": source.number, "attempt": source.attempt}
    if isinstance(source, Assignment) or source.assignment:
        whose["item"] = source.item
    for text in texts:
        for line in safe(text).removesuffix("\n").split("\n"):
            print(json.dumps({**whose, "text": line}))
        sys.stdout.flush()
