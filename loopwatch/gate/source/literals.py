"""Reads the value of an expression that is a literal, or a name for one."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Mapping

from loopwatch.gate.source.literal_values import Value
from loopwatch.gate.source.syntax import NOTHING, Node

Names = Mapping[str, Node]

# These change a literal's type or its tolerance, and leave what it says alone.
_AROUND_AN_ARGUMENT = frozenset(
    {"approx", "list", "tuple", "float", "frozenset", "set", "Some", "Ok", "from"}
)
_ON_A_VALUE = frozenset({"freeze", "to_string", "to_owned", "into"})
_MAKE_A_VALUE = frozenset({"date", "datetime", "time", "timedelta", "of", "asList"})
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_LONGEST_CHAIN_OF_NAMES = 8


def assignments(statements: Iterable[Node]) -> dict[str, Node]:
    names = {}
    for statement in statements:
        if statement.form == "assign":
            names.update(bind(*statement.parts))
    return names


def constants(module: Node) -> dict[str, Node]:
    """Gives what is assigned outside any function."""
    outside = []
    pending = [module]
    while pending:
        node = pending.pop()
        if node.form == "assign":
            outside.append(node)
        elif node.form != "function":
            pending.extend(reversed(node.parts))
    return assignments(outside)


def bind(target: Node, value: Node) -> dict[str, Node]:
    """Gives the names that a target, such as `a` or `[a, b]`, takes from a value."""
    if target.form in ("name", "member"):
        return {target.word: value}
    if target.form != "list":
        return {}
    if fields := _fields(value):
        return {name.word: fields[name.word] for name in target.parts if name.word in fields}
    cells = value.parts
    if value.form == "call" and value.word == "param":
        cells = value.parts[1:]  # A row of pytest's that has an id or a mark.
    elif value.form not in ("list", "pair"):
        cells = (value,)  # The first of a call's results.
    names = {}
    for name, cell in zip(target.parts, cells, strict=False):
        names.update(bind(name, cell))
    return names


def _fields(record: Node) -> dict[Value, Node]:
    if record.form != "list":
        return {}
    return {pair.parts[0].value: pair.parts[1] for pair in record.parts if pair.form == "pair"}


def resolve(node: Node, names: Names) -> Node:
    """Follows names, fields of a row, and conversions, to the expression that they stand for."""
    for _ in range(_LONGEST_CHAIN_OF_NAMES):
        match node:
            case Node("name", word) if word in names:
                node = names[word]
            case Node("member", word, [Node("name", row)]) if word in _fields(names.get(row, NOTHING)):
                node = _fields(names[row])[word]
            case Node("call", word, [_, argument, *_]) if word in _AROUND_AN_ARGUMENT:
                node = argument
            case Node("call", word, [owner]) if word in _ON_A_VALUE:
                node = owner
            case _:
                break
    return node


def literal(node: Node, names: Names, depth: int = 0) -> Value | None:
    """Returns None for anything that has to be computed."""
    resolved = resolve(node, names)
    if resolved is not node:
        depth += 1  # A name may be defined by itself.
    if depth > 2:
        names = {}
    match resolved:
        case Node("literal"):
            return resolved.value
        case Node("list" | "pair", kind, items):
            values = _literals(items, names, depth)
            has_no_order = kind == "set" or any(item.form == "pair" for item in items)
            if values is not None and has_no_order:
                return frozenset(values)
            return values
        case Node("call", word, [_, *arguments]) if word[:1].isupper() or word in _MAKE_A_VALUE:
            return _literals(arguments, names, depth) or None
        case Node("operator", sign, [_, _]) if sign in _ARITHMETIC:
            return _calculated(sign, _literals(resolved.parts, names, depth))
    return None


def _calculated(sign: str, operands: tuple[Value, ...] | None) -> Value | None:
    """`90 * 60` is a literal as much as 5400 is."""
    match operands:
        case (int() | float() as left, int() | float() as right):
            with contextlib.suppress(ArithmeticError):
                return _ARITHMETIC[sign](left, right)
        case (str(left), str(right)) if sign == "+":
            return left + right
    return None


def _literals(nodes: Iterable[Node], names: Names, depth: int) -> tuple[Value, ...] | None:
    values = []
    for node in nodes:
        value = literal(node, names, depth)
        if value is None:
            return None
        values.append(value)
    return tuple(values)


def negated(condition: Node) -> Node:
    match condition:
        case Node("operator", "not", [inner]):
            return inner
        case Node("operator", "!=", sides):
            return Node("operator", "==", sides, condition.line)
    return NOTHING
