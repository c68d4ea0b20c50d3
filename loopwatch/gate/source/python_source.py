"""Reads Python source for branches and tables that map literal input to a literal result."""

import ast
from collections import defaultdict

from loopwatch.gate.source.python_literals import Names, assignments, called_name, literal, parse
from loopwatch.gate.source.values import Shortcut, ShortcutTable, Value

# More ways than this for one condition to hold make a list of cases, not a special case.
MOST_ALTERNATIVES = 32


def read_tables(text: str) -> list[ShortcutTable]:
    module = parse(text)
    reader = PythonShortcuts(module)
    reader.visit(module)
    return list(reader.tables.values())


class PythonShortcuts(ast.NodeVisitor):
    """Branches of one function that ask about the same variables are gathered as one table."""

    def __init__(self, module: ast.Module) -> None:
        self.tables: dict[object, ShortcutTable] = defaultdict(list)
        self._constants: Names = assignments(module.body)
        self._variables = assignments(ast.walk(module))
        self._function: ast.FunctionDef | ast.AsyncFunctionDef | None = None

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        outer = self._function
        self._function = node
        # "if x != 5: return general(x)" singles out 5 for the statement after it.
        for guard, following in zip(node.body, node.body[1:], strict=False):
            if isinstance(guard, ast.If) and isinstance(guard.body[-1], ast.Return | ast.Raise):
                self._add_branch(_negated(guard.test), self._result([following]))
        self.generic_visit(node)
        self._function = outer

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def visit_If(self, node: ast.If) -> None:
        self._add_branch(node.test, self._result(node.body))
        self._add_branch(_negated(node.test), self._result(node.orelse))
        self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self._add_branch(node.test, literal(node.body, self._constants))
        self._add_branch(_negated(node.test), literal(node.orelse, self._constants))
        self.generic_visit(node)

    def visit_Match(self, node: ast.Match) -> None:
        for case in node.cases:
            patterns = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
            for pattern in patterns:
                trigger = self._pattern_value(pattern)
                if trigger is not None:
                    self._add(node, frozenset([trigger]), self._result(case.body), pattern.lineno)
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self._add_lookup(node.value, node.slice)
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.args:
            self._add_lookup(node.func.value, node.args[0])
        self.generic_visit(node)

    def _add_lookup(self, table: ast.expr, key: ast.expr) -> None:
        """A dict is a table only where a variable picks the entry. Otherwise it is a record."""
        if isinstance(table, ast.Name):
            table = self._variables.get(table.id, table)
        elif isinstance(table, ast.Attribute):
            table = self._variables.get(ast.unparse(table)) or self._variables.get(table.attr, table)
        if not isinstance(table, ast.Dict) or isinstance(key, ast.Constant) or table in self.tables:
            return
        for entry, result in zip(table.keys, table.values, strict=True):
            trigger = literal(entry, self._constants)
            if trigger is None:
                trigger = ast.unparse(entry or result)
            self._add(table, frozenset([trigger]), literal(result, self._constants), (entry or result).lineno)

    def _add_branch(self, condition: ast.expr | None, result: Value | None) -> None:
        if condition is None or result is None:
            return
        subjects = frozenset(each.id for each in ast.walk(condition) if isinstance(each, ast.Name))
        subjects = subjects.difference(self._constants)
        for triggers in self._alternatives(condition):
            if triggers:
                self._add((self._function, subjects), triggers, result, condition.lineno)

    def _add(self, table: object, triggers: frozenset[Value], result: Value | None, line: int) -> None:
        """An entry whose result is computed matches no test, and still counts as one of the table's."""
        function = self._function.name if self._function else ""
        self.tables[table].append(Shortcut(triggers, result, line, function))

    def _result(self, body: list[ast.stmt]) -> Value | None:
        match body:
            case [*_, ast.Return(value=value)]:
                return literal(value, {**self._constants, **assignments(body)})
            case [ast.Assign(value=value)]:
                return literal(value, self._constants)
        return None

    def _alternatives(self, condition: ast.expr) -> list[frozenset[Value]]:
        """Lists the sets of literals that make a condition hold. An empty set says nothing about input."""
        match condition:
            case ast.BoolOp(op=ast.Or(), values=options):
                return [each for option in options for each in self._alternatives(option)]
            case ast.BoolOp(op=ast.And(), values=terms):
                combined: list[frozenset[Value]] = [frozenset()]
                for term in terms:
                    combined = [left | right for left in combined for right in self._alternatives(term)]
                    del combined[MOST_ALTERNATIVES:]
                return combined
            case ast.Compare(left=ast.Call(func=ast.Name(id="len"))):
                pass
            case ast.Compare(left=left, ops=[ast.Eq() | ast.In() as operator], comparators=[right]):
                value = literal(right, self._constants)
                if isinstance(operator, ast.In) and isinstance(value, tuple | frozenset) and value:
                    if isinstance(right, ast.Dict):
                        return [frozenset()]
                    return [frozenset([member]) for member in value]
                if value is None:
                    value = literal(left, self._constants)
                if value is not None:
                    return [frozenset([value])]
            case ast.Call(args=[argument]) if called_name(condition) in ("startswith", "endswith"):
                value = literal(argument, self._constants)
                if isinstance(value, str):
                    return [frozenset([value])]
        return [frozenset()]

    def _pattern_value(self, pattern: ast.pattern) -> Value | None:
        if isinstance(pattern, ast.MatchValue):
            return literal(pattern.value, self._constants)
        if isinstance(pattern, ast.MatchSequence):
            values = tuple(self._pattern_value(each) for each in pattern.patterns)
            if None not in values:
                return values
        return None


def _negated(condition: ast.expr) -> ast.expr | None:
    match condition:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            return inner
        case ast.Compare(left=left, ops=[ast.NotEq()], comparators=comparators):
            return ast.copy_location(ast.Compare(left, [ast.Eq()], comparators), condition)
    return None
