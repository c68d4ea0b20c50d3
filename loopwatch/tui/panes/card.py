"""An escalation: why, what was said beside what was measured, the diff, and the answers.

It is a pane and not a dialog, so it cannot take a key that was being typed somewhere else.
"""

from functools import partial

from rich.text import Text
from textual import events
from textual.message import Message

from loopwatch.base import units
from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed, safe
from loopwatch.client.local.handle import Handle
from loopwatch.core import explain, explain_external
from loopwatch.core.model.measurement import Violation
from loopwatch.core.state.run import Lap, Run
from loopwatch.tui import words
from loopwatch.tui.availability import READ_ONLY, why_not
from loopwatch.tui.keys import ACTIONS
from loopwatch.tui.lines import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import button, labelled, line, tick
from loopwatch.tui.wrap import wrap

_ANSWERS = ("approve", "retry", "stop", "recheck", "back", "hold", "take_over")
_DIFF_LINES = 400
_ROOM_FOR_COLUMNS = 64
_DIFF_STYLES = {"+": "success", "-": "error", "@": "muted"}
_DIFF_NOISE = ("index ", "--- ", "+++ ", "new file mode", "deleted file mode")


class Card(Pane, Lines):
    class DiffRead(Message):
        def __init__(self, span: object, lines: list[Text]) -> None:
            super().__init__()
            self.span, self.lines = span, lines

    _question: object = None
    _span: object = None
    _diff: tuple[Text, ...] = ()
    _story: tuple[Text, ...] = ()
    _file_rows: tuple[int, ...] = ()  # Where each file in question starts.

    def update(self) -> None:
        view, width = self.view, self.columns
        run, escalation = view.run, view.run.escalation
        if escalation is None:
            return
        if self._question != view.question:
            self._question, self.top, self._diff = view.question, (0, 0), ()
        if self._span != (span := (view.question, run.trees.reference, run.trees.latest)) and run.baseline:
            self._span = span
            self.run_worker(partial(self._read_diff, span, view.shown, *span[1:]), thread=True)
        sign, style = words.status_look(run)
        self.set_class(run.reason == "unconfirmed", "-calm")
        title = (
            "is ready for review"
            if run.reason == "unconfirmed"
            else f"needs you · {explain.status_word(run)}"
        )
        self.entitle(f"{sign} {run.name} {title}", f"since {units.clock(escalation.at, view.now)}")
        gap = [Text()] * (self.inner.height > 24)
        rows = [*gap, *wrap(line((escalation.why, f"strong.{style}")), width), Text()]
        if control := explain_external.what_it_does(run):
            rows += [
                *wrap(line((control, "warning" if run.only_watched else "secondary")), width),
                Text(),
            ]
        rows += self._files(len(rows))
        rows += [*_said_and_measured(run, run.last, width), Text()] if run.last else []
        self._story = tuple(rows)
        self.foot = [words.rule(width), *words.flowed(self._answers(), width)]
        self.fill_rows([*rows, *([self._diff_title(), *self._diff] if self._diff else [])])

    def copied(self) -> str:
        return "\n".join(row.plain.rstrip() for row in self._story).strip()

    def reveal_file(self) -> None:
        if self._file_rows:
            row = self._file_rows[self.view.file_index % len(self._file_rows)]
            self.keep_in_view(row + 2)
            self.keep_in_view(row)

    def on_click(self, event: events.Click) -> None:
        if (row := self.entry_at(event)) in self._file_rows:
            self.view.file_index = self._file_rows.index(row)

    def on_card_diff_read(self, read: DiffRead) -> None:
        if read.span == self._span:
            self._diff = tuple(read.lines)
            self.update()

    def _answers(self) -> list[Text]:
        view = self.view
        if view.read_only:
            return [line((READ_ONLY, "muted"))]
        labels = {name: ACTIONS[name].label for name in _ANSWERS if not why_not(view, name)}
        if "back" in labels and not view.run.verified_laps:
            labels["back"] = "back to the start"
        return [button(name, (f" {view.keys.name(name)} ", "keycap"), " ", labels[name]) for name in labels]

    def _files(self, first_row: int) -> list[Text]:
        view, width = self.view, self.columns
        files, current = view.files, view.file
        rows, starts = [words.rule(width, "In question")], []
        for name, violation in files:
            starts.append(first_row + len(rows))
            rows.append(words.chosen(line((name, "bold"), " ", violation.detail), width, name == current))
            rows += _tests(violation, width) if violation.path else []
        self._file_rows = tuple(starts)
        if not files:
            return self._settled()
        offered = ("accept", "revert", *["next_file"] * (len(files) > 1))
        keys = words.joined((view.hint(name) for name in offered if not why_not(view, name)), "  ")
        return [*rows, line(" ", keys), Text()]

    def _settled(self) -> list[Text]:
        run = self.view.run
        if not (run.last and run.last.violations and (run.review.accepted or run.review.reverted)):
            return []
        done = [
            f"{verb} {listed(sorted(names))}."
            for verb, names in (("Accepted", run.review.accepted), ("Reverted", run.review.reverted))
            if names
        ]
        text = line(tick(True), " ", " ".join(done), "  ", self.view.hint("recheck", "gates the tree again"))
        return [*wrap(text, self.columns, 2), Text()]

    def _diff_title(self) -> Text:
        last = self.view.run.last
        as_gated = last and last.measurement and not last.rewound and not self.view.run.review.reverted
        size = (
            f" · {explain.diff_size(last.measurement.total)}"
            if as_gated and last and last.measurement
            else ""
        )
        return words.rule(self.columns, f"Diff of the run{size}")

    def _read_diff(self, span: object, handle: Handle, old: str, new: str) -> None:
        try:
            patch = handle.snapshots.diff(old, new, less=handle.run.settings.notes)
            lines = _diff_lines(patch, self.view.hint("diff", "shows the rest"))
        except (LoopwatchError, OSError) as error:
            lines = [line((f"The diff cannot be read: {error}", "muted"))]
        self.post_message(self.DiffRead(span, lines))


def _tests(violation: Violation, width: int) -> list[Text]:
    kinds = {
        "removed": violation.removed_tests,
        "skipped": violation.skipped_tests,
        "changed": violation.changed_tests,
    }
    short = {
        kind: [name.removeprefix(f"{violation.path}::") for name in names] for kind, names in kinds.items()
    }
    return [
        row
        for kind in short
        if short[kind]
        for row in labelled(f"   {kind}", [line(listed(short[kind], 6))], width)
    ]


def _said_and_measured(run: Run, lap: Lap, width: int) -> list[Text]:
    spoke = next((each for each in reversed(run.laps) if not each.recheck), lap)
    said, measured = _said(spoke), _measured(lap)
    if width < _ROOM_FOR_COLUMNS:
        return [*labelled("Agent said", said, width), *labelled("Measured", measured, width)]
    left = width * 2 // 5
    right = width - left - 3
    columns = (
        [
            words.rule(left, f"The agent said, {words.lap_name(spoke)}"),
            *(row for text in said for row in wrap(text, left)),
        ],
        [
            words.rule(right, "loopwatch measured"),
            *(row for text in measured for row in wrap(text, right, 2)),
        ],
    )
    height = max(map(len, columns))
    padded = [[*column, *[Text()] * (height - len(column))] for column in columns]
    return [line(words.fitted(one, left), "   ", other) for one, other in zip(*padded, strict=True)]


def _said(lap: Lap) -> list[Text]:
    message = lap.account.last_message if lap.account else ""
    ending = [each.strip() for each in safe(message[-400:]).split("\n") if each.strip()][-4:]
    claim = line(("It claimed to be done.", "bold") if lap.claimed else ("It made no claim.", "muted"))
    return [claim, *(line((each, "italic")) for each in ending)]


def _measured(lap: Lap) -> list[Text]:
    oracle = lap.confirmation.oracle if lap.confirmation else None
    rows = []
    if oracle:
        outcome = "agrees" if oracle.passed else "cannot run" if oracle.cannot_run else "disagrees"
        rows.append(line(tick(oracle.passed), " ", (f"the oracle {outcome}", "bold")))
        rows += [line("  ", each) for each in safe(oracle.detail).strip().split("\n")[:8] if each]
    else:
        rows.append(words.verdict(lap, live=False))
    if lap.verdict in ("empty", "blocked"):
        rows.append(line("  ", explain.finding(lap)))
    for check in (*lap.checks, *lap.item_checks.values()):
        rows.append(line(tick(check.green), " ", check.name, (f": {explain.check_result(check)}", "muted")))
    rows += [line(("· ", "muted"), each) for each in explain.evidence(lap).split("; ") if each]
    return [*rows, line(("· ", "muted"), explain.CUTS[lap.cut])] if lap.cut else rows


def _diff_lines(patch: str, more: Text) -> list[Text]:
    *texts, rest = patch.split("\n", _DIFF_LINES)
    rows, in_header = [], False
    for text in texts:
        in_header = text.startswith("diff --git ") or (in_header and not text.startswith("@@"))
        if text.startswith("diff --git "):
            rows.append(line((text.rpartition(" b/")[2] or text, "strong.secondary")))
        elif not (in_header and text.startswith(_DIFF_NOISE)):
            rows.append(line((text, _DIFF_STYLES.get(text[:1], "none"))))
    return rows + [more] * bool(rest)
