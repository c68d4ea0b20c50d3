"""Every reason for which a run can wait for a person, and what follows from each.

A new reason is a name and a row here, and the rule that escalates with it. The names are stored in
journals, so none is ever renamed or removed.
"""

from typing import Literal

from msgspec import Struct

Reason = Literal[
    "spent",
    "oracle",
    "tampered",
    "drift",
    "unconfirmed",
    "regressed",
    "stuck",
    "blocked",
    "broken",
    "refuted",
    "asked",
]

# The reasons that can hold one plan item while others go on. The gravest comes first: when no item
# can move, the run halts with the gravest reason among them.
ParkReason = Literal["tampered", "drift", "asked", "stuck"]


class ReasonTraits(Struct, frozen=True, kw_only=True):
    """Says how the commands, the screen and the alerts treat a run that waits for one reason."""

    exit_code: int
    approvable: bool = False  # There is work that the gate would not accept, and a person may.
    outside_cause: bool = False  # The fault is in the machine or the agent's account, and not in the work.
    good_ending: bool = False  # It is shown calmly, and its alert wakes nobody.
    word: str | None = None  # What people read, where that is not the reason's name.


REASONS: dict[Reason, ReasonTraits] = {
    "spent": ReasonTraits(exit_code=1),
    "oracle": ReasonTraits(exit_code=2, approvable=True, word="refused"),
    "tampered": ReasonTraits(exit_code=2, approvable=True),
    "drift": ReasonTraits(exit_code=2, approvable=True),
    "unconfirmed": ReasonTraits(exit_code=2, approvable=True, good_ending=True, word="ready for review"),
    "regressed": ReasonTraits(exit_code=2, approvable=True),
    "refuted": ReasonTraits(exit_code=2, approvable=True),
    "stuck": ReasonTraits(exit_code=3),
    "asked": ReasonTraits(exit_code=3),
    # The status `blocked` ends by itself and this does not, so the two must not share a word.
    "blocked": ReasonTraits(exit_code=4, outside_cause=True, word="agent unavailable"),
    "broken": ReasonTraits(exit_code=4, outside_cause=True),
}
