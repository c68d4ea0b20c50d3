"""Which sandbox a run gets, and what agent and checks may see and change in it."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.settings import Settings
from loopwatch.core.rules.conventions import Patterns
from loopwatch.process.sandbox import Confinement, confine, probe
from loopwatch.store.folder import LapFolder, RunFolder

_MOST_MOUNTS = 300  # Each costs time at every start. A change to the rest is still detected.
_NOT_SEARCHED = frozenset((".git", "node_modules", "__pycache__", ".venv", ".tox"))


def choose_protection(settings: Settings, tree: Path, own_sandbox: bool) -> Protection:
    if settings.sandbox == "off":
        return Protection("none", "the sandbox is off: tampering is detected, not prevented")
    if settings.sandbox == "strict":
        if obstacle := probe(strict=True, nested=own_sandbox):
            raise BadInput(
                f'sandbox = "strict" cannot be had here: {obstacle}. Mend that, or set sandbox = "auto".'
            )
        held = ["only the work tree can be changed", "git history is hidden", *_held(settings)]
        return Protection("strict", ", ".join(held if settings.network else [*held, "there is no network"]))
    if not (settings.oracle or settings.gate.protect):
        return Protection("none", "there is no oracle to hide and nothing to protect")
    obstacle = probe()
    if not obstacle and own_sandbox and probe(nested=True):
        obstacle = "the agent's own sandbox does not work inside another"
    if obstacle:
        risks = ["the oracle could be read"] if settings.oracle else []
        risks += ["changes to protected files are detected, not prevented"] if settings.gate.protect else []
        return Protection("none", f"{obstacle}, so {', and '.join(risks)}")
    return Protection("sandboxed", ", ".join(_held(settings)))


def _held(settings: Settings) -> list[str]:
    hidden = "the oracle and the runs' files are hidden" if settings.oracle else "the runs' files are hidden"
    return [hidden, "protected files are read-only"] if settings.gate.protect else [hidden]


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
    return confine(argv, replace(usual, writable=tuple(own_paths), visible=(*usual.visible, lap.prompt)))


def confinement(
    settings: Settings, tree: Path, folder: RunFolder, protection: Protection, env: Mapping[str, str]
) -> Confinement:
    """The work tree's own rule is the inner one, so a worktree under the hidden home stays in view."""
    if protection.level == "none":
        return Confinement(tree)
    oracle = [Path(settings.oracle.dir)] if settings.oracle and settings.oracle.dir else []
    read_only = tuple(_protected(settings, tree))[:_MOST_MOUNTS]
    hidden = (folder.home, *oracle)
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


def _protected(settings: Settings, tree: Path) -> Iterator[Path]:
    """The outermost paths that are protected whole. The notes must stay writable, wherever they are."""
    patterns = settings.gate.protect
    if not patterns:
        return
    protected = Patterns(patterns)
    exceptions = [pattern[1:].lstrip("/") for pattern in patterns if pattern.startswith("!")]
    notes = [os.path.normpath(note) for note in settings.notes]
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = sorted(os.scandir(tree / prefix), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            path = prefix + entry.name
            if entry.is_symlink() or entry.name in _NOT_SEARCHED or path in notes:
                continue
            if not entry.is_dir():
                if path in protected:
                    yield tree / path
            elif f"{path}/" in protected and not exceptions and not _any_inside(path, notes):
                yield tree / path
            else:
                pending.append(f"{path}/")


def _any_inside(folder: str, paths: list[str]) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
