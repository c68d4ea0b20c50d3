"""The morning report of one run or several."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import mask_all
from loopwatch.base.suggest import did_you_mean
from loopwatch.client.local.handle import LocalRun
from loopwatch.client.local.why import ask_why
from loopwatch.store.run_secrets import secrets_of
from loopwatch.views import report_html, report_markdown
from loopwatch.views.report import Report, build_report
from loopwatch.views.status import Json, run_json

FORMATS = ("md", "html", "json")


def render(
    handles: Sequence[LocalRun], format: str = "md", *, as_list: bool = False, steps: bool = True
) -> str:
    """The JSON is one run's object, or an array where there are several or `as_list` asks for one.

    A pull request has no use for `steps`, the commands to type next.
    """
    if format not in FORMATS:
        raise BadInput(
            f'--format: "{format}" is not one of {", ".join(FORMATS)}.{did_you_mean(format, FORMATS)}'
        )
    if format == "json":
        documents = [_document(handle) for handle in handles]
        return json.dumps(documents if as_list or len(documents) != 1 else documents[0], indent=2) + "\n"
    reports = [report_of(handle) for handle in handles]
    if not steps:
        reports = [
            replace(each, sections=tuple(part for part in each.sections if not part.steps))
            for each in reports
        ]
    return report_html.page(reports, time.time()) if format == "html" else report_markdown.markdown(reports)


def report_of(handle: LocalRun) -> Report:
    report = build_report(handle.run, handle.progress, ask_why(handle).findings, time.time())
    return mask_all(report, secrets_of(handle.folder, handle.run))


def _document(handle: LocalRun) -> Json:
    why, now = ask_why(handle), time.time()
    report = build_report(handle.run, handle.progress, why.findings, now)
    document = run_json(handle.run, handle.progress, now) | {
        "tally": report.tally,
        "sections": {section.title: section.points for section in report.sections if section.points},
        "findings": [asdict(each) for each in why.findings],
        "next": [asdict(each) for each in why.steps],
    }
    return mask_all(document, secrets_of(handle.folder, handle.run))
