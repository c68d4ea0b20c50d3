"""Notices: what a person should hear about their repository, and need not answer.

Caveats, which say what is wrong with the gate itself, are here too. Both are stored formats.
"""

from typing import Literal

from loopwatch.core.model.record import Record

NoticeKind = Literal[
    "backlog",
    "planning",
    "branch",
    "ignored_work",
    "build_output",
    "not_committed",
    "not_restored",
    "outside",
    "tmux",
    "installs",
    "blind",
    "denied_write",
    "git_setup",
]


class Notice(Record, frozen=True):
    kind: NoticeKind
    lap: int
    text: str  # What happened.
    advice: str  # What to do about it.


# Describes what the baseline shows to be wrong with the gate itself, as opposed to the work.


class Caveat(Record, frozen=True):
    """An oracle's caveat is for a person, and never goes into a prompt.

    hopeless: the command dies on something that no lap is meant to mend.
    suspect: it dies before its tests, on something that may be the agent's to write.
    blind: its tests cannot be heard or found, so nothing shows that they stay as they are.
    blind_to_worktree: it stays green when the worktree's source is broken.
    """

    kind: Literal["hopeless", "suspect", "blind", "blind_to_worktree"]
    command: str | None  # None for the oracle.
    error: str  # In the command's own words, where it gave any.
    advice: str
