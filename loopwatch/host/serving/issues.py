"""Reads an issue of the repository that this process is in."""

from pathlib import Path

from loopwatch.client.calls import issues as calls
from loopwatch.core.model.landing import Issue
from loopwatch.host.local import LocalHost, serves
from loopwatch.landing import github


@serves
def read_issue(host: LocalHost, call: calls.ReadIssue) -> Issue:
    return github.read_issue(Path.cwd(), call.issue)
