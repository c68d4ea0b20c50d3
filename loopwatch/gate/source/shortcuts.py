"""Reads source for branches and tables that map literal input to a literal result."""

import itertools
from collections import defaultdict

from loopwatch.gate.source.literal_values import Shortcut, ShortcutTable, Value
from loopwatch.gate.source.literals import assignments, constants, literal, negated, resolve
from loopwatch.gate.source.syntax import NOTHING, Node

# More ways than this for one condition to hold make a list of cases, not a special case.
_MOST_ALTERNATIVES = 32
# In lower case, and without underscores or a question mark.
_COMPARING_CALLS = frozenset(
    {"equal", "equals", "eql", "includes", "include", "contains"}
    | {"startswith", "endswith", "startwith", "endwith", "hasprefix", "hassuffix"}
)
_SIZES = frozenset({"len", "length", "Length", "size", "count", "Count", "typeof"})


def read_tables(module: Node) -> list[ShortcutTable]:
    reader = ShortcutReader(module)
    reader.read(module, NOTHING)
    return list(reader.tables.values())


class ShortcutReader:
    """Branches of one function that ask about the same variables are gathered as one table."""

    def __init__(self, module: Node) -> None:
        self.tables: dict[object, ShortcutTable] = defaultdict(list)
        self._constants = constants(module)
        self._variables = assignments(module.walk())

    def read(self, node: Node, function: Node) -> None:
        match node:
            case Node("function", _, [_, body, *_]):
                function = node
                self._read_guards(body, function)
            case Node("if", _, [condition, chosen, otherwise]):
                self._add_branch(condition, chosen, function)
                self._add_branch(negated(condition), otherwise, function)
            case Node("cases"):
                self._read_cases(node, function)
            case Node("index", _, [table, key]) | Node("call", "get" | "fetch", [table, key, *_]):
                self._read_lookup(table, key, function)
        for part in node.parts:
            self.read(part, function)

    def _read_guards(self, body: Node, function: Node) -> None:
        """`if x != 5: return general(x)` singles out 5 for the statement after it."""
        for guard, following in itertools.pairwise(body.parts):
            if guard.form == "if" and _last_statement(guard.parts[1]).form == "return":
                self._add_branch(negated(guard.parts[0]), following, function)

    def _read_cases(self, cases: Node, function: Node) -> None:
        for case in cases.parts:
            labels, body = case.parts
            for label in labels.parts:
                trigger = literal(label, self._constants)
                if trigger is not None:
                    self._add(cases, frozenset([trigger]), self._result(body), label.line, function)

    def _read_lookup(self, table: Node, key: Node, function: Node) -> None:
        """A mapping is a table only where a variable picks the entry. Otherwise it is a record."""
        if table.form == "member":
            table = self._variables.get(table.word, table)
        table = resolve(table, self._variables)
        match table:
            case Node("call", "Map", [_, Node("list", _, rows)]):
                entries = [row for row in rows if len(row.parts) == 2]
            case Node("list", _, items):
                entries = [item for item in items if item.form == "pair"]
            case _:
                return
        if key.form == "literal" or table in self.tables:
            return
        for entry in entries:
            trigger, result = (literal(part, self._constants) for part in entry.parts)
            self._add(table, frozenset([trigger]), result, entry.line, function)

    def _add_branch(self, condition: Node, body: Node, function: Node) -> None:
        result = self._result(body)
        if result is None:
            return
        names = frozenset(node.word for node in condition.walk() if node.form == "name")
        subjects = names.difference(self._constants)
        for triggers in self._alternatives(condition):
            if triggers:
                self._add((function, subjects), triggers, result, condition.line, function)

    def _add(
        self, table: object, triggers: frozenset[Value], result: Value | None, line: int, function: Node
    ) -> None:
        """An entry whose result is computed matches no test, and still counts as one of the table's."""
        self.tables[table].append(Shortcut(triggers, result, line, function.word))

    def _result(self, body: Node) -> Value | None:
        last = _last_statement(body)
        if last.form == "return":
            return literal(last.parts[0], self._constants | assignments(body.parts))
        if body.form == "block" and len(body.parts) > 1:
            return None
        if last.form == "assign":
            return literal(last.parts[1], self._constants)
        return literal(last, self._constants)

    def _alternatives(self, condition: Node) -> list[frozenset[Value]]:
        """Lists the sets of literals that make a condition hold. An empty set says nothing about input."""
        match condition:
            case Node("operator", "or", [left, right]):
                return self._alternatives(left) + self._alternatives(right)
            case Node("operator", "and", [left, right]):
                both = itertools.product(self._alternatives(left), self._alternatives(right))
                return [first | second for first, second in itertools.islice(both, _MOST_ALTERNATIVES)]
            case Node("operator", "==", [left, right]) if left.word not in _SIZES:
                return self._compared(right, left)
            case Node("operator", "in", [item, collection]):
                return self._members(collection) or self._compared(item)
            case Node("call", word, [owner, *arguments]) if _plain(word) in _COMPARING_CALLS:
                return self._members(owner) or self._compared(*arguments, owner)
        return [frozenset()]

    def _compared(self, *sides: Node) -> list[frozenset[Value]]:
        for side in sides:
            value = literal(side, self._constants)
            if value is not None:
                return [frozenset([value])]
        return [frozenset()]

    def _members(self, collection: Node) -> list[frozenset[Value]]:
        items = resolve(collection, self._constants)
        if items.form != "list" or any(item.form == "pair" for item in items.parts):
            return []
        return [triggers for item in items.parts for triggers in self._compared(item)]


def _last_statement(body: Node) -> Node:
    while body.form == "block" and body.parts:
        body = body.parts[-1]
    return body


def _plain(name: str) -> str:
    return name.lower().replace("_", "").rstrip("?")
