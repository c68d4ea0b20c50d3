"""Diagnoses runs, and writes their reports."""

from dataclasses import replace

from loopwatch.client.calls import reports as calls
from loopwatch.client.local import why
from loopwatch.client.local.host import LocalHost, serves
from loopwatch.client.local.report import overview_of, render, report_of
from loopwatch.client.local.states import open_run
from loopwatch.views.overview import OverviewTable
from loopwatch.views.report import Report


@serves
def ask_why(host: LocalHost, call: calls.AskWhy) -> calls.Why:
    return why.ask_why(open_run(call.run))


@serves
def read_report(host: LocalHost, call: calls.ReadReport) -> Report:
    report = report_of(open_run(call.run))
    return replace(report, sections=tuple(replace(section, curve=None) for section in report.sections))


@serves
def read_overview(host: LocalHost, call: calls.ReadOverview) -> OverviewTable:
    local_runs = [open_run(run_id) for run_id in call.runs]
    return overview_of(local_runs, [report_of(local_run) for local_run in local_runs])


@serves
def write_report(host: LocalHost, call: calls.WriteReport) -> str:
    return render([open_run(run_id) for run_id in call.runs], call.format, as_list=call.as_list)
