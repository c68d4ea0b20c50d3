"""Diagnoses runs, and writes their reports."""

from dataclasses import replace

from loopwatch.client.calls import reports as calls
from loopwatch.host import diagnosing
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.morning import overview_of, render, report_of
from loopwatch.host.states import open_run
from loopwatch.views.report import Report
from loopwatch.views.run_lists import OverviewTable


@serves
def ask_why(host: LocalHost, call: calls.AskWhy) -> calls.Why:
    return diagnosing.ask_why(open_run(call.run))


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
