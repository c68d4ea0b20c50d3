"""Checks that a visit can begin, and gives the command that carries it out."""

import sys
from pathlib import Path

import loopwatch
from loopwatch.client.calls import visits as calls
from loopwatch.host import visit
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.states import open_run


@serves
def prepare_visit(host: LocalHost, call: calls.PrepareVisit) -> list[str]:
    local_run = open_run(call.run)
    visit.check(local_run, call.kind)
    # It never starts in the work tree, whose modules could stand in for ours.
    package_parent = str(Path(loopwatch.__file__).parents[1])
    from_there = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', package_parent]
    arguments = [str(local_run.folder.path), call.kind, "cut" if call.cut else "wait", host.who or ""]
    return [*from_there, sys.executable, "-m", visit.__name__, *arguments]
