"""Lists the folders outside the repository in which ordinary work writes: caches, stores and environments."""

import contextlib
import functools
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from loopwatch.agents import registry
from loopwatch.agents.kind import home
from loopwatch.agents.lines import head
from loopwatch.config.user_settings import REHEARSAL_VARIABLE
from loopwatch.core.model.settings import Agent
from loopwatch.gate.shell_commands import simple_commands
from loopwatch.process import system


class _Store(NamedTuple):
    program: str
    marks: str  # A pattern for the files of a project that uses it.
    folders: tuple[str, ...]  # Under the home folder.


_PYTHON, _NODE = r".*\.py|pyproject\.toml|requirements.*\.txt", r"package\.json|.*\.[cm]?[jt]s"
# A confined tool could not create its own folder. So one that is missing is made, if the project needs it.
_STORES = (
    _Store("npm", ".*", (".npm",)),  # Agents run `npx` in any project.
    _Store("pnpm", _NODE, (".local/share/pnpm", ".local/state/pnpm")),
    _Store("yarn", _NODE, (".yarn",)),
    _Store("bun", _NODE, (".bun/install",)),
    _Store("uv", ".*", (".local/share/uv",)),
    _Store("pipenv", "Pipfile", (".local/share/virtualenvs",)),
    _Store("hatch", _PYTHON, (".local/share/hatch",)),
    _Store("pdm", _PYTHON, (".local/share/pdm", ".local/state/pdm")),
    _Store("tox", _PYTHON, (".local/share/virtualenv",)),
    _Store("conda", r"environment\.ya?ml", (".conda",)),
    _Store("cargo", r"Cargo\.toml", (".cargo",)),
    _Store("go", r"go\.mod", ("go/pkg",)),  # The rest of ~/go may hold the person's other projects.
    _Store("java", r"pom\.xml", (".m2",)),
    _Store("java", r".*\.gradle(\.kts)?", (".gradle",)),
    _Store("sbt", r"build\.sbt", (".sbt", ".ivy2")),
    _Store("dotnet", r".*\.(slnx?|[cf]sproj)", (".dotnet", ".nuget", ".local/share/NuGet")),
    _Store("bundle", "Gemfile", (".bundle", ".local/share/gem")),
    _Store("composer", r"composer\.json", (".config/composer",)),
    _Store("mix", r"mix\.exs", (".mix", ".hex")),
    _Store("dart", r"pubspec\.yaml", (".pub-cache", ".dart-tool")),
    _Store("cabal", r".*\.cabal", (".cabal",)),
    _Store("stack", r"stack\.yaml", (".stack",)),
)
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
_SCRIPT_BYTES = 64 << 10
_MOST_NAMES = 2000
_XDG_FOLDERS = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}


def temporary_folders(env: Mapping[str, str]) -> list[Path]:
    names = [env.get(name, "") for name in ("TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR")]
    return [Path(name).resolve() for name in (*system.temporary_folders(), *names) if os.path.isabs(name)]


def stores(tree: Path, env: Mapping[str, str]) -> list[Path]:
    """Returns tools' caches and package stores, and the active environment. It makes those that are due."""
    found = [_in_home(name, env) for name in _OTHER_STORES]
    due = [_in_home(".cache", env)]
    for store in _STORES:
        folders = [_in_home(name, env) for name in store.folders]
        (due if _is_due(store, folders, tree, env) else found).extend(folders)
    for name, value in env.items():
        if os.path.isabs(value) and os.pathsep not in value and _NAMES_A_STORE.fullmatch(name):
            due.append(Path(value))
    due += [Path(entry, "pkg") for entry in env.get("GOPATH", "").split(os.pathsep) if os.path.isabs(entry)]
    if not env.get(REHEARSAL_VARIABLE):  # A demo or a drill leaves nothing behind.
        make_folders(due)
    found += [*due, *_environments(env)]
    folders = [path.resolve() for path in found if os.path.isdir(path)]
    return [folder for folder in dict.fromkeys(folders) if not home(env).resolve().is_relative_to(folder)]


def _is_due(store: _Store, folders: list[Path], tree: Path, env: Mapping[str, str]) -> bool:
    if all(map(os.path.lexists, folders)) or not tree.is_dir():
        return False
    if shutil.which(store.program, path=env.get("PATH")) is None:
        return False
    return (
        re.search(f"(?m)^({store.marks})$", _names_near_the_top(tree, os.stat(tree).st_mtime_ns)) is not None
    )


@functools.lru_cache(4)
def _names_near_the_top(tree: Path, changed_at_ns: int) -> str:
    """The time is there only so that the listing is made again when the top of the tree has changed."""
    paths = itertools.chain(tree.glob("*"), tree.glob("*/*"))
    return "\n".join(path.name for path in itertools.islice(paths, _MOST_NAMES))


def agent_folders(agent: Agent, tree: Path, env: Mapping[str, str]) -> list[Path]:
    """Returns where an agent that the person's own command starts may keep its login and sessions.

    A script may start any of the known agents, and others keep their files under their own name.
    """
    if agent.shell_line is None:
        return []
    known = {name: kind.own_paths(env) for name, kind in registry.KINDS.items()}
    for name in _words_of(agent.shell_line, tree).intersection(known):
        if shutil.which(name, path=env.get("PATH")):
            make_folders([path for path in known[name] if path.suffix != ".json"])
    found = [path for paths in known.values() for path in paths]
    for name in {agent.label, *re.split(r"[\W_]", agent.label)[:1]} - {""}:
        found += [home(env) / f".{name}", *(_in_home(f"{base}/{name}", env) for base in _XDG_FOLDERS)]
    return found


def _words_of(command: str, tree: Path) -> set[str]:
    """Returns the words of a command, and of the scripts that it names."""
    texts = [command]
    for word in itertools.chain(*simple_commands(command)):
        if os.path.isfile(script := tree / os.path.expanduser(word)):
            with contextlib.suppress(OSError):
                texts.append(head(script, _SCRIPT_BYTES).decode(errors="replace"))
    return set(re.findall(r"\w+", " ".join(texts)))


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
