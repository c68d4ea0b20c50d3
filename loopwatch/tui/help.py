"""The table of actions, as the help box and as the manual's table."""

from rich.text import Text

from loopwatch.tui import words
from loopwatch.tui.availability import why_not
from loopwatch.tui.dialogs import Dialog
from loopwatch.tui.keys import ACTIONS, GROUPS, Action, Keys
from loopwatch.tui.view import View
from loopwatch.tui.words import line

_COLUMN = 68
_LATER = "At other times"


class Help(Dialog):
    widest = 2 * _COLUMN + 10

    def __init__(self, view: View) -> None:
        groups = _by_availability(view)
        super().__init__("Keys", lambda width: _rows(view.keys, groups, width))


def _by_availability(view: View) -> dict[str, list[Action]]:
    """The keys that work now come first, under their usual headings."""
    later = [action for action in ACTIONS.values() if why_not(view, action.id)]
    groups = {title: [action for action in group if action not in later] for title, group in GROUPS.items()}
    groups[_LATER] = later
    return {title: actions for title, actions in groups.items() if actions}


def _rows(keys: Keys, actions: dict[str, list[Action]], width: int) -> list[Text]:
    two_columns = width >= 2 * _COLUMN
    column = _COLUMN - 2 if two_columns else width
    groups = [_group(keys, title, members, column) for title, members in actions.items()]
    rows = [row for group in groups for row in group]
    if not two_columns:
        return rows[:-1]
    ends = [sum(map(len, groups[:count])) for count in range(len(groups))]
    middle = min(ends, key=lambda end: abs(2 * end - len(rows)))
    left = rows[:middle]
    right = rows[middle:]
    height = max(len(left), len(right)) - 1
    left, right = ([*column, *[Text()] * height][:height] for column in (left, right))
    return [line(words.fitted(one, _COLUMN + 2), other) for one, other in zip(left, right, strict=True)]


def _group(keys: Keys, title: str, actions: list[Action], width: int) -> list[Text]:
    rows = [words.rule(width, title)]
    for action in actions:
        names = " ".join(keys.names(action.id)[:2])
        if title == _LATER:
            rows.append(line((f"{names:>11}  {action.help}", "muted")))
        else:
            rows.append(line((f"{names:>11}  ", "key"), action.help))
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
