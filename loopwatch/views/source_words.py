"""The sentences that differ from one source of laps to another."""

from msgspec import Struct

from loopwatch.core.model.sources import SourceName
from loopwatch.core.state.run import Run


class SourceWords(Struct, frozen=True, kw_only=True):
    """Holds what is said of one source. Where a field is empty, the usual sentence is used."""

    label: str = ""  # The word in the status line.
    control: str = ""  # What loopwatch can enforce.
    after_interruption: str = ""  # How to go on.
    message_delivery: str = ""  # When a person's message reaches the agent.
    limits_caveat: str = ""  # Which limits may not hold, where the agent is not known beforehand.
    stop_means: str = ""


WORDS: dict[SourceName, SourceWords] = {
    "own": SourceWords(),
    "next": SourceWords(
        label="next",
        control="Limits and refusals hold between laps. A running lap is never cut.",
        after_interruption="Run your loop again; laps and spend are kept.",
        message_delivery=(
            "The message reaches the agent only if your loop takes its prompt from `loopwatch next --prompt`."
        ),
        limits_caveat="Cost and tokens hold only for an agent whose transcripts loopwatch can read.",
        stop_means="A running lap is left to finish, and its next `loopwatch next` exits 5.",
    ),
    "attached": SourceWords(label="attached"),
    "hook": SourceWords(
        label="hook",
        control="Limits and refusals decide whether the agent is sent back. A turn is never cut.",
        after_interruption="The next prompt or stop in its session takes it up; laps and spend are kept.",
        limits_caveat="They start afresh after a turn that ends ready for review.",
        stop_means="The session goes on, and its next prompt begins a new run.",
    ),
}


def words_for(run: Run) -> SourceWords:
    return WORDS[run.created.source]
