"""Answers Claude Code's hooks on this machine, and installs them."""

from pathlib import Path

from loopwatch.client.calls import hooks as calls
from loopwatch.core.hook_protocol import HookAnswer, read_event
from loopwatch.host.local import LocalHost, serves


@serves
def answer_hook(host: LocalHost, call: calls.AnswerHook) -> HookAnswer:
    event = read_event(call.event)
    if event is None:
        return HookAnswer()
    from loopwatch.host.hook_events import answer

    return answer(event)


@serves
def preview_hook_change(host: LocalHost, call: calls.PreviewHookChange) -> calls.HookChange:
    from loopwatch.host.hook_install import preview

    return preview(Path.cwd(), install=call.install)


@serves
def make_hook_change(host: LocalHost, call: calls.MakeHookChange) -> None:
    from loopwatch.host.hook_install import make_change

    make_change(Path.cwd(), call.digest, install=call.install)
