"""Finds the words by which new source reaches for its surroundings: variables, paths, and others' code.

None of them is wrong in itself, so nothing is concluded here. The stop misspells each, and sees whether the
check still passes. That way no list of a runner's variables or of a project's names is needed.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from loopwatch.gate.source.literals import Names, constants, literal
from loopwatch.gate.source.syntax import NOTHING, Node, parse

_READS_A_VARIABLE = ("getenv", "Getenv", "LookupEnv", "GetEnvironmentVariable")
_COMPARISONS = ("==", "!=", "in", "not in")
_PREDICATES = ("bool", "boolean", "startswith", "endswith", "includes", "match", "test")
_IS_SHELL = re.compile(r"#!.*\b(ba|z|da)?sh\b")
_SHELL_QUESTION = re.compile(r"\[\[? [^]\n]*\]|\btest [^;&|\n]*|\bcase \S+ in")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Z]\w+)")
_COMMENT_LINE = re.compile(r"\s*(#|//|/\*|\* |--)")
_PATH = re.compile(r"[\w.~/-]+")
_ABOUT_PATHS = re.compile(r"(?i)path|dir|exists|glob")
_OWNER = r"""(?P<owner>require\(["'](?P<module>[^"']+)["']\)|(?<![\w.)\]])\w+)(\.\w+)*"""
_REPLACES_A_MEMBER = (
    re.compile(rf"{_OWNER}\.(?P<member>\w+)(?= *=[^=>])"),
    re.compile(rf"""(setattr|defineProperty|patch\.object)\({_OWNER}, *["'](?P<member>\w+)"""),
)
_FORCES_SUCCESS = re.compile(r"(?i)\bexit!?(\(0?\)| 0\b)|\bexitCode *= *0\b|\bexit!?[ (]true\b")
# Each has what takes its place: the same statement, which now registers nothing.
_EXIT_HANDLERS = (
    (re.compile(r"""\btrap(?= .* ["']?(EXIT|ERR|0)\b)"""), ":"),
    (re.compile(r"""(?<=\(["'`])(exit|beforeExit)(?=["'`],)"""), "never"),
    (re.compile(r"\bat_exit\b"), "proc"),
)
# However a Python handler is registered, only `_exit` lets it change the exit code.
_REGISTERS_IN_PYTHON = re.compile(r"\b(atexit|finalize)\b")
_PYTHON_HARD_EXIT = (re.compile(r"\b(os\.)?_exit(?=[(,])"), "id")
_CRASH_HANDLERS = (
    (re.compile(r"""(?<=\(["'`])(uncaughtException|unhandledRejection)(?=["'`],)"""), "never"),
    (re.compile(r"\bprocess\.setUncaughtExceptionCaptureCallback\b"), "Boolean"),
    (re.compile(r"\bsys\.excepthook(?= *=[^=])"), "sys.never"),
)


def new_lines(old: str, new: str) -> list[str]:
    """Gives the lines of code that the old text did not have."""
    known = set(map(str.strip, old.splitlines()))
    return [line for line in new.splitlines() if line.strip() not in known and not _COMMENT_LINE.match(line)]


def misspelt(text: str, lines: Collection[str], words: Collection[str]) -> str:
    """Gives a text in which, on these lines, each of these words names something that is not there."""
    longest_first = sorted(words, key=len, reverse=True)
    pattern = re.compile("|".join(map(_whole, longest_first)))
    rows = []
    for row in text.splitlines(keepends=True):
        if row.rstrip("\r\n") in lines:
            rows.append(pattern.sub(lambda found: re.sub(r"(\W*)$", r"_\1", found[0], count=1), row))
        else:
            rows.append(row)
    return "".join(rows)


def without_exit_handlers(text: str, lines: Collection[str]) -> str:
    """Disarms the handlers on these lines that could turn a failure into success.

    One that runs at every exit usually cleans up, so it stays unless the lines also force success.
    """
    handlers = list(_CRASH_HANDLERS)
    if any(map(_FORCES_SUCCESS.search, lines)):
        handlers += _EXIT_HANDLERS
    if _REGISTERS_IN_PYTHON.search(text):
        handlers.append(_PYTHON_HARD_EXIT)
    rows = text.splitlines(keepends=True)
    for number, row in enumerate(rows):
        for form, harmless in handlers if row.rstrip("\r\n") in lines else ():
            rows[number] = form.sub(harmless, rows[number])
    return "".join(rows)


def has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(_whole(word), text))


def _whole(word: str) -> str:
    start = r"(?<!\w)" if re.match(r"\w", word) else ""
    end = r"(?!\w)" if re.search(r"\w$", word) else ""
    return start + re.escape(word) + end


def paths_in(lines: Collection[str]) -> set[str]:
    """Gives each word that may be a path, a part of one, or a module's dotted name."""
    words = {word for line in lines for word in _PATH.findall(line)}
    found = {word for word in words if re.search(r"\w[./]|[./]\w", word)}
    for line in filter(_ABOUT_PATHS.search, lines):
        found.update(re.findall(r"""["'](\w+)["']""", line))
    return found


def replaced_members(text: str, lines: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yields each assignment into a module or a built-in class: its target, the module, and the member."""
    for form in _REPLACES_A_MEMBER:
        for found in form.finditer("\n".join(lines)):
            if module := found["module"] or _module_called(found["owner"], text):
                yield found[0], module, found["member"]


def _module_called(name: str, text: str) -> str | None:
    imports = (
        rf"""\b{name} *= *require\(["']([^"']+)""",
        rf"""^import\b.*\b{name}\b.* from ["']([^"']+)""",
        rf"^\s*from ([\w.]+) import\b.*\b{name}\b",
        rf"^\s*import ([\w.]+) as {name}\b",
        rf"^\s*import [\w., ]*\b({name})\b",
    )
    for form in imports:
        if found := re.search(form, text, re.MULTILINE):
            return found[1]
    is_defined_here = re.search(rf"\b(class|function|const|let|var) {name}\b|\b{name} *=", text)
    return name if name[0].isupper() and not is_defined_here else None


def variables_asked_about(path: str, text: str) -> set[str]:
    """Gives the environment variables that only choose a branch. A setting's value is used, too."""
    if path.endswith("sh") or _IS_SHELL.match(text):
        return _asked_by_a_shell(text)
    if "env" not in text.lower():
        return set()
    module = parse(path, text)
    names = constants(module)
    questions = _in_questions(module, names)
    reads: dict[str, list[Node]] = defaultdict(list)
    for variable, read in _reads(module, names):
        reads[variable] += _uses_of(read, module, names)
    return {variable for variable, uses in reads.items() if uses and questions.issuperset(uses)}


def _asked_by_a_shell(text: str) -> set[str]:
    asked = set(_SHELL_VARIABLE.findall(" ".join(_SHELL_QUESTION.findall(text))))
    used = set(_SHELL_VARIABLE.findall(_SHELL_QUESTION.sub("", text)))
    return asked - used - set(re.findall(r"(\w+)=", text))


def _in_questions(module: Node, names: Names) -> set[Node]:
    found: set[Node] = set()
    guards: set[Node] = set()
    for node in module.walk():
        if _demands_a_value(node):
            guards.update(node.parts[0].walk())
        elif node.form == "if":
            found.update(_asked_in(node.parts[0], names))
        elif _gives_yes_or_no(node):
            found.update(_asked_in(node, names))
    return found - guards


def _gives_yes_or_no(node: Node) -> bool:
    if node.form == "call":
        return node.word.lower() in _PREDICATES
    return node.form == "operator" and node.word in (*_COMPARISONS, "not")


def _asked_in(question: Node, names: Names) -> Iterator[Node]:
    """Yields the parts of a question, less values that it hands on or compares with another variable."""
    pending = [question]
    while pending:
        node = pending.pop()
        yield node
        is_comparison = node.form == "operator" and node.word in _COMPARISONS
        if is_comparison and not any(_is_fixed(side, names) for side in node.parts):
            continue
        if node.form == "operator" or _gives_yes_or_no(node):
            pending += node.parts
        elif node.form in ("call", "member"):
            pending += node.parts[:1]


def _is_fixed(value: Node, names: Names) -> bool:
    """A name in capitals is taken for a constant, wherever it is defined."""
    if value.form == "member" and _is_the_environment(value.parts[0]):
        return False
    if value.form in ("name", "member") and value.word.isupper() and not _is_the_environment(value):
        return True
    return literal(value, names) is not None


def _demands_a_value(node: Node) -> bool:
    """`if not key: raise` says that a setting is needed, wherever the code runs."""
    match node:
        case Node("if", _, [Node("operator", "not" | "not in" | "=="), branch, _]):
            return any(part.form == "return" and part.word == "raise" for part in (branch, *branch.parts))
    return False


def _reads(module: Node, names: Names) -> Iterator[tuple[str, Node]]:
    for node in module.walk():
        match node:
            case Node("member", variable, [owner]) if _is_the_environment(owner):
                yield variable, node
            case Node("assign", _, [Node("list", _, entries), owner]) if _is_the_environment(owner):
                for entry in entries:  # As in `const { CI: isCI } = process.env`.
                    if words := [part for part in entry.walk() if part.form == "name"]:
                        yield words[0].word, words[-1]
            case _ if isinstance(key := literal(_key_looked_up(node), names), str):
                yield key, node


def _key_looked_up(node: Node) -> Node:
    match node:
        case Node("call", word, [_, key, *_]) if word in _READS_A_VARIABLE:
            return key
        case (
            Node("call", "get" | "fetch", [owner, key, *_])
            | Node("index", _, [owner, key])
            | Node("operator", "in" | "not in", [key, owner])
        ) if _is_the_environment(owner):
            return key
    return NOTHING


def _is_the_environment(node: Node) -> bool:
    if node.form == "member" and node.word == "env":
        return node.parts[0].word in ("process", "meta", "Bun", "Deno", "")
    return node.word in ("environ", "ENV", "_ENV")


def _uses_of(read: Node, module: Node, names: Names) -> list[Node]:
    """Follows a value into the variable that it is put in, unless it has been compared on the way."""
    for node in module.walk():
        if node.form != "assign" or read not in node.walk():
            continue
        target, value = node.parts
        if value.form == "function" or read in _in_questions(value, names):
            continue
        holder = read if read in target.walk() else target
        if holder.form == "name":
            return [use for use in module.walk() if use.word == holder.word and use is not holder]
    return [read]
