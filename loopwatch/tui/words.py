"""The small pieces that every pane is made of. Each colour comes with a sign and a word.

Styles are named for their meaning, and `theming` gives them colours.
"""

from collections.abc import Iterable
from functools import cache

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text

from loopwatch.base.text import safe
from loopwatch.core import explain
from loopwatch.core.model.usage import Usage
from loopwatch.core.rules import budget, drafting
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import Lap, Run
from loopwatch.views import lap_text

# Breaks styled text into rows. Rich's own wrapping is too slow for a log that moves ten times a second.


def wrap(text: Text, width: int, hang: int | None = None) -> list[Text]:
    """Rows after the first are indented by `hang`, or else as far as the first is."""
    plain = text.plain
    if cell_len(plain) <= width:
        return [text]
    hang = min(len(plain) - len(plain.lstrip(" ")) if hang is None else hang, width // 2)
    breaks = []
    start = 0
    room = width
    while (end := start + _fitting(plain[start : start + room], room)) < len(plain):
        space = plain.rfind(" ", start + room // 2, end + 1)
        start = space + 1 if space > 0 else end
        room = width - hang
        breaks.append(start)
    rows = list(text.divide([at for at in breaks if at < len(plain)]))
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


Part = str | tuple[str, str] | Text

_LONGEST = 4000
_STATUSES = {
    "queued": ("○", "muted"),
    "running": ("●", "primary"),
    "blocked": ("◔", "warning"),
    "paused": ("‖", "warning"),
    "waiting": ("!", "error"),
    "interrupted": ("!", "warning"),
    "done": ("✓", "success"),
    "approved": ("✓", "success"),
    "stopped": ("■", "muted"),
}
_VERDICTS = {
    None: ("●", "primary"),
    "verified": ("✓", "success"),
    "blocked": ("◔", "warning"),
    "planned": ("✓", "secondary"),
    "empty": ("✗", "warning"),
}


def clean(text: str) -> str:
    if text.isprintable():
        return text[:_LONGEST]
    return safe(text[:_LONGEST]).replace("\n", " ").expandtabs(4)


def line(*parts: Part) -> Text:
    """All outside text reaches a pane through here: never as markup, and with no control codes."""
    text = Text()
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        elif isinstance(part, tuple):
            text.append(clean(part[0]), part[1])
        else:
            text.append(clean(part))
    return text


def joined(parts: Iterable[Part | None], between: str = " · ") -> Text:
    return line((between, "muted")).join(line(part) for part in parts if part)


def spread(left: Text, right: Text, width: int) -> Text:
    """Puts one text at each end of a row. The left one gives way."""
    gap = " " if right else ""
    return line(fitted(left, max(1, width - right.cell_len - len(gap))), gap, right)


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(width, overflow="ellipsis", pad=True)
    return text


def flowed(parts: Iterable[Text], width: int, between: str = "  ") -> list[Text]:
    """Puts as many whole parts on each row as fit."""
    rows: list[Text] = []
    for part in parts:
        if rows and rows[-1].cell_len + len(between) + part.cell_len <= width:
            rows[-1] = line(rows[-1], between, part)
        else:
            rows.append(part)
    return rows


def labelled(label: str, texts: Iterable[Text], width: int, indent: int = 12) -> list[Text]:
    """Paragraphs in a column, with a label beside the first."""
    rows = [row for text in texts for row in wrap(text, max(8, width - indent))]
    return [line((("" if index else label).ljust(indent), "muted"), row) for index, row in enumerate(rows)]


def rule(width: int, title: str = "") -> Text:
    lead = line(("─ ", "border"), (title, "muted"), " ") if title else Text()
    return line(lead, ("─" * (width - lead.cell_len), "border"))


def chosen(row: Text, width: int, is_chosen: bool) -> Text:
    """Draws a row of a list, with a margin for the mark of the chosen one."""
    row = line(("▌", "primary") if is_chosen else " ", fitted(row, width - 1))
    row.style = "chosen" if is_chosen else ""
    return row


@cache
def _pressing(action: str) -> Style:
    return Style(meta={"do": action})


def button(action: str, *parts: Part) -> Text:
    """Makes text that performs an action when it is clicked."""
    text = line(*parts)
    text.stylize(_pressing(action))
    return text


def status_look(run: Run) -> tuple[str, str]:
    """Returns a sign and a style. Work that is ready for review is good news, and is shown calmly."""
    is_calm = run.ready_for_review or drafting.waits(run)
    return ("◆", "accent") if is_calm else _STATUSES[run.status]


def status(run: Run) -> Text:
    sign, style = status_look(run)
    return line((f"{sign} {explain.status_word(run)}", style))


def last_known(run: Run) -> Text:
    """The status of a run whose host is out of reach."""
    return line((f"? was {explain.status_word(run)}", "muted"))


def verdict(lap: Lap, *, live: bool) -> Text:
    """`live` tells a lap at work from one whose supervisor has gone."""
    if lap.verdict is None:
        word = "running" if lap.result is None else "measuring"
        return line((f"● {word}", "primary") if live and not lap.past else ("· not gated", "muted"))
    sign, style = _VERDICTS.get(lap.verdict, ("✗", "error"))
    oracle = lap.oracle
    notes = []
    if lap.advisory:
        notes.append("advisory")
    if lap.undone:
        notes.append("sent back" if lap.sent_back else "undone")
    note = (f" ({', '.join(notes)})" if notes else "", "warning")
    if oracle and not oracle.passed:
        return line((f"✗ {lap_text.brief(lap)}", "error"), note)
    if lap.no_change:
        return line(("✓ no change", "success"), note)
    return line((f"{sign} {lap.verdict}", style), note, (f" {lap_text.brief(lap)}", "muted"))


def tick(good: bool) -> Part:
    return ("✓", "success") if good else ("✗", "error")


def plus_minus(added: int, removed: int) -> Text:
    return line((f"+{added:,}", "success"), " ", (f"-{removed:,}", "error"))


def cost(*usages: Usage) -> str:
    """Writes the cost of laps, with the marks for an estimate and for an unknown part."""
    spent = Spent()
    for usage in usages:
        spent = spent.plus(usage, 0, laps=1)
    return budget.cost_text(spent)


def lap_name(lap: Lap | None) -> str:
    if lap is None:
        return "baseline"
    return "recheck" if lap.recheck else f"lap {lap.number}"
