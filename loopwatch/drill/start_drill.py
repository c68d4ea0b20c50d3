"""Makes the copy and starts the worker, under a keeper, so that no process of a drill can outlive it."""

import os
import sys
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import decode, one_line
from loopwatch.config.user_settings import REHEARSAL_VARIABLE
from loopwatch.core.model.settings import Settings
from loopwatch.drill.findings import DrillFinding, DrillJob
from loopwatch.drill.throwaway_copy import Copy
from loopwatch.host.gate_trial import gate_settings
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.start import inspect
from loopwatch.process.job import Job, JobSpec
from loopwatch.process.scratch_folder import scratch_folder
from loopwatch.store.folder import home
from loopwatch.supervisor.notify.terminal import TERMINAL_VARIABLE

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
