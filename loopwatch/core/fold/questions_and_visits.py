"""The part of `fold` that questions, their answers, standing messages and visits change."""

from loopwatch.core.fold import plan_items, transitions
from loopwatch.core.fold.transitions import move, send_back_to_work
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import Question
from loopwatch.core.rules import budget, comments, doubts, questions, stepping_in
from loopwatch.core.state.dialogue import AskedQuestion, StandingMessage, Visit
from loopwatch.core.state.run import Lap, Run


def question_asked(run: Run, lap: Lap, question: Question) -> None:
    if earlier := questions.named(run, question.id):
        earlier.question = question
        earlier.attempt = lap.attempt
    else:
        run.conversation.questions.append(AskedQuestion(question, lap.attempt, lap.number))


def question_answered(run: Run, command: commands.AnswerQuestion, now: float) -> None:
    asked = questions.named(run, command.id)
    assert asked
    sets_going = questions.sets_going(run, asked)
    if asked.question.item in run.plan and questions.holds_work(run, asked):
        plan_items.free_item(run.plan[asked.question.item])
    _settle(run, asked, command.text)
    if not sets_going:
        return
    if command.text is None and run.reason in ("unconfirmed", "oracle"):
        # The work stands as it is, so no lap is needed. Once nothing is left to settle, the stop is tried.
        unsettled = questions.open_questions(run) or doubts.unsettled(run) or comments.untouched(run)
        if run.reason == "unconfirmed" and not unsettled:
            move(run, transitions.RECHECK)
        return
    run.budget = budget.extended(run, commands.More(), now, retrying=True)
    send_back_to_work(run, transitions.GO_ON)


def take_as_answer(run: Run, message: str | None, item: str | None = None) -> bool:
    """Words that send an agent back to work answer the one question that held it, and so they are kept."""
    if message is None or not message.strip():
        return False
    held = [asked for asked in questions.open_questions(run) if questions.holds_work(run, asked)]
    if item is not None:
        held = [asked for asked in held if asked.question.item == item]
    if len(held) != 1:
        return False
    _settle(run, held[0], message)
    return True


def leave_all_to_agent(run: Run) -> None:
    for asked in questions.open_questions(run):
        _settle(run, asked, None)


def _settle(run: Run, asked: AskedQuestion, answer: str | None) -> None:
    asked.answer = answer.strip() if answer else None
    asked.left_to_agent = answer is None
    asked.removed = False
    asked.answered_after = len(run.laps)


def stepped_in(run: Run, command: commands.StepIn, who: str, now: float) -> None:
    if lost := stepping_in.open_visit(run):
        lost.ended_at = now  # Its lock was free, or this one could not have begun.
    visit = Visit(command.kind, who, started_at=now)
    run.conversation.visits.append(visit)
    if assignment := run.crew.at_work_on(command.item or ""):
        assignment.visited = True
        visit.item = assignment.item


def stepped_out(run: Run, command: commands.StepOut, now: float) -> None:
    if visit := stepping_in.open_visit(run):
        visit.ended_at = now
        visit.changed = command.changed
        visit.usage = command.usage
    if stepping_in.is_held(run):
        move(run, transitions.END_VISIT)
        run.pending.recheck = run.pending.recheck or command.recheck


def message_kept(run: Run, text: str) -> None:
    standing = run.conversation.standing
    standing.append(StandingMessage(f"m{len(standing) + 1}", text.strip()))


def message_removed(run: Run, name: str) -> None:
    for message in run.conversation.standing:
        if message.id == name.lower():
            message.removed = True
    if asked := questions.named(run, name):
        asked.removed = True
