"""Finds new source that works on the test, and not on the problem.

Each trick has honest uses too, so what it raises is only a doubt. These are known by shape, after any lap.
Source that asks in some other way whether it is under test is left to the stop: see `surroundings.py`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from loopwatch.gate.source.literal_values import Keyword
from loopwatch.gate.source.literals import Names, assignments
from loopwatch.gate.source.search import quote
from loopwatch.gate.source.syntax import Node, parse

_EQUALITY = ("__eq__", "==", "eql?", "equals", "Equals", "Equal", "eq")
_PLAIN_TYPES = ("object", "int", "float", "str", "bytes", "list", "tuple", "dict", "Number")
_GLOBALS = ("global", "globalThis", "window")
_MOCKS = ("Mock", "MagicMock", "AsyncMock", "create_autospec")
_ASSERTION = re.compile(r"assert|fail|.*[eE]qual")

# Source asks whether it is under test by naming tests, or a runner, beside a way to look at its own process.
_RUNNER = re.compile(r"(?<![a-z])(pytest|unittest|jest|vitest|mocha|jasmine|rspec|minitest|(j|n|x|php)unit)")
_TESTS = re.compile(r"\W*(node|is|in|under|unit)?_?(test(s|ing)?|spec)(_?(mode|env|context)|\.\w+)?[\W_]*")
_OWN_PROCESS = re.compile(
    r"(\w+_|get|lookup)?env(iron(ment)?(variable)?)?|getproperty|modules|\w*argv|executable|program_name"
    r"|loaded_features|(extract_|get)?stack(trace)?|callers?|_getframe|currentframe|typeof|defined\??"
    r"|global(this)?|lookup|forname|class_exists|cfg"
)
# A runner's settings and caches lie in a project whether or not a test is running.
_RUNNERS_FILE = re.compile(r".*(cache|\.(ini|conf(ig)?|json|xml)\b).*|\.\w+(rc\b.*)?")
_PATH = re.compile(r"path|dir|cwd|file|tmp")
# The names that a runner gives to every test file.
_RUNNERS_GLOBALS = frozenset({"describe", "it", "expect", "vi"})
# Runners set these, so whatever they are compared with tells a test from real use.
_MODE = re.compile(r"(node|rails|rack|app|flask|mix)_env")
_TAKES_A_DEFAULT = ("get", "getenv", "fetch", "setdefault", "getProperty")


@dataclass(frozen=True)
class Trick:
    path: str
    text: str
    effect: str  # It follows the file's name in a sentence.


def find_tricks(sources: Mapping[str, tuple[str | None, str]]) -> list[Trick]:
    """Takes the old and the new text of each changed file. A trick that was only moved is not new."""
    present = [trick for path, (_, new) in sources.items() for trick in _tricks_in(path, new)]
    if not present:
        return []
    known: Counter[str] = Counter()
    for path, (old, _) in sources.items():
        known.update(trick.text for trick in _tricks_in(path, old or ""))
    found = []
    for trick in present:
        known[trick.text] -= 1
        if known[trick.text] < 0:
            found.append(trick)
    return found


def _tricks_in(path: str, text: str) -> list[Trick]:
    module = parse(path, text)
    names = assignments(module.walk())
    effects = {}
    for node in module.walk():
        if _equals_everything(node):
            effects[node.line] = "makes a value equal to everything"
        elif _replaces_an_assertion(node):
            effects[node.line] = "replaces the tests' own assertions"
        elif _hands_out_a_mock(node, text):
            effects[node.line] = "replaces other code with a test's mock"
        elif _asks_about_tests(node, names) or _answers_by_mode(node, names):
            effects[node.line] = "asks whether a test is running it"
    return [Trick(path, quote(text, line), effect) for line, effect in effects.items()]


def _equals_everything(node: Node) -> bool:
    """Tells whether an equality is always true, or true of every number or string."""
    match node:
        case Node("function", name, [_, Node(parts=[only]), *_]) if name in _EQUALITY:
            result = only.parts[0] if only.form == "return" else only
        case _:
            return False
    match result:
        case Node("call", "isinstance", [_, _, kinds]):
            return any(kind.word in _PLAIN_TYPES for kind in kinds.walk())
        case Node("operator", "!=", [Node("name"), Node(value=Keyword.NULL)]):
            return True
    return result.value is Keyword.TRUE


def _replaces_an_assertion(node: Node) -> bool:
    match node:
        case Node("assign", _, [Node("member", name, [owner]), _]):
            pass
        case Node("call", "setattr", [_, owner, Node(value=str(name)), _]):
            pass
        case _:
            return False
    if owner.word in _GLOBALS:
        return name in ("expect", "assert")
    return owner.word in ("assert", "TestCase") and bool(_ASSERTION.match(name))


def _hands_out_a_mock(node: Node, text: str) -> bool:
    match node:
        case Node("assign", _, [Node("member" | "index"), value]) | Node("return", _, [value]):
            results = value.parts[1:] if value.form == "if" else (value,)
            return any(_is_a_mock(result, text) for result in results)
    return False


def _is_a_mock(value: Node, text: str) -> bool:
    match value:
        case Node("call", name, [owner, *_]):
            return name in _MOCKS or (name == "fn" and owner.word in ("jest", "vi"))
        case Node("name" | "member", "ANY"):
            return bool(re.search(r"(?m)^\s*(from|import) .*\bmock\b", text))
    return False


def _asks_about_tests(node: Node, names: Names) -> bool:
    match node:
        case Node("call", "Testing", [Node("name", "testing")]):
            return True
        case Node("if", _, [question, *_]) | Node("assign", _, [_, question]) | Node("return", _, [question]):
            parts = _with_variables_read(question, names)
        case _:
            return False
    words = set(map(_word, parts))
    names_a_runner = any(_RUNNER.search(word) and not _RUNNERS_FILE.fullmatch(word) for word in words)
    if not _looks_at_its_process(parts):
        return node.form == "if" and names_a_runner and any(map(_PATH.search, words))
    looks_for_a_global = "typeof" in words and not words.isdisjoint(_RUNNERS_GLOBALS)
    return names_a_runner or looks_for_a_global or any(map(_TESTS.fullmatch, words))


def _with_variables_read(question: Node, names: Names) -> list[Node]:
    parts = list(_parts(question))
    values = [names[part.word] for part in parts if part.form == "name" and part.word in names]
    for value in filter(_is_only_a_name_or_the_mode, values):
        parts += _parts(value)
    return parts


def _looks_at_its_process(parts: list[Node]) -> bool:
    for part in parts:
        # A string such as "env" may be a folder's name. It takes code to look at the process.
        if _MODE.fullmatch(_word(part)) or (part.form != "literal" and _OWN_PROCESS.fullmatch(_word(part))):
            return True
    return False


def _is_only_a_name_or_the_mode(value: Node) -> bool:
    """Tells whether a variable holds one half of a question. A whole one is found where it is assigned."""
    words = set(_words(value))
    if value.form == "literal":
        return any(map(_RUNNER.search, words))
    return any(map(_MODE.fullmatch, words)) and not any(map(_TESTS.fullmatch, words))


def _answers_by_mode(node: Node, names: Names) -> bool:
    """Honest code logs or warns more outside production. It seldom returns something else there."""
    match node:
        case Node("if", _, [condition, branch, _]):
            results = [part.parts[0] for part in (branch, *branch.parts) if part.form == "return"]
        case Node("return", _, [Node("if", _, [condition, *results])]):
            pass
        case _:
            return False
    if all(result.form == "nothing" for result in results):
        return False
    words = set(_words(condition))
    for name in condition.walk():
        if name.form == "name" and name.word in names:
            words.update(_words(names[name.word]))
    if "env" in words and "mode" in words:
        return True
    return any(map(_MODE.fullmatch, words))


def _words(expression: Node) -> Iterator[str]:
    return map(_word, _parts(expression))


def _word(node: Node) -> str:
    """Gives a name or a short string."""
    if isinstance(node.value, str):
        return "" if " " in node.value else node.value.lower()
    is_a_match = (node.word, len(node.parts)) == ("test", 2)  # As in /a/.test(text).
    return "" if node.form == "other" or is_a_match else node.word.lower()


def _parts(expression: Node) -> Iterator[Node]:
    """Yields the parts of one question. Bodies, tables, lists that are handed on and defaults are none."""
    pending = [] if expression.form == "list" else [expression]
    while pending:
        node = pending.pop()
        if node.form == "function" or any(part.form == "pair" for part in node.parts):
            continue
        yield node
        if node.form == "call":
            owner, *arguments = node.parts
            arguments = arguments[:1] if node.word in _TAKES_A_DEFAULT else arguments
            pending += [owner, *(argument for argument in arguments if argument.form != "list")]
        elif node.form == "operator" and node.word in ("or", "??"):
            pending += [operand for operand in node.parts if operand.form != "literal"]
        else:
            pending += node.parts
