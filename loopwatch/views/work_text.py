"""What the morning shows of the work: the heads-ups, a line an item, and the agent's accounts.

The report, the card, `status` and the pull request all take these from here.
"""

from msgspec import Struct

from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.rules import accounts, drafting, items, questions
from loopwatch.core.rules.accounts import Account
from loopwatch.core.state.run import ENDED, Lap, PlanItem, Run
from loopwatch.views import run_text

HEADS_UP = "Heads-up, in the agent's words"
ACCOUNTS = "The agent's account"


class ItemLine(Struct, frozen=True):
    title: str
    lap: int | None  # The one that finished it.
    standing: str
    notes: str  # As in "added, removed".
    evidence: str


class Quotation(Struct, frozen=True):
    """Holds an account as it is shown: what it is about, and then the agent's own lines."""

    about: str
    text: str


def lead(run: Run, now: float) -> str:
    """Says where the run stands, above a list of what is in question, which it does not repeat."""
    headline = run_text.headline(run, now)
    waiting = questions.open_questions(run)
    if run.escalation is None or drafting.waits(run):
        return headline
    if items.is_held_by_items(run) and (parked := items.parked_items(run)):
        verb = "needs" if len(parked) == 1 else "need"
        return f"{count(len(parked), 'item')} of the plan {verb} you. Nothing else can go on meanwhile."
    if run.reason == "asked" and waiting:
        return "The agent cannot go on without your answer."
    if run.open_violations and headline == explain.violation_stands(run):
        return f"{headline.partition(':')[0]}."
    if waiting:
        return headline.replace(f': "{questions.in_one_line(waiting[0].question)}".', ".")
    return headline


def heads_up_lines(run: Run) -> tuple[str, ...]:
    return tuple(
        f"{heads_up.text} ({about(run, heads_up.item, heads_up.lap)})" for heads_up in accounts.heads_ups(run)
    )


def about(run: Run, item: str | None, lap: int) -> str:
    if item in run.plan:
        return f"lap {lap}, {one_line(run.plan[item].item.label, 60)}"
    return f"lap {lap}"


def draft_text(run: Run) -> str:
    """Returns the drafted plan, for as long as it waits to be read."""
    return run.draft.reading.text.strip() if run.draft.reading and drafting.waits(run) else ""


def backlog_lines(run: Run) -> tuple[str, ...]:
    """Lists what a person has done to the plan, and the run has not taken up."""
    if run.status in ENDED:
        return ()
    lines = [
        f"The task “{one_line(task, 80)}” joins the plan before the next lap." for task in run.backlog.tasks
    ]
    held = run.backlog.held
    if names := list(dict.fromkeys([*held.removed, *held.ticked, *held.done])):
        lines.append(
            f"You removed, ticked or set a done command for {listed(names, 5)} in {run.settings.plan}. "
            "That counts only after `loopwatch reload`."
        )
    return tuple(lines)


def item_lines(run: Run) -> list[ItemLine]:
    return [_item_line(run, entry) for entry in run.items if entry.standing != "prior"]


def _item_line(run: Run, entry: PlanItem) -> ItemLine:
    notes = []
    if entry.added_in and entry.added_in.verdict != "planned":
        notes.append("added by the agent")
    if entry.from_person:
        notes.append("added by you")
    if entry.removed:
        notes.append("removed")
    lap = entry.credited_in if entry.closed and entry.credited else None
    return ItemLine(
        title=one_line(entry.item.label, 120),
        lap=lap.number if lap else None,
        standing=entry.standing,
        notes=", ".join(notes),
        evidence=_evidence(entry) if lap else "",
    )


def _evidence(entry: PlanItem) -> str:
    lap = entry.credited_in
    assert lap and lap.measurement
    if entry.no_change:
        return "no change"
    if entry.evidence and entry.evidence.kind == "tests":
        fail = "fails" if entry.evidence.count == 1 else "fail"
        return f"{count(entry.evidence.count, 'test')} {fail} without it"
    own_check = lap.item_checks.get(entry.item.id)
    if own_check:
        return f"`{own_check.command}`: {explain.check_result(own_check)}"
    return "only green checks" if lap.checks else "no check was run"


def kept_accounts(run: Run) -> list[Account]:
    return accounts.of_laps(run, (lap for lap in run.laps if is_kept(run, lap)))


def is_kept(run: Run, lap: Lap) -> bool:
    """Tells whether a lap's account stands: its work is in the tree, its tick counted, or it summed up."""
    if lap.measurement is None or lap.undone or accounts.item_of(lap) in run.review.dropped:
        return False
    return bool(lap.measurement.work or lap.credited) or (lap.claimed and not lap.false_claim)


def quotations(run: Run) -> tuple[Quotation, ...]:
    found = [account for account in kept_accounts(run) if account.text]
    return tuple(Quotation(about(run, account.item, account.lap), account.text) for account in found)
