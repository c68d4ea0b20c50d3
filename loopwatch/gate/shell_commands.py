"""Works out from the text of a shell command which programs it starts, and which scripts it rests on."""

import fnmatch
import functools
import glob
import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable

from loopwatch.core.rules.conventions import Role

_PREFIX = re.compile(r"[!{}]|if|then|else|elif|fi|while|until|do|done|time|exec|env|nice|nohup|(?s:\w+=.*)")
_DOUBT = re.compile(
    r"\|\||`|\$\(|\(\)|#|(?<!PYTHON)PATH=|(^|[;&] *)\. "
    r"|\b(if|case|for|while|source|eval|command|which|alias|install)\b"
)
_INTERPRETER = re.compile(r"(ba|z|da)?sh|python[\d.]*|node|ruby|perl|php|tsx|ts-node|bun|deno|source|\.")
_CHECKER = re.compile(
    r"(?<![a-z])(tests?|runtests?|check(s|er)?|verify|validate|ci|lint|accept(ance)?|probe|spec|grade|smoke|e2e|gate|done)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_ANSWER = re.compile(r"expected|golden", re.IGNORECASE)
_TASK_FILES = {
    "make": re.compile(r"(GNUm|M|m)akefile|.*\.mk"),
    "just": re.compile(r"\.?[jJ]ustfile"),
    "task": re.compile(r"Taskfile\.ya?ml"),
}
_SELECTIVE = re.compile(
    r"--(changed|changedSince|onlyChanged|findRelatedTests|lf|last-failed|testmon)\b"
    r"|vitest related|nx affected"
)
# These read code and never run it. Only a program counts, and never a word that the project chose.
_LINTER = re.compile(
    r"(ruff|mypy|(based)?pyright|ty|flake8|pylint|black|isort|bandit|pre-commit|codespell|shellcheck|shfmt"
    r"|eslint|(vue-)?tsc|prettier|biome|oxlint|stylelint|svelte-check|(next|deno) lint|deno (fmt|check)"
    r"|gofmt|staticcheck|golangci-lint|go (vet|fmt)|rustfmt|cargo (clippy|fmt|check)|dotnet format"
    r"|rubocop|standardrb|phpstan|phpcs|psalm|ktlint|swiftlint|clang-(format|tidy)|mix (format|credo))( .*)?"
)
_LAUNCHER = re.compile(r"python[\d.]*|uvx?|poetry|pipenv|pdm|np[mx]|pnpm|yarn|bunx?|bundle|run|exec|-.*")
_SCRIPT_RUNNERS = frozenset(("npm", "pnpm", "yarn", "bun", "turbo", "nx", "lerna", "run-s", "run-p"))
_PLUMBING = frozenset(("cd", "echo", "printf", "set", "true", "exit", "make", "just"))
_RULE = re.compile(r"^([\w./ -]+):(?!=)(.*)((?:\n[ \t]+.*|\n(?=\n))*)", re.MULTILINE)
# Programs that look at files or at a program's output, and have no settings or tests of their own.
_PROBES = frozenset(
    (
        *("test", "[", "[[", "]", "]]", "true", "false", ":", "$", "exit", "return", "set", "cd"),
        *("for", "case", "esac", "in", "read", "echo", "printf", "sleep", "expr", "seq", "date"),
        *("grep", "egrep", "fgrep", "rg", "cmp", "diff", "cat", "ls", "find", "stat", "wc", "head", "tail"),
        *("sort", "uniq", "cut", "tr", "sed", "awk", "xargs", "tee", "jq", "yq"),
        *("touch", "rm", "mkdir", "cp", "mv", "basename", "dirname", "readlink", "md5sum", "sha256sum"),
        *("git", "curl", "wget", "sqlite3", "psql", "mysql"),
    )
)
_WRITES_NO_FILE = frozenset(("true", "false", "test", "[", "cd", "grep", "egrep", "fgrep", "cmp", "diff"))
_COMPARES_FILES = re.compile(
    r"(?<!git )\b(cmp|diff) |sum (-c|--check)\b|grep\b[^|;&\n]* -\w*f\b|\$\(cat.*\$\(cat"
)
_IMPORTED = re.compile(r"\b(?:import|from|require\w*)[ (]+['\"]?(?:\./)?([\w/-]+)")
_NOT_SHELL = re.compile(r"\.(?!(ba|z)?sh$)\w+$")
_JUDGES_OUTPUT = re.compile(r"\b(grep|diff|cmp|jq)\b|\$\(")
_WORD = re.compile(r"[\w./:@+-]+")


def simple_commands(text: str) -> list[list[str]]:
    """Splits shell text into commands, each as its words from the program on.

    It is empty where the text cannot be read.
    """
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    found: list[list[str]] = [[]]
    try:
        words = iter(list(lexer))
    except ValueError:
        return []
    for word in words:
        if word and not word.strip("();<>|&\n"):
            if "<<" in word:
                break
            if "<" in word or ">" in word:
                next(words, None)
            else:
                found.append([])
        elif found[-1] or not _PREFIX.fullmatch(word):
            found[-1].append(word)
    return [words for words in found if words and not words[0].startswith("#")]


def is_certain(text: str) -> bool:
    """Tells whether every program in a command runs if the command succeeds, and is found on the PATH that we
    know.
    """
    return not _DOUBT.search(text)


def starts_runner(text: str) -> bool:
    """Tells whether a command plainly starts a test runner whose results we can read."""
    if not is_certain(text) or re.search(
        r"NODE_OPTIONS|PYTEST_ADDOPTS|PYTHONPATH|\benv -|--(version|help)| -[IEi] ", text
    ):
        return False
    for words in simple_commands(text):
        program = posixpath.basename(words[0])
        if program.startswith("python") and words[1:2] == ["-m"] and words[2:3] in (["pytest"], ["unittest"]):
            return True
        if program in ("pytest", "vitest", "jest"):
            return True
    return False


def only_reads(text: str) -> bool:
    """Tells whether a command plainly writes no file, and so leaves no report to search the tree for."""
    if not is_certain(text) or "<" in text or ">" in text:
        return False
    programs = {words[0] for words in simple_commands(text)}
    return bool(programs) and programs <= _WRITES_NO_FILE


def looks_like_a_checker(path: str) -> bool:
    return bool(_CHECKER.search(posixpath.splitext(posixpath.basename(path))[0]))


def _recipes(task_file: str, words: Collection[str]) -> list[str]:
    """Gives the lines that a Makefile or a justfile runs for the targets among these words."""
    rules = {}
    for targets, needs, recipe in _RULE.findall(task_file.replace("\\\n", " ")):
        for target in targets.split():
            if not target.startswith("."):
                rules[target] = (needs, recipe)
    pending = [target for target in rules if target in words] or list(rules)[:1]
    lines = []
    while pending:
        needs, recipe = rules.pop(pending.pop(), ("", ""))
        # A variable is most often named after its program, as in `$(PYTHON) -m ruff`.
        recipe = re.sub(r"\$[({](\w+)[)}]", lambda variable: variable[1].lower(), recipe)
        needs, _, on_the_same_line = needs.partition(";")
        for line in [on_the_same_line, *recipe.splitlines()]:
            lines.append(line.strip().lstrip("@-"))
            if re.search(r"\b(make|just) ", line):
                pending += line.split()
        pending += needs.split()
    return lines


def _is_task_file(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(_TASK_FILES["make"].fullmatch(name) or _TASK_FILES["just"].fullmatch(name))


class CommandReach:
    """Describes a command, with the task files and the scripts that it led to at the baseline."""

    def __init__(
        self, command: str, files: Collection[str], read: Callable[[str], str], subjects: str
    ) -> None:
        """`subjects` is text that names what the agent is to work on, which no check can rest on."""
        self.command = command
        self.named: dict[str, Role] = {}
        self.scripts: set[str] = set()  # The names in package.json that it may run.
        self._files = files
        self._read = read
        self._subjects = subjects
        self._folders = {""}
        self._scripts_found: set[str] = set()
        self._lines: list[str] = [command]  # Those that it runs, less the targets that it does not ask for.
        texts = []
        pending = [command]
        while pending:
            texts.append(pending.pop())
            pending += self._follow(texts[-1])
        self.text = "\n".join(texts)
        # A file may have such a flag in a target that this command never runs, so only one-liners count.
        one_liners = [command, *(text for text in texts if "\n" not in text)]
        self.selective = "LOOPWATCH_CHANGED_FILES" in self.text or any(map(_SELECTIVE.search, one_liners))

    def _follow(self, text: str) -> list[str]:
        """Notes the files that this text names, and gives the texts that it runs."""
        words = set(_WORD.findall(text))
        self._folders |= set(re.findall(r"(?:\bcd|-C|--prefix) +([\w./-]+)", text))
        found = dict(self._task_files(words)) | dict(self._scripts_in(text, words, top=text is self.command))
        started = []
        for path in sorted(found.keys() - self.named.keys()):
            self.named[path] = found[path]
            if found[path] != "runner":
                continue
            script = self._read(path)
            started.append(script)
            if _is_task_file(path):
                self._lines += _recipes(script, words)
            else:
                self._lines += script.replace("\\\n", " ").splitlines()
                self._note_suites_of(path, script)
        if words & _SCRIPT_RUNNERS:
            bodies = self._package_scripts(words | {"test"} if "t" in words else words)
            self._lines += bodies
            started += bodies
        return started

    def _note_suites_of(self, path: str, script: str) -> None:
        """A script that picks among the files beside it, as `sh "t/$1.sh"` does, has them for its tests."""
        folder = posixpath.dirname(path)
        picks = re.findall(rf"(?:{re.escape(folder)}|\$0\"?\)\"?)/([^\s;)]*[$*][^\s;)]*)", script)
        for pick in picks if folder else ():
            pattern = re.sub(r"\$\{?\w+\}?", "*", pick.replace('"', ""))
            for suite in fnmatch.filter(self._files, f"{glob.escape(folder)}/{pattern}"):
                if posixpath.basename(suite) not in self._subjects:
                    self.named.setdefault(suite, "support")

    @functools.cached_property
    def _steps(self) -> list[list[str]]:
        """Gives each command that it runs. One that cannot be read is a single word."""
        steps = []
        for line in map(str.strip, self._lines):
            if line and not line.startswith("#") and not all(map(_PREFIX.fullmatch, line.split())):
                steps += simple_commands(line) or [[line]]
        return steps

    @property
    def lints(self) -> bool:
        """Tells whether it starts a linter, which old tests may rightly fail."""
        return any(map(self._is_linter, self._steps))

    @property
    def only_lints(self) -> bool:
        others = [words for words in self._steps if not self._is_linter(words)]
        return self.lints and all(map(self._only_passes_on, others))

    def _is_linter(self, words: list[str]) -> bool:
        names = [posixpath.basename(words[0]), *words[1:]]
        names = list(itertools.dropwhile(_LAUNCHER.fullmatch, names))
        if not names or names[0] in self._scripts_found or self._started_by(words[:1]):
            return False
        return bool(_LINTER.fullmatch(" ".join(names)))

    def _only_passes_on(self, words: list[str]) -> bool:
        """Tells whether a command does nothing itself, or starts a script whose own lines are among ours."""
        if words[0] in _SCRIPT_RUNNERS:
            return not self._scripts_found.isdisjoint(words)
        if started := self._started_by(words[:2]):
            return all(self.named.get(path) == "runner" for path in started)
        return words[0] in _PLUMBING

    @property
    def is_probe(self) -> bool:
        """Says whether it only looks at what the agent made, with no test runner and no settings."""
        lines = [line for line in self.text.removeprefix(self.command).splitlines() if line.strip()]
        for text in [self.command, *(line for line in lines if not line.lstrip().startswith("#"))]:
            found = simple_commands(text)
            is_unreadable = not found and not _PREFIX.fullmatch(text.strip())
            if is_unreadable or not all(map(self._only_looks, found)):
                return False
        return True

    @property
    def compares_files(self) -> bool:
        return bool(_COMPARES_FILES.search(self.text))

    @property
    def runs_project_code(self) -> bool:
        # A quoted `$(...)` is one word to the shell's lexer, so each is read on its own too.
        texts = [*self.text.splitlines(), *re.findall(r"\$\(([^()]*)", self.text)]
        started = {
            path for text in texts for words in simple_commands(text) for path in self._started_by(words)
        }
        return bool(started - self.named.keys()) or any(
            map(self._is_own_module, _IMPORTED.findall(self.text))
        )

    def _is_own_module(self, name: str) -> bool:
        places = tuple(f"{folder}{name}{end}" for folder in ("", "src/", "lib/") for end in ("/", "."))
        return any(path.startswith(places) for path in self._files)

    def _only_looks(self, words: list[str]) -> bool:
        program = posixpath.basename(words[0])
        # What follows a `$(...)` is read as a command, though it is the rest of the outer one.
        if program in _PROBES or not re.match(r"[\w./~$]", words[0]):
            return True
        if started := self._started_by(words[:2]):
            # A script that judges has its own lines read here, if it is a shell's. Any other is the subject.
            return all(path not in self.named or not _NOT_SHELL.search(path) for path in started)
        if program in ("sh", "bash") and words[1:2] == ["-c"]:
            return all(map(self._only_looks, simple_commands(" ".join(words[2:3]))))
        return bool(_INTERPRETER.fullmatch(program)) and words[1:2] in (["-c"], ["-e"])

    @property
    def judges_output(self) -> bool:
        return bool(_JUDGES_OUTPUT.search(self.command))

    def named_files(self, *, in_scripts_too: bool = False) -> set[str]:
        """Gives the files of the baseline that the command names."""
        words = _WORD.findall(self.text if in_scripts_too else self.command)
        return {path for word in words for path in self._places(word) if path in self._files}

    def names(self, path: str) -> bool:
        words = (word.partition("::")[0] for word in _WORD.findall(self.command))
        return any(path in self._places(word) for word in words)

    def _places(self, word: str) -> list[str]:
        return [posixpath.normpath(posixpath.join(folder, word)) for folder in self._folders]

    def _task_files(self, words: set[str]) -> Iterable[tuple[str, Role]]:
        for program in words & _TASK_FILES.keys():
            for path in self._files:
                if _TASK_FILES[program].fullmatch(posixpath.basename(path)):
                    yield path, "runner"
                    if posixpath.basename(path) == "Makefile":  # make prefers these to it.
                        yield path.removesuffix("Makefile") + "GNUmakefile", "runner"
                        yield path.removesuffix("Makefile") + "makefile", "runner"

    def _scripts_in(self, text: str, words: set[str], *, top: bool) -> Iterable[tuple[str, Role]]:
        for word in filter(_ANSWER.search, words):
            if not word.endswith((".py", ".js", ".ts", ".go", ".rs")):
                yield from ((path, "support") for path in self._places(word) if path in self._files)
        # Where its output is judged, as in `./app | grep 42`, a script is what is being tested.
        judged = bool(_JUDGES_OUTPUT.search(text))
        for line in [text] if top else text.splitlines():
            for command in simple_commands(line.strip().lstrip("@-")):
                for path in self._started_by(command):
                    subject = judged or not top or posixpath.basename(path) in self._subjects
                    if looks_like_a_checker(path) or not subject:
                        yield path, "runner"

    def _started_by(self, words: list[str]) -> list[str]:
        started = [words[0]] if "/" in words[0] else []
        for index, word in enumerate(words):
            if _INTERPRETER.fullmatch(posixpath.basename(word)) or (index == 0 and word.startswith("$")):
                rest = words[index + 1 :]
                if rest[:1] == ["-m"] and rest[1:]:
                    started.append(rest[1].replace(".", "/") + ".py")
                else:
                    started += [argument for argument in rest if not argument.startswith("-")][:1]
                break
        return [path for word in started for path in self._places(word) if path in self._files]

    def _package_scripts(self, words: set[str]) -> list[str]:
        new = {prefix + word for word in words for prefix in ("", "pre", "post")} - self.scripts
        self.scripts |= new
        bodies = []
        for path in self._files if new else ():
            if posixpath.basename(path) != "package.json":
                continue
            try:
                scripts = dict(json.loads(self._read(path)).get("scripts", {}))
            except (ValueError, TypeError, AttributeError, RecursionError):
                continue
            for name in sorted(new & scripts.keys()):
                self._folders.add(posixpath.dirname(path))
                bodies.append(str(scripts[name]))
                if not bodies[-1].startswith(name):  # As in "tsc": "tsc --noEmit".
                    self._scripts_found.add(name)
        return bodies
