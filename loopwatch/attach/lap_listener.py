"""Reads one of their laps: from its agents' own transcripts where there are any, and else from the log."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from loopwatch.agents.follower import Follower
from loopwatch.agents.foreign import Transcript, list_transcripts
from loopwatch.agents.foreign_processes import SeenAgent, environment_of
from loopwatch.agents.registry import KINDS, LapContext
from loopwatch.attach import runner_log
from loopwatch.attach.runners.runner import option
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Usage, total_usage
from loopwatch.store.folder import LapFolder, make_private, write_private

_SEARCH_SECONDS = 0.25
_RECORD = "transcripts.json"
_CONTINUED_WITHIN_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Session:
    """Holds what an agent's process shows of the transcript that it writes."""

    agent: str | None
    env: Mapping[str, str] | None
    born: float
    headless: bool = True
    name: str | None = None
    continued: bool = False  # It goes on with an older one.
    path: Path | None = None  # The transcript, where the agent has named it.

    @staticmethod
    def of(seen: SeenAgent) -> "Session":
        names = option(seen.arguments, "--session-id", "--resume", "--session", "resume")
        name = next((name for name in names if re.fullmatch(r"\w[\w-]{15,80}", name)), None)
        continued = bool({"--continue", "--resume", "resume"}.intersection(seen.arguments))
        continued = continued or (seen.agent != "codex" and "-c" in seen.arguments)
        return Session(
            agent=seen.agent,
            env=environment_of(seen.process),
            born=seen.born,
            headless=seen.headless,
            name=name,
            continued=continued,
        )


class LapListener:
    def __init__(self, agent: Agent, context: LapContext, taken: set[str]) -> None:
        """`taken` holds the sessions of earlier laps, and gets this one's."""
        self._agent = agent
        self._context = context
        self._taken = taken
        self._from_log = Follower(agent, context)
        self._parts: list[tuple[Transcript, Follower, runner_log.Tail | None]] = []
        self._matched: set[int] = set()
        self._searched_at = 0.0
        with contextlib.suppress(OSError, msgspec.DecodeError):  # From a supervisor that was killed.
            rows = (context.folder.path / _RECORD).read_bytes()
            for name, path, session in msgspec.json.decode(rows, type=list[tuple[str, str, str]]):
                self._follow(Transcript(name, Path(path), session, context.started_at, None), context.env)

    @property
    def _followers(self) -> list[Follower]:
        return [follower for _, follower, _ in self._parts] or [self._from_log]

    @property
    def usage(self) -> Usage:
        return total_usage([follower.usage for follower in self._followers])

    @property
    def tool(self) -> str | None:
        return self._followers[-1].tool

    @property
    def output_at(self) -> float | None:
        return self._followers[-1].output_at

    def has_finished(self, now: float) -> bool:
        """Tells whether the agent's turn is over, by its transcript."""
        return self._followers[-1].should_cut(now) is not None

    def poll(self, sessions: list[Session], now: float) -> None:
        if now - self._searched_at >= _SEARCH_SECONDS:
            self._searched_at = now
            self._search(sessions)
        for follower in self._followers:
            follower.poll(now)
        self._join_pages()

    def finish(self, sessions: list[Session], now: float) -> AgentResult:
        self._search(sessions)
        results = [follower.finish(None, now, cut=False) for follower in self._followers]
        self._join_pages()
        for _, _, page in self._parts:
            if page:
                page.close()
        return msgspec.structs.replace(
            results[-1],
            usage=total_usage([result.usage for result in results]),
            claimed=results[-1].block is None and any(result.claimed for result in results),
        )

    def _search(self, sessions: list[Session]) -> None:
        for place, session in enumerate(list(sessions)):
            env = session.env or self._context.env
            if place not in self._matched and (transcript := self._transcript_of(session, env)):
                self._matched.add(place)
                if all(known.session != transcript.session for known, _, _ in self._parts):
                    self._follow(transcript, env)

    def _transcript_of(self, session: Session, env: Mapping[str, str]) -> Transcript | None:
        reader = KINDS[session.agent].transcript if session.agent else None
        if session.agent is None or reader is None:
            return None
        if not session.name:
            return self._likeliest_transcript(session.agent, session, env)
        path = session.path
        if not path and re.fullmatch(r"[\w-]+", session.name):
            path = reader.locate(session.name, env)
        return Transcript(session.agent, path, session.name, session.born, None) if path else None

    def _likeliest_transcript(
        self, agent: str, session: Session, env: Mapping[str, str]
    ) -> Transcript | None:
        """A person's own conversations are in the same folder, and are passed over."""
        since = session.born - _CONTINUED_WITHIN_SECONDS if session.continued else session.born
        listed = list_transcripts(agent, self._context.tree, env, since)
        alike = [transcript for transcript in listed if transcript.headless in (None, session.headless)]
        if session.continued or not session.headless:
            started_at = self._context.started_at
            return next((newest for newest in reversed(alike) if _written_since(newest, started_at)), None)
        return next((oldest for oldest in alike if oldest.session not in self._taken), None)

    def _follow(self, transcript: Transcript, env: Mapping[str, str]) -> None:
        """A lap may run several agents. Each after the first gets a page of its own, joined to the lap's."""
        lap = self._context.folder
        folder = LapFolder(make_private(lap.path / f"part-{len(self._parts)}")) if self._parts else lap
        agent = msgspec.structs.replace(self._agent, name=transcript.agent, command=None)
        follower = Follower(agent, replace(self._context, folder=folder, env=env), transcript)
        self._parts.append(
            (transcript, follower, None if folder is lap else runner_log.Tail(folder.readable, 0))
        )
        self._taken.add(transcript.session)
        rows = [
            (transcript.agent, str(transcript.path), transcript.session) for transcript, _, _ in self._parts
        ]
        with contextlib.suppress(OSError, UnicodeError):
            write_private(lap.path / _RECORD, msgspec.json.encode(rows))

    def _join_pages(self) -> None:
        for _, _, page in self._parts:
            while page and (chunk := page.read()):
                runner_log.append(self._context.folder.readable, chunk)


def _written_since(transcript: Transcript, moment: float) -> bool:
    try:
        return transcript.path.stat().st_mtime >= moment
    except OSError:
        return False
