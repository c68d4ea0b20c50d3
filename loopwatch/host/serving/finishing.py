"""Lands the work of runs, and removes runs."""

import time
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import mask, mask_all
from loopwatch.base.text import count, listed
from loopwatch.client.calls import finishing as calls
from loopwatch.client.errors import Refused
from loopwatch.core.model.landing import Merged
from loopwatch.core.state.run import ENDED
from loopwatch.host import removal
from loopwatch.host.land import (
    BuiltWork,
    branch_name,
    build_work,
    make_branch,
    merge,
    open_pull_request,
    repository_of,
)
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.morning import report_of
from loopwatch.host.run_index import find_run
from loopwatch.host.states import open_run
from loopwatch.landing.branches import current_branch
from loopwatch.landing.github import push_target
from loopwatch.views import landing, pull_request
from loopwatch.views.narration import Line


@serves
def read_landing_options(host: LocalHost, call: calls.ReadLandingOptions) -> calls.LandingOptions:
    local_run = open_run(call.run)
    repository = repository_of(local_run)
    names = (branch_name(local_run.run), current_branch(repository.top))
    try:
        return calls.LandingOptions(*names, push_target(repository, local_run.run.trees.head))
    except BadInput as error:
        return calls.LandingOptions(*names, None, str(error))


@serves
def land(host: LocalHost, call: calls.LandRun) -> calls.LandingReport:
    local_run = open_run(call.run)
    built = build_work(local_run, call.branch, verified_part=call.verified_part, include=call.include)
    title, text = _pull_request(built)
    notes: list[Line]
    if call.to == "merged":
        notes = _merge_notes(merge(local_run, built))
    elif call.to == "pull_request":
        address = open_pull_request(local_run, built, title, text)
        notes = [[(f"Pushed {built.landed.branch}. Its pull request is open: {address}", "good")]]
    else:
        make_branch(local_run, built)
        made = f"Made the branch {built.landed.branch}, with {count(built.landed.commits, 'commit')}."
        notes = [[(made, "good"), " That changed none of your other branches, and no file."]]
    for warning in landing.warnings(local_run.run, built.landed):
        notes.append([(warning, "warn")])
    return calls.LandingReport(title, text, notes)


def _pull_request(built: BuiltWork) -> tuple[str, str]:
    """Gives its title and its text."""
    repository, secrets, now = built.repository, built.work.secrets, time.time()
    trees = (repository.tree_of(built.work.base), repository.tree_of(built.landed.commit))
    files = [
        pull_request.ChangedFile(each.path, each.added, each.removed)
        for each in repository.objects.differences(*trees, count_lines=True)
    ]
    descriptions = [mask_all(pull_request.describe(each.run, now), secrets) for each in built.runs]
    text = pull_request.body(descriptions, files, [report_of(each) for each in built.runs])
    return pull_request.title(descriptions), mask(text, secrets)


def _merge_notes(merged: Merged) -> list[Line]:
    notes: list[Line] = [[(landing.merged_sentence(merged), "good")]]
    if merged.still_edited:
        names = listed(merged.still_edited, 20)
        notes.append([(f"Your own edits to these are still there, uncommitted: {names}.", "dim")])
    return notes


@serves
def list_finished(host: LocalHost, call: calls.ListFinished) -> list[calls.FinishedRun]:
    if call.name:
        local_runs = [find_run(call.name)]
    else:
        latest = time.time() - call.older_than_seconds
        ended = removal.finished(None if call.everywhere else Path.cwd())
        local_runs = [local_run for local_run in ended if local_run.run.updated_at <= latest]
    found = []
    for local_run in local_runs:
        run, why = local_run.run, removal.why_keep(local_run, force=call.force)
        size = 0 if why else removal.disk_bytes(local_run.folder)
        found.append(calls.FinishedRun(run.id, run.name, run.status, run.tree, why, size))
    return found


@serves
def remove_run(host: LocalHost, call: calls.RemoveRun) -> None:
    local_run = open_run(call.run)
    if local_run.run.status not in ENDED or local_run.busy:
        raise Refused(f"Run {local_run.run.id} is kept: it is {local_run.run.status}.")
    removal.clean(local_run)
