"""A stand-in for the work tree, with some files as they were at another time. The tree is never written."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from loopwatch.base.errors import LoopwatchError
from loopwatch.gate.check_runner import CheckRunner, RunSite
from loopwatch.process.job import JobSpec, shell
from loopwatch.process.sandbox import probe
from loopwatch.workspace import checkout
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.objects import FILE
from loopwatch.workspace.repointing import Repointer
from loopwatch.workspace.snapshots import Snapshots

Method = Literal["overlay", "clone"]

_BROKEN = {".py": b"import os\nos._exit(97)\n", ".sh": b"exit 97\n"}
_MOST_BROKEN_FILES = 500


class StageNotFaithful(Exception):
    """What runs on this stage says nothing of the work tree."""


@dataclass(frozen=True)
class Layer:
    snapshot: str
    paths: frozenset[str] = frozenset()  # As they are, or are not, in the snapshot.
    contents: Mapping[str, bytes] = field(default_factory=dict)  # These lie on top.
    absent: frozenset[str] = frozenset()  # Taken away, whether or not a snapshot has them.

    @property
    def files(self) -> frozenset[str]:
        return self.paths.union(self.contents, self.absent)

    def with_files(self, files: Mapping[str, bytes | None]) -> "Layer":
        """Lays these contents on top. None takes a file away."""
        contents = {path: content for path, content in self.contents.items() if path not in files}
        absent = set(self.absent.difference(files))
        for path, content in files.items():
            if content is None:
                absent.add(path)
            else:
                contents[path] = content
        return Layer(self.snapshot, self.paths.difference(files), contents, frozenset(absent))

    def under(self, prefix: str) -> "Layer":
        """Moves what lies on top into a sub-folder. `paths` count from the snapshot's top already."""
        contents = {prefix + path: content for path, content in self.contents.items()}
        return Layer(self.snapshot, self.paths, contents, frozenset(prefix + path for path in self.absent))

    def with_broken(self, paths: Iterable[str]) -> "Layer":
        """Makes these files fail whatever runs them."""
        chosen = list(paths)[:_MOST_BROKEN_FILES]
        return self.with_files({path: _BROKEN.get(path[-3:], b"((( broken\n") for path in chosen})


class Stage:
    def __init__(
        self, method: Method, folder: Path, runner: CheckRunner, snapshots: Snapshots, now: str, prefix: str
    ) -> None:
        self.method = method
        self._prefix = prefix
        self._site = RunSite(runner.tree, prefix=prefix)
        self._top = self._site.top_of(runner.tree)
        self.folder = folder
        self._runner = runner
        self._snapshots = snapshots
        self._now = now
        self._clone = folder / "clone" / (self._top.name or "tree")
        self._repointer = Repointer([self._top], self._clone)
        self._laid: frozenset[str] = frozenset()
        self._uppers = 0

    def place(self, layer: Layer, env: Mapping[str, str] | None = None) -> RunSite:
        """Lays a layer over the tree, and returns where to run a command on it.

        That is good until the next call.
        """
        env = dict(env or {})
        layer = layer.under(self._prefix)
        if "CARGO_TARGET_DIR" in self._runner.env:  # cargo would take a build from here for the tree's own.
            env["CARGO_TARGET_DIR"] = str(self.folder / "target")
            (self.folder / "target").mkdir(exist_ok=True)
        site = replace(self._site, env=env, writable=(self.folder / "target",))
        if self.method == "overlay":
            self._uppers += 1
            upper = self.folder / f"upper{self._uppers}"
            (upper / self._prefix).mkdir(parents=True)
            way_up = "../" * self._prefix.count("/")
            removed = tuple(way_up + path for path in self._absent(layer))
            self._write(layer, upper)
            return replace(site, overlay=True, upper=upper / self._prefix, removed=removed)
        if not self._clone.exists():
            self._copy_tree()
        for laid in (Layer(self._now, self._laid - layer.files), layer):
            for path in self._absent(laid):
                with contextlib.suppress(OSError):
                    checkout.remove(self._clone, path)
            self._write(laid, self._clone)
        self._laid = layer.files
        env = self._repointer.environment(self._runner.env) | env
        return replace(site, root=self._clone / self._prefix, env=env)

    def _absent(self, layer: Layer) -> tuple[str, ...]:
        absent = layer.absent
        if layer.paths:
            absent |= layer.paths.difference(self._snapshots.files(layer.snapshot), layer.contents)
        return tuple(sorted(absent))

    def _write(self, layer: Layer, root: Path) -> None:
        try:
            if layer.paths:
                self._snapshots.export(layer.snapshot, layer.paths, root)
            for path, content in layer.contents.items():
                checkout.put(root, path, FILE, content)
        except (OSError, LoopwatchError) as error:
            raise StageNotFaithful from error

    def _copy_tree(self) -> None:
        """Copies the whole tree, ignored files too: the checks need their virtualenv and node_modules."""
        with self._runner.busy_with("copy for a") as tick:
            try:
                copy_tree(self._top, self._clone, self._repointer, lambda copied, total: tick())
            except LoopwatchError as error:
                raise StageNotFaithful from error


class Stages:
    """Tries the ways in which a stage can be had here, the best first."""

    def __init__(self, runner: CheckRunner, snapshots: Snapshots, prefix: str = "") -> None:
        """With a `prefix`, the snapshots are of the whole repository, and the runner works in that folder."""
        self._runner = runner
        self._snapshots = snapshots
        self._prefix = prefix
        self._overlay_works: bool | None = None

    def methods(self) -> tuple[Method, ...]:
        if self._overlay_works is None:
            self._overlay_works = self._runner.settings.sandbox != "off" and self._try_overlay()
        return ("overlay", "clone") if self._overlay_works else ("clone",)

    @contextlib.contextmanager
    def open(self, method: Method, now: str) -> Iterator[Stage]:
        with self._runner.temporary() as folder:
            yield Stage(method, folder, self._runner, self._snapshots, now, self._prefix)

    def _try_overlay(self) -> bool:
        """Tries an overlay on this very tree, since not every file system can lie under one."""
        if probe(overlay=True):
            return False
        runner = self._runner
        with runner.temporary() as folder:
            (folder / "upper").mkdir()
            argv = runner.confined(shell(":"), RunSite(runner.tree, True, folder / "upper"))
            command = JobSpec(argv, runner.tree, runner.env, runner.folder.scratch / "overlay.log")
            return runner.run("trying an overlay", command, 60).code == 0
