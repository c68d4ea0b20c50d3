"""Every action, declared once. Keys, footer, help, palette and the manual's table all come from here.

To add one: give it a row here, a method `do_<id>` in `actions.py`, and, if it is not always available,
a rule in `availability.py`. Where two share a key, the first that is available takes it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from textual.binding import Binding
from textual.keys import Keys as NamedKeys
from textual.keys import _character_to_key, format_key
from textual.screen import Screen

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.client.preferences import rebound_keys
from loopwatch.config.user_settings import config_folder


@dataclass(frozen=True)
class Action:
    id: str
    keys: str  # Textual's names, with commas between them. The first is the one that the footer shows.
    label: str
    help: str
    footer: bool = False  # Shown there whenever it is available and there is room.
    acts: bool = False  # It changes something, so --read-only refuses it.


GROUPS: dict[str, tuple[Action, ...]] = {
    "Answer": (
        Action("open", "enter", "open", "In a list: show the chosen loop or lap", footer=True),
        Action("answer", "enter", "answer", "Open the card of a loop that needs you", footer=True),
        Action(
            "reply",
            "Q",
            "answer question",
            "Answer a question in words; a digit picks an option",
            footer=True,
            acts=True,
        ),
        Action("approve", "a", "approve", "Approve the work, or say go to a draft", acts=True),
        Action("retry", "r", "retry", "Retry, with a message or more budget", acts=True),
        Action("stop", "s", "stop", "Stop the run, and keep its work", acts=True),
        Action("recheck", "c", "recheck", "Recheck the tree as it is now, with no agent", acts=True),
        Action("back", "b", "back to the last verified lap", "Go back to the last verified lap", acts=True),
        Action("next_file", "f", "next file", "Choose the next file in question"),
        Action("accept", "A", "accept", "Accept the chosen file, for the whole run", acts=True),
        Action("revert", "X", "revert", "Revert the chosen file", acts=True),
        Action("land", "B", "land", "Land the work: merge, pull request or branch", footer=True, acts=True),
    ),
    "Steer": (
        Action("try_now", "t", "try now", "Try now, before the limit resets", footer=True, acts=True),
        Action("resume", "p", "resume", "Resume after a pause or a kill", footer=True, acts=True),
        Action("pause", "p", "pause", "Pause after this lap's gate", footer=True, acts=True),
        Action("message", "m", "message", "Leave a message for the next lap", footer=True, acts=True),
        Action("add_task", "I", "add task", "Add a task, even to a finished run", footer=True, acts=True),
        Action("standing", "M", "standing messages", "Keep a message for every later lap", acts=True),
        Action("extend", "plus", "extend", "Extend the budget: laps, cost, time or tokens", acts=True),
        Action("cut", "x", "cut the lap", "Cut this lap short, with a message for the next", acts=True),
        Action(
            "shell", "exclamation_mark", "shell", "Hold the loop, and open a shell in its tree", acts=True
        ),
        Action("chat", "C", "chat", "Hold the loop, and open the last lap's session", acts=True),
        Action("free", "F", "free item", "Let the agent try a parked item again", footer=True, acts=True),
        Action("drop", "minus", "drop item", "Give up a parked item", acts=True),
        Action("finish", "V", "finish item", "Count a parked item as finished", acts=True),
        Action("rewind", "R", "rewind", "Rewind the tree to the chosen lap", acts=True),
        Action("undo", "U", "undo rewind", "Undo the last rewind", footer=True, acts=True),
        Action("reload", "L", "reload", "Reload the settings; shows what gets weaker", acts=True),
        Action("release", "H", "hold off", "Let an attached loop go, and only watch", footer=True, acts=True),
        Action("hold", "H", "hold", "Make an attached loop's laps wait for the gate", footer=True, acts=True),
        Action(
            "take_over",
            "O",
            "take over",
            "End an attached loop, and go on as our own",
            footer=True,
            acts=True,
        ),
    ),
    "Read": (
        Action(
            "next_worker", "W", "next worker", "Show the next worker's output, then the gate's", footer=True
        ),
        Action("diff", "d", "diff", "Review the run's diff, or the chosen lap's", footer=True),
        Action("why", "w", "why", "Why the loop is stuck, and what to do", footer=True),
        Action("unread", "u", "unread", "Review only what is new since the last review"),
        Action("lap", "o", "whole lap", "The whole lap: prompt, output, checks, diff", footer=True),
        Action("spend", "dollar_sign", "spend", "Spend over time, against the ceiling"),
        Action("summary", "i", "start summary", "What done means, the limits and the warnings"),
        Action("unfold", "ctrl+o", "open results", "Open or close tools' whole results and edits"),
        Action("raw", "v", "raw stream", "Switch between readable and raw output"),
        Action("next_match", "n", "next match", "Go to the next match of a search", footer=True),
        Action("previous_match", "N", "previous", "Go to the previous match", footer=True),
        Action("search", "slash", "search", "Search the output of all laps", footer=True),
        Action("copy", "y", "copy", "Copy what the pane shows"),
        Action("edit", "e", "edit", "Open the state file or the chosen file in $EDITOR", acts=True),
    ),
    "Move": (
        Action("down", "j,down", "down", "Down a line"),
        Action("up", "k,up", "up", "Up a line"),
        Action("page_down", "pagedown,ctrl+d,space", "page down", "Down a page"),
        Action("page_up", "pageup,ctrl+u", "page up", "Up a page"),
        Action("top", "g,home", "top", "To the start"),
        Action("bottom", "G,end", "follow", "To the end, and follow it"),
        Action("earlier_lap", "h,left,left_square_bracket", "earlier lap", "Show the lap before"),
        Action("later_lap", "l,right,right_square_bracket", "later lap", "Show the lap after"),
        Action("next_loop", "J", "next loop", "Show the next loop"),
        Action("previous_loop", "K", "previous loop", "Show the loop before"),
        Action("next_pane", "tab", "next pane", "Next pane; a digit goes to that pane"),
        Action("previous_pane", "shift+tab", "previous pane", "The pane before"),
        Action("zoom", "z", "zoom", "Fill the screen with this pane", footer=True),
        Action("escape", "escape", "back", "Leave a zoom, a search, a lap or the card"),
    ),
    "Screen": (
        Action("new", "n", "new loop", "Start a loop, here or elsewhere", footer=True, acts=True),
        Action("demo", "D", "demo", "Watch the demo; it needs no key", acts=True),
        Action("theme", "T", "theme", "Choose a theme"),
        Action("palette", "ctrl+p,colon", "commands", "Find any command by name", footer=True),
        Action("quit", "q,ctrl+c", "leave", "Close the screen; loops go on", footer=True),
        Action("help", "question_mark", "help", "Show the keys, those that work now first", footer=True),
    ),
}
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}

_NAMES = {"enter": "enter", "escape": "esc", "pagedown": "pgdn", "pageup": "pgup"}


def key_name(key: str) -> str:
    return _NAMES.get(key) or format_key(key)


def bindings_in_reach(page: Screen[Any]) -> list[Binding]:
    """Returns those of a page and its widgets. Textual's public list has only those that work now."""
    return [binding for node in page.walk_children(with_self=True) for _, binding in node._bindings]


def key_names(page: Screen[Any]) -> dict[str, str]:
    """Returns the key in force for each binding's id. A letter goes before a named key."""
    names: dict[str, str] = {}
    for binding in sorted(bindings_in_reach(page), key=lambda binding: len(binding.key) > 1):
        names.setdefault(binding.id or "", key_name(binding.key))
    return names


class Keys:
    """Holds the keys in force: the declared ones, under those that the user has rebound."""

    def __init__(self, rebound: Mapping[str, str] | None = None) -> None:
        rebound = rebound or {}
        taken = {key for name, keys in rebound.items() if name in ACTIONS for key in keys.split(",")}
        self._keys: dict[str, list[str]] = {}
        for name, action in ACTIONS.items():
            if name in rebound:
                self._keys[name] = rebound[name].split(",")
            else:
                self._keys[name] = [key for key in action.keys.split(",") if key not in taken]

    def actions_for(self, key: str) -> list[Action]:
        return [ACTIONS[name] for name, keys in self._keys.items() if key in keys]

    def names(self, action: str) -> list[str]:
        return [key_name(key) for key in self._keys[action]]

    def name(self, action: str) -> str:
        """An action that has lost its keys to others is still in the palette."""
        return next(iter(self.names(action) or self.names("palette")), "")


# Reads keys.toml into Textual's names, and says what is wrong with it.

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
