"""Lays a project's settings over the defaults in the person's config.toml, and says which were used."""

from collections.abc import Mapping
from typing import Any

from loopwatch.config.settings_reader import is_url
from loopwatch.config.table import several

_NAMES_AN_AGENT = ("name", "command", "acp")
# These are true of any agent. The rest were written with one agent in mind.
_FOR_ANY_AGENT = ("promise", "prices", "may_ask", "may_push")
_TARGETS = ("command", "urls")
# Other values can hold a secret, so only their keys are shown.
_SHOWN = ("agent.name", "agent.model", "notify.quiet", "notify.desktop")


def with_defaults(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Gives the settings with their gaps filled, and a few words on each default that filled one."""
    result = dict(values)
    used = []
    for name, default in defaults.items():
        if name == "writable":  # The two lists add up.
            result[name] = [*several(default), *several(values.get(name, []))]
            used.append(name)
            continue
        own = _as_table(name, values.get(name, {}))
        if own is None:
            continue  # The reader says what is wrong with it.
        offered = _still_fitting(name, _as_table(name, default) or {}, own)
        taken = {key: value for key, value in offered.items() if key not in own}
        if name == "agent" and "fallback" in values:
            taken.pop("fallback", None)  # The project gave its own, at the top.
        if taken:
            result[name] = taken | own
        used += [_described(f"{name}.{key}", value) for key, value in taken.items()]
    return result, used


def default_agent(defaults: Mapping[str, Any]) -> tuple[str, str]:
    """Gives its name, or else its command. What is not set is empty."""
    agent = _as_table("agent", defaults.get("agent", {})) or {}
    if "name" in agent:
        return agent["name"].strip().lower(), ""
    return "", agent.get("command", "")


def _as_table(name: str, value: object) -> dict[str, Any] | None:
    """`agent` and `notify` each have a short form."""
    if isinstance(value, dict):
        return value
    if name == "agent" and isinstance(value, str):
        return {"name": value}
    return _notify_table(several(value)) if name == "notify" else None


def _notify_table(targets: list[Any]) -> dict[str, Any] | None:
    if not all(isinstance(target, str) for target in targets):
        return None
    urls = [target for target in targets if is_url(target)]
    commands = [target for target in targets if not is_url(target)]
    if not urls:
        return {"command": commands}
    if not commands:
        return {"urls": urls}
    return {"command": commands, "urls": urls}


def _still_fitting(name: str, default: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    if name == "notify" and any(key in own for key in _TARGETS):
        return {key: value for key, value in default.items() if key not in _TARGETS}
    if name == "agent" and _is_another_agent(default, own):
        return {key: value for key, value in default.items() if key in _FOR_ANY_AGENT}
    return default


def _is_another_agent(default: dict[str, Any], own: dict[str, Any]) -> bool:
    if not any(key in default for key in _NAMES_AN_AGENT):
        return False
    return any(own[key] != default.get(key) for key in _NAMES_AN_AGENT if key in own)


def _described(key: str, value: object) -> str:
    if key not in _SHOWN and not key.startswith("budget."):
        return key
    if isinstance(value, bool):
        return f"{key} = {str(value).lower()}"
    return f"{key} = {value}"
