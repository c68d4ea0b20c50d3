"""Turns the tables of loopwatch.toml, with the flags laid over them, into Settings."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from msgspec.structs import replace

from loopwatch.base import size_limits, units
from loopwatch.base.errors import BadInput
from loopwatch.config.declarations import KEYS, read_fields
from loopwatch.config.table import (
    SettingsTable,
    choice,
    mapping,
    several,
    switch,
    text,
    texts,
    variable_value,
)
from loopwatch.core.model.settings import (
    AGENT_NAMES,
    DEFAULT_PROMISE,
    Agent,
    Budget,
    Check,
    DraftMode,
    GateSettings,
    Notify,
    Oracle,
    Price,
    Settings,
    laps_an_item,
    name_of,
)
from loopwatch.core.model.usage import Cause

DEFAULT_LAPS = 20
DEFAULT_COST = 25.0
MOST_WORKERS = 32

NOTHING_TO_CHECK = """There is nothing to check the goal by. Give at least one of:
  --done "pytest -q"     a command that fails now and passes when the goal is met
  --check "pytest -q"    a command that must pass after every lap; the run ends in your review
  --files report.md      a file that must be written
  --oracle "COMMAND"     a check that the agent never sees
or write them in loopwatch.toml; `loopwatch init` makes one for this project."""
DRAFT_OFFER = "Or add --draft: the agent then writes a plan that loopwatch can follow, and you read it first."


@dataclass(frozen=True)
class SettingsContext:
    """Holds what the settings depend on, outside the tables."""

    now: float
    folder_name: str
    read_prompt: Callable[[str], str]
    resolve: Callable[[str], str]  # A path as typed, made absolute.
    open_items: Callable[[str], int]
    default_agent: Callable[[], str | None]
    on_flat_rate: Callable[[Agent], bool]
    drafted_checks: Callable[[], tuple[Check, ...]] = tuple  # Those that the folder's last run drafted.
    ours: bool = True  # False for a loop that something else runs: it needs no goal, agent or check.


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(under)
    if "goal" in over or "prompt" in over:
        result.pop("goal", None)
        result.pop("prompt", None)
    if isinstance(over.get("agent"), dict):
        agent = result.get("agent")
        if isinstance(agent, str):
            agent = {"name": agent}
        if isinstance(agent, dict):
            result["agent"] = _without_rivals(agent, over["agent"])
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_tables else value
    return result


def _without_rivals(agent: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """An agent is started over ACP or by its name or command, so the later choice replaces the earlier."""
    rivals: tuple[str, ...] = ()
    if "acp" in over:
        rivals = ("name", "command")
    elif "name" in over or "command" in over:
        rivals = ("acp",)
    return {key: value for key, value in agent.items() if key not in rivals}


def read_settings(top: SettingsTable, context: SettingsContext) -> Settings:

    top.allow(KEYS[""], KEYS)
    gate = _gate(top.table("gate").allow(KEYS["gate"], KEYS))
    oracle = _oracle(top.table("oracle").allow(KEYS["oracle"], KEYS), context, gate.timeout_seconds)
    agent, fallback = _agents(top, context)
    fields = read_fields(top, "")
    plan = fields.get("plan")
    limits = top.table("budget").allow(KEYS["budget"], KEYS)
    if not context.ours:
        fields.pop("workers", None)  # Another program starts the agent, one lap at a time.
    workers = fields.get("workers", 1)
    _refuse_idle_workers(top, workers, plan)
    draft: DraftMode = "no"
    reviewer = None
    if context.ours:
        draft = top.get("draft", _draft_mode, "no")
        reviewer = top.get("reviewer", lambda value: _reviewer(top, value, agent), None)
    open_items = context.open_items(plan) if plan and draft == "no" else 0
    plan_laps = laps_an_item(workers, reviewer) * open_items
    budget = _budget(limits, context, plan_laps, flat_rate=context.on_flat_rate(agent), has_a_plan=bool(plan))
    if fields.get("network") is False and fields.get("sandbox") != "strict":
        raise top.error("network", 'only sandbox = "strict" can cut the network.')
    writable: tuple[str, ...] = top.get("writable", texts, ())
    settings = Settings(
        name=top.get("name", read_name, _name_from(context.folder_name)),
        goal=_goal(top, fields.get("prompt_file"), plan, context),
        agent=agent,
        gate=gate,
        budget=budget,
        fallback=fallback,
        oracle=oracle,
        draft=draft,
        reviewer=reviewer,
        notify=top.get("notify", lambda value: _notify(top, value), Notify()),
        writable=tuple(dict.fromkeys(map(context.resolve, writable))),
        **fields,
    )
    return _ready_to_run(settings, context) if context.ours else settings


def _ready_to_run(settings: Settings, context: SettingsContext) -> Settings:
    """A loop of our own needs an agent, and something to check its work by."""
    gate = settings.gate
    has_a_check = gate.lap_checks or gate.files or settings.oracle
    if not has_a_check and settings.draft == "no":
        drafted = context.drafted_checks()
        if not drafted:
            raise BadInput(f"{NOTHING_TO_CHECK}\n{DRAFT_OFFER}")
        settings = replace(settings, gate=replace(gate, checks=drafted))
    if not (settings.agent.name or settings.agent.shell_line):
        raise BadInput(
            f"No agent was named, and none of {', '.join(AGENT_NAMES)} is on PATH. "
            'Install one, or give any program with --command "./agent.sh". `loopwatch demo` needs none.'
        )
    return settings


def _refuse_idle_workers(top: SettingsTable, workers: int, plan: str | None) -> None:
    if workers > MOST_WORKERS:
        raise top.error("workers", f"{MOST_WORKERS} is the most. Each is an agent and a copy of the project.")
    if workers > 1 and not plan:
        advice = "Name one with --plan, have one written with --draft, or leave --workers out."
        raise top.error("workers", f"workers share the items of a plan, and this run has none. {advice}")


def _marks_as_letters(name: str) -> str:
    """A regex's \\w leaves out the combining marks that many scripts cannot be written without."""
    return "".join("a" if unicodedata.category(letter).startswith("M") else letter for letter in name)


def _name_from(folder_name: str) -> str:
    kept = (letter if re.fullmatch(r"[\w.-]", _marks_as_letters(letter)) else " " for letter in folder_name)
    return "-".join("".join(kept).split()).strip("-.") or "loop"


def read_name(value: object) -> str:
    name = text(value).strip()
    if not re.fullmatch(r"\w[\w .-]{0,63}", _marks_as_letters(name)):
        raise BadInput(f'"{name}" cannot be a name. Use up to 64 letters, digits, spaces, dots and dashes.')
    return name


def _goal(top: SettingsTable, prompt_file: str | None, plan: str | None, context: SettingsContext) -> str:
    goal = top.get("goal", text, None)
    if goal and prompt_file:
        raise top.error("goal", "give a goal or a prompt file, not both.")
    if prompt_file:
        return context.read_prompt(prompt_file)
    if goal:
        return goal
    if plan:
        return f"Work through the plan in {plan}."
    if not context.ours:
        return ""
    raise BadInput(
        'There is no goal. Give one, as in: loopwatch run "Fix the failing tests" --done "pytest -q"\n'
        "or name a prompt file with --prompt, or run `loopwatch init`."
    )


def _agents(top: SettingsTable, context: SettingsContext) -> tuple[Agent, tuple[Agent, ...]]:
    def table_of(key: str, value: object) -> SettingsTable:
        values = {"name": value} if isinstance(value, str) else mapping(value)
        return top.inner(key, values).allow(KEYS["agent"], KEYS)

    first = top.get("agent", lambda value: table_of("agent", value), top.inner("agent", {}))
    agent = _agent(first, Agent(), context.default_agent)
    holder = first if "fallback" in first.values else top
    tables: list[SettingsTable] = holder.get(
        "fallback", lambda value: [table_of("fallback", entry) for entry in several(value)], []
    )
    fallback = tuple(_agent(table, agent, lambda: None) for table in tables)
    if not all(other.name or other.shell_line for other in fallback):
        raise holder.error("fallback", "each one needs a name, a command or `acp`.")
    return agent, fallback


def _agent(table: SettingsTable, inherited: Agent, default_name: Callable[[], str | None]) -> Agent:
    fields = read_fields(table, "agent")
    name = table.get("name", choice(*AGENT_NAMES), None)
    if "acp" in fields and (name or "command" in fields):
        raise table.error("acp", "it starts the agent itself, so leave out the agent's name and command.")
    variables = table.table("env")
    prices = table.table("prices")
    blocked = table.table("blocked").allow(get_args(Cause))
    if not (name or "command" in fields or "acp" in fields):
        name = default_name()
    return Agent(
        name=name,
        env={key: variables.get(key, variable_value, "") for key in variables.values},
        promise=table.get("promise", _promise, inherited.promise or DEFAULT_PROMISE),
        may_ask=table.get("may_ask", switch, inherited.may_ask),
        prices=inherited.prices | {model: _price(prices.table(model)) for model in prices.values},
        blocked_patterns={
            cause: blocked.get(cause, _patterns, ()) for cause in get_args(Cause) if cause in blocked.values
        },
        **fields,
    )


def _reviewer(top: SettingsTable, value: object, agent: Agent) -> Agent | None:
    """It is an agent's name, a command, or a table like [agent]. "none" turns a saved one off."""
    if value is False or (isinstance(value, str) and value.strip().lower() in ("", "none")):
        return None
    values = value
    if isinstance(value, str):
        values = {"command" if re.search(r"[\s/]", value.strip()) else "name": value}
    table = top.inner("reviewer", mapping(values)).allow(set(KEYS["agent"]) - {"fallback"}, KEYS)
    reviewer = _agent(table, agent, lambda: None if agent.shell_line else agent.name)
    if not (reviewer.name or reviewer.shell_line):
        raise BadInput("it needs a name, a command or `acp`.")
    # The same agent is reached in the same way, as through a gateway.
    if reviewer.name == agent.name and not reviewer.shell_line:
        return replace(reviewer, env=agent.env | reviewer.env)
    return reviewer


def _draft_mode(value: object) -> DraftMode:
    if value == "go":
        return "go"
    return "ask" if switch(value) else "no"


def _promise(value: object) -> str:
    if "\n" in (promise := text(value).strip()):
        raise BadInput("it must be one line.")
    return promise


def _price(table: SettingsTable) -> Price:
    table.allow(Price.__struct_fields__)
    for key in ("input", "output"):
        if key not in table.values:
            raise table.error(key, "it is missing. Give US dollars a million tokens.")
    return Price(**{key: table.get(key, _money_or_zero, 0.0) for key in table.values})


def _money_or_zero(value: object) -> float:
    return 0.0 if value == 0 else units.read_money(value)


def _patterns(value: object) -> tuple[str, ...]:
    patterns = texts(value)
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise BadInput(f'"{pattern}" is not a regular expression: {error}.') from None
    return patterns


def _gate(table: SettingsTable) -> GateSettings:
    fields = read_fields(table, "gate")
    timeout = fields["timeout_seconds"]
    checks: list[Check] = []
    listed_checks = several(table.values.get("checks", []))
    if len(listed_checks) > size_limits.CHECKS:
        raise table.error("checks", f"there are over {size_limits.CHECKS}, which is the limit.")
    for value in listed_checks:
        taken = {"done", *(check.name for check in checks)}
        check_table = table.inner("checks", value if isinstance(value, dict) else {"run": value})
        checks.append(_check(check_table, taken, timeout))
    done = table.values.get("done")
    done_table = table.inner("done", {"name": "done"} | (done if isinstance(done, dict) else {"run": done}))
    if "when" in done_table.values:
        raise done_table.error("when", "`done` runs whenever the checks are green.")
    return GateSettings(
        done=None if done is None else _check(done_table, set(), timeout),
        checks=tuple(checks),
        **fields,
    )


def checks_for(commands: tuple[str, ...], timeout: float | None) -> tuple[Check, ...]:
    """Makes checks of the commands that an agent has proposed."""
    checks: list[Check] = []
    for command in commands:
        taken = {"done", *(check.name for check in checks)}
        checks.append(
            replace(_check(SettingsTable({"run": command}, "the draft"), taken, timeout), proposed=True)
        )
    return tuple(checks)


def _check(table: SettingsTable, taken: set[str], timeout: float | None) -> Check:
    table.allow(("name", "run", "timeout", "junit", "when"))
    command = table.get("run", text, "")
    if not command:
        raise table.error("run", "it is missing. Give the command to run.")
    stem = table.get("name", read_name, "") or name_of(command) or "check"
    name = stem
    repeat = 1
    while name in taken:
        repeat += 1
        name = f"{stem}-{repeat}"
    return Check(
        name=name,
        run=command,
        timeout_seconds=table.limit("timeout", units.read_duration, timeout),
        junit=table.get("junit", text, None),
        when=table.get("when", _when, "lap"),
    )


def _when(value: object) -> Any:
    return units.read_count(value) if str(value).strip("- ").isdigit() else choice("lap", "stop")(value)


def _oracle(table: SettingsTable, context: SettingsContext, timeout: float | None) -> Oracle | None:
    if not table.values:
        return None
    command = table.get("run", text, "")
    folder = table.get("dir", text, None)
    if not command:
        raise table.error("run", "it is missing. Give the command that confirms the goal.")
    if folder is None and ("expect" in table.values or re.search(r"\$\{?ORACLE\b", command)):
        raise table.error("dir", "it is missing. Name the oracle's folder, outside the work tree.")
    return Oracle(
        run=command,
        dir=context.resolve(folder) if folder else None,
        expect=table.get("expect", text, None),
        timeout_seconds=table.limit("timeout", units.read_duration, timeout),
    )


def _budget(
    table: SettingsTable, context: SettingsContext, plan_laps: int, *, flat_rate: bool, has_a_plan: bool
) -> Budget:
    return Budget(
        laps=table.limit("laps", units.read_count, max(DEFAULT_LAPS, plan_laps)),
        until=table.limit("until", lambda value: units.read_until(value, context.now), None),
        cost=table.limit("cost", units.read_money, DEFAULT_COST),
        billed_only="cost" not in table.values,
        flat_rate=flat_rate,
        laps_follow_plan=has_a_plan and "laps" not in table.values,
        stalled_laps_chosen=table.limit("stalled_laps", units.read_count, None) is not None,
        **read_fields(table, "budget"),
    )


def is_url(target: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]*://", target) is not None


def _notify(top: SettingsTable, value: object) -> Notify:
    if not isinstance(value, dict):
        targets = texts(value)
        urls = tuple(target for target in targets if is_url(target))
        return Notify(commands=tuple(target for target in targets if target not in urls), urls=urls)
    table = top.inner("notify", value).allow(("command", "urls", "desktop", "quiet"))
    return Notify(
        commands=table.get("command", texts, ()),
        urls=table.get("urls", texts, ()),
        desktop=table.get("desktop", switch, True),
        quiet=table.get("quiet", _hours, None),
    )


def _hours(value: object) -> tuple[int, int]:
    ends = re.split(r"-|–|\bto\b", text(value))
    if len(ends) != 2:
        raise BadInput(f'"{value}" is not a span of hours. Write it like "23:00-07:00".')
    return units.read_time_of_day(ends[0]), units.read_time_of_day(ends[1])
