"""Every run, with those that need you first."""

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.core import explain
from loopwatch.core.state.run import Run
from loopwatch.tui import words
from loopwatch.tui.lines import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line
from loopwatch.tui.wrap import wrap

_ROOM_FOR_HEADLINE = 60


class LoopsPane(Pane, Lines):
    _cursor = (-1, 0)
    _name_width = 0

    def update(self) -> None:
        clients, damaged = list(self.view.board.clients), list(self.view.board.damaged)

        def make(index: int) -> list[Text]:
            if index >= len(clients):
                return wrap(line((f" ✗ {damaged[index - len(clients)]}", "error")), self.columns, 3)
            client = clients[index]
            return [words.chosen(self._row(client.run), self.columns, client is self.view.client)]

        self._name_width = min(24, max(len(each.run.name) for each in clients) + 3)
        index = clients.index(self.view.shown)
        if self._cursor != (index, self.body_height):
            self._cursor = (index, self.body_height)
            self.keep_in_view(index)
        self.entitle("Loops", f"{index + 1} of {len(clients)}" if len(clients) > 1 else "")
        self.fill(len(clients) + len(damaged), make)

    def copied(self) -> str:
        return self.view.run.id

    def action_go(self, where: str) -> None:
        page, count = self.body_height, len(self.view.board.clients)
        steps = {"down": 1, "up": -1, "page_down": page, "page_up": -page, "top": -count, "bottom": count}
        self.step(steps[where])

    def step(self, rows: int) -> None:
        clients = self.view.board.clients
        index = clients.index(self.view.shown) + rows
        if index >= len(clients) and self.view.shown is clients[-1]:
            self.move(rows)  # On to the damaged runs, which cannot be chosen.
        self.view.select(clients[max(0, min(index, len(clients) - 1))])
        self.post_message(self.Chose())

    def on_click(self, event: events.Click) -> None:
        index = self.entry_at(event)
        if index is not None and index < len(self.view.board.clients):
            self.view.select(self.view.board.clients[index])

    def _row(self, run: Run) -> Text:
        sign, style = words.status_look(run)
        name = line((sign, style), " ", run.name)
        if self.columns < _ROOM_FOR_HEADLINE:
            return words.spread(name, line((self._standing(run), style)), self.columns - 1)
        return line(
            words.fitted(name, self._name_width),
            (f" {explain.status_word(run):<17}", style),
            (
                f"{units.clock(run.updated_at, self.view.now)}  {explain.headline(run, self.view.now)}",
                "muted",
            ),
        )

    def _standing(self, run: Run) -> str:
        if run.status == "running" and run.last:
            return f"{run.last.number}/{run.budget.laps}" if run.budget.laps else f"lap {run.last.number}"
        if run.status == "blocked" and run.bar and run.bar.until:
            return f"to {units.clock(run.bar.until, self.view.now)}"
        return "review" if run.reason == "unconfirmed" else explain.status_word(run)
