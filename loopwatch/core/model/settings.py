"""A loop's settings, as they are pinned when a run starts. `settings_reader` builds them."""

import re
from typing import Literal

from loopwatch.base.secrets import Private
from loopwatch.core.model.record import Record
from loopwatch.core.model.usage import Cause

AGENT_NAMES = ("claude", "codex", "gemini", "opencode", "aider", "copilot", "pi", "qwen")
REPORT_ALLOWANCE = ("claude", "codex")
DEFAULT_PROMISE = "<promise>COMPLETE</promise>"
SETTINGS_FILE = "loopwatch.toml"

SandboxMode = Literal["auto", "strict", "off"]
DraftMode = Literal["no", "ask", "go"]  # With "go", work follows the draft unasked.


_LAUNCHERS = r"python[\d.]*|uvx?|poetry|npm|npx|pnpm|yarn|bunx?|node|run|exec|env|sh|bash|make|go|cargo"


def name_of(command: str) -> str | None:
    """Returns the word that says most: "pytest" in "python -m pytest -q", "lint" in "npm run lint"."""
    names = []
    for word in command.split():
        name = word.strip("'\"").rpartition("/")[2]
        is_option = "=" in word or word.startswith("-")
        if not is_option and re.fullmatch(r"\w[\w.-]{0,23}", name):
            names.append(name)
    telling = [name for name in names if not re.fullmatch(_LAUNCHERS, name)]
    return next(iter(telling or names), None)


class Price(Record, frozen=True):
    """Gives a model's prices in US dollars a million tokens.

    A cache price that is not given is the input price.
    """

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None  # For a cache that lasts an hour. By default, `cache_write`.


class Agent(Record, frozen=True):
    name: str | None = None  # One of AGENT_NAMES; None for a plain command.
    command: str | None = None  # A shell command. With `name`, its output is read as that agent's.
    model: str | None = None
    args: Private[tuple[str, ...]] = ()
    env: Private[dict[str, str]] = {}
    promise: str = DEFAULT_PROMISE
    prices: dict[str, Price] = {}
    blocked_patterns: dict[Cause, tuple[str, ...]] = {}  # Regular expressions, by cause.
    acp: str | None = None  # A shell command that starts an agent which speaks the Agent Client Protocol.
    may_ask: bool = True  # The first agent's setting holds for its fallbacks too.
    may_push: bool = False  # So does this, and for the checks.

    @property
    def shell_line(self) -> str | None:
        """Returns the command that starts the agent, if the person gave their own."""
        return self.acp or self.command

    @property
    def label(self) -> str:
        return (name_of(self.shell_line) if self.shell_line else self.name) or "command"


class Check(Record, frozen=True):
    name: str
    run: str
    timeout_seconds: float | None = 1800.0
    junit: str | None = None
    when: Literal["lap", "stop"] | int = "lap"  # A number N: every Nth lap, and at the stop.
    proposed: bool = False  # The agent proposed it in a draft, so it never confirms the goal.


class GateSettings(Record, frozen=True):
    done: Check | None = None
    checks: tuple[Check, ...] = ()
    files: tuple[str, ...] = ()
    diff: bool = True
    protect: tuple[str, ...] = ()
    scope: tuple[str, ...] = ()
    tests: tuple[str, ...] | None = None  # None: found by convention.
    tests_may_change: tuple[str, ...] = ()
    ignore_known_failures: bool = False
    trust_new_tests: bool = False
    on_fail: Literal["keep", "rollback"] = "keep"
    commit: bool = False
    timeout_seconds: float | None = 1800.0  # For a command that has no timeout of its own.

    @property
    def lap_checks(self) -> tuple[Check, ...]:
        """Returns the checks that a verdict rests on. With none given, `done` is also the check."""
        return self.checks or self.checks_and_done

    @property
    def checks_and_done(self) -> tuple[Check, ...]:
        return (*self.checks, self.done) if self.done else self.checks


class Oracle(Record, frozen=True):
    run: str
    dir: str | None = None  # Absolute, and outside the work tree.
    expect: str | None = None  # A file in `dir`.
    timeout_seconds: float | None = 1800.0


class Budget(Record, frozen=True):
    """Holds a run's limits, and None lifts one. The defaults that users get are in `config/`."""

    laps: int | None = None
    seconds: float | None = None
    until: float | None = None  # Epoch seconds.
    lap_seconds: float | None = None
    cost: float | None = None
    tokens: int | None = None
    idle_laps: int | None = None
    stalled_laps: int | None = None
    unreviewed_lines: int | None = None
    stalled_laps_chosen: bool = False  # The person set it, so it counts green laps too.
    billed_only: bool = False  # `cost` is the default, which what a flat rate covers is not held against.
    flat_rate: bool = False  # The agent's login showed one at the start.
    allowance: float | None = None  # The share of a subscription's window that laps may fill.
    laps_follow_plan: bool = False  # The person set no limit of laps, so it grows with the plan.


class Notify(Record, frozen=True):
    commands: Private[tuple[str, ...]] = ()
    urls: Private[tuple[str, ...]] = ()  # Apprise URLs.
    desktop: bool = True
    quiet: tuple[int, int] | None = None  # From and to, in minutes after local midnight.


def laps_an_item(workers: int, reviewer: Agent | None) -> int:
    """Returns how many laps the default budget allows for each open item."""
    laps = 3 if workers > 1 else 2  # Side by side, an item may lose a lap to a conflict.
    return laps + 1 if reviewer else laps


class Settings(Record, frozen=True):
    name: str
    goal: str
    agent: Agent
    gate: GateSettings
    budget: Budget
    state: str = "STATE.md"
    plan: str | None = None
    prompt_file: str | None = None  # Where `goal` was read from.
    fallback: tuple[Agent, ...] = ()
    oracle: Oracle | None = None
    sandbox: SandboxMode = "auto"
    network: bool = True  # False needs sandbox = "strict".
    notify: Notify = Notify()
    worktree: bool = False
    workers: int = 1  # How many items of the plan are worked on at once.
    setup: str | None = None
    after: tuple[str, ...] = ()
    log: str | None = None  # A file in the tree that another program's loop writes for itself, as its log.
    writable: tuple[str, ...] = ()  # Absolute paths that the sandbox leaves open.
    draft: DraftMode = "no"
    reviewer: Agent | None = None

    @property
    def every_agent(self) -> tuple[Agent, ...]:
        """Returns all whose programs are started, and whose variables may hold a secret."""
        return (*self.agents, self.reviewer) if self.reviewer else self.agents

    @property
    def notes(self) -> tuple[str, ...]:
        """Returns the files that the loop writes for itself, which are not work."""
        return tuple(name for name in (self.state, self.plan, self.log) if name)

    @property
    def commands(self) -> list[str]:
        """Returns the person's own commands that run in the tree: the checks, `done` and `setup`."""
        checks = [check.run for check in self.gate.checks_and_done]
        return [*checks, self.setup] if self.setup else checks

    def is_note(self, path: str) -> bool:
        """A plan may be a folder."""
        return any(path == name or path.startswith(f"{name}/") for name in self.notes)

    @property
    def agents(self) -> tuple[Agent, ...]:
        return (self.agent, *self.fallback)
