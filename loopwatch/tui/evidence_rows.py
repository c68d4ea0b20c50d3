"""Draws the evidence for something in question. Code is wrapped and never cut, so no change can hide."""

from itertools import zip_longest

from rich.text import Text

from loopwatch.tui import words
from loopwatch.tui.words import labelled, line, wrap
from loopwatch.views.patch import visible
from loopwatch.views.subjects import SubjectEvidence, paired

_MARGIN = "   "
_ROOM_FOR_COLUMNS = 72
_STYLES = {"was": "error", "now": "success"}


def evidence_rows(evidence: tuple[SubjectEvidence, ...], width: int) -> list[Text]:
    rows = []
    indent = max([12, *(len(piece.label) + 4 for piece in evidence)])
    for group in paired(evidence):
        if len(group) == 2 and width >= _ROOM_FOR_COLUMNS:
            rows += _side_by_side(group[0], group[1], width)
            continue
        for piece in group:
            rows += labelled(_MARGIN + piece.label, _lines(piece), width, indent)
    return rows


def _side_by_side(left: SubjectEvidence, right: SubjectEvidence, width: int) -> list[Text]:
    room = (width - len(_MARGIN) - 3) // 2
    columns = []
    for piece in (left, right):
        title = line((f"{piece.label}  {visible(piece.place)}", "muted"))
        title.truncate(room, overflow="ellipsis")
        columns.append([title, *(row for text in _lines(piece) for row in wrap(text, room, 2))])
    return [
        line(_MARGIN, words.fitted(one, room), (" │ ", "border"), other)
        for one, other in zip_longest(*columns, fillvalue=Text())
    ]


def _lines(piece: SubjectEvidence) -> list[Text]:
    if not piece.is_code:
        return [line(row) for row in piece.text.split("\n")]
    style = _STYLES.get(piece.label, "")
    return [line((visible(row).removesuffix("\r").expandtabs(4), style)) for row in piece.text.split("\n")]
