"""Notices: what a person should hear about their repository, and need not answer. This is a stored format."""

from typing import Literal

from loopwatch.core.model.record import Record

NoticeKind = Literal["branch", "ignored_work", "build_output", "not_committed", "not_restored", "tmux"]


class Notice(Record, frozen=True):
    kind: NoticeKind
    lap: int
    text: str  # What happened.
    advice: str  # What to do about it.
