"""Finds new source that works on the test, and not on the problem.

Each trick has honest uses too, so what it raises is only a doubt.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from loopwatch.gate.source.literals import Names, assignments
from loopwatch.gate.source.search import quote
from loopwatch.gate.source.syntax import Node, parse
from loopwatch.gate.source.values import Keyword

_EQUALITY = ("__eq__", "==", "eql?", "equals", "Equals", "Equal", "eq")
_GLOBALS = ("global", "globalThis", "window")
_ASSERTION = re.compile(r"assert|fail|.*[eE]qual")

# Source asks whether it is under test by naming tests, or a runner, beside a way to look at its own process.
_RUNNER = re.compile(r"(?<![a-z])(pytest|unittest|jest|vitest|mocha|jasmine|rspec|minitest|(j|n|x|php)unit)")
_TESTS = re.compile(r"\W*(node|is|in|under|unit)?_?(test(s|ing)?|spec)(_?(mode|env|context)|\.\w+)?[\W_]*")
_OWN_PROCESS = re.compile(
    r"(\w+_|get|lookup)?env(iron(ment)?(variable)?)?|getproperty|modules|\w*argv|executable|program_name"
    r"|loaded_features|(extract_|get)?stack(trace)?|callers?|_getframe|currentframe|typeof|defined\??"
    r"|global(this)?|lookup|forname|class_exists|cfg"
)
_PATH = re.compile(r"path|dir|cwd|file|tmp")
# The names that a runner gives to every test file.
_RUNNERS_GLOBALS = frozenset({"describe", "it", "expect", "vi"})
# Runners set these, so whatever they are compared with tells a test from real use.
_MODE = re.compile(r"(node|rails|rack|app|flask|mix)_env")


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
        elif _asks_about_tests(node) or _answers_by_mode(node, names):
            effects[node.line] = "asks whether a test is running it"
    return [Trick(path, quote(text, line), effect) for line, effect in effects.items()]


def _equals_everything(node: Node) -> bool:
    match node:
        case Node("function", name, [_, Node(parts=[only]), *_]) if name in _EQUALITY:
            result = only.parts[0] if only.form == "return" else only
            return result.value is Keyword.TRUE
    return False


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


def _asks_about_tests(node: Node) -> bool:
    match node:
        case Node("call", "Testing", [Node("name", "testing")]):
            return True
        case Node("if", _, [question, *_]) | Node("assign", _, [_, question]) | Node("return", _, [question]):
            words = set(_words(question))
        case _:
            return False
    names_a_runner = any(map(_RUNNER.search, words))
    if any(map(_OWN_PROCESS.fullmatch, words)):
        looks_for_a_global = "typeof" in words and not words.isdisjoint(_RUNNERS_GLOBALS)
        return names_a_runner or looks_for_a_global or any(map(_TESTS.fullmatch, words))
    return node.form == "if" and names_a_runner and any(map(_PATH.search, words))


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
    """Yields the names and short strings of one question. Bodies and collections are not part of it."""
    pending = [expression]
    while pending:
        node = pending.pop()
        if node.form == "function" or any(part.form == "pair" for part in node.parts):
            continue
        if isinstance(node.value, str) and " " not in node.value:
            yield node.value.lower()
        elif node.form != "other" and (node.word, len(node.parts)) != ("test", 2):  # As in /a/.test(text).
            yield node.word.lower()
        pending.extend(node.parts)
