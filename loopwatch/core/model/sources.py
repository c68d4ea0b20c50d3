"""Says what loopwatch can do with each source of laps.

Rules and views ask `run.source` what is possible, and never test the source's name. So a new source
is one row here, one in `source_words`, and one class in `supervisor/sources/`.
"""

from typing import Literal

from msgspec import Struct

SourceName = Literal["own", "next", "attached", "hook"]


class SourceAbilities(Struct, frozen=True, kw_only=True):
    """Says how much of a loop is in loopwatch's hands."""

    # loopwatch starts the agent's process. So it can confine it, cut a lap short, give it our variables,
    # and start it again after the run has ended. No other program works in the tree.
    starts_agent: bool

    # The agent reads words of ours, so messages, review comments and the state file reach it.
    writes_prompt: bool

    # The loop asks before each lap, with the `NextLap` request, and that request ends the lap before.
    asks_for_laps: bool

    # Laps begin whatever the rules say, even while the baseline is measured or the run waits for a person.
    # Only such a loop can be held or taken over.
    runs_unasked: bool

    # A person prompts the agent in a session of their own, whose hooks send `BeginTurn` and `EndTurn`.
    takes_turns: bool = False


ABILITIES: dict[SourceName, SourceAbilities] = {
    "own": SourceAbilities(starts_agent=True, writes_prompt=True, asks_for_laps=False, runs_unasked=False),
    "next": SourceAbilities(starts_agent=False, writes_prompt=True, asks_for_laps=True, runs_unasked=False),
    "attached": SourceAbilities(
        starts_agent=False, writes_prompt=False, asks_for_laps=False, runs_unasked=True
    ),
    "hook": SourceAbilities(
        starts_agent=False, writes_prompt=False, asks_for_laps=False, runs_unasked=False, takes_turns=True
    ),
}
