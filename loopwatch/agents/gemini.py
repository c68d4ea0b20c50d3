"""Gemini CLI. Its stream has no usage until the end, so its transcript is the meter during a lap."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.kind import (
    QUIET_GIT,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    chosen_login,
    folder_from,
    has_flag,
    unless_given,
)
from loopwatch.agents.lenient_json import StreamEvent, child, children, moment, prose, text, whole
from loopwatch.agents.lines import changed_at, first_events
from loopwatch.agents.meter import Login
from loopwatch.agents.reader import PieceReader, Transcript, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens

_NAMES = {"run_shell_command": "Shell", "read_file": "Read", "write_file": "Write", "replace": "Edit"}
_DENIALS = ("tool_not_registered", "policy_violation")
_RETRY = re.compile(r"Attempt \d+ failed(?: with status (\d{3}))?")
# Notices for a person at the keyboard, and the indented parts of stack traces.
_ROUTINE = re.compile(r"YOLO mode|\[STARTUP\]|Warning: (?:256-color|Basic terminal|True color)|\s|}$")


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    return [
        *("--output-format", "stream-json"),
        *unless_given(agent, ["--approval-mode", "yolo"], "--yolo", "-y"),
        *unless_given(agent, ["--skip-trust"]),
        *unless_given(agent, ["--session-id", context.session], "--resume", "-r"),
        *unless_given(agent, ["--model", agent.model], "-m"),
        *agent.args,
    ]


def _folder(env: Env) -> Path:
    return folder_from(env, "GEMINI_CLI_HOME", "") / ".gemini"


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    chosen = chosen_login(tree / ".gemini/settings.json", _folder(env) / "settings.json")
    by_key = any(env.get(name) for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"))
    if not chosen and not by_key and (_folder(env) / "oauth_creds.json").is_file():
        chosen = "oauth-personal"
    return "flat_rate" if chosen == "oauth-personal" else "unknown"


def _tokens(prompt: int, cached: int, output: int, total: int) -> Tokens:
    """The prompt includes what was cached. Thinking is in the total, and not in the output."""
    return Tokens(max(0, prompt - cached), cached, 0, max(output, total - prompt))


class GeminiStream(PieceReader):
    _session = ""
    _calls: tuple[tuple[str, str], ...] = ()

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        if kind == "message":
            if event.get("role") == "assistant":
                self.hear(text(event, "content"))
            return True
        self.end_message()
        if kind == "init":
            self._session = text(event, "session_id")[:200]
            self.begin(self._session)
            if (model := text(event, "model")) and not model.startswith("auto"):
                self.meter.prices.expect(self.meter.model(model))
            self.page.note(f"Gemini CLI · {model}")
        elif kind == "tool_use":
            self.progress()
            key = text(event, "tool_id")[:200]
            name = text(event, "tool_name")[:200]
            self._calls = (*self._calls[-31:], (key, name))
            self.start_tool(key, _NAMES.get(name, name), child(event, "parameters"))
        elif kind == "tool_result":
            key = text(event, "tool_id")[:200]
            error = child(event, "error")
            output = text(event, "output") or text(error, "message")
            self.end_tool(key, output, failed=event.get("status") == "error")
            if error.get("type") in _DENIALS:
                self.deny(dict(self._calls).get(key, ""))
        elif kind == "error":
            self.page.warn(text(event, "message"))
        elif kind == "result":
            self._result(event)
        else:
            return False
        return True

    def read_stderr(self, line: str) -> None:
        if found := _RETRY.match(line):
            self.retrying(line, status=int(found[1] or 0))
        elif not _ROUTINE.match(line):
            super().read_stderr(line)

    def _result(self, event: StreamEvent) -> None:
        stats = child(event, "stats")
        models = child(stats, "models") or {"": stats}
        for name in models:
            keys = ("input_tokens", "cached", "output_tokens", "total_tokens")
            tokens = _tokens(*(whole(child(models, name), key) for key in keys))
            if tokens.total:
                model = self.meter.model(name)
                self.meter.totals.record(f"{self._session} {name[:200]}", model, tokens)
        if event.get("status") == "error":
            self.capped = "TurnLimited" in text(child(event, "error"), "type")
            self.fail(text(child(event, "error"), "message"))
        self.end()


def _header(path: Path) -> StreamEvent:
    return next(iter(first_events(path)), {})


class GeminiTranscript(TranscriptReader):
    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        paths = _folder(env).glob(f"tmp/*/chats/session-*-{session[:8]}.jsonl")
        return next((path for path in paths if _header(path).get("sessionId") == session), None)

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        project = hashlib.sha256(bytes(tree)).hexdigest()
        for path in _folder(env).glob("tmp/*/chats/session-*.jsonl"):
            header = _header(path) if (changed_at(path) or 0) >= since else {}
            started_at = moment(text(header, "startTime"))
            if started_at and header.get("projectHash") == project and header.get("kind") != "subagent":
                yield Transcript(
                    agent="gemini",
                    path=path,
                    session=text(header, "sessionId"),
                    started_at=started_at,
                    headless=None,
                )

    def subagent_files(self) -> Iterable[Path]:
        return (self.path.parent / self.session).glob("*.jsonl")

    def read(self, event: StreamEvent) -> bool:
        if event.get("type") == "error" and not self.nested:
            self.fail(prose(event, "content"))
        if event.get("type") != "gemini":
            return True
        # A reply is written again each time that one of its tools moves on.
        key = text(event, "id")[:200]
        if usage := child(event, "tokens"):
            tokens = _tokens(*(whole(usage, name) for name in ("input", "cached", "output", "total")))
            self.meter.transcript.record(key, self.meter.model(text(event, "model")), tokens)
        if self.is_new(key):
            self.progress(self.now)
            self.say(prose(event, "content"), nested=self.nested)
        for call in children(event, "toolCalls"):
            key = text(call, "id")
            name = text(call, "name")
            status = call.get("status")
            if self.is_new(f"start {key}"):
                self.start_tool(key, _NAMES.get(name, name), child(call, "args"), nested=self.nested)
            if status in ("success", "error", "cancelled") and self.is_new(f"end {key}"):
                self.end_tool(
                    key, text(call, "resultDisplay"), failed=status != "success", nested=self.nested
                )
        return True


KIND = AgentKind(
    name="gemini",
    package="@google/gemini-cli",
    may_do="edit files, run any command, and use the web and its MCP servers",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-p", "--prompt", "-o", "--output-format"),
    wrote=lambda line, event: (
        (event.get("type") == "init" and "session_id" in event) or line.startswith("YOLO mode is enabled")
    ),
    own_paths=lambda env: [_folder(env)],
    variables=AgentVariables(
        keys=r"GEMINI_(API_KEY|MODEL|CLI_HOME)|GOOGLE_(API_KEY|GEMINI_BASE_URL|GENAI_.*|CLOUD_PROJECT)",
        marks=r"GEMINI_CLI(_NO_RELAUNCH|_IN_SHELL)?",
        others=rf"GEMINI_.*|{QUIET_GIT}",
    ),
    login=_login,
    resume=lambda session: ["--resume", session],
    stream=GeminiStream,
    transcript=GeminiTranscript,
    vendor="google",
)
