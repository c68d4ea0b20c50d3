"""What can be learnt of a loop that was found: its log, agent, prompt, state file and plan."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil
from msgspec.structs import replace

from loopwatch.agents import foreign_processes
from loopwatch.agents.foreign import guess_agent
from loopwatch.attach import loop_finder, runner_log
from loopwatch.attach.loop_finder import FoundLoop
from loopwatch.attach.runners import plugin, shell
from loopwatch.attach.runners.known import RUNNERS
from loopwatch.attach.runners.runner import LoopRunner, option, read
from loopwatch.base.errors import BadInput
from loopwatch.core.model.external_loop import ExternalLoop, LapDetection
from loopwatch.store.notes import read_items

_LOOKED_AT_BYTES = 4 << 20
_SHORTEST_PROMPT = 20


def describe(found: FoundLoop, log: Path | None, pattern: str | None, named: str | None) -> ExternalLoop:
    try:
        identity = foreign_processes.identify(found.process)
    except psutil.Error:
        raise BadInput(f"Process {found.process.pid} has ended. If it left a log, attach to that.") from None
    runner = found.runner
    words = foreign_processes.invocation(foreign_processes.command_of(found.process))
    if log is None and runner is not plugin.RUNNER:
        log = _log_of(found, runner.layout(found.tree, words).log)
    if pattern and log is None:
        raise BadInput("--lap-pattern needs a log, and this loop writes none. Attach to its log file.")
    loop = _with_files(ExternalLoop(runner.name, identity, typed=found.typed), runner, found.tree, words)
    banner = pattern or runner.banner
    if log and not banner:
        banner = _runner_by_banner(log)[1]
    loop = replace(
        loop,
        laps_by=_lap_detection(found, pattern, banner, named),
        log=str(log) if log else None,
        lap_pattern=banner or runner_log.ANY_BANNER,
    )
    if found.agent is None:
        return replace(loop, program=named, agent=_agent_in(log))
    return _with_agent(loop, found.agent)


def _lap_detection(
    found: FoundLoop, pattern: str | None, banner: str | None, named: str | None
) -> LapDetection:
    """`pattern` is the person's own, and `banner` any that the log is known to have."""
    if found.runner is plugin.RUNNER:
        return "counter"
    has_no_agent = found.runner is shell.RUNNER and not (found.agent or named)
    return "banner" if pattern or (banner and has_no_agent) else "process"


def _with_agent(loop: ExternalLoop, agent: foreign_processes.SeenAgent) -> ExternalLoop:
    models = [] if agent.agent == "aider" else option(agent.arguments, "--model", "-m")
    return replace(
        loop,
        program=agent.program,
        agent=agent.agent,
        model=next(iter(models), None),
        prompt=loop.prompt or _prompt_among(agent.arguments),
    )


def _prompt_among(arguments: Sequence[str]) -> str:
    sentences = [word for word in arguments if " " in word and len(word) >= _SHORTEST_PROMPT]
    return max(sentences, key=len, default="")


def describe_finished(log: Path, tree: Path, pattern: str | None) -> ExternalLoop:
    runner, banner = _runner_by_banner(log)
    if pattern and not runner_log.banners(runner_log.read_end(log, runner_log.HISTORY_BYTES)[1], pattern):
        raise BadInput(f"No line of {log} matches --lap-pattern. Give a regular expression for its banners.")
    loop = ExternalLoop(runner.name, laps_by="banner", log=str(log), lap_pattern=pattern or banner)
    return replace(_with_files(loop, runner, tree, ()), agent=_agent_in(log))


def describe_caller(found: FoundLoop) -> ExternalLoop:
    log = next(iter(loop_finder.written_by(found.process)), None)
    identity = foreign_processes.identify(found.process)
    return ExternalLoop("loopwatch next", identity, typed=found.typed, log=str(log) if log else None)


def check_pattern(pattern: str | None) -> None:
    try:
        if pattern is not None and re.search(pattern, ""):
            raise BadInput("--lap-pattern matches every line. Give the words of a lap's banner.")
    except re.error as error:
        raise BadInput(f"--lap-pattern is not a regular expression: {error}.") from None


def _with_files(loop: ExternalLoop, runner: LoopRunner, tree: Path, words: Sequence[str]) -> ExternalLoop:
    layout = runner.layout(tree, words)
    loop = replace(loop, promise=layout.promise, prompt=layout.prompt or "")
    if not layout.prompt and (prompt_files := _existing(tree, layout.prompt_file)):
        loop = replace(loop, prompt=read(tree / prompt_files[0]).strip(), prompt_file=prompt_files[0])
    states = _existing(tree, layout.state)
    if runner not in (shell.RUNNER, plugin.RUNNER):
        states += _inside(tree, layout.state)  # One that has only just begun may not have written it yet.
    plan = next((name for name in _existing(tree, layout.plan) if _is_a_plan(tree, name)), None)
    return replace(loop, state=next(iter(states), None), plan=plan)


def _inside(tree: Path, names: Iterable[str]) -> list[str]:
    paths = (Path(os.path.realpath(tree / name)) for name in names if "\0" not in name)
    return [str(path.relative_to(tree)) for path in paths if path.is_relative_to(tree)]


def _existing(tree: Path, names: Iterable[str]) -> list[str]:
    return [name for name in _inside(tree, names) if os.path.isfile(tree / name)]


def _is_a_plan(tree: Path, name: str) -> bool:
    try:
        return bool(read_items(tree, name))
    except (BadInput, OSError):
        return False


def _log_of(found: FoundLoop, own: Sequence[str]) -> Path | None:
    """Returns the file that a loop's output goes to, by preference the one with the runner's whole output."""
    writers = [] if found.typed else [found.process]
    for process in loop_finder.working_in(found.tree):
        if loop_finder.is_tee(process) and loop_finder.serves(process, found.process):
            writers.append(process)
    paths = [path for writer in writers for path in loop_finder.written_by(writer)]
    paths += [found.tree / name for name in _existing(found.tree, own)]
    if found.agent:
        paths += loop_finder.written_by(found.agent.process)
    return next(iter(paths), None)


def _runner_by_banner(log: Path) -> tuple[LoopRunner, str | None]:
    content = runner_log.read_end(log, _LOOKED_AT_BYTES)[1]
    for runner in RUNNERS.values():
        if runner_log.banners(content, runner.banner):
            return runner, runner.banner
    return shell.RUNNER, runner_log.usual_banner(content)


def _agent_in(log: Path | None) -> str | None:
    return (
        guess_agent(runner_log.read_end(log, _LOOKED_AT_BYTES)[1].decode(errors="replace")) if log else None
    )
