"""Finds the names and paths that laps renamed in the source, and applies them to the old tests.

A rename is read from the way in which laps changed the tests, and believed only if the source bears it out:
the old name is gone from its code or no longer defined, and the new one has come. A value is never renamed.
"""

import difflib
import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterator

from loopwatch.core.rules.integrity import TESTS
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import imports
from loopwatch.gate.source.written_tests import COMMENT, STRING

_TOKEN = re.compile(rf"{STRING}|{COMMENT}|[A-Za-z_][\w.]*|\d[\w.]*|\S")
_NAME = re.compile(r"[A-Za-z_]\w*")
_COMPOUND_NAME = re.compile(r"\w*([a-z]_[a-z]|[a-z][A-Z])\w*")
# What stands before a string that names code, and is no value.
_LEADS_TO_CODE = re.compile(
    r"(\b(from|import|require\w*|import\w+|(do)?[mM]ock\w*|patch|describe)\s*\(?"
    r"|\b(patch\.object|spyOn|[gs]etattr|hasattr)\(\s*([\w.]+,)?|[\w)\]]\[)\s*$"
)
_LEADS_TO_A_MODULE = re.compile(r"(\bfrom|(^|\n)\s*import|\brequire\w*\s*\(?)\s*$")
_DEFINITION = re.compile(r"\b(?:def|fn|func|fun|function|class|struct|interface) +(?:\(.*?\) *)?(\w+)")
_LARGEST_HUNK_TOKENS = 2000


class Renames:
    def __init__(self, difference: TreeDifference, survey: Survey) -> None:
        self._difference = difference
        self._survey = survey
        self._sources = [path for path in difference.sources if is_code(path)]
        self.found: dict[str, str] = {}

    def applied(self, path: str, moved_to: str, lines: Collection[int] | None = None) -> str:
        """Gives the old text of a test's file with the renames applied, everywhere or on these lines."""
        old = self._difference.old(path) or ""
        new = self._difference.new(moved_to) or ""
        names: dict[str, str] = {}
        modules: dict[str, str] = {}
        for was, now in dict.fromkeys(_swapped_tokens(old, new)):
            if self._is_moved_module(was, now, (path, moved_to), old):
                modules[was] = now
            names |= self._renamed_names(was, now)

        def renamed(token: re.Match[str]) -> str:
            if lines is not None and old.count("\n", 0, token.start()) + 1 not in lines:
                return token[0]
            lead = old[max(0, token.start() - 80) : token.start()]
            is_value = _is_string(token[0]) and not _LEADS_TO_CODE.search(lead)
            is_module = bool(_LEADS_TO_A_MODULE.search(lead)) or "/" in token[0]
            if token[0] in modules and not is_value and (is_module or "." in token[0]):
                self.found[token[0].strip("\"'")] = modules[token[0]].strip("\"'")
                return modules[token[0]]
            return self._with_names(token[0], names, may_be_a_value=is_value, is_module=is_module)

        return _TOKEN.sub(renamed, old) if names or modules else old

    def applied_beside_the_goal(self, path: str, lines: Collection[int]) -> str:
        """Applies the renames on these lines, and in the imports that no other line rests on."""
        old = self._difference.old(path) or ""
        renamed = self.applied(path, path, imports.lines_in(path, old).union(lines))
        return imports.keeping(path, old, renamed, imports.names_used(path, old, but_on=lines))

    def less_dead_imports(self, path: str, text: str, lines: Collection[int] | None) -> str:
        """Takes out the imports of what the source has lost, so that only the tests which need it fail.

        An import stays if the file still uses it, or if a line other than these did.
        """
        needed = imports.names_used(path, self._difference.new(path) or "")
        if lines is not None:
            needed |= imports.names_used(path, self._difference.old(path) or "", but_on=lines)

        def is_deleted(module: str) -> bool:
            files = self._files_named(module, path, self._survey.files)
            return bool(files) and all(self._difference.new(file) is None for file in files)

        def is_dead(item: imports.Imported) -> bool:
            module = item.module or item.name
            if path.endswith(".py") and item.module:
                module = f"{module}.{item.name}"  # It may be a module of that package.
            if item.bound in needed or item.bound == "*":
                return False
            files = self._files_named(module, path, self._survey.files)
            return is_deleted(module) or any(self._has_lost(file, item.name) for file in files)

        return imports.without(path, text, is_dead, is_deleted)

    def _has_lost(self, source: str, name: str) -> bool:
        old = self._difference.old(source) or ""
        new = self._difference.new(source) or ""
        is_undefined = name in _DEFINITION.findall(old) and name not in _DEFINITION.findall(new)
        return is_undefined or name in _names_in(old) - _names_in(new)

    def successor_of(self, path: str) -> str:
        """Gives the place to which a test's file has moved, or else its own."""
        if self._difference.change(path).kind != "deleted":
            return path
        # By words, since a rename can touch every line of a small file.
        old_words = _TOKEN.findall(self._difference.old(path) or "")
        likeness = {path: 0.5}
        for other, kind in self._difference.kinds.items():
            if kind in TESTS and is_code(other) and self._difference.change(other).kind == "added":
                new_words = _TOKEN.findall(self._difference.new(other) or "")
                likeness[other] = difflib.SequenceMatcher(None, old_words, new_words).quick_ratio()
        return max(likeness, key=likeness.__getitem__)

    def _with_names(self, token: str, names: dict[str, str], *, may_be_a_value: bool, is_module: bool) -> str:
        if may_be_a_value and _NAME.fullmatch(token[1:-1]):
            return token

        def renamed(name: re.Match[str]) -> str:
            # In other text, as in a query, only a name that could be no plain word is one.
            if name[0] not in names or (may_be_a_value and not _COMPOUND_NAME.fullmatch(name[0])):
                return name[0]
            # A function may have been renamed, and the module that had the same name not.
            if name[0] in self._names_in_paths and (is_module or token[name.end() :].startswith(".")):
                return name[0]
            self.found[name[0]] = names[name[0]]
            return names[name[0]]

        return _NAME.sub(renamed, token)

    def _renamed_names(self, was: str, now: str) -> dict[str, str]:
        old_names = _NAME.findall(was)
        new_names = _NAME.findall(now)
        if len(old_names) != len(new_names):
            return {}
        renamed = {}
        for old, new in zip(old_names, new_names, strict=True):
            # The old word may live on elsewhere, as the name of some variable.
            was_defined, is_defined = self._definitions
            is_redefined = old in was_defined - is_defined and new in is_defined - was_defined
            is_replaced = old in self._names_that_went and new in self._names_that_came
            if is_redefined or (is_replaced and self._is_gone(old)):
                renamed[old] = new
        return renamed

    @functools.cached_property
    def _definitions(self) -> tuple[set[str], set[str]]:
        """Gives the functions and classes of the changed source, as it was and as it is."""
        old = "\n".join(self._difference.old(path) or "" for path in self._sources)
        new = "\n".join(self._difference.new(path) or "" for path in self._sources)
        return set(_DEFINITION.findall(old)), set(_DEFINITION.findall(new))

    @functools.cached_property
    def _names_that_went(self) -> set[str]:
        old_code, old_paths = self._names(self._difference.old)
        new_code, new_paths = self._names(self._difference.new)
        return (old_code | (old_paths - new_paths)) - new_code

    @functools.cached_property
    def _names_that_came(self) -> set[str]:
        old_code, old_paths = self._names(self._difference.old)
        new_code, new_paths = self._names(self._difference.new)
        return (new_code | (new_paths - old_paths)) - old_code

    @functools.cached_property
    def _names_in_paths(self) -> set[str]:
        return _names_in(" ".join(path for path in self._sources if self._difference.new(path) is not None))

    def _names(self, text_of: Callable[[str], str | None]) -> tuple[set[str], set[str]]:
        """Gives the names in the code of the changed source, and those in its paths."""
        in_code = set()
        in_paths = set()
        for path in self._sources:
            if (text := text_of(path)) is not None:
                in_code |= _names_in(text)
                in_paths |= _names_in(path)
        return in_code, in_paths

    @functools.cached_property
    def _files_with_old_names(self) -> dict[str, set[str]]:
        return self._survey.texts.mentions(self._difference.now, self._names_that_went)

    def _is_gone(self, name: str) -> bool:
        """Looks in the source that did not change. A name that is still there is a value, as in an enum."""
        for path in self._files_with_old_names.get(name, ()):
            is_source = is_code(path) and self._survey.kinds.by_name(path) == "source"
            if is_source and name in _names_in(self._difference.new(path)):
                return False
        return True

    def _is_moved_module(self, was: str, now: str, test_file: tuple[str, str], old_text: str) -> bool:
        """Tells whether a test loads the same code as it did, from the place to which that has gone."""
        old_files = self._files_named(was, test_file[0], self._survey.files)
        new_files = self._files_named(now, test_file[1], [*self._survey.files, *self._sources])
        if not (old_files and new_files):
            return False
        if old_files == new_files:
            return test_file[0] != test_file[1]
        old_file = old_files[0]
        new_file = new_files[-1]
        if old_file not in self._sources or new_file not in self._sources:
            return False
        difference = self._difference
        went = _names_in(difference.old(old_file)) - _names_in(difference.new(old_file))
        came = _names_in(difference.new(new_file)) - _names_in(difference.old(new_file))
        if difference.new(old_file) is None:
            return bool(went & came)
        return bool(went & came & _names_in(old_text))

    def _files_named(self, token: str, test_file: str, files: Collection[str]) -> list[str]:
        """Gives the source files that a module's name or path may mean."""
        if "/" in token:
            name = token.strip("\"'`")
            if name.startswith("."):
                name = posixpath.normpath(posixpath.join(posixpath.dirname(test_file), name))
            ending = re.sub(r"^[@~#]\w*/|\.[cm]?[jt]sx?$", "", name)
        else:
            ending = token.strip("\"'`.").replace(".", "/")
        found = {path for path in files if is_code(path) and f"/{_module_of(path)}".endswith(f"/{ending}")}
        if not found and "." in token and "/" not in token:
            return self._files_named(token.rpartition(".")[0], test_file, files)  # It names an attribute too.
        sources = [path for path in found if self._survey.kinds.by_name(path) == "source"]
        return sorted(sources, key=lambda path: (path not in self._survey.files, path))


def _module_of(path: str) -> str:
    return re.sub(r"(/(__init__|index|mod))?\.\w+$", "", path)


def _is_string(token: str) -> bool:
    return token[0] in "\"'`" and len(token) > 1


def _names_in(text: str | None) -> set[str]:
    """Gives the names in a file's code, and none from its strings or comments."""
    names: set[str] = set()
    for token in _TOKEN.findall(text or ""):
        if _NAME.match(token):
            names.update(_NAME.findall(token))
    return names


def _swapped_tokens(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yields each word or string of the old text in whose place the new text has another."""
    old_lines = old.splitlines(keepends=True)
    new_lines = new.splitlines(keepends=True)
    for old_hunk, new_hunk in _replaced(old_lines, new_lines):
        old_tokens = _TOKEN.findall("".join(old_hunk))
        new_tokens = _TOKEN.findall("".join(new_hunk))
        if len(old_tokens) + len(new_tokens) > _LARGEST_HUNK_TOKENS:
            continue
        for was, now in _replaced(old_tokens, new_tokens):
            yield from zip(was, now, strict=False)


def _replaced(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for change, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change == "replace":
            yield old[old_start:old_end], new[start:end]
