"""Lays the report out for a terminal, in the same named styles as a diagnosis."""

from collections.abc import Iterator

from rich.text import Text

from loopwatch.base.text import one_line
from loopwatch.client.why_text import paragraph, steps
from loopwatch.views.patch import visible
from loopwatch.views.report import Report, Table, Tone
from loopwatch.views.run_lists import OverviewTable
from loopwatch.views.subjects import Subject

TONES: dict[Tone, str] = {"good": "success", "bad": "error", "review": "accent", "neutral": "muted"}


def lay_out(report: Report, width: int) -> Iterator[Text]:
    yield Text.assemble(
        (report.name, "bold"), "  ", (report.status, TONES[report.tone]), (f"  {report.id}", "muted")
    )
    yield from paragraph(Text.assemble((report.tally, "bold"), " ", one_line(report.headline, 600)), width)
    for section in report.sections:
        yield from (Text(), Text.assemble((section.title, "primary"), style="bold"))
        for point in section.points:
            yield from paragraph(Text(one_line(point, 2000)), width, Text("• ", "muted"))
        for subject in section.subjects:
            yield from _subject(subject, width)
        for quotation in section.quotations:
            yield from paragraph(Text(quotation.about, "bold"), width, Text("• ", "muted"))
            for line in filter(str.strip, quotation.text.split("\n")):
                yield from paragraph(Text(visible(line).expandtabs(4)), width, "  ")
        if section.table:
            yield from _table(section.table, width)
        yield from steps(section.steps, width)


def lay_out_overview(opening: OverviewTable, width: int) -> Iterator[Text]:
    yield from _table(opening.table, width)
    yield from paragraph(Text(opening.total, "bold"), width, Text("  "))


def _subject(subject: Subject, width: int) -> Iterator[Text]:
    heading = Text.assemble((one_line(subject.name), "bold"), " ", one_line(subject.detail, 2000))
    yield from paragraph(heading, width, Text("• ", "muted"))
    for evidence in subject.evidence:
        label = f"  {evidence.label:<9}"
        for line in evidence.text.split("\n"):
            yield from paragraph(Text(visible(line).expandtabs(4)), width, Text(label, "muted"))
            label = " " * len(label)


def _table(table: Table, width: int) -> Iterator[Text]:
    rows = [[Text(one_line(cell)) for cell in row] for row in (table.head, *table.rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * len(widths) > width and max(widths) > 4:
        widths[widths.index(max(widths))] -= 1
    for cells, tone in zip(rows, (None, *table.tones), strict=True):
        cells[2].style = TONES[tone or "neutral"]
        for cell, room in zip(cells, widths, strict=True):
            cell.truncate(room, overflow="ellipsis", pad=True)
        yield Text.assemble(*(part for cell in cells for part in ("  ", cell)), style="" if tone else "muted")
