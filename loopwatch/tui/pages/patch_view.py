"""One file's diff. Only the lines near the view are coloured and wrapped, so its size does not matter."""

from loopwatch.tui.lines import Lines
from loopwatch.tui.patch_rows import PatchRows
from loopwatch.views.patch import PatchLine


class PatchView(Lines):
    def __init__(self) -> None:
        super().__init__(classes="pane")

    def show(self, lines: list[PatchLine], language: str = "default") -> None:
        self.drawing, self.top = PatchRows(self.app, lines, language), (0, 0)
        self.fill(len(lines), lambda index: self.drawing.rows(index, self.columns))
