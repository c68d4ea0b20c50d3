"""`loopwatch hook`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.size_limits import HOOK_EVENT_BYTES
from loopwatch.cli import common
from loopwatch.cli.output import say

_DIFF_STYLES = {"+": "good", "-": "bad"}


def hook(
    install: Annotated[
        bool, typer.Option("--install", help="Add the hook to this project's local Claude settings.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take it out again.")] = False,
    yes: common.Yes = False,
) -> None:
    """Gate each turn of your own Claude Code sessions. Begin with --install.

    With no flag, it answers the hook event on its standard input. Claude Code runs that.
    """
    if install and remove:
        raise BadInput("Give --install or --remove, and not both.")
    if install or remove:
        _change_settings(install=install, yes=yes)
    elif sys.stdin is None or sys.stdin.isatty():
        raise BadInput("Claude Code runs this command. To have it do so here: loopwatch hook --install")
    else:
        _answer_event()


def _answer_event() -> None:
    """Whatever goes wrong, the session goes on: the exit code is 0, and the person is told."""
    from loopwatch.hook.claude_events import HookAnswer, as_output, read_event

    try:
        common.refuse_if_read_only()
        event = read_event(sys.stdin.buffer.read(HOOK_EVENT_BYTES + 1).decode(errors="replace"))
        answer = HookAnswer()
        if event:
            from loopwatch.hook.turn_gate import answer_in_time

            answer = answer_in_time(event)
    except LoopwatchError as error:
        answer = HookAnswer(f"This turn is not gated. {error}")
    except Exception as error:
        answer = HookAnswer(f"This turn is not gated, because of an internal error: {error!r}")
    sys.stdout.write(as_output(answer))


def _change_settings(*, install: bool, yes: bool) -> None:
    from loopwatch.hook.install import make_change, preview

    common.refuse_if_read_only()
    change = preview(Path.cwd(), install=install)
    if change.diff:
        say((change.file, "bold"))
        for line in change.diff:
            say((line, _DIFF_STYLES.get(line[:1], "dim")))
        if not common.agreed("Make this change?", yes):
            say("Nothing was changed.")
            return
        make_change(Path.cwd(), change.digest, install=install)
    if not change.diff:
        say(f"The hook is {'already' if install else 'not'} in {change.file}.")
    elif install:
        say("Installed. Start Claude Code in this folder: each turn that changes a file is now gated.")
    else:
        say("Removed.")
    for note in change.notes:
        say((note, "warn"))
