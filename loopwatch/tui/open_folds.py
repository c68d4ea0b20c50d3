"""Which folds of a log are open, and the rows of those in view."""

from collections.abc import Callable
from functools import partial

from rich.text import Text
from textual.widget import Widget

from loopwatch.client.calls.folds import ReadFold
from loopwatch.client.run_client import RunClient
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.wrap import wrap
from loopwatch.views.folds import Fold
from loopwatch.views.patch import PatchLine

_KEPT_LINES = 20_000
_MOST_AT_ONCE = 4  # In a flood, folds come into view faster than a host could be asked for them.
_MARGIN = Text("    │ ", "border")


class OpenFolds:
    def __init__(self, widget: Widget, arrived: Callable[[], None]) -> None:
        self._widget, self._arrived = widget, arrived
        self.all_open = False
        self._exceptions: set[tuple[str, int, Fold]] = set()  # Those that were opened or closed singly.
        self._read: dict[ReadFold, list[PatchLine]] = {}
        self._asked_for: set[ReadFold] = set()

    def is_open(self, client: RunClient, attempt: int, fold: Fold) -> bool:
        return self.all_open != ((client.id, attempt, fold) in self._exceptions)

    def toggle(self, client: RunClient, attempt: int, fold: Fold) -> None:
        self._exceptions ^= {(client.id, attempt, fold)}

    def toggle_all(self) -> None:
        self.all_open, self._exceptions = not self.all_open, set()

    def rows(self, client: RunClient, attempt: int, fold: Fold, width: int) -> list[Text] | None:
        """Returns the rows of an open fold, or None until the host has sent it."""
        call = ReadFold(client.id, attempt, fold)
        if call not in self._read:
            self._ask(client, call)
            return None
        lines, room = self._read[call], max(8, width - _MARGIN.cell_len)
        if fold.kind == "edit":
            from loopwatch.tui.patch_rows import PatchRows

            diff = PatchRows(self._widget.app, lines)
            rows = [row for index in range(len(lines)) for row in diff.rows(index, room)]
        else:
            rows = [row for line in lines for row in wrap(Text(line.text), room)]
        return [Text.assemble(_MARGIN, row) for row in rows]

    def _ask(self, client: RunClient, call: ReadFold) -> None:
        if call in self._asked_for or len(self._asked_for) >= _MOST_AT_ONCE:
            return

        def failed(why: str) -> None:
            self._take(call, [PatchLine("note", why)])

        self._asked_for.add(call)
        ask_in_background(
            self._widget, client.host, call, partial(self._take, call), failed, latest_only=False
        )

    def _take(self, call: ReadFold, lines: list[PatchLine]) -> None:
        self._asked_for.discard(call)
        while sum(map(len, self._read.values())) > _KEPT_LINES:
            del self._read[next(iter(self._read))]
        self._read[call] = lines
        self._arrived()
