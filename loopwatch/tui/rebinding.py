"""Reads keys.toml into Textual's names, and says what is wrong with it."""

from textual.keys import Keys as NamedKeys
from textual.keys import _character_to_key

from loopwatch.base.errors import BadInput
from loopwatch.base.suggest import did_you_mean
from loopwatch.client.preferences import rebound_keys
from loopwatch.config.user_settings import config_folder
from loopwatch.tui.keys import ACTIONS

_ALIASES = {"esc": "escape", "pgdn": "pagedown", "pgup": "pageup", "return": "enter"}
_MODIFIERS = {"ctrl", "alt", "shift", "super"}


def read_keymap() -> dict[str, str]:
    """An id with a dot in it belongs to a page or a box, and goes to Textual as it is."""
    where = config_folder() / "keys.toml"
    keymap = {}
    for name, keys in rebound_keys().items():
        if name not in ACTIONS and "." not in name:
            raise BadInput(f'{where}: there is no action "{name}".{did_you_mean(name, ACTIONS)}')
        if unknown := next((key for key in keys if _key(key) is None), None):
            raise BadInput(f'{where}: "{unknown}" is not a key. Write it like "k", "ctrl+k" or "f5".')
        keymap[name] = ",".join(_key(key) or "" for key in keys)
    return keymap


def _key(written: str) -> str | None:
    if len(written) == 1:
        return _character_to_key(written)
    *modifiers, last = written.lower().split("+")
    last = _ALIASES.get(last, last)
    known = len(last) == 1 or last in {key.value for key in NamedKeys}
    return "+".join([*modifiers, last]) if known and _MODIFIERS.issuperset(modifiers) else None
