"""The life of a doubt, and the table of what is put back."""

import itertools
from dataclasses import fields

import pytest

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.rules.doubts import DoubtLedger
from loopwatch.core.rules.put_back import CheckTraits, FileTraits, part_of


def draft(summary="Words.", question="asked", **changes):
    return Doubt("", "unproven", 1, summary, question=question, changes=changes)


def after(drafts, standing=(), accepted=()):
    ledger = DoubtLedger(standing, accepted, len(standing) + 1)
    ledger.review(lambda doubt: doubt.question == "asked", drafts)
    return ledger.findings()


FIRST = after([draft(a="1")]).written


def test_a_doubt_is_known_by_its_subject_and_change_and_not_by_its_words():
    found = after([draft("Other words.", a="1")], FIRST)
    assert (found.standing, found.written) == (("d1",), ())


def test_an_open_doubt_follows_its_change_and_an_accepted_one_does_not():
    assert [(doubt.id, doubt.changes) for doubt in after([draft(a="2")], FIRST).written] == [
        ("d1", {"a": "2"})
    ]
    assert after([draft(a="1")], FIRST, ["d1"]).standing == ("d1",)
    assert after([draft(a="2")], FIRST, ["d1"]).standing == ("d1", "d2")


def test_a_doubt_lapses_only_when_its_own_question_is_answered():
    other = after([draft(question="other", a="1")]).written
    assert (after([], FIRST).standing, after([], other).standing) == ((), ("d1",))


def test_a_changed_test_is_put_back_for_every_check_that_may_run_it():
    names = [field.name for field in fields(CheckTraits) if field.name != "only_linters"]
    for values in itertools.product([False, True], repeat=len(names)):
        check = CheckTraits(**dict(zip(names, values, strict=True)))
        assert part_of(FileTraits("case"), check) == part_of(FileTraits("support"), check) == "whole"
        assert part_of(FileTraits("source"), check) == "nothing"


@pytest.mark.parametrize(
    ("file", "check", "part"),
    [
        (FileTraits("case", allowed=True), CheckTraits(was_red=True), "nothing"),
        (FileTraits("case"), CheckTraits(only_linters=True), "nothing"),
        (FileTraits("runner", is_manifest=True), CheckTraits(was_red=True), "runner_part"),
        (FileTraits("runner", is_manifest=True), CheckTraits(was_red=True, has_linter=True), "whole"),
        (FileTraits("other"), CheckTraits(), "nothing"),
        (FileTraits("other"), CheckTraits(was_red=True), "whole"),
        (FileTraits("other"), CheckTraits(was_red=True, is_probe=True), "nothing"),
        (FileTraits("prose"), CheckTraits(was_red=True, is_probe=True, reads_answers=True), "whole"),
    ],
)
def test_the_rest_is_put_back_as_far_as_the_check_has_to_prove_itself(file, check, part):
    assert part_of(file, check) == part
