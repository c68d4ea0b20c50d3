"""The form that takes an attached loop over."""

from collections.abc import Callable
from functools import partial
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.client.run_client import RunClient
from loopwatch.config.settings_reader import NOTHING_TO_CHECK
from loopwatch.core.model.settings import AGENT_NAMES, Settings
from loopwatch.host.values import LoopChoice
from loopwatch.tui.background import ask_soon
from loopwatch.tui.dialogs import paragraphs
from loopwatch.tui.forms import Field, Form


def _fields(settings: Settings) -> list[Field]:
    agent = settings.agent
    gate = settings.gate
    found = "" if settings.prompt_file else settings.goal
    kept_checks = ", ".join(check.name for check in gate.checks)
    return [
        Field("agent", "claude, codex, ... or a shell command", agent.command or agent.name or ""),
        Field("model", "the agent's default", agent.model or ""),
        Field("prompt file", "none", settings.prompt_file or ""),
        # A prompt of many lines would crowd the form, so that is kept unless another is typed.
        Field("or goal", one_line(found, 50), "" if "\n" in found else found, prose=True),
        Field("state file", "STATE.md", settings.state),
        Field("plan", "none", settings.plan or ""),
        Field("done", "fails now, and passes when the goal is met", gate.done.run if gate.done else ""),
        Field("check", f"as they are: {kept_checks}" if kept_checks else "must pass after every lap"),
    ]


def form(client: RunClient, go_on: Callable[[LoopChoice], None]) -> Form:
    run = client.run
    fields = _fields(run.settings)

    async def take(typed: dict[str, str]) -> None:
        edited = {field.name: typed[field.name] for field in fields if typed[field.name] != field.value}
        choice = LoopChoice(flags=_changes(edited, typed))
        try:
            await ask_soon(partial(client.host.preview_take_over, client.id, choice))
        except BadInput as error:
            raise BadInput(_in_the_forms_words(str(error))) from None
        go_on(choice)

    ending = ""
    if run.watching:
        ending = "Their running lap finishes and is gated, and their loop is ended. "
    rows = paragraphs(f"{ending}A new run goes on with these, from a new baseline.")
    return Form(f"Take over {run.name}?", rows, "take over", fields, take)


def _changes(edited: dict[str, str], typed: dict[str, str]) -> dict[str, Any]:
    """Returns what the person changed, in the shape of loopwatch.toml. None drops what was found."""
    changes: dict[str, Any] = {"agent": {}, "gate": {}}
    if "agent" in edited:
        changes["agent"]["name" if typed["agent"] in AGENT_NAMES else "command"] = typed["agent"] or None
    if edited.keys() & {"agent", "model"}:
        changes["agent"]["model"] = typed["model"] or None
    if edited.get("or goal") or "prompt file" in edited:
        by_file = typed["prompt file"] and not edited.get("or goal")
        changes |= {"prompt": typed["prompt file"]} if by_file else {"goal": typed["or goal"] or None}
    for name, table, key in (
        ("state file", changes, "state"),
        ("plan", changes, "plan"),
        ("done", changes["gate"], "done"),
        ("check", changes["gate"], "checks"),
    ):
        if name in edited:
            table[key] = edited[name] or None
    return changes


def _in_the_forms_words(error: str) -> str:
    if error.startswith(NOTHING_TO_CHECK):
        return "There is nothing to check the goal by. Fill in done or check."
    return (
        "There is no goal. Fill in a prompt file or a goal."
        if error.startswith("There is no goal")
        else error
    )
