"""A lap in a few labelled lines: what was said beside what was found, and what it took."""

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.core import explain
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.state.run import Lap, Run
from loopwatch.views import lap_text, spend


def last_words(run: Run, lap: Lap, width: int) -> str:
    """Returns the claim, if any, and the end of the agent's last message."""
    promises = [agent.promise for agent in run.settings.agents]
    lines = (lap.result.last_message if lap.result else "").split("\n")
    words = one_line(" ".join(line for line in lines if line.strip("*` ") not in promises)[-4000:], 4000)
    if len(words) > width:
        words = "…" + words[-width:].split(" ", 1)[-1]
    claim = "done" if lap.claimed else ""
    return ": ".join(filter(None, [claim, words and f"“{words}”"])) or lap_text.said(lap).strip("-")


def facts(
    run: Run, lap: Lap, progress: Progress | None, now: float, width: int = 100
) -> list[tuple[str, str]]:
    live = progress if lap.result is None and progress and progress.attempt == lap.attempt else None
    usage, seconds = (live.usage, live.seconds) if live else (lap.usage, lap.seconds)
    took = []
    if not lap.recheck:
        took.append(f"{run.agent_label(lap)} {units.duration(seconds)}")
    if lap.cut:
        took.append(explain.CUTS[lap.cut])
    elif lap.exit_code:
        took.append(f"exit {lap.exit_code}")
    if lap.measurement:
        took.append(f"gate {units.duration(lap.gate_seconds)}")
    took.append(f"from {units.clock(lap.started_at, now)}")
    undone = "; its changes were undone" if lap.undone else ""
    rows = [
        ("Item", lap.item or ""),
        ("Was told", " / ".join(lap.messages)),
        ("Agent said", last_words(run, lap, width)),
        ("Gate found", explain.finding(lap) + undone if lap.measurement else ""),
        ("Time", ", ".join(filter(None, took))),
        ("Spend", "" if lap.recheck else _spend(usage)),
    ]
    return [row for row in rows if row[1]]


def _spend(usage: Usage) -> str:
    tokens = usage.tokens
    if tokens is None:
        return "unknown: the agent reported no usage" if usage.cost is None else spend.lap_cost(usage)
    kinds = {
        "in": tokens.input,
        "cache read": tokens.cache_read,
        "cache write": tokens.cache_write,
        "out": tokens.output,
    }
    split = ", ".join(f"{units.quantity(number)} {kind}" for kind, number in kinds.items() if number)
    return ", ".join(
        [spend.lap_cost(usage), f"{units.quantity(tokens.total)} tokens ({split})", *usage.models]
    )
