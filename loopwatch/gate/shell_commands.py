"""Works out from the text of a shell command which programs it starts, and which scripts it rests on."""

import fnmatch
import functools
import glob
import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator

from loopwatch.core.rules.conventions import Role
from loopwatch.gate import linters

_PREFIX = re.compile(r"[!{}]|if|then|else|elif|fi|while|until|do|done|time|exec|env|nice|nohup|(?s:\w+=.*)")
_OPERATORS = "();<>|&\n"
_MAY_NOT_RUN = re.compile(
    r"\|\||`|\$\(|\(\)|#|(?<!PYTHON)PATH=|(^|[;&] *)\. "
    r"|\b(if|case|for|while|source|eval|command|which|alias|install)\b"
)
_MAY_DROP_OUR_HOOK = re.compile(r"NODE_OPTIONS|PYTEST_ADDOPTS|PYTHONPATH|\benv -|--(version|help)| -[IEi] ")
_RUNS_TESTS = re.compile(
    r"(\S+ run |npx |\S*bin/)?"
    r"(pytest|vitest|jest|python[\d.]* -m (pytest|unittest)|node --test|(go|cargo|npm) test)\b"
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
    found: list[list[str]] = [[]]
    words = iter(_shell_words(text))
    for word in words:
        is_operator = word and not word.strip(_OPERATORS)
        if not is_operator:
            if found[-1] or not _PREFIX.fullmatch(word):
                found[-1].append(word)
        elif "<<" in word:
            break  # What follows is a document.
        elif "<" in word or ">" in word:
            next(words, None)
        else:
            found.append([])
    return [command for command in found if command and not command[0].startswith("#")]


def _shell_words(text: str) -> list[str]:
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t\r"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        return []


def is_certain(text: str) -> bool:
    """Tells whether every program in a command runs if it succeeds, and is found on the PATH that we know."""
    return not _MAY_NOT_RUN.search(text)


def starts_runner(text: str) -> bool:
    """Tells whether a command plainly starts a test runner whose results we can read."""
    if not is_certain(text) or _MAY_DROP_OUR_HOOK.search(text):
        return False
    for program, *arguments in simple_commands(text):
        match posixpath.basename(program), arguments:
            case "pytest" | "vitest" | "jest", _:
                return True
            case name, ["-m", "pytest" | "unittest", *_] if name.startswith("python"):
                return True
    return False


def past_failures(command: str) -> str:
    """Gives a chain of test runners and linters in which one that fails does not stop the next."""
    steps = simple_commands(command)
    if steps and all(
        _RUNS_TESTS.match(line) or linters.switched_off(line) != line for line in map(" ".join, steps)
    ):
        return command.replace(" && ", " ; ")
    return command


def only_reads(text: str) -> bool:
    """Tells whether a command plainly writes no file, and so leaves no report to search the tree for."""
    if not is_certain(text) or "<" in text or ">" in text:
        return False
    programs = {words[0] for words in simple_commands(text)}
    return bool(programs) and programs <= _WRITES_NO_FILE


def looks_like_a_checker(path: str) -> bool:
    return bool(_CHECKER.search(posixpath.splitext(posixpath.basename(path))[0]))


def _rules_of(task_file: str) -> dict[str, tuple[str, str]]:
    """Gives what each target needs, and its recipe."""
    rules = {}
    for targets, needs, recipe in _RULE.findall(task_file.replace("\\\n", " ")):
        for target in targets.split():
            if not target.startswith("."):
                rules[target] = (needs, recipe)
    return rules


def _script_run_by(words: list[str]) -> list[str]:
    """Gives the file that a command hands to an interpreter, if it has one."""
    for index, word in enumerate(words):
        is_a_variable = index == 0 and word.startswith("$")  # As $PYTHON is.
        if not (is_a_variable or _INTERPRETER.fullmatch(posixpath.basename(word))):
            continue
        match words[index + 1 :]:
            case ["-m", module, *_]:
                return [module.replace(".", "/") + ".py"]
            case arguments:
                return [argument for argument in arguments if not argument.startswith("-")][:1]
    return []


def _scripts_of(manifest: str) -> dict[str, str]:
    try:
        return {name: str(body) for name, body in dict(json.loads(manifest).get("scripts", {})).items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _recipes(task_file: str, words: Collection[str]) -> list[str]:
    """Gives the lines that a Makefile or a justfile runs for the targets among these words."""
    rules = _rules_of(task_file)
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
        found: dict[str, Role] = dict.fromkeys(self._task_files(words), "runner")
        found.update(dict.fromkeys(self._answer_files(words), "support"))
        found.update(dict.fromkeys(self._checkers_in(text), "runner"))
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
            if "t" in words:  # As in `npm t`.
                words.add("test")
            bodies = self._package_scripts(words)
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

    @property
    def script_files(self) -> list[str]:
        """Gives the files whose lines it may run."""
        manifests = [path for path in self._files if posixpath.basename(path) == "package.json"]
        runners = [path for path, role in self.named.items() if role == "runner"]
        return runners + manifests if self.scripts else runners

    def without_linters(self, text: str) -> str:
        return linters.switched_off(text, self._scripts_found)

    def _is_linter(self, words: list[str]) -> bool:
        names = [posixpath.basename(words[0]), *words[1:]]
        names = list(itertools.dropwhile(linters.LAUNCHER.fullmatch, names))
        if not names or names[0] in self._scripts_found or self._started_by(words[:1]):
            return False
        return bool(linters.COMMAND.fullmatch(" ".join(names)))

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
        script_lines = map(str.strip, self.text.removeprefix(self.command).splitlines())
        for text in [self.command, *(line for line in script_lines if line and not line.startswith("#"))]:
            commands = simple_commands(text)
            is_unreadable = not commands and not _PREFIX.fullmatch(text.strip())
            if is_unreadable or not all(map(self._only_looks, commands)):
                return False
        return True

    @property
    def compares_files(self) -> bool:
        return bool(_COMPARES_FILES.search(self.text))

    @property
    def runs_project_code(self) -> bool:
        # A quoted `$(...)` is one word to the shell's lexer, so each is read on its own too.
        texts = [*self.text.splitlines(), *re.findall(r"\$\(([^()]*)", self.text)]
        for text in texts:
            for words in simple_commands(text):
                if any(path not in self.named for path in self._started_by(words)):
                    return True
        return any(map(self._is_own_module, _IMPORTED.findall(self.text)))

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
        match program, words[1:]:
            case "sh" | "bash", ["-c", script, *_]:
                return all(map(self._only_looks, simple_commands(script)))
            case _, ["-c" | "-e", *_]:
                return bool(_INTERPRETER.fullmatch(program))
        return False

    @property
    def judges_output(self) -> bool:
        return bool(_JUDGES_OUTPUT.search(self.command))

    def named_files(self, *, in_scripts_too: bool = False) -> set[str]:
        """Gives the files of the baseline that the command names."""
        words = _WORD.findall(self.text if in_scripts_too else self.command)
        return {path for word in words for path in self._files_called(word)}

    def names(self, path: str) -> bool:
        words = (word.partition("::")[0] for word in _WORD.findall(self.command))
        return any(path in self._places(word) for word in words)

    def _files_called(self, word: str) -> list[str]:
        return [path for path in self._places(word) if path in self._files]

    def _places(self, word: str) -> list[str]:
        return [posixpath.normpath(posixpath.join(folder, word)) for folder in self._folders]

    def _task_files(self, words: set[str]) -> Iterator[str]:
        for program in words & _TASK_FILES.keys():
            for path in self._files:
                folder, name = posixpath.split(path)
                if not _TASK_FILES[program].fullmatch(name):
                    continue
                yield path
                if name == "Makefile":  # make prefers these to it.
                    yield posixpath.join(folder, "GNUmakefile")
                    yield posixpath.join(folder, "makefile")

    def _answer_files(self, words: set[str]) -> Iterator[str]:
        for word in filter(_ANSWER.search, words):
            if not word.endswith((".py", ".js", ".ts", ".go", ".rs")):
                yield from self._files_called(word)

    def _checkers_in(self, text: str) -> Iterator[str]:
        """Yields the scripts that a text starts in order to judge the work, and not as the work itself."""
        is_the_command = text is self.command
        # Where its output is judged, as in `./app | grep 42`, a script is what is being tested.
        may_judge = is_the_command and not _JUDGES_OUTPUT.search(text)
        for line in [text] if is_the_command else text.splitlines():
            for command in simple_commands(line.strip().lstrip("@-")):
                for path in self._started_by(command):
                    is_the_subject = posixpath.basename(path) in self._subjects
                    if looks_like_a_checker(path) or (may_judge and not is_the_subject):
                        yield path

    def _started_by(self, words: list[str]) -> list[str]:
        names = _script_run_by(words)
        if "/" in words[0]:
            names.insert(0, words[0])
        return [path for name in names for path in self._files_called(name)]

    def _package_scripts(self, words: set[str]) -> list[str]:
        new = {prefix + word for word in words for prefix in ("", "pre", "post")} - self.scripts
        if not new:
            return []
        self.scripts |= new
        bodies = []
        for path in self._files:
            if posixpath.basename(path) != "package.json":
                continue
            scripts = _scripts_of(self._read(path))
            for name in sorted(new & scripts.keys()):
                self._folders.add(posixpath.dirname(path))
                bodies.append(scripts[name])
                if not scripts[name].startswith(name):  # As in "tsc": "tsc --noEmit".
                    self._scripts_found.add(name)
        return bodies
