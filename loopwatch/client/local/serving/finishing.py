"""Lands the work of runs, and removes runs."""

import time
from pathlib import Path

from loopwatch.base.text import count
from loopwatch.client.calls import finishing as calls
from loopwatch.client.errors import Refused
from loopwatch.client.local import removal
from loopwatch.client.local.board import find_run
from loopwatch.client.local.host import LocalHost, serves
from loopwatch.client.local.landing import land_run
from loopwatch.client.local.report import render
from loopwatch.client.local.states import open_run
from loopwatch.core.model.landing import Landed
from loopwatch.core.state.run import ENDED, Run
from loopwatch.views import landing
from loopwatch.views.narration import Line


@serves
def land(host: LocalHost, call: calls.LandRun) -> calls.LandingReport:
    handle = open_run(call.run)
    landed, handles = land_run(handle, call.branch, verified_part=call.verified_part, include=call.include)
    return calls.LandingReport(render(handles, "md", steps=False), _notes(handle.run, landed))


def _notes(run: Run, landed: Landed) -> list[Line]:
    made = f"Made the branch {landed.branch}, with {count(landed.commits, 'commit')}."
    notes: list[Line] = [[(made, "good"), " That changed none of your other branches, and no file."]]
    if not run.settings.worktree and not run.settings.gate.commit:
        advice = (
            "The same work is still in your folder. Push the branch, or `git stash -u` before you merge it."
        )
        notes.append([(advice, "dim")])
    for warning in landing.warnings(run, landed):
        notes.append([(warning, "warn")])
    return notes


@serves
def list_finished(host: LocalHost, call: calls.ListFinished) -> list[calls.FinishedRun]:
    if call.name:
        handles = [find_run(call.name)]
    else:
        latest = time.time() - call.older_than_seconds
        ended = removal.finished(None if call.everywhere else Path.cwd())
        handles = [handle for handle in ended if handle.run.updated_at <= latest]
    found = []
    for handle in handles:
        run, why = handle.run, removal.why_keep(handle, force=call.force)
        size = 0 if why else removal.disk_bytes(handle.folder)
        found.append(calls.FinishedRun(run.id, run.name, run.status, run.tree, why, size))
    return found


@serves
def remove_run(host: LocalHost, call: calls.RemoveRun) -> None:
    handle = open_run(call.run)
    if handle.run.status not in ENDED or handle.busy:
        raise Refused(f"Run {handle.run.id} is kept: it is {handle.run.status}.")
    removal.clean(handle)
