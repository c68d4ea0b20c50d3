"""Lists the folders outside the repository in which ordinary work writes: caches, stores and environments."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from loopwatch.agents import registry
from loopwatch.agents.kind import home
from loopwatch.core.model.settings import Agent
from loopwatch.process import system

# Under the home folder, by the program that writes there. It could not create its own, so a folder that is
# missing is made if that program is installed.
_STORES = {
    "npm": (".npm",),
    "pnpm": (".local/share/pnpm", ".local/state/pnpm"),
    "yarn": (".yarn",),
    "bun": (".bun/install",),
    "uv": (".local/share/uv",),
    "pipenv": (".local/share/virtualenvs",),
    "hatch": (".local/share/hatch",),
    "pdm": (".local/share/pdm", ".local/state/pdm"),
    "tox": (".local/share/virtualenv",),
    "conda": (".conda",),
    "cargo": (".cargo",),
    "go": ("go/pkg",),  # The rest of ~/go may hold the person's other projects.
    "java": (".m2", ".gradle"),
    "sbt": (".sbt", ".ivy2"),
    "dotnet": (".dotnet", ".nuget", ".local/share/NuGet"),
    "bundle": (".bundle", ".local/share/gem"),
    "composer": (".config/composer",),
    "mix": (".mix", ".hex"),
    "dart": (".pub-cache", ".dart-tool"),
    "cabal": (".cabal",),
    "stack": (".stack",),
}
# These are opened only where they exist.
_OTHER_STORES = (
    *(".pnpm-store", ".node-gyp", ".deno", ".gem", ".composer", ".rustup", ".ccache", ".opam", ".julia"),
    *(".konan", ".kotlin", ".android", ".conan2", ".swiftpm", ".virtualenvs", ".mamba", ".pixi", ".rattler"),
    *(".pyenv/shims", ".rbenv/shims", ".asdf/shims", ".local/share/mise", ".local/state/mise", ".volta"),
    *("Library/Caches", "Library/Logs", "Library/pnpm", "Library/Developer", "Library/org.swift.swiftpm"),
)
# Variables that move a cache or a store, or that name the active environment.
_NAMES_A_STORE = re.compile(
    r"(?i:.*(CACHE|CACHE_?(DIR|FOLDER|HOME|PATH|PREFIX)|STORE_DIR))|VIRTUAL_ENV|CONDA_PREFIX|CONDA_PKGS_DIRS"
    r"|UV_(PROJECT_ENVIRONMENT|PYTHON_INSTALL_DIR|TOOL_DIR)|(CARGO|RUSTUP|PNPM|GEM|COMPOSER|MIX|HEX)_HOME"
    r"|CARGO_TARGET_DIR|GRADLE_USER_HOME|NUGET_PACKAGES|DOTNET_CLI_HOME|BUNDLE_PATH|BUN_INSTALL|DENO_DIR"
    r"|WORKON_HOME|POETRY_VIRTUALENVS_PATH|PLAYWRIGHT_BROWSERS_PATH|HF_HOME"
)
_XDG_FOLDERS = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}


def temporary_folders(env: Mapping[str, str]) -> list[Path]:
    names = [env.get(name, "") for name in ("TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR")]
    return [Path(name).resolve() for name in (*system.temporary_folders(), *names) if os.path.isabs(name)]


def stores(env: Mapping[str, str]) -> list[Path]:
    """Returns tools' caches and package stores, and the active environment. It makes those that are due."""
    found = [_in_home(name, env) for name in _OTHER_STORES]
    due = [_in_home(".cache", env)]
    for program, names in _STORES.items():
        folders = [_in_home(name, env) for name in names]
        is_installed = shutil.which(program, path=env.get("PATH")) is not None
        (due if is_installed else found).extend(folders)
    for name, value in env.items():
        if os.path.isabs(value) and os.pathsep not in value and _NAMES_A_STORE.fullmatch(name):
            due.append(Path(value))
    due += [Path(entry, "pkg") for entry in env.get("GOPATH", "").split(os.pathsep) if os.path.isabs(entry)]
    make_folders(due)
    found += [*due, *_environments(env)]
    folders = [path.resolve() for path in found if os.path.isdir(path)]
    return [folder for folder in dict.fromkeys(folders) if not home(env).resolve().is_relative_to(folder)]


def agent_folders(agent: Agent, env: Mapping[str, str]) -> list[Path]:
    """Returns where an agent that the person's own command starts may keep its login and sessions.

    A script may start any of the known agents, and others keep their files under their own name.
    """
    if agent.shell_line is None:
        return []
    known = {name: kind.own_paths(env) for name, kind in registry.KINDS.items()}
    for name in registry.find_installed(env.get("PATH")):
        make_folders([path for path in known[name] if path.suffix != ".json"])
    found = [path for paths in known.values() for path in paths]
    for name in {agent.label, *re.split(r"[\W_]", agent.label)[:1]} - {""}:
        found += [home(env) / f".{name}", *(_in_home(f"{base}/{name}", env) for base in _XDG_FOLDERS)]
    return found


def make_folders(folders: list[Path]) -> None:
    """A sandbox can open only what exists."""
    for folder in folders:
        if not os.path.lexists(folder):
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True)


def _in_home(name: str, env: Mapping[str, str]) -> Path:
    for base, variable in _XDG_FOLDERS.items():
        if f"{name}/".startswith(f"{base}/") and os.path.isabs(env.get(variable, "")):
            return Path(env[variable] + name.removeprefix(base))
    return home(env) / name


def _environments(env: Mapping[str, str]) -> Iterator[Path]:
    """Yields the virtualenv whose programs come first on the PATH, and the packages that conda keeps."""
    for program in ("python", "python3"):
        if found := shutil.which(program, path=env.get("PATH")):
            prefix = Path(found).parent.parent
            if os.path.exists(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta"):
                yield prefix
    if conda := env.get("CONDA_EXE"):
        yield Path(conda).parent.parent / "pkgs"
    if mamba := env.get("MAMBA_ROOT_PREFIX"):
        yield Path(mamba, "pkgs")
