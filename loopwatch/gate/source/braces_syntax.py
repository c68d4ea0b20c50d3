"""A rough reader for JavaScript, TypeScript and other languages with braces.

Text becomes tokens, and each pair of brackets becomes one token that holds those inside it. That is enough
to find conditions, calls and literals, and it does not depend on a dialect or on the file being valid.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from loopwatch.gate.source.values import Keyword, Value

TOKEN = re.compile(
    r"""
    (?P<blank>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<string>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`)
    |(?P<number>\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?\w*)
    |(?P<word>(?:[^\W\d]|\$)[\w$]*)
    |(?P<sign>[=!]==?|=>|->|&&|\|\||\?\?|\?\.|[<>+\-*/]=|::|.)
    """,
    re.VERBOSE | re.DOTALL,
)
REGULAR_EXPRESSION = re.compile(r"/(?P<pattern>(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\[\n])+)/\w*")
BEFORE_A_VALUE = frozenset({"=", ",", ":", "?", "!", "&&", "||", "=>", "return", ";"})
CLOSERS = {"(": ")", "[": "]", "{": "}"}
KEYWORDS = {
    "true": Keyword.TRUE,
    "false": Keyword.FALSE,
    "null": Keyword.NULL,
    "undefined": Keyword.NULL,
    "None": Keyword.NULL,
}
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(eq=False)
class Token:
    kind: str  # A group of TOKEN, "pattern" or "brackets".
    text: str  # For brackets, the opening one.
    line: int
    inside: list["Token"] = field(default_factory=list)


TokenRun = Sequence[Token]
Bindings = Mapping[str, TokenRun]


def tokenise(text: str) -> list[Token]:
    root = Token("brackets", "", 1)
    opened = [root]
    position, line = 0, 1
    while match := _next_token(text, position, opened[-1].inside):
        token = Token(match.lastgroup or "", match[0], line)
        position = match.end()
        line += token.text.count("\n")
        if token.text == CLOSERS.get(opened[-1].text):
            opened.pop()
        elif token.kind != "blank":
            opened[-1].inside.append(token)
            if token.text in CLOSERS:
                token.kind = "brackets"
                opened.append(token)
    return root.inside


def _next_token(text: str, position: int, before: TokenRun) -> re.Match[str] | None:
    """A slash where a value is due opens a regular expression, whose quotes and brackets mean nothing."""
    match = TOKEN.match(text, position)
    if match and match[0] == "/" and (not before or before[-1].text in BEFORE_A_VALUE):
        return REGULAR_EXPRESSION.match(text, position) or match
    return match


def text_at(tokens: TokenRun, index: int) -> str:
    if 0 <= index < len(tokens):
        return tokens[index].text
    return ""


def split(tokens: TokenRun, *separators: str) -> list[TokenRun]:
    pieces: list[list[Token]] = [[]]
    for token in tokens:
        if token.text in separators:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return [piece for piece in pieces if piece]


def walk(tokens: TokenRun) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from walk(token.inside)


def expression_at(tokens: TokenRun, start: int, *stops: str) -> TokenRun:
    """Takes tokens up to a semicolon, a comma, one of `stops`, or a line that starts a new statement."""
    end = start
    while end < len(tokens) and tokens[end].text not in (";", ",", *stops):
        if end > start:
            previous, token = tokens[end - 1], tokens[end]
            if token.line > previous.line and token.kind == "word" and previous.kind != "sign":
                break
        end += 1
    return tokens[start:end]


def assignment_at(tokens: TokenRun, index: int) -> tuple[str, TokenRun] | None:
    """Reads `name = value` around the sign at `index`. A declaration may have a type after the name."""
    if tokens[index].text != "=" or index == 0:
        return None
    name = tokens[index - 1].text
    for earlier in range(index - 1, max(index - 16, -1), -1):
        if tokens[earlier].text in (";", "="):
            break
        if tokens[earlier].text in ("const", "let", "var") and text_at(tokens, earlier + 2) == ":":
            name = tokens[earlier + 1].text
            break
    return name, expression_at(tokens, index + 1)


def properties(braces: Token) -> list[tuple[Token, TokenRun]]:
    """Lists an object's keys with their values. A shorthand, method or spread is its own value."""
    entries = []
    for entry in split(braces.inside, ","):
        value = entry[2:] if text_at(entry, 1) == ":" else entry
        entries.append((entry[0], value))
    return entries


def key_value(key: Token) -> Value:
    value = literal([key], {})
    return key.text if value is None else value


def literal(tokens: TokenRun, names: Bindings) -> Value | None:
    """Returns None for anything that has to be computed."""
    match tokens:
        case [Token(kind="string", text=text)] if not (text.startswith("`") and "${" in text):
            return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), text[1:-1])
        case [Token(kind="number", text=text)]:
            with suppress(ValueError):
                return float(text.rstrip("nLlfFdDm"))
        case [Token(text="-"), Token(kind="number") as digits]:
            number = literal([digits], names)
            return -number if isinstance(number, float) else None
        case [Token(kind="word", text=word)] if word in names:
            return literal(names[word], {name: each for name, each in names.items() if name != word})
        case [Token(kind="word", text=word)]:
            return KEYWORDS.get(word)
        case [Token(text="(", inside=inside)] if len(split(inside, ",")) == 1:
            return literal(inside, names)
        case [Token(text="[" | "(", inside=inside)] | [Token(text="vec"), Token(), Token(inside=inside)]:
            items = tuple(literal(item, names) for item in split(inside, ","))
            return None if None in items else items
        case [Token(text="{") as braces]:
            pairs = [(key_value(key), literal(value, names)) for key, value in properties(braces)]
            if all(value is not None for _, value in pairs):
                return frozenset(pairs)
        case [value, Token(text="as"), *_]:
            return literal([value], names)
        case [value, Token(text="."), Token(text="to_string" | "to_owned" | "into"), Token(text="(")]:
            return literal([value], names)
    return None
