"""A run as JSON. This is a public format: add fields, and never rename or remove one."""

from typing import Any

import msgspec

from loopwatch.core import explain
from loopwatch.core.model.events import RequestGranted
from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.usage import AgentResult, Progress
from loopwatch.core.rules import accounts, budget, exit_codes
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import ACTIVE, Lap, PlanItem, Run
from loopwatch.views import (
    comment_text,
    doubt_text,
    external_text,
    notice_text,
    question_text,
    reviewer_text,
    run_text,
    visit_text,
    work_text,
    worker_text,
)
from loopwatch.views.escalation import card_of
from loopwatch.views.lap_text import live_progress

Json = dict[str, Any]


def whole(record: object) -> Any:
    """Returns a record as plain data, with the defaults that the stored form leaves out."""
    if isinstance(record, msgspec.Struct):
        return {name: whole(getattr(record, name)) for name in record.__struct_fields__}
    return [whole(part) for part in record] if isinstance(record, tuple | list) else record


def run_json(run: Run, progress: Progress | None, now: float, landed: Whereabouts | None = None) -> Json:
    spent = budget.spent_so_far(run, progress, now)
    graph = run.created.graph
    at_rest = run.status not in (*ACTIVE, "queued")
    return {
        "id": run.id,
        "name": run.name,
        "host": run.host,
        "status": run.status,
        "reason": run.reason,
        "summary": run_text.gate_wait(run, progress) or run_text.headline(run, now),
        "exit_code": exit_codes.exit_code(run) if at_rest else None,
        "pid": run.pid if run.needs_supervisor else None,
        "tree": run.tree,
        "goal": run.settings.goal,
        "agent": run.settings.agent.label,
        "source": run.created.source,
        "loop": _external_loop_json(run),
        "sandbox": run.protection.level,
        "started_at": run.created.at,
        "updated_at": run.updated_at,
        "laps": [lap_json(run, lap, progress) for lap in run.laps if not lap.recheck],
        "rechecks": [lap_json(run, lap, None) for lap in run.laps if lap.recheck],
        "false_claims": run.false_claims,
        "blocked": _blocked_json(run),
        "spent": _spent_json(spent),
        "budget": whole(run.budget) | {"cost": budget.cost_ceiling(run, spent)},
        "escalation": _escalation_json(run, now),
        "doubts": doubt_text.as_json(run),
        **question_text.as_json(run),
        "heads_up": whole(accounts.heads_ups(run)),
        "draft": work_text.draft_text(run) or None,
        "reviews": reviewer_text.as_json(run),
        "visits": visit_text.as_json(run),
        "confirmed_by": list(run.confirmed_by),
        "archived": run.archived,
        "landed": whole(landed),
        "unreviewed": whole(run.review.unreviewed),
        "messages": list(run.pending.messages),
        "comments": comment_text.as_json(run),
        "plan": _plan_json(run),
        "workers": worker_text.as_json(run, progress),
        "plan_finishes_at": worker_text.plan_finish(run),
        "plan_error": explain.unreadable(run.last) or None,
        "graph": graph and {"id": graph.id, "runs": graph.runs, "after": list(run.settings.after)},
        "warnings": list(run.created.warnings),
        **notice_text.as_json(run),
        "answers": [_answer_json(answer) for answer in run.answers],
    }


def _external_loop_json(run: Run) -> Json | None:
    external = run.external
    loop = external.loop
    if loop is None:
        return None
    return {
        "runner": loop.runner,
        "pid": loop.process.pid if loop.process else None,
        "log": loop.log,
        "hold": external.hold,
        "held": external.held,
        "ended": external.loop_end is not None,
        "successor": external.successor,
        "cannot_measure": external_text.blind_spots_in_full(run),
    }


def _blocked_json(run: Run) -> Json | None:
    backoff = run.blocked_by
    if backoff is None:
        return None
    until = backoff.until and round(backoff.until)
    return {"cause": backoff.block.cause, "until": until, "message": backoff.block.message}


def _spent_json(spent: Spent) -> Json:
    return {
        "laps": spent.laps,
        "seconds": round(spent.seconds, 3),
        "cost": None if spent.cost is None else round(spent.cost, 9),
        "tokens": spent.tokens,
        "estimated": spent.estimated,
        "notional": spent.notional and not spent.billed,
        "billed": None if spent.cost is None else round(spent.billed, 9),
        "partial": spent.partial and spent.cost is not None,
        "allowance": spent.allowance,
    }


def _plan_json(run: Run) -> list[Json] | None:
    if not run.settings.plan:
        return None
    stages = worker_text.stages(run)
    told: dict[str | None, list[str]] = {}
    for account in work_text.kept_accounts(run):
        told.setdefault(account.item, []).append(account.text)
    return [_item_json(entry, stages, told.get(entry.item.id, [])) for entry in run.items]


def _answer_json(answer: RequestGranted) -> Json:
    command = answer.request.command
    return {
        "command": run_text.command_name(command),
        "who": answer.request.who,
        "at": answer.at,
        "weaker": list(getattr(command, "weaker", ())),
    }


def _escalation_json(run: Run, now: float) -> Json | None:
    if run.escalation is None:
        return None
    card: Json = msgspec.to_builtins(card_of(run, now))
    return card | {"snapshot": run.escalation.snapshot, "violations": whole(run.open_violations)}


def lap_json(run: Run, lap: Lap, progress: Progress | None) -> Json:
    live = live_progress(lap, progress)
    usage = live.usage if live else lap.usage
    result = lap.result or AgentResult()
    oracle = lap.oracle
    return {
        "number": lap.number,
        "attempt": lap.attempt,
        "claimed": lap.claimed,
        "verdict": lap.verdict,
        "finding": explain.finding(lap) if lap.measurement else None,
        "advisory": lap.advisory,
        "agent": None if lap.recheck else run.agent_label(lap),
        "item": lap.item,
        "worker": run.crew.numbered(lap.assignment).worker if lap.assignment else None,
        "started_at": run.agent_started_at(lap),
        "seconds": _seconds(lap, live),
        "cost": usage.cost,
        "tokens": usage.tokens.total if usage.tokens else None,
        "exit_code": lap.exit_code,
        "cut": lap.cut,
        "blocked": whole(lap.block),
        "denied_tools": list(result.denied_tools),
        "denied_writes": [write.path for write in result.denied_writes],
        "messages": list(lap.messages),
        "changed": [change.path for change in lap.work] if lap.measurement else None,
        "checks": [check_json(check) for check in lap.checks],
        "violations": whole(lap.violations),
        "earned": whole(lap.earned),
        "new_tests": whole(lap.confirmation.new_tests) if lap.confirmation else None,
        "oracle": oracle and {"passed": oracle.passed, "detail": oracle.detail},
        "undone": lap.undone,
    }


def _seconds(lap: Lap, live: Progress | None) -> float | None:
    if lap.result:
        return round(lap.seconds, 3)
    return round(live.seconds, 3) if live else None


def check_json(check: CheckResult) -> Json:
    return {
        "name": check.name,
        "command": check.command,
        "green": check.green,
        "exit_code": check.exit_code,
        "timed_out": check.timed_out,
        "seconds": round(check.seconds, 3),
        "tests": whole(check.tests),
    }


def _item_json(entry: PlanItem, stages: dict[str, worker_text.ItemStage], told: list[str]) -> Json:
    return {
        "id": entry.item.id,
        "title": entry.item.title,
        "status": entry.standing,
        "stage": stages.get(entry.item.id),
        "added": entry.added_in is not None or entry.from_person,
        "removed": entry.removed,
        "parked": entry.parked,
        "parked_as": entry.parked_as if entry.parked else None,
        "no_change": entry.no_change,
        "evidence": whole(entry.evidence),
        "optional": entry.item.optional,
        "parent": entry.item.parent,
        "account": "\n\n".join(told).strip() or None,
        "heading": entry.item.heading or None,
    }
