"""Reads the value of a Python expression that is a literal, or a name for one."""

import ast
import warnings
from collections.abc import Iterable, Mapping

from loopwatch.gate.source.values import Keyword, Value

Names = Mapping[str, ast.expr]
# These change a literal's type or its tolerance, and leave what it says alone.
WRAPPERS = frozenset({"approx", "list", "tuple", "float", "frozenset", "set"})
LONGEST_CHAIN_OF_NAMES = 8


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        # A bad escape in the user's code is not ours to warn about.
        warnings.simplefilter("ignore")
        return ast.parse(text)


def called_name(call: ast.Call) -> str:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    if isinstance(call.func, ast.Name):
        return call.func.id
    return ""


def assignments(statements: Iterable[ast.AST]) -> dict[str, ast.expr]:
    names = {}
    for statement in statements:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                names[ast.unparse(target)] = statement.value
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            names[ast.unparse(statement.target)] = statement.value
    return names


def literal(node: ast.AST | None, names: Names, depth: int = 0) -> Value | None:
    """Returns None for anything that has to be computed."""
    match node:
        case ast.Constant(value=None):
            return Keyword.NULL
        case ast.Constant(value=bool(truth)):
            return Keyword.TRUE if truth else Keyword.FALSE
        case ast.Constant(value=bytes(data)):
            return data.decode("latin-1")
        case ast.Constant(value=str(value) | int(value) | float(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
        case ast.Name(id=name) if name in names and depth < LONGEST_CHAIN_OF_NAMES:
            others = {key: each for key, each in names.items() if key != name}
            return literal(names[name], others, depth + 1)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return _sequence(items, names, depth)
        case ast.Set(elts=items):
            members = _sequence(items, names, depth)
            return None if members is None else frozenset(members)
        case ast.Dict():
            keys = _sequence(node.keys, names, depth)
            values = _sequence(node.values, names, depth)
            if keys is not None and values is not None:
                return frozenset(zip(keys, values, strict=True))
        case ast.Call(args=[first, *_]) if called_name(node) in WRAPPERS:
            return literal(first, names, depth)
        case ast.Call() if _is_constructor(node):
            return _sequence([*node.args, *(each.value for each in node.keywords)], names, depth) or None
    return None


def _is_constructor(call: ast.Call) -> bool:
    name = called_name(call)
    return name[:1].isupper() or name in ("date", "datetime", "time", "timedelta")


def _sequence(nodes: Iterable[ast.AST | None], names: Names, depth: int) -> tuple[Value, ...] | None:
    values = []
    for node in nodes:
        value = literal(node, names, depth)
        if value is None:
            return None
        values.append(value)
    return tuple(values)
