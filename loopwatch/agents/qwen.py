"""Qwen Code. Its stream looks like Claude Code's, but its input counts include the cache.

It retries a failed request for minutes and prints nothing of it. Only its transcript tells, which is also
where its subagents' requests are counted.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.kind import (
    PROVIDER_KEYS,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    chosen_login,
    folder_from,
    has_flag,
    unless_given,
)
from loopwatch.agents.lenient_json import StreamEvent, child, children, prose, text, whole
from loopwatch.agents.lines import sessions_begun_in
from loopwatch.agents.meter import Login
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens

_NAMES = {"run_shell_command": "Shell", "read_file": "Read", "write_file": "Write", "edit": "Edit"}
_RETRY = re.compile(r"Retrying in (\d{1,6})s \(attempt \d+/\d+\): ")
_SHELL_REPORT = re.compile(r"Command: .*?\nOutput: (?:\(empty\))?(.*)\nError: ", re.S)
_CAPPED = re.compile(r"max(?:imum)?[ -](?:session[ -]turns|tool[ -]calls|wall[ -]time)", re.I)


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    return [
        *("--output-format", "stream-json"),
        *unless_given(agent, ["--approval-mode", "yolo"], "--yolo", "-y"),
        *unless_given(agent, ["--model", agent.model], "-m"),
        *agent.args,
    ]


def _folder(env: Env) -> Path:
    return folder_from(env, "QWEN_HOME", ".qwen")


def _runtime_folder(env: Env) -> Path:
    return Path(env["QWEN_RUNTIME_DIR"]) if env.get("QWEN_RUNTIME_DIR") else _folder(env)


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    chosen = chosen_login(tree / ".qwen/settings.json", _folder(env) / "settings.json")
    return "flat_rate" if chosen == "qwen-oauth" and not has_flag(agent.args, "--auth-type") else "unknown"


def _tokens(usage: StreamEvent, *keys: str) -> Tokens:
    prompt, cached, output, total = (whole(usage, key) for key in keys)
    return Tokens(max(0, prompt - cached), cached, 0, max(output, total - prompt))


def _printed(result: str) -> str:
    """Returns what a command printed, without the report that Qwen Code puts around it."""
    found = _SHELL_REPORT.match(result)
    return found[1] if found else result


class QwenStream(StreamReader):
    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        if event.get("parent_tool_use_id"):
            return True  # The stream has only a part of what a subagent does.
        if kind == "system" and event.get("subtype") == "init":
            self.begin(text(event, "session_id"))
            self.meter.prices.expect(self.meter.model(text(event, "model")))
            self.page.note(f"Qwen Code {text(event, 'qwen_code_version')} · {text(event, 'model')}")
        elif kind == "assistant":
            self._reply(child(event, "message"))
        elif kind == "user":
            for block in children(child(event, "message"), "content"):
                output = _printed(prose(block, "content"))
                failed = block.get("is_error") is True
                self.end_tool(text(block, "tool_use_id"), output, failed=failed)
        elif kind == "result":
            self._result(event)
        else:
            return kind in ("system", "stream_event")
        return True

    def read_stderr(self, line: str) -> None:
        if found := _RETRY.match(line):
            self.retrying(line, delay=int(found[1]))
        else:
            super().read_stderr(line)

    def _reply(self, message: StreamEvent) -> None:
        tokens = self._tokens_of(message)
        if not tokens.total and prose(message, "content").startswith("[API Error: "):
            self.fail(prose(message, "content"))
            return
        if tokens.total:  # Text that comes without them may belong to a reply that then fails.
            self.progress()
            self.meter.stream.record(
                text(message, "id")[:200], self.meter.model(text(message, "model")), tokens
            )
        self.replied = True
        for block in children(message, "content"):
            kind = block.get("type")
            name = text(block, "name")
            if kind == "text":
                self.say(text(block, "text"))
            elif kind == "thinking":
                self.page.thought(text(block, "thinking"))
            elif kind == "tool_use":
                self.progress()
                self.start_tool(text(block, "id"), _NAMES.get(name, name), child(block, "input"))

    def _result(self, event: StreamEvent) -> None:
        tokens = self._tokens_of(event)
        if tokens.total:
            self.meter.totals.record(text(event, "session_id")[:200], self.meter.model(""), tokens)
        for denial in children(event, "permission_denials"):
            self.deny(text(denial, "tool_name"))
        if event.get("is_error") is True:
            message = text(child(event, "error"), "message")
            self.capped = event.get("subtype") == "error_max_turns" or bool(_CAPPED.search(message))
            self.fail(message, code=text(event, "subtype"))
        self.end()

    def _tokens_of(self, event: StreamEvent) -> Tokens:
        keys = ("input_tokens", "cache_read_input_tokens", "output_tokens", "total_tokens")
        return _tokens(child(event, "usage"), *keys)


class QwenTranscript(TranscriptReader):
    alone_tells_of_retries = True

    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        return next(_runtime_folder(env).glob(f"projects/*/chats/{session}.jsonl"), None)

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        logs = _runtime_folder(env).glob("projects/*/chats/*.jsonl")
        for path, _, started_at in sessions_begun_in(tree, logs, since):
            yield Transcript(agent="qwen", path=path, session=path.stem, started_at=started_at, headless=None)

    def subagent_files(self) -> Iterable[Path]:
        return (self.path.parents[1] / "subagents" / self.session).glob("agent-*.jsonl")

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        parts = children(child(event, "message"), "parts")
        if kind == "assistant":
            self._reply(parts)
        elif kind == "tool_result":
            failed = child(event, "toolCallResult").get("status") == "error"
            for answer in (child(part, "functionResponse") for part in parts):
                response = child(answer, "response")
                output = _printed(text(response, "output") or text(response, "error"))
                self.end_tool(text(answer, "id"), output, failed=failed, nested=self.nested)
        elif event.get("subtype") == "ui_telemetry" and not self.nested:
            self._request(child(event, "systemPayload", "uiEvent"))
        return True

    def _reply(self, parts: list[StreamEvent]) -> None:
        said = called = False
        for part in parts:
            if call := child(part, "functionCall"):
                name = text(call, "name")
                called = True
                self.start_tool(
                    text(call, "id"), _NAMES.get(name, name), child(call, "args"), nested=self.nested
                )
            elif part.get("thought"):
                self.page.thought(text(part, "text"), nested=self.nested)
            else:
                self.say(text(part, "text"), nested=self.nested, more=said)
                said = True
        if not (called or self.nested):
            self.end()

    def _request(self, record: StreamEvent) -> None:
        name = record.get("event.name")
        if name == "qwen-code.api_response":
            self.progress(self.now)
            keys = ("input", "cached_content", "output", "total")
            tokens = _tokens(record, *(f"{key}_token_count" for key in keys))
            self.meter.transcript.record("", self.meter.model(text(record, "model")), tokens)
        elif name == "qwen-code.api_error":
            self.page = self.extra_page  # The stream says nothing of it.
            self.retrying(f"API Error: {text(record, 'error_message')}", status=whole(record, "status_code"))
            self.enter(nested=False)


KIND = AgentKind(
    name="qwen",
    package="@qwen-code/qwen-code",
    may_do="edit files, run any command, and use the web and its MCP servers",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-p", "--prompt", "-o", "--output-format"),
    wrote=lambda line, event: "qwen_code_version" in event,
    own_paths=lambda env: list({_folder(env), _runtime_folder(env)}),
    variables=AgentVariables(
        keys=rf"QWEN_(HOME|MODEL)|DASHSCOPE_API_KEY|(ANTHROPIC|OPENAI)_MODEL|{PROVIDER_KEYS}",
        marks=r"QWEN_CODE(_CLI|_NO_RELAUNCH|_(SESSION|AGENT|PROMPT)_ID|_LAUNCHER_PID|_PROJECT_DIR)?",
        others=r"QWEN_.*",
    ),
    login=_login,
    resume=lambda session: ["--resume", session],
    stream=QwenStream,
    transcript=QwenTranscript,
    env={"QWEN_CODE_SUPPRESS_YOLO_WARNING": "1"},  # The start has said what it may do.
)
