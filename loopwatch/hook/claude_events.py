"""Describes what Claude Code writes to a hook, and what it reads back.

An event is one JSON object on standard input. The answer is one JSON object on standard output, with exit
code 0. Exit code 2 would block the prompt or the stop whatever was printed, so it is never used.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import HOOK_EVENT_BYTES
from loopwatch.base.text import safe

PROMPT, STOP, FAILURE, SESSION_END = "UserPromptSubmit", "Stop", "StopFailure", "SessionEnd"
MOVE = "PostToolUse"  # Only after the tools that take the agent to another tree.
MATCHERS = {MOVE: "EnterWorktree|ExitWorktree"}

# How long Claude Code is told to wait for each. A prompt waits for the baseline, and a stop for the gate.
TIMEOUT_SECONDS = {PROMPT: 3600, STOP: 3600, FAILURE: 30, SESSION_END: 30, MOVE: 3600}

_LONGEST_TEXT = 20_000
# Claude Code puts a longer answer in a file, and shows the agent only its beginning.
_LONGEST_ANSWER = 9_000
# Background work of these types changes files, and wakes the agent when it is over. A shell may be a
# server, which never ends, so it puts off no gate. What it has changed is measured if it wakes the agent.
_HELPERS = ("subagent", "workflow")


@dataclass(frozen=True)
class HookEvent:
    name: str
    session: str
    cwd: str
    transcript: str
    prompt: str
    last_message: str
    awaits_helpers: bool  # The agent has only paused, until its helpers in the background have finished.

    @property
    def is_a_wake_up(self) -> bool:
        """Tells whether the prompt is Claude Code's own, which says that a background task has ended."""
        return self.prompt.lstrip().startswith("<task-notification>")


class HookAnswer(Struct, frozen=True):
    """With no field set, the session goes on as if there were no hook."""

    for_person: str = ""
    send_back: str = ""  # At a stop: why the agent must go on.
    briefing: str = ""  # At a prompt: what the agent reads along with it.


def read_event(content: str) -> HookEvent | None:
    """Returns None for an event that is none of the gate's business."""
    if len(content.encode(errors="replace")) > HOOK_EVENT_BYTES:
        raise BadInput(f"The hook's event is over {HOOK_EVENT_BYTES / 1e6:g} MB, which is the limit.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not _text(fields, "hook_event_name"):
        raise BadInput("Standard input held no hook event of Claude Code's.")
    name = _text(fields, "hook_event_name")
    session = _text(fields, "session_id")
    if name not in TIMEOUT_SECONDS or fields.get("agent_id"):  # A subagent's work is a part of the turn.
        return None
    if not re.fullmatch(r"[\w.-]{1,200}", session):
        raise BadInput(f"The {name} event names no session.")
    tasks = fields.get("background_tasks")
    if not isinstance(tasks, list):
        tasks = []
    return HookEvent(
        name=name,
        session=session,
        cwd=_text(fields, "cwd"),
        transcript=_text(fields, "transcript_path"),
        prompt=_shortened(_text(fields, "prompt"), _LONGEST_TEXT),
        last_message=_shortened(safe(_text(fields, "last_assistant_message")), _LONGEST_TEXT),
        awaits_helpers=any(isinstance(task, dict) and task.get("type") in _HELPERS for task in tasks),
    )


def as_output(answer: HookAnswer) -> str:
    """Returns what the hook prints."""
    fields: dict[str, object] = {}
    if answer.send_back:
        fields["decision"] = "block"
        fields["reason"] = _shortened(safe(answer.send_back), _LONGEST_ANSWER)
    if answer.briefing:
        briefing = _shortened(safe(answer.briefing), _LONGEST_ANSWER)
        fields["hookSpecificOutput"] = {"hookEventName": PROMPT, "additionalContext": briefing}
    if answer.for_person:
        fields["systemMessage"] = _shortened(safe(f"loopwatch: {answer.for_person}"), _LONGEST_ANSWER)
    return json.dumps(fields) + "\n" if fields else ""


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str):
        return ""
    # JSON can spell half of a surrogate pair, which no journal can hold.
    return value.encode(errors="replace").decode().replace("\0", "")


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
