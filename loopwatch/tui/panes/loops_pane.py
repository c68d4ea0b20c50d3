"""Every run, with those that need you first. The fewer there are, the more rows each one gets."""

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.rules import budget
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import Run
from loopwatch.tui import words
from loopwatch.tui.availability import why_not
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import button, line, wrap
from loopwatch.views import run_lists, run_text
from loopwatch.views.run_lists import Absence

_ROOM_FOR_HEADLINE = 60
_ROOM_FOR_TOTAL = 6
_MOST_ROWS = 4  # For one run.


class LoopsPane(Pane, Lines):
    _cursor = (-1, 0)
    _name_width = 0

    def update(self) -> None:
        clients = list(self.view.board.clients)
        problems = self._problems()
        self.foot = self._total(clients)
        rows_each = self.body_height // (len(clients) + len(problems))

        def make(index: int) -> list[Text]:
            if index >= len(clients):
                return wrap(problems[index - len(clients)], self.columns, 3)
            client = clients[index]
            rows = [self._row(client), *self._details(client, rows_each - 1)]
            rows = [words.chosen(row, self.columns, client is self.view.client) for row in rows]
            return [*rows, Text()] if rows_each > _MOST_ROWS else rows

        self._name_width = min(24, max(len(client.run.label) for client in clients) + 3)
        index = clients.index(self.view.shown)
        if self._cursor != (index, self.body_height):
            self._cursor = (index, self.body_height)
            self.keep_in_view(index)
        self.entitle("Loops", f"{index + 1} of {len(clients)}" if len(clients) > 1 else "")
        self.fill(len(clients) + len(problems), make)

    def copied(self) -> str:
        return self.view.run.address

    def action_go(self, where: str) -> None:
        page = self.body_height
        count = len(self.view.board.clients)
        steps = {"down": 1, "up": -1, "page_down": page, "page_up": -page, "top": -count, "bottom": count}
        self.step(steps[where])

    def step(self, rows: int) -> None:
        clients = self.view.board.clients
        index = clients.index(self.view.shown) + rows
        if index >= len(clients) and self.view.shown is clients[-1]:
            self.move(rows)  # On to the problems, which cannot be chosen.
        self.view.select(clients[max(0, min(index, len(clients) - 1))])
        self.post_message(self.Chose())

    def on_click(self, event: events.Click) -> None:
        index = self.entry_at(event)
        if index is not None and index < len(self.view.board.clients):
            self.view.select(self.view.board.clients[index])

    def _problems(self) -> list[Text]:
        board = self.view.board
        now = self.view.now
        absent = [
            line((f" ? {absence.in_full(now)}", "warning")) for absence in board.absences if absence.why
        ]
        return absent + [line((f" ✗ {message}", "error")) for message in board.damaged]

    def _spent(self, client: RunClient) -> Spent:
        absence = self.view.board.absence_of(client)
        now = absence.heard_at if absence else None
        return budget.spent_so_far(client.run, client.progress, now or self.view.now)

    def _total(self, clients: list[RunClient]) -> list[Text]:
        current = [client for client in clients if not client.run.archived]
        if len(current) < 2 or self.inner.height < _ROOM_FOR_TOTAL:
            return []
        cost = run_lists.total_cost([self._spent(client) for client in current])
        total = words.spread(line((f" {len(current)} loops", "muted")), _cost(cost, " in all"), self.columns)
        return [words.rule(self.columns), total]

    def _details(self, client: RunClient, room: int) -> list[Text]:
        if room < 1:
            return []
        run = client.run
        spent = self._spent(client)
        place = run_lists.place(run)
        advance = run_lists.advance(run, spent)
        cost = _cost(budget.cost_text(spent)) if spent.laps or spent.cost else Text()
        activity = run_lists.activity(run, client.progress, client.state.landed)
        doing = line((activity, "secondary" if run.status == "running" else "muted"))
        if absence := self.view.board.absence_of(client):
            activity = f"was {explain.status_word(run)}, {absence.age(self.view.now)}"
            doing = line((activity, "muted"))
        if self.columns >= _ROOM_FOR_HEADLINE:
            # The first row has the reason for a halt already.
            parts = [line((place, "muted")), line(advance), cost, None if run.escalation else doing]
            return [line("  ", words.joined(parts, "   "))]
        figures = words.spread(line("  ", advance), cost, self.columns - 1)
        rows = [figures, line("  ", doing)] if activity else [figures]
        if room > len(rows):
            rows.insert(0, line("  ", (place, "muted")))
        return rows[:room]

    def _row(self, client: RunClient) -> Text:
        run = client.run
        if absence := self.view.board.absence_of(client):
            return self._last_known_row(run, absence)
        sign, style = words.status_look(run)
        name = line((sign, style), " ", run.label)
        if self.columns < _ROOM_FOR_HEADLINE:
            return words.spread(name, line((self._standing(client), style)), self.columns - 1)
        return line(
            words.fitted(name, self._name_width),
            (f" {explain.status_word(run):<16} ", style),
            (
                f"{units.clock(run.updated_at, self.view.now)}  {run_text.headline(run, self.view.now)}",
                "muted",
            ),
        )

    def _last_known_row(self, run: Run, absence: Absence) -> Text:
        name = line(("?", "warning"), " ", run.label)
        if self.columns < _ROOM_FOR_HEADLINE:
            return words.spread(name, line((absence.word, "warning")), self.columns - 1)
        last_known = f"was {explain.status_word(run)}, {absence.age(self.view.now)}"
        return line(
            words.fitted(name, self._name_width), (f" {absence.word:<17}", "warning"), (last_known, "muted")
        )

    def _standing(self, client: RunClient) -> str:
        run = client.run
        if client.state.landed:
            return "merged" if client.state.landed.how == "merged" else "landed"
        if run.status == "running" and run.last:
            return f"{run.last.number}/{run.budget.laps}" if run.budget.laps else f"lap {run.last.number}"
        if run.status == "blocked" and run.blocked_by and run.blocked_by.until:
            return f"to {units.clock(run.blocked_by.until, self.view.now)}"
        return explain.status_word(run)


def _cost(text: str, after: str = "") -> Text:
    if text == units.UNKNOWN:
        return line(("cost unknown", "muted"))
    return line(text, (after, "muted"))


# The screen with no runs: how to start one.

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
            *(line((f"? {absence.in_full(view.now)}", "warning")) for absence in view.board.absences),
            *(line((f"✗ {message}", "error")) for message in view.board.damaged),
        ]
        rows = [row for text in texts for row in (*wrap(text, min(_WIDTH, self.columns)), Text())]
        margin = " " * ((self.columns - _WIDTH) // 2)
        self.fill_rows(
            [Text()] * ((self.inner.height - len(rows)) // 2) + [line(margin, row) for row in rows]
        )
