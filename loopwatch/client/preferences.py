"""A person's own choices for the screen: themes, keys, and when they last looked."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.size_limits import parse_settings
from loopwatch.base.text import decode, decode_saved
from loopwatch.client.run_client import RunClient
from loopwatch.config.user_settings import config_folder
from loopwatch.store.folder import home, make_private, write_private


def read_toml(path: Path) -> dict[str, object]:
    try:
        return parse_settings(decode_saved(path.read_bytes(), str(path)), str(path))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


def chosen_theme() -> str | None:
    try:
        return decode((config_folder() / "theme").read_bytes()).strip() or None
    except OSError:
        return None


def remember_theme(name: str) -> None:
    try:
        write_private(make_private(config_folder()) / "theme", f"{name}\n".encode())
    except OSError as error:
        raise BadInput(f"The theme cannot be saved in {config_folder()}: {error.strerror}.") from None


def rebound_keys() -> dict[str, list[str]]:
    """Reads keys.toml, and returns each action's keys as they were written, by its id."""
    path = config_folder() / "keys.toml"
    found = {}
    for name, value in _flat(read_toml(path) if path.exists() else {}).items():
        keys = value if isinstance(value, list) else [value]
        if not keys or not all(isinstance(key, str) and key for key in keys):
            raise BadInput(f'{path}: "{name}" needs a key, or a list of keys, as in {name} = "ctrl+k".')
        found[name] = [str(key) for key in keys]
    return found


def _flat(table: dict[str, object], prefix: str = "") -> dict[str, object]:
    """TOML reads an id with a dot in it as a table."""
    flat: dict[str, object] = {}
    for name, value in table.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


# Themes are TOML files that name meanings. A person's own hide shipped ones of the same name.

DEFAULT_THEME = "dusk"


@dataclass(frozen=True)
class Colours:
    dark: bool
    background: str
    surface: str
    panel: str
    border: str
    foreground: str
    muted: str
    primary: str
    secondary: str
    accent: str
    success: str
    warning: str
    error: str


def shipped_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    in_wheel = package / "themes"
    return in_wheel if in_wheel.is_dir() else package.parent / "themes"


def theme_files() -> dict[str, Path]:
    folders = (shipped_folder(), config_folder() / "themes")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def edited_at(name: str) -> int | None:
    """Tells when a person's own file for this theme last changed, if they have one."""
    try:
        return (config_folder() / "themes" / f"{name}.toml").stat().st_mtime_ns
    except OSError:
        return None


def load_theme(name: str) -> Colours:
    """What a file leaves out is taken from the default theme, or from the light one."""
    files = theme_files()
    if name not in files:
        raise BadInput(f'There is no theme "{name}".{did_you_mean(name, files)}')
    given = _read(files[name])
    base = DEFAULT_THEME if given.get("dark", True) else "light"
    return Colours(**_read(shipped_folder() / f"{base}.toml") | given)


def default_theme() -> Colours:
    """Returns the default theme as it is shipped, whatever a person's file of that name holds."""
    return Colours(**_read(shipped_folder() / f"{DEFAULT_THEME}.toml"))


def _read(path: Path) -> dict[str, Any]:
    table = read_toml(path)
    known = [field.name for field in fields(Colours)]
    for key, value in table.items():
        if key not in known:
            raise BadInput(f'{path}: unknown key "{key}".{did_you_mean(key, known)}')
        if key == "dark" and not isinstance(value, bool):
            raise BadInput(f'{path}: "dark" must be true or false.')
        if key != "dark" and not re.fullmatch("#[0-9a-fA-F]{6}", str(value)):
            raise BadInput(f'{path}: "{key}" must be a colour like "#7fb0f5".')
    return table


# When a person last had the screen open, and what has happened since.


def last_seen() -> float:
    """Returns when the screen was last open, or 0 if it never was."""
    try:
        return float((home() / "seen").read_text())
    except (OSError, ValueError):
        return 0.0


def mark_seen() -> None:
    with contextlib.suppress(OSError):  # At worst, old news is shown again.
        write_private(make_private(home()) / "seen", str(time.time()).encode())


def with_news(clients: Sequence[RunClient], since: float) -> list[RunClient]:
    """Returns the runs in which a lap ended, or that halted. What a person did is no news."""
    found = []
    for client in clients:
        run = client.run
        moments = [lap.ended_at + lap.gate_seconds for lap in run.laps[-2:] if lap.ended_at and lap.verdict]
        moments += [run.escalation.at] if run.escalation else []
        if run.status == "interrupted":
            moments.append(client.progress.at if client.progress else run.updated_at)
        if not run.archived and max(moments, default=0.0) > since:
            found.append(client)
    return found
