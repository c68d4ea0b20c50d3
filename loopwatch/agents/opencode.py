"""OpenCode. Its stream leaves out subagents, which are read from its database."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from loopwatch.agents.kind import (
    PROVIDER_KEYS,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    folder_from,
    login_by_providers,
    read_settings,
    unless_given,
)
from loopwatch.agents.lenient_json import StreamEvent, child, moment, number, parse, text, whole
from loopwatch.agents.meter import Login, UsageLedger
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.base.size_limits import STREAM_LINE_BYTES
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens

_FOLDERS = {
    "XDG_DATA_HOME": ".local/share",
    "XDG_CONFIG_HOME": ".config",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
}
_STREAM_ERROR = re.compile(r'timestamp=(\S+) .*?message="stream error".*? error\.error="?(.*?)"?$')
_DENIALS = ("The user rejected permission", "The user has specified a rule")
# A row can be committed a little after the time that it bears.
_OVERLAP_MILLISECONDS = 2000
_CHANGED_ROWS = f"""
    with recursive family(id) as (
        select :session union select session.id from session join family on session.parent_id = family.id
    )
    select 'message', id, session_id, time_created, time_updated, data from message
        where session_id in family and time_updated >= :after and length(data) < {STREAM_LINE_BYTES}
    union all
    select 'part', part.id, part.session_id, part.time_created, part.time_updated, part.data
        from part join message on message.id = part.message_id
        where part.session_id in family and part.time_updated >= :after
        and length(part.data) < {STREAM_LINE_BYTES} and json_extract(message.data, '$.role') = 'assistant'
    order by 5, 2
"""


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    return [
        *("run", "--format", "json"),
        *unless_given(agent, ["--auto"]),
        # With no title, it pays a model to think of one.
        *unless_given(agent, ["--title", f"lap-{context.number}"]),
        # The log is the only sign that it sleeps on a limit.
        *unless_given(agent, ["--print-logs"]),
        *unless_given(agent, ["--log-level", "ERROR"]),
        *unless_given(agent, ["--model", agent.model], "-m"),
        *agent.args,
    ]


def _folder(env: Env, variable: str = "XDG_DATA_HOME") -> Path:
    return folder_from(env, variable, _FOLDERS[variable]) / "opencode"


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    return login_by_providers(agent, env, read_settings(_folder(env) / "auth.json"))


def retry_notice(line: str) -> tuple[str, float | None] | None:
    """Returns the error and its time, from a line of its log that tells of a failed request."""
    found = _STREAM_ERROR.match(line)
    if found is None or "small=true" in line:  # The small model only writes titles.
        return None
    return found[2], moment(found[1])


class _Parts(StreamReader):
    """The stream and the database hold the same parts of messages."""

    def count(self, ledger: UsageLedger, key: str, model: str, step: StreamEvent) -> None:
        usage = child(step, "tokens")
        cache = child(usage, "cache")
        inputs = (whole(usage, "input"), whole(cache, "read"), whole(cache, "write"))
        # Whether `output` includes thinking depends on the version. The total always does.
        total = whole(usage, "total")
        output = total - sum(inputs) if total else whole(usage, "output") + whole(usage, "reasoning")
        tokens = Tokens(*inputs, max(output, whole(usage, "output")))
        if tokens.total:
            # A model that it cannot price, or that a subscription covers, is reported as free.
            cost = number(step, "cost") or None
            ledger.record(key[:200], self.meter.model(model), tokens, cost)
            if cost:
                self.meter.note_billing(flat_rate=False)

    def call(self, part: StreamEvent, *, nested: bool = False) -> None:
        key = text(part, "callID")
        name = text(part, "tool")
        state = child(part, "state")
        if not self.is_running(key):
            self.start_tool(key, name.capitalize(), child(state, "input"), nested=nested)
        if state.get("status") != "running":
            error = text(state, "error")
            failed = bool(error or whole(child(state, "metadata"), "exit"))
            output = error or ("" if name == "task" else text(state, "output"))
            self.end_tool(key, output, failed=failed, nested=nested)
            if error.startswith(_DENIALS):
                self.deny(name)

    def failed(self, error: StreamEvent) -> None:
        details = child(error, "data")
        delay = text(child(details, "responseHeaders"), "retry-after")
        self.fail(
            text(details, "message"),
            status=whole(details, "statusCode"),
            code=f"{text(error, 'name')} {text(details, 'responseBody')}",
            reset_at=self.now + int(delay) if re.fullmatch(r"[0-9]{1,9}", delay) else None,
        )
        self.end()


class OpenCodeStream(_Parts):
    sleep_seconds = 40.0  # Its own backoff is never longer, and a reply shows from its first byte.
    exit_seconds = 60.0  # It has no result, and may compact its context and go on.
    _said_in = ""

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        part = child(event, "part")
        if kind not in ("step_start", "step_finish", "text", "reasoning", "tool_use", "error"):
            return False
        self.begin(text(event, "sessionID"))
        if kind == "error":
            self.failed(child(event, "error"))
            return True
        # A step's later events can be printed after the next request has failed, so they prove nothing.
        began_at = min(self.now, whole(event, "timestamp") / 1000 or self.now)
        self.progress(began_at if kind == "step_start" else 0.0)
        if kind == "text":
            key = text(part, "messageID")[:200]
            self.say(text(part, "text"), more=bool(key) and key == self._said_in)
            self._said_in = key
        elif kind == "reasoning":
            self.page.thought(text(part, "text"))
        elif kind == "tool_use":
            self.call(part)
        elif kind == "step_finish":
            self.count(self.meter.stream, text(part, "id"), "", part)
            if part.get("reason") == "stop":
                self.end()
        return True

    def read_stderr(self, line: str) -> None:
        if notice := retry_notice(line):
            self.retrying(notice[0], at=min(self.now, notice[1] or self.now))
        else:
            super().read_stderr(line)


def _query(path: Path, sql: str, **values: object) -> Iterator[Any]:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=0.02)) as db:
            yield from db.execute(sql, values)
    except sqlite3.Error:
        return  # Busy, or laid out differently in this version. The stream still counts.


class OpenCodeDatabase(_Parts, TranscriptReader):
    _read_to = 0

    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        path = _folder(env) / "opencode.db"
        return path if path.is_file() else None

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        path = _folder(env) / "opencode.db"
        sql = """select id, time_created, permission from session
            where directory = :tree and parent_id is null and time_created >= :since"""
        for session, created, permission in _query(path, sql, tree=str(tree), since=since * 1000):
            # `run` forbids the tool that asks a person a question.
            headless = True if '"question"' in str(permission) else None
            yield Transcript(
                agent="opencode",
                path=path,
                session=str(session),
                started_at=created / 1000,
                headless=headless,
            )

    def subagent_files(self) -> Iterable[Path]:
        return ()

    def catch_up(self, now: float, *, last: bool) -> None:
        after = self._read_to - _OVERLAP_MILLISECONDS
        rows = _query(self.path, _CHANGED_ROWS, session=self.session, after=after)
        for table, key, session, created, updated, content in rows:
            if isinstance(created, int) and isinstance(updated, int) and isinstance(content, str):
                self._read_to = max(self._read_to, updated)
                self.now = min(now, updated / 1000)
                self.written_at = max(self.written_at or 0.0, self.now)
                if created / 1000 >= self.since:
                    self.enter(nested=session != self.session)
                    self.read((parse(content) or {}) | {"table": table, "id": key})

    def read(self, event: StreamEvent) -> bool:
        key = text(event, "id")
        kind = event.get("type")
        if event["table"] == "message":
            self._message(key, event)
        elif kind == "step-start" and self.is_new(key):
            self.progress(self.now)
        elif kind == "text" and "end" in child(event, "time") and self.is_new(key):
            self.say(text(event, "text"), nested=self.nested)
        elif kind == "tool":
            status = text(child(event, "state"), "status")
            if status != "pending" and self.is_new(f"{key} {status}"):
                self.call(event, nested=self.nested)
        return True

    def _message(self, key: str, message: StreamEvent) -> None:
        if message.get("role") != "assistant":
            return
        model = "/".join(filter(None, (text(message, "providerID"), text(message, "modelID"))))
        self.count(self.meter.transcript, key, model, message)
        if self.nested:
            return
        if child(message, "error") and self.is_new(key):
            self.failed(child(message, "error"))
        elif message.get("finish") == "stop" and self.is_new(key):
            self.end()


KIND = AgentKind(
    name="opencode",
    package="opencode-ai",
    may_do="edit files and run any command that its own rules do not deny",
    arguments=_arguments,
    is_headless=lambda arguments: "run" in arguments,
    wrote=lambda line, event: "sessionID" in event and ("part" in event or "error" in event),
    own_paths=lambda env: [_folder(env, variable) for variable in _FOLDERS],
    variables=AgentVariables(
        keys=rf"OPENCODE_(API_KEY|CONFIG.*)|{PROVIDER_KEYS}",
        marks=r"OPENCODE(_PID)?",
        others=r"OPENCODE_.*|AGENT|npm_config_user_agent",
    ),
    login=_login,
    resume=lambda session: ["--session", session],
    acp_env={"OPENCODE_PRINT_LOGS": "1", "OPENCODE_LOG_LEVEL": "ERROR"},
    stream=OpenCodeStream,
    transcript=OpenCodeDatabase,
)
