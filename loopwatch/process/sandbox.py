"""Confines a command with bubblewrap or Landlock, or on macOS with Seatbelt. Probe before relying on one."""

import contextlib
import functools
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.core.model.measurement import SandboxTool
from loopwatch.process import system

# As root, mounts alone leak: they can be undone, or passed by way of /proc/PID/root.
# No --die-with-parent: it would take away the grace of a command's children. The keeper ends them.
_NAMESPACES = ("--unshare-user", "--unshare-pid", "--cap-drop", "ALL")
# Against mere carelessness root keeps its rights over files, and every command its own pid and a way to nest.
_ROOT_CANNOT_MOUNT = ("--cap-drop", "CAP_SYS_ADMIN")
_LANDLOCK = Path(__file__).with_name("landlock.py")
_PRIVATE_IN_STRICT = ("/tmp", "/var/tmp", "/run/user")
_PROBE_SECONDS = 20
# Its arguments are a count, and that many paths.
_REMOVE = """(
  left=$1; shift
  for path; do [ $((left -= 1)) -ge 0 ] || break; printf '%s\\0' "$path"; done | xargs -0 rm -rf --
) || exit 126
shift $(($1 + 1))
"""
_STAND_IN = """
  exec </dev/null >/dev/null 2>&1
  git() { env -i PATH="$PATH" GIT_CONFIG_NOSYSTEM=1 GIT_DIR="$DIR" GIT_WORK_TREE="$TOP" git "$@"; }
  [ ! -e "$DIR/HEAD" ] && mkdir -p "$DIR" && cd "$TREE" && git init --template= || exit
  git -c core.bigFileThreshold=1 -c core.compression=1 add --all --ignore-errors .
  git -c user.name=loopwatch -c user.email=loopwatch@localhost -c gc.auto=0 -c maintenance.auto=false \\
    commit --quiet --allow-empty --message "The tree at the start of this lap. Earlier history is hidden."
"""
# Tests talk to servers of their own on this machine, as they can in an empty network namespace on Linux.
_LOOPBACK_ONLY = (
    "(deny network*)",
    '(allow network-bind network-inbound (local ip "localhost:*"))',
    '(allow network-outbound (remote ip "localhost:*"))',
    "(allow network* (local unix-socket) (remote unix-socket))",
)
# A Mac's ps is setuid, and no setuid program can start inside a sandbox.
_ALLOW_PS = '(allow process-exec (literal "/bin/ps") (with no-sandbox))'

Access = Literal["writable", "private", "read_only", "hidden"]


class EnclosingRepository(NamedTuple):
    top: Path
    git_dir: Path
    history: Path  # For a linked worktree, the git directory that it shares.


@dataclass(frozen=True)
class Confinement:
    """Where one path lies inside another, the inner one's rule holds. A path that is absent gets none."""

    tree: Path
    hidden: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()  # Visible and writable even under a hidden folder, or in strict.
    visible: tuple[Path, ...] = ()  # Read-only, even under a hidden folder.
    only_listed: bool = False  # All else is read-only.
    shared: tuple[Path, ...] = ()  # With only_listed: temporary folders and caches, which are writable.
    closed: tuple[Path, ...] = ()  # With only_listed: read-only, even inside a shared folder.
    landlock: bool = False  # It can do only_listed, and nothing else here.
    strict: bool = False  # All else is read-only, /tmp is private, and git's history is hidden.
    network: bool = True
    overlay: bool = False  # Writes to the tree are thrown away.
    upper: Path | None = None  # With overlay: files here lie over the tree's own.
    removed: tuple[str, ...] = ()  # With overlay: these paths, relative to the tree, are absent.

    @property
    def sealed(self) -> bool:
        """Tells whether it guards something that an agent has a reason to get at, and so needs namespaces."""
        return not self.only_listed or bool(self.hidden or self.read_only or self.strict or self.overlay)

    @property
    def elsewhere(self) -> Access:
        return "read_only" if self.strict or self.only_listed else "writable"


def confine(argv: Sequence[str], confinement: Confinement) -> list[str]:
    """Returns the command line that runs `argv` confined. It starts in the caller's folder."""
    if system.is_mac():
        return _seatbelt(argv, confinement)
    if confinement.landlock and not confinement.sealed:
        return _landlock(argv, confinement)
    return _bubblewrap(argv, confinement)


def cut_off(confinement: Confinement) -> Confinement:
    """Takes away every service, on Linux: the network, and the sockets that lie among files."""
    return replace(confinement, network=False, hidden=(*confinement.hidden, *_sockets()))


def _sockets() -> Iterator[Path]:
    rows = (row.split(maxsplit=7) for row in Path("/proc/net/unix").read_bytes().splitlines())
    bound = {Path(os.fsdecode(row[-1])) for row in rows if row[-1].startswith(b"/")}
    # A container is often lent its host's sockets there, and those are not listed.
    for path in bound.union(Path("/run").glob("*")):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(path.stat().st_mode):
                yield path


def may_write(confinement: Confinement, path: Path) -> bool:
    """Takes a real path, which need not exist."""
    rules = _rules(confinement)
    access = rules.get(path) or _access_around(path, rules) or confinement.elsewhere
    return access != "read_only" or path.parts[1:2] in (("dev",), ("proc",), ("sys",))


def tools() -> tuple[SandboxTool, ...]:
    """Returns what may confine writes on this system, the best first."""
    return ("seatbelt",) if system.is_mac() else ("bubblewrap", "landlock")


@functools.cache
def probe_writes(tool: SandboxTool, *, nested: bool = False) -> str | None:
    """Says why this tool cannot confine writes here, or None if it can.

    With `nested`, an agent's own sandbox has to start inside it.
    """
    if tool != "landlock" and (missing := _missing_program()):
        return missing
    try:
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as name:
            tree = Path(name, "tree").resolve()
            tree.mkdir()
            argv = ["/bin/sh", "-c", "(echo >../outside) 2>/dev/null; echo >inside"]
            if nested:
                argv = confine(argv, Confinement(tree, strict=True, network=False))
            confinement = Confinement(tree, only_listed=True, landlock=tool == "landlock")
            _run_probe(confine(argv, confinement), tree)
            holds = (tree / "inside").exists() and not (tree.parent / "outside").exists()
    except (OSError, subprocess.TimeoutExpired, LoopwatchError) as error:
        return one_line(str(error))
    return None if holds else f"{tool} ran, but confined nothing"


@functools.cache
def probe(*, strict: bool = False, overlay: bool = False, nested: bool = False) -> str | None:
    """Says why a sandbox of this kind does not hold here, or None if it does.

    With `nested`, it has another inside it.
    """
    if missing := _missing_program():
        return missing
    try:
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            return _try(Path(scratch).resolve(), strict=strict, overlay=overlay, nested=nested)
    except (OSError, subprocess.TimeoutExpired, LoopwatchError) as error:
        return one_line(str(error))


@functools.cache
def probe_namespaces() -> str | None:
    """Says why a program cannot make a user namespace here, as every sandbox on Linux must, or None if it
    can.
    """
    if not system.is_linux() or probe() is None or not shutil.which("unshare"):
        return None
    if shutil.which("bwrap"):
        return probe()
    try:
        argv = ["unshare", "--user", "--map-root-user", "true"]
        result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return one_line(result.stderr.decode(errors="replace")) if result.returncode else None


def remedy(obstacle: str) -> str:
    """Says what a person can do about an obstacle that a probe met, as a sentence."""
    if system.is_mac():
        return "macOS cannot start one sandbox inside another: run loopwatch from an ordinary terminal."
    if "not installed" in obstacle:
        return "Install bubblewrap, as with `sudo apt install bubblewrap`."
    return (
        "Allow user namespaces: on Ubuntu 24.04 give bwrap an AppArmor profile, in Docker add "
        "`--security-opt seccomp=unconfined`, and elsewhere raise the sysctl user.max_user_namespaces."
    )


def probe_tree(tree: Path) -> str | None:
    """Says why a confined agent could not work in this tree, or None if it could. Ask `probe` first."""
    argv = confine(["/bin/sh", "-c", 'test -w "$0"', str(tree.resolve())], Confinement(tree))
    result = subprocess.run(
        argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
    )
    if result.returncode == 0 or not os.access(tree, os.W_OK):
        return None
    return "the work tree is another user's, and root has no special rights in a sandbox"


def _missing_program() -> str | None:
    program = system.sandbox_program()
    if shutil.which(program):
        return None
    return "bubblewrap is not installed" if program == "bwrap" else "sandbox-exec is not installed"


def _run_probe(argv: list[str], tree: Path) -> bytes:
    result = subprocess.run(
        argv, cwd=tree, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS
    )
    if result.returncode:
        said = one_line(result.stderr.decode(errors="replace"))
        raise LoopwatchError(said or f"{argv[0]} exited with {result.returncode}")
    return result.stdout


def _try(scratch: Path, *, strict: bool, overlay: bool, nested: bool) -> str | None:
    tree = scratch / "tree"
    upper = scratch / "upper"
    secret = scratch / "secret"
    for folder in (tree, upper, secret):
        folder.mkdir()
        (folder / "file").write_text(folder.name)
    argv = ["/bin/sh", "-c", "command -p cat file ../secret/file 2>/dev/null; echo >written"]
    if nested:
        argv = confine(argv, Confinement(tree, strict=True, network=False))
    confinement = Confinement(
        tree, (secret,), strict=strict, overlay=overlay, upper=upper if overlay else None
    )
    argv = confine(argv, confinement)
    printed = _run_probe(argv, tree)
    if printed != (b"upper" if overlay else b"tree") or (tree / "written").exists() == overlay:
        return f"{argv[0]} ran, but confined nothing"
    return None


def _rules(confinement: Confinement) -> dict[Path, Access]:
    """Returns each real path's access, the outer before the inner."""
    tree = confinement.tree.resolve()
    rules: dict[Path, Access] = {}

    def add(access: Access, paths: Sequence[str | Path]) -> None:
        rules.update(
            (Path(os.path.realpath(tree / path)), access) for path in paths if os.path.exists(tree / path)
        )

    if confinement.strict:
        add("private", [*_PRIVATE_IN_STRICT, tempfile.gettempdir()])
    add("writable", confinement.shared)
    add("read_only", confinement.closed)
    add("writable", [tree, *confinement.writable])
    add("read_only", confinement.visible)
    add("hidden", confinement.hidden)
    for repository in repositories(tree) if confinement.strict else ():
        add("hidden", [repository.history])
        if (pointer := repository.top / ".git").is_file():
            add("read_only", [pointer])  # Without it, the next lap would not know what to hide.
    for path in (Path(os.path.realpath(tree / path)) for path in confinement.read_only):
        if rules.get(path, _access_around(path, rules)) not in ("hidden", "private"):
            add("read_only", [path])
    return dict(sorted(rules.items()))


def _access_around(path: Path, rules: dict[Path, Access]) -> Access | None:
    return next((rules[folder] for folder in path.parents if folder in rules), None)


def _pins(confinement: Confinement, rules: dict[Path, Access]) -> list[Path]:
    """Returns the folders that could be renamed to move a guarded path aside and put another in its place."""
    if not confinement.sealed:
        return []
    guarded = [path for path, access in rules.items() if access in ("read_only", "hidden")]
    folders = {folder for path in guarded for folder in path.parents[:-1]}
    return [
        folder
        for folder in folders
        if rules.get(folder, _access_around(folder, rules) or confinement.elsewhere) == "writable"
    ]


def repositories(tree: Path) -> list[EnclosingRepository]:
    """Returns the repositories that hold the tree, the nearest first."""
    found = []
    for top in (tree, *tree.parents):
        git_dir = top / ".git"
        if os.path.isfile(git_dir) and os.access(git_dir, os.R_OK):
            git_dir = top / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()
        if os.path.isfile(git_dir / "HEAD"):
            shared = git_dir / "commondir"
            history = git_dir / os.fsdecode(shared.read_bytes()).strip() if shared.is_file() else git_dir
            found.append(EnclosingRepository(top, git_dir.resolve(), history.resolve()))
    return found


def _bubblewrap(argv: Sequence[str], confinement: Confinement) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", *_isolation(confinement), *_mounts(confinement)]
    words += ["--proc", "/proc"] if confinement.sealed else ["--bind", "/proc", "/proc"]
    script = ""
    arguments = []
    if removed := _removable(confinement):
        script = _REMOVE
        arguments = [str(len(removed)), *removed]
    if confinement.strict:
        script += _stand_in_repository(confinement.tree.resolve())
    # The shell also gives 127 for a missing program, where bubblewrap would give 1.
    return [*words, "--", "/bin/sh", "-c", script + 'exec "$@"', "loopwatch", *arguments, *argv]


def _isolation(confinement: Confinement) -> list[str]:
    """Returns bubblewrap's flags for the namespaces, and for what lies outside every rule."""
    words: list[str] = []
    if confinement.sealed:
        words += _NAMESPACES
    elif os.getuid() == 0:
        words += _ROOT_CANNOT_MOUNT
    if confinement.strict:
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--unshare-ipc"]
    elif confinement.only_listed:
        words += ["--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev"]
    else:
        words += ["--dev-bind", "/", "/"]
    if not confinement.network:
        words.append("--unshare-net")
    if confinement.elsewhere == "read_only" or confinement.overlay:
        # The tree is on a file system of its own now, and git would not look above it for the repository.
        words += ["--setenv", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"]
    return words


def _mounts(confinement: Confinement) -> list[str]:
    tree = confinement.tree.resolve()
    rules = _rules(confinement)
    pins = _pins(confinement, rules)
    words = []
    for path in sorted({*rules, *pins}):
        access = rules.get(path)
        place = str(path)
        around = _access_around(path, rules) or confinement.elsewhere
        if confinement.overlay and path == tree:
            for layer in filter(None, (tree, confinement.upper)):
                words += ["--overlay-src", str(layer.resolve())]
            words += ["--tmp-overlay", place]
        elif access in ("hidden", "private"):
            words += ["--tmpfs", place] if path.is_dir() else ["--ro-bind", os.devnull, place]
        elif confinement.overlay and tree in path.parents and access != "writable" and around != "hidden":
            continue  # A bind would bring the real files back through the overlay.
        # Renames and hard links fail across mounts, so make none that changes nothing.
        elif access == "read_only":
            if around != "read_only":
                words += ["--ro-bind", place, place]
        elif around != "writable" or path in pins or (confinement.overlay and tree in path.parents):
            words += ["--dev-bind", place, place]
    return words


def _landlock(argv: Sequence[str], confinement: Confinement) -> list[str]:
    groups = {
        "w": (confinement.tree, *confinement.writable, Path("/dev"), Path("/proc")),
        "t": confinement.shared,
        "c": (*confinement.closed, *confinement.visible),
    }
    paths = [f"{letter}:{os.path.realpath(path)}" for letter, group in groups.items() for path in group]
    return [sys.executable, "-I", "-S", str(_LANDLOCK), *paths, "--", *argv]


def _removable(confinement: Confinement) -> list[str]:
    """Returns those of `removed` that are surely inside the overlay. Real files lie beyond a symlink."""
    if not confinement.overlay:
        return []
    layers = [layer.resolve() for layer in (confinement.tree, confinement.upper) if layer]
    removable = []
    for path in map(Path, confinement.removed):
        if path.name in ("", "..") or path.is_absolute():
            continue
        is_linked = any(os.path.realpath(layer / path.parent) != str(layer / path.parent) for layer in layers)
        is_replaced = any(os.path.lexists(upper / path) for upper in layers[1:])
        if not is_linked and not is_replaced:
            removable.append(str(layers[0] / path))
    return removable


def _stand_in_repository(tree: Path) -> str:
    """Agents and checks need `git status` and `git diff`. Give them one commit, of the tree as it is now."""
    for top, git_dir, _ in repositories(tree)[:1]:
        variables = {"TOP": top, "DIR": git_dir, "TREE": tree}
        return (
            "( "
            + " ".join(f"{name}={shlex.quote(str(path))}" for name, path in variables.items())
            + _STAND_IN
            + ")\n"
        )
    return ""


def _seatbelt(argv: Sequence[str], confinement: Confinement) -> list[str]:
    if confinement.overlay:
        raise LoopwatchError("macOS has no overlays")
    rules = _rules(confinement)
    profile = ["(version 1)", "(allow default)", _ALLOW_PS]
    if confinement.elsewhere == "read_only":
        profile += ["(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    if not confinement.network:
        profile += _LOOPBACK_ONLY
    # The last rule that matches holds. Paths go in as parameters, which need no quoting.
    paths = list(rules)
    for number, access in enumerate(rules.values()):
        where = f'(subpath (param "P{number}"))'
        profile.append(f"({'deny' if access == 'hidden' else 'allow'} file-read-data {where})")
        profile.append(f"({'deny' if access in ('hidden', 'read_only') else 'allow'} file-write* {where})")
    for rule, folders in (
        ("deny file-write-unlink", _pins(confinement, rules)),
        ("allow file-read-data", _passages(rules)),
    ):
        for folder in folders:
            profile.append(f'({rule} (literal (param "P{len(paths)}")))')
            paths.append(folder)
    parameters = [word for number, path in enumerate(paths) for word in ("-D", f"P{number}={path}")]
    return ["sandbox-exec", *parameters, "-p", "\n".join(profile), *argv]


def _passages(rules: dict[Path, Access]) -> list[Path]:
    """Returns the hidden folders on the way to something in view.

    Tools list them, as pytest does to find a test.
    """
    in_view = [path for path, access in rules.items() if access != "hidden"]
    folders = {folder for path in in_view for folder in path.parents}
    return sorted(
        folder for folder in folders if rules.get(folder, _access_around(folder, rules)) == "hidden"
    )
