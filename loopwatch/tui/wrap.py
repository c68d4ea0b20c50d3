"""Breaks styled text into rows. Rich's own wrapping is too slow for a log that moves ten times a second."""

from rich.cells import cell_len
from rich.text import Text


def wrap(text: Text, width: int, hang: int | None = None) -> list[Text]:
    """Rows after the first are indented by `hang`, or else as far as the first is."""
    plain = text.plain
    if cell_len(plain) <= width:
        return [text]
    hang = min(len(plain) - len(plain.lstrip(" ")) if hang is None else hang, width // 2)
    breaks, start, room = [], 0, width
    while (end := start + _fitting(plain[start : start + room], room)) < len(plain):
        space = plain.rfind(" ", start + room // 2, end + 1)
        start, room = space + 1 if space > 0 else end, width - hang
        breaks.append(start)
    rows = list(text.divide([each for each in breaks if each < len(plain)]))
    for row in rows:
        row.rstrip()
    for row in rows[1:]:
        row.pad_left(hang)
    return rows


def _fitting(characters: str, cells: int) -> int:
    """Says how many of these characters fit. It is at least one, so that wrapping always ends."""
    count = len(characters)
    while count > 1 and (over := cell_len(characters[:count]) - cells) > 0:
        count -= (over + 1) // 2
    return max(1, count)
