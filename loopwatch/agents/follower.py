"""Follows one lap: writes its readable log, meters it, and at the end gives its result."""

import functools
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents.acp import AcpStream
from loopwatch.agents.kind import AgentKind, LapContext
from loopwatch.agents.lenient_json import parse
from loopwatch.agents.limits import plausible
from loopwatch.agents.lines import LineReader, changed_at, head, tail
from loopwatch.agents.meter import Meter
from loopwatch.agents.plain import LapEnding, both_ends, claims, crash_report, gist, read_plain, without_echo
from loopwatch.agents.prices import Prices
from loopwatch.agents.readable_log import ReadableLog
from loopwatch.agents.reader import ReaderCut, StreamReader, Transcript, TranscriptReader
from loopwatch.agents.registry import KINDS, environment, kind_of_stream
from loopwatch.base import units
from loopwatch.base.size_limits import STREAM_LINE_BYTES
from loopwatch.base.text import safe
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Block, Tokens, Usage
from loopwatch.core.rules.blocks import NEEDS_A_PERSON

POLL_SECONDS = 0.04
# Of processor time, once a lap has ended. An agent can print far faster than its events can be read.
_CATCH_UP_SECONDS = 3.0
_CATCH_UP_AFTER_A_CUT_SECONDS = 0.25
_SEARCH_SECONDS = 0.25  # Between two searches of the disk for transcripts.
_OPENING_LINES = 200  # A wrapper may print this much before the stream of the agent that it starts.
_OPENING_CHUNKS = 32


class Follower:
    """Follows an agent's output. It reads from the first byte, so it also recovers a lap that was cut off.

    Given a `transcript`, it follows that alone: the lap is one that something else started.
    A plain command is read as a known agent from the moment that its output shows it to be one.
    """

    def __init__(self, agent: Agent, context: LapContext, transcript: Transcript | None = None) -> None:
        self.usage = Usage()
        self.tool: str | None = None
        self.output_at: float | None = None
        self.behind = False
        self._agent = agent
        self._context = context
        self._env = environment(agent, context.env)
        self._kind = KINDS.get(agent.name or "")
        self._reader: StreamReader | None = None  # None: the output is plain text, and only its end is read.
        self._transcripts: dict[str, TranscriptReader] = {}
        self._events = 0
        self._cut_for: Block | None = None  # What an agent prints as it is cut must not hide why it was.
        self._said_after_the_stream: deque[str] = deque(maxlen=20)  # Plain lines since the last event.
        self._searched_at = float("-inf")
        self._raw = LineReader(context.folder.raw)
        self._stderr = LineReader(context.folder.stderr)
        self._opening: LineReader | None = None  # Of a plain command, until it is known what that prints.
        self._opening_lines = 0
        self._guessed = self._kind is None and not agent.acp
        if agent.acp:
            self._meter = Meter(Prices(agent.prices, "", by_family=False), agent.model)
            page = ReadableLog(context.folder.readable, context.tree)
            self._reader = AcpStream(page, self._meter, agent.blocked_patterns)
            page.flush()
        elif self._kind is None:
            self._opening = LineReader(context.folder.raw)
        elif self._kind.stream is not None:
            self._read_as(self._kind, transcript)

    def _read_as(self, kind: AgentKind, transcript: Transcript | None = None) -> None:
        assert kind.stream is not None
        agent = self._agent
        context = self._context
        self._kind = kind
        prices = Prices(agent.prices, kind.vendor, by_family=kind.price_by_family)
        self._meter = Meter(prices, agent.model, kind.login(agent, self._env, context.tree))
        if agent.model and kind.vendor:
            self._meter.prices.expect(agent.model)
        page = ReadableLog(context.folder.readable, context.tree)
        if transcript is None:
            self._reader = kind.stream(page, self._meter, agent.blocked_patterns)
        else:
            self._reader = self._follow(transcript.session, transcript.path, page)
        page.flush()

    def _recognise(self, *, last: bool) -> None:
        """Looks for a known agent's first event. A flood with no line ends is given up on after 2 MB."""
        for _ in range(_OPENING_CHUNKS):
            if self._opening is None:
                return
            opening = self._opening
            for line in opening.read(last=last)[: _OPENING_LINES - self._opening_lines]:
                self._opening_lines += 1
                if kind := kind_of_stream(line):
                    self._opening = None
                    self._read_as(kind)
                    return
            if self._opening_lines >= _OPENING_LINES:
                self._opening = None
            elif not opening.behind:
                return
        self._opening = None

    def poll(self, now: float) -> None:
        self._recognise(last=False)
        if self._reader is None:
            written_at = changed_at(self._context.folder.raw)
            self.output_at = None if written_at is None else min(now, written_at)
            return
        deadline = time.monotonic() + POLL_SECONDS
        self._step(self._reader, now, last=False)
        while self.behind and time.monotonic() < deadline:
            self._step(self._reader, now, last=False)
        unseen = () if self._reader.shows_subagents else self._transcripts.values()
        self.tool = next(filter(None, (source.tool for source in (*unseen, self._reader))), None)
        self.usage = self._usage(wait=False)

    def _usage(self, *, wait: bool) -> Usage:
        usage = self._meter.usage(wait=wait)
        if self._agent.acp and not self._meter.transcript.groups and (usage.tokens or usage.cost):
            return replace(usage, partial=True)
        return usage

    @property
    def awaits_price(self) -> bool:
        """Tells whether the agent is spending tokens whose price is still being looked up."""
        return self._reader is not None and not self._reader.ended and self._meter.awaits_price

    @property
    def has_spoken(self) -> bool:
        """Over ACP a banner does not count: a CLI that was not started in that mode prints one, and waits."""
        return self._events > 0 if self._agent.acp else self.output_at is not None

    def should_cut(self, now: float) -> ReaderCut | None:
        if self._reader is None or self.behind or self.output_at is None:
            return None
        source = self._reader
        cut = source.should_cut(now, self.output_at)
        if cut is None and (waiting := self._retrying_on_disk(source)):
            source = waiting
            cut = waiting.should_cut(now, self.output_at)
        if cut == "blocked":
            self._cut_for = source.block or source.retry
        if cut == "finished" and self._may_go_on_after_its_result(source):
            return None
        return cut

    def _may_go_on_after_its_result(self, source: StreamReader) -> bool:
        if self._guessed:
            return True  # A script may well go on in silence after its agent has finished.
        # After a claim, what is left running is a server.
        return source.awaits_command and not self._claims(source.message)

    def _claims(self, message: str) -> bool:
        return claims(message, self._agent.promise)

    def _retrying_on_disk(self, reader: StreamReader) -> TranscriptReader | None:
        """Returns the transcript that shows the CLI waiting out an error, where its stream does not."""
        if reader.ended:
            return None
        for transcript in self._transcripts.values():
            if transcript.alone_tells_of_retries and transcript.retry:
                return transcript
        return None

    def finish(
        self,
        exit_code: int | None,
        now: float,
        *,
        cut: bool,
        changed_files: Callable[[], bool | None] = lambda: None,
    ) -> AgentResult:
        """`exit_code` is None where nobody saw the lap end; `cut` says that we ended it."""
        ending = LapEnding(exit_code, cut, functools.cache(changed_files))
        self._recognise(last=True)
        self.poll(now)
        reader = self._reader
        if reader is None:
            return self._plain_agent_result(now, ending)
        self._read_to_the_end(reader, now, ending)
        if self._has_streamed:
            result = self._agent_result(reader, now, ending)
        else:
            result = self._plain_agent_result(now, ending)
        if self.usage.tokens is None and self._surely_spent_nothing(reader, result):
            self.usage = replace(self.usage, tokens=Tokens(), cost=self.usage.cost or 0.0)
        sessions = reader.sessions or list(self._transcripts)
        return replace(
            result,
            usage=self.usage,
            agent=self._kind.name if self._kind else None,
            session=sessions[-1] if sessions else None,
        )

    @property
    def _has_streamed(self) -> bool:
        return bool(self._events or self._transcripts)

    def _surely_spent_nothing(self, reader: StreamReader, result: AgentResult) -> bool:
        nothing_ran = bool(result.block or result.crash) and not reader.replied
        would_have_told = not self._agent.acp and (self._has_streamed or self._agent.command is None)
        return nothing_ran and would_have_told

    def _read_to_the_end(self, reader: StreamReader, now: float, ending: LapEnding) -> None:
        """Reads the rest of the output, closes the readable log, and settles the usage."""
        was_cut_just_now = ending.cut and ending.exit_code is not None
        seconds = _CATCH_UP_AFTER_A_CUT_SECONDS if was_cut_just_now else _CATCH_UP_SECONDS
        is_whole = self._catch_up(reader, now, seconds)
        self._step(reader, now, last=True)
        while self.behind:
            self._step(reader, now, last=True)
        reader.flush()
        reader.conclude(ending, speaks_to_us="<question>" in reader.message or self._claims(reader.message))
        reader.page.flush()
        self.usage = self._usage(wait=True)
        self.tool = None
        if not (is_whole or self._meter.settled):
            self.usage = replace(self.usage, partial=True)

    def _catch_up(self, reader: StreamReader, now: float, seconds: float) -> bool:
        """Reads what is left, and tells whether that was all of it. Of a flood, it goes on to the end."""
        deadline = time.thread_time() + seconds
        while self.behind and time.thread_time() < deadline:
            self._step(reader, now, last=False)
        skipped = 0
        if self.behind:
            skipped = sum(log.skip_to_the_end(STREAM_LINE_BYTES) for log in (self._raw, self._stderr))
        if skipped:
            self._meter.settled = False
            reader.page.warn(f"{units.size(skipped)} came too fast to be read here. The raw log has it.")
        while self.behind:
            self._step(reader, now, last=False)
        return not skipped

    def _step(self, reader: StreamReader, now: float, *, last: bool) -> None:
        # Errors first: a notice that a later reply has overtaken must not be left standing.
        for line in self._new_lines(self._stderr, reader, now, last):
            reader.take_stderr(line[:4000].decode(errors="replace"))
        if not isinstance(reader, TranscriptReader):
            for line in self._new_lines(self._raw, reader, now, last):
                self._take(reader, line)
        if last or abs(now - self._searched_at) >= _SEARCH_SECONDS:
            self._search(reader, now)
        self._read_transcripts(reader, now, last=last)
        is_a_transcript_behind = any(transcript.behind for transcript in self._transcripts.values())
        self.behind = self._raw.behind or self._stderr.behind or is_a_transcript_behind
        reader.page.flush()

    def _read_transcripts(self, reader: StreamReader, now: float, *, last: bool) -> None:
        for transcript in self._transcripts.values():
            transcript.catch_up(now, last=last)
            if transcript is reader:
                self._heard(transcript.written_at)
            if reader.retry and transcript.replied_at > reader.retry_at:
                reader.retry = None  # A subagent got through, which the stream does not show.

    def _new_lines(self, source: LineReader, reader: StreamReader, now: float, last: bool) -> list[bytes]:
        lines = source.read(last=last)
        if source.written_at is not None:
            # A log may be read long after it was written, and "in 2 hours" counts from then.
            reader.now = min(now, source.written_at)
            self._heard(reader.now)
        return lines

    def _heard(self, at: float | None) -> None:
        if at is not None:
            self.output_at = max(self.output_at or at, at)

    def _take(self, reader: StreamReader, line: bytes) -> None:
        is_json = line.lstrip().startswith(b"{")
        event = parse(line) if is_json else None
        if event is not None and reader.read(event):
            self._events += 1
            self._said_after_the_stream.clear()
        elif is_json:
            reader.page.note(line[:2400].decode(errors="replace"))
        else:
            reader.page.say(line.decode(errors="replace"))
            self._said_after_the_stream.append(line[:4000].decode(errors="replace"))

    def _sessions_to_look_for(self, reader: StreamReader) -> list[str]:
        if not reader.sessions and reader.names_its_session_late and self._context.session:
            return [self._context.session]
        return reader.sessions

    def _search(self, reader: StreamReader, now: float) -> None:
        """Finds the transcripts that the agent has begun to write, and its subagents'."""
        self._kind = self._kind or KINDS.get(reader.known_as or "")
        if self._kind is None or self._kind.transcript is None:
            return
        sessions = self._sessions_to_look_for(reader)
        for session in sessions:
            if session in self._transcripts:
                continue
            if path := self._kind.transcript.locate(session, self._env):
                transcript = self._follow(session, path, ReadableLog(None, self._context.tree))
                if not reader.shows_subagents:
                    transcript.extra_page = reader.page
        for transcript in self._transcripts.values():
            transcript.look_for_subagents()
        if self._transcripts or sessions:
            self._searched_at = now

    def _follow(self, session: str, path: Path, page: ReadableLog) -> TranscriptReader:
        assert self._kind is not None and self._kind.transcript is not None
        # Transcripts keep milliseconds, and the lap's start may have more digits.
        since = self._context.started_at - 0.001
        reader = self._kind.transcript(page, self._meter, self._agent.blocked_patterns, path, session, since)
        self._transcripts[session] = reader
        return reader

    def _plain_agent_result(self, now: float, ending: LapEnding) -> AgentResult:
        folder = self._context.folder
        prompt = head(folder.prompt, STREAM_LINE_BYTES).decode(errors="replace")
        output, errors = (without_echo(tail(log), prompt) for log in (folder.raw, folder.stderr))
        return read_plain(self._agent, output, errors, self.output_at or now, ending)

    def _block_in_the_stream(self, reader: StreamReader, ending: LapEnding) -> Block | None:
        cut_for = self._cut_for if ending.cut else None
        block = self._with_reset(reader.block or reader.retry or cut_for, reader)
        if block is None and (waiting := self._retrying_on_disk(reader)):
            block = waiting.retry
        if block and self._guessed and block.cause in NEEDS_A_PERSON and ending.went_well():
            return None  # The script went on to do the work some other way.
        return block

    def _agent_result(self, reader: StreamReader, now: float, ending: LapEnding) -> AgentResult:
        block = self._block_in_the_stream(reader, ending)
        context_full = reader.context_full
        died_unexplained = block is None and not (reader.ended or ending.cut or context_full)
        if died_unexplained:
            beside = self._result_beside_the_stream(now, ending)
            block = beside.block
            context_full = beside.context_full
        claimed = self._has_claimed(reader)
        error = None if block or context_full else self._error(reader, ending, claimed=claimed)
        return AgentResult(
            last_message=both_ends(safe(reader.message).strip()),
            claimed=claimed and block is None,
            block=block,
            denied_tools=self._denied_tools(reader),
            crash=None if reader.replied else error,
            error=gist(reader.error or error) if error else None,
            context_full=context_full,
        )

    def _has_claimed(self, reader: StreamReader) -> bool:
        if self._claims(reader.message):
            return True
        # A script around the agent may print the promise itself.
        return self._guessed and self._claims("\n".join(self._said_after_the_stream))

    def _error(self, reader: StreamReader, ending: LapEnding, *, claimed: bool) -> str | None:
        if ending.cut or reader.capped:
            return None
        if reader.error:  # Beside an error event, stderr has only warnings and stack traces.
            return crash_report(reader.error, ending.exit_code)
        if ending.exit_code and not claimed:
            return crash_report(tail(self._context.folder.stderr), ending.exit_code)
        return None

    def _denied_tools(self, reader: StreamReader) -> tuple[str, ...]:
        names = list(reader.denied)
        for transcript in self._transcripts.values():
            names += transcript.denied
        return tuple(dict.fromkeys(names))

    def _result_beside_the_stream(self, now: float, ending: LapEnding) -> AgentResult:
        """A CLI that dies may say why in plain text. Its events hold prose, and are left out."""
        output = "\n".join(self._said_after_the_stream)
        errors = tail(self._context.folder.stderr)
        return read_plain(self._agent, output, errors, self.output_at or now, ending)

    def _with_reset(self, block: Block | None, reader: StreamReader) -> Block | None:
        if block and block.cause in ("quota", "rate_limit"):
            for source in (reader, *self._transcripts.values()):
                if plausible(source.reset_at, reader.now):
                    return replace(block, reset_at=source.reset_at)
        return block
