"""One file's diff. Only the lines near the view are coloured and wrapped, so its size does not matter."""

from bisect import bisect

from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text
from textual.color import Color

from loopwatch.tui.lines import Lines
from loopwatch.tui.wrap import wrap
from loopwatch.views.patch import Line

_BATCH_LINES, _LONGEST_BATCH = 60, 300
_LONGEST_COLOURED = 500  # Some lexers take minutes over a minified line.
_PIECE = 2000  # A longer line is drawn as several.
_TOKENS = {
    ("Comment",): "italic muted",
    ("Literal", "String"): "warning",
    ("Literal", "Number"): "secondary",
    ("Keyword",): "accent",
    ("Operator", "Word"): "accent",
    ("Name", "Tag"): "primary",
    ("Name", "Function"): "primary",
    ("Name", "Class"): "bold primary",
    ("Name", "Decorator"): "secondary",
    ("Name", "Builtin"): "secondary",
    ("Generic", "Heading"): "bold primary",
    ("Generic", "Subheading"): "bold primary",
}
_SIGNS = {"added": ("+", "success"), "removed": ("-", "error")}


def prepared(lines: list[Line]) -> list[Line]:
    pieces = []
    for line in lines:
        text = line.text.expandtabs(4)
        pieces.append(line._replace(text=text[:_PIECE]))
        pieces += [
            Line(line.kind, text[start : start + _PIECE]) for start in range(_PIECE, len(text), _PIECE)
        ]
    return pieces


def _batch_edges(lines: list[Line]) -> list[int]:
    """A lexer starts afresh at each, so they fall where a comment or a string is least likely to be open."""
    edges = [0]
    for place, line in enumerate(lines[1:], 1):
        length = place - edges[-1]
        at_top_level = not lines[place - 1].text and line.text[:1].islower()
        if line.kind == "hunk" or length >= (_BATCH_LINES if at_top_level else _LONGEST_BATCH):
            edges.append(place)
    return [*edges, len(lines)]


def language_of(path: str) -> str:
    """Slow the first time: call it off the screen's thread."""
    return Syntax.guess_lexer(path)


class PatchView(Lines):
    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._lines: list[Line] = []
        self._language = "default"
        self._digits = 1
        self._edges: list[int] = []
        self._coloured: dict[int, Text] = {}

    def show(self, lines: list[Line], language: str = "default") -> None:
        self._lines, self._language, self._coloured, self.top = lines, language, {}, (0, 0)
        self._digits = len(str(max((max(line.old or 0, line.new or 0) for line in lines), default=0)))
        self._edges = _batch_edges(lines)
        self.fill(len(lines), self._rows)

    def _rows(self, index: int) -> list[Text]:
        line = self._lines[index]
        if line.kind in ("note", "hunk"):
            return wrap(Text(line.text, "muted" if line.kind == "note" else "secondary"), self.columns)
        numbers = " ".join(str(number or "").rjust(self._digits) for number in (line.old, line.new))
        sign, meaning = _SIGNS.get(line.kind, (" ", "muted"))
        tint = (
            ""
            if line.kind == "context"
            else f"on {self._colour('background').blend(self._colour(meaning), 0.12).hex6}"
        )
        code = self._code(index) if len(line.text) <= _LONGEST_COLOURED else Text(line.text)
        return [
            Text.assemble(
                (" " * len(numbers) if place else numbers, "muted"), (f" {sign} ", meaning), row, style=tint
            )
            for place, row in enumerate(wrap(code, max(8, self.columns - len(numbers) - 3)))
        ]

    def _colour(self, variable: str) -> Color:
        return Color.parse(self.app.theme_variables[variable])

    def _code(self, index: int) -> Text:
        if index not in self._coloured:
            batch = bisect(self._edges, index)
            # Each side on its own, as it stands in its file: mixed, a quote could stay open.
            for side in ("removed", "added"):
                places = range(self._edges[batch - 1], self._edges[batch])
                chosen = [each for each in places if self._lines[each].kind in (side, "context")]
                texts = (self._lines[each].text for each in chosen)
                code = [text if len(text) <= _LONGEST_COLOURED else "" for text in texts]
                self._coloured.update(zip(chosen, self._highlight(code), strict=True))
        return self._coloured[index]

    def _highlight(self, code: list[str]) -> list[Text]:
        styles: dict[tuple[str, ...], Style] = {}
        for token, words in _TOKENS.items():
            attribute, _, meaning = words.rpartition(" ")
            styles[token] = Style.parse(attribute) + self.app.console.get_style(meaning)
        rows = (
            Syntax("", self._language, theme=ANSISyntaxTheme(styles))
            .highlight("\n".join(code))
            .split(allow_blank=True)
        )
        # What a reviewer reads must be the file's own text, whatever a lexer makes of it.
        same = [row.plain for row in rows[: len(code)]] == code
        return [Text(line, spans=rows[place].spans if same else None) for place, line in enumerate(code)]
