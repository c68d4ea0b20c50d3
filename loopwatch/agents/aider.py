"""Aider. It prints plain text, and its own token counts are not the server's, so it is not metered."""

import os

from loopwatch.agents.kind import (
    PROVIDER_KEYS,
    AgentKind,
    AgentVariables,
    LapContext,
    has_flag,
    home,
    unless_given,
)
from loopwatch.core.model.settings import Agent

_SWITCHED_OFF = (
    # Left alone it commits the user's own unfinished edits, and adds itself to .gitignore.
    *("auto-commits", "dirty-commits", "gitignore"),
    *("pretty", "fancy-input", "check-update", "show-release-notes", "show-model-warnings"),
    # With every question answered yes, it would agree to these on the user's behalf.
    *("analytics", "detect-urls"),
)


def _arguments(agent: Agent, context: LapContext) -> list[str]:
    switches = [unless_given(agent, [f"--no-{name}"], f"--{name}") for name in _SWITCHED_OFF]
    return [
        *("--message-file", "/dev/stdin", "--yes-always"),
        *(word for switch in switches for word in switch),
        # In the work tree, these would change with every lap and pass for work.
        *unless_given(agent, ["--chat-history-file", os.devnull]),
        *unless_given(agent, ["--input-history-file", os.devnull]),
        *unless_given(agent, ["--model", agent.model]),
        *agent.args,
    ]


KIND = AgentKind(
    name="aider",
    package="aider",
    may_do="edit files, but run no commands",
    arguments=_arguments,
    is_headless=lambda arguments: has_flag(arguments, "-m", "--message", "--msg", "-f", "--message-file"),
    wrote=lambda line, event: line.startswith("Aider v"),
    own_paths=lambda env: [home(env) / ".aider"],
    variables=AgentVariables(keys=rf"AIDER_.*|{PROVIDER_KEYS}"),
    litter=(".aider.",),
    env={"BROWSER": "true"},  # It offers to open a page about an error, and the answer is always yes.
)
