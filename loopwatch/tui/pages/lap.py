"""One lap, whole: what it was told, what it printed, what each check found, and what it changed."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.base.text import one_line, safe
from loopwatch.client.local import diffs
from loopwatch.client.local.handle import Handle
from loopwatch.client.report_text import TONES
from loopwatch.core import explain
from loopwatch.core.state.run import Lap
from loopwatch.tui.lines import Bar
from loopwatch.tui.log_view import LogView
from loopwatch.tui.pages.diff import DiffView
from loopwatch.tui.pages.page import Page, host
from loopwatch.views.lap_facts import facts
from loopwatch.views.report import tone_of_lap

_MOST_COPIED_BYTES = 1_000_000


@dataclass(frozen=True)
class Part:
    name: str
    path: Path | None  # None for the diff.
    caption: str = ""
    green: bool | None = None
    from_top: bool = False


def parts_of(handle: Handle, lap: Lap) -> list[Part]:
    files, run_folder = handle.folder.lap(lap.attempt), handle.folder.path
    parts = [] if lap.recheck else [Part("Output", files.output), Part("Prompt", files.prompt, from_top=True)]
    if files.stderr.exists() and files.stderr.stat().st_size:
        parts.append(Part("Errors", files.stderr, "The agent's stderr"))
    for check in (*lap.checks, *lap.item_checks.values()):
        caption = f"{check.command}: {explain.check_result(check)}"
        parts.append(Part(check.name, run_folder / check.log, caption, check.green))
    if oracle := lap.confirmation and lap.confirmation.oracle:
        parts.append(Part("Oracle", run_folder / oracle.log, oracle.detail, oracle.passed))
    parts.append(Part("Diff", None))
    if files.state.exists():
        parts.append(Part(handle.run.settings.state, files.state, "As this lap left it", from_top=True))
    return parts


class LapPage(Page[None]):
    DEFAULT_CSS = """
    LapPage > #facts { margin: 1 1; }
    LapPage > #tabs { height: 1; margin: 0 1; }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "part(1)", "next part", id="next_pane"),
        Binding("shift+tab", "part(-1)", show=False, id="previous_pane"),
        Binding("h,left,left_square_bracket", "lap(-1)", "earlier", id="earlier_lap"),
        Binding("l,right,right_square_bracket", "lap(1)", "later", id="later_lap"),
        Binding("y", "copy", "copy", id="copy"),
        Binding("e", "edit", "edit", id="edit"),
    ]

    def __init__(self, handle: Handle, lap: Lap) -> None:
        super().__init__()
        self._handle, self.lap = handle, lap
        self.parts = parts_of(handle, lap)
        self.part = self.parts[0]
        self._facts, self._tabs = Bar(id="facts"), Bar(id="tabs")
        self.output = LogView(classes="pane")

    def body(self) -> ComposeResult:
        yield from (self._facts, self._tabs, self.output)

    def on_mount(self) -> None:
        self.call_later(self._choose, self.part)
        self.set_interval(1, self._keep_up)

    def on_resize(self) -> None:
        self._describe()

    def _keep_up(self) -> None:
        if self.lap is self._handle.run.last:
            self.parts = parts_of(self._handle, self.lap)
            self._describe()
            self.output.poll()

    def _describe(self) -> None:
        run, lap = self._handle.run, self.lap
        found = Text(one_line(explain.found(lap)), TONES[tone_of_lap(lap)])
        self.entitle(
            f"Recheck after lap {lap.number}" if lap.recheck else f"Lap {lap.number}", run.name, found
        )
        rows = facts(run, lap, self._handle.progress, time.time(), max(20, self.app.size.width - 24))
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
        mark = ("", "") if part.green is None else ("✓ ", "success") if part.green else ("✗ ", "error")
        tab = Text.assemble(
            f" {one_line(part.name, 24)} ", mark, style="tab" if index == self._place else "muted"
        )
        tab.apply_meta({"@click": f"screen.part({index - self._place})"})
        return tab

    async def _choose(self, part: Part) -> None:
        self.part, lap = part, self.lap
        await self.query(DiffView).remove()
        self.output.display = part.path is not None
        if part.path is None:
            diff = DiffView(self._handle, lambda: diffs.of_lap(self._handle, lap))
            await self.mount(diff, after=self.output)
            diff.patch.focus()
        else:
            self.output.border_title = Text(one_line(part.caption))
            self.output.show(part.path)
            self.output.top = (0, 0) if part.from_top else None
            self.output.redraw()
            self.output.focus()
        self._describe()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit":
            return self.part.name == self._handle.run.settings.state and not host(self).read_only
        return True

    async def action_part(self, step: int) -> None:
        await self._choose(self.parts[(self._place + step) % len(self.parts)])

    async def action_lap(self, step: int) -> None:
        laps = self._handle.run.laps
        if 1 <= self.lap.attempt + step <= len(laps):
            self.lap = laps[self.lap.attempt + step - 1]
            self.parts = parts_of(self._handle, self.lap)
            await self._choose(
                next((each for each in self.parts if each.name == self.part.name), self.parts[0])
            )

    def action_copy(self) -> None:
        if (path := self.part.path) and path.is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _MOST_COPIED_BYTES))
                host(self).copy(safe(file.read().decode(errors="replace")))

    def action_edit(self) -> None:
        run = self._handle.run
        host(self).edit(Path(run.tree, run.settings.state))
