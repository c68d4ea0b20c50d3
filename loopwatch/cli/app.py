"""Lists the commands, and loads only the one that was asked for."""

import importlib
import os
from typing import Annotated

import typer

import loopwatch
from loopwatch.base.errors import BadInput, did_you_mean

# Each group's commands, as the modules of this package that hold them.
GROUPS = {
    "An ordinary night, from start to finish": {
        "init": "init",
        "run": "run",
        "status": "read",
        "report": "report",
        "diff": "diff",
        "approve": "answer",
        "retry": "answer",
        "stop": "answer",
        "land": "land",
    },
    "Look closer": {"list": "read", "logs": "logs", "why": "report", "wait": "read"},
    "Review the work": {
        **dict.fromkeys(("accept", "revert", "recheck"), "answer"),
        **dict.fromkeys(("comment", "send-back"), "review"),
    },
    "Talk with the agent, or step in": {
        **dict.fromkeys(("answer", "message"), "talk"),
        **dict.fromkeys(("chat", "shell"), "talk"),
    },
    "Steer a loop": dict.fromkeys(("pause", "resume", "extend", "cut", "reload", "rewind"), "steer"),
    "Settle a plan item that was set aside": dict.fromkeys(("free", "drop", "finish"), "answer"),
    "Loops and sessions that you already have": {
        **dict.fromkeys(("attach", "hold", "takeover"), "attach"),
        **{"next": "next", "hook": "hook"},
    },
    "Try it, and test your setup": {"demo": "demo", "doctor": "doctor", "check": "check", "drill": "drill"},
    "Your phone, and other machines": {"phone": "phone", "serve": "serve"},
    "Tidy up": dict.fromkeys(("archive", "clean"), "finish"),
}
COMMANDS = {name: (group, module) for group, names in GROUPS.items() for name, module in names.items()}
# These are tied to the process that runs them, or to its terminal, so with --host they run there whole.
_RUN_WHOLE = ("demo", "drill", "next", "hook", "phone", "serve")
_OPTIONS_WITH_A_VALUE = ("--host", "-C")


def dashboard(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Watch, with every action off.")] = False,
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run it on this host of config.toml, or ssh destination."),
    ] = None,
    folder: Annotated[
        str | None, typer.Option("-C", metavar="DIR", help="Work in this folder, here or on the host.")
    ] = None,
) -> None:
    """Run a coding agent in a loop, watch it, and accept only work that was measured.

    With no command, this opens the dashboard. Try it with no key: loopwatch demo
    """
    from loopwatch.cli import common

    common.Mode.read_only = read_only
    common.Mode.host = host
    common.Mode.folder = None
    if host is not None and not host.strip():
        raise BadInput("--host is empty. Give a name from config.toml, or one that ssh takes.")
    if folder is not None:
        common.enter_folder(folder)
    if host and (version or context.invoked_subcommand in _RUN_WHOLE):
        from loopwatch.cli.elsewhere import run_there

        arguments = ["--version"] if version else context.obj
        terminal = common.has_terminal()
        raise typer.Exit(run_there(host, arguments, folder=folder, read_only=read_only, terminal=terminal))
    if version:
        print(f"loopwatch {loopwatch.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        if common.has_terminal():
            common.watch(None)
        else:
            importlib.import_module("loopwatch.cli.read").list_()


def build(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(invoke_without_command=True)(dashboard)
    for name, (group, module_name) in COMMANDS.items():
        if only in (None, name):
            module = importlib.import_module(f"loopwatch.cli.{module_name}")
            function = name.replace("-", "_")
            app.command(name, rich_help_panel=group)(
                getattr(module, f"{function}_", None) or getattr(module, function)
            )
    return app


def dispatch(arguments: list[str]) -> int:
    command_line = _from_the_command_on(arguments)
    first = command_line[0] if command_line else ""
    if first and not first.startswith("-") and first not in COMMANDS:
        hint = did_you_mean(first, COMMANDS) or " `loopwatch --help` lists them."
        raise BadInput(f'There is no command "{first}".{hint}')
    completing = "_LOOPWATCH_COMPLETE" in os.environ
    if first in COMMANDS:
        app = build(first)
    elif command_line or completing:
        app = build(None)
    else:
        app = build("list")
    try:
        code = app(arguments, prog_name="loopwatch", standalone_mode=False, obj=command_line)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except typer.TyperException as error:
        raise BadInput(_usage_error(error, first)) from None
    return code if isinstance(code, int) else 0


def _from_the_command_on(arguments: list[str]) -> list[str]:
    rest = arguments
    while rest:
        if rest[0] in _OPTIONS_WITH_A_VALUE:
            rest = rest[2:]
        elif rest[0] == "--read-only" or rest[0].startswith("--host="):
            rest = rest[1:]
        else:
            break
    return rest


def _usage_error(error: Exception, command: str) -> str:
    flag = getattr(error, "option_name", None)
    if flag and hasattr(error, "possibilities"):
        if flag in _OPTIONS_WITH_A_VALUE:
            return f"{flag} goes before the command, as in `loopwatch {flag} ... {command}`."
        message = f'Unknown flag "{flag}".' + did_you_mean(flag, error.possibilities or ())
    else:
        message = str(getattr(error, "format_message", error.__str__)()).rstrip(".") + "."
    program = f"loopwatch {command}" if command in COMMANDS else "loopwatch"
    return f"{message} See `{program} --help`."
