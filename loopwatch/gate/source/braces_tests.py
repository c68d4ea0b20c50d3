"""Reads tests with braces for examples: expect(), the assert families, and tables of rows."""

import re
from collections.abc import Iterator

from loopwatch.gate.source.braces_syntax import (
    Bindings,
    Token,
    TokenRun,
    assignment_at,
    expression_at,
    literal,
    properties,
    split,
    text_at,
    tokenise,
)
from loopwatch.gate.source.values import Example, Keyword, Value, with_parts

EQUALITY_ASSERTION = re.compile(
    r"(assert_?|are)?(deep|strict|deepstrict)?(eq|equals?|same)|is|eql|to(be|equal|strictequal|becloseto)",
    re.IGNORECASE,
)
ASSERTED_KEYWORDS = {
    **dict.fromkeys(["assert", "ok", "true", "assertTrue", "isTrue", "toBeTruthy"], Keyword.TRUE),
    **dict.fromkeys(["notOk", "false", "assertFalse", "isFalse", "toBeFalsy"], Keyword.FALSE),
    **dict.fromkeys(["assertNull", "toBeNull", "toBeUndefined"], Keyword.NULL),
}
TEST_DECLARATIONS = frozenset({"test", "it"})
BEFORE_A_METHOD_NAME = frozenset({"fn", "function", "void"})


def read_examples(text: str) -> list[Example]:
    return list(_in_block(tokenise(text), {}, ""))


def _in_block(tokens: TokenRun, outer: Bindings, test: str) -> Iterator[Example]:
    names = dict(outer)
    for index, token in enumerate(tokens):
        if assignment := assignment_at(tokens, index):
            names[assignment[0]] = assignment[1]
        elif token.kind == "word":
            if text_at(tokens, index - 1) in BEFORE_A_METHOD_NAME:
                test = token.text
            for actual, expected in _claims(tokens, index, names):
                yield _example(actual, expected, names, token.line, test)
            if (
                token.text in names
                and text_at(tokens, index + 1) == "."
                and _starts_a_statement(tokens, index)
            ):
                # What cart.add("pear", 3) was given is part of the cart from here on.
                names[token.text] = [*names[token.text], *expression_at(tokens, index + 1)]
        elif token.inside:
            title = _title(tokens, index) or test
            for row in _rows(tokens, index, names) or [{}]:
                yield from _in_block(token.inside, {**names, **row}, title)


def _starts_a_statement(tokens: TokenRun, index: int) -> bool:
    return index > 0 and (tokens[index - 1].text == ";" or tokens[index - 1].line < tokens[index].line)


def _title(tokens: TokenRun, index: int) -> str:
    first = tokens[index].inside[0]
    declared = text_at(tokens, index - 1) in TEST_DECLARATIONS or text_at(tokens, index - 2) == "each"
    if declared and first.kind == "string":
        return first.text[1:-1]
    return ""


def _claims(tokens: TokenRun, index: int, names: Bindings) -> Iterator[tuple[TokenRun, Value]]:
    """Yields the expression that an assertion at `index` checks, with the literal that it should come to."""
    name = tokens[index].text
    brackets_at = index + 2 if text_at(tokens, index + 1) == "!" else index + 1
    if text_at(tokens, brackets_at) != "(":
        return
    arguments = split(tokens[brackets_at].inside, ",")
    if not arguments:
        return
    if name in ("expect", "assertThat"):
        chain = expression_at(tokens, brackets_at + 1)
        words = [each.text for each in chain if each.kind == "word"]
        if not words or "not" in words:
            return
        name = words[-1].replace("isEqualTo", "equal")
        arguments = [arguments[0], *split(chain[-1].inside, ",")]
    if name in ASSERTED_KEYWORDS:
        sides = split(arguments[0], "===", "==")
        if len(sides) == 2:
            yield from _either_way(sides[0], sides[1], names)
        elif arguments[0][0].text == "!":
            yield arguments[0][1:], Keyword.FALSE
        else:
            yield arguments[0], ASSERTED_KEYWORDS[name]
    elif len(arguments) > 1 and EQUALITY_ASSERTION.fullmatch(name):
        yield from _either_way(arguments[0], arguments[1], names)


def _either_way(left: TokenRun, right: TokenRun, names: Bindings) -> Iterator[tuple[TokenRun, Value]]:
    for actual, other in ((left, right), (right, left)):
        expected = literal(other, names)
        if expected is not None:
            yield actual, expected


def _example(actual: TokenRun, expected: Value, names: Bindings, line: int, test: str) -> Example:
    """The input is every literal that reaches the expression, directly or through variables."""
    inputs = []
    words = set()
    pending = [actual]
    while pending:
        tokens = pending.pop()
        for index, token in enumerate(tokens):
            start = index - 1 if text_at(tokens, index - 1) == "-" else index
            value = literal(tokens[start : index + 1], names)
            if value is not None:
                inputs.append(value)
            if token.kind == "word" and token.text not in words:
                words.add(token.text)
                pending.append(names.get(token.text, []))
            elif token.inside:
                pending.append(token.inside)
    return Example(with_parts(inputs), expected, frozenset(words), line, test)


def _rows(tokens: TokenRun, index: int, names: Bindings) -> list[Bindings]:
    """Binds the parameters of the callback or loop body at `index` to each row of its table."""
    before = tokens[max(index - 3, 0) : index]
    match before:
        case [*_, Token(text="each" | "for"), Token(text="(", inside=table)] if tokens[index].text == "(":
            parameters = _callback_parameters(tokens[index])
        case [*_, Token(text="each"), Token(kind="string") as template]:
            return _template_rows(template)
        case [owner, Token(text="."), Token(text="forEach")]:
            table = [owner]
            parameters = _callback_parameters(tokens[index])
        case [*_, Token(text="for"), Token(inside=[_, variable, Token(text="of"), *table])]:
            parameters = [variable]
        case _:
            return []
    if table and table[0].kind == "word":
        table = list(names.get(table[0].text, []))
    if not table:
        return []
    return [_bind(parameters, row) for row in split(table[0].inside, ",")]


def _callback_parameters(arguments: Token) -> TokenRun:
    for index, token in enumerate(arguments.inside):
        if token.text == "(" and text_at(arguments.inside, index + 1) in ("=>", "{"):
            return token.inside
    return []


def _bind(parameters: TokenRun, row: TokenRun) -> Bindings:
    if row[0].text == "{":
        return {key.text: value for key, value in properties(row[0])}
    if text_at(parameters, 0) == "[":
        parameters = parameters[0].inside
    cells = split(row[0].inside, ",") if row[0].text == "[" else [row]
    return {name[0].text: cell for name, cell in zip(split(parameters, ","), cells, strict=False)}


def _template_rows(template: Token) -> list[Bindings]:
    """Reads Jest's table in backticks: a line of headings, then lines of ${cells}."""
    heading, _, body = template.text.strip("` \n").partition("\n")
    columns = re.findall(r"\w+", heading)
    rows: list[Bindings] = []
    for line in body.split("\n"):
        cells = re.findall(r"\$\{(.*?)\}\s*(?:\||$)", line)
        rows.append({column: tokenise(cell) for column, cell in zip(columns, cells, strict=False)})
    return rows
