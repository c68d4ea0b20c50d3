"""Decides which sandbox a run gets, and what agent and checks may see and change in it."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from loopwatch.agents import registry
from loopwatch.agents.kind import LapContext
from loopwatch.agents.kind import home as user_home
from loopwatch.agents.registry import Launch
from loopwatch.base.errors import BadInput
from loopwatch.base.text import listed
from loopwatch.config.user_settings import (
    USER_SETTINGS_FILE,
    config_folder,
    phone_may_be_set_up,
    user_settings_path,
)
from loopwatch.core.model.measurement import Protection, SandboxTool
from loopwatch.core.model.settings import Agent, Settings
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.gate import writable
from loopwatch.gate.pushes import blocking_pushes, guarding_gh, with_nested
from loopwatch.process import system
from loopwatch.process.sandbox import (
    Confinement,
    confine,
    probe,
    probe_tree,
    probe_writes,
    repositories,
    tools,
)
from loopwatch.store.folder import RunFolder
from loopwatch.workspace import own_work
from loopwatch.workspace.git import user_git

TOOL_NAMES = {"bubblewrap": "bubblewrap", "landlock": "Landlock", "seatbelt": "Seatbelt"}
_ANYWHERE = "a lap can change or delete any file of yours"
_MOST_MOUNTS = 300  # Each costs time at every start. A change to the rest is still detected.
_NOT_SEARCHED = frozenset((".git", "node_modules", "__pycache__", ".venv", ".tox"))
# On a Mac these start a sandbox of their own, which cannot be done inside ours.
_SELF_CONFINING = re.compile(r"\b(swift +(test|build|run|package)|xcodebuild|bazel(isk)?|sandbox-exec)\b")


def choose_protection(settings: Settings, tree: Path, own_sandbox: bool) -> Protection:
    """Picks the most that holds here. `tree` is the person's folder, also for a run in a worktree."""
    if settings.sandbox == "off":
        protection = Protection(
            "none", f'{_ANYWHERE}, since sandbox = "off". Tampering is detected, not prevented'
        )
    elif settings.sandbox == "strict":
        protection = _strict(settings, tree, own_sandbox)
    else:
        protection = _automatic(settings, tree, own_sandbox)
    return for_worktree(protection, tree) if settings.worktree else protection


def for_worktree(protection: Protection, persons_folder: Path) -> Protection:
    """Closes the folder that a worktree was made from, with its repository."""
    places = [persons_folder.resolve()]
    for repository in repositories(places[0])[:1]:
        places = [repository.top, repository.history]
    return structs.replace(protection, closed=tuple(dict.fromkeys([*protection.closed, *map(str, places)])))


def _strict(settings: Settings, tree: Path, own_sandbox: bool) -> Protection:
    if obstacle := probe(strict=True, nested=own_sandbox) or _check_with_a_sandbox(settings, tree):
        raise BadInput(
            f'sandbox = "strict" cannot be had here: {obstacle}. Mend that, or set sandbox = "auto".'
        )
    held = ["only the work tree can be changed", "git history is hidden", *_held(settings, tree)]
    return Protection("strict", ", ".join(held if settings.network else [*held, "there is no network"]))


def _automatic(settings: Settings, tree: Path, own_sandbox: bool) -> Protection:
    risks = _risks(settings)
    obstacle = _check_with_a_sandbox(settings, tree)
    if risks and not obstacle:
        unguarded = probe() or probe_tree(tree)
        if not unguarded and own_sandbox and probe(nested=True):
            unguarded = "the agent's own sandbox does not work inside one that hides files"
        if not unguarded:
            detail = f"{_writes(tools()[0], settings)}. Also, {', '.join(_held(settings, tree))}"
            return Protection("sandboxed", detail, tools()[0])
        risks = f"{unguarded}, so {risks}"
    tool = None if obstacle else working_tool()
    if tool is None:
        why = (obstacle or why_no_tool()).rstrip(".")
        sentences = [f"{_ANYWHERE}, since {why}", risks and f"So {_risks(settings)}"]
        return Protection("none", ". ".join(filter(None, sentences)))
    sentences = [_writes(tool, settings), f"But {risks}" if risks else ""]
    nests = not (own_sandbox and probe_writes(tool, nested=True))
    if not nests:
        sentences.append("The agent's own sandbox cannot start inside ours, so the agent keeps its own")
    return Protection("sandboxed", ". ".join(filter(None, sentences)), tool, guards=False, nests=nests)


def working_tool() -> SandboxTool | None:
    return next((tool for tool in tools() if probe_writes(tool) is None), None)


def why_no_tool() -> str:
    return ", and ".join((probe_writes(tool) or "").rstrip(".") for tool in tools())


def _writes(tool: SandboxTool, settings: Settings) -> str:
    place = "the worktree" if settings.worktree else "this repository"
    places = [place, "temporary folders", "caches", "the active environment", *settings.writable]
    allowed = f"{', '.join(places)} and the agent's own folders"
    return f"under {TOOL_NAMES[tool]}, laps and checks can write only to {allowed}"


def _risks(settings: Settings) -> str:
    """Says what is at stake where nothing can be hidden or made read-only. It is empty if nothing is."""
    risks = []
    if settings.oracle:
        risks.append("the oracle could be read")
    if settings.gate.protect:
        risks.append("changes to protected files are detected, not prevented")
    if phone_may_be_set_up():
        risks.append(f"your {USER_SETTINGS_FILE} could be read")
    return ", and ".join(risks)


def _check_with_a_sandbox(settings: Settings, tree: Path) -> str | None:
    if not system.is_mac():
        return None
    gate = settings.gate
    commands = [check.run for check in (*gate.checks, gate.done, settings.oracle) if check]
    if any("--disable-sandbox" in command for command in commands):
        return None
    programs = [found[0] for command in commands if (found := _SELF_CONFINING.search(command))]
    if not programs and (tree / "Package.swift").exists():
        programs = ["swift"]  # A script or a Makefile may start it.
    if not programs:
        return None
    obstacle = f"`{programs[0]}` starts a sandbox of its own, and macOS cannot put one inside another"
    if programs[0].startswith("swift"):
        obstacle += " (--disable-sandbox turns swift's off)"
    return obstacle


def _held(settings: Settings, tree: Path) -> list[str]:
    held = ["the oracle and the runs' files are hidden" if settings.oracle else "the runs' files are hidden"]
    if phone_may_be_set_up():
        held.append(f"your {USER_SETTINGS_FILE} is hidden")
    if settings.gate.protect:
        protected = PathPatterns(settings.gate.protect)
        held.append("protected files are read-only")
        if uncommitted := sorted(path for path in own_work.uncommitted_files(tree) if path in protected):
            held[-1] += f" (a change to the uncommitted {listed(uncommitted)} is only detected)"
    return held


def launch_confined(
    agent: Agent, context: LapContext, settings: Settings, folder: RunFolder, protection: Protection
) -> tuple[Launch, Confinement]:
    """Returns how to start an agent in the run's sandbox, with pushes blocked, and what confines it there.

    Every agent that loopwatch starts unattended goes through here.
    """
    env = registry.environment(agent, context.env)
    facts = registry.describe(agent, context.env)
    usual = confinement(settings, context.tree, folder, protection, env)
    own_paths = [*facts.own_paths, *map(Path, system.login_folders())]
    if protection.tool:
        own_paths += writable.agent_folders(agent, context.tree, env)
    guards = context.folder.path / "bin"
    visible = (*usual.visible, context.folder.prompt, guards)
    bounds = replace(usual, writable=(*usual.writable, *own_paths), visible=visible)
    is_inside = protection.level != "none" and (protection.nests or not facts.own_sandbox)
    # An agent's own sandbox has its own rules for temporary folders, and should open the rest as ours does.
    temporary = writable.temporary_folders(env)
    opened = [path for path in (*usual.writable, *usual.shared) if path not in temporary and path.is_dir()]
    start = registry.launch(agent, replace(context, confined=is_inside, writable=tuple(opened)))
    if protection.tool:
        _start_signing_agent(context.tree, env)
    variables = start.env | push_block(
        settings, context.tree, folder, protection, start.env, to_any_host=True
    )
    if not settings.agent.may_push:
        variables |= guarding_gh(guards, variables)
    argv = confine(start.argv, bounds) if is_inside else start.argv
    return replace(start, argv=argv, env=variables), bounds


def _start_signing_agent(tree: Path, env: Mapping[str, str]) -> None:
    """A signed commit needs gpg's helpers, which cannot start where the keys' folder is read-only."""
    keys = Path(env.get("GNUPGHOME") or user_home(env) / ".gnupg", "private-keys-v1.d")
    if not keys.is_dir() or user_git(tree).ask("config", "--bool", "commit.gpgsign") != "true":
        return
    for helper in ("gpg-agent", "keyboxd"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            argv = ["gpgconf", "--launch", helper]
            subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)


def push_block(
    settings: Settings,
    tree: Path,
    folder: RunFolder,
    protection: Protection,
    env: Mapping[str, str],
    *,
    to_any_host: bool = False,
) -> dict[str, str]:
    """Returns the variables under which a push to one of the project's remotes fails.

    A check gets no `to_any_host`, since the tests of a git tool read back the addresses that they make up.
    """
    if settings.agent.may_push:
        return {}
    places = [*with_nested(tree, own_work.nested_repositories(folder)), *map(Path, protection.closed[:1])]
    return blocking_pushes(places, env, to_any_host=to_any_host)


def _hidden_from_laps(settings: Settings, tree: Path, folder: RunFolder) -> tuple[Path, ...]:
    """Returns the files and folders that neither the agent nor a check may read, where there is a sandbox."""
    hidden = [folder.home]
    if settings.oracle and settings.oracle.dir:
        hidden.append(Path(settings.oracle.dir))
    if phone_may_be_set_up():
        hidden += _phone_secrets(tree)
    return tuple(hidden)


def _phone_secrets(tree: Path) -> list[Path]:
    """The whole folder where that can be done, since an editor's backup holds the topic too."""
    file = user_settings_path().resolve()
    folder = config_folder().resolve()
    if any(needed.resolve().is_relative_to(folder) for needed in (tree, Path.home())):
        return [file]
    if file.parent == folder:
        return [folder]
    return [folder, file]  # It is a link, as into a folder of dotfiles.


def confinement(
    settings: Settings, tree: Path, folder: RunFolder, protection: Protection, env: Mapping[str, str]
) -> Confinement:
    """The work tree's own rule is the inner one, so a worktree under the runs' home stays open."""
    chosen = [Path(path) for path in (*settings.writable, *protection.allowed)]
    writable.make_folders(chosen)
    bounds = Confinement(tree, writable=tuple(chosen))
    if protection.tool:
        bounds = _with_writes_confined(bounds, folder, protection, env)
    if not protection.hides:
        return bounds
    read_only = tuple(_protected(settings, tree, own_work.at_risk_in_a_stash(folder)))[:_MOST_MOUNTS]
    hidden = _hidden_from_laps(settings, tree, folder)
    return replace(
        bounds,
        hidden=hidden,
        visible=tuple(_tools(env, (tree, *hidden))) if protection.level == "strict" else (),
        read_only=read_only,
        strict=protection.level == "strict",
        network=settings.network,
    )


def _with_writes_confined(
    bounds: Confinement, folder: RunFolder, protection: Protection, env: Mapping[str, str]
) -> Confinement:
    tree = bounds.tree.resolve()
    user = user_home(env).resolve()
    ours = [folder.home, config_folder().resolve()]
    theirs = [Path(path) for path in protection.closed]
    opened = [*_repository_folders(tree, user, ours, theirs), *bounds.writable]
    closed = [*ours, *theirs]
    if not any(user.is_relative_to(path) for path in (tree, *opened)):
        closed.append(user)  # It may lie in a temporary folder.

    def is_apart(path: Path) -> bool:
        """A rule for a folder inside the tree would also bring its real files through an overlay."""
        in_theirs = any(path.is_relative_to(place) and not user.is_relative_to(place) for place in theirs)
        return not (in_theirs or path.is_relative_to(tree))

    shared = [*writable.temporary_folders(env), *writable.stores(tree, env)]
    return replace(
        bounds,
        only_listed=True,
        landlock=protection.tool == "landlock",
        writable=tuple(path for path in dict.fromkeys(opened) if not path.is_relative_to(tree)),
        shared=tuple(filter(is_apart, dict.fromkeys(shared))),
        closed=tuple(closed),
    )


def _repository_folders(tree: Path, user: Path, ours: list[Path], theirs: list[Path]) -> Iterator[Path]:
    """Yields the top of the repository that holds the tree, and its git folders."""
    for top, git_dir, history in repositories(tree)[:1]:
        if any(tree.is_relative_to(path) and not top.is_relative_to(path) for path in ours):
            return  # The repository holds the runs' home, and is not this run's.
        if not user.is_relative_to(top):  # A repository of dotfiles must not open the whole home.
            yield top
        yield git_dir
        # A commit in a linked worktree adds objects to the person's repository, and moves none of their refs.
        yield history / "objects" if history in theirs else history


def _tools(env: Mapping[str, str], apart: tuple[Path, ...]) -> Iterator[Path]:
    """A strict sandbox has a temporary folder of its own, which must not take programs off the PATH."""
    for entry in filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)):
        folder = Path(entry).resolve()
        if folder.parent.name == "node_modules" or os.path.exists(folder.parent / "pyvenv.cfg"):
            folder = folder.parent
        is_temporary = any(top in folder.parents for top in (Path("/tmp"), Path(tempfile.gettempdir())))
        if is_temporary and not any(folder.is_relative_to(path.resolve()) for path in apart):
            yield folder


def _protected(settings: Settings, tree: Path, uncommitted: Collection[str]) -> Iterator[Path]:
    """Yields the outermost paths that are protected whole. The notes must stay writable, wherever they are.

    So must the person's uncommitted files. `git stash` fails half way on one that is read-only, and then
    cannot be popped, which strands all their other edits in the stash.
    """
    patterns = settings.gate.protect
    if not patterns:
        return
    protected = PathPatterns(patterns)
    has_exceptions = any(pattern.startswith("!") for pattern in patterns)
    writable = set(map(os.path.normpath, settings.notes))
    writable.update(path for path in uncommitted if path in protected)
    pending = [""]
    while pending:
        prefix = pending.pop()
        for entry in _entries_to_search(tree / prefix):
            path = prefix + entry.name
            if path in writable:
                continue
            if not entry.is_dir():
                if path in protected:
                    yield tree / path
            elif f"{path}/" in protected and not (has_exceptions or _any_inside(path, writable)):
                yield tree / path
            else:
                pending.append(f"{path}/")


def _entries_to_search(folder: Path) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []
    return [entry for entry in entries if not entry.is_symlink() and entry.name not in _NOT_SEARCHED]


def _any_inside(folder: str, paths: Collection[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
