"""`loopwatch doctor`."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from loopwatch.base.errors import BadInput
from loopwatch.cli.common import AsJson, Mode, host
from loopwatch.cli.output import say, say_json
from loopwatch.views.doctor_findings import HealthCheck, conclusion, has_problem

_MARKS = {"ok": ("✓", "good"), "warning": ("!", "warn"), "problem": ("✗", "bad")}


def doctor(
    notify: Annotated[bool, typer.Option("--notify", help="Also send a test alert.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check this machine and its hosts, and say how to mend each miss. Exits 1 if there is a problem."""

    examined = host()
    checks = examined.examine(notify) + examined.examine_phone(notify)
    if Mode.host is None:
        checks += _other_hosts()
    if as_json:
        say_json({"ok": not has_problem(checks), "checks": [asdict(check) for check in checks]})
    else:
        _show(checks)
    raise typer.Exit(1 if has_problem(checks) else 0)


def _other_hosts() -> list[HealthCheck]:
    from loopwatch.client.connect import open_other_hosts
    from loopwatch.client.ssh.host_checks import check_hosts

    try:
        hosts = open_other_hosts(read_only=True)
    except BadInput:
        return [HealthCheck("hosts", "warning", "None was checked.", "Mend config.toml first.")]
    return check_hosts(hosts)


def _show(checks: list[HealthCheck]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        say(_MARKS[check.status], (f" {check.name:<{width}}  ", "bold"), check.detail)
        if check.fix:
            say(" " * (width + 4), (f"To mend it: {check.fix}", "calm"))
    say()
    say(conclusion(checks))
