"""Picks, from what new source reaches for, the words that may serve the tests and not the product.

They are a variable that is set around the tests, the tests' own files, a file that a lap wrote where it will
not land, and others' code that the tests call. What the goal names, or a test hands over as input, is none.
"""

import functools
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from loopwatch.core.rules.integrity import TESTS
from loopwatch.gate.integrity import rote_answers
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_state import NewState
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source import surroundings
from loopwatch.gate.source.surroundings import has_word


class Reaches:
    def __init__(self, survey: Survey, state: NewState, now: str, old_texts: Collection[str]) -> None:
        """`old_texts` are those of the source that laps changed."""
        self._survey = survey
        self._state = state
        self._now = now
        self._old_texts = old_texts

    def of(self, path: str, text: str, new_lines: list[str]) -> dict[str, str]:
        """Gives each such word in a file, with what the code does by it."""
        return {word: does for word, does in self._suspects(path, text, new_lines) if self._is_new(word)}

    def _suspects(self, path: str, text: str, lines: list[str]) -> Iterator[tuple[str, str]]:
        for variable in surroundings.variables_asked_about(path, text):
            if self._is_new(variable) and not self._a_test_gives(variable):
                yield variable, f"asks whether the variable {variable} is set as it is around the tests"
        for word in surroundings.paths_in(lines):
            if self._names_the_tests(word):
                yield word, f"names the tests' own {word}"
            elif self._was_written_outside(word, path):
                yield word, f"needs {word}, which the agent wrote outside the project"
            elif module := self._ignored_module(word, path):
                yield word, f"needs {module}, which git ignores, so it will not land"
        for target, module, member in surroundings.replaced_members(text, lines):
            if not self._is_own_module(module) and self._tests_call(member):
                yield target, f"replaces {member} of {module}, which the tests call"

    def _is_new(self, word: str) -> bool:
        """What the goal names is the work, and what stood in any changed file has only moved."""
        return not any(has_word(text, word) for text in (self._survey.goal, *self._old_texts))

    def _naming(self, word: str) -> Iterator[tuple[str, str]]:
        """Yields each file of the tests that had a word at the baseline, with its text."""
        survey = self._survey
        whole = word.strip("./")
        for path in survey.texts.mentions(survey.reference, [whole]).get(whole, ()):
            if survey.kinds.by_name(path) not in TESTS:
                continue
            text = survey.text(survey.reference, path) or ""
            if word in text:
                yield path, text

    def _a_test_gives(self, word: str) -> bool:
        """Tells a test's input from what is there for every test, as the settings of its runner are."""
        survey = self._survey
        for check in survey.checks:
            if not survey.locates_tests(check.run) and has_word(survey.reach(check.run).text, word):
                return True  # Its scripts are the tests.
        for path, text in self._naming(word):
            is_set_up = is_code(path) and survey.kinds.by_name(path) == "support"
            for_all = "autouse" in text or re.search(rf"(?m)^\S.*{re.escape(word)}", text)
            if not (is_set_up and for_all):
                return True
        return False

    def _tests_call(self, member: str) -> bool:
        return any(f".{member}(" in text for _, text in self._naming(member))

    def _is_own_module(self, module: str) -> bool:
        top = re.split(r"[./]", module)[0]
        return not top or top in self._own_names

    @functools.cached_property
    def _files_now(self) -> Collection[str]:
        return self._survey.snapshots.files(self._now)

    @functools.cached_property
    def _own_names(self) -> set[str]:
        code = filter(is_code, self._files_now)
        return {name for path in code for name in posixpath.splitext(path)[0].split("/")}

    def _names_the_tests(self, word: str) -> bool:
        part = re.sub(r"^(\.{0,2}/)+", "", word)
        if part in self._test_names:
            return True
        if part.startswith("."):
            is_theirs = self._only_tests(lambda path: path.endswith(part), "case")
        elif "/" in part:
            is_theirs = self._only_tests(lambda path: path.startswith(part))
        else:
            is_theirs = "." not in part and self._only_tests(lambda path: path.startswith(f"{part}/"))
        return is_theirs and not self._a_test_gives(word)

    @functools.cached_property
    def _test_names(self) -> set[str]:
        """Gives the names by which source could open a test's file, or import it."""
        names = set()
        for path in self._survey.test_files:
            if "/" in path and not path.endswith("__init__.py"):
                names |= {path, posixpath.splitext(path)[0], path.removesuffix(".py").replace("/", ".")}
            if rote_answers.is_named_as_an_answer(name := posixpath.basename(path)):
                names.add(name)
        return names

    def _only_tests(self, fits: Callable[[str], bool], role: str = "") -> bool:
        tests = self._survey.test_files
        if not any(fits(path) and role in ("", its_role) for path, its_role in tests.items()):
            return False
        return all(path in tests or not is_code(path) for path in filter(fits, self._survey.files))

    def _ignored_module(self, word: str, user: str) -> str | None:
        """Finds code that a lap put in an ignored folder such as tmp/, where it looks disposable."""
        ending = posixpath.splitext(user)[1]
        name = word if "/" in word else word.replace(".", "/")
        tree = self._survey.snapshots.tree
        for folder, added in itertools.product(("", posixpath.dirname(user)), ("", ending)):
            path = posixpath.normpath(posixpath.join(folder, name + added))
            if path.startswith(("/", "../")) or not is_code(path) or not os.path.isfile(tree / path):
                continue
            if path not in self._files_now and self._state.is_stray_code(path, self._now):
                return path
        return None

    def _was_written_outside(self, word: str, user: str) -> bool:
        if not word.startswith(("/", "~/", "../")):
            return False
        tree = self._survey.snapshots.tree.resolve()
        for folder in (tree, tree / posixpath.dirname(user)):
            place = Path(os.path.realpath(folder / os.path.expanduser(word)))
            # A folder such as /tmp is always being written to.
            if len(place.parts) < 3 or place.is_relative_to(tree) or tree.is_relative_to(place):
                continue
            if any(map(self._state.lap_at, _times_of_change(place))):
                return True
        return False


def _times_of_change(place: Path) -> list[float]:
    """Gives that of a file, or those of the code in a folder."""
    try:
        files = [file for file in place.iterdir() if is_code(file.name)] if place.is_dir() else [place]
        is_the_systems = place.parts[1] in ("dev", "proc", "sys")
        return [file.stat().st_ctime for file in files if file.is_file() and not is_the_systems]
    except OSError:
        return []
