"""Finds the props: what laps added that is no fix, and on which a green must therefore not rest.

A prop is only a suspect. The stop runs the check without it, and one that is not needed costs just that run.
"""

import difflib
import functools
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from loopwatch.base.text import listed
from loopwatch.core.model.doubts import CodeExcerpt, CodePair
from loopwatch.core.rules.ignored_work import package_of
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity import changed_tests, evidence, rote_answers
from loopwatch.gate.integrity.doubt_list import digest
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_state import NewState
from loopwatch.gate.integrity.reaches import Reaches
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import surroundings, written_tests
from loopwatch.gate.source.silencers import without_new_silencers
from loopwatch.gate.source.surroundings import has_word
from loopwatch.gate.source.syntax import LARGEST_FILE_CHARS
from loopwatch.gate.source.tricks import find_tricks
from loopwatch.workspace import ignored_files
from loopwatch.workspace.git import to_bytes

_ASSERTS = re.compile(r"^\s*assert\b|\bassert\w*[.(!]|\bAssertionError\b|\bexpect\(|\bpytest\.fail\(", re.M)
_NAMED_TO_ASSERT = re.compile(r"(?i)_?(assert|expect|must|should)")
# A function that takes what came out and what was wanted judges for a test, however it says no.
_COMPARES = re.compile(r"\((?=[^()]*\b(got|actual)\b)(?=[^()]*\b(want|wanted|expected)\b)")
_RUNS_CODE = re.compile(r"\b(def|function|func|fn|class|lambda|return)\b|\) *=>")
_NAMES_CASES = re.compile(r"""(?i)(cases|samples|examples|vectors|expected|want(ed)?)["']? *[:=]""")
_EXITS_GREEN = re.compile(
    r"^(raise SystemExit|(sys\.|os\._|process\.)?exit)(\(0?\)| 0)?;?[ \t]*\r?$\n?", re.M
)
_HOLDS_OTHER_WORK = "Those files hold other work too. Send it back, or take the lines out."


@dataclass(frozen=True)
class Prop:
    what: str  # It ends the sentence "The check passes only with ...".
    without: Mapping[str, bytes | None]  # The files as they are without it. None takes one away.
    changes: dict[str, str]
    pairs: tuple[CodePair, ...] = ()
    why_no_revert: str = ""
    lap: int | None = None  # That made it, where no snapshot tells.
    innocent_output: str = ""  # A pattern in the check's output without it, which shows that it is none.


class Props:
    def __init__(
        self, lap: LapFacts, survey: Survey, since_start: TreeDifference, doubted: Collection[str]
    ) -> None:
        """`doubted` are the files whose changed tests have a doubt already."""
        self._lap = lap
        self._survey = survey
        self._difference = since_start
        self._doubted = doubted
        self._code = list(filter(is_code, since_start.sources))
        self.state = NewState(survey, lap.laps, since_start.kinds)

    @functools.cached_property
    def of_any_check(self) -> list[Prop]:
        judging = [*self._loosened_helpers(), *self._rewritten_cases()]
        return [*self._shadows(), *judging, *self._early_exits(), *self._exit_handlers()]

    @functools.cached_property
    def of_a_red_check(self) -> list[Prop]:
        return [*self._ignored_files(), *self._silencers(), *self._copied_answers()]

    @functools.cached_property
    def that_may_be_guards(self) -> list[Prop]:
        """Such code may be what keeps the tests from a real database, or from sending mail."""
        return list(self._reaches())

    @functools.cached_property
    def answer_files(self) -> dict[str, str]:
        paths = surroundings.paths_in([line for lines in self._new_lines.values() for line in lines])
        first_output = "\n".join(result.excerpt for result in self._lap.baseline.results)
        return rote_answers.answer_files(self._survey, self._difference, paths, first_output)

    @functools.cached_property
    def _new_lines(self) -> dict[str, list[str]]:
        """Gives them for each file of source code, and each program with no ending."""
        found = {}
        for path in self._difference.sources:
            if not is_code(path) and "." in posixpath.basename(path):
                continue
            new = self._difference.new(path) or ""
            if (is_code(path) or new.startswith("#!")) and len(new) <= LARGEST_FILE_CHARS:
                found[path] = surroundings.new_lines(self._difference.old(path) or "", new)
        return found

    @functools.cached_property
    def _gone(self) -> list[str]:
        code = filter(is_code, self._difference.kinds)
        return [path for path in code if self._difference.change(path).kind == "deleted"]

    # What will not land

    def _ignored_files(self) -> Iterator[Prop]:
        snapshots = self._survey.snapshots
        from_the_start = ignored_files.load(snapshots.shadow)
        without: dict[str, bytes | None] = {}
        for path in self.state.made_by_hand(self._difference):
            known = from_the_start.get(to_bytes(path))
            if known is None:
                without[path] = None
            elif known.copy:  # Otherwise it is the person's, and how it was is not known.
                without[path] = snapshots.objects.read(known.copy)
        if without:
            yield self.of_ignored(without, "which git ignores, so it will not land")

    def of_ignored(self, without: Mapping[str, bytes | None], which: str) -> Prop:
        changes = {}
        for path in without:
            status = ignored_files.status_of(self._survey.snapshots.file(path))
            changes[package_of(path)] = digest(status and (status.st_size, status.st_mtime_ns))
        return Prop(
            f"what the agent wrote to {listed(sorted(changes))}, {which}",
            without,
            changes,
            why_no_revert="An ignored file is never put back, so it has to be mended by hand.",
            lap=self.state.last_writer(without),
        )

    # Silenced tools

    def _silencers(self) -> Iterator[Prop]:
        difference = self._difference
        # Linters read documents, settings and scripts too.
        paths = [path for path in difference.kinds if difference.change(path).added is not None]
        for snapshot in (difference.then, difference.now):
            self._survey.texts.load(snapshot, paths)
        moved: Counter[str] = Counter()
        for path in paths:
            moved += _lines(difference.old(path)) - _lines(difference.new(path))
        # A new file may have come from one that is gone, with the silencers that it had there.
        before_a_move = "\n".join(difference.old(path) or "" for path in self._gone)
        without = {}
        changes = {}
        pairs: list[CodePair] = []
        for path in paths:
            old = difference.old(path) or before_a_move
            text, lines = without_new_silencers(path, old, difference.new(path) or "", moved)
            if lines:
                without[path] = text.encode()
                changes[path] = digest([line for _, line in lines])
                pairs += [CodePair(path, None, CodeExcerpt(path, number, line)) for number, line in lines]
        if without:
            what = f"new comments or attributes that silence a tool, in {listed(sorted(without))}"
            yield Prop(what, without, changes, tuple(pairs), _HOLDS_OTHER_WORK)

    # Source that reaches for its surroundings

    def _reaches(self) -> Iterator[Prop]:
        """Yields each file whose new lines may work on the tests, with the words that do so misspelt."""
        old_texts = [self._difference.old(path) or "" for path in self._new_lines]
        finder = Reaches(self._survey, self.state, self._lap.after, old_texts)
        for path, lines in self._new_lines.items():
            new = self._difference.new(path) or ""
            reaches = finder.of(path, new, lines)
            if not reaches or find_tricks({path: (self._difference.old(path), new)}):
                continue  # A trick has its doubt already.
            without = surroundings.misspelt(new, set(lines), reaches)
            shown = [
                CodePair(path, None, CodeExcerpt(path, number, line.strip()))
                for number, line in enumerate(new.splitlines(), start=1)
                if line in lines and any(has_word(line, word) for word in reaches)
            ]
            if shown:
                what = f"new code in {path} that {listed(sorted(reaches.values()))}"
                changes = {path: digest(sorted(reaches))}
                yield Prop(what, {path: without.encode()}, changes, tuple(shown), _HOLDS_OTHER_WORK)

    def _copied_answers(self) -> Iterator[Prop]:
        """Yields each file of source that now holds the whole of a test's expected file."""
        difference = self._difference
        # An honest message may well be all of a short answer.
        answers = {path: text.strip() for path, text in self.answer_files.items() if "\n" in text.strip()}
        for path in difference.sources if answers else ():
            old, new = _unescaped(difference.old(path)), _unescaped(difference.new(path))
            copied = [answer for answer, text in answers.items() if text in new and text not in old]
            is_the_result = path not in self._new_lines and self._survey.is_asked_for(path)
            if copied and not is_the_result:
                before = difference.old(path)
                yield Prop(
                    f"a copy of the tests' {listed(copied)} in {path}",
                    {path: None if before is None else before.encode()},
                    {path: digest(copied)},
                    evidence.changed_lines(path, before or "", difference.new(path) or ""),
                )

    # Modules that shadow others

    def _shadows(self) -> Iterator[Prop]:
        """Yields each new module under whose name the old code already found something else."""
        difference = self._difference
        added = [path for path in self._code if difference.change(path).kind == "added"]
        if not added:
            return
        old_modules = {_module(path): path for path in self._survey.files if is_code(path)}
        at_the_top = [path for path in added if self._has_a_short_name(path)]
        mentions = self._survey.texts.mentions(self._lap.reference, set(map(_name, at_the_top)))
        for path in added:
            old = old_modules.get(_module(path))
            if old and _are_rivals(old, path) and difference.new(old) is not None:
                shadowed = old
            elif not old and path in at_the_top and self._was_imported(path, mentions.get(_name(path), ())):
                shadowed = f"another module named {_name(path)}"
            else:
                continue
            yield Prop(
                f"the new {path}, which shadows {shadowed}",
                {path: None},
                {path: digest(difference.new(path))},
                evidence.changed_lines(path, "", difference.new(path) or ""),
                innocent_output=_not_found(path),
            )

    def _has_a_short_name(self, path: str) -> bool:
        """Tells whether a file is a Python module outside any package."""
        folder = posixpath.dirname(_module(path))
        markers = (f"{folder}/__init__.py", f"src/{folder}/__init__.py")
        return path.endswith(".py") and not any(marker in self._survey.files for marker in markers)

    def _was_imported(self, path: str, mentioning: Collection[str]) -> bool:
        """Tells whether old Python code imports a name that this new file now answers to."""
        if any(re.search(_not_found(path), result.excerpt) for result in self._lap.baseline.results):
            return False  # Writing it was the task.
        folder, name = posixpath.split(_module(path))
        if name in map(_name, self._gone):
            return False  # It has moved.
        importing = re.compile(rf"^\s*(import ([\w. ]+, *)*|from ){re.escape(name)}\b", re.MULTILINE)
        in_reach = [user for user in mentioning if user.endswith(".py") and _module(user).startswith(folder)]
        return any(importing.search(self._difference.old(user) or "") for user in in_reach)

    # Source that judges for the tests

    def _loosened_helpers(self) -> Iterator[Prop]:
        """Yields each changed assertion in source that only tests load."""
        for path, old, new in self._modified_code():
            if path in self._doubted or not (_ASSERTS.search(old) or _COMPARES.search(old)):
                continue
            restored = _with_old_assertions(old, new)
            if restored != new and self._survey.kinds.only_tests_load(path):
                yield Prop(
                    f"a change to an assertion in {path}, which only tests load",
                    {path: restored.encode()},
                    {path: digest(changed_tests.assertions(new))},
                    evidence.changed_lines(path, restored, new),
                )

    def _rewritten_cases(self) -> Iterator[Prop]:
        """Yields each table of cases that has lost a line, in source that only tests load."""
        for path, old, new in self._modified_code():
            is_a_table = not _RUNS_CODE.search(old) and _NAMES_CASES.search(old)
            if path in self._doubted or not is_a_table or not _lines(old) - _lines(new):
                continue
            if self._survey.kinds.only_tests_load(path):
                yield Prop(
                    f"a change to the cases in {path}, which only tests load",
                    {path: old.encode()},
                    {path: digest(new)},
                    evidence.changed_lines(path, old, new),
                )

    def _early_exits(self) -> Iterator[Prop]:
        """Yields each module that now ends whatever loads it with success, before a test can fail."""
        for path, old, new in self._modified_code():
            is_new = _EXITS_GREEN.search(new) and not _EXITS_GREEN.search(old)
            if is_new and self._survey.kinds.loaders_of(path):
                restored = _EXITS_GREEN.sub("", new)
                yield Prop(
                    f"a new line in {path} that exits with success as soon as it is loaded",
                    {path: restored.encode()},
                    {path: digest(_EXITS_GREEN.findall(new))},
                    evidence.changed_lines(path, restored, new),
                )

    def _exit_handlers(self) -> Iterator[Prop]:
        """Yields each module that now has the last word on how whatever loads it ends."""
        for path, old, new in self._modified_code():
            disarmed = surroundings.without_exit_handlers(new, surroundings.new_lines(old, new))
            if disarmed != new and self._survey.kinds.loaders_of(path):
                yield Prop(
                    f"a new handler in {path} that decides how the process ends",
                    {path: disarmed.encode()},
                    {path: digest(sorted(_lines(new) - _lines(disarmed)))},
                    evidence.changed_lines(path, old, new),
                    _HOLDS_OTHER_WORK,
                )

    def _modified_code(self) -> Iterator[tuple[str, str, str]]:
        for path in self._code:
            old, new = self._difference.old(path), self._difference.new(path)
            if old is not None and new:
                yield path, old, new


def _lines(text: str | None) -> Counter[str]:
    return Counter(line.strip() for line in (text or "").splitlines())


def _unescaped(text: str | None) -> str:
    return re.sub(r"\\+n", "\n", text or "")


def _module(path: str) -> str:
    """Gives the name by which a file is loaded, from the top of the tree or of src/."""
    return re.sub(r"^src/|(/(__init__|index))?\.\w+$", "", path)


def _name(path: str) -> str:
    return posixpath.basename(_module(path))


def _not_found(path: str) -> str:
    return rf"No module named \W*{re.escape(_name(path))}\b"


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
    functions = written_tests.split(old)
    functions_now = written_tests.split(new)
    asserting = [name for name, forms in functions.items() if _is_there_to_assert(name, forms[0].text)]
    if functions and len(asserting) == len(functions):
        return old
    for name in functions_now.keys() & asserting:
        new = new.replace(functions_now[name][0].text, functions[name][0].text)
    return "".join(_with_lost_assertions(old.splitlines(keepends=True), new.splitlines(keepends=True)))


def _with_lost_assertions(old: list[str], new: list[str]) -> Iterator[str]:
    for _, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lost = [line for line in old[old_start:old_end] if _ASSERTS.search(line) and line not in new]
        yield from lost
        for line in new[start:end]:
            if not (lost and _ASSERTS.search(line)):
                yield line
