"""What is common to reading any agent's stream or transcript: the state of the lap so far."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from loopwatch.agents.lenient_json import StreamEvent, moment, parse, text
from loopwatch.agents.limits import LimitPatterns, block_of_error, is_full_context, plausible
from loopwatch.agents.lines import LineReader
from loopwatch.agents.meter import Meter
from loopwatch.agents.plain import LapEnding, both_ends
from loopwatch.agents.readable_log import ReadableLog
from loopwatch.base.text import one_line
from loopwatch.core.model.usage import Block, BlockCause

# A CLI that retries keeps the lap's context, so it is left to try for a while, unless trying cannot help.
_RETRY_SECONDS: dict[BlockCause, float] = {
    "auth": 3,
    "credit": 3,
    "quota": 3,
    "offline": 60,
    "rate_limit": 300,
    "overloaded": 300,
    "error": 300,
}
_LONGEST_SLEEP_SECONDS = 60
_QUOTA_SILENCE_SECONDS = 5
# Nothing keeps stdout and stderr in order. A retry takes longer than this, so a quicker reply came before.
_PIPE_LAG_SECONDS = 0.5
# A CLI that compacts its context and overflows it again, with no tool run between, may do so for ever.
_MOST_OVERFLOWS = 3
_KEPT_CHARACTERS = 64_000
_MOST_NAMES = 32
_REMEMBERED_ROWS = 2048

ReaderCut = Literal["blocked", "finished", "context"]


class StreamReader:
    """An agent's file subclasses this, and turns each event into calls of the methods below."""

    # How long to wait in silence after a rate limit, and after the result.
    sleep_seconds = 120.0
    exit_seconds = 10.0
    shows_subagents = False  # If not, they are shown from the transcript.
    names_its_session_late = False  # Then its transcript is looked for under the id that we gave it.

    def __init__(self, page: ReadableLog, meter: Meter, patterns: LimitPatterns) -> None:
        self.page = page
        self.meter = meter
        self.now = 0.0  # When the line in hand was written.
        self.sessions: list[str] = []
        self.known_as: str | None = None  # Behind a protocol, the agent that it has turned out to be.
        self.message = ""
        self.denied: list[str] = []
        self.replied = False
        self.replied_at = 0.0
        self.ended = False
        self.error: str | None = None
        self.capped = False  # The error is only that it reached a cap on turns or cost that it was given.
        self.awaits_command = False  # It has given its result, and goes on when a background command ends.
        self.block: Block | None = None  # What ended the lap.
        self.retry: Block | None = None  # What the CLI is waiting out.
        self.retry_at = 0.0
        self.reset_at: float | None = None  # Where the agent gives it as a number, which beats its prose.
        self._retry_since = 0.0
        self._unordered_until = 0.0
        self._error_is_overflow = False
        self._overflows = 0  # Since the last tool.
        self._patterns = patterns
        self._tools: dict[str, str] = {}

    def read(self, event: StreamEvent) -> bool:
        """Takes one event, and returns False if it is of no known kind."""
        raise NotImplementedError

    def take_stderr(self, line: str) -> None:
        """Has the agent's `read_stderr` read the line. A retry found there is not in order with stdout."""
        standing = self.retry
        self.read_stderr(line)
        if self.retry is not standing:
            self._unordered_until = self.retry_at + _PIPE_LAG_SECONDS

    def read_stderr(self, line: str) -> None:
        self.page.note(line)

    def flush(self) -> None:
        """Show whatever was held back for the rest of its line."""

    def conclude(self, ending: LapEnding, *, speaks_to_us: bool) -> None:
        """The lap is over. `speaks_to_us`: its last message is a claim or a question, and so no error."""

    @property
    def tool(self) -> str | None:
        return next(reversed(self._tools.values()), None)

    @property
    def context_full(self) -> bool:
        return self._overflows >= _MOST_OVERFLOWS or (self._error_is_overflow and self.error is not None)

    def should_cut(self, now: float, output_at: float) -> ReaderCut | None:
        if self._overflows >= _MOST_OVERFLOWS:
            return "context"
        if self.ended and now - output_at >= self.exit_seconds:
            return "blocked" if self.block else "finished"
        if self.retry is None:
            return None
        # After other errors, silence is more often a model that thinks than a CLI that sleeps.
        silence = {"quota": _QUOTA_SILENCE_SECONDS, "rate_limit": self.sleep_seconds}.get(self.retry.cause)
        asleep = silence is not None and now - self.retry_at >= silence
        will_sleep = (self.retry.reset_at or 0) - self.retry_at > _LONGEST_SLEEP_SECONDS
        futile = self.retry_at - self._retry_since >= _RETRY_SECONDS[self.retry.cause]
        return "blocked" if asleep or will_sleep or futile else None

    def begin(self, session: str) -> None:
        """A session starts. A command may run several, one after another."""
        self.ended = False
        # The id becomes part of a file's name, and an argument.
        named = re.fullmatch(r"\w[\w-]{0,79}", session, re.ASCII)
        if named and session not in self.sessions and len(self.sessions) < _MOST_NAMES:
            self.sessions.append(session)

    def progress(self, at: float | None = None) -> None:
        """The model has replied, so whatever went wrong before that is over."""
        self.replied = True
        self.ended = False
        self.error = self.block = None
        self.replied_at = max(self.replied_at, at or 0.0)
        if at is None:
            self.got_through()
        elif at >= self.retry_at:
            self.retry = None

    def got_through(self) -> None:
        """The line in hand shows the model at work. It bears no time of its own."""
        if self.now >= self._unordered_until:
            self.retry = None

    def say(self, message: str, *, nested: bool = False, more: bool = False) -> None:
        if message.strip():
            self.page.say(message, nested=nested)
            if not nested:
                self.keep(f"{self.message}\n{message}" if more else message)

    def keep(self, message: str) -> None:
        self.message = both_ends(message, _KEPT_CHARACTERS)

    def start_tool(self, key: str, name: str, arguments: StreamEvent, *, nested: bool = False) -> None:
        self._overflows = 0
        self._tools[key[:200]] = self.page.call(name, arguments, nested=nested)
        if len(self._tools) > _MOST_NAMES:
            del self._tools[next(iter(self._tools))]

    def is_running(self, key: str) -> bool:
        return key[:200] in self._tools

    def name_of_tool(self, key: str) -> str:
        return self._tools.get(key[:200], "").partition(" ")[0]

    def end_tool(self, key: str, output: str, *, failed: bool = False, nested: bool = False) -> None:
        name = self._tools.pop(key[:200], "").lower()
        # What these print is only that they worked.
        if failed or not name.startswith(("edit", "multiedit", "write", "replace", "todo")):
            # A file's own text, or a subagent's report, is folded whole: its last lines say nothing.
            preview = failed or not name.startswith(("read", "agent"))
            self.page.result(output, failed=failed, nested=nested, preview=preview)

    def forget_tools(self) -> None:
        self._tools.clear()

    def deny(self, name: str) -> None:
        if (name := one_line(name, 60)) and name not in self.denied and len(self.denied) < _MOST_NAMES:
            self.denied.append(name)
            self.page.warn(f"{name} was denied")

    def retrying(
        self, message: str, *, status: int = 0, code: str = "", delay: float | None = None, at: float = 0.0
    ) -> None:
        if message == self.error:  # Some CLIs say only after an error that they will try again.
            self.error = self.block = None
            self.page.note("It will try again.")
        else:
            self.page.warn(message)
        at = at or self.now
        # A short delay is the CLI's own backoff. Taken for the reset, it would use up our tries in minutes.
        reset_at = at + delay if delay and delay > _LONGEST_SLEEP_SECONDS else None
        block = self._classify(message, status, code, reset_at)
        if block and at >= self.replied_at:
            if self.retry is None or self.retry.cause != block.cause:
                self._retry_since = at
            self.retry = block
            self.retry_at = at

    def fail(self, message: str, *, status: int = 0, code: str = "", reset_at: float | None = None) -> None:
        message = message[:4000] or code[:200] or "The agent reported an error."
        if message != self.error:
            self.page.error(message)
        elif self.block or self._error_is_overflow:
            return  # The same error again, perhaps with less detail.
        self.error = message
        self.retry = None
        self._error_is_overflow = status != 429 and is_full_context(f"{code[:2000]} {message}")
        if self._error_is_overflow:
            self._overflows += 1
        self.block = None if self._error_is_overflow else self._classify(message, status, code, reset_at)

    def end(self) -> None:
        self.ended = True
        self.retry = None
        self.forget_tools()

    def _classify(self, message: str, status: int, code: str, reset_at: float | None) -> Block | None:
        block = block_of_error(
            message, self.now, None, status=status or None, code=code[:2000], patterns=self._patterns
        )
        if block and block.cause not in ("auth", "credit") and plausible(reset_at, self.now):
            return replace(block, reset_at=reset_at)
        return block


@dataclass(frozen=True)
class Transcript:
    """Describes one session, as its agent keeps it on disk."""

    agent: str
    path: Path
    session: str
    started_at: float
    headless: bool | None  # False: a person's conversation. None: the file does not say.


class TranscriptReader(StreamReader):
    """Follows one session's file and those of its subagents, from the lap's start on."""

    alone_tells_of_retries = False  # The stream is silent while the CLI waits out an error.

    def __init__(
        self, page: ReadableLog, meter: Meter, patterns: LimitPatterns, path: Path, session: str, since: float
    ) -> None:
        super().__init__(page, meter, patterns)
        self.path = path
        self.session = session
        self.since = since
        self.behind = False
        self.written_at: float | None = None
        self.nested = False  # The row in hand is a subagent's.
        # For what the stream does not show. Beside a stream, `page` is one that drops its entries.
        self.extra_page = self._main_page = page
        self._files = {path: LineReader(path)}
        self._seen: dict[str, None] = {}

    @staticmethod
    def locate(session: str, env: Mapping[str, str]) -> Path | None:
        raise NotImplementedError

    @staticmethod
    def list_all(tree: Path, env: Mapping[str, str], since: float) -> Iterator[Transcript]:
        """Yields the work tree's sessions. Those that were last written before `since` may be left out."""
        raise NotImplementedError

    def subagent_files(self) -> Iterable[Path]:
        raise NotImplementedError

    def look_for_subagents(self) -> None:
        self._files |= {path: LineReader(path) for path in self.subagent_files() if not self.follows(path)}

    def follows(self, path: Path) -> bool:
        return path in self._files

    def enter(self, *, nested: bool) -> None:
        self.nested = nested
        self.page = self.extra_page if nested else self._main_page

    def is_new(self, key: str) -> bool:
        """Tells whether a key is seen for the first time. Some agents write a row again when it changes."""
        if key[:200] in self._seen:
            return False
        self._seen[key[:200]] = None
        if len(self._seen) > _REMEMBERED_ROWS:
            del self._seen[next(iter(self._seen))]
        return True

    def catch_up(self, now: float, *, last: bool) -> None:
        """Reads one more chunk of each file. Subagents come first: they end before the session does."""
        for path, lines in reversed(self._files.items()):
            self.enter(nested=path != self.path)
            rows = lines.read(last=last)
            if lines.written_at is not None:
                self.now = min(now, lines.written_at)
                self.written_at = max(self.written_at or 0.0, self.now)
            for row in filter(None, map(parse, rows)):
                at = moment(text(row, "timestamp"))
                if at is not None and at < self.since:
                    self.meter.resumed = True
                else:
                    self.now = min(now, at or self.now)
                    self.read(row)
        self.behind = any(lines.behind for lines in self._files.values())


# For agents that send their text in pieces, with no event for the whole message.

_LONGEST_HELD_LINE = 4000


class PieceReader(StreamReader):
    """Shows the text a line at a time, and keeps the pieces since the last break as the message."""

    _held = ""
    _talking = False

    def hear(self, piece: str) -> None:
        self.progress()
        self.keep(self.message + piece if self._talking else piece)
        self._talking = True
        lines, end, self._held = (self._held + piece).rpartition("\n")
        if end:
            self.page.say(lines)
        if len(self._held) > _LONGEST_HELD_LINE:
            self.flush()

    def end_message(self) -> None:
        self.flush()
        self._talking = False

    def flush(self) -> None:
        if self._held:
            self.page.say(self._held)
        self._held = ""
