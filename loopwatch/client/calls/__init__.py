"""All that a front end can ask of a host, as values.

A call is a struct, and `Call[Result]` names the type of its result. Both must be serialisable by msgspec.
The calls of `calls/SUBJECT.py` are carried out by the functions of `local/serving/SUBJECT.py`.

A file's name in a call is text that a person typed, or that the host gave out. Only the host opens it.
"""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

Result = TypeVar("Result")

# A call that waits for something does so for at most this long, and is then made again.
LONGEST_WAIT_SECONDS = 5.0


class Call(Struct, Generic[Result], frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    deadline_seconds: ClassVar[float] = 60

    @property
    def acts(self) -> bool:
        """Tells whether it changes anything. A read-only host refuses those that do."""
        return False


class ActingCall(Call[Result], frozen=True):
    deadline_seconds: ClassVar[float] = 900  # It may have to copy or snapshot a large tree.

    @property
    def acts(self) -> bool:
        return True


def subject_of(call: "type[Call[Result]]") -> str:
    return call.__module__.rpartition(".")[2]
