"""Reads tests for examples: assertions, with the rows of the tables that feed them, and doctests."""

import itertools
import re
from collections.abc import Iterator

from loopwatch.gate.source.literal_values import Example, Keyword, Value, with_parts
from loopwatch.gate.source.literals import Names, assignments, bind, constants, literal, negated, resolve
from loopwatch.gate.source.syntax import NOTHING, Node, parse

# Each is matched against an assertion's name, in lower case and without underscores.
_EQUALITY = re.compile(
    r"(assert|are|must|is|to)?(deep|strict|deepstrict|almost|dict|list|tuple|set|array|multiline)?"
    r"(eql?|equals?|equalto|same|is|be|becloseto|isclose|allclose)"
)
_KEYWORDS = {
    Keyword.TRUE: re.compile(r"assert|ok|(assert|is)?true|(to)?betruthy"),
    Keyword.FALSE: re.compile(r"refute|notok|(assert|is)?false|(to)?befalse?y"),
    Keyword.NULL: re.compile(r"(assert|(to)?be)(is)?(null|none|nil|undefined)"),
}
_FAILING_CALL = re.compile(r"(Error|Fatal|Fail)\w*")
_OPEN_A_CHAIN = ("expect", "assertThat", "_")
_TITLED = ("test", "it", "specify", "")

Claim = tuple[Node, Value]  # An expression, and the literal that it should come to.


def read_examples(module: Node) -> list[Example]:
    return list(_in_statement(module, constants(module), [], ""))


def _in_statement(node: Node, names: dict[str, Node], steps: list[Node], test: str) -> Iterator[Example]:
    """Follows statements in order. `steps` are the calls made so far, such as cart.add("pear", 3)."""
    claims = list(_claims(node, names))
    for actual, expected in claims:
        yield _example(actual, expected, names, steps, node.line, test)
    if claims:
        return
    match node:
        case Node("function", name, [_, body, *decorators]):
            yield from _for_each([{}, *_parametrised_rows(decorators, names)], body, names, [], name or test)
        case Node("loop", _, [target, source, body]):
            yield from _for_each(_rows(target, source, names), body, names, steps, test)
        case Node("call", word, [owner, *arguments, Node("function", _, [parameters, body])]):
            if word in _TITLED and arguments and isinstance(arguments[0].value, str):
                test = arguments[0].value
            yield from _for_each(_callback_rows(word, owner, parameters, names), body, names, steps, test)
        case Node("call"):
            steps.append(node)
        case Node("assign", _, [target, value]) if value.form != "function":
            names.update(bind(target, value))
        case _:
            for part in node.parts:
                yield from _in_statement(part, names, steps, test)


def _for_each(
    rows: list[dict[str, Node]], body: Node, names: dict[str, Node], steps: list[Node], test: str
) -> Iterator[Example]:
    """Reads a body once for each row of its table, or just once where that could not be read."""
    for row in rows or [{}]:
        yield from _in_statement(body, names | row, list(steps), test)


def _claims(node: Node, names: Names) -> Iterator[Claim]:
    if node.form == "if":
        condition, body, _ = node.parts
        if any(call.form == "call" and _FAILING_CALL.fullmatch(call.word) for call in body.walk()):
            yield from _ruled_out(condition, names)  # So Go asserts.
    if node.form != "call":
        return
    name, arguments = _assertion(node)
    name = name.lower().replace("_", "")
    if not arguments:
        return
    if _KEYWORDS[Keyword.TRUE].fullmatch(name):
        yield from _holding(arguments[0], names)
    elif _EQUALITY.fullmatch(name) and len(arguments) > 1:
        yield from _either_way(arguments[0], arguments[1], names)
    for keyword in (Keyword.FALSE, Keyword.NULL):
        if _KEYWORDS[keyword].fullmatch(name):
            yield arguments[0], keyword


def _assertion(call: Node) -> tuple[str, list[Node]]:
    """Gives a call's name and arguments. `expect(a).to eq(b)` and its kin are read as `eq(a, b)`."""
    owner, *arguments = call.parts
    while owner.form == "member" and owner.word != "not":
        owner = owner.parts[0]
    if owner.form != "call" or owner.word not in _OPEN_A_CHAIN:
        # Go's assertions take the test first.
        return call.word, [argument for argument in arguments if argument.word != "t"]
    subject = list(owner.parts[1:2])
    if call.word == "to" and arguments:
        return arguments[0].word, [*subject, *arguments[0].parts[1:]]
    return call.word, subject + arguments


def _holding(condition: Node, names: Names) -> Iterator[Claim]:
    match condition:
        case Node("operator", "and", terms):
            for term in terms:
                yield from _holding(term, names)
        case Node("operator", "==", [left, right]):
            yield from _either_way(left, right, names)
        case Node("operator", "not", [actual]):
            yield actual, Keyword.FALSE
        case Node("call", word, [_, left, right, *_]) if _EQUALITY.fullmatch(word.lower()):
            yield from _either_way(left, right, names)
        case Node("call"):
            yield condition, Keyword.TRUE


def _ruled_out(condition: Node, names: Names) -> Iterator[Claim]:
    match condition:
        case Node("operator", "or", options):
            for option in options:
                yield from _ruled_out(option, names)
        case Node("call"):
            yield condition, Keyword.FALSE
        case _:
            yield from _holding(negated(condition), names)


def _either_way(left: Node, right: Node, names: Names) -> Iterator[Claim]:
    for actual, other in ((left, right), (right, left)):
        expected = literal(other, names)
        if expected is not None:
            yield actual, expected


def _example(actual: Node, expected: Value, names: Names, steps: list[Node], line: int, test: str) -> Example:
    """The input is every literal that reaches the expression, through variables and earlier calls on them."""
    inputs = []
    calls = set()
    followed = set()
    pending = [actual]
    while pending:
        node = pending.pop()
        value = literal(node, names)
        if value is not None:
            inputs.append(value)
        if node.form in ("call", "member"):
            calls.add(node.word)
        if node.form == "name" and node.word in names and node.word not in followed:
            followed.add(node.word)
            pending.append(names[node.word])
            pending.extend(step for step in steps if _variable_of(step) == node.word)
        elif node.form == "index":
            pending.append(node.parts[0])  # The key picks a part of the output, and is no input.
        elif node.form != "member" or value is None:  # One cell of a row brings none of the others.
            pending.extend(node.parts)
    return Example(
        inputs=with_parts(inputs), expected=expected, calls=frozenset(calls), line=line, test_name=test
    )


def _variable_of(call: Node) -> str:
    while call.form in ("call", "member"):
        call = call.parts[0]
    return call.word


def _parametrised_rows(decorators: list[Node], names: Names) -> Iterator[dict[str, Node]]:
    for decorator in decorators:
        match decorator:
            case Node("call", "parametrize", [_, columns, rows, *_]):
                yield from _rows(_target(str(literal(columns, names))), rows, names)


def _callback_rows(word: str, owner: Node, parameters: Node, names: Names) -> list[dict[str, Node]]:
    if len(parameters.parts) == 1:
        parameters = parameters.parts[0]
    if word in ("each", "forEach", "each_pair"):
        return _rows(parameters, owner, names)
    match owner:
        case Node("call", "each" | "for", [_, Node("other", headings, cells)]):
            # Jest's table in backticks.
            columns = re.findall(r"\w+", headings)
            starts = range(0, len(cells), len(columns) or 1)
            return [dict(zip(columns, cells[start:], strict=False)) for start in starts]
        case Node("call", "each" | "for", [_, table]):
            return _rows(parameters, table, names)
    return []


def _target(columns: str) -> Node:
    variables = tuple(Node("name", name) for name in re.findall(r"\w+", columns))
    if len(variables) == 1:
        return variables[0]
    return Node("list", parts=variables)


def _rows(target: Node, source: Node, names: Names) -> list[dict[str, Node]]:
    """Binds a loop's variables, or a test's parameters, to each row of a literal list or mapping."""
    if source.form == "call" and source.word == "items":
        source = source.parts[0]
    table = resolve(source, names)
    if table.form != "list":
        return []
    rows = table.parts
    if target.form == "name":
        rows = tuple(row.parts[1] if row.form == "pair" else row for row in rows)  # Go's map of named rows.
    return [bind(target, row) for row in rows]


def read_doctests(text: str) -> list[Example]:
    examples = []
    names: dict[str, Node] = {}
    owner = ""
    lines = [line.strip() for line in text.split("\n")]
    for number, (line, output) in enumerate(itertools.pairwise(lines), start=1):
        if definition := re.match(r"(?:async def|def|class) (\w+)", line):
            owner = definition[1]
        if not line.startswith(">>> "):
            continue
        statement = _python_statement(line.removeprefix(">>> "))
        if statement.form == "assign":
            names.update(assignments([statement]))
            continue
        output = output.removesuffix('"""')
        expected = literal(_python_statement(output), {})
        if expected is None:
            expected = output  # What print() shows has no quotes.
        examples.append(_example(statement, expected, names, [], number, owner))
    return examples


def _python_statement(text: str) -> Node:
    statements = parse("doctest.py", text).parts
    return statements[0] if len(statements) == 1 else NOTHING
