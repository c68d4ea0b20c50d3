"""Codex. Its stream has no usage until the end, and none after a failure, so its transcript is the meter."""

import base64
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents.kind import (
    QUIET_GIT,
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    folder_from,
    has_flag,
    read_settings,
    unless_given,
)
from loopwatch.agents.lenient_json import (
    StreamEvent,
    child,
    children,
    moment,
    number,
    parse,
    prose,
    text,
    whole,
)
from loopwatch.agents.lines import changed_at, first_events, tail
from loopwatch.agents.meter import Login
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.base.size_limits import STREAM_LINE_BYTES
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens

_NO_SANDBOX = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_NETWORK_CHOICE = re.compile(r"^[^#\n]*\bnetwork_access\s*=", re.M)
_OTHER_PROVIDER = re.compile(r"^[^#\n]*\bmodel_provider\s*=", re.M)
_FLAT_PLANS = ("free", "go", "plus", "pro", "prolite", "team", "edu")
_BILLED_PLAN = re.compile(r"usage_based|^enterprise|^business$")  # "business" is its old name for Enterprise.
_CHANGES = {"add": "Write", "delete": "Delete"}
_REFUSED = re.compile(r"^bwrap: |^.*(?:Read-only file system|Operation not permitted|patch rejected)", re.M)
# Advice for a person at the keyboard, printed by every headless run.
_ROUTINE = re.compile(r"Reading prompt from stdin|WARNING: This thread is configured to ask|- To \w+ ")


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    sandbox = unless_given(agent, ["--sandbox", "workspace-write"], "-s", *_NO_SANDBOX)
    return [
        *("exec", "--json", *sandbox),
        *(_openings(agent, context) if sandbox else []),
        *unless_given(agent, ["--skip-git-repo-check"]),
        *unless_given(agent, ["--model", agent.model], "-m"),
        *agent.args,
        "-",
    ]


def _openings(agent: Agent, context: LapContext) -> list[str]:
    """Returns the options that open what Codex's sandbox keeps shut and unattended work needs."""
    # Without these a commit fails, with nothing to show for it.
    folders = dict.fromkeys([*_git_folders(context.tree), *context.writable])
    words = [word for folder in folders for word in ("--add-dir", str(folder))]
    # One switch covers the network and ports on loopback, which tests and package managers need.
    settings = tail(_folder({**context.env, **agent.env}) / "config.toml", STREAM_LINE_BYTES)
    if not (_NETWORK_CHOICE.search(settings) or any("network_access" in word for word in agent.args)):
        words += ["-c", "sandbox_workspace_write.network_access=true"]
    return words


def _git_folders(tree: Path) -> list[Path]:
    """Returns the repository's own folder and, for a worktree, also the one that it shares with the main
    checkout.
    """
    dot_git = next((top / ".git" for top in (tree, *tree.parents) if os.path.exists(top / ".git")), None)
    if dot_git is None or dot_git.is_dir():
        return [dot_git] if dot_git else []
    own = (dot_git.parent / tail(dot_git).removeprefix("gitdir:").strip()).resolve()
    shared = (own / tail(own / "commondir").strip()).resolve()
    # The agent can rewrite `.git`, and must not be able to open just any folder by that.
    return [folder for folder in dict.fromkeys((own, shared)) if os.path.isfile(folder / "HEAD")]


def _folder(env: Env) -> Path:
    return folder_from(env, "CODEX_HOME", ".codex")


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    if env.get("CODEX_API_KEY"):
        return "unknown"  # Whether the key or a stored login wins is for the lap to show.
    plan = _plan_of(text(child(read_settings(_folder(env) / "auth.json"), "tokens"), "id_token"))
    if _BILLED_PLAN.search(plan):
        return "billed"
    files = (_folder(env) / "config.toml", tree / ".codex/config.toml")
    settings = "\n".join([*(tail(file, STREAM_LINE_BYTES) for file in files), *agent.args])
    elsewhere = _OTHER_PROVIDER.search(settings) or has_flag(agent.args, "--oss", "--profile", "-p")
    return "flat_rate" if plan in _FLAT_PLANS and not elsewhere else "unknown"


def _plan_of(id_token: str) -> str:
    """Returns the ChatGPT plan that a login's token names, in its claims."""
    try:
        claims = parse(base64.urlsafe_b64decode(id_token.split(".")[1] + "==")) or {}
    except (IndexError, ValueError):
        return ""
    return text(child(claims, "https://api.openai.com/auth"), "chatgpt_plan_type")


def _is_logged_in(env: Env) -> bool | None:
    if env.get("CODEX_API_KEY") or read_settings(_folder(env) / "auth.json"):
        return True
    # Its settings may name a keyring or another provider.
    return None if (_folder(env) / "config.toml").exists() else False


def _has_sandbox(agent: Agent, env: Env) -> bool:
    words = [*agent.args, *(agent.command or "").split()]
    return not has_flag(words, *_NO_SANDBOX) and not any("danger-full-access" in word for word in words)


def _tokens(usage: StreamEvent) -> Tokens:
    read = whole(usage, "cached_input_tokens")
    written = whole(usage, "cache_write_input_tokens")
    fresh = max(0, whole(usage, "input_tokens") - read - written)
    return Tokens(fresh, read, written, whole(usage, "output_tokens"))


def _script(command: object) -> str:
    """Returns what the model asked to run, without the shell that Codex puts around it."""
    try:
        words = shlex.split(command) if isinstance(command, str) and len(command) < 4000 else command
    except ValueError:
        words = None
    if isinstance(words, list) and len(words) == 3 and words[1] in ("-lc", "-c"):
        return str(words[2])
    return " ".join(map(str, command)) if isinstance(command, list) else str(command or "")


class _Items(StreamReader):
    """The stream and the transcript hold the same items, spelled `agent_message` and `AgentMessage`."""

    def item(self, item: StreamEvent, *, done: bool, nested: bool = False) -> bool:
        kind = text(item, "type").replace("_", "").lower()
        if kind == "error":
            self.page.warn(text(item, "message"))
        elif kind in ("agentmessage", "reasoning"):
            self.progress(self.now)
            if done and kind == "reasoning":
                self.page.thought(text(item, "text"), nested=nested)
            elif done:
                self.say(text(item, "text") or prose(item, "content"), nested=nested)
        elif calls := self._calls(kind, item):
            self._use_of_tools(item, calls, done=done, nested=nested)
        else:
            return kind in ("todolist", "usermessage")
        return True

    def _use_of_tools(
        self, item: StreamEvent, calls: list[tuple[str, StreamEvent]], *, done: bool, nested: bool
    ) -> None:
        key = text(item, "id")
        if not self.is_running(key):
            self.progress(self.now)
            for name, arguments in calls:
                self.start_tool(key, name, arguments, nested=nested)
        if not done:
            return
        if item.get("status") == "declined":
            self.deny(calls[0][0])
        output = text(item, "aggregated_output") or text(child(item, "error"), "message")
        self.end_tool(key, output, failed=item.get("status") == "failed", nested=nested)

    def _calls(self, kind: str, item: StreamEvent) -> list[tuple[str, StreamEvent]]:
        if kind == "commandexecution":
            return [("Bash", {"command": _script(item.get("command"))})]
        if kind == "filechange":
            changes = [(text(change, "kind"), text(change, "path")) for change in children(item, "changes")]
            by_path = child(item, "changes")
            changes += [(text(child(by_path, path), "type"), path) for path in by_path]
            return [(_CHANGES.get(how, "Edit"), {"path": path}) for how, path in changes]
        if kind.endswith("toolcall"):
            return [(text(item, "tool"), child(item, "arguments") or item)]
        return [("WebSearch", item)] if kind == "websearch" else []

    def failed(self, message: str, code: str = "") -> None:
        repeated = message == self.error
        self.fail(message, code=code)
        if not repeated and self.block and self.block.reset_at and "try again at" in message:
            # The time is cut down to the minute.
            self.block = replace(self.block, reset_at=self.block.reset_at + 60)


class CodexStream(_Items):
    sleep_seconds = 60.0
    _thread = ""

    def read(self, event: StreamEvent) -> bool:
        kind = text(event, "type")
        if kind == "thread.started":
            self._thread = text(event, "thread_id")[:200]
            self.begin(self._thread)
        elif kind.startswith("item."):
            return self.item(child(event, "item"), done=kind == "item.completed")
        elif kind == "error" and text(event, "message").startswith("Reconnecting"):
            self.retrying(text(event, "message"))
        elif kind == "error":
            self.failed(text(event, "message"))
        elif kind == "turn.failed":
            self.failed(text(child(event, "error"), "message"))
            self.end()
        elif kind == "turn.completed":
            if usage := child(event, "usage"):
                self.meter.totals.record(self._thread, self.meter.model(""), _tokens(usage))
            self.progress()
            self.end()
        else:
            return kind == "turn.started"
        return True

    def read_stderr(self, line: str) -> None:
        if not _ROUTINE.match(line):
            super().read_stderr(line)


def _header(path: Path) -> StreamEvent:
    return next(
        (child(row, "payload") for row in first_events(path) if row.get("type") == "session_meta"), {}
    )


def _parent(header: StreamEvent) -> str:
    """Returns a session that a subagent belongs to."""
    spawner = text(child(header, "source", "subagent", "thread_spawn"), "parent_thread_id")
    root = text(header, "session_id")
    return root if root not in ("", text(header, "id")) else spawner


class CodexTranscript(_Items, TranscriptReader):
    _strangers: frozenset[Path] = frozenset()
    _call_left_an_item = False

    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        days = sorted(_folder(env).glob("sessions/*/*/*"), reverse=True)
        return next((path for day in days for path in day.glob(f"rollout-*-{session}.jsonl")), None)

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        for path in _folder(env).glob("sessions/*/*/*/rollout-*.jsonl"):
            header = _header(path) if (changed_at(path) or 0) >= since else {}
            started_at = moment(text(header, "timestamp"))
            if started_at and text(header, "cwd") == str(tree) and not _parent(header):
                headless = header["source"] == "exec" if "source" in header else None
                yield Transcript(
                    agent="codex",
                    path=path,
                    session=text(header, "id"),
                    started_at=started_at,
                    headless=headless,
                )

    def subagent_files(self) -> Iterable[Path]:
        # Folders and files are named by the time at which they began, so only later ones can be ours.
        days = (day for day in self.path.parents[3].glob("*/*/*") if day >= self.path.parent)
        for path in (path for day in days for path in day.glob("rollout-*.jsonl")):
            if path > self.path and path not in self._strangers and not self.follows(path):
                header = _header(path)
                if _parent(header) == self.session:
                    yield path
                elif header:
                    self._strangers |= {path}

    def read(self, event: StreamEvent) -> bool:
        payload = child(event, "payload")
        kind = payload.get("type") if event.get("type") == "event_msg" else event.get("type")
        if kind == "token_usage_record":
            model = self.meter.model(text(payload, "model"))
            usage = _tokens(child(payload, "usage"))
            self.meter.transcript.record(text(payload, "response_id")[:200], model, usage)
        elif kind == "turn_context":
            self.meter.prices.expect(self.meter.model(text(payload, "model")))
        elif kind == "item_completed":
            self._call_left_an_item = True
            self.item(child(payload, "item"), done=True, nested=self.nested)
        elif kind == "response_item" and not self.nested:
            self._watch_for_refusal(text(payload, "type"), prose(payload, "output"))
        elif kind == "token_count":
            self._limits(child(payload, "rate_limits"))
        elif kind == "task_complete" and not self.nested:
            if error := child(payload, "error"):
                self.failed(text(error, "message"), text(error, "codex_error_info"))
            self.end()
        return True

    def _watch_for_refusal(self, kind: str, output: str) -> None:
        """A command that the sandbox stops leaves no item, and so no trace in the stream."""
        if kind.endswith("_call"):
            self._call_left_an_item = False
        elif not self._call_left_an_item and (found := _REFUSED.search(output[-2000:])):
            self.extra_page.warn(f"Stopped by its sandbox: {output[-2000:][found.start() :]}")
            self.deny("Bash")

    def _limits(self, limits: StreamEvent) -> None:
        windows = {}
        for name in ("primary", "secondary"):
            if (percent := number(child(limits, name), "used_percent")) is not None:
                windows[name] = (percent / 100, number(child(limits, name), "resets_at"))
        if not windows:
            return
        self.meter.note_windows(windows)
        spent = [resets_at for share, resets_at in windows.values() if share >= 1]
        self.reset_at = max(filter(None, spent), default=None)
        # Past its window, an account that has bought credits goes on with those.
        on_credits = bool(spent) and child(limits, "credits").get("has_credits") is True
        self.meter.note_billing(flat_rate=not (on_credits or _BILLED_PLAN.search(text(limits, "plan_type"))))


KIND = AgentKind(
    name="codex",
    package="@openai/codex",
    may_do="edit files, commit, and run commands in its own sandbox, with the network unless you cut it",
    denied="That denies writes outside the tree, /tmp and caches. `writable` opens a folder",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "exec", "e"),
    wrote=lambda line, event: (
        text(event, "type").startswith(("thread.", "turn.", "item.")) or line.startswith("OpenAI Codex v")
    ),
    own_paths=lambda env: [_folder(env)],
    variables=AgentVariables(
        keys=r"OPENAI_.*|CODEX_(API_KEY|HOME)",
        marks=r"CODEX_(THREAD|SESSION|TOOL_CALL)_ID",
        others=rf"CODEX_.*|{QUIET_GIT}",
    ),
    login=_login,
    is_logged_in=_is_logged_in,
    in_sandbox=("sandbox", "--"),
    without_sandbox=("--sandbox", "danger-full-access"),
    has_sandbox=_has_sandbox,
    resume=lambda session: ["resume", session],
    stream=CodexStream,
    transcript=CodexTranscript,
    vendor="openai",
)
