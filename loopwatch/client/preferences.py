"""A person's own choices for the screen: the theme that they last chose, and keys that they have rebound."""

import tomllib
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode
from loopwatch.config.user_settings import config_folder
from loopwatch.store.folder import make_private, write_private


def read_toml(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(decode(path.read_bytes()))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not TOML: {error}.") from None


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
