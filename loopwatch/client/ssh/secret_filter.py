"""The one way by which a result or an error leaves for another machine. It takes the secrets out.

It knows no call and no field. It walks the whole result, empties what is `Private`, and masks every text and
every byte, by the secrets of each run that the call names or the result holds, as they are after the call.
"""

import contextlib
import io
import os
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.secrets import (
    MASK,
    copy_for_leaving,
    mask,
    mask_bytes,
    mask_values,
    parts_of,
    secret_values,
)
from loopwatch.client import wire
from loopwatch.client.calls import BaseHost, Call, CallKind
from loopwatch.core.state.run import Run
from loopwatch.host.run_value import RunValue
from loopwatch.host.states import folder_of
from loopwatch.store import run_secrets
from loopwatch.store.live import LiveRun
from loopwatch.store.run_secrets import RunSecrets

_LONGEST_REMEMBERED = 4096
_MOST_REMEMBERED = 10_000


class SecretFilter:
    def __init__(self, host: BaseHost) -> None:
        self._host = host
        self._lock = threading.Lock()
        self._secrets: dict[str, RunSecrets] = {}
        self._live_runs: dict[str, LiveRun] = {}
        # A masked text may come back, as a form's command or a question's option does. None: it is ambiguous.
        self._originals: dict[str, str | None] = {}

    def reply_for(self, call: Call) -> bytes:
        """Carries out one call. Whatever goes wrong is in the reply, so one bad call ends no connection."""
        try:
            result = self._host.ask(Call(call.kind, self._restored(call.arguments)))
            return wire.result_reply(self._without_secrets(call, result))
        except Exception as error:
            values = self._values_for(call, [str(error)])
            return wire.failure_reply(error, lambda message: mask(message, values))

    def _without_secrets(self, call: Call, result: object) -> object:
        if call.kind.masks == "nothing":
            return result
        leaves: list[Any] = []
        copy_for_leaving(result, leaves.append)
        # A log comes as a row of pieces, and a secret may lie across two of them.
        log = b"".join(leaf for leaf in leaves if isinstance(leaf, bytes))
        values = self._values_for(call, [*leaves, log.decode(errors="replace")])
        masked_log = io.BytesIO(mask_bytes(log, values))
        own_words = _words_of_the_protocol(call.kind)
        originals: dict[str, set[str]] = {}

        def change(leaf: object) -> object:
            if isinstance(leaf, RunValue):
                return copy_for_leaving(leaf.unlinked(), change)
            if isinstance(leaf, bytes):
                return masked_log.read(len(leaf))
            if not isinstance(leaf, str):
                raise TypeError(f"A {type(leaf).__name__} cannot be sent to or from a host.")
            if leaf in own_words:
                return leaf
            if call.kind.masks == "known_values":
                return mask_values(leaf, values)
            if len(leaf) > _LONGEST_REMEMBERED:
                return mask(leaf, values)
            if (masked := _mask_again(leaf, values)) != leaf:
                originals.setdefault(masked, set()).add(leaf)
            return masked

        copy = copy_for_leaving(result, change)
        self._remember(originals)
        return copy

    def _values_for(self, call: Call, leaves: list[Any]) -> frozenset[str]:
        texts = [leaf for leaf in leaves if isinstance(leaf, str)]
        values = secret_values(os.environ)
        with self._lock:
            runs = {leaf.run.id: leaf.run for leaf in leaves if isinstance(leaf, RunValue)}
            named = {part for part in parts_of(call.arguments) if isinstance(part, str)}
            for run_id in named | runs.keys():
                with contextlib.suppress(LoopwatchError, OSError, ValueError):  # Most texts name no run.
                    secrets = self._learn(run_id, runs.get(run_id))
                    secrets.search(texts if run_id in named else ())
                if run_id in self._secrets:
                    values |= self._secrets[run_id].values
            is_about_runs = bool(runs or named & self._secrets.keys())
        if not is_about_runs:
            with contextlib.suppress(OSError):
                values |= run_secrets.secrets_in(run_secrets.below(Path.cwd(), depth=0))
        return frozenset(values)

    def _learn(self, run_id: str, run: Run | None) -> RunSecrets:
        folder = folder_of(run_id)
        if run is None:
            if run_id not in self._live_runs:
                self._live_runs[run_id] = LiveRun(folder)
            self._live_runs[run_id].refresh()
            run = self._live_runs[run_id].run
        if run_id not in self._secrets:
            self._secrets[run_id] = RunSecrets(folder)
        self._secrets[run_id].learn(run)
        return self._secrets[run_id]

    def _remember(self, originals: dict[str, set[str]]) -> None:
        """What comes back is what was shown last. Two texts that were shown alike cannot be told apart."""
        if len(self._originals) > _MOST_REMEMBERED:
            self._originals = {}
        for masked, texts in originals.items():
            self._originals[masked] = texts.pop() if len(texts) == 1 and masked != MASK else None

    def _restored(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not any(isinstance(part, str) and MASK in part for part in parts_of(arguments)):
            return arguments
        restored: dict[str, Any] = copy_for_leaving(arguments, lambda leaf: self._originals.get(leaf) or leaf)
        return restored


_mask_again = lru_cache(maxsize=50_000)(mask)  # A run crosses again with each change.


@cache
def _words_of_the_protocol(kind: CallKind) -> frozenset[str]:
    """A password may be a word such as "running", which must stay as it is where it is a status."""
    description = msgspec.inspect.multi_type_info([wire.types_of(kind)["return"], Run])
    literals = [part for part in parts_of(description) if isinstance(part, msgspec.inspect.LiteralType)]
    return frozenset(word for literal in literals for word in literal.values if isinstance(word, str))
