"""Builds the branch that a run's work is reviewed on."""

import re
from pathlib import Path

from loopwatch.base.text import listed
from loopwatch.client.local.handle import Handle, Refused, refuse_inside_lap
from loopwatch.core.model import graph
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.store.branches import Landed, Step, build_branch
from loopwatch.store.folder import write_private
from loopwatch.views import landing


def land_run(handle: Handle, branch: str | None, *, verified_part: bool) -> tuple[Landed, list[Handle]]:
    """Also gives the runs whose work is on the branch: this one, and those that it came after."""
    refuse_inside_lap(handle.folder.home)
    run = handle.run
    if run.status not in ACCEPTED and not verified_part:
        raise Refused(
            f"Only a done or approved run is landed, and this one is {run.reason or run.status}. "
            "--verified takes its verified laps."
        )
    if not _steps(run):
        raise Refused("No lap of this run was verified, so there is nothing to land.")
    members = {member.run.name: member for member in handle.graph_members()}
    line = [handle]  # Back to the first loop, through the first of each `after`.
    while line[0].run.settings.after:
        if (needed := line[0].run.settings.after[0]) not in members:
            raise Refused(f"The run of {needed} has been cleaned away. The work is still in {run.tree}.")
        line.insert(0, members[needed])
    steps = [step for member in line for step in _steps(member.run)]
    for member in line[:-1]:
        for step in (Step(member.run.trees.first, ""), *_steps(member.run)):
            handle.snapshots.adopt(member.snapshots, step.snapshot)
    first, origin = line[0].run, Path(run.created.origin.folder)
    name = branch or "loopwatch/" + re.sub(r"\s+|\.{2,}|\.(lock)?$", "-", run.name)
    notes = [
        each
        for member in members.values()
        for each in (member.run.settings.state, member.run.settings.log)
        if each
    ]
    landed = build_branch(origin, handle.snapshots, name, first.trees.head, first.trees.first, steps, notes)
    links = run.created.graph
    included = graph.with_upstream(links.after, run.name) if links else {run.name}
    on_branch = [member for name, member in members.items() if name in included]
    for member in on_branch:
        if theirs := _steps(member.run):
            write_private(member.folder.landed, theirs[-1].snapshot.encode())
    return landed, on_branch


def _steps(run: Run) -> list[Step]:
    steps = [
        Step(laps[-1].after, landing.commit_message(run, laps), laps[-1].head)
        for laps in landing.commits_of(run)
        if laps[-1].after
    ]
    if run.status in ACCEPTED and run.trees.final and not (steps and steps[-1].snapshot == run.trees.final):
        steps.append(Step(run.trees.final, landing.closing_message(run), run.laps[-1].head))
    if steps and (joined := run.settings.after[1:]):
        steps.insert(0, Step(run.trees.first, f"Merge the work of {listed(joined)}\n"))
    return steps
