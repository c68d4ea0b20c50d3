"""Reads Python tests for examples: asserts, unittest's assertions, parametrised rows and doctests."""

import ast
import itertools
import re
from collections.abc import Iterator

from loopwatch.gate.source.python_literals import Names, assignments, called_name, literal, parse
from loopwatch.gate.source.values import Example, Keyword, Value, with_parts

EQUALITY_ASSERTION = re.compile(r"assert_?(\w*equals?|is|allclose)", re.IGNORECASE)
ASSERTED_KEYWORDS = {"assertTrue": Keyword.TRUE, "assertFalse": Keyword.FALSE, "assertIsNone": Keyword.NULL}

Function = ast.FunctionDef | ast.AsyncFunctionDef


def read_examples(text: str) -> list[Example]:
    module = parse(text)
    constants = assignments(module.body)
    examples = list(_in_block(module.body, dict(constants), [], ""))
    for function in ast.walk(module):
        if isinstance(function, Function):
            for row in [{}, *_parametrised_rows(function, constants)]:
                examples.extend(_in_block(function.body, {**constants, **row}, [], function.name))
    return examples


def read_doctests(text: str) -> list[Example]:
    examples = []
    names: dict[str, ast.expr] = {}
    owner = ""
    lines = [line.strip() for line in text.split("\n")]
    for number, (line, output) in enumerate(itertools.pairwise(lines), start=1):
        if definition := re.match(r"(?:async def|def|class) (\w+)", line):
            owner = definition[1]
        if not line.startswith(">>> "):
            continue
        statement = _statement(line.removeprefix(">>> "))
        if not isinstance(statement, ast.Expr):
            names.update(assignments([statement]))
            continue
        output = output.removesuffix('"""')
        shown = _statement(output)
        expected = literal(shown.value, {}) if isinstance(shown, ast.Expr) else None
        if expected is None:
            # What print() shows has no quotes.
            expected = output
        examples.append(_example(statement.value, expected, names, [], number, owner))
    return examples


def _statement(text: str) -> ast.stmt:
    try:
        return parse(text).body[0]
    except (SyntaxError, ValueError, IndexError):
        return ast.Pass()


def _in_block(
    body: list[ast.stmt], names: dict[str, ast.expr], steps: list[ast.expr], test: str
) -> Iterator[Example]:
    """Follows statements in order. `steps` are the calls made so far, such as cart.add("pear", 3)."""
    for statement in body:
        claims = list(_claims(statement, names))
        for actual, expected in claims:
            yield _example(actual, expected, names, steps, statement.lineno, test)
        if isinstance(statement, ast.Expr) and not claims:
            steps.append(statement.value)
        elif isinstance(statement, ast.For):
            for row in _rows(statement.target, statement.iter, names) or [{}]:
                yield from _in_block(statement.body, {**names, **row}, list(steps), test)
        elif isinstance(statement, ast.With | ast.AsyncWith | ast.If | ast.Try):
            yield from _in_block(statement.body, names, steps, test)
        else:
            names.update(assignments([statement]))


def _claims(statement: ast.stmt, names: Names) -> Iterator[tuple[ast.expr, Value]]:
    """Yields each expression that a statement checks, with the literal that it should come to."""
    match statement:
        case ast.Assert(test=ast.BoolOp(op=ast.And(), values=terms)):
            for term in terms:
                yield from _claims(ast.Assert(term), names)
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() | ast.Is()], comparators=[right])):
            yield from _either_way(left, right, names)
        case ast.Assert(test=ast.UnaryOp(op=ast.Not(), operand=actual)):
            yield actual, Keyword.FALSE
        case ast.Assert(test=ast.Call(args=[left, right, *_]) as call) if called_name(call) == "isclose":
            yield from _either_way(left, right, names)
        case ast.Assert(test=ast.Call() as actual):
            yield actual, Keyword.TRUE
        case ast.Expr(value=ast.Call(args=[first, *others]) as call):
            name = called_name(call)
            if name in ASSERTED_KEYWORDS:
                yield first, ASSERTED_KEYWORDS[name]
            elif others and EQUALITY_ASSERTION.fullmatch(name) and "not" not in name.lower():
                yield from _either_way(first, others[0], names)


def _either_way(left: ast.expr, right: ast.expr, names: Names) -> Iterator[tuple[ast.expr, Value]]:
    for actual, other in ((left, right), (right, left)):
        expected = literal(other, names)
        if expected is not None:
            yield actual, expected


def _example(
    actual: ast.expr, expected: Value, names: Names, steps: list[ast.expr], line: int, test: str
) -> Example:
    """The input is every literal that reaches the expression, through variables and earlier calls on them."""
    inputs = []
    calls = set()
    followed = set()
    pending: list[ast.AST] = [actual]
    while pending:
        node = pending.pop()
        value = literal(node, names)
        if value is not None:
            inputs.append(value)
        if isinstance(node, ast.Call):
            calls.add(called_name(node))
        if isinstance(node, ast.Attribute):
            calls.add(node.attr)
        if isinstance(node, ast.Name) and node.id in names and node.id not in followed:
            followed.add(node.id)
            pending.append(names[node.id])
            pending.extend(step for step in steps if ast.unparse(step).startswith(f"{node.id}."))
        elif isinstance(node, ast.Subscript):
            # The key picks a part of the output, and is no input.
            pending.append(node.value)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return Example(with_parts(inputs), expected, frozenset(calls), line, test)


def _parametrised_rows(function: Function, constants: Names) -> Iterator[dict[str, ast.expr]]:
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(args=[columns, rows, *_]) if called_name(decorator) == "parametrize":
                spelled = re.findall(r"\w+", str(literal(columns, constants)))
                variables: list[ast.expr] = [ast.Name(name) for name in spelled]
                target = variables[0] if len(variables) == 1 else ast.Tuple(variables)
                yield from _rows(target, rows, constants)


def _rows(target: ast.expr, source: ast.expr, names: Names) -> list[dict[str, ast.expr]]:
    """Binds a loop's variables, or a test's parameters, to each row of a literal list or dict."""
    if (
        isinstance(source, ast.Call)
        and isinstance(source.func, ast.Attribute)
        and source.func.attr == "items"
    ):
        source = source.func.value
    if isinstance(source, ast.Name):
        source = names.get(source.id, source)
    rows: list[ast.expr] = []
    if isinstance(source, ast.List | ast.Tuple):
        rows = source.elts
    elif isinstance(source, ast.Dict):
        rows = [ast.Tuple([key, value]) for key, value in zip(source.keys, source.values, strict=True) if key]
    bindings = []
    for row in rows:
        match target, row:
            case ast.Name(id=name), _:
                bindings.append({name: row})
            case ast.Tuple(elts=variables), ast.Tuple(elts=cells) | ast.List(elts=cells) | ast.Call(
                args=cells
            ):
                bindings.append(dict(zip(map(ast.unparse, variables), cells, strict=False)))
    return bindings
