"""Reads config.toml, which holds what is the same for all of a person's projects.

It has defaults for a loop (`notify`, `writable`, [agent] and [budget]), which a project's settings
override, and two tables that no project can set: [phone] and [hosts].
"""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import parse_settings
from loopwatch.base.text import decode_saved
from loopwatch.config.declarations import KEYS
from loopwatch.config.settings_reader import SettingsContext, read_settings
from loopwatch.config.table import SettingsTable, switch, text
from loopwatch.core.model.settings import SETTINGS_FILE

USER_SETTINGS_FILE = "config.toml"
DEFAULTS = ("notify", "agent", "budget", "writable")
PERSONAL = ("phone", "hosts")
# A demo and a drill set this. Their scripted runs must not page anyone, or depend on anyone's defaults.
REHEARSAL_VARIABLE = "LOOPWATCH_REHEARSAL"
DEFAULT_SILENCE_SECONDS = 3600.0
# ntfy delays a message by no less than 10 seconds and no more than 3 days.
_SILENCE_RANGE_SECONDS = (15, 3 * 86400)
# The public server allows 250 messages a day, and this takes 96.
_PUBLIC_SERVER = "ntfy.sh"
_SHORTEST_PUBLIC_SILENCE_SECONDS = 1800
_REPLY_SUFFIX = "-taps"
_LONGEST_TOPIC = 64 - len(_REPLY_SUFFIX)

_KEYS = {
    "": (*DEFAULTS, *PERSONAL),
    "agent": KEYS["agent"],
    "budget": KEYS["budget"],
    "phone": ("url", "token", "approve", "silence"),
    "hosts.NAME": ("ssh", "program"),
}


@dataclass(frozen=True)
class PhoneSettings:
    """On an open server the topic's name is the only password, so it is kept out of sight like the token."""

    server: str  # With no slash at its end.
    topic: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    approve: bool = False
    silence_seconds: float | None = DEFAULT_SILENCE_SECONDS  # None: a silent host is no alert.

    @property
    def url(self) -> str:
        return f"{self.server}/{self.topic}"

    @property
    def tap_topic(self) -> str:
        """Buttons post here, where the phone is not subscribed, so that a tap does not ring it."""
        return self.topic + _REPLY_SUFFIX


@dataclass(frozen=True)
class HostSettings:
    ssh: str  # Anything that the ssh command takes, as it was written.
    program: str | None = None  # Where loopwatch is there, if it is not on the PATH.


@dataclass(frozen=True)
class UserSettings:
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)  # In the shape of loopwatch.toml.
    phone: PhoneSettings | None = None
    hosts: Mapping[str, HostSettings] = field(default_factory=dict)


def config_folder() -> Path:
    if chosen := os.environ.get("LOOPWATCH_CONFIG"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("loopwatch")


def user_settings_path() -> Path:
    return config_folder() / USER_SETTINGS_FILE


def load_user_settings() -> UserSettings:
    """With no file there are no settings. One that is wrong raises `BadInput`, which names it."""
    if os.environ.get(REHEARSAL_VARIABLE):
        return UserSettings()
    path = user_settings_path()
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return UserSettings()
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    return read_user_settings(decode_saved(content, str(path)), str(path))


def phone_may_be_set_up() -> bool:
    """A file that is wrong, or half edited, may still hold a topic that no agent must read."""
    try:
        return load_user_settings().phone is not None
    except BadInput:
        return True


def read_user_settings(content: str, where: str) -> UserSettings:
    document = parse_settings(content, where)
    for key in document:
        if key in KEYS[""] and key not in DEFAULTS:
            raise BadInput(f'{where}: "{key}" is about one project. Move it to its {SETTINGS_FILE}.')
    top = SettingsTable(document, where).allow(_KEYS[""], _KEYS)
    defaults = {key: value for key, value in document.items() if key in DEFAULTS}
    _check_defaults(SettingsTable(defaults, where))
    phone = _phone(top.table("phone")) if "phone" in document else None
    return UserSettings(defaults, phone, _hosts(top.table("hosts")))


def refuse_personal_keys(project: Mapping[str, Any], where: str) -> None:
    """A repository comes from others, and must not choose who answers for its loop or where ssh goes."""
    for key in PERSONAL:
        if key in project:
            raise BadInput(f"{where}: a project cannot set [{key}]. Move it to {user_settings_path()}.")


def _check_defaults(defaults: SettingsTable) -> None:
    """Reads them alone, so that a mistake is laid at this file's door and not at a project's."""
    no_project = SettingsContext(
        now=time.time(),
        folder_name="",
        read_prompt=str,
        resolve=str,
        open_items=lambda plan: 0,
        default_agent=lambda: None,
        on_flat_rate=lambda agent: False,
        ours=False,
    )
    read_settings(defaults, no_project)


def _phone(table: SettingsTable) -> PhoneSettings:
    table.allow(_KEYS["phone"], _KEYS)
    if "url" not in table.values:
        raise table.error("url", "it is missing. Give a topic's address, or run `loopwatch phone`.")
    server, topic = table.get("url", read_topic_url, ("", ""))
    silence = table.limit("silence", _silence, DEFAULT_SILENCE_SECONDS)
    if urlsplit(server).hostname == _PUBLIC_SERVER and silence and silence < _SHORTEST_PUBLIC_SILENCE_SECONDS:
        raise table.error("silence", "less than 30m would use up the public server's messages for the day.")
    return PhoneSettings(
        server=server,
        topic=topic,
        token=table.get("token", read_token, None),
        approve=table.get("approve", switch, False),
        silence_seconds=silence,
    )


def read_topic_url(value: object) -> tuple[str, str]:
    """Gives the server and the topic. No error repeats the address, which is a secret."""
    server, _, topic = text(value).strip().rstrip("/").rpartition("/")
    example = 'Write it like "https://ntfy.example.org/my-topic".'
    try:
        parts = urlsplit(server)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        raise BadInput(f"it is not an address. {example}") from None
    is_plain = re.fullmatch(r"[!-~]+", server) and not (parts.query or parts.fragment)
    if parts.scheme not in ("http", "https") or not has_host or not is_plain:
        raise BadInput(f"it needs a server and a topic. {example}")
    if parts.username is not None:
        raise BadInput("leave the name and password out, and give an access token as `token`.")
    if not re.fullmatch(rf"[A-Za-z0-9_-]{{1,{_LONGEST_TOPIC}}}", topic):
        raise BadInput(f"a topic has up to {_LONGEST_TOPIC} letters, digits, dashes and underscores.")
    return server, topic


def read_token(value: object) -> str:
    token = text(value).strip()
    if not re.fullmatch(r"[!-~]{1,200}", token):
        raise BadInput("it is not an access token. `ntfy token add` makes one, which starts with tk_.")
    return token


def _silence(value: Any) -> float:
    seconds = units.read_duration(value)
    shortest, longest = _SILENCE_RANGE_SECONDS
    if not shortest <= seconds <= longest:
        raise BadInput('give a time from 15s to 72h, or "none".')
    return seconds


def _hosts(tables: SettingsTable) -> dict[str, HostSettings]:
    hosts = {}
    for name, value in tables.values.items():
        if not isinstance(value, dict):
            raise tables.error(name, 'each host needs a table of its own: [hosts.box], then ssh = "dev@box".')
        # The name is typed in `--host NAME` and `NAME:RUN`.
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise tables.error(name, "a host's name has up to 64 letters, digits, dots and dashes.")
        table = tables.table(name).allow(_KEYS["hosts.NAME"], _KEYS)
        hosts[name] = HostSettings(table.get("ssh", text, name), table.get("program", text, None))
    return hosts
