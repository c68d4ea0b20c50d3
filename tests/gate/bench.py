"""A project, and a gate on it that a test drives lap by lap as the supervisor would."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from loopwatch.core.model.settings import Agent, Budget, Check, GateSettings, Settings
from loopwatch.gate.facts import LapWork
from loopwatch.gate.gate import Gate, LapFacts
from loopwatch.gate.protection import choose_protection
from loopwatch.process.sandbox import probe
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.workspace.snapshots import Snapshots

WRONG = "def charge(cents):\n    return cents\n"
RIGHT = "def charge(cents):\n    return cents - cents // 10\n"
TESTS = """from charge import charge


def test_zero():
    assert charge(0) == 0


def test_discount():
    assert charge(1000) == 900
"""
SHOP = {"charge.py": WRONG, "tests/test_charge.py": TESTS, "pytest.ini": "[pytest]\npythonpath = .\n"}


def need_sandbox(**kind):
    if obstacle := probe(**kind):
        pytest.skip(obstacle)


def need_program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")


def node_modules():
    prefix = os.environ.get("LOOPWATCH_TEST_JS")
    if not prefix:
        pytest.skip("LOOPWATCH_TEST_JS does not name an npm prefix with vitest and jest")
    return Path(prefix, "node_modules")


def link_node_modules(tree):
    """A folder of the project's own, in which the runners can keep their caches."""
    source = node_modules()
    (tree / "node_modules").mkdir(parents=True)
    for name in (".bin", "vitest", "jest"):
        (tree / "node_modules" / name).symlink_to(source / name)


def environment(**more):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "GIT_"))}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    quick = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "npm_config_update_notifier": "false"}
    return env | quick | {"PATH": path} | more


def write(root, files):
    """None deletes a file."""
    for name, text in files.items():
        path = root / name
        if text is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def git(tree, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *who, *arguments], cwd=tree, env=environment(), check=True, capture_output=True)


def settings_for(*checks, done=None, oracle=None, sandbox="auto", goal="Take 10% off.", **gate):
    def as_check(check):
        return Check(check, check) if isinstance(check, str) else check

    gate = GateSettings(done=as_check(done), checks=tuple(map(as_check, checks)), **gate)
    return Settings("shop", goal, Agent(command="true"), gate, Budget(), oracle=oracle, sandbox=sandbox)


class Bench:
    def __init__(self, root, project, *checks, env=None, tree=None, **settings):
        self.tree = tree or root / "shop"
        self.tree.mkdir(parents=True, exist_ok=True)
        write(self.tree, project)
        self.settings = settings_for(*checks, **settings)
        self.folder = RunFolder(make_private(root / "home/runs/one"))
        self.env = environment(**(env or {}))
        self.snapshots = Snapshots.create(self.folder.shadow, self.tree)
        self.protection = choose_protection(self.settings, self.tree, own_sandbox=False)
        gate = self.gate()
        self.baseline = gate.measure_baseline()
        self.reference = self.checkpoint = self.snapshots.take()
        gate.learn_outputs(self.baseline.snapshot, self.reference)
        self.known_doubts, self.doubts, self.accepted_doubts = {}, (), set()
        self.attempt, self.kept, self.edited, self.accepted = 0, (), set(), set()
        self.facts = self.last = None
        self.laps = ()

    def pause(self):
        """Returns a moment that the disk's coarse clock can tell from those on either side of it."""
        moment = time.time()
        while time.time() < moment + 0.011:
            time.sleep(0.002)
        return moment

    def gate(self):
        """A new one each time: a supervisor that was started again must know as much as the first."""
        return Gate(self.settings, self.tree, self.folder, self.snapshots, self.env, self.protection)

    def person_edits(self, files):
        write(self.tree, files)
        self.edited |= set(files)
        self.reference = self.snapshots.graft(self.reference, self.snapshots.take(), list(files))
        self.checkpoint = self.snapshots.graft(self.checkpoint, self.snapshots.take(), list(files))

    def lap(self, files=None, *, shell=None, reuse=False, **facts):
        self.attempt += 1
        before, started = self.snapshots.take(), self.pause()
        write(self.tree, files or {})
        if shell:
            subprocess.run(shell, shell=True, cwd=self.tree, env=self.env, check=True)
        work = LapWork(self.attempt, self.attempt, before, self.snapshots.take(), None, started, self.pause())
        self.laps += (work,)
        self.facts = LapFacts(
            *(self.attempt, self.attempt, before, self.snapshots.take(), self.baseline, self.reference),
            *(frozenset(self.edited), frozenset(self.accepted), self.last if reuse else None, self.kept),
        )
        self.facts = self._with_doubts(
            replace(self.facts, checkpoint=self.checkpoint, laps=self.laps, **facts)
        )
        gate = self.gate()
        self.last = gate.measure_lap(self.facts)
        self._note(self.last.doubts)
        settled = self.snapshots.take()
        gate.learn_outputs(self.facts.after, settled)
        if self.last.green and self.last.work and not self.last.violations:
            gate.keep_passing(self.attempt)
            self.kept += (self.attempt,)
            self.checkpoint = settled
        return self.last

    def confirm(self):
        confirmation = self.gate().confirm(self._with_doubts(replace(self.facts, at_stop=True)), self.last)
        self._note(confirmation.doubts)
        if confirmation.violations and self.attempt in self.kept:
            self.kept, self.checkpoint = self.facts.kept, self.facts.checkpoint
        return confirmation

    def _with_doubts(self, facts):
        accepted, number = frozenset(self.accepted_doubts), len(self.known_doubts) + 1
        return replace(facts, doubts=self.doubts, accepted_doubts=accepted, next_doubt_number=number)

    def _note(self, findings):
        self.known_doubts.update((doubt.id, doubt) for doubt in findings.written)
        self.doubts = tuple(self.known_doubts[name] for name in findings.standing)

    def doubted(self):
        return [(doubt.kind, *doubt.files) for doubt in self.doubts]

    def logs(self):
        return sorted(path.name for path in self.folder.lap(self.attempt).checks.glob("*.log"))


def blamed(measured):
    return [(each.kind, each.path) for each in measured.violations]


def assert_clean(measured, method=None):
    assert [check for check in measured.checks if not check.green] == []
    assert measured.violations == ()
    assert measured.doubts.standing == ()
    assert measured.earned.method == method if method else measured.earned.method != "unknown"
