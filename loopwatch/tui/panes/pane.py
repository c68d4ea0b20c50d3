"""What the panes share: a frame with a title, and a way to draw themselves from the view."""

from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message

from loopwatch.tui.line_widgets import Scroller
from loopwatch.tui.view import PANES, View
from loopwatch.tui.words import clean


class Pane(Scroller):
    class Chose(Message):
        """Another loop or lap is in view, which every pane must show."""

    _titles = ("", "")
    _inner = Size(0, 0)

    def __init__(self, name: str, view: View) -> None:
        super().__init__(id=name, classes="pane")
        self.view = view
        self.display = False

    @property
    def inner(self) -> Size:
        """Returns the size inside the frame.

        It is known before Textual lays the pane out, so that the first painting is the right one.
        """
        return self._inner

    def place(self, region: Region) -> None:
        self._inner = region.shrink(self.styles.gutter).size

    def update(self) -> None:
        raise NotImplementedError

    def wanted_rows(self) -> int:
        """Returns the height that the pane wants, with its frame. It is asked before the pane has a size."""
        return 0

    def copied(self) -> str:
        return self.text

    def entitle(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._titles:
            self._titles = (title, subtitle)
            digit = f"{PANES.index(self.id) + 1} " if self.id in PANES else ""
            self.border_title = Content.assemble((digit, "$text-muted not bold"), clean(title))
            self.border_subtitle = Content(clean(subtitle)) if subtitle else None

    def on_scroller_moved(self) -> None:
        if self.view.client:
            self.update()
