"""pi. It exits 0 after an error, which shows only in its last reply."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.kind import (
    FLAT_PROVIDERS,
    PROVIDER_KEYS,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    folder_from,
    has_flag,
    login_by_providers,
    read_settings,
    unless_given,
)
from loopwatch.agents.lenient_json import StreamEvent, child, children, number, prose, text, whole
from loopwatch.agents.lines import sessions_begun_in
from loopwatch.agents.meter import Login, UsageLedger
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens

_ROUTINE = ("agent_", "turn_", "message_", "tool_execution_", "auto_", "compaction_", "queue_", "entry_")


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    return ["--print", "--mode", "json", *unless_given(agent, ["--model", agent.model]), *agent.args]


def _folder(env: Env) -> Path:
    return folder_from(env, "PI_CODING_AGENT_DIR", ".pi/agent")


def _sessions(env: Env) -> Path:
    chosen = env.get("PI_CODING_AGENT_SESSION_DIR")
    return Path(chosen) if chosen else _folder(env) / "sessions"


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    return login_by_providers(agent, env, read_settings(_folder(env) / "auth.json"))


class _PiMessages(StreamReader):
    """The stream and the transcript hold the same messages."""

    def take(self, message: StreamEvent, ledger: UsageLedger) -> None:
        if message.get("role") == "assistant":
            self._count(message, ledger)
            self._reply(message)
        elif message.get("role") == "toolResult":
            failed = message.get("isError") is True
            self.end_tool(text(message, "toolCallId"), prose(message, "content"), failed=failed)

    def _count(self, reply: StreamEvent, ledger: UsageLedger) -> None:
        usage = child(reply, "usage")
        tokens = Tokens(*(whole(usage, key) for key in ("input", "cacheRead", "cacheWrite", "output")))
        if tokens.total:
            # A model that it cannot price is reported as free.
            cost = number(child(usage, "cost"), "total") or None
            if text(reply, "provider") not in FLAT_PROVIDERS:
                self.meter.note_billing(flat_rate=False)
            ledger.record("", self.meter.model(text(reply, "model")), tokens, cost)

    def _reply(self, reply: StreamEvent) -> None:
        if reply.get("stopReason") in ("error", "aborted"):
            self.fail(text(reply, "errorMessage"))
            return
        self.progress()
        said = False
        for block in children(reply, "content"):
            kind = block.get("type")
            if kind == "text":
                self.say(text(block, "text"), more=said)
                said = True
            elif kind == "thinking":
                self.page.thought(text(block, "thinking"))
            elif kind == "toolCall":
                self.start_tool(
                    text(block, "id"), text(block, "name").capitalize(), child(block, "arguments")
                )


class PiStream(_PiMessages):
    def read(self, event: StreamEvent) -> bool:
        kind = text(event, "type")
        if kind == "session":
            self.begin(text(event, "id"))
        elif kind == "message_end":
            self.take(child(event, "message"), self.meter.stream)
        elif kind == "auto_retry_start":
            delay = (number(event, "delayMs") or 0) / 1000
            self.retrying(text(event, "errorMessage"), delay=delay)
        elif kind == "message_update":
            self.got_through()  # A long reply is no sleep on a limit.
        elif kind == "agent_settled":
            self.end()
        else:
            return kind.startswith(_ROUTINE)
        return True


class PiTranscript(_PiMessages, TranscriptReader):
    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        return next(_sessions(env).glob(f"**/*_{session}.jsonl"), None)

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        logs = _sessions(env).glob("**/*.jsonl")
        for path, header, started_at in sessions_begun_in(tree, logs, since):
            yield Transcript(
                agent="pi", path=path, session=text(header, "id"), started_at=started_at, headless=None
            )

    def subagent_files(self) -> Iterable[Path]:
        return ()  # It has none.

    def read(self, event: StreamEvent) -> bool:
        if event.get("type") == "message":
            message = child(event, "message")
            self.take(message, self.meter.transcript)
            if message.get("stopReason") == "stop":
                self.end()
        return True


KIND = AgentKind(
    name="pi",
    package="@earendil-works/pi-coding-agent",
    may_do="edit files and run any command",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-p", "--print", "--mode"),
    wrote=lambda line, event: event.get("type") == "session" and {"version", "id", "cwd"} <= event.keys(),
    own_paths=lambda env: [_folder(env), _sessions(env)],
    variables=AgentVariables(
        keys=rf"PI_CODING_AGENT_DIR|{PROVIDER_KEYS}",
        marks=r"PI_CODING_AGENT|PI_SESSION_(FILE|ID)|AI_AGENT",
        others=r"PI_.*",
    ),
    login=_login,
    resume=lambda session: ["--session", session],
    stream=PiStream,
    transcript=PiTranscript,
)
