"""The screen with no runs: how to start one."""

from rich.text import Text

from loopwatch.tui.availability import why_not
from loopwatch.tui.lines import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import button, line
from loopwatch.tui.wrap import wrap

_WIDTH = 66
_OFFERS = {
    "demo": ("Watch the demo", "scripted agents; no key, no network"),
    "new": ("Start a loop here", "a short form"),
}


class Welcome(Pane, Lines):
    def update(self) -> None:
        view = self.view
        offers = [
            button(name, (f" {view.keys.name(name)} ", "keycap"), f" {label:<20}", (note, "muted"))
            for name, (label, note) in _OFFERS.items()
            if not why_not(view, name)
        ]
        texts = [
            line(("No loops yet.", "strong.primary")),
            line("loopwatch runs a coding agent lap after lap, and accepts only work that it has measured."),
            *offers,
            line(("Or, from a shell in your project:", "muted")),
            line(("$ ", "muted"), ('loopwatch run "Fix the failing tests" --done "pytest -q"', "secondary")),
            *(line((f"? {each.in_full(view.now)}", "warning")) for each in view.board.absences),
            *(line((f"✗ {message}", "error")) for message in view.board.damaged),
        ]
        rows = [row for text in texts for row in (*wrap(text, min(_WIDTH, self.columns)), Text())]
        margin = " " * ((self.columns - _WIDTH) // 2)
        self.fill_rows(
            [Text()] * ((self.inner.height - len(rows)) // 2) + [line(margin, row) for row in rows]
        )
