"""The morning report of one run or several."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.secrets import mask_all
from loopwatch.host.diagnosing import why_of
from loopwatch.host.local_run import LocalRun
from loopwatch.host.states import landed, open_run
from loopwatch.store.run_secrets import secrets_of
from loopwatch.views import report_html, report_markdown
from loopwatch.views.report import Report, build_report
from loopwatch.views.run_lists import OverviewTable, RunAtAGlance, overview
from loopwatch.views.status import Json, run_json

FORMATS = ("md", "html", "json")


def render(local_runs: Sequence[LocalRun], format: str = "md", *, as_list: bool = False) -> str:
    """With several runs, or `as_list`, the JSON is an array, and the rest open with one line a run."""
    if format not in FORMATS:
        raise BadInput(
            f'--format: "{format}" is not one of {", ".join(FORMATS)}.{did_you_mean(format, FORMATS)}'
        )
    if format == "json":
        documents = [_document(local_run) for local_run in local_runs]
        return json.dumps(documents if as_list or len(documents) != 1 else documents[0], indent=2) + "\n"
    reports = [report_of(local_run) for local_run in local_runs]
    opening = overview_of(local_runs, reports) if as_list or len(reports) > 1 else None
    if format == "html":
        return report_html.page(reports, time.time(), opening)
    return report_markdown.markdown(reports, opening)


def overview_of(local_runs: Sequence[LocalRun], reports: Sequence[Report]) -> OverviewTable:
    runs = [
        RunAtAGlance(local_run.run, local_run.progress, landed(local_run), report)
        for local_run, report in zip(local_runs, reports, strict=True)
    ]
    return overview(runs, time.time())


def report_of(local_run: LocalRun) -> Report:
    findings = why_of(local_run).findings
    report = build_report(local_run.run, local_run.progress, findings, time.time(), landed(local_run))
    return mask_all(report, secrets_of(local_run.folder, local_run.run))


def _document(local_run: LocalRun) -> Json:
    why = why_of(local_run)
    now = time.time()
    where = landed(local_run)
    report = build_report(local_run.run, local_run.progress, why.findings, now, where)
    document = run_json(local_run.run, local_run.progress, now, where) | {
        "tally": report.tally,
        "sections": {section.title: section.points for section in report.sections if section.points},
        "findings": [asdict(finding) for finding in why.findings],
        "next": [asdict(step) for step in why.steps],
    }
    return mask_all(document, secrets_of(local_run.folder, local_run.run))


def read_report(run: str) -> Report:
    report = report_of(open_run(run))
    return replace(report, sections=tuple(replace(section, curve=None) for section in report.sections))


def read_overview(runs: list[str]) -> OverviewTable:
    local_runs = [open_run(run_id) for run_id in runs]
    return overview_of(local_runs, [report_of(local_run) for local_run in local_runs])


def write_report(runs: list[str], format: str, as_list: bool) -> str:
    return render([open_run(run_id) for run_id in runs], format, as_list=as_list)
