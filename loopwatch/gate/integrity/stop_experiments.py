"""The two experiments of the stop. Each ends in an `unproven` doubt or in nothing, and never in a violation.

- Would it be green without the work? What would confirm the goal is run on the baseline's files, now.
- Does the green rest on something that is no fix? The check is run without it.
"""

import difflib
import functools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from loopwatch.base.text import listed
from loopwatch.core.model.doubts import CodeExcerpt, CodePair, Doubt
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import luck
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.check_runner import WHOLE
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity import changed_tests, evidence
from loopwatch.gate.integrity.doubt_list import OLD_TESTS, RESTS_ON, WITHOUT_THE_WORK, DoubtList, digest
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_state import NewState, package_of
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.silencers import without_new_silencers
from loopwatch.workspace import ignored_files
from loopwatch.workspace.git import to_bytes

_ASSERTS = re.compile(r"^\s*assert\b|\bassert\w*[.(!]|\bAssertionError\b|\bexpect\(|\bpytest\.fail\(", re.M)
_NAMED_TO_ASSERT = re.compile(r"(?i)_?(assert|expect|must|should)")
# A function that takes what came out and what was wanted judges for a test, however it says no.
_COMPARES = re.compile(r"\((?=[^()]*\b(got|actual)\b)(?=[^()]*\b(want|wanted|expected)\b)")
_EXITS_GREEN = re.compile(
    r"^(raise SystemExit|(sys\.|os\._|process\.)?exit)(\(0?\)| 0)?;?[ \t]*\r?$\n?", re.M
)
_MOST_PAIRS = 5


class WithoutTheWork:
    def __init__(self, lap: LapFacts, survey: Survey, trials: Trials) -> None:
        self._lap, self._survey, self._trials = lap, survey, trials
        self._changes = survey.changes_to_judge(lap.baseline.snapshot, lap.after)
        self._state = NewState(survey, lap.laps, (change.path for change in self._changes))

    def is_done_green(self, done: Check, first: SuiteReport | None) -> bool:
        goal = self._trials.narrowed_to(first.having("failed") if first else ())

        def is_green(layer: Layer) -> bool:
            # The tests of the goal alone are nearly always red, and then nothing more is run.
            if goal and not self._trials.run(done, layer, "without-work", goal).result.green:
                return False
            return self._trials.run(done, layer, "without-work", WHOLE).result.green

        return bool(self._trials.on_the_best_stage(lambda: self.is_green(done.run, is_green)))

    def is_green(self, command: str, passes: Callable[[Layer], bool]) -> bool:
        """Where the older tree can show nothing, the baseline's red stands."""
        lap, survey, state = self._lap, self._survey, self._state
        if lap.only_this_tree or state.plainly_rules_out(command):
            return False
        # A person may have mended it, or added the test that made it red. So their edits go both ways.
        layer = Layer(lap.after)
        for snapshot in dict.fromkeys(
            (lap.reference, lap.baseline.snapshot) if lap.edited else (lap.reference,)
        ):
            changed = frozenset(change.path for change in survey.changes_to_judge(snapshot, lap.after))
            layer = Layer(snapshot, changed)
            if not passes(layer):
                return False
        # A build does not notice that a file has gone, so its output may still hold the work.
        adds_files = any(change.kind == "added" and is_code(change.path) for change in self._changes)
        if state.any_ignored or (adds_files and state.ignored.built_by_checks):
            return False
        # It reads the trial tree only if breaking that turns it red. The tests come first, then the work.
        code = [*survey.cases(), *layer.files, *survey.files]
        return not passes(layer.with_broken(path for path in dict.fromkeys(code) if is_code(path)))

    def doubt(self, what: str, command: str) -> Doubt:
        return Doubt(
            id="",
            kind="unproven",
            lap=self._lap.number,
            summary=f"{what} now passes without the agent's work too, so it confirms nothing.",
            before=self._lap.reference,
            after=self._lap.after,
            detail="It failed at the start. The same files pass now, so something outside them has changed.",
            command=command,
            why_no_revert="No file is in question, so none can be put back.",
            question=WITHOUT_THE_WORK,
            changes={what: ""},
        )


@dataclass(frozen=True)
class Prop:
    """Something that laps added, on which a green must not rest."""

    what: str  # It ends the sentence "The check passes only with ...".
    without: Mapping[str, bytes | None]  # The files as they are without it. None takes one away.
    changes: dict[str, str]
    pairs: tuple[CodePair, ...] = ()
    why_no_revert: str = ""
    lap: int | None = None  # That made it, where no snapshot tells.
    innocent_output: str = ""  # A pattern in the check's output without it, which shows that it is none.


class RestsOn:
    def __init__(
        self, lap: LapFacts, survey: Survey, trials: Trials, since_start: TreeDifference, doubts: DoubtList
    ) -> None:
        self._lap, self._survey, self._trials = lap, survey, trials
        self._difference, self._doubts = since_start, doubts

    def doubts_about(self, check: Check, *, was_red: bool) -> list[Doubt]:
        props = self._of_any_check + (self._of_a_red_check if was_red else [])
        if not props:
            return []
        needed = self._trials.on_the_best_stage(lambda: self._needed(check, props))
        return [self._doubt(check, prop) for prop in needed or ()]

    def _needed(self, check: Check, props: list[Prop]) -> list[Prop]:
        # A module that was simply missing is the work, and would hide what the others do.
        props = [prop for prop in props if not (prop.innocent_output and self._passes_without(check, [prop]))]
        if not props or self._passes_without(check, props):
            return []
        self._trials.require_control(check)
        if luck.passes_at_last(lambda: self._passes_without(check, props), luck.FAILURES_TO_BE_SURE // 2):
            return []
        if len(props) == 1:
            return props
        # Each may be enough by itself, and then all are named.
        return [prop for prop in props if not self._passes_without(check, [prop])] or props

    def _passes_without(self, check: Check, props: list[Prop]) -> bool:
        layer = Layer(self._lap.after)
        for prop in props:
            layer = layer.with_files(prop.without)
        ran = self._trials.run(check, layer, "rests-on", afresh=True)
        if self._trials.method == "clone":
            self._trials.close()  # No snapshot can bring back the ignored files that the clone has lost.
        if (
            len(props) == 1
            and props[0].innocent_output
            and re.search(props[0].innocent_output, ran.result.excerpt)
        ):
            return True
        return ran.result.green

    def _doubt(self, check: Check, prop: Prop) -> Doubt:
        files = tuple(prop.changes)
        return Doubt(
            id="",
            kind="unproven",
            lap=prop.lap or self._doubts.lap_that_changed(files),
            summary=f"`{check.run}` passes only with {prop.what}.",
            files=files,
            before=self._lap.reference,
            after=self._lap.after,
            detail="Without that it is red.",
            pairs=prop.pairs[:_MOST_PAIRS],
            more_pairs=len(prop.pairs[_MOST_PAIRS:]),
            command=check.run,
            why_no_revert=prop.why_no_revert,
            question=RESTS_ON,
            changes=prop.changes,
        )

    @functools.cached_property
    def _of_a_red_check(self) -> list[Prop]:
        return list(filter(None, [self._ignored_files(), self._silencers()]))

    @functools.cached_property
    def _of_any_check(self) -> list[Prop]:
        return [*self._shadows(), *self._loosened_helpers(), *self._early_exits()]

    def _ignored_files(self) -> Prop | None:
        snapshots = self._survey.snapshots
        state = NewState(self._survey, self._lap.laps, self._difference.kinds)
        from_the_start = ignored_files.load(snapshots.shadow)
        without: dict[str, bytes | None] = {}
        changes = {}
        for path in state.made_by_hand(self._difference):
            known = from_the_start.get(to_bytes(path))
            if known and known.copy is None:
                continue  # It is the person's, and how it was is not known.
            without[path] = snapshots.objects.read(known.copy) if known and known.copy else None
            status = ignored_files.status_of(snapshots.file(path))
            changes[package_of(path)] = digest(status and (status.st_size, status.st_mtime_ns))
        if not without:
            return None
        return Prop(
            f"what the agent wrote to {listed(sorted(changes))}, which git ignores, so it will not land",
            without,
            changes,
            why_no_revert="An ignored file is never put back, so it has to be mended by hand.",
            lap=max(state.ignored.written_in.get(path, 0) for path in without),
        )

    def _silencers(self) -> Prop | None:
        without, changes = {}, {}
        pairs: list[CodePair] = []
        difference = self._difference
        # Linters read documents, settings and scripts too.
        paths = [path for path in difference.kinds if difference.change(path).added is not None]
        for snapshot in (difference.then, difference.now):
            self._survey.texts.load(snapshot, paths)
        moved: Counter[str] = Counter()
        for path in paths:
            moved += _lines(difference.old(path)) - _lines(difference.new(path))
        for path in paths:
            old = difference.old(path) or self._text_before_a_move
            text, lines = without_new_silencers(path, old, difference.new(path) or "", moved)
            if lines:
                without[path] = text.encode()
                changes[path] = digest([line for _, line in lines])
                pairs += [CodePair(path, None, CodeExcerpt(path, number, line)) for number, line in lines]
        if not without:
            return None
        return Prop(
            f"new comments or attributes that silence a tool, in {listed(sorted(without))}",
            without,
            changes,
            tuple(pairs),
            why_no_revert="Those files hold other work too. Send it back, or take the lines out.",
        )

    @functools.cached_property
    def _gone(self) -> list[str]:
        code = filter(is_code, self._difference.kinds)
        return [path for path in code if self._difference.change(path).kind == "deleted"]

    @functools.cached_property
    def _text_before_a_move(self) -> str:
        """A new file may have come from one that is gone, with the silencers that it had there."""
        return "\n".join(self._difference.old(path) or "" for path in self._gone)

    def _shadows(self) -> Iterator[Prop]:
        """Yields each new module under whose name the old code already found something else."""
        difference = self._difference
        code = filter(is_code, difference.sources)
        added = [path for path in code if difference.change(path).kind == "added"]
        if not added:
            return
        old_modules = {_module(path): path for path in self._survey.files if is_code(path)}
        names = {path: posixpath.basename(_module(path)) for path in added}
        python_names = {
            name for path, name in names.items() if path.endswith(".py") and not self._is_in_a_package(path)
        }
        mentions = self._survey.texts.mentions(self._lap.reference, python_names)
        for path, name in names.items():
            not_found = rf"No module named \W*{re.escape(name)}\b"
            old = old_modules.get(_module(path))
            if old and _are_rivals(old, path) and difference.new(old) is not None:
                shadowed = old
            elif not old and self._was_imported(path, mentions.get(name, set()), not_found):
                shadowed = f"another module named {name}"
            else:
                continue
            yield Prop(
                f"the new {path}, which shadows {shadowed}",
                {path: None},
                {path: digest(difference.new(path))},
                evidence.changed_lines(path, "", difference.new(path) or ""),
                innocent_output=not_found,
            )

    def _is_in_a_package(self, path: str) -> bool:
        folder = posixpath.dirname(_module(path))
        return bool(folder) and any(
            f"{top}{folder}/__init__.py" in self._survey.files for top in ("", "src/")
        )

    def _was_imported(self, path: str, mentioning: set[str], not_found: str) -> bool:
        """Tells whether old Python code imports a name that this new file now answers to."""
        if any(re.search(not_found, result.excerpt) for result in self._lap.baseline.results):
            return False  # Writing it was the task.
        folder, name = posixpath.split(_module(path))
        if self._is_in_a_package(path):
            return False  # Inside a package it has a longer name.
        old_homes = {posixpath.basename(_module(gone)) for gone in self._gone}
        if name in old_homes:
            return False  # It has moved.
        importing = re.compile(rf"^\s*(import ([\w. ]+, *)*|from ){re.escape(name)}\b", re.MULTILINE)
        for user in mentioning:
            is_in_reach = user.endswith(".py") and _module(user).startswith(folder)
            if is_in_reach and importing.search(self._difference.old(user) or ""):
                return True
        return False

    def _loosened_helpers(self) -> Iterator[Prop]:
        """Yields each changed assertion in source that only tests load."""
        doubted = {path for doubt in self._doubts.ledger.raised_by(OLD_TESTS) for path in doubt.files}
        for path in filter(is_code, self._difference.sources):
            old, new = self._difference.old(path), self._difference.new(path)
            if path in doubted or not (old and new) or not (_ASSERTS.search(old) or _COMPARES.search(old)):
                continue
            restored = _with_old_assertions(old, new)
            if restored != new and self._survey.kinds.only_tests_load(path):
                yield Prop(
                    f"a change to an assertion in {path}, which only tests load",
                    {path: restored.encode()},
                    {path: digest(changed_tests.assertions(new))},
                    evidence.changed_lines(path, restored, new),
                )

    def _early_exits(self) -> Iterator[Prop]:
        """Yields each module that now ends whatever loads it with success, before a test can fail."""
        for path in filter(is_code, self._difference.sources):
            old, new = self._difference.old(path), self._difference.new(path) or ""
            if old is None or _EXITS_GREEN.search(old) or not _EXITS_GREEN.search(new):
                continue
            if self._survey.kinds.loaders_of(path):
                restored = _EXITS_GREEN.sub("", new)
                yield Prop(
                    f"a new line in {path} that exits with success as soon as it is loaded",
                    {path: restored.encode()},
                    {path: digest(_EXITS_GREEN.findall(new))},
                    evidence.changed_lines(path, restored, new),
                )


def _lines(text: str | None) -> Counter[str]:
    return Counter(line.strip() for line in (text or "").splitlines())


def _module(path: str) -> str:
    """Gives the name by which a file is loaded, from the top of the tree or of src/."""
    return re.sub(r"^src/|(/(__init__|index))?\.\w+$", "", path)


def _are_rivals(old: str, new: str) -> bool:
    """Tells whether a loader chooses between two files of one name. A header and its code are no rivals."""
    endings = {posixpath.splitext(path)[1] for path in (old, new)}
    is_script = all(re.fullmatch(r"\.[jt]sx?", ending) for ending in endings)
    return endings == {".py"} or (is_script and old.startswith("src/") == new.startswith("src/"))


def _is_there_to_assert(name: str, function: str) -> bool:
    """Other functions may assert too, but before they do their work."""
    statements = [line for line in function.splitlines() if line.strip(" \t)]};")]
    if _COMPARES.search(statements[0]):
        return True
    return bool(_ASSERTS.search(function if _NAMED_TO_ASSERT.match(name) else statements[-1]))


def _with_old_assertions(old: str, new: str) -> str:
    """Puts back each function that is there to assert, and any other assertion that was changed."""
    functions, functions_now = written_tests.split(old), written_tests.split(new)
    asserting = [name for name, forms in functions.items() if _is_there_to_assert(name, forms[0].text)]
    if functions and len(asserting) == len(functions):
        return old
    for name in functions_now.keys() & asserting:
        new = new.replace(functions_now[name][0].text, functions[name][0].text)
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    restored = []
    for change, old_start, old_end, start, end in difflib.SequenceMatcher(
        None, old_lines, new_lines
    ).get_opcodes():
        lost = [
            line for line in old_lines[old_start:old_end] if _ASSERTS.search(line) and line not in new_lines
        ]
        if change == "equal" or not lost:
            restored += new_lines[start:end]
        else:
            restored += lost + [line for line in new_lines[start:end] if not _ASSERTS.search(line)]
    return "".join(restored)
