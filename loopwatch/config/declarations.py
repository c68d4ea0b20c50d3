"""Every key of loopwatch.toml, declared once with its reader, its flag and its help.

A flag is only another way to give a key, so both are checked by the same reader. A key with a reader
here goes straight into the field of the same name in `core/model/settings.py`. One with no reader
depends on other keys or on the machine, and `settings_reader` reads it. `--help` follows this order.

Every command loads this module, so it imports nothing that is slow to load.
"""

from dataclasses import dataclass
from typing import Any

from loopwatch.base import units
from loopwatch.config.table import (
    SettingsTable,
    ValueReader,
    arguments,
    choice,
    limit_of,
    path_inside,
    path_patterns,
    paths_inside,
    switch,
    text,
    texts,
)

# The headings of `--help`.
LOOP = "Loop"
AGENT = "Agent"
GATE = "Gate"
BUDGET = 'Budget ("none" lifts a limit)'


@dataclass(frozen=True)
class Flag:
    group: str
    name: str
    takes: str | None  # None for a switch. It ends in "..." if the flag may be repeated.
    help: str


@dataclass(frozen=True)
class Setting:
    key: str  # With its table, as in "gate.commit".
    read: ValueReader[Any] | None = None
    field: str | None = None  # The stored field, where its name is not the key's.
    default: object = None  # For new runs, where it is not the stored field's own default.
    flag: Flag | None = None

    @property
    def table(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]


SETTINGS = (
    Setting("goal"),
    Setting(
        "prompt",
        text,
        field="prompt_file",
        flag=Flag(LOOP, "--prompt", "FILE", "Read the goal from this file."),
    ),
    Setting("name", flag=Flag(LOOP, "--name", "NAME", "The run's name. By default, the folder's.")),
    Setting(
        "state", path_inside, flag=Flag(LOOP, "--state", "FILE", "The agent's notes. By default, STATE.md.")
    ),
    Setting(
        "plan", path_inside, flag=Flag(LOOP, "--plan", "FILE", "Checkboxes, JSON or YAML: one item a lap.")
    ),
    Setting(
        "draft",
        flag=Flag(LOOP, "--draft", None, "Have the agent draft the plan and the checks, for you to read."),
    ),
    Setting(
        "workers",
        units.read_count,
        flag=Flag(LOOP, "--workers", "N", "Work on this many items of the plan at once. By default 1."),
    ),
    Setting("agent"),
    Setting("fallback"),
    Setting("gate"),
    Setting("oracle"),
    Setting("budget"),
    Setting("worktree", switch, flag=Flag(LOOP, "--worktree", None, "Work in a copy of the project.")),
    Setting("setup", text, flag=Flag(LOOP, "--setup", "CMD", "Run this once, before the baseline.")),
    Setting(
        "notify",
        flag=Flag(LOOP, "--notify", "CMD|URL...", "Where to send an alert when the run ends or needs you."),
    ),
    Setting("after", texts),
    Setting("loops"),
    Setting("graph"),
    Setting(
        "agent.name",
        flag=Flag(AGENT, "--agent", "NAME", "claude, codex, gemini, opencode, aider, copilot, pi or qwen."),
    ),
    Setting(
        "agent.command",
        text,
        flag=Flag(AGENT, "--command", "CMD", "Any shell command; it gets the prompt on stdin."),
    ),
    Setting(
        "agent.acp", text, flag=Flag(AGENT, "--acp", "CMD", 'Any agent that speaks ACP, as in "cline --acp".')
    ),
    Setting("agent.model", text, flag=Flag(AGENT, "--model", "MODEL", "The agent's model.")),
    Setting("agent.args", arguments),
    Setting("agent.env"),
    Setting(
        "agent.promise",
        flag=Flag(AGENT, "--promise", "TEXT", "The line by which the agent claims to be done."),
    ),
    Setting("agent.may_ask"),
    Setting("agent.may_push", switch),
    Setting("agent.prices"),
    Setting("agent.blocked"),
    Setting(
        "agent.fallback",
        flag=Flag(AGENT, "--fallback", "NAME...", "An agent to use while the first is blocked."),
    ),
    Setting(
        "reviewer",
        flag=Flag(AGENT, "--reviewer", "AGENT", "Have a fresh session of this agent read the finished work."),
    ),
    Setting(
        "gate.done",
        flag=Flag(GATE, "--done", "CMD", "A command that fails now, and passes once the goal is met."),
    ),
    Setting("gate.checks", flag=Flag(GATE, "--check", "CMD...", "A command that must pass after every lap.")),
    Setting(
        "gate.timeout",
        limit_of(units.read_duration),
        field="timeout_seconds",
        default=1800.0,
        flag=Flag(GATE, "--check-timeout", "30m", "For each check, `done` and the oracle. By default 30m."),
    ),
    Setting(
        "gate.files", paths_inside, flag=Flag(GATE, "--files", "FILE...", "Files that the run must write.")
    ),
    Setting(
        "gate.diff",
        switch,
        flag=Flag(GATE, "--diff/--no-diff", None, "Whether a lap must change a file to count."),
    ),
    Setting(
        "gate.protect",
        path_patterns,
        flag=Flag(GATE, "--protect", "PATTERN...", "The agent may not change these."),
    ),
    Setting(
        "gate.scope",
        path_patterns,
        flag=Flag(GATE, "--scope", "PATTERN...", "The agent may change only these."),
    ),
    Setting(
        "gate.tests",
        path_patterns,
        flag=Flag(GATE, "--tests", "PATTERN...", "Your test files, if their names do not show it."),
    ),
    Setting(
        "gate.tests_may_change",
        path_patterns,
        flag=Flag(GATE, "--tests-may-change", "PATTERN...", "Reported, not refused."),
    ),
    Setting(
        "gate.ignore_known_failures",
        switch,
        flag=Flag(GATE, "--ignore-known-failures", None, "Ignore the tests that fail before the run."),
    ),
    Setting(
        "gate.trust_new_tests",
        switch,
        flag=Flag(GATE, "--trust-new-tests", None, "Let the agent's new tests show that the goal is met."),
    ),
    Setting(
        "gate.on_fail",
        choice("keep", "rollback"),
        flag=Flag(GATE, "--on-fail", "WHAT", "What happens to a failed lap's work: keep or rollback."),
    ),
    Setting("gate.commit", switch, flag=Flag(GATE, "--commit", None, "Commit each verified lap.")),
    Setting("oracle.run", flag=Flag(GATE, "--oracle", "CMD", "A check that the agent never sees.")),
    Setting(
        "oracle.dir", flag=Flag(GATE, "--oracle-dir", "DIR", "Its folder, outside the work tree: $ORACLE.")
    ),
    Setting("oracle.expect", flag=Flag(GATE, "--expect", "FILE", "A file there that its output must equal.")),
    Setting("oracle.timeout"),
    Setting(
        "sandbox",
        choice("auto", "strict", "off"),
        flag=Flag(GATE, "--sandbox", "MODE", "How far the agent is confined: auto, strict or off."),
    ),
    Setting("writable", flag=Flag(GATE, "--writable", "DIR...", "The sandbox lets laps write here too.")),
    Setting("network", switch),
    Setting("budget.laps", flag=Flag(BUDGET, "--laps", "N", "The most laps. By default 20.")),
    Setting(
        "budget.time",
        limit_of(units.read_duration),
        field="seconds",
        default=8 * 3600.0,
        flag=Flag(BUDGET, "--time", "8h", "The time limit of the whole run. By default 8h."),
    ),
    Setting("budget.until", flag=Flag(BUDGET, "--until", "07:00", "Stop at this time of day.")),
    Setting(
        "budget.lap_time",
        limit_of(units.read_duration),
        field="lap_seconds",
        default=3600.0,
        flag=Flag(BUDGET, "--lap-time", "1h", "The time limit of one lap. By default 1h."),
    ),
    Setting(
        "budget.cost",
        flag=Flag(BUDGET, "--cost", "USD", "The most dollars. By default 25 that are billed."),
    ),
    Setting(
        "budget.allowance",
        limit_of(units.read_share),
        flag=Flag(BUDGET, "--allowance", "80%", "Wait for the reset once a subscription is this much used."),
    ),
    Setting(
        "budget.tokens",
        limit_of(units.read_count),
        flag=Flag(BUDGET, "--tokens", "2M", "The most tokens: input, cached or not, plus output."),
    ),
    Setting(
        "budget.idle_laps",
        limit_of(units.read_count),
        default=3,
        flag=Flag(BUDGET, "--idle-laps", "N", "Halt after this many laps with no new work. By default 3."),
    ),
    Setting(
        "budget.stalled_laps",
        limit_of(units.read_count),
        default=6,
        flag=Flag(BUDGET, "--stalled-laps", "N", "Halt after this many laps with no progress. By default 6."),
    ),
    Setting(
        "budget.unreviewed_lines",
        limit_of(units.read_count),
        flag=Flag(BUDGET, "--unreviewed-lines", "N", "Pause for review once this many lines are unread."),
    ),
    Setting("graph.parallel"),
    Setting("graph.cost"),
)

# The names that each table takes. The top of the file is the table "".
KEYS = {
    table: tuple(setting.name for setting in SETTINGS if setting.table == table)
    for table in dict.fromkeys(setting.table for setting in SETTINGS)
}


def read_fields(table: SettingsTable, table_name: str) -> dict[str, Any]:
    """Reads every key of one table that has a reader here, and returns the values by stored field."""
    fields = {}
    for setting in SETTINGS:
        if setting.table != table_name or setting.read is None:
            continue
        if setting.name in table.values or setting.default is not None:
            fields[setting.field or setting.name] = table.get(setting.name, setting.read, setting.default)
    return fields
