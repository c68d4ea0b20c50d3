"""The table of actions, as the help box and as the manual's table."""

from rich.text import Text

from loopwatch.tui import words
from loopwatch.tui.dialogs import Dialog
from loopwatch.tui.keys import GROUPS, Keys
from loopwatch.tui.words import line

_COLUMN = 68


class Help(Dialog):
    widest = 2 * _COLUMN + 10

    def __init__(self, keys: Keys) -> None:
        super().__init__("Keys", lambda width: _rows(keys, width))


def _rows(keys: Keys, width: int) -> list[Text]:
    two_columns = width >= 2 * _COLUMN
    groups = [_group(keys, title, _COLUMN - 2 if two_columns else width) for title in GROUPS]
    rows = [row for group in groups for row in group]
    if not two_columns:
        return rows[:-1]
    ends = [sum(map(len, groups[:count])) for count in range(len(groups))]
    middle = min(ends, key=lambda end: abs(2 * end - len(rows)))
    left, right = rows[:middle], rows[middle:]
    height = max(len(left), len(right)) - 1
    left, right = ([*column, *[Text()] * height][:height] for column in (left, right))
    return [line(words.fitted(one, _COLUMN + 2), other) for one, other in zip(left, right, strict=True)]


def _group(keys: Keys, title: str, width: int) -> list[Text]:
    rows = [line((f"{' '.join(keys.names(each.id)[:2]):>11}  ", "key"), each.help) for each in GROUPS[title]]
    return [words.rule(width, title), *rows, Text()]


def markdown_table() -> str:
    keys = Keys()
    rows = [
        f"| {title if action is group[0] else ''} | `{'` `'.join(keys.names(action.id))}` "
        f"| {action.help} | `{action.id}` |"
        for title, group in GROUPS.items()
        for action in group
    ]
    return "\n".join(["| | Keys | Does | Id |", "|---|---|---|---|", *rows])
