"""Looks at other people's processes: who they are, whether they live, and which of them are agents."""

import contextlib
import hashlib
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

import psutil

from loopwatch.agents.foreign import recognise_process
from loopwatch.core.model.external_loop import ExternalLoop, Identity
from loopwatch.process import system

SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish"))
# Agents that runners often start. Their laps can be told apart, though their usage cannot be read.
_OTHER_AGENTS = frozenset(("amp", "cursor-agent", "droid", "kiro-cli"))
_NOT_A_LAP = frozenset(("--version", "-v", "-V", "--help", "-h", "mcp", "mcp-server", "app-server", "login"))
_INTERPRETERS = ("node", "bun", "deno", "python", "ruby", "perl")
_CLOCK_SLACK_SECONDS = 2  # A start time is counted from the boot time, which moves when the clock is set.
_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/{os.getpid()}/task/{os.getpid()}/children")


@dataclass(frozen=True)
class SeenAgent:
    """Describes an agent's process."""

    process: psutil.Process
    program: str
    agent: str | None  # None: one whose output loopwatch cannot read.
    headless: bool
    arguments: Sequence[str]
    born: float


def command_of(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def folder_of(process: psutil.Process) -> Path | None:
    try:
        return Path(folder) if (folder := process.cwd()) else None
    except psutil.Error:
        return None


def environment_of(process: psutil.Process) -> Mapping[str, str] | None:
    """Returns a process's variables, which say where an agent keeps its transcripts.

    They are never stored.
    """
    try:
        return process.environ() or None
    except psutil.Error:
        return None


def group_of(process: psutil.Process) -> int | None:
    try:
        return os.getpgid(process.pid)
    except OSError:
        return None


def signals_of(process: psutil.Process, *sets: str) -> set[int]:
    """Returns the signals in these sets of /proc/PID/status, such as "SigIgn". Only Linux shows any."""
    try:
        rows = [
            line.partition(b":") for line in Path(f"/proc/{process.pid}/status").read_bytes().split(b"\n")
        ]
    except OSError:
        return set()
    masks = [int(mask, 16) for name, _, mask in rows if name.decode(errors="replace") in sets]
    return {number for mask in masks for number in range(1, 32) if mask >> (number - 1) & 1}


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def ancestors(process: psutil.Process) -> Iterator[psutil.Process]:
    """Yields a process's ancestors, the nearest first."""
    with contextlib.suppress(psutil.Error):
        while parent := process.ppid():
            yield (process := psutil.Process(parent))


def children(process: psutil.Process) -> list[psutil.Process]:
    """Returns a process's children. Where the kernel lists them, no other process is looked at."""
    found = []
    with contextlib.suppress(psutil.Error, OSError):
        if not _KERNEL_LISTS_CHILDREN:
            return process.children()
        for thread in os.listdir(f"/proc/{process.pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{process.pid}/task/{thread}/children") as file:
                for pid in file.read().split():
                    with contextlib.suppress(psutil.Error):
                        found.append(psutil.Process(int(pid)))
    return found


def family(process: psutil.Process) -> Iterator[psutil.Process]:
    """Yields a process, and then all below it. Each is yielded before its children are listed."""
    yield process
    for child in children(process):
        yield from family(child)


def is_shell(command: Sequence[str]) -> bool:
    return bool(command) and Path(command[0]).name.lstrip("-") in SHELLS


def invocation(command: Sequence[str]) -> list[str]:
    """Returns the program and its arguments, less the interpreter that runs it.

    Empty for a shell with no script.
    """
    if is_shell(command):
        return _after_a_shells_options(list(command[1:]))
    if command and Path(command[0]).name.lower().startswith(_INTERPRETERS):
        return list(dropwhile(_is_option, command[1:]))
    return list(command)


def _is_option(word: str) -> bool:
    return word.startswith(("-", "+"))


def _after_a_shells_options(words: list[str]) -> list[str]:
    while words and _is_option(words[0]):
        option = words.pop(0)
        if not option.startswith("--") and "c" in option:
            return ["-c", *words]
        takes_a_value = option in ("--rcfile", "--init-file") or option[1:].endswith("o")
        if takes_a_value:
            del words[:1]
    return words


def program_of(command: Sequence[str]) -> str:
    return Path(words[0]).name if (words := invocation(command)) else ""


def is_ours(command: Sequence[str]) -> bool:
    program = program_of(command)
    return program.partition(".")[0] == "loopwatch" or any(
        word.endswith("loopwatch/process/keeper.py") for word in command[:6]
    )


def as_agent(process: psutil.Process, named: str | None = None) -> SeenAgent | None:
    """`named` is a program that a person has said is the agent."""
    command = command_of(process)
    words = invocation(command)
    program = program_of(command)
    known = recognise_process(words if is_shell(command) else command)
    if not (known or program in _OTHER_AGENTS or program == named) or _NOT_A_LAP.intersection(words[1:2]):
        return None
    try:
        born = system.exact_start(process.create_time())
    except psutil.Error:
        return None
    if known is None:
        return SeenAgent(
            process=process, program=program, agent=None, headless=True, arguments=words[1:], born=born
        )
    headless = known.headless or _reads_a_prompt(process)
    return SeenAgent(
        process=process,
        program=known.agent,
        agent=known.agent,
        headless=headless,
        arguments=words[1:],
        born=born,
    )


def _reads_a_prompt(process: psutil.Process) -> bool:
    try:
        source = os.readlink(f"/proc/{process.pid}/fd/0")
    except OSError:
        return False
    return not source.startswith(("/dev/", "socket:"))


def agents_below(loop: psutil.Process, tree: Path, named: str | None) -> list[SeenAgent]:
    """Returns the outermost agents that work in this tree: an agent's own helpers and subagents
    are no laps.
    """
    found = []
    for child in children(loop):
        sighting = as_agent(child, named)
        below = [] if sighting or is_ours(command_of(child)) else agents_below(child, tree, named)
        if below:
            sighting = as_agent(child, named)  # It may have become the agent meanwhile, and forked.
        if sighting is None:
            found += below
        elif (folder_of(child) or Path("/")).is_relative_to(tree):
            found.append(sighting)
    return found


def identify(process: psutil.Process) -> Identity:
    """Raises psutil.Error."""
    digest = hashlib.sha256(os.fsencode("\0".join(process.cmdline()))).hexdigest()[:16]
    return Identity(
        pid=process.pid,
        host=socket.gethostname(),
        started_at=process.create_time(),
        folder=process.cwd(),
        command=digest,
    )


def still_there(identity: Identity | None, *, anywhere: bool = False) -> psutil.Process | None:
    """Returns the very process that was identified.

    It may have stepped below its folder or, with `anywhere`, out of it.
    """
    if identity is None:
        return None
    try:
        now = identify(process := psutil.Process(identity.pid))
    except psutil.Error:
        return None
    # The host's name is no part of this: a laptop's changes with the network that it is on.
    same = (
        now.command == identity.command
        and abs(now.started_at - identity.started_at) < _CLOCK_SLACK_SECONDS
        and (anywhere or Path(now.folder).is_relative_to(identity.folder))
    )
    return process if same and is_alive(process) else None


def started_by(other: Identity) -> bool:
    """Whether this process descends from that one."""
    is_above = any(ancestor.pid == other.pid for ancestor in ancestors(psutil.Process()))
    return is_above and still_there(other, anywhere=True) is not None


def inside_lap_of(loop: Identity, named: str | None) -> bool:
    """Tells whether this process was started by that loop's agent."""
    passed_an_agent = False
    for ancestor in ancestors(psutil.Process()):
        if ancestor.pid == loop.pid:
            return passed_an_agent and still_there(loop) is not None
        passed_an_agent = passed_an_agent or as_agent(ancestor, named) is not None
    return False


# Whether a loop is still going.

_AT_PROMPT_SECONDS = 1.0
_SLACK_SECONDS = 2.0


class LoopLiveness:
    """Tells whether a loop still runs.

    A typed loop's shell outlives it, so that loop is over once the shell has started nothing for a moment.
    """

    def __init__(self, loop: ExternalLoop, lap_began: float) -> None:
        self.process = still_there(loop.process, anywhere=True)
        self.lap_began = lap_began  # The shell's older jobs say nothing of the loop.
        self._typed = loop.typed
        self._busy_at = time.monotonic()

    def beats(self) -> bool:
        if self.process is None or not is_alive(self.process):
            return False
        if not self._typed or any(map(self._is_recent, children(self.process))):
            self._busy_at = time.monotonic()
        return time.monotonic() - self._busy_at < _AT_PROMPT_SECONDS

    def _is_recent(self, child: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            recent = child.create_time() >= self.lap_began - _SLACK_SECONDS
            return recent and child.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
        return True  # It ended as we looked.
