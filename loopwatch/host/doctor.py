"""Checks this machine, and says how to mend each miss.

A check is a function from a `DoctorContext` to its findings. To add one, write it and list it in `CHECKS`.
"""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from loopwatch.agents import registry
from loopwatch.agents.kind import ask_program
from loopwatch.base import units
from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.config.settings_reader import DEFAULT_COST
from loopwatch.config.user_settings import phone_may_be_set_up
from loopwatch.core.model.settings import AGENT_NAMES, SETTINGS_FILE, Agent, Notify, Settings
from loopwatch.gate.preflight import missing_program
from loopwatch.gate.protection import TOOL_NAMES, why_no_tool, working_tool
from loopwatch.host.loops import load_loops
from loopwatch.process import sandbox, system
from loopwatch.store.folder import RunFolder, home
from loopwatch.supervisor.notify import deliveries
from loopwatch.supervisor.notify.courier import deliver
from loopwatch.supervisor.notify.dispatch import trial_notification
from loopwatch.views.doctor_findings import Health, HealthCheck
from loopwatch.workspace.git import GitFailed, user_git

OLDEST_GIT = (2, 33)
LITTLE_BYTES, TOO_LITTLE_BYTES = 2 << 30, 200 << 20


@dataclass(frozen=True)
class DoctorContext:
    """Holds what every check may look at."""

    folder: Path
    env: Mapping[str, str]
    loops: list[Settings]  # Empty where the folder's settings cannot be read.
    settings_error: str | None
    send_alert: bool

    @property
    def named_agents(self) -> list[Agent]:
        return [agent for loop in self.loops for agent in loop.every_agent if agent.name or agent.shell_line]


def examine(send_alert: bool) -> list[HealthCheck]:
    folder = Path.cwd()
    loops = []
    error = None
    try:
        loops = [loop.settings for loop in load_loops(folder, None, {}, ours=False).members]
    except LoopwatchError as refusal:
        error = str(refusal)
    context = DoctorContext(
        folder=folder, env=dict(os.environ), loops=loops, settings_error=error, send_alert=send_alert
    )
    return [finding for check in CHECKS for finding in check(context)]


def _git(context: DoctorContext) -> Iterator[HealthCheck]:
    install = "Install git 2.33 or later."
    if system.is_mac():
        install = "Run `xcode-select --install`, or `brew install git`."
    found = re.search(r"(\d+)\.(\d+)[\w.]*", ask_program("git", ("--version",), context.env))
    if found is None:
        yield HealthCheck("git", "problem", "It is not on PATH, and snapshots need it.", install)
        return
    if (int(found[1]), int(found[2])) < OLDEST_GIT:
        yield HealthCheck("git", "problem", f"Version {found[0]} is too old for snapshots.", install)
    else:
        yield HealthCheck("git", "ok", f"Version {found[0]}.")
    yield _repository(context.folder)


def _repository(folder: Path) -> HealthCheck:
    try:
        top = Path(user_git(folder).line("rev-parse", "--show-toplevel"))
    except GitFailed as error:
        return _refused_by_git(folder, str(error))
    if not os.access(folder, os.W_OK):
        detail = f"{folder} is owned by {_owner(folder)}, and you cannot write to it."
        return HealthCheck("repository", "problem", detail, "Run loopwatch as its owner, or in a clone.")
    if top.stat().st_uid != os.getuid():
        detail = f"{top} is owned by {_owner(top)}. Its new files will be yours, and a sandbox may not write."
        return HealthCheck("repository", "warning", detail, "Run loopwatch as its owner.")
    return HealthCheck("repository", "ok", f"{top}, which you own.")


def _refused_by_git(folder: Path, said: str) -> HealthCheck:
    top = next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)
    if top is None:
        detail = "This folder is in no git repository. Loops work, but `land` and --worktree need one."
        return HealthCheck("repository", "warning", detail, "Run `git init`, and commit.")
    if "dubious ownership" not in said and "unsafe repository" not in said:
        return HealthCheck("repository", "problem", said, f"See what `git status` says in {top}.")
    trust = f"git config --global --add safe.directory {shlex.quote(str(top))}"
    detail = f"{top} is owned by {_owner(top)}, so git refuses to work in it."
    return HealthCheck("repository", "problem", detail, f"Run loopwatch as its owner, or run `{trust}`.")


def _owner(path: Path) -> str:
    try:
        return path.owner()
    except KeyError:
        return f"user {path.stat().st_uid}"


def _settings(context: DoctorContext) -> Iterator[HealthCheck]:
    if context.settings_error:
        yield HealthCheck("settings", "problem", context.settings_error, "Edit it, and run this again.")
    elif (context.folder / SETTINGS_FILE).exists():
        yield HealthCheck("settings", "ok", f"{SETTINGS_FILE} can be read.")


def _agents(context: DoctorContext) -> Iterator[HealthCheck]:
    agents = {name: Agent(name) for name in registry.find_installed(context.env.get("PATH"))}
    agents |= {agent.label: agent for agent in context.named_agents}
    if not agents:
        detail = f"None of {', '.join(AGENT_NAMES)} is on PATH."
        yield HealthCheck("agents", "warning", detail, "Install one, or give any program with --command.")
    # Some take seconds just to print their version.
    with ThreadPoolExecutor() as pool:
        yield from pool.map(lambda agent: _agent(agent, context), agents.values())


def _agent(agent: Agent, context: DoctorContext) -> HealthCheck:
    name = agent.label
    env = registry.environment(agent, context.env)
    if agent.shell_line:
        if program := missing_program(agent.shell_line, env):
            return HealthCheck(
                name, "problem", f"{program} is not on PATH.", "Install it, or mend `command`."
            )
        return HealthCheck(name, "ok", "A command of your own.")
    # An agent that this project does not use cannot spoil its night.
    miss: Health = "problem" if agent in context.named_agents else "warning"
    if shutil.which(name, path=env.get("PATH")) is None:
        return HealthCheck(
            name, miss, "It is not on PATH.", f"Install it, or name another in {SETTINGS_FILE}."
        )
    version = re.search(r"\d+\.\d+[\w.+-]*", ask_program(name, ("--version",), env))
    if version is None:
        return HealthCheck(name, miss, "It gives no version.", f"See what `{name} --version` says.")
    detail = f"Version {version[0]}. {_login(agent, env, context.folder)}"
    if obstacle := registry.sandbox_obstacle(agent, env):
        detail += f" Its own sandbox cannot start, so it could run no command: {obstacle}"
        return HealthCheck(name, miss, detail, registry.sandbox_remedy(agent, obstacle))
    if registry.KINDS[name].is_logged_in(env) is False:
        return HealthCheck(name, miss, detail, f"Start `{name}` once and log in, or export its API key.")
    return HealthCheck(name, "ok", detail)


def _login(agent: Agent, env: Mapping[str, str], folder: Path) -> str:
    login = registry.login_of(agent, env, folder)
    logged_in = registry.KINDS[agent.label].is_logged_in(env)
    ceiling = units.money(DEFAULT_COST)
    if login == "flat_rate":
        return f"On a subscription: by default a run stops only at {ceiling} of billed extra usage."
    if logged_in is False:
        return "It is not logged in."
    paid = "Paid by use" if login == "billed" else "Taken to be paid by use, unless a lap shows a flat rate"
    if not registry.describe(agent, env).metered:
        return f"{paid}. It reports no usage: only laps and time limit a run."
    return f"{paid}: a run stops at a cost ceiling, by default {ceiling}."


def _sandbox(context: DoctorContext) -> Iterator[HealthCheck]:
    strict = any(loop.sandbox == "strict" for loop in context.loops)
    tool = working_tool()
    if tool is None:
        detail = f"Nothing confines a lap, so it can change or delete any file of yours: {why_no_tool()}."
    else:
        detail = f"{TOOL_NAMES[tool]} confines the writes of laps and checks."
    if obstacle := sandbox.probe(strict=strict):
        detail += " An agent could read the oracle and change protected files"
        detail += f": {obstacle.rstrip('.')}." if tool else "."
        yield HealthCheck("sandbox", "problem" if strict else "warning", detail, sandbox.remedy(obstacle))
    elif any(loop.sandbox == "off" for loop in context.loops):
        detail = 'sandbox = "off", so a lap can change or delete any file of yours.'
        yield HealthCheck("sandbox", "warning", detail, "Remove that, and name what laps need in `writable`.")
    else:
        yield HealthCheck("sandbox", "ok", detail)


def _overlay(context: DoctorContext) -> Iterator[HealthCheck]:
    copying = "Old tests are replayed on a copy of the tree, which is slower in a large one."
    if system.is_mac():
        yield HealthCheck("overlay", "ok", f"macOS has none. {copying}")
    elif sandbox.probe():
        yield HealthCheck("overlay", "warning", f"It needs the sandbox. {copying}", "Mend the sandbox.")
    elif obstacle := sandbox.probe(overlay=True):
        fix = "Install bubblewrap 0.11 or later, on Linux 5.11 or later."
        yield HealthCheck("overlay", "warning", f"{obstacle.rstrip('.')}. {copying}", fix)
    else:
        yield HealthCheck("overlay", "ok", "Old tests are replayed without copying the tree.")


def _disks(context: DoctorContext) -> Iterator[HealthCheck]:
    runs = home()
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.exists(folder))
    elsewhere = "set LOOPWATCH_HOME to another folder"
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        detail = f"Runs are kept in {runs}, which cannot be written."
        yield HealthCheck("disk", "problem", detail, f"Mend its permissions, or {elsewhere}.")
        return
    yield _free_space(nearest, f"for runs, in {runs}", f"Run `loopwatch clean --all`, or {elsewhere}.")
    if nearest.stat().st_dev != context.folder.stat().st_dev:
        yield _free_space(context.folder, "for this folder", "Free some space on its disk.")


def _free_space(folder: Path, purpose: str, fix: str) -> HealthCheck:
    free = shutil.disk_usage(folder).free
    if free >= LITTLE_BYTES:
        return HealthCheck("disk", "ok", f"{units.size(free)} free {purpose}.")
    status: Health = "problem" if free < TOO_LITTLE_BYTES else "warning"
    return HealthCheck("disk", status, f"Only {units.size(free)} free {purpose}.", fix)


def _alerts(context: DoctorContext) -> Iterator[HealthCheck]:
    if not context.send_alert:
        return
    results: list[deliveries.Delivery] = []
    for notify in dict.fromkeys(loop.notify for loop in context.loops) or [Notify()]:
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            log = RunFolder(Path(scratch))
            deliver(trial_notification(notify, log, context.folder, context.env, time.time()))
            results += sorted(deliveries.deliveries(log), key=lambda delivery: delivery.to)
    if not results and not phone_may_be_set_up():
        fix = f"Set `notify` in {SETTINGS_FILE} to a command or a URL."
        yield HealthCheck("alert", "problem", "There is no desktop and no notifier, so none was sent.", fix)
    yield from map(_delivery, results)


def _delivery(delivery: deliveries.Delivery) -> HealthCheck:
    why = one_line(delivery.why)
    if delivery.result == "sent":
        return HealthCheck("alert", "ok", f"Sent to {delivery.to}.")
    if delivery.result == "unconfirmed":
        fix = "If you saw nothing, allow Script Editor in System Settings, under Notifications."
        return HealthCheck("alert", "warning", f"Handed to {delivery.to}, but {why}.", fix)
    fix = f"Check `notify` in {SETTINGS_FILE}."
    if delivery.to == "the desktop":
        fix = "See what `notify-send test` says, or set `desktop = false` under [notify]."
    return HealthCheck("alert", "problem", f"Not sent to {delivery.to}: {why}.", fix)


CHECKS: tuple[Callable[[DoctorContext], Iterator[HealthCheck]], ...] = (
    _git,
    _settings,
    _agents,
    _sandbox,
    _overlay,
    _disks,
    _alerts,
)
