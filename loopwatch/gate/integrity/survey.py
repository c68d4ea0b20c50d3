"""A project as it was before any lap's work: its files, what its checks rest on, and what they write."""

import functools
import posixpath
from collections.abc import Collection

from loopwatch.core.model.measurement import Change
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.rules import conventions, suite
from loopwatch.core.rules.conventions import PathPatterns, Role
from loopwatch.gate.earlier_attempts import CheckOutputs
from loopwatch.gate.integrity.file_kinds import FileKinds, FileRoles, drivers_among, is_code
from loopwatch.gate.outcomes import read_outcomes
from loopwatch.gate.runners import known_runners
from loopwatch.gate.shell_commands import CommandReach, looks_like_a_checker
from loopwatch.gate.source.inline_tests import may_hold_tests
from loopwatch.store.folder import RunFolder
from loopwatch.workspace.objects import TreeEntry, folders_of, selector
from loopwatch.workspace.snapshot_texts import SnapshotTexts
from loopwatch.workspace.snapshots import Snapshots


class Survey:
    def __init__(self, settings: Settings, snapshots: Snapshots, reference: str, folder: RunFolder) -> None:
        self.reference = reference
        self._folder = folder
        self.files = snapshots.files(reference)
        self.texts = SnapshotTexts(snapshots)
        self.outputs = CheckOutputs()
        self.snapshots = snapshots
        self._settings = settings
        gate = settings.gate
        self.done = gate.done
        self.checks = tuple(dict.fromkeys((*gate.checks, *filter(None, [gate.done]))))
        self.may_change = PathPatterns(gate.tests_may_change)
        self.required = PathPatterns(f"/{posixpath.normpath(path)}" for path in gate.files)
        self._notes = {posixpath.normpath(path) for path in (*settings.notes, SETTINGS_FILE)}
        self._is_no_note = selector(None, self._notes)
        self._junit = PathPatterns(
            f"/{posixpath.normpath(check.junit)}" for check in self.checks if check.junit
        )
        self._located: dict[str, bool] = {}
        self._reaches: dict[str, CommandReach] = {}

    def is_work(self, path: str) -> bool:
        return self._is_judged(path) and path not in self.outputs.rewritten

    def work(self, old: str, new: str) -> list[Change]:
        return [change for change in self._changes(old, new) if self.is_work(change.path)]

    def changes_to_judge(self, old: str, new: str) -> list[Change]:
        """Gives the work, and changes to files that checks rewrite too, since tests may read those."""
        changes = self._changes(old, new)
        return [change for change in changes if self._is_judged(change.path)]

    def _is_judged(self, path: str) -> bool:
        return self._is_no_note(path) and not self._is_output(path)

    def with_outputs_since(self, snapshot: str, settled: str) -> CheckOutputs:
        """Learns what checks write, from the tree before they ran and the tree after."""
        written = self.work(snapshot, settled)
        if not written:
            return self.outputs
        old_folders = {folder for path in self.snapshots.files(snapshot) for folder in folders_of(path)}
        created = set()
        rewritten = set()
        folders = set()
        for change in written:
            kind = self.kinds.by_name(change.path)
            # A runner writes a missing snapshot, and from then on that is a test's data.
            if kind in ("case", "support", "runner") or self.is_asked_for(change.path):
                continue
            is_added = change.kind == "added"
            new_folders = set(folders_of(change.path)) - old_folders
            if is_added and new_folders:
                folders.add(min(new_folders, key=len))
                created.add(change.path)
            elif is_added and kind not in ("maybe_test", "source"):
                created.add(change.path)
            elif kind != "source":  # A formatter rewrites source, which is still the agent's work.
                rewritten.add(change.path)
        added = {change.path for change in written if change.kind == "added"}
        known = self.outputs
        return CheckOutputs(
            created=known.created | created,
            rewritten=known.rewritten | rewritten,
            folders=known.folders | folders,
            created_work=known.created_work | (added - created),
        )

    def _is_output(self, path: str) -> bool:
        if path in self.outputs.created or (path.endswith(".xml") and path in self._junit):
            return True
        if known_runners.is_cache(path):
            return path not in self.required
        in_output_folder = not self.outputs.folders.isdisjoint(folders_of(path))
        return in_output_folder and not is_code(path) and not self.is_asked_for(path)

    def is_named_as_a_result(self, path: str) -> bool:
        """Says whether `files` or the goal names it. That a check reads it does not make it one."""
        return path in self.required or path in self._settings.goal

    def is_asked_for(self, path: str) -> bool:
        """Says whether the settings, the goal or a probe name a file, which makes it the agent's to write."""
        if self.is_named_as_a_result(path):
            return True
        reaches = (self.reach(check.run) for check in self.checks)
        return any(reach.names(path) and reach.is_probe for reach in reaches)

    def fingerprint(self, snapshot: str) -> str:
        changed = (change.path for change in self.snapshots.changes(self.reference, snapshot))
        less = self._notes.union(path for path in changed if not self.is_work(path))
        less |= self.outputs.created | self.outputs.rewritten
        return self.snapshots.fingerprint(self.reference, snapshot, less)

    def reach(self, command: str) -> CommandReach:
        if command not in self._reaches:
            self._reaches[command] = CommandReach(command, self.files, self._old_text, self._settings.goal)
        return self._reaches[command]

    @property
    def package_scripts(self) -> set[str]:
        return {name for check in self.checks for name in self.reach(check.run).scripts}

    @functools.cached_property
    def layout(self) -> FileRoles:
        named = {path: role for check in self.checks for path, role in self.reach(check.run).named.items()}
        for config in filter(conventions.CONFIGURES_SET_UP.search, self.files):
            loaded = conventions.set_up_files(config, self._old_text(config))
            named |= {path: "support" for path in loaded if path in self.files}
        # Files in which the baseline found tests. One with a plain name may be source, with doctests.
        for path in self._suites & self.files.keys():
            if not is_code(path) or any(map(looks_like_a_checker, path.split("/"))):
                named[path] = "case"
        for path in self._settings.gate.files:  # What the agent is told to write is the subject.
            named.pop(posixpath.normpath(path), None)
        return FileRoles(self._settings.gate.tests, named)

    @functools.cached_property
    def kinds(self) -> FileKinds:
        def tests_are_named() -> bool:
            return any(self.locates_tests(check.run) for check in self.checks)

        settings = self._settings
        drivers = self._drivers()
        return FileKinds(
            settings, self.layout, self.files, self.reference, self.texts, tests_are_named, drivers
        )

    def locates_tests(self, command: str) -> bool:
        """Says whether we know in which files a command's tests are, from its runner or from their ids."""
        if command not in self._located:
            has_known_runner = bool(self._suites and known_runners.named_in(self.reach(command).text))
            self._located[command] = has_known_runner or not self._suites.isdisjoint(self.files)
        return self._located[command]

    def may_read_answers(self, command: str) -> bool:
        """Says whether plain data that a probe reads may be the expected result, and not what is checked."""
        reach = self.reach(command)
        if reach.runs_project_code:
            return True
        # In `cmp out tests/wanted`, it is plain which side is the answer.
        named = reach.named_files(in_scripts_too=True)
        return reach.compares_files and not any(self.layout.role(path) == "support" for path in named)

    def _drivers(self) -> set[str]:
        """Gives the files that an unknown program is handed, as in `lua run.lua`. They may be its tests."""
        found: set[str] = set()
        for check in self.checks:
            reach = self.reach(check.run)
            if reach.is_probe or reach.lints or reach.judges_output or self.locates_tests(check.run):
                continue
            named = [path for path in reach.named_files() if is_code(path)]
            found |= {path for path in drivers_among(named) if path not in self._settings.goal}
        has_other_code = any(is_code(path) and path not in found for path in self.files)
        # A file that holds tests beside its code has only those put back.
        return {path for path in found if has_other_code and not may_hold_tests(self._old_text(path))}

    @functools.cached_property
    def _first_outcomes(self) -> dict[str, suite.Outcome]:
        return read_outcomes(self._folder, 0) or {}

    @functools.cached_property
    def _suites(self) -> set[str]:
        return set(map(suite.suite_of, self._first_outcomes))

    @functools.cached_property
    def red_tests(self) -> set[str]:
        """Gives the tests that failed at the baseline."""
        return {test for test, outcome in self._first_outcomes.items() if outcome == "failed"}

    @functools.cached_property
    def test_files(self) -> dict[str, Role]:
        """Gives the files that held tests, or their helpers and data, at the baseline."""
        roles = {path: self.layout.role(path) for path in self.files}
        return {path: role for path, role in roles.items() if role in ("case", "support")}

    @property
    def goal(self) -> str:
        return self._settings.goal

    def cases(self) -> list[str]:
        return [path for path, role in self.test_files.items() if role == "case"]

    def text(self, snapshot: str, path: str) -> str | None:
        return self.texts.get(snapshot, path)

    def contents_of(self, snapshot: str, paths: Collection[str]) -> dict[str, TreeEntry]:
        """Names the content of each of these files that the snapshot has, and whether it can be run."""
        return self.texts.entries(snapshot, paths)

    def is_inline_test(self, path: str) -> bool:
        """Says whether a file may hold both code and its tests, as in Rust."""
        return path.endswith(".rs") and self.layout.role(path) == "mixed"

    def _old_text(self, path: str) -> str:
        return self.text(self.reference, path) or ""

    def _changes(self, old: str, new: str) -> list[Change]:
        return self.snapshots.changes(old, new) if old != new else []
