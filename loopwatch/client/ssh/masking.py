"""Keeps a token that was typed into an agent's or a check's command from leaving the host.

Such a command turns up in many replies: in the run, its checks' results, its story and its report. So the
commands of each run that crosses are noted, and they are masked in the text of every reply.
"""

import re
import threading

import msgspec

from loopwatch.base.secrets import MASK, mask
from loopwatch.core.model.commands import Reload
from loopwatch.core.model.settings import Settings
from loopwatch.core.state.run import Run

# A shorter secret may be an ordinary word or a field's name, so it is masked only inside its command.
_SHORTEST_ALONE = 12


class CommandMasker:
    def __init__(self) -> None:
        self.noted: frozenset[str] = frozenset()  # The runs' ids.
        self._seen: set[str] = set()
        self._replacements: list[tuple[bytes, bytes]] = []
        self._lock = threading.Lock()

    def note(self, run: Run) -> None:
        requests = [answer.request.command for answer in run.answers]
        reloaded = [request.settings for request in requests if isinstance(request, Reload)]
        with self._lock:
            for settings in (run.settings, run.created.settings, *reloaded):
                for command in _commands(settings) - self._seen:
                    self._seen.add(command)
                    found = [*self._replacements, *_replacements_for(command)]
                    self._replacements = sorted(found, key=lambda pair: -len(pair[0]))
            self.noted |= {run.id}

    def masked(self, reply: bytes) -> bytes:
        for secret, stand_in in self._replacements:
            reply = reply.replace(secret, stand_in)
        return reply


def _commands(settings: Settings) -> set[str]:
    checks = (*settings.gate.checks, settings.gate.done, settings.oracle)
    found = [check.run for check in checks if check]
    found += [agent.shell_line or "" for agent in settings.agents]
    return {*found, settings.setup or ""}


def _replacements_for(command: str) -> list[tuple[bytes, bytes]]:
    masked = mask(command)
    if masked == command:
        return []
    pairs = [(command, masked)]
    around_secrets = "(.*?)".join(map(re.escape, masked.split(MASK)))
    if match := re.fullmatch(around_secrets, command, re.DOTALL):
        secrets = [secret.strip("\"'") for secret in match.groups()]
        pairs += [(secret, MASK) for secret in secrets if len(secret) >= _SHORTEST_ALONE]
    return [(_as_in_json(secret), _as_in_json(stand_in)) for secret, stand_in in pairs]


def _as_in_json(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]
