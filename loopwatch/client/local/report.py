"""The morning report of one run or several."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import mask_all
from loopwatch.base.suggest import did_you_mean
from loopwatch.client.local.handle import LocalRun
from loopwatch.client.local.states import landed
from loopwatch.client.local.why import ask_why
from loopwatch.store.run_secrets import secrets_of
from loopwatch.views import report_html, report_markdown
from loopwatch.views.overview import Overview, RunAtAGlance, overview
from loopwatch.views.report import Report, build_report
from loopwatch.views.status import Json, run_json

FORMATS = ("md", "html", "json")


def render(handles: Sequence[LocalRun], format: str = "md", *, as_list: bool = False) -> str:
    """With several runs, or `as_list`, the JSON is an array, and the rest open with one line a run."""
    if format not in FORMATS:
        raise BadInput(
            f'--format: "{format}" is not one of {", ".join(FORMATS)}.{did_you_mean(format, FORMATS)}'
        )
    if format == "json":
        documents = [_document(handle) for handle in handles]
        return json.dumps(documents if as_list or len(documents) != 1 else documents[0], indent=2) + "\n"
    reports = [report_of(handle) for handle in handles]
    opening = overview_of(handles, reports) if as_list or len(reports) > 1 else None
    if format == "html":
        return report_html.page(reports, time.time(), opening)
    return report_markdown.markdown(reports, opening)


def overview_of(handles: Sequence[LocalRun], reports: Sequence[Report]) -> Overview:
    runs = [
        RunAtAGlance(handle.run, handle.progress, landed(handle), report)
        for handle, report in zip(handles, reports, strict=True)
    ]
    return overview(runs, time.time())


def report_of(handle: LocalRun) -> Report:
    report = build_report(handle.run, handle.progress, ask_why(handle).findings, time.time())
    return mask_all(report, secrets_of(handle.folder, handle.run))


def _document(handle: LocalRun) -> Json:
    why, now = ask_why(handle), time.time()
    report = build_report(handle.run, handle.progress, why.findings, now)
    document = run_json(handle.run, handle.progress, now, landed(handle)) | {
        "tally": report.tally,
        "sections": {section.title: section.points for section in report.sections if section.points},
        "findings": [asdict(each) for each in why.findings],
        "next": [asdict(each) for each in why.steps],
    }
    return mask_all(document, secrets_of(handle.folder, handle.run))
