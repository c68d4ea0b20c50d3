"""Themes are TOML files that name meanings. A person's own hide shipped ones of the same name."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.suggest import did_you_mean
from loopwatch.client.preferences import read_toml
from loopwatch.config.user_settings import config_folder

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
