"""Follows one lap: writes its readable log, meters it, and at the end gives an account of it."""

import time
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from loopwatch.agents.events import parse
from loopwatch.agents.kind import LapContext
from loopwatch.agents.lines import Lines, changed_at, tail
from loopwatch.agents.meter import Meter
from loopwatch.agents.page import Page
from loopwatch.agents.plain import claims, crash_report, ending, read_plain
from loopwatch.agents.prices import Prices
from loopwatch.agents.reader import Reader, Transcript, TranscriptReader
from loopwatch.agents.registry import KINDS, environment
from loopwatch.agents.resets import plausible
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Block, Tokens, Usage

_POLL_SECONDS = 0.04
_SEARCH_SECONDS = 0.25  # Between two searches of the disk for transcripts.


class Follower:
    """It reads from the first byte, so it also recovers a lap that was cut off.

    Given a `transcript`, it follows that alone: the lap is one that something else started.
    """

    def __init__(self, agent: Agent, context: LapContext, transcript: Transcript | None = None) -> None:
        self.usage = Usage()
        self.tool: str | None = None
        self.output_at: float | None = None
        self.behind = False
        self._agent = agent
        self._context = context
        self._env = environment(agent, context.env)
        self._kind = kind = KINDS.get(agent.name or "")
        self._reader: Reader | None = None  # None: the output is plain text, and only its end is read.
        self._transcripts: dict[str, TranscriptReader] = {}
        self._events = 0
        self._searched_at = float("-inf")
        self._raw, self._stderr = Lines(context.folder.raw), Lines(context.folder.stderr)
        if kind is None or kind.stream is None:
            return
        self._meter = Meter(Prices(agent.prices, kind.vendor, by_family=kind.price_by_family), agent.model)
        if transcript or not kind.stream.tells_of_subscription:
            self._meter.notional = kind.on_subscription(self._env)
        if agent.model and kind.vendor:
            self._meter.prices.expect(agent.model)
        page = Page(context.folder.readable, context.tree)
        if transcript is None:
            self._reader = kind.stream(page, self._meter, agent.blocked_patterns)
        else:
            self._reader = self._follow(transcript.session, transcript.path, page)
        page.flush()

    def poll(self, now: float) -> None:
        if self._reader is None:
            written_at = changed_at(self._context.folder.raw)
            self.output_at = None if written_at is None else min(now, written_at)
            return
        deadline = time.monotonic() + _POLL_SECONDS
        self._step(self._reader, now, last=False)
        while self.behind and time.monotonic() < deadline:
            self._step(self._reader, now, last=False)
        unseen = () if self._reader.shows_subagents else self._transcripts.values()
        self.tool = next(filter(None, (source.tool for source in (*unseen, self._reader))), None)
        self.usage = self._meter.usage()

    def should_cut(self, now: float) -> Literal["blocked", "finished"] | None:
        if self._reader is None or self.behind or self.output_at is None:
            return None
        return self._reader.should_cut(now, self.output_at)

    def finish(self, exit_code: int | None, now: float, *, cut: bool) -> AgentResult:
        """`exit_code` is None where nobody saw the lap end; `cut` says that we ended it."""
        reader = self._reader
        self.poll(now)
        if reader is None:
            return self._plain_account(exit_code, now, cut)
        while self.behind:
            self._step(reader, now, last=False)
        self._step(reader, now, last=True)
        while self.behind:
            self._step(reader, now, last=True)
        reader.flush()
        reader.page.flush()
        self.usage, self.tool = self._meter.usage(wait=True), None
        streamed = bool(self._events or self._transcripts)
        account = (self._account if streamed else self._plain_account)(exit_code, now, cut)
        nothing_ran = (account.block or account.crash) and not reader.replied
        if nothing_ran and self.usage.tokens is None and (streamed or self._agent.command is None):
            self.usage = replace(self.usage, tokens=Tokens(), cost=self.usage.cost or 0.0)
        return replace(account, usage=self.usage)

    def _step(self, reader: Reader, now: float, *, last: bool) -> None:
        # Errors first: a notice that a later reply has overtaken must not be left standing.
        for line in self._new_lines(self._stderr, reader, now, last):
            reader.read_stderr(line[:4000].decode(errors="replace"))
        if not isinstance(reader, TranscriptReader):
            for line in self._new_lines(self._raw, reader, now, last):
                self._take(reader, line)
        if last or abs(now - self._searched_at) >= _SEARCH_SECONDS:
            self._search(reader, now)
        for transcript in self._transcripts.values():
            transcript.catch_up(now, last=last)
            self._heard(transcript.written_at if transcript is reader else None)
            if reader.retry and transcript.replied_at > reader.retry_at:
                reader.retry = None  # A subagent got through, which the stream does not show.
        self.behind = any(source.behind for source in (self._raw, self._stderr)) or any(
            transcript.behind for transcript in self._transcripts.values()
        )
        reader.page.flush()

    def _new_lines(self, source: Lines, reader: Reader, now: float, last: bool) -> list[bytes]:
        lines = source.read(last=last)
        if source.written_at is not None:
            # A log may be read long after it was written, and "in 2 hours" counts from then.
            reader.now = min(now, source.written_at)
            self._heard(reader.now)
        return lines

    def _heard(self, at: float | None) -> None:
        if at is not None:
            self.output_at = max(self.output_at or at, at)

    def _take(self, reader: Reader, line: bytes) -> None:
        is_json = line.lstrip().startswith(b"{")
        event = parse(line) if is_json else None
        if event is not None and reader.read(event):
            self._events += 1
        elif is_json:
            reader.page.note(line[:2400].decode(errors="replace"))
        else:
            reader.page.say(line.decode(errors="replace"))

    def _search(self, reader: Reader, now: float) -> None:
        if self._kind is None or self._kind.transcript is None:
            return
        for session in reader.sessions:
            if session not in self._transcripts and (
                path := self._kind.transcript.locate(session, self._env)
            ):
                transcript = self._follow(session, path, Page(None, self._context.tree))
                if not reader.shows_subagents:
                    transcript.extra_page = reader.page
        for transcript in self._transcripts.values():
            transcript.look_for_subagents()
        if self._transcripts or reader.sessions:
            self._searched_at = now

    def _follow(self, session: str, path: Path, page: Page) -> TranscriptReader:
        assert self._kind is not None and self._kind.transcript is not None
        # Transcripts keep milliseconds, and the lap's start may have more digits.
        since = self._context.started_at - 0.001
        reader = self._kind.transcript(page, self._meter, self._agent.blocked_patterns, path, session, since)
        self._transcripts[session] = reader
        return reader

    def _plain_account(self, exit_code: int | None, now: float, cut: bool) -> AgentResult:
        folder = self._context.folder
        return read_plain(
            self._agent, tail(folder.raw), tail(folder.stderr), exit_code, self.output_at or now, cut
        )

    def _account(self, exit_code: int | None, now: float, cut: bool) -> AgentResult:
        reader = self._reader
        assert reader is not None
        block = self._with_reset(reader.block or reader.retry, reader)
        if block is None and not (reader.ended or cut):
            block = self._plain_account(exit_code, now, cut).block
        denied = (name for source in (reader, *self._transcripts.values()) for name in source.denied)
        crash = None
        if not (block or cut or reader.replied) and (exit_code or reader.error):
            crash = crash_report(f"{tail(self._context.folder.stderr)}\n{reader.error or ''}", exit_code)
        return AgentResult(
            last_message=ending(reader.message),
            claimed=block is None and claims(reader.message, self._agent.promise),
            block=block,
            denied_tools=tuple(dict.fromkeys(denied)),
            crash=crash,
        )

    def _with_reset(self, block: Block | None, reader: Reader) -> Block | None:
        if block and block.cause in ("quota", "rate_limit"):
            for source in (reader, *self._transcripts.values()):
                if plausible(source.reset_at, reader.now):
                    return replace(block, reset_at=source.reset_at)
        return block
