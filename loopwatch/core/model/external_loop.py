"""A loop that something else runs, as it was found, and what loopwatch can and cannot do with it."""

from typing import Literal

from msgspec.structs import replace

from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import DEFAULT_PROMISE, Agent, Settings

# A lap is told by the agent's process, by a line in the log, or by a number in the loop's state file.
LapDetection = Literal["process", "banner", "counter"]

UNCONFINED = Protection(
    "none", "loopwatch does not start this agent, so tampering is detected, not prevented"
)


class Identity(Record, frozen=True):
    """All of these must match before a process is taken for the one that was found."""

    pid: int
    host: str
    started_at: float
    folder: str
    command: str  # A digest: a command line may hold a key.


class ExternalLoop(Record, frozen=True):
    runner: str
    process: Identity | None = None  # None: all that is left of it is a log.
    laps_by: LapDetection = "process"
    typed: bool = False  # It was typed at a prompt, so its process is a person's shell.
    log: str | None = None
    lap_pattern: str | None = None
    program: str | None = None  # The agent's, as its process shows it.
    agent: str | None = None  # One of AGENT_NAMES.
    model: str | None = None
    promise: str | None = None
    prompt: str = ""
    prompt_file: str | None = None
    state: str | None = None
    plan: str | None = None
    session: str | None = None  # The id of the Claude Code session whose hooks report to the run.
    transcript: str | None = None  # That session's.

    @property
    def label(self) -> str:
        if self.session:
            return f"{self.runner}, session {self.session}"
        return f"{self.runner}, pid {self.process.pid}" if self.process else f"{self.runner}, a finished log"


def why_no_take_over(loop: ExternalLoop) -> str | None:
    """Says why a loop that is still running cannot be taken over, or None if it can."""
    if loop.laps_by == "banner":
        return (
            "Its laps are read from a log, so loopwatch cannot act between two of them. "
            "Attach with --command PROGRAM, to have its agent's process watched instead."
        )
    return None


def why_no_hold(loop: ExternalLoop) -> str | None:
    if loop.process is None:
        return "Its loop has ended, so there is nothing to hold."
    if loop.laps_by == "counter":
        return "Its laps run inside a person's own Claude Code session, which loopwatch never signals."
    if loop.typed:
        return (
            "It was typed at a prompt, and a shell drops such a loop when its job stops. "
            "Take it over, or write it as `while loopwatch next; do ...; done`."
        )
    return why_no_take_over(loop)


def fitted(settings: Settings, loop: ExternalLoop, tree: str) -> Settings:
    """Fits settings to an attached loop.

    What was found fills the gaps, and whatever would write to its tree is turned off.
    """
    if loop.prompt:
        settings = replace(settings, goal=loop.prompt, prompt_file=loop.prompt_file)
    if loop.state and settings.state == "STATE.md":
        settings = replace(settings, state=loop.state)
    if settings.sandbox == "strict":
        settings = replace(settings, sandbox="auto")
    return replace(
        settings,
        plan=settings.plan or loop.plan,
        log=log_in_tree(loop, tree),
        agent=_fitted_agent(settings.agent, loop),
        fallback=(),
        gate=replace(settings.gate, on_fail="keep", commit=False),
        network=True,
        worktree=False,
        setup=None,
        after=(),
    )


def _fitted_agent(agent: Agent, loop: ExternalLoop) -> Agent:
    if loop.agent:
        agent = replace(agent, name=loop.agent, command=None)
    elif loop.program:
        agent = replace(agent, name=None, command=agent.command or loop.program)
    if loop.model:
        agent = replace(agent, model=loop.model)
    if loop.promise and agent.promise == DEFAULT_PROMISE:
        agent = replace(agent, promise=loop.promise)
    return agent


def log_in_tree(loop: ExternalLoop, tree: str) -> str | None:
    return loop.log.removeprefix(f"{tree}/") if loop.log and loop.log.startswith(f"{tree}/") else None


def switched_off(settings: Settings) -> list[str]:
    """Returns the settings that `fitted` drops."""
    given = {
        "on_fail": settings.gate.on_fail != "keep",
        "commit": settings.gate.commit,
        "worktree": settings.worktree,
        "setup": settings.setup,
        "fallback": settings.fallback,
        "sandbox": settings.sandbox == "strict",
    }
    return [name for name, value in given.items() if value]
