"""Doubts as a person reads them: what was seen, the code side by side, and the agent's own reason."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from loopwatch.base.text import count, listed, one_line, safe
from loopwatch.core.model.doubts import CodeExcerpt, Doubt
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import Run
from loopwatch.views import answers
from loopwatch.views.subjects import Subject, SubjectEvidence

KIND_WORDS = {
    "changed_test": "changed test",
    "unproven": "unproven",
    "hard_coded": "hard-coded",
    "lost_work": "lost work",
}
_ON_OLD_CODE = {
    "new_form_fails": "The new version fails on the old code, so it pins the new behaviour.",
    "another_fails": "Another new test fails on the old code.",
    "nothing_fails": "Nothing new fails on the old code, so this only removes or weakens.",
    "no_new_test": "No new test takes its place, so this only removes or weakens.",
    "not_measured": "Whether a new test fails on the old code was not measured.",
}
_MOST_PAIRS = 5
_LONGEST_REASON = 400


def doubt_subjects(run: Run, now: float) -> Iterator[Subject]:
    """Gives the doubts that a person has yet to settle, in the order in which to read them."""
    for doubt in doubts.unsettled(run):
        if doubt.id not in run.doubts.to_revert:
            yield doubt_subject(run, now, doubt)


def doubt_subject(run: Run, now: float, doubt: Doubt) -> Subject:
    return Subject(
        id=doubt.id,
        kind=doubt.kind,
        name=f"{doubt.id} · {KIND_WORDS[doubt.kind]} · lap {doubt.lap}:",
        detail=doubt.summary,
        path=doubt.files[0] if doubt.files else None,
        evidence=tuple(_evidence(run, doubt)),
        answers=answers.for_subject(run, now, doubt.id),
        is_doubt=True,
    )


def in_brief(run: Run) -> str:
    """Counts the open doubts, as in "2 doubts to settle". It is empty where there is none."""
    waiting = doubts.unsettled(run)
    return f"{count(len(waiting), 'doubt')} to settle" if waiting else ""


def accepted_lines(run: Run) -> tuple[str, ...]:
    accepted = (doubt for doubt in doubts.standing(run) if doubts.is_accepted(run, doubt))
    return tuple(f"Accepted: {doubt.id}, from lap {doubt.lap}. {doubt.summary}" for doubt in accepted)


def as_json(run: Run) -> list[dict[str, Any]]:
    return [
        {
            "id": doubt.id,
            "kind": doubt.kind,
            "lap": doubt.lap,
            "files": list(doubt.files),
            "tests": list(doubt.tests),
            "summary": doubt.summary,
            "accepted": doubts.is_accepted(run, doubt),
        }
        for doubt in doubts.standing(run)
    ]


def _evidence(run: Run, doubt: Doubt) -> Iterator[SubjectEvidence]:
    yield from _changes(doubt)
    if doubt.again_in:
        laps = listed([f"lap {number}" for number in doubt.again_in], 5)
        yield SubjectEvidence("later", f"Changed again in {laps}. What is shown includes that.")
    if doubt.detail:
        yield SubjectEvidence("tried" if doubt.command else "detail", safe(doubt.detail))
    if doubt.kind == "changed_test":
        yield SubjectEvidence("old code", _ON_OLD_CODE[doubt.on_old_code])
    if reason := _agents_reason(run, doubt):
        yield SubjectEvidence("agent", reason)


def _changes(doubt: Doubt) -> Iterator[SubjectEvidence]:
    """Shows the first few side by side, and says what is left out."""
    left, right = ("test", "source") if doubt.kind == "hard_coded" else ("was", "now")
    for pair in doubt.pairs[:_MOST_PAIRS]:
        title = "" if pair.title in doubt.files else pair.title
        yield _code(left, pair.left, title, "(nothing)", pairs_with_next=True)
        yield _code(right, pair.right, "", "(removed)")
    shown = [pair.title for pair in doubt.pairs[:_MOST_PAIRS]]
    others = [test.rpartition("::")[2] for test in doubt.tests if not any(title in test for title in shown)]
    if others and doubt.kind == "changed_test":
        yield SubjectEvidence("also" if shown else "tests", listed(others, 4))
    if more := len(doubt.pairs[_MOST_PAIRS:]) + doubt.more_pairs:
        yield SubjectEvidence(
            "more", f"{count(more, 'more change')}, which accepting covers too. See the diff."
        )


def _code(
    label: str, excerpt: CodeExcerpt | None, title: str, missing: str, *, pairs_with_next: bool = False
) -> SubjectEvidence:
    if excerpt is None:
        return SubjectEvidence(label, missing, place=title, pairs_with_next=pairs_with_next)
    place = f"{excerpt.path}:{excerpt.line} {title}".strip()
    return SubjectEvidence(
        label=label, text=excerpt.text, is_code=True, place=place, pairs_with_next=pairs_with_next
    )


def _agents_reason(run: Run, doubt: Doubt) -> str:
    """Picks what the agent said about it: in the lap that was asked why, or else in the lap that did it."""
    asked_in = run.doubts.told.get(doubt.id)
    laps = [*([run.laps[asked_in - 1]] if asked_in else []), *reversed(run.attempts(doubt.lap))]
    promise = run.settings.agent.promise
    messages = [safe(lap.result.last_message).replace(promise, "").strip() for lap in laps if lap.result]
    names = [test.rpartition("::")[2] for test in doubt.tests]
    names += map(posixpath.basename, doubt.files)
    last_word = next(filter(None, reversed(messages)), "")
    reason = _first_about(names, messages) or _first_about(["test", "Test"], messages) or last_word
    return one_line(reason, _LONGEST_REASON)


def _first_about(words: list[str], messages: list[str]) -> str:
    """Gives the paragraphs that have one of these words, of the first message that has any."""
    for message in messages:
        paragraphs = re.split(r"\n\s*\n|\n(?=\s*[-*•] )", message)
        about_it = [paragraph for paragraph in paragraphs if any(word in paragraph for word in words)]
        if about_it:
            return " ".join(about_it)
    return ""
