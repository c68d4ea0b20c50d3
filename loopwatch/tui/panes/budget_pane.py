"""What is spent of each limit, and which of them will end the run."""

from rich.text import Text

from loopwatch.base import units
from loopwatch.core.rules import budget
from loopwatch.core.state.parts import Spent
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line
from loopwatch.views.visit_text import chat_spend

_SPARKS = "▁▂▃▄▅▆▇"
_LIMITS = {"laps": "the lap limit", "until": "the set hour", "tokens": "the token limit"}


class BudgetPane(Pane, Lines):
    def wanted_rows(self) -> int:
        return len(self._rows(self._spent(), 40, roomy=True)) + 2

    def update(self) -> None:
        view = self.view
        spent = self._spent()
        self.entitle("Budget", "" if view.pinned is None else f"after {words.lap_name(view.lap)}")
        rows = self._rows(spent, self.columns, roomy=True)
        self.fill_rows(
            rows if len(rows) <= self.inner.height else self._rows(spent, self.columns, roomy=False)
        )

    def _spent(self) -> Spent:
        view = self.view
        if view.pinned is None:
            return budget.spent_so_far(view.run, view.shown.progress, view.now)
        spent = Spent()
        for lap in view.run.laps[: view.pinned]:
            spent = spent.plus(lap.usage, lap.seconds + lap.gate_seconds, lap.charged)
        return spent

    def _rows(self, spent: Spent, width: int, *, roomy: bool) -> list[Text]:
        gauges = [gauge for gauge in budget.gauges(self.view.run, spent) if self._matters(gauge, roomy)]
        if spent.allowance is not None:
            gauges.append(_quota(spent.allowance, self.view.run.budget.allowance))
        rows = _gauge_rows(gauges, width)
        notes = _notes(spent)
        forecast = self._forecast(spent, roomy)
        if any(gauge.limit and gauge.used is not None and not gauge.is_held for gauge in gauges):
            notes.insert(0, line(("ceiling may not hold", "muted")))
        if chats := chat_spend(self.view.run):
            notes.append(line((f"+ {chats}", "muted")))
        if not roomy:
            return [*rows, *notes[:1], *forecast]
        outlook = [*self._per_lap(width), *forecast]
        return [*rows, *notes, *([Text(), *outlook] if outlook else [])]

    def _matters(self, gauge: budget.Gauge, roomy: bool) -> bool:
        has_limit = gauge.limit is not None
        if gauge.name in ("idle", "stalled"):
            return self.view.pinned is None and has_limit and (roomy or bool(gauge.used))
        if gauge.name == "tokens":
            return has_limit or (roomy and gauge.used is not None)
        return True

    def _per_lap(self, width: int) -> list[Text]:
        laps = [lap for lap in self.view.run.laps[: self.view.row][-(width - 8) :] if lap.result]
        worked = [lap for lap in laps if not lap.recheck]
        if not worked:
            return []
        values: list[float | None]
        if any(lap.usage.cost is not None for lap in laps):
            label = "$/lap   "
            values = [lap.usage.cost for lap in worked]
        else:
            label = "s/lap   "
            values = [lap.seconds for lap in worked]
        most = max(filter(None, values), default=1)
        sparks = "".join("?" if value is None else _SPARKS[round(6 * value / most)] for value in values)
        return [line((label, "muted"), (sparks, "secondary"))]

    def _forecast(self, spent: Spent, roomy: bool) -> list[Text]:
        view = self.view
        ahead = budget.forecast(view.run, spent, view.now) if view.pinned is None else None
        if ahead is None or (view.plan_finish and view.plan_finish <= ahead.at):  # No limit will end it.
            until = view.run.budget.until
            return [line(("until   ", "muted"), units.clock(until, view.now))] if until else []
        when = units.clock(ahead.at, view.now)
        reached = line(_LIMITS.get(ahead.limit, f"the {ahead.limit} limit"), (" at ", "muted"), when)
        return [line(("at this pace it reaches", "muted")), reached] if roomy else [reached]


def _quota(used: float, allowance: float | None) -> budget.Gauge:
    if allowance is None:
        return budget.Gauge("quota", used, 1, f"{used:.0%} used", "")
    return budget.Gauge("quota", used, allowance, f"{used:.0%}", f"{allowance:.0%}")


def _gauge_rows(gauges: list[budget.Gauge], width: int) -> list[Text]:
    figures = [_figure(gauge) for gauge in gauges]
    bar = width - 9 - max(figure.cell_len for figure in figures)
    return [
        words.spread(line((f"{gauge.name:<8}", "muted"), _bar(gauge.share, bar)), figure, width)
        for gauge, figure in zip(gauges, figures, strict=True)
    ]


def _figure(gauge: budget.Gauge) -> Text:
    if gauge.used is None:
        return line((gauge.used_text, "muted"))
    limit = f"/{gauge.limit_text.removesuffix('.00')}" if gauge.limit and gauge.limit_text else ""
    return line(gauge.used_text, (limit, "muted"))


def _bar(share: float | None, width: int) -> Text:
    if share is None or width < 2:
        return Text()
    full = max(share > 0, int(share * width))
    if share >= 1:
        style = "error"
    elif share >= 0.75:
        style = "warning"
    else:
        style = "primary"
    return line(("━" * full, style), ("─" * (width - full), "border"))


def _notes(spent: Spent) -> list[Text]:
    notes = {
        "notional $, not billed": spent.notional and not spent.billed,
        f"{units.money(spent.covered)} notional too": spent.notional and spent.billed,
        "~ is an estimate": spent.estimated,
        "+ some cost unknown": spent.partial,
    }
    return [line((note, "muted")) for note, holds in notes.items() if holds and spent.cost is not None]
