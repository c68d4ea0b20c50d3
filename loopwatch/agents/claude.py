"""Claude Code."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.kind import (
    AgentKind,
    AgentVariables,
    Env,
    LapContext,
    ask_program,
    folder_from,
    has_flag,
    home,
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
from loopwatch.agents.limits import block_in_failure, block_in_output, is_full_context
from loopwatch.agents.lines import changed_at, first_events
from loopwatch.agents.meter import Login, UsageLedger
from loopwatch.agents.prices import may_cost_nothing
from loopwatch.agents.reader import StreamReader, Transcript, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens
from loopwatch.process import system

_PAID_BY_USE = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
_FLAT_PLANS = ("pro", "max", "team")
# Edits in the work tree are allowed by the mode. The mode that allows everything is refused to root.
_UNATTENDED_TOOLS = ("Bash", "Read", "WebFetch", "WebSearch", "Skill")
_MOST_SERVERS = 100
_MOST_TASKS = 100
_ROUTINE = ("status", "thinking_tokens", "task_", "hook_", "background_tasks", "session_state")


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    left = None if context.cost_left is None else f"{max(context.cost_left, 1e-6):.6f}"
    if may_cost_nothing(agent.model or {**context.env, **agent.env}.get("ANTHROPIC_MODEL", "")):
        left = None  # It would count such a model's tokens at the price of its own default.
    return [
        *("-p", "--output-format", "stream-json", "--verbose"),
        "--include-partial-messages",
        *unless_given(agent, ["--permission-mode", "acceptEdits"], "--dangerously-skip-permissions"),
        *unless_given(agent, ["--allowedTools", ",".join(_allowed_tools(context))], "--allowed-tools"),
        # It would move the work to a tree that nothing measures. A second such option adds to the user's.
        *("--disallowedTools", "EnterWorktree"),
        *unless_given(agent, ["--max-budget-usd", left]),
        *unless_given(agent, ["--session-id", context.session], "--continue", "-c", "--resume", "-r"),
        *unless_given(agent, ["--model", agent.model]),
        *agent.args,
    ]


def _allowed_tools(context: LapContext) -> list[str]:
    """No rule allows every MCP server, so the project's are named. The person's own may reach their mail."""
    servers: list[str] = []
    for folder in (context.tree, *context.tree.parents):
        servers += child(read_settings(folder / ".mcp.json"), "mcpServers")
    config = Path(context.env.get("CLAUDE_CONFIG_DIR") or home(context.env)) / ".claude.json"
    servers += child(read_settings(config), "projects", str(context.tree), "mcpServers")
    rules = {f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name[:100])}" for name in servers[:_MOST_SERVERS]}
    return [*_UNATTENDED_TOOLS, *sorted(rules)]


def _folder(env: Env) -> Path:
    return folder_from(env, "CLAUDE_CONFIG_DIR", ".claude")


def _auth_status(env: Env) -> StreamEvent:
    # A version with no such command refuses the flag. Without it, it would take the words for a prompt.
    return parse(ask_program("claude", ("auth", "status", "--json"), env).encode()) or {}


def _is_logged_in(env: Env) -> bool | None:
    answer = _auth_status(env).get("loggedIn")
    return answer if isinstance(answer, bool) else None


def _login(agent: Agent, env: Env, tree: Path) -> Login:
    """A token names no plan, and an Enterprise seat can make one too. Then only a lap can tell."""
    if _has_paid_credentials(env, tree):
        return "billed"
    if has_flag(agent.args, "--settings") or not _may_have_a_login(env):
        return "unknown"
    status = _auth_status(env)
    if "loggedIn" not in status and not env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        status = child(read_settings(_folder(env) / ".credentials.json"), "claudeAiOauth")
    plan = text(status, "subscriptionType")
    by_key = text(status, "apiKeySource") not in ("", "none")
    if by_key or plan == "enterprise" or text(status, "apiProvider") not in ("", "firstParty"):
        return "billed"
    is_in_use = text(status, "authMethod") in ("", "claude.ai")
    return "flat_rate" if plan in _FLAT_PLANS and is_in_use else "unknown"


def _has_paid_credentials(env: Env, tree: Path) -> bool:
    """`auth status` reads no project's settings, and does not say where a token came from."""
    managed = "/Library/Application Support/ClaudeCode" if system.is_mac() else "/etc/claude-code"
    files = [Path(managed, "managed-settings.json"), _folder(env) / "settings.json"]
    files += [tree / ".claude/settings.json", tree / ".claude/settings.local.json"]
    settings = [read_settings(file) for file in files]
    if any(text(file, "apiKeyHelper") for file in settings):
        return True
    environments = [env, *(child(file, "env") for file in settings)]
    values = (variables.get(name) for variables in environments for name in _PAID_BY_USE)
    return any(value and value not in ("0", "false") for value in values)


def _may_have_a_login(env: Env) -> bool:
    """On a Mac it is in the Keychain, where only the CLI can look."""
    if system.is_mac() or env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return True
    has_account = "oauthAccount" in read_settings(home(env) / ".claude.json")
    return has_account or (_folder(env) / ".credentials.json").is_file()


def _has_sandbox(agent: Agent, env: Env) -> bool:
    return child(read_settings(_folder(env) / "settings.json"), "sandbox").get("enabled") is True


def _tokens(usage: StreamEvent) -> Tokens:
    return Tokens(
        whole(usage, "input_tokens"),
        whole(usage, "cache_read_input_tokens"),
        whole(usage, "cache_creation_input_tokens"),
        whole(usage, "output_tokens"),
    )


def _reasons(result: StreamEvent) -> str:
    errors = result.get("errors")
    reasons = [error for error in errors if isinstance(error, str)] if isinstance(errors, list) else []
    # Other CLIs print this stream too, and some put their reason under `error`.
    reasons += filter(None, [text(result, "error"), text(child(result, "error"), "message")])
    return " ".join(reasons)


def _sum_of_models(models: StreamEvent) -> Tokens:
    keys = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
    return Tokens(*(sum(whole(child(models, name), key) for name in models) for key in keys))


def _windows(reported: StreamEvent) -> dict[str, tuple[float, float | None]]:
    """Returns how full each of a subscription's windows is, and when it resets."""
    windows = {}
    for name in reported:
        window = child(reported, name)
        share = number(window, "utilization")
        if share is not None:
            windows[name[:200]] = (share, number(window, "resetsAt"))
    return windows


class _Messages(StreamReader):
    """The stream and the transcript hold the same messages."""

    _said_in = ""

    def assistant(self, event: StreamEvent, ledger: UsageLedger, nested: bool) -> None:
        message = child(event, "message")
        key = text(message, "id")[:200]
        model = text(message, "model")
        # A synthetic message is the CLI's own. Older versions mark a limit in no other way.
        limit = model == "<synthetic>" and self.is_limit_message(prose(message, "content"), from_cli=True)
        if limit or text(event, "error") or event.get("isApiErrorMessage") is True:
            self._api_error(event, prose(message, "content"), nested)
            return
        if model == "<synthetic>":
            self.page.note(prose(message, "content"), nested=nested)
            return
        self.progress()
        self.count(ledger, key, model, child(message, "usage"))
        for block in children(message, "content"):
            kind = block.get("type")
            if kind == "text":
                self.say(text(block, "text"), nested=nested, more=bool(key) and key == self._said_in)
                if not nested:
                    self._said_in = key
            elif kind == "thinking":
                self.page.thought(text(block, "thinking"), nested=nested)
            elif kind == "tool_use":
                self.start_tool(text(block, "id"), text(block, "name"), child(block, "input"), nested=nested)

    def is_limit_message(self, message: str, *, from_cli: bool) -> bool:
        """What the model may have written counts only if it is a whole known message."""
        message = message[-4000:]
        if from_cli and (is_full_context(message) or block_in_failure(message, self.now, None)):
            return True
        return block_in_output(message, self.now, None, failed=False) is not None

    def user(self, event: StreamEvent, nested: bool) -> None:
        for block in children(child(event, "message"), "content"):
            if block.get("type") == "tool_result":
                key = text(block, "tool_use_id")
                failed = block.get("is_error") is True
                self.end_tool(key, prose(block, "content"), failed=failed, nested=nested)

    def count(self, ledger: UsageLedger, key: str, model: str, usage: StreamEvent) -> None:
        """A request is told of many times, at first with a placeholder for its output."""
        if not usage:
            return
        new = _tokens(usage)
        old = ledger.get(key)
        if old is not None:
            new = Tokens(*(max(getattr(new, name), getattr(old, name)) for name in Tokens.__struct_fields__))
        if new != old:
            hour_cache = whole(child(usage, "cache_creation"), "ephemeral_1h_input_tokens") > 0
            ledger.record(key, self.meter.model(model), new, hour_cache=hour_cache)
            if ledger is self.meter.stream:
                self.meter.settled = False

    def misprices(self, models: StreamEvent) -> bool:
        """Claude Code gives a model that it does not know the price of its default, a local one too."""
        for name in models:
            is_a_guess = child(models, name).get("costBasis") == "unknown"
            if may_cost_nothing(name[:300]) or (is_a_guess and self.meter.prices.own(name)):
                return True
        return False

    def limits(self, limits: StreamEvent) -> None:
        if not limits:
            return
        kind = text(limits, "rateLimitType")[:200]
        if kind == "overage" or limits.get("isUsingOverage") is True or limits.get("overageInUse") is True:
            self.meter.note_billing(flat_rate=False)
        elif kind or child(limits, "unifiedWindows"):  # Only a subscription has windows.
            self.meter.note_billing(flat_rate=True)
        is_spent = limits.get("status") == "rejected"
        self.reset_at = number(limits, "resetsAt") if is_spent else None
        reported = child(limits, "unifiedWindows")
        if kind != "overage":
            own_window = {"utilization": 1} | limits if is_spent else limits
            reported = {kind: own_window} | reported
        self.meter.note_windows(_windows(reported))

    def _api_error(self, event: StreamEvent, message: str, nested: bool) -> None:
        if nested:
            self.page.note(message, nested=True)  # The main agent is told, and may go on.
            return
        self.limits(child(event, "quotaLimits"))
        code = " ".join(text(event, key) for key in ("error", "api_error", "apiError"))
        status = whole(event, "api_error_status") or whole(event, "apiErrorStatus")
        self.fail(message, status=status, code=code)


class ClaudeStream(_Messages):
    shows_subagents = True
    _request = ("", "")  # The id and model of the reply that is being streamed.
    _results = 0
    # What it has running in the background, by id.
    _subagents: frozenset[str] = frozenset()
    _commands: frozenset[str] = frozenset()

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        if kind == "stream_event":
            self._partial(child(event, "event"))
        elif kind == "assistant":
            self.assistant(event, self.meter.stream, bool(event.get("parent_tool_use_id")))
        elif kind == "user":
            self.user(event, bool(event.get("parent_tool_use_id")))
        elif kind == "system":
            return self._system(text(event, "subtype"), event)
        elif kind == "rate_limit_event":
            self.limits(child(event, "rate_limit_info"))
        elif kind == "result":
            self._result(event)
        else:
            return kind in ("tool_progress", "tool_use_summary", "keep_alive")
        return True

    def _partial(self, event: StreamEvent) -> None:
        kind = event.get("type")
        if kind == "message_start":
            message = child(event, "message")
            self._request = (text(message, "id")[:200], text(message, "model"))
            self.progress()
            self.forget_tools()
            if self._request[0]:
                self.count(self.meter.stream, *self._request, child(message, "usage"))
        elif kind == "message_delta" and self._request[0]:
            self.count(self.meter.stream, *self._request, child(event, "usage"))

    def _system(self, subtype: str, event: StreamEvent) -> bool:
        if subtype == "init":
            self._init(event)
        elif subtype == "api_retry":
            self._api_retry(event)
        elif subtype == "permission_denied":
            self.deny(text(event, "tool_name"))
        elif subtype == "compact_boundary":
            self.page.note("The context was compacted.")
        elif subtype == "task_started":
            self._task_started(event)
        elif subtype == "task_notification":
            ended = {text(event, "task_id")[:200]}
            self._subagents -= ended
            self._commands -= ended
        elif subtype == "background_tasks_changed":
            self._commands &= {text(task, "task_id")[:200] for task in children(event, "tasks")}
        else:
            return subtype.startswith(_ROUTINE)
        self.awaits_command = bool(self._commands)
        return True

    def _init(self, event: StreamEvent) -> None:
        self.begin(text(event, "session_id"))
        if text(event, "apiKeySource") not in ("", "none"):
            self.meter.note_billing(flat_rate=False)
        if model := text(event, "model"):
            self.meter.prices.expect(self.meter.model(model))
            self.page.note(f"Claude Code {text(event, 'claude_code_version')} · {model}")

    def _api_retry(self, event: StreamEvent) -> None:
        status = whole(event, "error_status")
        delay = (number(event, "retry_delay_ms") or 0) / 1000
        reason = f"{status} {text(event, 'error')}" if status else "Connection failed"
        attempt = f"{whole(event, 'attempt')} of {whole(event, 'max_retries')}"
        self.retrying(f"API Error: {reason} (retry {attempt})", status=status, delay=delay)

    def _task_started(self, event: StreamEvent) -> None:
        if len(self._subagents) + len(self._commands) >= _MOST_TASKS:
            return
        if event.get("task_type") == "local_bash":
            self._commands |= {text(event, "task_id")[:200]}
        else:
            self._subagents |= {text(event, "task_id")[:200]}

    def _result(self, event: StreamEvent) -> None:
        self.begin(text(event, "session_id"))  # With `--output-format json`, there is no other event.
        self._totals(event)
        for denial in children(event, "permission_denials"):
            self.deny(text(denial, "tool_name"))
        message = text(event, "result")
        if self._is_a_failure(event):
            message = message or _reasons(event) or text(event, "subtype")
            self.capped = text(event, "subtype").startswith("error_max_")
            code = f"{text(event, 'api_error')} {text(event, 'terminal_reason')}".strip()
            self.fail(message, status=whole(event, "api_error_status"), code=code)
        elif message.strip() and message != self.error:
            if not self.message:
                self.page.say(message)
            self.keep(message)
            self.replied = True
        self.end()
        # A subagent in the background outlives the result, and the session then goes on.
        self.ended = not self._subagents
        if self._commands and not self.error:
            self.page.note("A command of its own is still running in the background.")

    def _is_a_failure(self, result: StreamEvent) -> bool:
        if result.get("is_error") is True or text(result, "subtype").startswith("error"):
            return True
        from_cli = bool(child(result, "usage")) and not self.meter.totals.tokens.total
        return not self.replied and self.is_limit_message(text(result, "result"), from_cli=from_cli)

    def _totals(self, event: StreamEvent) -> None:
        key = text(event, "session_id")[:200]
        cost = number(event, "total_cost_usd")
        models = child(event, "modelUsage")
        # The plain totals of a resumed session include its earlier laps.
        if recent := child(event, "model_usage_since_last_result"):
            self._results += 1
            key = f"{key} {self._results}"
            if recent != models:
                models = recent
                cost = sum(number(child(recent, name), "costUSD") or 0 for name in recent)
        tokens = _sum_of_models(models) if models else _tokens(child(event, "usage"))
        has_no_totals = not tokens.total and not self.meter.totals.groups
        if has_no_totals and (cost or self.message):
            tokens = self.meter.stream.tokens
        self._record_totals(key, models, tokens, cost)

    def _record_totals(self, key: str, models: StreamEvent, tokens: Tokens, cost: float | None) -> None:
        if not tokens.total and cost is None:
            return
        names = [self.meter.model(name) for name in models] or [self.meter.model("")]
        if tokens.total and (not cost or self.misprices(models)):
            cost = None  # We price the tokens ourselves.
        self.meter.totals.record(key, names[0], tokens, cost)
        self.meter.settled = True


class ClaudeTranscript(_Messages, TranscriptReader):
    _tool_names: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def locate(session: str, env: Env) -> Path | None:
        return next(_folder(env).glob(f"projects/*/{session}.jsonl"), None)

    @staticmethod
    def list_all(tree: Path, env: Env, since: float) -> Iterator[Transcript]:
        # A long name is cut and given a hash, and two folders can share a name: the rows decide.
        name = re.sub(r"[^A-Za-z0-9]", "-", str(tree))
        pattern = name if len(name) <= 200 else f"{name[:200]}*"
        for path in _folder(env).glob(f"projects/{pattern}/*.jsonl"):
            rows = first_events(path) if (changed_at(path) or 0) >= since else []
            first = next((row for row in rows if "cwd" in row), {})
            started_at = moment(text(first, "timestamp"))
            if started_at and text(first, "cwd") == str(tree) and not first.get("isSidechain"):
                entry = text(first, "entrypoint")
                headless = entry.startswith("sdk") if entry else None
                yield Transcript(
                    agent="claude", path=path, session=path.stem, started_at=started_at, headless=headless
                )

    def subagent_files(self) -> Iterable[Path]:
        return self.path.with_suffix("").glob("subagents/**/agent-*.jsonl")

    def read(self, event: StreamEvent) -> bool:
        kind = event.get("type")
        nested = self.nested or event.get("isSidechain") is True
        if kind == "assistant":
            self._reply(event, nested)
        elif kind == "user":
            self._note_denials(event)
            self.user(event, nested)
        elif kind == "cost-state" and not (self.meter.resumed or self.meter.settled):
            self._closing_cost(event)
        return True

    def _reply(self, event: StreamEvent, nested: bool) -> None:
        self.assistant(event, self.meter.transcript, nested)
        message = child(event, "message")
        calls = [block for block in children(message, "content") if block.get("type") == "tool_use"]
        named = ((text(call, "id")[:200], text(call, "name")[:200]) for call in calls)
        self._tool_names = (*self._tool_names, *named)[-32:]
        if not nested and (self.error or message.get("stop_reason") == "end_turn"):
            self.end()

    def _note_denials(self, event: StreamEvent) -> None:
        if child(event, "permissionDecision").get("decision") == "reject":
            for block in children(child(event, "message"), "content"):
                self.deny(dict(self._tool_names).get(text(block, "tool_use_id"), ""))

    def _closing_cost(self, event: StreamEvent) -> None:
        """It is written even on SIGTERM, when the stream gets no result."""
        models = child(event, "modelUsage")
        tokens = _sum_of_models(models)
        cost = None if self.misprices(models) else number(event, "totalCostUSD")
        if tokens.total:
            self.meter.closing.record(self.session, self.meter.model(""), tokens, cost or None)


def _wrote(line: str, event: StreamEvent) -> bool:
    kind = event.get("type")
    if kind in ("system", "result"):
        return "subtype" in event and "qwen_code_version" not in event
    if kind == "assistant":
        return "content" in child(event, "message")
    return kind in ("stream_event", "rate_limit_event")


KIND = AgentKind(
    name="claude",
    package="@anthropic-ai/claude-code",
    may_do="edit files and run any command, read any file, and use the web and this project's MCP servers",
    denied="Its own rules deny your other MCP servers, and edits outside the tree or to files like .npmrc. "
    'To lift them, set args = ["--permission-mode", "bypassPermissions"] under [agent]',
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-p", "--print"),
    wrote=_wrote,
    own_paths=lambda env: [_folder(env), home(env) / ".claude.json"],
    variables=AgentVariables(
        keys=r"ANTHROPIC_.*|CLAUDE_CONFIG_DIR|CLAUDE_CODE_(OAUTH_TOKEN|USE_(BEDROCK|VERTEX|FOUNDRY))",
        marks=r"CLAUDECODE|CLAUDE_PID|AI_AGENT"
        r"|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|SESSION_(ID|ATTENDED)|CHILD_.*|MESSAGING_.*)",
        others=r"CLAUDE_.*|COREPACK_ENABLE_AUTO_PIN|NoDefaultCurrentDirectoryInExePath",
    ),
    login=_login,
    is_logged_in=_is_logged_in,
    has_sandbox=_has_sandbox,
    resume=lambda session: ["--resume", session],
    # The flag that does the same is refused by older versions.
    env={"CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1"},
    stream=ClaudeStream,
    transcript=ClaudeTranscript,
    vendor="anthropic",
    # Its own cost replaces our estimate after each lap, and it holds the ceiling itself. At the
    # vendor's highest price, a lap on a new model would be cut at a fraction of the ceiling.
    price_by_family=True,
)
