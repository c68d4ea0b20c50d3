"""The flags that describe a loop. Each is a key of loopwatch.toml, and is checked by the same code."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopwatch.base.errors import BadInput

if TYPE_CHECKING:
    from loopwatch.client.calls.starting import LoopChoice

# Key, flag, what it takes (None: a switch; "...": it may be repeated), help.
FLAGS: dict[str, list[tuple[str, str, str | None, str]]] = {
    "Loop": [
        ("prompt", "--prompt", "FILE", "Read the goal from this file."),
        ("name", "--name", "NAME", "The run's name. By default, the folder's."),
        ("state", "--state", "FILE", "The agent's notes. By default, STATE.md."),
        ("plan", "--plan", "FILE", "Checkboxes, JSON or YAML: one item a lap."),
        ("worktree", "--worktree", None, "Work in a git worktree of its own."),
        ("setup", "--setup", "CMD", "Run this once, before the baseline."),
        ("notify", "--notify", "CMD|URL...", "Tell this when the run ends or needs you."),
    ],
    "Agent": [
        ("agent.name", "--agent", "NAME", "claude, codex, gemini, opencode, aider, copilot, pi or qwen."),
        ("agent.command", "--command", "CMD", "Any shell command; it gets the prompt on stdin."),
        ("agent.acp", "--acp", "CMD", 'Any agent that speaks ACP, as in "cline --acp".'),
        ("agent.model", "--model", "MODEL", "The agent's model."),
        ("agent.promise", "--promise", "TEXT", "The line by which the agent claims to be done."),
        ("agent.fallback", "--fallback", "NAME...", "An agent to use while the first is blocked."),
    ],
    "Gate": [
        ("gate.done", "--done", "CMD", "Fails now, and passes when the goal is met."),
        ("gate.checks", "--check", "CMD...", "Must pass after every lap."),
        ("gate.timeout", "--check-timeout", "30m", "For each check, `done` and the oracle. By default 30m."),
        ("gate.files", "--files", "FILE...", "Must be written during the run."),
        ("gate.diff", "--diff/--no-diff", None, "Whether the work is in files."),
        ("gate.protect", "--protect", "PATTERN...", "The agent may not change these."),
        ("gate.scope", "--scope", "PATTERN...", "A change outside these is drift."),
        ("gate.tests", "--tests", "PATTERN...", "What the checks rest on, if not by convention."),
        ("gate.tests_may_change", "--tests-may-change", "PATTERN...", "Reported, not refused."),
        ("gate.ignore_known_failures", "--ignore-known-failures", None, "Green means no new failure."),
        ("gate.trust_new_tests", "--trust-new-tests", None, "Let the agent's new tests confirm."),
        ("gate.on_fail", "--on-fail", "keep|rollback", "What happens to a failed lap's work."),
        ("gate.commit", "--commit", None, "Commit each verified lap."),
        ("oracle.run", "--oracle", "CMD", "A check that the agent never sees."),
        ("oracle.dir", "--oracle-dir", "DIR", "Its folder, outside the work tree: $ORACLE."),
        ("oracle.expect", "--expect", "FILE", "A file there that its output must equal."),
        ("sandbox", "--sandbox", "auto|strict|off", "How far the agent is confined."),
    ],
    'Budget ("none" lifts a limit)': [
        ("budget.laps", "--laps", "N", "By default 20."),
        ("budget.time", "--time", "8h", "Of laps and gates. By default 8h."),
        ("budget.until", "--until", "07:00", "By the clock."),
        ("budget.lap_time", "--lap-time", "1h", "For one lap. By default 1h."),
        ("budget.cost", "--cost", "USD", "By default 25, and none on a subscription."),
        ("budget.tokens", "--tokens", "2M", "Input, cached or not, plus output."),
        ("budget.idle_laps", "--idle-laps", "N", "In a row with no new work. By default 3."),
        ("budget.stalled_laps", "--stalled-laps", "N", "In a row with the same results. By default 6."),
        ("budget.unreviewed_lines", "--unreviewed-lines", "N", "Pause for review past this many."),
    ],
}
_File = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="Settings, in place of ./loopwatch.toml.", rich_help_panel="Loop"),
]


@dataclass(frozen=True)
class LoopFlags:
    file: Path | None
    values: dict[str, Any]  # In the shape of loopwatch.toml.

    def choice(self, *, goal: str | None = None, only: str | None = None) -> "LoopChoice":
        from loopwatch.client.calls.starting import LoopChoice

        values = self.values if goal is None else self.values | {"goal": goal}
        return LoopChoice(str(self.file) if self.file else None, values, only)


def with_loop_flags(
    *groups: str, less: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags of these groups, or of all, but for `less`, in its `flags` parameter."""
    rows = [
        (group, *row)
        for group, rows in FLAGS.items()
        for row in rows
        if (not groups or group.split()[0] in groups) and row[0] not in less
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathering(**arguments: Any) -> None:
            given = {key: arguments.pop(key.replace(".", "_") + "_flag") for _, key, *_ in rows}
            command(flags=_gathered(arguments.pop("file"), given), **arguments)

        own = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "flags"]
        parameters += [_parameter("file", _File), *(_flag_parameter(*row) for row in rows)]
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathering

    return decorate


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_parameter(group: str, key: str, flag: str, takes: str | None, help_: str) -> inspect.Parameter:
    option = typer.Option(flag, metavar=takes, help=help_, rich_help_panel=group, show_default=False)
    # A flag that takes one value is read as a list too, so that a second one is not dropped in silence.
    return _parameter(
        key.replace(".", "_") + "_flag", Annotated[(list[str] if takes else bool) | None, option]
    )


def _gathered(file: Path | None, given: dict[str, Any]) -> LoopFlags:
    values: dict[str, Any] = {}
    rows = {key: (flag, takes) for rows in FLAGS.values() for key, flag, takes, _ in rows}
    for key, value in given.items():
        flag, takes = rows[key]
        if value is None or value == []:
            continue
        if takes and not takes.endswith("..."):
            if len(value) > 1:
                raise BadInput(f"{flag} was given {len(value)} times, and takes one value.")
            value = value[0]
        table, _, name = key.rpartition(".")
        (values.setdefault(table, {}) if table else values)[name] = value
    if file and file.suffix.lower() in (".md", ".txt") and "prompt" not in values:
        return LoopFlags(None, values | {"prompt": str(file)})
    return LoopFlags(file, values)
