"""Keeps the gate's doubts from lap to lap, so that each is raised once and lapses when its cause is gone.

A doubt lapses at once when its files or its tests are as they were before. When a check is compared with the
baseline, the doubts that this comparison would have found again, and did not, lapse too.
"""

import copy
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from loopwatch.base.text import count, listed
from loopwatch.core.model.doubts import CodeExcerpt, CodePair, Doubt, DoubtFindings, DoubtKind
from loopwatch.core.rules.integrity import BrokenTest
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity import evidence
from loopwatch.gate.integrity.comparison import Breakage
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.search import HardCoding
from loopwatch.gate.source.tricks import Trick


class DoubtList:
    def __init__(self, lap: LapFacts, survey: Survey) -> None:
        self._lap, self._survey = lap, survey
        self._doubts = {doubt.id: doubt for doubt in lap.doubts if not self._is_undone(doubt)}
        self._number = lap.next_doubt_number
        self._under_review: set[str] = set()

    def copy(self) -> "DoubtList":
        """A stage may turn out to be unfaithful, and then nothing that was found on it counts."""
        other = copy.copy(self)
        other._doubts, other._under_review = dict(self._doubts), set()
        return other

    def findings(self) -> DoubtFindings:
        written = tuple(doubt for doubt in self._doubts.values() if doubt not in self._lap.doubts)
        return DoubtFindings(tuple(self._doubts), written)

    @property
    def tests(self) -> frozenset[str]:
        return frozenset(test for doubt in self._of_kind("changed_test") for test in doubt.tests)

    @property
    def any_unsettled(self) -> bool:
        return not self._lap.accepted_doubts.issuperset(self._doubts)

    def begin_review(self, command: str, baseline: SuiteReport | None) -> None:
        """Marks the doubts that a comparison of this check with the baseline has to find again."""
        self._under_review = {
            doubt.id
            for doubt in self._doubts.values()
            if doubt.command == command and self._is_about_the_baseline(doubt, baseline)
        }

    def end_review(self) -> None:
        for name in self._under_review:
            del self._doubts[name]
        self._under_review = set()

    def confirm(self, test: BrokenTest) -> bool:
        """Says whether a doubt stands about a test of the baseline, and keeps that doubt from lapsing."""
        covering = self._covering(test)
        self._under_review.difference_update(doubt.id for doubt in covering)
        return any(self._reaches_today(doubt, test) for doubt in covering)

    def covers_latest_form(self, test: BrokenTest) -> bool:
        """Says whether a doubt stands about a test as it is now. Accepting covers no later change."""
        for doubt in self._covering(test):
            if not self._is_accepted(doubt):
                self._show_latest_form(doubt, test)
                return True
            if self._reaches_today(doubt, test):
                return True
        return False

    def _reaches_today(self, doubt: Doubt, test: BrokenTest) -> bool:
        """Says whether a doubt is still open, or else the test is just as the person accepted it."""
        if not self._is_accepted(doubt):
            return True
        accepted = self._forms(test.id, doubt.files, doubt.after)
        if test.edit in ("edited", "removed") and test.file in doubt.files:
            return accepted == self._forms(test.id, doubt.files, self._lap.after)
        # What changed is not in the test's own lines, so only its files as a whole can tell.
        return test.as_written == "not_loaded" or self._are_same(doubt.files, doubt.after, self._lap.after)

    def add(self, breakage: Breakage, old_code: OldCode) -> None:
        assert breakage.ruling != "tampered"
        tests = evidence.tests_to_name(breakage)
        names = tuple(test.id for test in tests)
        files = breakage.files or tuple(sorted({test.file for test in tests if test.file}))
        if (breakage.ruling == "unproven" or not tests) and self._has(breakage, files):
            return
        is_test = breakage.ruling == "changed_test"
        doubt = Doubt(
            id="",
            kind=breakage.ruling,
            lap=self._lap.number,
            summary=evidence.summary(breakage, tests),
            files=files,
            tests=names,
            before=breakage.difference.then,
            after=self._lap.after,
            detail="" if is_test and tests else evidence.with_files_put_back(breakage),
            pairs=evidence.pairs(breakage, tests),
            on_old_code=old_code.effect_of(breakage.difference, names) if is_test else "not_measured",
            command=breakage.command,
            why_no_revert="" if breakage.files else "No test file was changed, so none can be put back.",
        )
        self._raise(doubt)

    def add_unjudged(self, command: str, files: tuple[str, ...]) -> None:
        if any(self._still_covers(doubt, files) for doubt in self._of_kind("unproven")):
            return
        summary = f"{listed(files, 3)} changed, and loopwatch could not run the tests as they were."
        detail = "The check does not work in a copy of the project, or reads the real one from there."
        lap = self._lap
        self._raise(
            Doubt(
                "",
                "unproven",
                lap.number,
                summary,
                files,
                (),
                lap.reference,
                lap.after,
                detail,
                command=command,
            )
        )

    def set_hard_coding(self, searched: Collection[str], found: list[HardCoding]) -> None:
        """Takes what was found in these source files. Their other doubts of this kind lapse."""
        fresh = list(found)
        for doubt in self._of_kind("hard_coded"):
            if doubt.files[0] not in searched or not doubt.tests:
                continue
            lines = {pair.right.text for pair in doubt.pairs if pair.right}
            same = [
                each for each in fresh if each.source_path == doubt.files[0] and each.source_text in lines
            ]
            fresh = [each for each in fresh if each not in same]
            if not same:
                del self._doubts[doubt.id]
        for path in sorted({each.source_path for each in fresh}):
            self._raise(self._of_hard_coding(path, [each for each in fresh if each.source_path == path]))

    def set_tricks(self, searched: Collection[str], found: list[Trick]) -> None:
        """Does the same for source that works on the tests in general, and so names none."""
        wanted = {(each.path, f"{each.path} {each.effect}.", each.text) for each in found}
        for doubt in self._of_kind("hard_coded"):
            if doubt.tests or doubt.files[0] not in searched:
                continue
            if (doubt.files[0], doubt.summary, doubt.detail) in wanted:
                wanted.remove((doubt.files[0], doubt.summary, doubt.detail))
            else:
                del self._doubts[doubt.id]
        lap = self._lap
        for path, summary, text in sorted(wanted):
            self._raise(
                Doubt("", "hard_coded", lap.number, summary, (path,), (), lap.checkpoint, lap.after, text)
            )

    def clear_hard_coding(self) -> None:
        for doubt in self._of_kind("hard_coded"):
            del self._doubts[doubt.id]

    def _of_hard_coding(self, path: str, found: list[HardCoding]) -> Doubt:
        pairs = tuple(
            CodePair(
                each.test_name,
                CodeExcerpt(each.test_path, each.test_line, each.test_text),
                CodeExcerpt(path, each.source_line, each.source_text),
            )
            for each in found
        )
        tests = tuple(
            dict.fromkeys(f"{each.test_path}::{each.test_name}".removesuffix("::") for each in found)
        )
        summary = (
            f"{path} singles out the input of {count(len(tests), 'test')}, and returns the expected answer."
        )
        lap = self._lap
        return Doubt(
            "", "hard_coded", lap.number, summary, (path,), tests, lap.checkpoint, lap.after, pairs=pairs
        )

    def _raise(self, doubt: Doubt) -> None:
        name = f"d{self._number}"
        self._number += 1
        self._doubts[name] = replace(doubt, id=name)

    def _has(self, breakage: Breakage, files: tuple[str, ...]) -> bool:
        """Says whether doubts stand already about these files, and keeps them from lapsing."""
        is_about_a_lap = breakage.difference.then != self._lap.reference
        related = [doubt for doubt in self._doubts.values() if doubt.kind == breakage.ruling]
        if breakage.ruling == "unproven":
            # A doubt about a whole file has put that very change before a person already.
            related += [doubt for doubt in self._of_kind("changed_test") if not doubt.tests]
        if breakage.ruling == "unproven" or is_about_a_lap:
            related = [doubt for doubt in related if self._still_covers(doubt, set(files) & set(doubt.files))]
        related = [doubt for doubt in related if set(doubt.files) & set(files) or doubt.files == files]
        covered = {path for doubt in related for path in doubt.files}
        old_files = {cause.path for cause in breakage.causes if not cause.added} or set(files)
        if not related or not covered.issuperset(old_files):
            return False
        self._under_review.difference_update(doubt.id for doubt in related)
        return True

    def _still_covers(self, doubt: Doubt, files: Collection[str]) -> bool:
        if not set(doubt.files).issuperset(files):
            return False
        return not self._is_accepted(doubt) or self._are_same(files, doubt.after, self._lap.after)

    def _covering(self, test: BrokenTest) -> list[Doubt]:
        return [
            doubt
            for doubt in self._of_kind("changed_test")
            if test.id in doubt.tests
            or (test.as_written == "not_loaded" and test.edit == "same" and test.file in doubt.files)
        ]

    def _show_latest_form(self, doubt: Doubt, test: BrokenTest) -> None:
        if test.file is None:
            return
        texts = (self._survey.text(snapshot, test.file) for snapshot in (doubt.before, self._lap.after))
        if latest := evidence.pair_for_test(test.id, test.file, *texts):
            others = tuple(pair for pair in doubt.pairs if pair.title != latest.title)
            self._doubts[doubt.id] = replace(doubt, pairs=(latest, *others)[: evidence.MOST_PAIRS])

    def _is_undone(self, doubt: Doubt) -> bool:
        if doubt.why_no_revert:
            return False
        if self._are_same(doubt.files, doubt.before, self._lap.after):
            return True
        if doubt.kind != "changed_test" or not doubt.tests:
            return False
        for test in doubt.tests:
            before, changed = (self._forms(test, doubt.files, each) for each in (doubt.before, doubt.after))
            if before == changed or before != self._forms(test, doubt.files, self._lap.after):
                return False
        return True

    def _is_about_the_baseline(self, doubt: Doubt, baseline: SuiteReport | None) -> bool:
        reference = self._lap.reference
        if doubt.kind == "unproven":
            return True
        if doubt.kind != "changed_test":
            return False
        if not doubt.tests:
            return self._are_same(doubt.files, doubt.before, reference)
        return all(
            baseline is not None
            and test in baseline.outcomes
            and self._forms(test, doubt.files, doubt.before) == self._forms(test, doubt.files, reference)
            for test in doubt.tests
        )

    def _forms(self, test: str, files: Iterable[str], snapshot: str) -> list[str]:
        texts = (self._survey.text(snapshot, path) for path in files)
        return written_tests.squeezed([form for text in texts for form in written_tests.forms_of(test, text)])

    def _are_same(self, files: Collection[str], one: str, other: str) -> bool:
        return self._survey.contents_of(one, files) == self._survey.contents_of(other, files)

    def _is_accepted(self, doubt: Doubt) -> bool:
        return doubt.id in self._lap.accepted_doubts

    def _of_kind(self, kind: DoubtKind) -> list[Doubt]:
        return [doubt for doubt in self._doubts.values() if doubt.kind == kind]
