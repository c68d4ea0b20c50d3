"""The secret values that a run's texts may hold, for `base.secrets.mask`.

A report may be asked for from a shell that lacks the run's variables. So a run keeps a salted hash of each
secret value, never the value, and finds it again by hashing the words of its own texts.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping

import msgspec

from loopwatch.base.secrets import secret_values, values_named_in
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, write_private

_FILE = "secret-hashes.json"
_WORD_START = re.compile(r"(?<![^\W_])\S")


class _Hashes(msgspec.Struct):
    salt: bytes
    lengths: dict[str, int] = {}  # Of each value, by its hash.

    def of(self, value: str) -> str:
        return hashlib.sha256(self.salt + value.encode(errors="replace")).hexdigest()


def remember_secrets(folder: RunFolder, variables: Mapping[str, str]) -> None:
    hashes = _load(folder)
    new = {hashes.of(value): len(value) for value in secret_values(variables)}
    if new.keys() - hashes.lengths.keys():
        hashes.lengths.update(new)
        with contextlib.suppress(OSError):  # A run on a full disk must still be able to stop.
            write_private(folder.path / _FILE, msgspec.json.encode(hashes))


def secrets_of(folder: RunFolder, run: Run) -> frozenset[str]:
    settings = run.settings
    values = secret_values(os.environ) | set(settings.notify.urls)
    for agent in settings.agents:
        values |= secret_values(agent.env)
    for command in _commands(run):
        values |= values_named_in(command)
    hashes = _load(folder)
    missing = hashes.lengths.keys() - {hashes.of(value) for value in values}
    lengths = {hashes.lengths[each] for each in missing}
    if lengths:
        for text in set(_texts(run)):
            starts = [word.start() for word in _WORD_START.finditer(text)]
            pieces = {text[start : start + length] for start in starts for length in lengths}
            values.update(piece for piece in pieces if hashes.of(piece) in missing)
    return frozenset(values)


def _commands(run: Run) -> Iterator[str]:
    settings = run.settings
    for check in (*settings.gate.checks, settings.gate.done, settings.oracle):
        if check:
            yield check.run
    yield from (agent.shell_line for agent in settings.agents if agent.shell_line)
    yield settings.setup or ""


def _texts(run: Run) -> Iterator[str]:
    """Yields what people, agents and checks wrote, as far as the journal holds it."""
    yield run.settings.goal
    yield from _commands(run)
    yield from (escalation.why for escalation in run.escalations)
    yield from run.pending.messages
    for lap in run.laps:
        yield from lap.messages
        yield from (check.excerpt for check in lap.checks)
        if lap.result:
            yield lap.result.last_message
            yield lap.result.crash or ""
        if lap.block:
            yield lap.block.message
        if lap.confirmation and lap.confirmation.oracle:
            yield lap.confirmation.oracle.detail


def _load(folder: RunFolder) -> _Hashes:
    try:
        return msgspec.json.decode((folder.path / _FILE).read_bytes(), type=_Hashes)
    except (OSError, msgspec.DecodeError):
        return _Hashes(os.urandom(16))
