"""What the panes share: a frame with a title, and a way to draw themselves from the view."""

from textual.content import Content

from loopwatch.tui.scroller import Scroller
from loopwatch.tui.view import PANES, View
from loopwatch.tui.words import clean


class Pane(Scroller):
    _titles = ("", "")

    def __init__(self, name: str, view: View) -> None:
        super().__init__(id=name, classes="pane")
        self.view = view
        self.display = False

    def update(self) -> None:
        raise NotImplementedError

    def wanted_rows(self) -> int:
        """With its frame. It is asked before the pane has a size."""
        return 0

    def copied(self) -> str:
        return self.text

    def entitle(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._titles:
            self._titles = (title, subtitle)
            digit = f"{PANES.index(self.id) + 1} " if self.id in PANES else ""
            self.border_title = Content.assemble((digit, "$text-muted not bold"), clean(title))
            self.border_subtitle = Content(clean(subtitle)) if subtitle else None

    def on_resize(self) -> None:
        if self.display and (self.view.handle is None) == (self.id == "welcome"):
            self.update()

    def on_show(self) -> None:
        self.on_resize()
