"""The report as one HTML file. It has no script and fetches nothing, and its policy forbids both."""

import html
import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from loopwatch.base.text import one_line
from loopwatch.views import lap_text
from loopwatch.views.patch import visible
from loopwatch.views.report import Report, Section, Table, tone_of_lap
from loopwatch.views.run_lists import OverviewTable
from loopwatch.views.spend import Curve
from loopwatch.views.subjects import Subject, paired
from loopwatch.views.worker_text import LaneSpan, Timeline

_STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2230; --soft: #5c6678;
  --line: #dfe3ea; --good: #14753c; --review: #1d5fc2; --bad: #b9302a; --neutral: #5c6678; }
@media (prefers-color-scheme: dark) { :root { --page: #11141a; --card: #191d26; --ink: #e2e6ee;
  --soft: #97a1b3; --line: #2c3341; --good: #62cf8c; --review: #7fb0ff; --bad: #ff8a80;
  --neutral: #97a1b3; } }
body { margin: 0; padding: 2rem 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.55 system-ui, sans-serif; overflow-wrap: anywhere; }
article, nav, footer { box-sizing: border-box; max-width: 58rem; margin: 0 auto 1.5rem; }
article, nav { padding: 1.5rem 2rem; background: var(--card); border: 1px solid var(--line);
  border-radius: 10px; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 1.8rem 0 .5rem; font-size: .8rem; letter-spacing: .06em; text-transform: uppercase;
  color: var(--soft); }
p { margin: .3rem 0; } ul { margin: .3rem 0; padding-left: 1.2rem; } li { margin: .2rem 0;
  } a { color: inherit; }
.tally { margin-top: .7rem; font-size: 1.2rem; font-weight: 600; }
.badge { margin-left: .5rem; padding: .1rem .7rem; border: 1.5px solid; border-radius: 1rem;
  font-size: .9rem; vertical-align: middle; white-space: nowrap; }
.good { color: var(--good); } .review { color: var(--review); } .bad { color: var(--bad); }
.neutral, footer { color: var(--neutral); } footer { font-size: .85rem; text-align: center; }
code { font: .88em ui-monospace, monospace; padding: .1em .35em; background: var(--page);
  border-radius: 4px; }
pre { margin: .2rem 0; padding: .5rem; background: var(--page); border-radius: 4px; white-space: pre-wrap; }
blockquote { margin: .2rem 0 1rem; padding-left: .8rem; border-left: 3px solid var(--line); }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: .8rem; } .doubt { margin-bottom: 1rem; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem 1rem .35rem 0; border-bottom: 1px solid var(--line); text-align: left;
  vertical-align: top; }
th { color: var(--soft); font-weight: 500; } th, .short { white-space: nowrap; }
tr:last-child td { border: 0; } .steps code { user-select: all; }
svg { width: 100%; margin-top: .6rem; font-size: 12px; } svg text { fill: var(--soft); }
@media (max-width: 40rem) { article, nav { padding: 1rem; } th { white-space: normal; } }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# A chart, its margins, the height of a worker's lane and the width of a letter, in pixels.
_WIDTH = 860
_HEIGHT = 220
_LEFT = 62
_RIGHT = 14
_TOP = 22
_BOTTOM = 26
_LANE = 28
_LETTER = 7


def page(reports: Sequence[Report], now: float, opening: OverviewTable | None = None) -> str:
    title = f"{reports[0].name}: {reports[0].status}" if len(reports) == 1 else f"{len(reports)} loops"
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>",
        *(_contents(reports, opening) if opening else ()),
        *(part for report in reports for part in _article(report)),
        f"<footer>Measured by loopwatch, as of {datetime.fromtimestamp(now):%Y-%m-%d %H:%M}.</footer>",
        "</html>",
    ]
    return "\n".join(parts) + "\n"


def _text(words: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(one_line(words, 4000)))


def _contents(reports: Sequence[Report], opening: OverviewTable) -> Iterator[str]:
    yield "<nav><table>"
    for report, (name, place, status, cost, tally) in zip(reports, opening.table.rows, strict=True):
        yield (
            f'<tr><td class="short"><a href="#{html.escape(report.id)}">{_text(name)}</a></td>'
            f'<td class="neutral">{_text(place)}</td><td class="{report.tone}">{_text(status)}</td>'
            f'<td class="short">{_text(cost)}</td><td>{_text(tally)}</td></tr>'
        )
    yield f"</table><p>{_text(opening.total)}</p></nav>"


def _article(report: Report) -> Iterator[str]:
    yield f'<article id="{html.escape(report.id)}">'
    yield f'<h1>{_text(report.name)} <span class="badge {report.tone}">{report.status}</span></h1>'
    yield f'<p class="tally">{_text(report.tally)}</p>\n<p>{_text(report.headline)}</p>'
    if report.goal:
        yield f'<p class="neutral">Goal: {_text(report.goal)}</p>'
    for section in report.sections:
        yield f"<h2>{html.escape(section.title)}</h2>"
        yield from _section(section)
    yield "</article>"


def _subject(subject: Subject) -> Iterator[str]:
    yield f'<div class="doubt"><p><b>{_text(subject.name)}</b> {_text(subject.detail)}</p>'
    for group in paired(subject.evidence):
        if len(group) == 1 and not group[0].is_code:
            yield f'<p><span class="neutral">{_text(group[0].label)}:</span> {_text(group[0].text)}</p>'
            continue
        yield '<div class="pair">'
        for evidence in group:
            code = html.escape("\n".join(map(visible, evidence.text.split("\n"))))
            title = _text(f"{evidence.label} {evidence.place}")
            yield f'<div><span class="neutral">{title}</span><pre>{code}</pre></div>'
        yield "</div>"
    yield "</div>"


def _section(section: Section) -> Iterator[str]:
    if section.points:
        yield from ("<ul>", *(f"<li>{_text(point)}</li>" for point in section.points), "</ul>")
    for subject in section.subjects:
        yield from _subject(subject)
    for quotation in section.quotations:
        lines = "<br>".join(map(_text, quotation.text.split("\n")))
        yield f"<p><b>{_text(quotation.about)}</b></p><blockquote>{lines}</blockquote>"
    if section.table:
        yield from _table(section.table)
    if section.timeline:
        yield from _timeline(section.timeline)
    if section.curve:
        yield from _chart(section.curve)
    if section.steps:
        yield '<table class="steps">'
        for step in section.steps:
            yield f"<tr><td><code>{html.escape(step.command)}</code></td><td>{_text(step.does)}</td></tr>"
        yield "</table>"


def _table(table: Table) -> Iterator[str]:
    yield f"<table><tr>{''.join(f'<th>{name}</th>' for name in table.head)}</tr>"
    for row, tone in zip(table.rows, table.tones, strict=True):
        cells = (_cell(cell, tone if column == 2 else "") for column, cell in enumerate(row))
        yield f"<tr>{''.join(cells)}</tr>"
    yield "</table>"


def _chart(curve: Curve) -> Iterator[str]:
    right = _WIDTH - _RIGHT
    floor = _HEIGHT - _BOTTOM

    def x(at: float) -> float:
        return round(_LEFT + (at - curve.start) / curve.seconds * (right - _LEFT), 1)

    def y(total: float) -> float:
        return round(floor - total / curve.top * (floor - _TOP), 1)

    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="The {curve.name} spent, over time">'
    for total in (0, curve.top / 2, curve.top):
        yield f'<path d="M{_LEFT} {y(total)}H{right}" stroke="var(--line)"/>'
        yield f'<text x="{_LEFT - 8}" y="{y(total) + 4}" text-anchor="end">{curve.show(total)}</text>'
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        at = curve.start + share * curve.seconds
        time = datetime.fromtimestamp(at).strftime(curve.time_format)
        yield f'<text x="{x(at)}" y="{_HEIGHT - 6}" text-anchor="{anchor}">{time}</text>'
    line = " ".join(f"{x(point.at)},{y(point.total)}" for point in curve.points)
    yield f'<polygon points="{line} {right},{floor}" fill="var(--review)" opacity=".12"/>'
    yield f'<polyline points="{line}" fill="none" stroke="var(--review)" stroke-width="2"/>'
    if curve.ceiling is not None:
        level = y(min(curve.ceiling, curve.top))
        label = f"{curve.name} ceiling, {curve.show(curve.ceiling)}"
        if curve.ceiling > curve.top:
            label += ", is far above"
        else:
            yield f'<path d="M{_LEFT} {level}H{right}" stroke="var(--bad)" stroke-dasharray="6 5"/>'
        yield f'<text x="{_LEFT}" y="{level - 7}">{label}</text>'
    for point in curve.points:
        if lap := point.lap:
            label = html.escape(
                one_line(f"Lap {lap.number}: {lap_text.found(lap)}; {curve.show(point.total)} so far")
            )
            tone = tone_of_lap(lap)
            fill = "var(--good)" if tone == "good" else "var(--card)"  # Hollow, so that colour is not all.
            yield (
                f'<circle cx="{x(point.at)}" cy="{y(point.total)}" r="3.5" fill="{fill}" '
                f'stroke="var(--{tone})" stroke-width="1.5"><title>{label}</title></circle>'
            )
    yield f'<text x="{right}" y="{_TOP - 7}" text-anchor="end">● verified lap, ○ any other</text>\n</svg>'


def _timeline(night: Timeline) -> Iterator[str]:
    right = _WIDTH - _RIGHT
    floor = _TOP + _LANE * len(night.lanes)

    def x(at: float) -> float:
        return round(_LEFT + (at - night.start) / night.seconds * (right - _LEFT), 1)

    yield f'<svg viewBox="0 0 {_WIDTH} {floor + _BOTTOM}" role="img" aria-label="What each worker did">'
    yield f'<text x="{right}" y="{_TOP - 7}" text-anchor="end">■ the item came in, □ it did not</text>'
    for place, lane in enumerate(night.lanes):
        top = _TOP + _LANE * place
        name = f"worker {lane.name}" if lane.name.isdigit() else lane.name
        yield f'<text x="{_LEFT - 8}" y="{top + 16}" text-anchor="end">{name}</text>'
        for span in lane.spans:
            yield _span(span, x(span.start), max(2.0, x(span.end) - x(span.start) - 1), top)
    pattern = "%H:%M:%S" if night.seconds < 600 else "%H:%M"
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        at = night.start + share * night.seconds
        time = datetime.fromtimestamp(at).strftime(pattern)
        yield f'<text x="{x(at)}" y="{floor + 18}" text-anchor="{anchor}">{time}</text>'
    yield "</svg>"


def _span(span: LaneSpan, left: float, width: float, top: int) -> str:
    tone = {"in": "good", "sent back": "bad", "blocked": "neutral"}.get(span.outcome, "review")
    opacity = 0.25 if span.outcome == "in" else 0
    title = html.escape(f"{span.item}: {span.outcome}")
    bar = (
        f'<rect x="{left}" y="{top}" width="{width:.1f}" height="{_LANE - 5}" rx="3" fill="var(--{tone})" '
        f'fill-opacity="{opacity}" stroke="var(--{tone})"><title>{title}</title></rect>'
    )
    letters = int(width / _LETTER) - 1
    if letters < 4:
        return bar
    label = html.escape(one_line(span.item, letters))
    return f'{bar}<text x="{left + 5}" y="{top + 16}" pointer-events="none">{label}</text>'


def _cell(text: str, classes: str) -> str:
    if len(text) < 20:
        classes += " short"
    return f'<td class="{classes}">{_text(text)}</td>'
