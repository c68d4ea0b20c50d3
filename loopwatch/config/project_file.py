"""A draft as a short, commented loopwatch.toml."""

import json

from loopwatch.config.proposal import PLACEHOLDER_CHECK, Draft
from loopwatch.core.model.settings import AGENT_NAMES

_COMMENT_COLUMN = 38


def settings_text(draft: Draft) -> str:
    """Writes a settings file that always loads.

    A line that the draft has no value for is written as a comment, to show the way.
    """
    checks = draft.checks or (() if draft.done else (PLACEHOLDER_CHECK,))
    lines = [
        "# Start this loop with `loopwatch run`. Flags override the file.",
        _line("prompt", draft.prompt, "", "sent word for word on every lap")
        if draft.prompt
        else _line("goal", draft.goal, "Add CSV export.", 'or: prompt = "PROMPT.md"'),
        _line("state", draft.state, "STATE.md", "the agent's notes, carried from lap to lap"),
        _line("plan", draft.plan, "PLAN.md", "checkboxes or a prd.json: one item a lap"),
        *_if_given(draft),
        _line("notify", "", "ntfy://my-topic", "an Apprise URL, or a command that reads JSON"),
        "\n[agent]",
        _line(
            "name",
            draft.agent or ("" if draft.command else AGENT_NAMES[0]),
            AGENT_NAMES[0],
            ", ".join(AGENT_NAMES),
        ),
        _line("command", draft.command, "./agent.sh", "in place of name: any program; prompt on stdin"),
        "\n[gate]",
        _line("done", draft.done, "./acceptance.sh", "fails now, and passes when the goal is met"),
        _line(
            "checks",
            checks,
            ("make test",),
            "must pass after every lap" if draft.checks or draft.done else "none was found: put yours here",
        ),
        _line("protect", (), ("migrations/",), "the agent may not change these"),
        "\n[budget]",
        _line("laps", _number(draft.laps), 20, 'these are the defaults; "none" lifts one'),
        _line("time", draft.time, "8h", 'also: until = "07:00"'),
        _line("cost", _number(draft.cost), 25, "US dollars; no default on a subscription"),
    ]
    return "\n".join(lines) + "\n"


def _if_given(draft: Draft) -> list[str]:
    lines = []
    if draft.name:
        lines.append(_line("name", draft.name, "", "by default, the folder's"))
    if draft.worktree:
        lines.append(_line("worktree", True, False, "it works in a git worktree of its own"))
    return lines


def _number(typed: str) -> int | str:
    return int(typed) if typed.isascii() and typed.isdigit() and int(typed) else typed


def _line(key: str, value: object, example: object, comment: str) -> str:
    # JSON's strings and arrays are TOML's too, but for the one character that only TOML forbids.
    written = json.dumps(value or example, ensure_ascii=False).replace("\x7f", "\\u007f")
    setting = f"{'' if value else '# '}{key} = {written}"
    return f"{setting:<{_COMMENT_COLUMN}} # {comment}"
