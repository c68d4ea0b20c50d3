"""Making an oracle for the folder that the person is in."""

from typing import Any, ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall
from loopwatch.core.model.usage import Usage


class OracleFolder(Struct, frozen=True):
    path: str
    files: dict[str, str]  # The text of each, by its path in the folder.
    has_tests: bool
    in_settings: bool  # The settings file names it already.


class PrepareOracle(ActingCall[OracleFolder], frozen=True):
    """Makes the folder unless it is there, and reads it."""


class OracleDraft(Struct, frozen=True):
    folder: OracleFolder
    last_message: str
    left_out: list[str]  # What the agent changed that is no test.
    usage: Usage


class DraftOracle(ActingCall[OracleDraft], frozen=True):
    deadline_seconds: ClassVar[float] = 24 * 3600  # The agent has a lap's time limit.

    flags: dict[str, Any]


class OracleTrial(Struct, frozen=True):
    usable: bool  # It is red, and nothing shows that it is red for another reason than the goal.
    finding: str
    output: str


class TryOracle(ActingCall[OracleTrial], frozen=True):
    deadline_seconds: ClassVar[float] = 24 * 3600  # Each check has a time limit of its own.

    flags: dict[str, Any]


class AdoptOracle(ActingCall[None], frozen=True):
    """Names the oracle in the settings file."""
