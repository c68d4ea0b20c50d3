"""When a person last had the screen open, and what has happened since."""

import contextlib
import time
from collections.abc import Sequence

from loopwatch.client.run_client import RunClient
from loopwatch.store.folder import home, make_private, write_private


def last_seen() -> float:
    """Returns when the screen was last open, or 0 if it never was."""
    try:
        return float((home() / "seen").read_text())
    except (OSError, ValueError):
        return 0.0


def mark_seen() -> None:
    with contextlib.suppress(OSError):  # At worst, old news is shown again.
        write_private(make_private(home()) / "seen", str(time.time()).encode())


def with_news(clients: Sequence[RunClient], since: float) -> list[RunClient]:
    """Returns the runs in which a lap ended, or that halted. What a person did is no news."""
    found = []
    for client in clients:
        run = client.run
        moments = [lap.ended_at + lap.gate_seconds for lap in run.laps[-2:] if lap.ended_at and lap.verdict]
        moments += [run.escalation.at] if run.escalation else []
        if run.status == "interrupted":
            moments.append(client.progress.at if client.progress else run.updated_at)
        if not run.archived and max(moments, default=0.0) > since:
            found.append(client)
    return found
