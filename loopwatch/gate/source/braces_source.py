"""Reads source with braces for branches and tables that map literal input to a literal result."""

from collections import defaultdict

from loopwatch.gate.source.braces_syntax import (
    Token,
    TokenRun,
    assignment_at,
    expression_at,
    key_value,
    literal,
    properties,
    split,
    text_at,
    tokenise,
    walk,
)
from loopwatch.gate.source.values import Shortcut, ShortcutTable, Value

EQUAL = ("===", "==")
UNEQUAL = ("!==", "!=")
COMPARING_METHODS = frozenset({"equals", "Equals", "includes", "startsWith", "endsWith"})
CONTROL_WORDS = frozenset({"if", "for", "while", "switch", "catch", "match", "function", "async", "return"})
BEFORE_A_CONDITION = frozenset({"return", "=", "=>", ";", ",", ":", "?"})
# More ways than this for one condition to hold make a list of cases, not a special case.
MOST_ALTERNATIVES = 32


def read_tables(text: str) -> list[ShortcutTable]:
    tokens = tokenise(text)
    reader = BraceShortcuts(tokens)
    reader.read(tokens, "")
    return list(reader.tables.values())


class BraceShortcuts:
    """Branches of one function that ask about the same variables are gathered as one table."""

    def __init__(self, tokens: TokenRun) -> None:
        self.tables: dict[object, ShortcutTable] = defaultdict(list)
        found = (assignment_at(tokens, index) for index in range(len(tokens)))
        self._constants = dict(each for each in found if each)
        self._variables = dict(self._constants)

    def read(self, tokens: TokenRun, function: str) -> None:
        defined = function
        for index, token in enumerate(tokens):
            if assignment := assignment_at(tokens, index):
                self._variables[assignment[0]] = assignment[1]
                if any(each.text in ("=>", "function") for each in assignment[1]):
                    defined = assignment[0]
            elif token.text == "if":
                self._read_if(tokens, index, function)
            elif token.text == "?":
                self._read_ternary(tokens, index, defined)
            elif token.text in ("switch", "match"):
                self._read_cases(tokens, index, function)
            elif token.text == "[" and index > 0:
                self._read_lookup(tokens[index - 1], token, function)
            elif (
                token.text == "get"
                and text_at(tokens, index - 1) == "."
                and text_at(tokens, index + 1) == "("
            ):
                self._read_lookup(tokens[index - 2], tokens[index + 1], function)
            elif _names_a_function(tokens, index):
                defined = token.text
            self.read(token.inside, defined if token.text == "{" else function)

    def _read_if(self, tokens: TokenRun, index: int, function: str) -> None:
        if text_at(tokens, index + 1) == "(" and text_at(tokens, index + 2) not in EQUAL:
            condition: TokenRun = tokens[index + 1].inside
            body_at = index + 2
        else:
            condition = expression_at(tokens, index + 1, "{")
            body_at = index + 1 + len(condition)
        if text_at(tokens, body_at) == "{":
            body: TokenRun = tokens[body_at].inside
        else:
            body = expression_at(tokens, body_at)
        self._add_branch(condition, self._result(body), function, EQUAL)

    def _read_ternary(self, tokens: TokenRun, index: int, function: str) -> None:
        start = index
        while start > 0 and tokens[start - 1].text not in BEFORE_A_CONDITION:
            start -= 1
        condition = tokens[start:index]
        chosen = expression_at(tokens, index + 1, ":")
        self._add_branch(condition, literal(chosen, self._constants), function, EQUAL)
        if len(split(condition, "&&", "||")) == 1:
            otherwise = expression_at(tokens, index + len(chosen) + 2)
            self._add_branch(condition, literal(otherwise, self._constants), function, UNEQUAL)

    def _read_cases(self, tokens: TokenRun, index: int, function: str) -> None:
        """Reads `case 3: return 9`, where labels may share a body, and `3 => 9`."""
        body_at = index + 1 + len(expression_at(tokens, index + 1, "{"))
        if text_at(tokens, body_at) != "{":
            return
        body = tokens[body_at]
        separators = ("case", "default") if tokens[index].text == "switch" else (",",)
        labels = []
        for case in split(body.inside, *separators):
            label = expression_at(case, 0, ":", "=>", "->")
            if label and label[0].text not in ("_", "default"):
                labels.append(label)
            statements = case[len(label) + 1 :]
            if not statements:
                continue
            if statements[0].text == "{":
                statements = statements[0].inside
            for each in labels:
                trigger = literal(each, self._constants)
                if trigger is not None:
                    self._add(body, frozenset([trigger]), self._result(statements), each[0].line, function)
            labels = []

    def _read_lookup(self, table: Token, key: Token, function: str) -> None:
        """An object is a table only where a variable picks the entry. Otherwise it is a record."""
        if not key.inside or literal(key.inside, {}) is not None:
            return
        definition = self._variables.get(table.text, [table]) if table.kind == "word" else [table]
        while len(definition) == 1 and definition[0].text == "(":
            definition = definition[0].inside
        entries: list[tuple[Value, TokenRun, int]] = []
        match definition:
            case [Token(text="{") as braces, *_]:
                for name, value in properties(braces):
                    entries.append((key_value(name), value, name.line))
            case [Token(text="new"), Token(text="Map"), *_, Token(inside=[Token(text="[") as rows])]:
                for row in split(rows.inside, ","):
                    cells = split(row[0].inside, ",")
                    if len(cells) == 2:
                        entries.append((literal(cells[0], self._constants), cells[1], row[0].line))
        if entries and definition[0] not in self.tables:
            for trigger, value, line in entries:
                self._add(
                    definition[0], frozenset([trigger]), literal(value, self._constants), line, function
                )

    def _add_branch(
        self, condition: TokenRun, result: Value | None, function: str, signs: tuple[str, ...]
    ) -> None:
        if result is None:
            return
        words = frozenset(each.text for each in walk(condition) if each.kind == "word")
        subjects = words.difference(self._constants)
        for triggers in self._alternatives(condition, signs):
            if triggers:
                self._add((function, subjects), triggers, result, condition[0].line, function)

    def _add(
        self, table: object, triggers: frozenset[Value], result: Value, line: int, function: str
    ) -> None:
        """An entry whose result is computed matches no test, and still counts as one of the table's."""
        self.tables[table].append(Shortcut(triggers, result, line, function))

    def _result(self, statements: TokenRun) -> Value | None:
        for index, token in enumerate(statements):
            if token.text == "return":
                return literal(expression_at(statements, index + 1), self._constants)
        start = 2 if text_at(statements, 1) == "=" else 0
        return literal(expression_at(statements, start), self._constants)

    def _alternatives(self, condition: TokenRun, signs: tuple[str, ...]) -> list[frozenset[Value]]:
        """Lists the sets of literals that make a condition hold. An empty set says nothing about input."""
        if len(condition) == 1 and condition[0].text == "(":
            return self._alternatives(condition[0].inside, signs)
        options = split(condition, "||")
        if len(options) > 1:
            return [each for option in options for each in self._alternatives(option, signs)]
        terms = split(condition, "&&")
        if len(terms) > 1:
            combined: list[frozenset[Value]] = [frozenset()]
            for term in terms:
                combined = [left | right for left in combined for right in self._alternatives(term, signs)]
                del combined[MOST_ALTERNATIVES:]
            return combined
        sides = split(condition, *signs)
        if len(sides) == 1 and signs == EQUAL and text_at(condition, len(condition) - 2) in COMPARING_METHODS:
            sides = [condition[:-3], condition[-1].inside]
        if len(sides) == 2 and text_at(sides[0], 0) not in ("typeof", "!"):
            if text_at(sides[0], len(sides[0]) - 1) == "length":
                return [frozenset()]
            for side in sides:
                value = literal(side, self._constants)
                if value is not None:
                    return [frozenset([value])]
        return [frozenset()]


def _names_a_function(tokens: TokenRun, index: int) -> bool:
    token = tokens[index]
    if token.kind != "word" or token.text in CONTROL_WORDS or text_at(tokens, index + 1) != "(":
        return False
    return text_at(tokens, index + 2) in ("{", ":", "->", "throws")
