"""Which items workers take, and what the merge queue does with their work. No process is started."""

import random

import pytest

from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import Question
from loopwatch.core.model.measurement import CheckResult, Measurement, Violation
from loopwatch.core.model.settings import Budget
from loopwatch.core.model.usage import AgentResult, Block, Progress, Usage
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules import budget, items, merge_queue, permissions, questions, steps
from loopwatch.core.rules.scheduling import Schedule
from loopwatch.plans.reading import read_plan
from loopwatch.views import worker_text
from tests.rules.runs import NOW, add_lap, grant, measurement, new_run, record


def boxes(*titles):
    return "".join(f"- [ ] {title}\n" for title in titles)


def planned(text, workers=4, name="PLAN.md", **more):
    return new_run(items=read_plan(text, name).items, plan=name, workers=workers, **more)


def rounds(text, name="PLAN.md"):
    return [[entry.item.id for entry in taken] for taken in Schedule(planned(text, name=name)).rounds(4)]


def hand_out(run):
    taken = []
    while step := merge_queue.next_assignment(run, NOW):
        tree = run.trees.latest
        record(run, events.ItemAssigned, step.worker, step.item, tree, tree, step.agent, ahead=step.ahead)
        taken.append(step.item)
    return taken


def end(run, item, *, changed=True, cut=None, **said):
    ended = events.LapEnded(NOW, 60, AgentResult(**said), 0, cut)
    record(run, events.AssignmentEnded, run.crew.at_work_on(item).number, f"left {item}", ended, changed)


def merge(run, outcome="in", question=None, **measured):
    """Takes the next lap through the gate, and out again if the rules say so."""
    step = merge_queue._next_to_merge(run, NOW)
    record(
        run, events.LapStarted, len(run.laps) + 1, run.trees.latest, item=step.item, assignment=step.number
    )
    lap, snapshot = run.last, f"tree {len(run.laps)}"
    found = measurement(snapshot, green=outcome != "failed", **measured)
    if outcome == "conflict":
        found = Measurement(snapshot, snapshot, checks=(CheckResult(merge_queue.MERGE_CHECK, "", False),))
    verdict = {"in": "verified", "conflict": "failed"}.get(outcome, outcome)
    credited = (lap.item,) if outcome == "in" else ()
    plan = events.PlanReading((*credited, *(name for name, entry in run.plan.items() if entry.credited)))
    record(run, events.LapGated, found, verdict, 1, snapshot, plan=plan, credited=credited, question=question)
    if returned := merge_queue.return_due(run, NOW):
        fold.apply(run, returned)
        record(run, events.TreeRestored, lap.before)
    return returned


def try_item(run, item, outcome="in", **more):
    end(run, item)
    return merge(run, outcome, **more)


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (boxes(*"abcde"), [[*"abcd"], ["e"]]),
        (f"## One\n{boxes('a', 'b')}## Two\n{boxes('c', 'd')}", [["a", "b"], ["c", "d"]]),
        # A heading over one item is its title, and no phase.
        (f"# Plan\n## A\n{boxes('a')}## B\n{boxes('b')}## C\n{boxes('c')}", [["a", "b", "c"]]),
        (
            f"# Plan\n## Set up\n{boxes('a')}## Build\n{boxes('b', 'c')}## Ship\n{boxes('d')}",
            [["a"], ["b", "c"], ["d"]],
        ),
        (f"## One\n{boxes('a', 'b (optional)')}## Two\n{boxes('c', 'd')}", [["a"], ["c", "d"]]),
        ("- [ ] a\n  - [ ] b\n  - [ ] c\n- [ ] d\n", [["b", "c", "d"], ["a"]]),
        (boxes("a", "[P] b", "[P] c", "d", "[P] e"), [["a"], ["[P] b", "[P] c"], ["d"], ["[P] e"]]),
        (
            f"## One\n{boxes('T1 a', 'T2 b', 'T3 c (depends on T2)')}"
            f"## Two\n{boxes('T4 d (depends on T1)', 'T5 e')}",
            [["T1 a", "T2 b"], ["T3 c (depends on T2)", "T4 d (depends on T1)"], ["T5 e"]],
        ),
        # An earlier phase that needs a later one does not wait for ever.
        (
            f"## One\n{boxes('T1 a (depends on T3)', 'T2 b')}## Two\n{boxes('T3 c', 'T4 d')}",
            [["T2 b"], ["T3 c", "T4 d"], ["T1 a (depends on T3)"]],
        ),
    ],
)
def test_items_overlap_as_far_as_the_plan_allows(plan, expected):
    assert rounds(plan) == expected


def test_stories_go_by_priority_and_dependencies():
    stories = """[{"id": "A", "title": "a", "passes": false, "priority": 1, "dependsOn": ["C"]},
        {"id": "B", "title": "b", "passes": false, "priority": 3},
        {"id": "C", "title": "c", "passes": false, "priority": 2}]"""
    assert rounds(stories, "prd.json") == [["C", "B"], ["A"]]


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        (boxes(*"abcd"), "4, each in a worktree"),
        (boxes("a", "b"), "only 2 items can overlap at first, because the plan has no more open items"),
        (
            f"## One\n{boxes('a', 'b')}## Two\n{boxes(*'cde')}",
            "the one before it. Later, up to 3 can overlap",
        ),
        (boxes("T1 a", "T2 b (depends on T1)"), "no two items can overlap at first, because the others wait"),
        (boxes("a", "[P] b", "[P] c"), "only items marked [P] overlap"),
    ],
)
def test_the_start_says_how_many_items_can_overlap_and_why_not_more(plan, said):
    [(_, text)] = worker_text.start_rows(planned(plan))
    assert said in text


def test_a_free_worker_takes_the_next_item_before_its_last_is_measured():
    run = planned(boxes(*"abc"), 2)
    assert hand_out(run) == ["a", "b"]
    end(run, "b")
    assert hand_out(run) == ["c"]
    assert worker_text.stages(run) == {"a": "at work", "b": "in the queue", "c": "at work"}


def test_work_does_not_pile_up_in_front_of_a_slow_gate():
    run = planned(boxes(*"abcdefgh"), 2)
    for _ in range(4):
        for item in hand_out(run):
            end(run, item)
    assert len(run.crew.queue) == 4


def test_an_item_that_fails_ahead_of_its_turn_waits_and_is_not_blamed():
    run = planned(boxes(*"ab"))
    hand_out(run)
    try_item(run, "b", "failed")
    assert (hand_out(run), run.plan["b"].failures, run.trees.checkpoint) == ([], 0, "0")

    try_item(run, "a")
    assert "Its work so far is in the files" in build_prompt(run, None, "b")
    assert hand_out(run) == ["b"]
    try_item(run, "b", "failed")
    assert run.plan["b"].failures == 1


def test_an_item_is_parked_after_three_tries_in_its_turn_and_the_last_is_measured_alone():
    run = planned(boxes(*"abc"), 2)
    for _ in range(2):
        hand_out(run)
        try_item(run, "a", "failed")
    hand_out(run)
    end(run, "a")
    assert merge_queue.next_step(run, NOW) == merge_queue.AwaitWorkers()

    end(run, "b")
    assert merge(run, "failed").parked and run.plan["a"].standing == "parked"
    assert hand_out(run) == ["c"]


def test_a_conflict_goes_back_at_once_and_a_second_waits_its_turn():
    run = planned(boxes(*"ab"))
    hand_out(run)
    try_item(run, "b", "conflict")
    assert hand_out(run) == ["b"]
    try_item(run, "b", "conflict")
    assert (hand_out(run), run.plan["b"].failures) == ([], 0)


def test_green_work_with_no_tick_goes_on_outside_the_runs_tree():
    run = planned(boxes(*"ab"))
    hand_out(run)
    returned = try_item(run, "b", "verified")
    assert returned.keeps_work and not returned.counts and hand_out(run) == ["b"]
    assert run.trees.checkpoint == "0" and not run.verified_laps


def test_an_item_that_is_never_finished_is_parked_with_its_work():
    run = planned(boxes(*"ab"), budget=Budget(stalled_laps=3))
    outcomes = []
    while "b" in hand_out(run):
        outcomes.append(try_item(run, "b", "verified"))
    assert len(outcomes) == 3 and outcomes[-1].parked and outcomes[-1].keeps_work


def test_a_violation_parks_its_item_only_once_its_own_agent_was_told():
    run = planned(boxes(*"ab"))
    found = (Violation("tampered", "test_a.py", "was modified"),)
    hand_out(run)
    assert not try_item(run, "b", "tampered", violations=found).parked
    assert not try_item(run, "a", "tampered", violations=found).parked
    assert "Undo this now" in build_prompt(run, None, "a")
    hand_out(run)
    assert try_item(run, "a", "tampered", violations=found).reason == "tampered"


def test_a_question_holds_only_its_item_and_keeps_its_work():
    run = planned(boxes(*"abc"), 2)
    hand_out(run)
    end(run, "a", changed=False)
    returned = merge(run, "empty", Question("q1", "Which?", (), "a"), changed=())
    assert (returned.reason, returned.keeps_work, hand_out(run)) == ("asked", True, ["c"])

    grant(run, commands.AnswerQuestion("q1", "That one"))
    end(run, "c")
    assert hand_out(run) == ["a"] and "The person answered: That one" in build_prompt(run, None, "a")


@pytest.mark.parametrize(("item", "is_put"), [("a", True), ("b", False)])
def test_nobody_is_asked_what_an_earlier_item_may_answer(item, is_put):
    run = planned(boxes(*"ab"))
    hand_out(run)
    end(run, item, last_message="<question>Which table?</question>")
    record(run, events.LapStarted, 1, "0", item=item, assignment=run.crew.queue[0])
    assert bool(questions.asked_by(run, run.last, measurement(), ())) == is_put


def test_a_limit_holds_every_worker_and_counts_once():
    run = planned(boxes(*"abcde"), 3)
    hand_out(run)
    for item in "abc":
        end(run, item, block=Block("rate_limit", "slow down"))
        assert hand_out(run) == []
        merge(run, "blocked")
        assert hand_out(run) == []
    assert (run.backoff.counts, run.spent.laps) == ({0: 1}, 0)
    assert isinstance(merge_queue.next_step(run, NOW).event, events.WaitStarted)


def test_a_ceiling_counts_what_all_workers_are_spending():
    run = planned(boxes(*"abc"), 3, budget=Budget(cost=1.0))
    hand_out(run)
    end(run, "a", usage=Usage(cost=0.4))
    live = [Progress(-number, NOW, usage=Usage(cost=0.3)) for number in (1, 2, 3)]
    whole = Progress(0, NOW, workers=tuple(live))
    assert budget.spent_so_far(run, whole).cost == pytest.approx(1.0)
    assert merge_queue.cut_for(run, run.crew.at_work[0], live[1], whole) == "cost"
    merge(run)
    assert (run.spent.cost, run.spent.laps, run.spent.partial) == (0.4, 1, False)


def test_no_more_laps_are_begun_than_the_budget_has():
    assert hand_out(planned(boxes(*"abcd"), budget=Budget(laps=2))) == ["a", "b"]


def test_a_pause_begins_once_every_worker_has_handed_in():
    run = planned(boxes(*"abc"), 2)
    hand_out(run)
    grant(run, commands.Pause())
    try_item(run, "a")
    assert merge_queue.next_step(run, NOW) == merge_queue.AwaitWorkers()
    try_item(run, "b")
    assert isinstance(merge_queue.next_step(run, NOW).event, events.PauseBegan)


def test_a_message_for_an_item_reaches_only_its_agent_and_keeps_it_open_until_then():
    run = planned(boxes(*"ab"))
    hand_out(run)
    grant(run, commands.Message("Use the index", item="a"))
    assert "Use the index" in build_prompt(run, None, "a")
    assert "Use the index" not in build_prompt(run, None, "b")
    end(run, "a", changed=False)
    assert not merge(run, "verified").counts
    assert not items.ticks_to_judge(run, run.last, events.PlanReading(("a",)), measurement(), "verified")
    hand_out(run)
    assert run.crew.assignments[-1].messages == ("Use the index",) and not run.pending.item_messages


def test_only_an_item_at_work_can_be_cut_or_stepped_into():
    run = planned(boxes(*"abc"), 2)
    hand_out(run)
    for command in (commands.CutLap(item="c"), commands.StepIn("shell", "c")):
        assert "No agent is at work" in permissions.refusal(run, command, NOW)
    grant(run, commands.CutLap(item="a"))
    assert [assignment.cut for assignment in run.crew.at_work] == [True, False]


def test_a_red_lap_in_the_runs_own_tree_is_rolled_back_before_any_item_starts_from_it():
    run = planned(boxes(*"ab"))
    add_lap(run, "failed")
    assert (merge_queue.next_step(run, NOW), hand_out(run)) == (steps.RollBack(), [])


def random_plan(chance):
    lines = []
    for number in range(1, chance.randint(2, 14)):
        if chance.random() < 0.25:
            lines.append(f"\n## Phase {number}\n")
        mark = "[P] " if chance.random() < 0.2 else ""
        needs = (
            f" (depends on T{chance.randint(1, number - 1)})" if number > 1 and chance.random() < 0.3 else ""
        )
        lines.append(f"- [ ] T{number} {mark}job{needs}")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(60))
def test_any_night_ends_with_each_item_in_once_or_set_aside_and_no_red_checkpoint(seed):
    chance = random.Random(seed)
    run = planned(random_plan(chance), chance.randint(2, 5), budget=Budget(idle_laps=3, stalled_laps=6))
    for _ in range(3000):
        step = merge_queue.next_step(run, NOW)
        if isinstance(step, merge_queue.Assign):
            assert not any(items.waits_for(run, run.plan[item]) for item in hand_out(run))
        elif isinstance(step, merge_queue.Merge):
            merge(run, chance.choice(["in", "in", "failed", "failed", "conflict", "verified"]))
        elif isinstance(step, merge_queue.AwaitWorkers):
            end(run, chance.choice(run.crew.at_work).item)  # It never waits with nobody at work.
        else:
            break
        under_way = [assignment.item for assignment in merge_queue.under_way(run)]
        assert len(set(under_way)) == len(under_way) and len(run.crew.working) <= run.settings.workers
        assert run.trees.checkpoint in ("0", *(lap.left for lap in run.laps if lap.credited))

    credited = [item for lap in run.laps for item in lap.credited]
    assert len(set(credited)) == len(credited) and not run.crew.is_busy
    assert items.next_item(run) is None
    assert isinstance(step, steps.Note) == bool(items.parked_items(run))
