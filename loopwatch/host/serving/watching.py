"""Reports what has changed among this machine's runs."""

from loopwatch.client.calls import watching as calls
from loopwatch.host.changes import ChangeTracker
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.states import OpenRuns


@serves
def read_changes(host: LocalHost, call: calls.ReadChanges) -> calls.Changes:
    return host.kept(ChangeTracker).changes(call, host.kept(OpenRuns))
