"""What `loopwatch doctor` found."""

from typing import Literal

from loopwatch.base.text import count
from loopwatch.core.model.record import Record

# warning: loops will run, with less than they could have. problem: they will not, or will lose something.
Health = Literal["ok", "warning", "problem"]


class HealthCheck(Record, frozen=True):
    name: str
    status: Health
    detail: str
    fix: str | None = None


def has_problem(checks: list[HealthCheck]) -> bool:
    return any(check.status == "problem" for check in checks)


def conclusion(checks: list[HealthCheck]) -> str:
    problems = sum(check.status == "problem" for check in checks)
    warnings = sum(check.status == "warning" for check in checks)
    if problems:
        return f"{count(problems, 'problem')} to mend before you leave a loop running."
    if warnings:
        return f"Loops will run here, with {count(warnings, 'warning')}."
    return "This machine is ready."
