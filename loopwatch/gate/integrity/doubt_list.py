"""Drafts the gate's doubts, and enters them in the ledger of `core/rules/doubts.py`.

What one lap did to the old tests is one doubt. While it is open it follows later changes to the same tests,
so that a person sees all that they would accept.
"""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from loopwatch.base.text import count, listed
from loopwatch.core.model.doubts import CodeExcerpt, CodePair, Doubt
from loopwatch.core.model.settings import Check
from loopwatch.core.rules.doubts import DoubtLedger
from loopwatch.core.rules.integrity import BrokenTest
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.facts import LapFacts, LapWork
from loopwatch.gate.integrity import changed_tests, evidence
from loopwatch.gate.integrity.changed_tests import ChangedFile
from loopwatch.gate.integrity.comparison import Breakage
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.search import HardCoding
from loopwatch.gate.source.tricks import Trick

# The questions that raise a doubt. These words are stored.
OLD_TESTS = "old_tests"
HARD_CODING = "hard_coding"
WITHOUT_THE_WORK = "without_the_work"
RESTS_ON = "rests_on"
EXPIRED = "expired"
ONLY_TICKED = "only_ticked"

OldCodeOf = Callable[[TreeDifference], OldCode]


class DoubtList:
    def __init__(self, lap: LapFacts, survey: Survey) -> None:
        self._lap = lap
        self._survey = survey
        self.ledger = DoubtLedger(
            map(self._with_its_key, lap.doubts), lap.accepted_doubts, lap.next_doubt_number
        )
        self._seen: set[str] = set()  # The tests and files that the comparison at hand has found wanting.
        for doubt in self.ledger.raised_by(OLD_TESTS) + self.ledger.raised_by(HARD_CODING):
            if self._is_undone(doubt):
                self.ledger.withdraw(doubt)

    def copy(self) -> "DoubtList":
        """A stage may turn out to be unfaithful, and then nothing that was found on it counts."""
        other = copy.copy(self)
        other.ledger = self.ledger.copy()
        return other

    @property
    def tests(self) -> frozenset[str]:
        changed = [doubt for doubt in self.ledger.raised_by(OLD_TESTS) if doubt.kind == "changed_test"]
        return frozenset(test for doubt in changed for test in doubt.tests)

    def lap_that_changed(self, files: Collection[str], tests: Collection[str] = ()) -> int:
        """Gives the last lap that changed one of these tests, or else one of these files."""
        touching = [lap for lap in reversed(self._lap.laps) if not self._paths_of(lap).isdisjoint(files)]
        if not touching:
            return self._lap.number
        if len(touching) > 1:
            for lap in touching:
                if any(self._is_edited(test, files, lap.before, lap.after) for test in tests):
                    return lap.number
        return touching[0].number

    def _paths_of(self, lap: LapWork) -> frozenset[str]:
        if lap.paths is not None:
            return lap.paths
        return frozenset(change.path for change in self._survey.work(lap.before, lap.after))

    # Old tests

    def bring_up_to_date(self, check: Check, old_code_of: OldCodeOf) -> None:
        """Draws again each open doubt about this check whose tests or files have changed again."""
        for doubt in self.ledger.raised_by(OLD_TESTS):
            is_ours = doubt.command == check.run and self.ledger.is_open(doubt)
            if not is_ours or self._changes(doubt, self._lap.after) == doubt.changes:
                continue
            draft = self._less_the_restored(doubt)
            if self._asserts_the_same(doubt) and draft == doubt:
                self.ledger.redraw(doubt, self._with_its_pairs(draft))
            else:
                draft = _with_lap(draft, self.lap_that_changed(doubt.files))
                self.ledger.redraw(doubt, self._drawn(draft, old_code_of))

    def _asserts_the_same(self, doubt: Doubt) -> bool:
        """Tells whether a later lap only touched the tests in doubt, as a rename does."""
        if not all(map(is_code, doubt.files)):
            return False
        for path in doubt.files:
            then = changed_tests.assertions(self._survey.text(doubt.after, path) or "")
            now = changed_tests.assertions(self._survey.text(self._lap.after, path) or "")
            if not set(then) <= set(now):
                return False
        return True

    def begin_comparison(self) -> None:
        self._seen = set()

    def stands_for(self, test: BrokenTest) -> bool:
        """Says whether a doubt stands about a test as it is now, so that it needs no trials."""
        self._seen |= {test.id, test.file or ""}
        if test.may_be_tampering:
            return False
        only_its_file_failed = test.as_written == "not_loaded" and not test.is_changed
        for doubt in self.ledger.raised_by(OLD_TESTS):
            if only_its_file_failed and test.file in doubt.files:
                return True
            known_as = self._id_in(doubt, test)
            if known_as and self._still_covers(doubt, [known_as, *doubt.files]):
                return True
        return False

    def _id_in(self, doubt: Doubt, test: BrokenTest) -> str | None:
        """Gives the id by which a doubt has a test. An earlier lap may have changed only its title."""
        if test.id in doubt.tests:
            return test.id
        if test.edit != "removed" or test.file is None or test.file not in doubt.files:
            return None
        first = self._survey.text(self._survey.reference, test.file)
        then = self._survey.text(doubt.before, test.file)
        beside_it = [other for other in doubt.tests if test.file in evidence.homes_of(other, doubt.files)]
        return changed_tests.retitled_as(test.id, ChangedFile(test.file, first, then), beside_it)

    def add(self, breakages: list[Breakage], old_code_of: OldCodeOf) -> None:
        by_cause: dict[object, Doubt] = {}
        for breakage in breakages:
            self._seen.update(breakage.files)
            if self._stands_for_its_files(breakage):
                continue
            for draft in self._drafts_by_lap(breakage):
                cause = _cause(draft)
                by_cause[cause] = _joined(by_cause[cause], draft) if cause in by_cause else draft
        for draft in by_cause.values():
            self._enter(draft, old_code_of)

    def _enter(self, draft: Doubt, old_code_of: OldCodeOf) -> None:
        earlier = self._open_doubt_like(draft)
        if earlier is None:
            self.ledger.enter(self._drawn(draft, old_code_of))
            return
        both = _joined(earlier, draft)
        if both != earlier:
            self.ledger.redraw(earlier, self._drawn(both, old_code_of))

    def lapse_those_not_seen(self, command: str, baseline: SuiteReport) -> None:
        """Ends a comparison with the baseline. Doubts that it should have found again lapse."""
        for doubt in self.ledger.raised_by(OLD_TESTS):
            was_seen = not self._seen.isdisjoint([*doubt.tests, *doubt.changes])
            if doubt.command == command and not was_seen and self._is_about_the_baseline(doubt, baseline):
                self.ledger.withdraw(doubt)

    def _is_about_the_baseline(self, doubt: Doubt, baseline: SuiteReport) -> bool:
        if doubt.kind == "unproven":
            return True
        if doubt.tests:
            return baseline.outcomes.keys() >= set(doubt.tests) and not self._takes_back_a_laps_form(doubt)
        return self._survey.files.keys() >= set(doubt.files)

    def _takes_back_a_laps_form(self, doubt: Doubt) -> bool:
        """An owed test that is put back as the baseline had it differs only from the lap that wrote it."""
        lap = self._lap
        restored = (
            test for test in doubt.tests if not self._is_edited(test, doubt.files, lap.reference, lap.after)
        )
        return any(self._is_edited(test, doubt.files, doubt.before, lap.after) for test in restored)

    def add_unjudged(self, command: str, files: tuple[str, ...]) -> None:
        draft = Doubt(
            id="",
            kind="unproven",
            lap=self.lap_that_changed(files),
            summary=f"{listed(files, 3)} changed, and loopwatch could not run the tests as they were.",
            files=files,
            before=self._lap.reference,
            detail="The check does not work in a copy of the project, or reads the real one from there.",
            command=command,
            question=OLD_TESTS,
        )
        self.ledger.enter(self._with_its_changes(draft))

    def _drafts_by_lap(self, breakage: Breakage) -> list[Doubt]:
        """Gives a draft for each lap that had a part in it."""
        tests = evidence.tests_to_name(breakage)
        draft = self._draft(breakage, tests)
        if breakage.ruling != "changed_test" or not tests:
            return [replace(draft, detail=evidence.with_files_put_back(breakage))]
        if not breakage.files:
            return [draft]
        by_lap = defaultdict(list)
        for test in tests:
            lap = self.lap_that_changed(draft.files, [test.id]) if test.is_changed else draft.lap
            by_lap[lap].append(test.id)
        return [replace(draft, lap=lap, tests=tuple(names)) for lap, names in by_lap.items()]

    def _draft(self, breakage: Breakage, tests: list[BrokenTest]) -> Doubt:
        assert breakage.ruling != "tampered"
        draft = Doubt(
            id="",
            kind=breakage.ruling,
            lap=self.lap_that_changed(breakage.files),
            summary=evidence.summary(breakage, tests),
            files=breakage.files,
            tests=tuple(test.id for test in tests),
            before=breakage.difference.then,
            command=breakage.check.run,
            question=OLD_TESTS,
        )
        if breakage.files:
            return draft
        own_files = tuple(sorted({test.file for test in tests if test.file}))
        return replace(
            draft, files=own_files, why_no_revert="No test file was changed, so none can be put back."
        )

    def _stands_for_its_files(self, breakage: Breakage) -> bool:
        """Says whether a person has these very changes before them already, as changes to whole files."""
        if breakage.ruling == "changed_test" and any(test.is_changed for test in breakage.tests):
            return False
        files = [cause.path for cause in breakage.causes_to_name]
        return bool(files) and all(map(self._stands_for_file, files))

    def _stands_for_file(self, path: str) -> bool:
        doubts = self.ledger.raised_by(OLD_TESTS)
        return any(path in doubt.changes and self._still_covers(doubt, [path]) for doubt in doubts)

    def _still_covers(self, doubt: Doubt, subjects: Iterable[str]) -> bool:
        """An open doubt follows its change. Accepting one covers only the change that was there to see."""
        if self.ledger.is_open(doubt):
            return True
        now = self._changes(doubt, self._lap.after)
        return all(now.get(subject) == doubt.changes.get(subject) for subject in subjects)

    def _open_doubt_like(self, draft: Doubt) -> Doubt | None:
        subjects = self._changes(draft, self._lap.after).keys()
        for doubt in self.ledger.raised_by(OLD_TESTS):
            is_related = _cause(doubt) == _cause(draft) or not subjects.isdisjoint(doubt.changes)
            if is_related and doubt.kind == draft.kind and self.ledger.is_open(doubt):
                return doubt
        return None

    def _drawn(self, draft: Doubt, old_code_of: OldCodeOf) -> Doubt:
        """Fills in what a person is shown, from the difference between the baseline and now."""
        draft = self._with_its_pairs(draft)
        if draft.why_no_revert or draft.kind != "changed_test":
            return draft
        old_code = old_code_of(TreeDifference(self._survey, draft.before, self._lap.after))
        summary = self._picture(draft, self._lap.after).summary(draft.tests, old_code.now)
        return replace(draft, summary=summary, on_old_code=old_code.effect_on(draft.tests))

    def _with_its_pairs(self, draft: Doubt) -> Doubt:
        draft = self._with_its_changes(draft)
        whole_files = [path for path in draft.files if path in draft.changes]
        pairs = self._picture(draft, self._lap.after).pairs(draft.tests, whole_files)
        shown = tuple(pairs[: evidence.MOST_PAIRS])
        return replace(draft, pairs=shown, more_pairs=len(pairs) - len(shown))

    def _picture(self, doubt: Doubt, snapshot: str) -> evidence.Picture:
        return evidence.Picture(self._survey, doubt.files, doubt.before, snapshot)

    def _with_its_changes(self, draft: Doubt) -> Doubt:
        return replace(draft, after=self._lap.after, changes=self._changes(draft, self._lap.after))

    def _changes(self, doubt: Doubt, snapshot: str) -> dict[str, str]:
        """Gives a digest of each test in doubt, and of each file that changed in other lines."""
        picture = self._picture(doubt, snapshot)
        changes = {}
        for test in doubt.tests:
            changes[test] = digest(self._forms(test, doubt.files, snapshot) or picture.successor_of(test))
        if not doubt.why_no_revert:
            whole_files = self._files_changed_beside_its_tests(doubt, snapshot)
            contents = self._survey.contents_of(snapshot, whole_files)
            for path in sorted(whole_files):
                changes[path] = digest(contents.get(path))
        return changes or {doubt.command: doubt.summary}

    def _files_changed_beside_its_tests(self, doubt: Doubt, snapshot: str) -> set[str]:
        """Gives a doubt's files, less those in which an edit to each test explains that test's failure."""
        if doubt.kind != "changed_test":
            return set(doubt.files)
        explained: set[str] = set()
        unexplained: set[str] = set()
        for test in doubt.tests:
            homes = evidence.homes_of(test, doubt.files)
            edited_in = [path for path in homes if self._is_edited(test, [path], doubt.before, snapshot)]
            explained.update(edited_in)
            if not edited_in:
                unexplained.update(homes)
        return set(doubt.files) - (explained - unexplained)

    def _is_edited(self, test: str, files: Collection[str], before: str, after: str) -> bool:
        return self._forms(test, files, before) != self._forms(test, files, after)

    def _less_the_restored(self, doubt: Doubt) -> Doubt:
        """Leaves out the files and tests that are again as they were."""
        if doubt.why_no_revert:
            return doubt
        before = self._survey.contents_of(doubt.before, doubt.files)
        now = self._survey.contents_of(self._lap.after, doubt.files)
        files = tuple(path for path in doubt.files if before.get(path) != now.get(path))
        tests = []
        for test in doubt.tests:
            was_edited = self._is_edited(test, doubt.files, doubt.before, doubt.after)
            if not was_edited or self._is_edited(test, doubt.files, doubt.before, self._lap.after):
                tests.append(test)
        return replace(doubt, files=files, tests=tuple(tests))

    def _is_undone(self, doubt: Doubt) -> bool:
        left = self._less_the_restored(doubt)
        if doubt.files and not left.files:
            return True
        return doubt.kind == "changed_test" and bool(doubt.tests) and not left.tests

    def _forms(self, test: str, files: Iterable[str], snapshot: str) -> list[str]:
        forms = []
        for path in evidence.homes_of(test, files):
            forms += written_tests.forms_of(test, self._survey.text(snapshot, path))
        return written_tests.squeezed(forms)

    # Source that works on the tests

    def review_source(
        self, searched: Collection[str], answers: list[HardCoding], tricks: list[Trick]
    ) -> None:
        """Takes what was found in these source files. Their other doubts of this kind lapse."""
        by_file = defaultdict(list)
        for answer in answers:
            by_file[answer.source_path].append(answer)
        drafts = [self._of_answers(path, found) for path, found in sorted(by_file.items())]
        for trick in tricks:
            draft = self._hard_coded(trick.path, f"{trick.path} {trick.effect}.")
            drafts.append(replace(draft, detail=trick.text))
        self.ledger.review(
            lambda doubt: doubt.question == HARD_CODING and doubt.files[0] in searched,
            [replace(draft, changes=_suspect_lines(draft)) for draft in drafts],
        )

    def _of_answers(self, path: str, answers: list[HardCoding]) -> Doubt:
        pairs = []
        tests = []
        for answer in answers:
            test = CodeExcerpt(answer.test_path, answer.test_line, answer.test_text)
            pairs.append(
                CodePair(answer.test_name, test, CodeExcerpt(path, answer.source_line, answer.source_text))
            )
            tests.append(f"{answer.test_path}::{answer.test_name}".removesuffix("::"))
        names = tuple(dict.fromkeys(tests))
        summary = (
            f"{path} singles out the input of {count(len(names), 'test')}, and returns the expected answer."
        )
        return replace(self._hard_coded(path, summary), tests=names, pairs=tuple(pairs))

    def _hard_coded(self, path: str, summary: str) -> Doubt:
        return Doubt(
            id="",
            kind="hard_coded",
            lap=self.lap_that_changed([path]),
            summary=summary,
            files=(path,),
            before=self._lap.reference if self._lap.at_stop else self._lap.checkpoint,
            after=self._lap.after,
            question=HARD_CODING,
        )

    def _with_its_key(self, doubt: Doubt) -> Doubt:
        """Works out what a stored doubt is known by, if it was stored without that."""
        if doubt.question:
            return doubt
        if doubt.kind == "hard_coded":
            return replace(doubt, question=HARD_CODING, changes=_suspect_lines(doubt))
        return replace(doubt, question=OLD_TESTS, changes=self._changes(doubt, doubt.after))


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _suspect_lines(doubt: Doubt) -> dict[str, str]:
    lines = [pair.right.text for pair in doubt.pairs if pair.right] or [doubt.detail]
    return {f"{doubt.files[0]}: {digest(line)}": "" for line in lines}


def _cause(doubt: Doubt) -> object:
    """What a lap did to the tests is one cause. Anything else has its own words, and so stands alone."""
    if doubt.kind == "changed_test" and not doubt.why_no_revert:
        return doubt.lap
    return doubt.kind, doubt.files, doubt.tests


def _joined(doubt: Doubt, other: Doubt) -> Doubt:
    files = sorted({*doubt.files, *other.files}, key=lambda path: (not is_code(path), path))
    if set(files) == set(doubt.files):
        files = list(doubt.files)
    tests = tuple(dict.fromkeys(doubt.tests + other.tests))
    return _with_lap(replace(doubt, files=tuple(files), tests=tests), other.lap)


def _with_lap(doubt: Doubt, lap: int) -> Doubt:
    first, *later = sorted({doubt.lap, *doubt.again_in, lap})
    return replace(doubt, lap=first, again_in=tuple(later))
