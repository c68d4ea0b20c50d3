"""Makes the copy and starts the worker, under a keeper, so that no process of a drill can outlive it.

With bubblewrap the copy is mounted over the original, for the drill's processes alone, so every path that
led to the original leads to the copy. Without it, the paths that can be found are rewritten.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import decode, one_line
from loopwatch.config.user_settings import REHEARSAL_VARIABLE
from loopwatch.core.model.settings import Check, Settings
from loopwatch.drill.findings import DrillFinding, DrillJob
from loopwatch.gate.shell_commands import simple_commands
from loopwatch.host.gate_trial import gate_settings
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.start import inspect
from loopwatch.process.job import Job, JobSpec
from loopwatch.process.scratch_folder import scratch_folder
from loopwatch.store.folder import home
from loopwatch.supervisor.notify.bell import TERMINAL_VARIABLE
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.git import locate
from loopwatch.workspace.repointing import Repointer

_LARGEST_TEXT_BYTES = 1 << 20


class Copy:
    def __init__(self, tree: Path, scratch: Path) -> None:
        # The whole repository, since a package's checks reach for its workspace. But not a home's dotfiles.
        top = (locate(tree) or (tree,))[0]
        self.original = tree if Path.home().resolve().is_relative_to(top) else top
        if scratch.is_relative_to(self.original):
            raise BadInput(f"The copy cannot be made inside {self.original}. Set TMPDIR to another folder.")
        self.root = scratch / "copy" / self.original.name
        self.tree = self.root / tree.relative_to(self.original)
        self.root.mkdir(parents=True)
        self.repointer = Repointer([self.original], self.root)

    def make(self, *, mounted: bool) -> None:
        try:
            copy_tree(self.original, self.root, None if mounted else self.repointer)
        except LoopwatchError as error:
            raise LoopwatchError(f"{error} TMPDIR sets where the copy goes.") from None

    def mount(self) -> list[str] | None:
        """Returns the words that start a program with the copy in the original's place, if that
        can be had.
        """
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            return None
        words = [bwrap, "--dev-bind", "/", "/", "--bind", str(self.root), str(self.original), "--"]
        # The gate's own sandbox has to work inside, or the drill would test a weaker gate.
        inner = [bwrap, "--unshare-user", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc", "true"]
        tried = subprocess.run([*words, *inner], stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
        return None if tried.returncode else words

    def moved_settings(self, settings: Settings) -> Settings:
        gate = settings.gate
        oracle = settings.oracle

        def moved_check(check: Check) -> Check:
            return replace(
                check,
                run=self.repointer.text(check.run),
                junit=check.junit and self.repointer.text(check.junit),
            )

        done = gate.done and moved_check(gate.done)
        checks = tuple(map(moved_check, gate.checks))
        return replace(
            settings,
            gate=replace(gate, done=done, checks=checks, files=tuple(map(self.repointer.text, gate.files))),
            oracle=oracle and replace(oracle, run=self.repointer.text(oracle.run)),
            setup=settings.setup and self.repointer.text(settings.setup),
        )

    def refuse_outside_scripts(self, settings: Settings) -> None:
        """A script that is not in the copy cannot be rewritten, and would do its work in the original."""
        checks = (*settings.gate.checks, settings.gate.done, settings.oracle)
        commands = [check.run for check in checks if check]
        oracle_dir = settings.oracle.dir if settings.oracle else None
        for command in (*commands, settings.setup or ""):
            for words in simple_commands(command):
                for word in words:
                    self._refuse_if_outside(re.sub(r"\$\{?ORACLE\}?", lambda _: oracle_dir or "", word))

    def _refuse_if_outside(self, word: str) -> None:
        word = os.path.expanduser(os.path.expandvars(word))
        script = Path(os.path.realpath(self.tree / (shutil.which(word) or word)))
        if script.is_relative_to(self.root) or script.is_relative_to(self.original):
            return
        text = _text_of(script)
        if self.repointer.text(text) != text:
            raise BadInput(
                f"{script} names {self.original}, so it would work on your files, not on the copy. "
                "Make it use the current folder, or install bubblewrap."
            )


def _text_of(path: Path) -> str:
    """Returns the content of a small text file, and an empty string for anything else."""
    try:
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES else b""
    except OSError:
        return ""
    return "" if b"\0" in content else os.fsdecode(content)


# These would lead to the person's repository, build folder or terminal.
_LEFT_OUT = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "CARGO_TARGET_DIR",
    TERMINAL_VARIABLE,
)


def settings_to_drill(tree: Path, file: Path | None, flags: Mapping[str, Any], only: str | None) -> Settings:
    """A drill tries the gate that `loopwatch check` would run."""
    return gate_settings(tree, file, flags, only)


def drill_folder() -> AbstractContextManager[Path]:
    return scratch_folder("drill")


class Drill:
    def __init__(self, settings: Settings, tree: Path, scratch: Path) -> None:
        refuse_inside_lap(home())  # It asks the oracle, and shows the answers.
        inspect(settings, tree, ours=False)
        self._scratch = scratch
        copy = Copy(tree, scratch)
        self._mount = copy.mount()
        copy.make(mounted=self._mount is not None)
        env = {name: value for name, value in os.environ.items() if name not in _LEFT_OUT}
        if self._mount is None:
            copy.refuse_outside_scripts(settings)
            settings = copy.moved_settings(settings)
            tree = copy.tree
            env = copy.repointer.environment(env)
            env["PYTHONDONTWRITEBYTECODE"] = "1"  # An editable install may still import the originals.
        # A repository above what was copied is the person's own.
        ceilings = os.pathsep.join(str(root.parent) for root in (copy.original, copy.root))
        self._env = env | {"LOOPWATCH_HOME": str(scratch / "home"), "GIT_CEILING_DIRECTORIES": ceilings}
        self._env[REHEARSAL_VARIABLE] = "1"
        self.order = DrillJob(settings, str(tree), str(copy.tree), str(scratch))

    def findings(self) -> Generator[DrillFinding, None, None]:
        """Yields each finding as soon as it is made."""
        order, log, errors = (self._scratch / name for name in ("order.json", "findings.jsonl", "errors.log"))
        order.write_bytes(msgspec.json.encode(self.order))
        argv = [*(self._mount or ()), sys.executable, "-m", "loopwatch.drill.drill_process", str(order)]
        told, ended = 0, None
        # Never in the work tree, whose modules could stand in for ours.
        with Job(
            JobSpec(argv=argv, cwd=Path(__file__).parents[2], env=self._env, log=log, stderr_log=errors)
        ) as job:
            while ended is None:
                ended = job.wait(0.1)
                lines = log.read_bytes().split(b"\n")[:-1] if log.exists() else []
                yield from (msgspec.json.decode(line, type=DrillFinding) for line in lines[told:])
                told = len(lines)
        if ended.code != 0:
            said = one_line(decode(errors.read_bytes()).strip().rpartition("\n")[2], 600)
            if ended.code == BadInput.exit_code:
                raise BadInput(said)
            raise LoopwatchError(f"The drill did not finish: {said or f'exit {ended.code}'}")
