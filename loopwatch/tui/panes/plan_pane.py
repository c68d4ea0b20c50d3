"""The plan's items. A tick is only a claim, so each says in a word how far it is borne out."""

from collections.abc import Mapping

from rich.text import Text

from loopwatch.base.text import listed, one_line
from loopwatch.core import explain
from loopwatch.core.rules import drafting, items
from loopwatch.core.state.run import Lap, PlanItem, Run, Standing
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line, wrap
from loopwatch.views import worker_text

_LOOKS = {
    "confirmed": ("✓ confirmed", "strong.success"),
    "verified": ("✓ verified", "success"),
    "claimed": ("? claimed", "warning"),
    "parked": ("✗ parked", "error"),
    "open": ("○ open", "muted"),
    "prior": ("· earlier", "muted"),
    "optional": ("○ optional", "muted"),
    "dropped": ("- dropped", "muted"),
    "approved": ("✓ approved", "secondary"),
}
_STAGES = {
    "at work": ("● working", "primary"),
    "in the queue": ("○ queued", "secondary"),
    "in the gate": ("● measuring", "secondary"),
    "sent back": ("↩ sent back", "warning"),
}
_INDENT = 13


class PlanPane(Pane, Lines):
    _cursor: object = None
    _stages: Mapping[str, worker_text.ItemStage] = {}

    def wanted_rows(self) -> int:
        entries = self.view.run.items[: self.app.size.height]  # No more could be shown.
        return (
            3
            + len(self.view.run.backlog.tasks[-3:])
            + len(entries)
            + sum(bool(self._notes(entry, entry.standing)) for entry in entries)
        )

    def update(self) -> None:
        view = self.view
        lap = view.lap
        entries = view.run.items
        current = view.item_in_view
        self._stages = worker_text.stages(view.run) if view.pinned is None else {}
        if view.pinned is not None:
            entries = [
                entry for entry in entries if not entry.added_in or entry.added_in.attempt <= view.attempt
            ]
        cursor = (view.run.id, current, self.body_height)
        if self._cursor != cursor:
            self._cursor = cursor
            index = next((index for index, entry in enumerate(entries) if entry.item.id == current), 0)
            self.top = (max(0, index - self.body_height // 3), 0)
        summary = explain.plan_summary(view.run) if view.pinned is None else f"after {words.lap_name(lap)}"
        self.entitle(f"Plan · {view.run.settings.plan}", summary)
        self.empty_text = _why_empty(view.run)
        self.foot = [
            line(("+ joins next  ", "accent"), one_line(task)) for task in view.run.backlog.tasks[-3:]
        ]
        self.fill(len(entries), lambda index: self._rows(entries[index], entries[index].item.id == current))

    def _rows(self, entry: PlanItem, current: bool) -> list[Text]:
        view = self.view
        standing = entry.standing if view.pinned is None else _standing_after(entry, view.lap)
        word, style = _LOOKS[standing]
        if stage := self._stages.get(entry.item.id):
            word, style = _STAGES[stage]
        elif current and standing == "open" and view.progress:
            word, style = "● working", "primary"
        row = line((f"{word:<{_INDENT - 1}}", style), entry.item.title)
        rows = [words.chosen(row, self.columns, current)]
        if notes := self._notes(entry, standing):
            rows += wrap(line(" " * _INDENT, (notes, "muted")), self.columns)
        return rows

    def _notes(self, entry: PlanItem, standing: Standing) -> str:
        notes = []
        if standing == "parked":
            notes.append(f"{entry.parked_as}: {entry.parked}")
        if entry.no_change and standing in ("verified", "confirmed"):
            notes.append("no change")
        if entry.from_person:
            notes.append("added by you")
        if entry.added_in and entry.added_in.verdict != "planned":
            notes.append(f"added in lap {entry.added_in.number}")
        if self.view.pinned is None:
            if entry.removed:
                notes.append("removed from the file" if entry.closed else "removed from the file, still open")
            if self._stages.get(entry.item.id) == "sent back":
                notes.append(worker_text.why_sent_back(self.view.run, entry))
            if standing == "open" and (needs := items.waits_for(self.view.run, entry)):
                notes.append(f"waits for {listed(needs)}")
        return "; ".join(notes)


def _why_empty(run: Run) -> str:
    if drafting.is_under_way(run):
        return "It is read once you say go." if drafting.waits(run) else "Being drafted."
    return "Empty, for the agent to fill." if run.baseline else "Not read yet."


def _standing_after(entry: PlanItem, lap: Lap | None) -> Standing:
    if entry.standing == "prior":
        return "prior"
    if lap and entry.credited_in and entry.credited_in.attempt <= lap.attempt:
        return "confirmed" if entry.can_confirm else "verified"
    if entry.item.optional:
        return "optional"
    return "claimed" if lap and lap.plan and entry.item.id in lap.plan.ticked else "open"
