"""The flags that describe a loop. Each is a key of loopwatch.toml, and is checked by the same code."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loopwatch.base.errors import BadInput
from loopwatch.config.declarations import SETTINGS, Flag

if TYPE_CHECKING:
    from loopwatch.host.values import LoopChoice

_FLAGS = {setting.key: setting.flag for setting in SETTINGS if setting.flag}
_File = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="Settings, in place of ./loopwatch.toml.", rich_help_panel="Loop"),
]


@dataclass(frozen=True)
class LoopFlags:
    file: Path | None
    values: dict[str, Any]  # In the shape of loopwatch.toml.

    def choice(self, *, goal: str | None = None, only: str | None = None) -> "LoopChoice":
        from loopwatch.host.values import LoopChoice

        values = self.values if goal is None else self.values | {"goal": goal}
        return LoopChoice(str(self.file) if self.file else None, values, only)


def with_loop_flags(
    *groups: str, less: tuple[str, ...] = (), leading: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags of these groups, or of all, but for `less`, in its `flags` parameter.

    `--help` opens with the flags that `leading` names, in that order.
    """
    flags = {
        key: flag
        for key, flag in _FLAGS.items()
        if (not groups or flag.group.split()[0] in groups) and key not in less
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathering(**arguments: Any) -> None:
            given = {key: arguments.pop(key.replace(".", "_") + "_flag") for key in flags}
            command(flags=_gathered(arguments.pop("file"), given), **arguments)

        own = inspect.signature(command).parameters.values()
        parameters = [_flag_parameter(key, flags[key], None) for key in leading]
        parameters += [taken.replace(kind=taken.KEYWORD_ONLY) for taken in own if taken.name != "flags"]
        parameters.append(_parameter("file", _File))
        for key, flag in flags.items():
            if key not in leading:
                parameters.append(_flag_parameter(key, flag, flag.group))
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return gathering

    return decorate


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_parameter(key: str, flag: Flag, heading: str | None) -> inspect.Parameter:
    option = typer.Option(
        flag.name, metavar=flag.takes, help=flag.help, rich_help_panel=heading, show_default=False
    )
    # A flag that takes one value is read as a list too, so that a second one is not dropped in silence.
    kind = list[str] if flag.takes else bool
    return _parameter(key.replace(".", "_") + "_flag", Annotated[kind | None, option])


def _gathered(file: Path | None, given: dict[str, Any]) -> LoopFlags:
    values: dict[str, Any] = {}
    for key, value in given.items():
        flag = _FLAGS[key]
        if value is None or value == []:
            continue
        if flag.takes and not flag.takes.endswith("..."):
            if len(value) > 1:
                raise BadInput(f"{flag.name} was given {len(value)} times, and takes one value.")
            value = value[0]
        table, _, name = key.rpartition(".")
        (values.setdefault(table, {}) if table else values)[name] = value
    if file and file.suffix.lower() in (".md", ".txt") and "prompt" not in values:
        return LoopFlags(None, values | {"prompt": str(file)})
    return LoopFlags(file, values)
