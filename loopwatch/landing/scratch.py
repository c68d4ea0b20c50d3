"""A copy of the project for hooks and checks to run in. It is made only when one has to."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from loopwatch.base.secrets import mask
from loopwatch.gate.check_runner import CheckRunner
from loopwatch.landing.landed import note_step
from loopwatch.landing.repository import Repository, persons_variables
from loopwatch.landing.work import StoredRun
from loopwatch.process.job import Job
from loopwatch.store.folder import make_private
from loopwatch.workspace import checkout
from loopwatch.workspace.git import Git, user_git
from loopwatch.workspace.setup_command import run_setup
from loopwatch.workspace.worktrees import Worktree, make_worktree, remove_worktree

Tick = Callable[[str, Job, Path], None]


class ScratchCopy:
    """It is a copy of the run's tree where that is still there, so it has what laps installed."""

    def __init__(
        self, member: StoredRun, repository: Repository, tick: Tick, secrets: Collection[str]
    ) -> None:
        self._member = member
        self._repository = repository
        self._tick = tick
        self._secrets = secrets
        self._path = member.folder.landing / "copy"
        self._lent: Mapping[str, tuple[str, bytes]] = {}
        self.logs = make_private(member.folder.landing)
        self._step = ""
        note_step(member.folder, "")  # A kill may have left one.

    def close(self) -> None:
        remove_worktree(self._path)
        self.announce("")

    def announce(self, step: str) -> None:
        """Says what is being done in the copy, since a person may be waiting for it."""
        if step != self._step:
            self._step = step
            note_step(self._member.folder, mask(step, self._secrets))

    def _announce_copying(self, copied: int, total: int) -> None:
        share = f": {copied * 10 // total * 10}% of {total:,} files" if total else ""
        self.announce(f"Copying the project{share}")

    @cached_property
    def worktree(self) -> Worktree:
        run = self._member.run
        repository = self._repository
        source = repository.run_folder
        if run.settings.worktree and os.path.isdir(run.tree):
            source = Path(run.tree)
        remove_worktree(self._path)  # A kill may have left one.
        worktree = make_worktree(
            source, self._path, commands=run.settings.commands, progress=self._announce_copying
        )
        if not run.settings.worktree:
            worktree.drop_port()  # The run's checks had none.
        git_dir = worktree.top / ".git"
        with open(make_private(git_dir / "objects/info") / "alternates", "ab") as alternates:
            alternates.write(bytes(repository.common_dir / "objects") + b"\n")
        if "filter.lfs.clean" in repository.config and "lfs.storage" not in repository.config:
            user_git(worktree.top)("config", "lfs.storage", bytes(repository.common_dir / "lfs"))
        return worktree

    @property
    def git(self) -> Git:
        return user_git(self.worktree.top)

    @cached_property
    def runner(self) -> CheckRunner:
        run = self._member.run
        env = self.worktree.environment(self._variables())
        return CheckRunner(
            run.settings, self.worktree.tree, self._member.folder, env, run.protection, None, self._tick
        )

    def lend(self, files: Mapping[str, tuple[str, bytes]]) -> None:
        """Has `check_out` add these files, each with its mode and content, where a commit lacks them."""
        self._lent = files

    def begin_again(self, snapshot: str) -> None:
        """Makes a new copy, with the files of this snapshot of the run's."""
        for made in ("worktree", "runner"):
            self.__dict__.pop(made, None)
        snapshots, shadow = self._member.snapshots, self.logs / "copy.git"
        try:
            snapshots.for_copy(shadow, self.worktree.tree).restore(snapshot)
        finally:
            shutil.rmtree(shadow, ignore_errors=True)
        changes = snapshots.objects.differences(self._member.run.trees.reference, snapshot)
        self.runner.look_at(snapshots.files(snapshot), [change.path for change in changes])

    def check_out(self, commit: str, since: str | None = None) -> None:
        """Checks are told which files have changed `since` that other commit."""
        repository = self._repository
        self.worktree.check_out(commit)
        for path, (mode, content) in self._lent.items():
            if checkout.make_way(self.worktree.top, path):
                checkout.put(self.worktree.top, path, mode, content)
        tree = repository.tree_of(commit)
        changes = repository.objects.differences(repository.tree_of(since or commit), tree)
        files = self._from_run_folder(repository.objects.entries(tree))
        self.runner.look_at(files, self._from_run_folder(change.path for change in changes))

    def _from_run_folder(self, paths: Iterable[str]) -> list[str]:
        prefix = self._repository.prefix
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        """Runs `setup`, since the target may need other packages. What it starts lives meanwhile."""
        run = self._member.run
        services = None
        if run.settings.setup:
            env = self.worktree.environment(self._variables(), for_setup=True)
            env["LOOPWATCH_ORIGIN"] = str(self._repository.run_folder)
            self.announce("Running `setup`")
            services = run_setup(run.settings.setup, self.worktree.tree, env, self.logs / "setup.log")
        try:
            yield
        finally:
            if services:
                services.end()
            self.worktree.put_back_installs()

    def _variables(self) -> dict[str, str]:
        """Puts the run's PATH first, since the shell that lands may lack the project's tools."""
        env = persons_variables()
        folders = [self._member.run.created.origin.path, env.get("PATH", "")]
        return env | {"PATH": os.pathsep.join(dict.fromkeys(filter(None, folders)))}
