"""Decides which sandbox a run gets, and what agent and checks may see and change in it."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.text import listed
from loopwatch.config.user_settings import (
    USER_SETTINGS_FILE,
    config_folder,
    phone_may_be_set_up,
    user_settings_path,
)
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.settings import Settings
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.process import system
from loopwatch.process.sandbox import Confinement, confine, probe, probe_tree
from loopwatch.store.folder import LapFolder, RunFolder
from loopwatch.workspace import own_work

_MOST_MOUNTS = 300  # Each costs time at every start. A change to the rest is still detected.
_NOT_SEARCHED = frozenset((".git", "node_modules", "__pycache__", ".venv", ".tox"))
# On a Mac these start a sandbox of their own, which cannot be done inside ours.
_SELF_CONFINING = re.compile(r"\b(swift +(test|build|run|package)|xcodebuild|bazel(isk)?|sandbox-exec)\b")


def choose_protection(settings: Settings, tree: Path, own_sandbox: bool) -> Protection:
    if settings.sandbox == "off":
        return Protection("none", "the sandbox is off: tampering is detected, not prevented")
    if settings.sandbox == "strict":
        if obstacle := probe(strict=True, nested=own_sandbox) or _check_with_a_sandbox(settings, tree):
            raise BadInput(
                f'sandbox = "strict" cannot be had here: {obstacle}. Mend that, or set sandbox = "auto".'
            )
        held = ["only the work tree can be changed", "git history is hidden", *_held(settings, tree)]
        return Protection("strict", ", ".join(held if settings.network else [*held, "there is no network"]))
    has_phone = phone_may_be_set_up()
    if not (settings.oracle or settings.gate.protect or has_phone):
        return Protection("none", "there is no oracle to hide and nothing to protect")
    obstacle = probe() or _check_with_a_sandbox(settings, tree)
    if has_phone and not obstacle:
        obstacle = probe_tree(tree)
    if not obstacle and own_sandbox and probe(nested=True):
        obstacle = "the agent's own sandbox does not work inside another"
    if obstacle:
        risks = []
        if settings.oracle:
            risks.append("the oracle could be read")
        if settings.gate.protect:
            risks.append("changes to protected files are detected, not prevented")
        if has_phone:
            risks.append(f"your {USER_SETTINGS_FILE} could be read")
        return Protection("none", f"{obstacle}, so {', and '.join(risks)}")
    return Protection("sandboxed", ", ".join(_held(settings, tree)))


def _check_with_a_sandbox(settings: Settings, tree: Path) -> str | None:
    if not system.is_mac():
        return None
    gate = settings.gate
    commands = [each.run for each in (*gate.checks, gate.done, settings.oracle) if each]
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


def confine_agent(
    argv: Sequence[str],
    settings: Settings,
    tree: Path,
    folder: RunFolder,
    protection: Protection,
    own_paths: Sequence[Path],
    lap: LapFolder,
) -> list[str]:
    if protection.level == "none":
        return list(argv)
    usual = confinement(settings, tree, folder, protection, os.environ)
    writable = (*own_paths, *map(Path, system.login_folders()))
    return confine(argv, replace(usual, writable=writable, visible=(*usual.visible, lap.prompt)))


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
    file, folder = user_settings_path().resolve(), config_folder().resolve()
    if any(needed.resolve().is_relative_to(folder) for needed in (tree, Path.home())):
        return [file]
    if file.parent == folder:
        return [folder]
    return [folder, file]  # It is a link, as into a folder of dotfiles.


def confinement(
    settings: Settings, tree: Path, folder: RunFolder, protection: Protection, env: Mapping[str, str]
) -> Confinement:
    """The work tree's own rule is the inner one, so a worktree under the hidden home stays in view."""
    if protection.level == "none":
        return Confinement(tree)
    read_only = tuple(_protected(settings, tree, own_work.at_risk_in_a_stash(folder)))[:_MOST_MOUNTS]
    hidden = _hidden_from_laps(settings, tree, folder)
    return Confinement(
        tree,
        hidden=hidden,
        visible=tuple(_tools(env, (tree, *hidden))) if protection.level == "strict" else (),
        read_only=read_only,
        strict=protection.level == "strict",
        network=settings.network,
    )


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
    exceptions = [pattern[1:].lstrip("/") for pattern in patterns if pattern.startswith("!")]
    notes = [os.path.normpath(note) for note in settings.notes]
    writable = {*notes, *(path for path in uncommitted if path in protected)}
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = sorted(os.scandir(tree / prefix), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            path = prefix + entry.name
            if entry.is_symlink() or entry.name in _NOT_SEARCHED or path in writable:
                continue
            if not entry.is_dir():
                if path in protected:
                    yield tree / path
            elif f"{path}/" in protected and not exceptions and not _any_inside(path, writable):
                yield tree / path
            else:
                pending.append(f"{path}/")


def _any_inside(folder: str, paths: Collection[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
