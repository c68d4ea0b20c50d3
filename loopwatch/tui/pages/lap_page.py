"""One lap, whole: what it was told, what it printed, what each check found, and what it changed."""

import time
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.base.text import one_line, safe
from loopwatch.client.report_text import TONES
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.state.run import Lap, Run
from loopwatch.host.values import DiffChoice, LapPart, LogName
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.line_widgets import Bar
from loopwatch.tui.log_view import LogView
from loopwatch.tui.pages.diff_view import DiffView
from loopwatch.tui.pages.page import Page, app_of
from loopwatch.views import lap_text
from loopwatch.views.lap_text import facts
from loopwatch.views.report import tone_of_lap

_MOST_COPIED_BYTES = 1_000_000


@dataclass(frozen=True)
class LapTab:
    name: str
    log: LogName | None  # None for the diff.
    caption: str = ""
    green: bool | None = None
    from_top: bool = False


def parts_of(run: Run, lap: Lap, kept: list[LapPart]) -> list[LapTab]:
    parts = []
    if not lap.recheck:
        parts.append(LapTab("Output", LogName(lap.attempt)))
        parts.append(LapTab("Prompt", LogName(lap.attempt, "prompt"), from_top=True))
    if "errors" in kept:
        parts.append(LapTab("Errors", LogName(lap.attempt, "errors"), "The agent's stderr"))
    for check in (*lap.checks, *lap.item_checks.values()):
        caption = f"{check.command}: {explain.check_result(check)}"
        parts.append(LapTab(check.name, LogName(check=check.log), caption, check.green))
    if oracle := lap.oracle:
        parts.append(LapTab("Oracle", LogName(check=oracle.log), oracle.detail, oracle.passed))
    parts.append(LapTab("Diff", None))
    if "state" in kept:
        parts.append(
            LapTab(run.settings.state, LogName(lap.attempt, "state"), "As this lap left it", from_top=True)
        )
    return parts


class LapPage(Page[None]):
    DEFAULT_CSS = """
    LapPage > #facts { margin: 1 1; }
    LapPage > #tabs { height: 1; margin: 0 1; }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "part(1)", "next part", id="next_pane", tooltip="Next or previous part"),
        Binding("shift+tab", "part(-1)", show=False, id="previous_pane", tooltip="Next or previous part"),
        Binding(
            "h,left,left_square_bracket",
            "lap(-1)",
            "earlier",
            id="earlier_lap",
            tooltip="Lap before or after",
        ),
        Binding(
            "l,right,right_square_bracket", "lap(1)", "later", id="later_lap", tooltip="Lap before or after"
        ),
        Binding("ctrl+o", "unfold", show=False, id="unfold", tooltip="Open or close tools' results"),
        Binding("y", "copy", "copy", id="copy", tooltip="Copy this part"),
        Binding("e", "edit", "edit", id="edit", tooltip="Open the state file in $EDITOR"),
    ]

    def __init__(self, client: RunClient, lap: Lap) -> None:
        super().__init__()
        self._client = client
        self._attempt = lap.attempt
        self._kept: list[LapPart] = []
        self.part = self.parts[0]
        self._facts = Bar(id="facts")
        self._tabs = Bar(id="tabs")
        self.output = LogView(classes="pane")

    @property
    def lap(self) -> Lap:
        return self._client.run.laps[self._attempt - 1]

    @property
    def parts(self) -> list[LapTab]:
        return parts_of(self._client.run, self.lap, self._kept)

    def body(self) -> ComposeResult:
        yield from (self._facts, self._tabs, self.output)

    def on_mount(self) -> None:
        self.call_later(self._choose, self.part)
        self.output.fold_key = app_of(self).view.keys.name("unfold")
        self._list_parts()
        self.set_interval(1, self._keep_up)

    def on_resize(self) -> None:
        self._describe()

    def _keep_up(self) -> None:
        if self._attempt >= len(self._client.run.laps) - 1:  # It may have ended since the last look.
            self._list_parts()

    def _list_parts(self) -> None:
        def show(kept: list[LapPart]) -> None:
            self._kept = kept
            if self.part not in self.parts:
                self.call_later(self._choose_alike)
            self._describe()

        ask_in_background(
            self, partial(self._client.host.list_lap_parts, self._client.id, self._attempt), show
        )

    async def _choose_alike(self) -> None:
        parts = self.parts
        await self._choose(next((other for other in parts if other.name == self.part.name), parts[0]))

    def _describe(self) -> None:
        run = self._client.run
        lap = self.lap
        found = Text(one_line(lap_text.found(lap)), TONES[tone_of_lap(lap)])
        self.entitle(
            f"Recheck after lap {lap.number}" if lap.recheck else f"Lap {lap.number}", run.name, found
        )
        rows = facts(run, lap, self._client.progress, time.time(), max(20, self.app.size.width - 24))
        self._facts.styles.height = len(rows)
        self._facts.show(
            [Text.assemble((f"{name:<12}", "muted"), one_line(value, 400)) for name, value in rows]
        )
        tabs = [self._tab(index) for index in range(len(self.parts))]
        first = 0  # Earlier tabs give way, so that the chosen one is in view.
        while sum(tab.cell_len for tab in tabs[first : self._place + 1]) > max(30, self.app.size.width - 2):
            first += 1
        self._tabs.show([Text().join(tabs[first:])])

    @property
    def _place(self) -> int:
        return self.parts.index(self.part) if self.part in self.parts else 0

    def _tab(self, index: int) -> Text:
        part = self.parts[index]
        if part.green is None:
            mark = ("", "")
        elif part.green:
            mark = ("✓ ", "success")
        else:
            mark = ("✗ ", "error")
        tab = Text.assemble(
            f" {one_line(part.name, 24)} ", mark, style="tab" if index == self._place else "muted"
        )
        tab.apply_meta({"@click": f"screen.part({index - self._place})"})
        return tab

    async def _choose(self, part: LapTab) -> None:
        self.part, lap = part, self.lap
        await self.query(DiffView).remove()
        self.output.display = part.log is not None
        if part.log is None:
            diff = DiffView(self._client, DiffChoice(attempt=lap.attempt))
            await self.mount(diff, after=self.output)
            diff.patch.focus()
        else:
            self.output.border_title = Text(one_line(part.caption))
            self.output.show(self._client, part.log, from_top=part.from_top)
            self.output.focus()
        self._describe()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit":
            return self.part.name == self._client.run.settings.state and not app_of(self).read_only
        return True

    async def action_part(self, step: int) -> None:
        await self._choose(self.parts[(self._place + step) % len(self.parts)])

    async def action_lap(self, step: int) -> None:
        if 1 <= self._attempt + step <= len(self._client.run.laps):
            self._attempt += step
            self._list_parts()
            await self._choose_alike()

    def action_unfold(self) -> None:
        self.output.toggle_folds()

    def action_copy(self) -> None:
        def copy(content: bytes) -> None:
            app_of(self).copy(safe(content.decode(errors="replace")))

        if self.part.log:
            call = partial(
                self._client.host.read_log_bytes, self._client.id, self.part.log, -_MOST_COPIED_BYTES
            )
            ask_in_background(self, call, copy)

    def action_edit(self) -> None:
        app_of(self).edit(self._client, self._client.run.settings.state)
