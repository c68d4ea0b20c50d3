"""The chosen lap's output, or the log of the check that is running, with what is going on around it."""

from rich.text import Text

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import reviewer
from loopwatch.core.state.run import ENDED, Lap, Run
from loopwatch.host.values import LogName
from loopwatch.tui import words
from loopwatch.tui.availability import why_not
from loopwatch.tui.log_view import LogView
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.view import View
from loopwatch.tui.words import joined, line, wrap
from loopwatch.views import external_text, lap_text, run_text, summary, work_text, worker_text

LONG_SILENCE_SECONDS = 300
_ROOM_FOR_SUMMARY = 30


class OutputPane(Pane, LogView):
    def update(self) -> None:
        view = self.view
        log, what = self._source()
        rule = [words.rule(self.columns)]
        foot = [row for text in _situation(view, self.columns) for row in wrap(text, self.columns, 2)[:3]]
        self.foot = (rule + foot)[: self.inner.height // 2] if foot else []
        head = self._head()
        most = self.inner.height - len(self.foot) - (4 if log else 1)
        if len(head) > most:
            head = [*head[: max(0, most - 1)], view.hint("summary", "the whole summary")]
        self.head = head + rule if head and log else head
        if log is None:
            self.empty_text = ""
        elif view.progress or view.assignment:
            self.empty_text = "No output yet."
        else:
            self.empty_text = "No output."
        self.fold_key = view.keys.name("unfold")
        self.show(view.shown, log)
        self.mark(view.needle)
        place = "" if self.following else f"scrolled back · {view.keys.name('bottom')} follows"
        whose = f"worker {view.assignment.worker}" if view.assignment else words.lap_name(view.lap)
        self.entitle(f"{whose.capitalize()} · {what}", place)
        self.redraw()

    def copied(self) -> str:
        body = self.rows[len(self.head) : len(self.rows) - len(self.foot)]
        return "\n".join(row.plain.rstrip() for row in body).rstrip() or self.text

    def log_of(self, lap: Lap) -> LogName:
        # A worker's log keeps its name, so it stays in view when its lap is merged.
        attempt = self.view.run.crew.numbered(lap.assignment).log_attempt if lap.assignment else lap.attempt
        return LogName(attempt, "raw" if self.view.raw else "output")

    def _source(self) -> tuple[LogName | None, str]:
        view = self.view
        lap = view.lap
        title = "raw stream" if view.raw else "output"
        if view.assignment:
            return LogName(view.assignment.log_attempt, "raw" if view.raw else "output"), title
        if view.progress and view.progress.log and not self._is_being_read(lap):
            doing = "the reviewer is reading" if reviewer.is_at_work(view.run) else "gate is measuring"
            return LogName(check=view.progress.log), doing
        if lap and not lap.recheck:
            return self.log_of(lap), title
        if check := _most_telling_check(view.run, lap):
            return LogName(check=check.log), f"{one_line(check.name, 40)} check"
        return None, "start"

    def _is_being_read(self, lap: Lap | None) -> bool:
        if lap is None or self.log_name != self.log_of(lap):
            return False
        return not self.following or bool(self.view.needle)

    def _head(self) -> list[Text]:
        view = self.view
        if assignment := view.assignment:
            is_early = not view.run.laps and self.inner.height >= _ROOM_FOR_SUMMARY
            rows = summary_rows(view.run, view.now, self.columns) if is_early else []
            rows.append(line(("item ", "muted"), worker_text.label_of(view.run, assignment)))
            return rows + self._delivered(assignment.messages)
        if view.lap is None:
            return summary_rows(view.run, view.now, self.columns)
        # The baseline may be over in a second, so the first lap keeps its summary while there is room.
        starting = view.row == 1 and view.progress and self.inner.height >= _ROOM_FOR_SUMMARY
        rows = summary_rows(view.run, view.now, self.columns) if starting else []
        if item := view.run.plan.get(view.lap.item or ""):
            rows.append(line(("item ", "muted"), item.item.title))
        return rows + self._delivered(view.lap.messages)

    def _delivered(self, messages: tuple[str, ...]) -> list[Text]:
        rows = []
        for message in messages[-3:]:
            rows += wrap(line(("» delivered ", "accent"), message), self.columns, 2)[:2]
        return rows


def _most_telling_check(run: Run, recheck: Lap | None) -> CheckResult | None:
    """Returns the first red check of a recheck or the baseline, or else its first."""
    checks: tuple[CheckResult | None, ...] = ()
    if recheck:
        checks = recheck.checks
    elif run.baseline:
        checks = (*run.baseline.checks, run.baseline.done)
    with_logs = [check for check in checks if check and check.log]
    return min(with_logs, key=lambda check: check.green, default=None)


def summary_rows(run: Run, now: float, width: int) -> list[Text]:
    rows = words.labelled("Goal", [line((one_line(run.settings.goal, 240) or "not known", "bold"))], width)
    for label, text in summary.start_summary(run, now):
        if label == "Done means" and run.baseline is None:
            text = "not known until the baseline is measured."
        style = "warning" if label in ("Note", external_text.UNMEASURED) else "none"
        rows += words.labelled(label, [line((part, style)) for part in text.split("\n")], width)
    return rows


def _situation(view: View, width: int) -> list[Text]:
    run = view.run
    if view.pinned is not None:
        return _past(view.lap) if view.lap else []
    progress = view.progress
    is_lap_running = view.lap and view.lap.result is None
    if progress and not view.assignment and (progress.log or is_lap_running or not run.preparation.finished):
        rows = _activity(view, progress, width)
        if run.pending.pause:
            rows.append(line(("‖ It will pause after the gate.", "warning")))
    else:
        rows = _standing(view)
    for message in run.pending.messages_for(view.item_in_view)[-2:]:
        rows.append(line(("» for the next lap ", "accent"), one_line(message, 200)))
    return rows


def _standing(view: View) -> list[Text]:
    run = view.run
    sign, style = words.status_look(run)
    keys = [view.hint(action) for action in ("try_now", "resume") if not why_not(view, action)]
    if run.escalation:
        keys.append(view.hint("answer", "open the card"))
    rows = [joined([(f"{sign} {run_text.headline(run, view.now)}", style), *keys], "  ")]
    if run.status == "blocked" and run.blocked_by:
        block = run.blocked_by.block
        lead = "  " if block.cause == "allowance" else "  It said: "
        rows.append(line((lead, "muted"), one_line(block.message, 300)))
    if run.status == "done" and run.last and (evidence := lap_text.evidence(run.last)):
        rows.append(line("  ", (evidence, "muted")))
    if run.status in ENDED:
        rows += [line(("! Heads-up: ", "strong.warning"), text) for text in work_text.heads_up_lines(run)]
    return rows


def _since(view: View, moment: float) -> str:
    return units.duration(int(max(0, view.now - moment)))


def _signs_of_life(view: View, progress: Progress) -> Text:
    figures: list[words.Part] = []
    if view.lap and not progress.log:
        heard = progress.output_at or view.lap.started_at
        style = "warning" if view.now - heard > LONG_SILENCE_SECONDS else "muted"
        figures.append((f"quiet {_since(view, heard)}", style))
    if load := view.shown.state.load:
        figures.append((f"cpu {load.cpu_percent:.0f}%", "muted"))
        figures.append((f"{load.memory_bytes / 1e6:,.0f} MB", "muted"))
    return joined(figures)


def _activity(view: View, progress: Progress, width: int) -> list[Text]:
    right = _signs_of_life(view, progress)
    lasting = f"  {_since(view, progress.tool_since)}" if progress.tool and progress.tool_since else ""
    room = width - right.cell_len - len(lasting) - 4
    # A check may be named "done", which alone would read as a result.
    name = f"running the {progress.tool} check" if progress.log and progress.tool else progress.tool
    if reviewer.is_at_work(view.run):
        name = run_text.headline(view.run, view.now).rstrip(".")
    tool = one_line(name or "working", room if room >= 20 else max(8, width - len(lasting) - 2))
    doing = line(("▸ ", "secondary") if progress.tool else ("● ", "primary"), tool, (lasting, "muted"))
    if doing.cell_len + right.cell_len < width:
        return [words.spread(doing, right, width)]
    return [doing, line("  ", right)]


def _past(lap: Lap) -> list[Text]:
    figures = [
        units.duration(lap.seconds),
        f"cost {words.cost(lap.usage)}",
        explain.CUTS[lap.cut] if lap.cut else "",
        "the log is cut at its size limit" if lap.truncated else "",
    ]
    return [
        line(words.verdict(lap, live=False), "  ", joined((figure, "muted") for figure in figures if figure)),
        line("  ", explain.finding(lap)),
    ]
