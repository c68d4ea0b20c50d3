"""GitHub Copilot CLI. Its stream has no tokens, so its transcript is the meter."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.kind import (
    QUIET_GIT,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    folder_from,
    has_flag,
    home,
    unless_given,
)
from loopwatch.agents.lenient_json import StreamEvent, child, moment, text, whole
from loopwatch.agents.lines import changed_at, first_events
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens
from loopwatch.process import system

_NAMES = {"bash": "Bash", "view": "Read", "create": "Write", "edit": "Edit", "task": "Agent"}
_FAMILIES = ("session.", "assistant.", "model.", "tool.", "subagent.", "user.", "system.", "permission.")
_SHELL_FOOTER = re.compile(r"\n?<[^<>\n]* with exit code \d+>$")
_OTHER_GRANTS = ("--yolo", "--allow-all-tools", "--allow-tool")


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    return [
        *("--output-format", "json"),
        *unless_given(agent, ["--allow-all"], *_OTHER_GRANTS),
        *unless_given(agent, ["--no-ask-user"]),
        *unless_given(agent, ["--session-id", context.session], "--continue", "--resume", "-r"),
        *unless_given(agent, ["--model", agent.model]),
        *agent.args,
    ]


def _folder(env: Env) -> Path:
    return folder_from(env, "COPILOT_HOME", ".copilot")


def _own_paths(env: Env) -> list[Path]:
    """It unpacks itself into the cache before it can start."""
    caches = home(env) / "Library/Caches" if system.is_mac() else folder_from(env, "XDG_CACHE_HOME", ".cache")
    return [_folder(env), caches / "copilot"]


class _CopilotEvents(StreamReader):
    """The transcript holds the stream's events, less the passing ones, and a few of its own."""

    def take(self, event: StreamEvent) -> None:
        kind = event.get("type")
        fields = child(event, "data")
        nested = bool(event.get("agentId"))
        if kind == "assistant.message":
            self.progress()
            self.meter.model(text(fields, "model"))
            self.say(text(fields, "content"), nested=nested)
        elif kind == "assistant.reasoning":
            self.page.thought(text(fields, "content"), nested=nested)
        elif kind == "tool.execution_start":
            name = text(fields, "toolName")
            arguments = child(fields, "arguments")
            self.start_tool(text(fields, "toolCallId"), _NAMES.get(name, name), arguments, nested=nested)
        elif kind == "tool.execution_complete":
            self._tool_ended(fields, nested)
        elif kind == "session.error" and nested:
            self.page.note(text(fields, "message"), nested=True)  # The main agent is told, and may go on.
        elif kind == "session.error":
            status = whole(fields, "statusCode")
            code = text(fields, "errorType")
            # Its name for a spent allowance is one bare word, and the status is that of an empty account.
            self.fail(text(fields, "message"), status=status, code="usage limit" if code == "quota" else code)

    def _tool_ended(self, fields: StreamEvent, nested: bool) -> None:
        key = text(fields, "toolCallId")
        error = child(fields, "error")
        if error.get("code") in ("denied", "rejected"):
            self.deny(self.name_of_tool(key))
        output = text(error, "message") or _SHELL_FOOTER.sub("", text(child(fields, "result"), "content"))
        failed = fields.get("success") is False or bool(whole(child(fields, "shellExecution"), "exitCode"))
        self.end_tool(key, output, failed=failed, nested=nested)


class CopilotStream(_CopilotEvents):
    shows_subagents = True
    names_its_session_late = True

    def read(self, event: StreamEvent) -> bool:
        kind = text(event, "type")
        fields = child(event, "data")
        if kind == "result":
            self.begin(text(event, "sessionId"))
            self.end()
        elif kind == "model.call_start":
            if model := text(fields, "model"):
                self.meter.prices.expect(self.meter.model(model))
        elif kind == "model.call_failure":
            status = whole(fields, "statusCode")
            self.retrying(f"API Error: {status or ''} {text(fields, 'errorMessage')}", status=status)
        elif kind in ("assistant.message_delta", "assistant.reasoning_delta"):
            self.got_through()  # A long reply is no sleep on a limit.
        else:
            self.take(event)
            return kind.startswith(_FAMILIES)
        return True


class CopilotTranscript(_CopilotEvents, TranscriptReader):
    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        path = _folder(env) / "session-state" / session / "events.jsonl"
        return path if path.is_file() else None

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        for path in _folder(env).glob("session-state/*/events.jsonl"):
            rows = first_events(path) if (changed_at(path) or 0) >= since else []
            header = next((child(row, "data") for row in rows if row.get("type") == "session.start"), {})
            started_at = moment(text(header, "startTime"))
            if started_at and text(child(header, "context"), "cwd") == str(tree):
                yield Transcript(
                    agent="copilot", path=path, session=path.parent.name, started_at=started_at, headless=None
                )

    def subagent_files(self) -> Iterable[Path]:
        return ()  # Their events are in the session's own file.

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        if kind == "session.usage_record":
            usage = child(event, "data", "usage")
            read = whole(usage, "cacheReadTokens")
            written = whole(usage, "cacheWriteTokens")
            fresh = max(0, whole(usage, "inputTokens") - read - written)
            tokens = Tokens(fresh, read, written, whole(usage, "outputTokens"))
            # Its `cost` is in requests of the plan, not in dollars.
            self.meter.transcript.record(
                text(event, "id")[:200], self.meter.model(text(usage, "model")), tokens
            )
        elif kind == "session.shutdown":
            self.end()
        else:
            self.take(event)
        return True


KIND = AgentKind(
    name="copilot",
    package="@github/copilot",
    may_do="edit files, run any command, and use the web and its MCP servers",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-p", "--prompt", "--output-format"),
    wrote=lambda line, event: text(event, "type").startswith(_FAMILIES) and {"data", "id"} <= event.keys(),
    own_paths=_own_paths,
    variables=AgentVariables(
        keys=r"COPILOT_(GITHUB_TOKEN|HOME|MODEL|PROVIDER_.*)",
        marks=r"COPILOT_(CLI(_BINARY_VERSION|_RESOLVED_DIST_DIR)?|AGENT_SESSION_ID|LOADER_PID)",
        others=rf"COPILOT_.*|{QUIET_GIT}",
    ),
    resume=lambda session: [f"--resume={session}"],
    stream=CopilotStream,
    transcript=CopilotTranscript,
)
