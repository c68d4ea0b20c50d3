"""The box behind `?`, for the dashboard and for each page, and the manual's table of keys."""

from collections.abc import Callable, Iterator
from itertools import accumulate, zip_longest
from typing import Any, NamedTuple

from rich.text import Text
from textual.screen import Screen

from loopwatch.tui import words
from loopwatch.tui.availability import why_not
from loopwatch.tui.dialogs import Dialog
from loopwatch.tui.keys import GROUPS, Keys, bindings_in_reach, key_names
from loopwatch.tui.view import View
from loopwatch.tui.words import line

_COLUMN = 68
_MOST_IN_ONE_COLUMN = 30
_LATER = "At other times"
_LOOK_SECONDS = 0.5


class KeyHelp(NamedTuple):
    heading: str
    keys: str
    does: str
    works_now: bool


class Help(Dialog):
    """Lists the keys that work now first, and keeps up with the run that goes on underneath."""

    def __init__(self, list_keys: Callable[[], Iterator[KeyHelp]]) -> None:
        super().__init__("Keys", lambda width: _rows(self._listed, width))
        self._list_keys = list_keys
        self._listed = list(list_keys())
        if len(self._listed) > _MOST_IN_ONE_COLUMN:
            self.widest = 2 * _COLUMN + 10

    def on_mount(self) -> None:
        self.set_interval(_LOOK_SECONDS, self._keep_up)

    def _keep_up(self) -> None:
        listed = list(self._list_keys())
        if listed != self._listed:
            self._listed = listed
            self.on_resize()


def dashboard_keys(view: View) -> Iterator[KeyHelp]:
    for heading, actions in GROUPS.items():
        for action in actions:
            keys = " ".join(view.keys.names(action.id)[:2])
            yield KeyHelp(heading, keys, action.help, works_now=not why_not(view, action.id))


def page_keys(page: Screen[Any]) -> Iterator[KeyHelp]:
    """A binding's tooltip is its help. Bindings with the same one share a row."""
    names = key_names(page)
    working = {active.binding.id for active in page.active_bindings.values()}
    ids_by_help: dict[str, dict[str, None]] = {}
    for binding in bindings_in_reach(page):
        if binding.id and binding.tooltip:
            ids_by_help.setdefault(binding.tooltip, {})[binding.id] = None
    for does, ids in ids_by_help.items():
        yield KeyHelp("Now", " ".join(map(names.__getitem__, ids)), does, not working.isdisjoint(ids))


def _rows(listed: list[KeyHelp], width: int) -> list[Text]:
    groups: dict[str, list[KeyHelp]] = {}
    for entry in sorted(listed, key=lambda entry: not entry.works_now):
        groups.setdefault(entry.heading if entry.works_now else _LATER, []).append(entry)
    two_columns = width >= 2 * _COLUMN
    column = _COLUMN - 2 if two_columns else width
    indent = max(len(entry.keys) for entry in listed)
    drawn = [_group(heading, entries, column, indent) for heading, entries in groups.items()]
    rows = [row for group in drawn for row in group]
    if not two_columns:
        return rows[:-1]
    middle = min(accumulate(map(len, drawn)), key=lambda end: abs(2 * end - len(rows)))
    pairs = zip_longest(rows[:middle], rows[middle:], fillvalue=Text())
    return [line(words.fitted(left, _COLUMN + 2), right) for left, right in pairs][:-1]


def _group(heading: str, entries: list[KeyHelp], width: int, indent: int) -> list[Text]:
    rows = [words.rule(width, heading)]
    for entry in entries:
        if entry.works_now:
            rows.append(line((f"{entry.keys:>{indent}}  ", "key"), entry.does))
        else:
            rows.append(line((f"{entry.keys:>{indent}}  {entry.does}", "muted")))
    return [*rows, Text()]


def markdown_table() -> str:
    keys = Keys()
    rows = ["| | Keys | Does | Id |", "|---|---|---|---|"]
    for title, group in GROUPS.items():
        for action in group:
            heading = title if action is group[0] else ""
            names = "` `".join(keys.names(action.id))
            rows.append(f"| {heading} | `{names}` | {action.help} | `{action.id}` |")
    return "\n".join(rows)
