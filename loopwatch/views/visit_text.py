"""What is said as a person steps into a run's tree and out again, and what their chats cost."""

from typing import Any

from loopwatch.base import units
from loopwatch.base.text import count
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import VisitKind
from loopwatch.core.model.usage import Usage
from loopwatch.core.rules import permissions, stepping_in
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.dialogue import Visit
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import ACCEPTED, ENDED, UNDER_WAY, Run


def waiting_for_lap(run: Run) -> str:
    if run.crew.working:
        whose = "its lap has" if run.conversation.visits[-1].item else "every worker's lap has"
        return f"You get the tree once {whose} ended. Ctrl+C gives up, and the loop goes on."
    return (
        f"Lap {run.laps[-1].number} is running. You get the tree once it has been measured. "
        "Ctrl+C gives up, and the loop goes on."
    )


def welcome(run: Run, kind: VisitKind) -> str:
    lap = stepping_in.lap_to_chat_with(run)
    if kind == "chat" and lap:
        lines = [f"This is the agent's session from lap {lap.number} of {run.name}, in {run.tree}."]
    else:
        lines = [f"This is a shell in the tree of {run.name}: {run.tree}. Type exit to leave."]
    if run.status not in ENDED:
        lines.append("No lap starts until you leave. What changes here counts as yours, not the agent's.")
    if run.protection.level != "none":
        lines.append("The run's sandbox does not apply here.")
    return "\n".join(lines)


def welcome_to_a_worker(run: Run, assignment: Assignment, tree: str) -> str:
    lines = [
        f"This is a shell in the worktree of worker {assignment.worker}: {tree}. Type exit to leave.",
        f'The others go on. What you change joins the work on "{assignment.item}", and is gated with it.',
    ]
    if run.protection.level != "none":
        lines.append("The run's sandbox does not apply here.")
    return "\n".join(lines)


def offers_recheck(run: Run, visit: Visit) -> bool:
    return visit.changed != 0 and permissions.why_closed(run, commands.Recheck()) is None


def farewell(run: Run, visit: Visit) -> str:
    sentences = []
    if visit.changed is not None:
        sentences.append(
            f"You changed {count(visit.changed, 'file')}." if visit.changed else "No file changed."
        )
    if visit.kind == "chat":
        sentences.append(f"The chat's spend: {_spend([visit.usage])}.")
    if run.status in UNDER_WAY:
        sentences.append("The loop goes on.")
    elif run.status == "paused":
        sentences.append("The loop is still paused.")
    elif visit.changed and run.status in ACCEPTED and run.updated_at == visit.ended_at:
        sentences.append(f"The run was {run.status} before that, so those changes have not been measured.")
    return " ".join(sentences) or f"{run.name} is {run.status}."


def chat_spend(run: Run) -> str:
    """Says what chats cost, as in "2 chats: $0.40, 31k tokens". It is empty where there was none."""
    chats = [visit for visit in run.conversation.visits if visit.kind == "chat" and not visit.is_open]
    return f"{count(len(chats), 'chat')}: {_spend([chat.usage for chat in chats])}" if chats else ""


def _spend(usages: list[Usage]) -> str:
    spent = Spent()
    for usage in usages:
        spent = spent.plus(usage, 0.0, laps=1)
    if spent.tokens is None:
        return "unknown"
    tokens = f"{units.quantity(spent.tokens)} tokens"
    if spent.cost is None:
        return f"{tokens}, cost unknown"
    cost = f"~{units.money(spent.cost)}" if spent.estimated else units.money(spent.cost)
    return f"at least {cost}, {tokens}" if spent.partial else f"{cost}, {tokens}"


def chat_spend_lines(run: Run) -> tuple[str, ...]:
    spend = chat_spend(run)
    return (f"Outside the budget, {spend}.",) if spend else ()


def as_json(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "kind": visit.kind,
            "who": visit.who,
            "started_at": visit.started_at,
            "ended_at": visit.ended_at,
            "changed_files": visit.changed,
            "cost": visit.usage.cost,
            "tokens": visit.usage.tokens.total if visit.usage.tokens else None,
        }
        for visit in run.conversation.visits
    ]
