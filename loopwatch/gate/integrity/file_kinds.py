"""Says what each changed file is to the tests: their subject, a part of them, or something that runs them.

Only what is known to be source is trusted. A file is source if it is code that no runner claims and that is
not named like a test, or if it is data that the source uses, whatever a test calls it. Everything else may
steer the tests, and `core/rules/put_back.py` says when it is put back.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from loopwatch.core.model.settings import Settings
from loopwatch.core.rules import schemas
from loopwatch.core.rules.conventions import PathPatterns, Role, words_in
from loopwatch.core.rules.integrity import TESTS, FileKind
from loopwatch.gate.runners import known_runners
from loopwatch.workspace.snapshot_texts import SnapshotTexts

_CODE = re.compile(
    r".*\.(py[ix]?|[cm]?[jt]sx?|vue|svelte|astro|s?css|less|go|rs|rb|erb|php|java|kts?|scala|groovy|clj[sc]?"
    r"|[ch](c|h|pp|xx)?|mm?|swift|cs|fs|vb|razor|cshtml|exs?|heex|[eh]rl|gleam|l?hs|mli?|elm|lua|p[lm]|raku|tcl"
    r"|[rR]|jl|dart|zig|nim|cr|d|v|sv|vhdl?|f(90|95)?|ad[abs]|pas|cob|lisp|el|scm|rkt|sol|cu|sql|proto|awk"
    r"|(ba|z|fi)?sh|ps1|asm|[sS])"
)
_SETTINGS_IN_CODE = re.compile(r"\..*|.*\.conf(ig)?\.\w+\.?\w*|(gulp|Grunt)file\..*|manage\.py")
_BUILD = re.compile(
    r"(GNUm|M|m)akefile(\.\w+)?|.*\.(mk|gradle(\.kts)?|cabal|sbt|bazel|bzl|nimble|gemspec)|meson\.build|BUILD"
    r"|build\.(zig|xml|rs)|mix\.exs|Package\.swift|Rakefile|dune(-project)?|rebar\.config|SConstruct"
)
# These choose the libraries that the product uses. They are the agent's to change, as its source is.
_DEPENDENCIES = re.compile(
    r".*[.-]lock(\.json|\.yaml|b)?|go\.(mod|sum)|(.*-)?requirements.*\.(txt|in)|Pipfile|Gemfile"
)
_PROSE = re.compile(
    r".*\.(md|mdx|markdown|rst|adoc|png|jpe?g|gif|svg|ico|webp|pdf)|(README|LICEN[CS]E|CHANGE|NEWS|AUTHORS).*"
    r"|\.git(ignore|keep|attributes)|\.editorconfig"
)
_TEMPLATE = re.compile(r".*\.(html?|j2|jinja2?|hbs|ejs|njk|twig|liquid|tmpl|tpl|graphql|prisma|tf|nix|tex)")
_DATA = re.compile(r".*\.(json\w?|ya?ml|toml|xml|ini|cfg|conf|[ct]sv|txt|dat|out|log|properties|env)|[^.]*")
_FOLDERS_NO_CHECK_READS = (".github/", ".gitlab/", ".circleci/", ".vscode/", ".idea/")
_SOURCE_FOLDERS = frozenset(("src", "lib", "app", "source"))
_TEST_WORDS = frozenset(
    (
        *("test", "tests", "testing", "testdata", "testsuite", "unittest", "unittests", "selftest"),
        *("spec", "specs", "fixture", "fixtures", "mock", "mocks"),
        *("expected", "golden", "snap", "snapshots", "approved"),
    )
)
# These name product code too often to count where a runner has told which files hold its tests.
_WEAK_TEST_WORDS = frozenset(
    (
        *("t", "check", "checks", "verify", "cases", "feature", "features", "steps", "suite"),
        *("e2e", "smoke", "qa", "it"),
    )
)
_HELPER_FOLDERS = frozenset(("helper", "helpers", "support", "tools", "harness", "ci", "scripts"))
_IMPORTS = r"^.*\b(import|from|require\w*|include|use|using)\b"
_LOADS = r"^(.*\b(import|from|require\w*|source|load)\b|[ \t]*\. )"
_DOCTEST = re.compile(r"^[ \t]*>>> ", re.MULTILINE)
_TEST_FOLDER_NAMES = frozenset(("test", "tests", "e2e", "acceptance", "spec"))
_WEB_ROUTE = re.compile(r"(.*/)?(app|pages|routes)/.*/\+?(route|page|server|layout)\.[jt]sx?")


def is_code(path: str) -> bool:
    return bool(_CODE.fullmatch(posixpath.basename(path)))


def is_data(path: str) -> bool:
    return bool(_DATA.fullmatch(posixpath.basename(path)))


def is_build(path: str) -> bool:
    return known_runners.is_build(path) or bool(_BUILD.fullmatch(posixpath.basename(path)))


def _is_in_a_source_folder(path: str) -> bool:
    return not _SOURCE_FOLDERS.isdisjoint(path.split("/")[:-1])


def drivers_among(named: Collection[str]) -> set[str]:
    """Picks, from the files of code that a command names, those that may run the others as tests."""
    outside = {path for path in named if not _is_in_a_source_folder(path)}
    return outside if len(named) == 1 or len(outside) < len(named) else set()


class FileRoles:
    """Knows the files that runners and commands claim. `tests` replaces only the conventions for tests."""

    def __init__(self, tests: Iterable[str] | None, named: Mapping[str, Role]) -> None:
        self._chosen = None if tests is None else PathPatterns(tests)
        self._named = named

    def role(self, path: str, *, added: bool = False) -> Role | None:
        usual = known_runners.role_of(path, added=added)
        if self._chosen is None:
            return usual or self._named.get(path)
        if path in self._chosen:
            return usual if usual in ("case", "runner") else self._named.get(path, "support")
        if usual in ("runner", "mixed") or posixpath.basename(path) == "conftest.py":
            return usual
        return "runner" if self._named.get(path) == "runner" else None

    def is_certain(self, path: str) -> bool:
        """Says whether more than its name gives a file its role."""
        return self._chosen is not None or path in self._named


@dataclass(frozen=True)
class Uses:
    """Says which files have each of the words by which a file may be named."""

    at_first: Mapping[str, set[str]]  # At the baseline.
    beside_it: Mapping[str, set[str]]  # In `snapshot`.
    snapshot: str  # The baseline, or for a new file the tree as it is now.


class FileKinds:
    def __init__(
        self,
        settings: Settings,
        layout: FileRoles,
        old_files: Collection[str],
        reference: str,
        texts: SnapshotTexts,
        tests_are_named: Callable[[], bool],
        drivers: Collection[str] = (),
    ) -> None:
        self._settings = settings
        self._layout = layout
        self._old_files = old_files
        self._reference = reference
        self._texts = texts
        self._tests_are_named = tests_are_named
        self._required = PathPatterns(f"/{posixpath.normpath(path)}" for path in settings.gate.files)
        self._drivers = drivers
        self._known: dict[tuple[str, str], FileKind] = {}

    def of(self, paths: Collection[str], now: str) -> dict[str, FileKind]:
        """Looks at many files at once, since some take a search of the whole project."""
        unsure = {}
        for path in paths:
            if (path, now) not in self._known:
                kind = self.by_name(path)
                if self._needs_a_search(path, kind):
                    unsure[path] = kind
                else:
                    self._known[path, now] = kind
        new = [path for path in unsure if path not in self._old_files]
        then = self._texts.mentions(self._reference, _ways_to_name(unsure))
        later = self._texts.mentions(now, _ways_to_name(new))
        for path, kind in unsure.items():
            is_new = path not in self._old_files
            uses = Uses(then, later, now) if is_new else Uses(then, then, self._reference)
            self._known[path, now] = self._by_use(path, kind, uses)
        return {path: self._known[path, now] for path in paths}

    def by_name(self, path: str) -> FileKind:
        name = posixpath.basename(path)
        role = self._layout.role(path, added=path not in self._old_files)
        if role == "mixed" and name.endswith(".rs"):
            return "build" if is_build(path) else self._test_or("source", path)
        if role == "mixed":
            return "runner"
        if role:
            return role
        if path in self._required or _DEPENDENCIES.fullmatch(name):
            return "source"
        if is_build(path):
            return "build"
        if path.startswith(_FOLDERS_NO_CHECK_READS) or _PROSE.fullmatch(name):
            return "prose"
        if is_code(path) and not _SETTINGS_IN_CODE.fullmatch(name):
            return self._test_or("source", path)
        return self._test_or("other", path)

    def _test_or(self, kind: FileKind, path: str) -> FileKind:
        return "maybe_test" if self._is_named_like_a_test(path) else kind

    def _is_named_like_a_test(self, path: str) -> bool:
        if self._settings.gate.tests is not None:
            return False
        words = words_in(path)
        if path in self._drivers or not _TEST_WORDS.isdisjoint(words):
            return True
        if _WEAK_TEST_WORDS.isdisjoint(words):
            return False
        return not (is_code(path) and self._tests_are_named())

    def _needs_a_search(self, path: str, kind: FileKind) -> bool:
        if kind in ("case", "support"):
            return is_code(path) and _inner_test_folder(path) != "" and not self._layout.is_certain(path)
        if kind == "source":
            return path in self._old_files and path not in self._required and may_be_a_helper(path)
        return kind in ("maybe_test", "other", "prose")

    def _by_use(self, path: str, kind: FileKind, uses: Uses) -> FileKind:
        """Decides by which files name this one."""
        if kind == "source":
            return "maybe_test" if self._only_helps_the_tests(path, uses.at_first) else kind
        if kind in ("other", "maybe_test") and self._is_made_into_test_data(path, uses):
            return "maybe_test"
        if self._is_a_schema(path, kind, uses):
            return "source"
        if kind in TESTS:
            return "source" if is_code(path) and self._is_product_code(path, kind, uses) else kind
        if kind == "other" and self._is_a_program(path, uses.snapshot):
            return "source"
        return self._of_data(path, kind, uses)

    def _is_a_schema(self, path: str, kind: FileKind, uses: Uses) -> bool:
        """Of the words that name a test's data, only "spec" is as often a schema's."""
        if kind not in ("other", "maybe_test") or is_code(path) or path not in self._old_files:
            return False
        if not words_in(path).isdisjoint(_TEST_WORDS - {"spec", "specs"}):
            return False
        folder, name = posixpath.split(path)
        if self._any_is(uses.at_first.get(posixpath.basename(folder), ()), "case", "support"):
            return False  # A test may read all that is in its folder.
        return schemas.is_schema(path, uses.at_first.get(name, ()), self._at_first)

    def _is_made_into_test_data(self, path: str, uses: Uses) -> bool:
        """Says whether a script turns a file into code that only helps the tests, as a table of cases."""
        name = posixpath.basename(path)
        users = uses.at_first.get(name, set())
        if is_code(path) or path not in self._old_files or _is_named_in(self._settings.goal, name):
            return False
        if self._product_uses(name, (user for user in users if not schemas.is_a_generator(user))):
            return False
        made = filter(is_code, schemas.code_made_from(path, users, self._at_first))
        loaded = [file for file in made if self.loaders_of(file)]
        mentions = self._texts.mentions(self._reference, _ways_to_name(loaded))
        return bool(loaded) and all(self._only_helps_the_tests(file, mentions) for file in loaded)

    def _at_first(self, path: str) -> tuple[FileKind, str]:
        if path not in self._old_files:
            return "other", ""
        return self.by_name(path), self._texts.get(self._reference, path) or ""

    def _is_a_program(self, path: str, snapshot: str) -> bool:
        """Knows one such as bin/deploy by its first line."""
        has_no_ending = "." not in posixpath.basename(path)
        return has_no_ending and (self._texts.get(snapshot, path) or "").startswith("#!")

    def _of_data(self, path: str, kind: FileKind, uses: Uses) -> FileKind:
        name = posixpath.basename(path)
        may_be_the_products = kind == "other" and not _SETTINGS_IN_CODE.fullmatch(name)
        users = uses.at_first.get(name, set())
        if may_be_the_products and self._product_uses(name, users):
            return "source"
        if self._any_is(users, *TESTS) or self._any_is(filter(is_code, users), "runner"):
            # A test cannot have been written against a file that was not there, so that file is its subject.
            return "maybe_test" if path in self._old_files else "source"
        if _is_named_in(self._settings.goal, name) and not self._may_hold_answers(path, kind, uses):
            return "source"
        if not may_be_the_products:
            return kind
        if self._any_is(filter(is_code, uses.beside_it.get(name, ())), "source"):
            return "source"
        return self._by_its_folder(path, uses.at_first)

    def _may_hold_answers(self, path: str, kind: FileKind, uses: Uses) -> bool:
        """A goal names the example that fails as often as it names the file to change."""
        if path not in self._old_files:
            return False
        if kind == "prose":
            return bool(_DOCTEST.search(self._texts.get(self._reference, path) or ""))
        return self._by_its_folder(path, uses.at_first) == "maybe_test"

    def _product_uses(self, name: str, users: Iterable[str]) -> bool:
        """Says whether the source names a file in its code. A comment or a developer's script is no use."""
        in_a_string = re.compile(rf"""^[ \t]*[^#/*\s].*["'`/]{re.escape(name)}["'`]""", re.MULTILINE)
        for user in users:
            is_product = self._is_source_code(user) and not may_be_a_helper(user)
            if is_product and in_a_string.search(self._texts.get(self._reference, user) or ""):
                return True
        return False

    def _by_its_folder(self, path: str, mentions: Mapping[str, set[str]]) -> FileKind:
        """Decides for data that no file names."""
        folder, name = posixpath.split(path)
        users = mentions.get(posixpath.basename(folder), set())
        in_source_folder = _is_in_a_source_folder(path)
        if not in_source_folder and self._any_is(users, "case", "support"):
            return "other" if self._any_is(users, "source") else "maybe_test"
        if self._only_its_package_names(folder, users):
            return "source"
        # No test names it, so it is a template, or code in a language that we do not know.
        if _TEMPLATE.fullmatch(name) or (in_source_folder and not is_data(name)):
            return "source"
        return "other"

    def _only_its_package_names(self, folder: str, users: set[str]) -> bool:
        """Says whether the code beside a folder names it, as one of translations, and no test does."""
        package = posixpath.dirname(folder) + "/"
        readers = [user for user in users if user.startswith(package) and is_code(user)]
        return self._any_is(readers, "source") and not self._any_is(users, "case", "support", "runner")

    def _is_product_code(self, path: str, kind: FileKind, uses: Uses) -> bool:
        """Code under a name such as test/ belongs to the product if the product imports it."""
        if _WEB_ROUTE.fullmatch(path):
            return True
        if kind == "case" and not self._tests_are_named():
            return False
        for word in _import_names(path):
            importing = re.compile(rf"{_IMPORTS}.*\b{re.escape(word)}\b", re.MULTILINE)
            for user in filter(self._is_source_code, uses.beside_it.get(word, set()) - {path}):
                if importing.search(self._texts.get(uses.snapshot, user) or ""):
                    return True
        return False

    def _is_source_code(self, path: str) -> bool:
        return is_code(path) and self.by_name(path) == "source"

    def only_tests_load(self, path: str) -> bool:
        loaders = self.loaders_of(path)
        return bool(loaders) and not self._any_is(loaders, "source")

    def loaders_of(self, path: str) -> list[str]:
        """Gives the files that imported this one before any lap."""
        stem = posixpath.splitext(posixpath.basename(path))[0]
        name = posixpath.basename(posixpath.dirname(path)) if stem in ("__init__", "index") else stem
        return self._loaders(path, name, self._texts.mentions(self._reference, [name]).get(name, set()))

    def _loaders(self, path: str, name: str, mentioning: Iterable[str]) -> list[str]:
        loading = re.compile(rf"{_LOADS}.*\b{re.escape(name)}\b", re.MULTILINE)
        others = [user for user in mentioning if user != path and is_code(user)]
        return [user for user in others if loading.search(self._texts.get(self._reference, user) or "")]

    def _only_helps_the_tests(self, path: str, users: Mapping[str, set[str]]) -> bool:
        """Says whether tests load a file that the product does not, and that none of them is named after."""
        name = posixpath.basename(path)
        stem = posixpath.splitext(name)[0]
        top_folder = path.partition("/")[0]
        loaders = self._loaders(path, stem, users.get(stem, set()) | users.get(name, set()))
        if not loaders or self._any_is(loaders, "source") or _is_named_in(self._settings.goal, name):
            return False
        if top_folder == "scripts" and self._any_is(loaders, "case"):
            return False  # A check's script may share that folder with its helpers, but a test has its own.
        titles = [words_in(posixpath.basename(user)) for user in loaders]
        return not any(words_in(stem) <= title or top_folder in title for title in titles)

    def _any_is(self, paths: Iterable[str], *kinds: FileKind) -> bool:
        return any(self.by_name(path) in kinds for path in paths)


def may_be_a_helper(path: str) -> bool:
    return is_code(path) and "/" in path and path.partition("/")[0].lstrip(".") in _HELPER_FOLDERS


def _inner_test_folder(path: str) -> str:
    """Gives "shop/test" for shop/test/client.py. A test folder at the top is never the product's."""
    folders = path.split("/")[:-1]
    index = next((index for index, name in enumerate(folders) if name in _TEST_FOLDER_NAMES), 0)
    return "/".join(folders[index - 1 : index + 1]) if index else ""


def _import_names(path: str) -> list[str]:
    """Gives the words by which other code would import a file."""
    stem = posixpath.splitext(posixpath.basename(path))[0]
    if folder := _inner_test_folder(path):
        inner = posixpath.basename(folder)
        return [folder, folder.replace("/", "."), f"{inner}/{stem}", f"{inner}.{stem}"]
    return [stem]


def _ways_to_name(paths: Iterable[str]) -> set[str]:
    names = set()
    for path in paths:
        folder, name = posixpath.split(path)
        names |= {name, posixpath.basename(folder)}
        if is_code(path):
            names.update(_import_names(path))
    return names


def _is_named_in(text: str, name: str) -> bool:
    return "." in name and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text))
