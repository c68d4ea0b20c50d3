"""Draws the lines of a diff. This is the screen's only diff renderer, so no page can hide code.

Lines come from `views.patch`, which has spelled out their control codes. Here they are numbered, coloured and
wrapped, and never cut. Colouring and the marking of changed words are done in batches, and only near the
lines that are asked for.
"""

import posixpath
from bisect import bisect
from collections.abc import Sequence
from typing import Any

from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.text import Text
from textual.app import App
from textual.color import Color

from loopwatch.tui.words import wrap
from loopwatch.views.changed_text import Stretch, block_around, changed_words
from loopwatch.views.patch import PatchLine

_BATCH_LINES = 60
_LONGEST_BATCH = 300
_LONGEST_COLOURED = 500  # Some lexers take minutes over a minified line.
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
_HEADINGS = {"file": "strong.secondary", "hunk": "secondary", "note": "muted"}


_languages: dict[str, str] = {}  # By a file's extension, once its lexer has been loaded.


def loaded_language(path: str) -> str | None:
    return _languages.get(posixpath.splitext(path)[1])


def load_language(path: str) -> str:
    """This is slow, so call it off the screen's thread."""
    language = Syntax.guess_lexer(path)
    if language == "default":  # It names no lexer, and each use would search all installed packages for one.
        language = "text"
    _languages[posixpath.splitext(path)[1]] = language
    return language


class PatchRows:
    """With no language, the code takes the colour of its sign."""

    def __init__(
        self, app: App[Any], lines: Sequence[PatchLine], language: str | None = None, last_number: int = 0
    ) -> None:
        self._app = app
        self.lines = lines
        self.language = language
        numbers = (max(line.old or 0, line.new or 0) for line in lines)
        highest = max((last_number, *numbers))
        self._digits = len(str(highest))
        self._is_numbered = highest > 0
        self._edges = _batch_edges(lines)
        self.coloured: dict[int, Text] = {}
        self._changed_words: dict[int, list[Stretch]] = {}

    def rows(self, index: int, width: int, needle: str = "") -> list[Text]:
        line = self.lines[index]
        if line.kind in _HEADINGS:
            return wrap(Text(line.text, _HEADINGS[line.kind]), width)
        numbers = " ".join(str(number or "").rjust(self._digits) for number in (line.old, line.new))
        if not self._is_numbered:
            numbers = ""
        sign, meaning = _SIGNS.get(line.kind, (" ", "muted"))
        code = self._code(index).copy()
        tint = ""
        if line.kind != "context":
            tint = self._tint(meaning, strong=False)
            emphasis = "underline" if self._app.no_color else self._tint(meaning, strong=True)
            for start, end in self._words_changed_in(index):
                code.stylize(emphasis, start, end)
        if needle:
            code.highlight_words([needle], "reverse bold", case_sensitive=needle != needle.lower())
        rows = []
        for piece in wrap(code, max(8, width - len(numbers) - 3)):
            rows.append(Text.assemble((numbers, "muted"), (f" {sign} ", meaning), piece, style=tint))
            numbers = " " * len(numbers)  # Only the first row of a line has its numbers.
        return rows

    def _words_changed_in(self, index: int) -> list[Stretch]:
        if index not in self._changed_words:
            block = block_around(self.lines, index)
            found = changed_words(self.lines, block)
            self._changed_words.update((index, found.get(index, [])) for index in block)
        return self._changed_words[index]

    def _tint(self, meaning: str, *, strong: bool) -> str:
        background = self._colour("background")
        colour = self._colour(meaning)
        if self._app.console.color_system == "truecolor":
            return f"on {background.blend(colour, 0.34 if strong else 0.12).hex6}"
        return f"on {tint_of_256(background, colour, strong=strong).hex6}"

    def _colour(self, variable: str) -> Color:
        return Color.parse(self._app.theme_variables[variable])

    def _code(self, index: int) -> Text:
        line = self.lines[index]
        if self.language is None:
            return Text(line.text, _SIGNS.get(line.kind, ("", ""))[1])
        if len(line.text) > _LONGEST_COLOURED:
            return Text(line.text)
        if index not in self.coloured:
            self._colour_batch(bisect(self._edges, index), self.language)
        return self.coloured[index]

    def _colour_batch(self, batch: int, language: str) -> None:
        # Each side is coloured on its own, as it stands in its file, or a quote could stay open.
        for side in ("removed", "added"):
            places = range(self._edges[batch - 1], self._edges[batch])
            chosen = [place for place in places if self.lines[place].kind in (side, "context")]
            texts = (self.lines[place].text for place in chosen)
            code = [text if len(text) <= _LONGEST_COLOURED else "" for text in texts]
            self.coloured.update(zip(chosen, self._highlight(code, language), strict=True))

    def _highlight(self, code: list[str], language: str) -> list[Text]:
        styles: dict[tuple[str, ...], Style] = {}
        for token, words in _TOKENS.items():
            attribute, _, meaning = words.rpartition(" ")
            styles[token] = Style.parse(attribute) + self._app.console.get_style(meaning)
        syntax = Syntax("", language, theme=ANSISyntaxTheme(styles))
        rows = syntax.highlight("\n".join(code)).split(allow_blank=True)
        # What a reviewer reads must be the file's own text, whatever a lexer makes of it.
        if [row.plain for row in rows[: len(code)]] != code:
            return [Text(line) for line in code]
        return [Text(line, spans=rows[place].spans) for place, line in enumerate(code)]


def tint_of_256(background: Color, colour: Color, *, strong: bool) -> Color:
    """Gives the faintest of the 256 colours that has this hue. The nearest to a blend would be a grey."""
    if background.brightness < 0.5:
        high = 135 if strong else 95
        low = 0
    else:
        high = 255
        low = 175 if strong else 215
    red, green, blue = (high if part >= 0.9 * max(colour.rgb) else low for part in colour.rgb)
    return Color(red, green, blue)


def _batch_edges(lines: Sequence[PatchLine]) -> list[int]:
    """A lexer starts afresh at each, so they fall where a comment or a string is least likely to be open."""
    edges = [0]
    for place, line in enumerate(lines[1:], 1):
        length = place - edges[-1]
        at_top_level = not lines[place - 1].text and line.text[:1].islower()
        if line.kind == "hunk" or length >= (_BATCH_LINES if at_top_level else _LONGEST_BATCH):
            edges.append(place)
    return [*edges, len(lines)]
