"""Reports what has changed among this machine's runs."""

from loopwatch.client.calls import watching as calls
from loopwatch.client.local.changes import ChangeTracker
from loopwatch.client.local.host import LocalHost, serves
from loopwatch.client.local.states import OpenRuns


@serves
def read_changes(host: LocalHost, call: calls.ReadChanges) -> calls.Changes:
    return host.kept(ChangeTracker).changes(call, host.kept(OpenRuns))
