"""Any agent that speaks the Agent Client Protocol. `acp_client.py` talks to it, and this reads the talk.

The protocol has no code for a limit, and usage is optional. So an error is known by its words, a turn that
ends with nothing done is taken for one, and the usage is marked as partial. Where the agent turns out to be
one that has a file here, its own transcript fills those gaps.
"""

import re
import sys
from pathlib import Path

from loopwatch import __version__
from loopwatch.agents import opencode
from loopwatch.agents.lenient_json import StreamEvent, child, children, number, text, whole
from loopwatch.agents.limits import block_in_output
from loopwatch.agents.plain import LapEnding
from loopwatch.agents.reader import PieceReader, ReaderCut
from loopwatch.base.text import one_line
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Block, Tokens

MAY_DO = "do whatever it asks permission for: loopwatch grants every request that it makes over ACP"
CANCEL_SECONDS = 4.0  # How long an agent has to cancel its turn, before its processes are ended.

_CLIENT = Path(__file__).with_name("acp_client.py")
# By the name that an agent gives itself.
_KNOWN_AGENTS = {"copilot": "copilot", "gemini-cli": "gemini", "opencode": "opencode", "qwen-code": "qwen"}
_TOOLS = {"execute": "Bash", "fetch": "Fetch", "think": "Think", "other": ""}
_MARKS = {"completed": "☑", "in_progress": "▶"}
_RETRY = re.compile(r"\[Retry \d+/\d+\] ")
_AT_ONCE_SECONDS = 30
_SILENCE_SECONDS = 600
_MOST_CALLS = 64
_MOST_PLAN_ENTRIES = 40


def client_argv(agent: Agent, cancel_file: Path) -> list[str]:
    """Says what goes before the agent's own command. It stays outside any sandbox, and starts that too."""
    return [sys.executable, "-I", "-S", str(_CLIENT), str(cancel_file), __version__, agent.model or ""]


def _tokens(usage: StreamEvent) -> Tokens:
    """Agents differ on whether the input includes the cache, and the output the thinking. The total tells."""
    read = whole(usage, "cachedReadTokens")
    written = whole(usage, "cachedWriteTokens")
    fresh, output, total = (whole(usage, key) for key in ("inputTokens", "outputTokens", "totalTokens"))
    if total and fresh + read + written + output > total:
        fresh = max(0, fresh - read - written)
    return Tokens(fresh, read, written, max(output, total - fresh - read - written))


def _current_model(session: StreamEvent) -> str:
    settings = [
        setting for setting in children(session, "configOptions") if setting.get("category") == "model"
    ]
    name = text(settings[0], "currentValue") if settings else text(child(session, "models"), "currentModelId")
    return name.rpartition("|")[2].partition("(")[0]  # Qwen Code puts the provider on both sides.


def _words_in(value: object, depth: int = 0) -> list[str]:
    """An error's `data` has no set form, and is often where its reason is."""
    if isinstance(value, dict) and depth < 3:
        return [word for inner in value.values() for word in _words_in(inner, depth + 1)]
    return [value] if isinstance(value, str) else []


class AcpStream(PieceReader):
    sleep_seconds = 60.0
    _turn_began_at: float | None = None
    _turn_seconds = 0.0
    _used_a_tool = False
    _stop_reason = ""
    _message_id = ""
    _last_piece = ""
    _thought = ""
    _plan: tuple[str, ...] = ()
    _tokens = Tokens()
    _cost: float | None = None
    _calls: dict[str, StreamEvent] | None = None  # What is known of the calls that have not ended.

    def read(self, event: StreamEvent) -> bool:
        method = text(event, "method")
        params = child(event, "params")
        if method == "session/update":
            self._update(child(params, "update"))
        elif method == "session/request_permission":
            self._tool(child(params, "toolCall"), is_final=True)
        elif method == "_loopwatch/denied":
            self.deny(text(child(params, "toolCall"), "title") or "a tool")
        elif method == "_loopwatch/authenticating":
            self.error = None
            self.block = None
            self.ended = False
            self.page.note(f"Authenticating: {text(params, 'name')}")
        elif method == "_loopwatch/failed":
            self.fail(text(params, "message"))
        elif error := child(event, "error"):
            self._error(error)
        elif not method:
            self._answer(child(event, "result"))
        return "jsonrpc" in event

    def read_stderr(self, line: str) -> None:
        if notice := opencode.retry_notice(line):
            self.retrying(notice[0], at=min(self.now, notice[1] or self.now))
        elif not line.startswith((" ", "}")):  # The rest of a stack trace, or of a request that it logs.
            super().read_stderr(line)

    def should_cut(self, now: float, output_at: float) -> ReaderCut | None:
        if not (self.ended or self.tool) and now - output_at >= _SILENCE_SECONDS:
            # Some agents sleep until a limit resets, and the protocol has no way to say so.
            message = f"It sent nothing for {_SILENCE_SECONDS // 60} minutes, with no tool running."
            self.block = self.retry or Block("error", message)
            return "blocked"
        return super().should_cut(now, output_at)

    def conclude(self, ending: LapEnding, *, speaks_to_us: bool) -> None:
        if ending.cut or self.error or self._stop_reason != "end_turn":
            return
        did_nothing = not self._used_a_tool and not speaks_to_us and not ending.changed_files()
        if did_nothing and (self._turn_seconds < _AT_ONCE_SECONDS or not self.message.strip()):
            self.replied = False
            silent = "The agent ended its turn without a word or a tool call. Check its login and account."
            self.fail(self.message.strip() or silent)
        elif not speaks_to_us and self._ends_with_an_error(ending):
            self.fail(self._last_piece.strip())

    def _ends_with_an_error(self, ending: LapEnding) -> bool:
        """An agent that passes an error off as its reply sends it in one piece. A model's come in many."""
        piece = self._last_piece.strip()
        if re.match(r"(?:API )?Error: ", piece):
            return self.message.strip() == piece or bool(re.search(r"\b[45]\d\d\b", piece))
        is_limit = block_in_output(piece, self.now, None, failed=False) is not None
        return is_limit and self.message.strip() == piece and not ending.changed_files()

    def flush(self) -> None:
        self.page.thought(self._thought)
        self._thought = ""
        super().flush()

    def _error(self, error: StreamEvent) -> None:
        self.end_message()
        message = text(error, "message")
        details = _words_in(error.get("data"))
        sentences = [detail for detail in details if " " in detail and detail not in message]
        code = whole(error, "code")
        status = code if 400 <= code < 600 else 0  # Gemini CLI puts HTTP's status there.
        self.fail(": ".join([message, *sentences]), status=status, code=" ".join(details))
        self.end()

    def _answer(self, result: StreamEvent) -> None:
        if about := child(result, "agentInfo"):
            self.known_as = _KNOWN_AGENTS.get(text(about, "name").lower())
            self.page.note(f"{text(about, 'title') or text(about, 'name')} {text(about, 'version')} · ACP")
        if "sessionId" in result:
            self.begin(text(result, "sessionId"))
            self._turn_began_at = self.now
            if not self.meter.model(""):  # One that the person named takes its place.
                self.meter.model(_current_model(result))
        if "stopReason" in result:
            self._turn_ended(text(result, "stopReason"), child(result, "usage"))

    def _turn_ended(self, reason: str, usage: StreamEvent) -> None:
        self.end_message()
        self._stop_reason = reason
        self._turn_seconds = self.now - (self._turn_began_at or self.now)
        if usage:
            self._tokens = _tokens(usage)
            self._count()
        if reason == "refusal":
            self.fail("The model refused to go on.")
        elif reason != "end_turn":
            self.page.note(f"The turn was stopped: {reason}")
        self.end()

    def _count(self) -> None:
        if self._tokens.total or self._cost:
            self.meter.totals.record("turn", self.meter.model(""), self._tokens, self._cost)

    def _update(self, update: StreamEvent) -> None:
        kind = update.get("sessionUpdate")
        piece = text(child(update, "content"), "text")
        if usage := child(update, "_meta", "usage"):
            self.meter.stream.record("", self.meter.model(""), _tokens(usage))
        if kind == "agent_message_chunk" and piece:
            self._say_piece(piece, text(update, "messageId")[:200])
        elif kind == "agent_thought_chunk" and _RETRY.match(piece):
            self.retrying(piece)
        elif kind == "agent_thought_chunk":
            self.got_through()
            self._thought = (self._thought + piece)[:2400]
        elif kind in ("tool_call", "tool_call_update"):
            self._tool(update, is_final=update.get("status") in ("completed", "failed"))
        elif kind == "plan":
            self._show_plan(children(update, "entries"))
        elif kind == "usage_update" and child(update, "cost").get("currency") == "USD":
            self._cost = number(child(update, "cost"), "amount") or None  # The session's, so far.
            self._count()

    def _say_piece(self, piece: str, message_id: str) -> None:
        if self._thought or message_id != self._message_id:
            self.end_message()
        self._message_id = message_id
        self._last_piece = piece[:4000]
        self.hear(piece)

    def _tool(self, news: StreamEvent, *, is_final: bool) -> None:
        """A call is described over several messages. It is shown once they say what it does."""
        key = text(news, "toolCallId")[:200]
        calls = self._calls or {}
        self._calls = calls
        if key not in calls:
            self.end_message()
            self.progress()
            self._used_a_tool = True
            self._last_piece = ""
        call = calls[key] = calls.get(key, {}) | {name: value for name, value in news.items() if value}
        has_ended = call.get("status") in ("completed", "failed")
        is_described = call.get("status") == "in_progress" or text(child(call, "rawInput"), "command")
        if not self.is_running(key) and (is_final or is_described):
            self.start_tool(key, *_described(call))
        if has_ended:
            output = "\n".join(text(child(part, "content"), "text") for part in children(news, "content"))
            self.end_tool(key, output, failed=call.get("status") == "failed")
            del calls[key]
        elif len(calls) > _MOST_CALLS:
            del calls[next(iter(calls))]

    def _show_plan(self, entries: list[StreamEvent]) -> None:
        """Each update has the whole plan. Only the lines that changed are shown again."""
        self.flush()
        plan = tuple(
            f"{_MARKS.get(text(entry, 'status'), '☐')} {one_line(text(entry, 'content'))}"
            for entry in entries[:_MOST_PLAN_ENTRIES]
        )
        for line in plan:
            if line not in self._plan:
                self.page.note(line)
        self._plan = plan


def _described(call: StreamEvent) -> tuple[str, StreamEvent]:
    """Returns the tool's name and its arguments, in the form that the log shows for every agent."""
    kind = text(call, "kind") or "other"
    title = text(call, "title")
    arguments: StreamEvent = {"description": title}
    for part in (*children(call, "locations")[:1], *children(call, "content")):
        if kind != "execute" and "path" in part:
            arguments |= part  # A diff also brings its two sides.
    name = _TOOLS.get(kind, kind.capitalize())
    if not name:
        return title, child(call, "rawInput")
    return name, arguments | child(call, "rawInput")
