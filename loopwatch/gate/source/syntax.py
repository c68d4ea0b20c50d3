"""Parses source into one small tree that is the same for every language.

ast-grep does the parsing. This file alone knows what its grammars call things.
"""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from loopwatch.gate.source.literal_values import Keyword, Value

if TYPE_CHECKING:
    from ast_grep_py import SgNode

NodeForm = Literal[
    "nothing",  # A part that is absent.
    "literal",
    "name",
    "list",  # Its items. Those of a mapping are pairs.
    "pair",  # Key, value.
    "call",  # What it is called on, then the arguments.
    "member",  # Its owner.
    "index",  # Table, key.
    "operator",  # One operand or two.
    "if",  # Condition, then, else. A conditional expression is one too.
    "cases",  # Each a pair of a list of labels and a block.
    "return",  # The value. Raising an error is a return of nothing, with the word "raise".
    "assign",  # Target, value.
    "function",  # Parameters, body, then decorators.
    "loop",  # Target, what it goes through, body.
    "block",
    "other",
]


@dataclass(slots=True, eq=False)
class Node:
    form: NodeForm
    word: str = ""  # The name of a variable, member or function, or an operator's sign.
    parts: tuple["Node", ...] = ()
    line: int = 0
    value: Value | None = None

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.parts))


NOTHING = Node("nothing")

# A larger file is generated or bundled, and reading it would hold up the lap.
LARGEST_FILE_CHARS = 500_000

_EXTENSIONS = {
    "python": "py",
    "tsx": "js jsx mjs cjs tsx",
    "typescript": "ts mts cts",
    "go": "go",
    "ruby": "rb",
    "rust": "rs",
    "java": "java",
    "csharp": "cs",
    "php": "php",
}
_LANGUAGES = {ending: language for language, endings in _EXTENSIONS.items() for ending in endings.split()}

_KEYWORDS = {
    "true": Keyword.TRUE,
    "false": Keyword.FALSE,
    **dict.fromkeys(("none", "null", "nil", "undefined"), Keyword.NULL),
}
_SIGNS = {"===": "==", "is": "==", "!==": "!=", "is not": "!=", "&&": "and", "||": "or", "!": "not"}
# The grammar leaves a Rust macro's arguments as bare tokens, and without the "!" they are a call's.
_RUST_MACRO = re.compile(r"\b(assert\w*|cfg)!|\bvec!")
_QUOTED = re.compile(r"""\w{0,2}("{3}|'{3}|["'`])(.*)\1""", re.S)
_ESCAPE = re.compile(r"""\\(?:[\\'"nrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})""")
_NUMBER_SUFFIX = re.compile(r"(?:[iuf]\d+|[iu]size|[lLfFdDmMnuU]+)$")


@functools.lru_cache(16)  # Each search of a lap reads the same files.
def parse(path: str, text: str) -> Node:
    """Gives `NOTHING` for a file that is not read. What stands around a syntax error is still read."""
    language = _LANGUAGES.get(path.rpartition(".")[2])
    if language is None or not text or len(text) > LARGEST_FILE_CHARS:
        return NOTHING
    from ast_grep_py import SgRoot  # A lap that changes no source does without it.

    if language == "rust":
        text = _RUST_MACRO.sub(r"\1", text)
    try:
        return _block(SgRoot(text, language).root())
    except RecursionError:
        return NOTHING


def _convert(node: "SgNode | None") -> Node:
    if node is None:
        return NOTHING
    converted = _CONVERTERS.get(node.kind(), _other)(node)
    if converted is not NOTHING and not converted.line:
        converted.line = node.range().start.line + 1
    return converted


def _inside(node: "SgNode") -> list["SgNode"]:
    return [child for child in node.named_children() if not child.kind().endswith("comment")]


def _all(node: "SgNode | None") -> tuple[Node, ...]:
    if node is None:
        return ()
    return tuple(_convert(child) for child in _inside(node))


def _field(node: "SgNode", *names: str) -> "SgNode | None":
    """The grammars differ in what they call a part, so the first of these that is there is taken."""
    for name in names:
        if found := node.field(name):
            return found
    return None


def _part(node: "SgNode", *names: str) -> Node:
    return _convert(_field(node, *names))


def _padded(parts: tuple[Node, ...], length: int) -> tuple[Node, ...]:
    """A broken file can lack any part."""
    return (*parts, NOTHING, NOTHING, NOTHING)[:length]


def _other(node: "SgNode") -> Node:
    return Node("other", parts=_all(node))


def _first(node: "SgNode") -> Node:
    children = _inside(node)
    return _convert(children[0]) if children else NOTHING


def _one_or_list(node: "SgNode") -> Node:
    parts = _all(node)
    if len(parts) == 1:
        return parts[0]
    return Node("list", parts=parts)


def _name(node: "SgNode") -> Node:
    return Node("name", node.text().lstrip("$@"))


def _keyword(node: "SgNode") -> Node:
    return Node("literal", value=_KEYWORDS.get(node.text().lower()))


def _number(node: "SgNode") -> Node:
    digits = node.text().replace("_", "")
    try:
        if digits.startswith(("0x", "0b", "0o")):
            return Node("literal", value=int(digits, 0))
        digits = _NUMBER_SUFFIX.sub("", digits)
        return Node("literal", value=int(digits) if digits.isdigit() else float(digits))
    except ValueError:
        return Node("other")


def _string(node: "SgNode") -> Node:
    quoted = _QUOTED.fullmatch(node.text())
    inserted = [child for child in node.named_children() if child.kind() in _INTERPOLATIONS]
    if inserted or quoted is None:
        # Its opening words are kept, since they are the headings of a table in backticks.
        return Node("other", node.text().partition("${")[0], tuple(map(_first, inserted)))
    text = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), quoted[2])
    return Node("literal", value=text)


def _symbol(node: "SgNode") -> Node:
    return Node("literal", value=node.text().strip(":"))


def _list(node: "SgNode") -> Node:
    return Node("list", node.kind(), _all(node))


def _pair(node: "SgNode") -> Node:
    parts = _all(node)
    if len(parts) != 2:
        return _first(node)  # PHP and C# have one kind of node for an item with a key and without.
    key, value = parts
    if key.form == "name" and (node.kind() != "pair" or _inside(node)[0].kind() != "identifier"):
        key = Node("literal", value=key.word, line=key.line)
    return Node("pair", parts=(key, value))


def _go_composite(node: "SgNode") -> Node:
    """Names the cells of a table of tests, whose rows may give a struct's fields in order."""
    body = _part(node, "body")
    kind = node.field("type")
    if kind is None or kind.find(kind="struct_type") is None:
        return body
    fields = [Node("literal", value=field.text()) for field in kind.find_all(kind="field_identifier")]
    for row in body.parts:
        if row.form == "list" and all(cell.form != "pair" for cell in row.parts):
            row.parts = tuple(Node("pair", parts=pair) for pair in zip(fields, row.parts, strict=False))
    return body


def _call(node: "SgNode") -> Node:
    called = _part(node, "function", "method", "name", "constructor", "type")
    owner = _part(node, "receiver", "object", "scope")
    if called.form == "member":
        owner = called.parts[0]
    elif called.form != "name":
        owner = called  # It calls what another call gave.
    given = node.field("arguments")
    arguments = _all(given)
    if given and given.kind() not in ("arguments", "argument_list"):
        arguments = (_convert(given),)
    if ruby_block := node.field("block"):
        arguments += (_function(ruby_block),)
    return Node("call", "" if owner is called else called.word, (owner, *arguments))


def _assertion(node: "SgNode") -> Node:
    return Node("call", "assert", (NOTHING, *_all(node)))


def _member(node: "SgNode") -> Node:
    parts = _padded(_all(node), 3)
    name = parts[1] if parts[2] is NOTHING else parts[2]  # The "?." of JavaScript is a part too.
    return Node("member", name.word, parts[:1])


def _index(node: "SgNode") -> Node:
    parts = _all(node)
    return Node("index", parts=_padded(parts[:1] + parts[1:][-1:], 2))


def _operator(node: "SgNode") -> Node:
    sign = " ".join(child.text() for child in node.children() if not child.is_named())
    parts = _all(node)
    if sign == "-" and len(parts) == 1 and isinstance(parts[0].value, int | float):
        return Node("literal", value=-parts[0].value)
    return Node("operator", _SIGNS.get(sign, sign), parts)


def _if(node: "SgNode") -> Node:
    if node.field("condition") is None:
        chosen, condition, otherwise = _padded(_all(node), 3)  # Python's "a if b else c".
        return Node("if", parts=(condition, chosen, otherwise))
    condition = _part(node, "condition")
    if node.kind().startswith("unless"):
        condition = Node("operator", "not", (condition,), condition.line)
    otherwise = Node("block", parts=tuple(map(_convert, node.field_children("alternative"))))
    branch = Node("if", parts=(condition, _part(node, "consequence", "body"), otherwise), line=condition.line)
    if first_step := node.field("initializer"):
        return Node("block", parts=(_convert(first_step), branch))
    return branch


def _cases(node: "SgNode") -> Node:
    cases = []
    labels: list[Node] = []
    for arm in _inside(node.field("body") or node):
        if arm.kind() not in _ARMS:
            continue
        children = _inside(arm)
        # In some grammars a label has no kind of its own, and is known by its place.
        count = sum(child.kind() in _LABELS for child in children) or 1
        for child in children[:count]:
            labels += _labels(child)
        if body := _statements(children[count:]):  # Otherwise it falls through to the next.
            cases.append(Node("pair", parts=(Node("list", parts=tuple(labels)), Node("block", parts=body))))
            labels = []
    return Node("cases", parts=tuple(cases))


def _labels(node: "SgNode") -> list[Node]:
    if node.kind() not in (*_LABELS, "union_pattern", "or_pattern", "expression_list"):
        return [_convert(node)]
    return [label for child in _inside(node) for label in _labels(child)]


def _return(node: "SgNode") -> Node:
    children = _inside(node)
    if children and children[0].kind() in ("expression_list", "argument_list"):
        results = _all(children[0])
        # In Go, an error of nil follows the result.
        if len(results) == 1 or (len(results) == 2 and results[1].value is Keyword.NULL):
            return Node("return", parts=results[:1])
    return Node("return", parts=(_first(node),))


def _raise(node: "SgNode") -> Node:
    return Node("return", "raise", (NOTHING,))


def _assign(node: "SgNode") -> Node:
    parts = _all(node)
    if len(parts) < 2:
        return Node("other", parts=parts)
    target = parts[0]
    value = parts[-1]
    if target.form == "other" and len(parts) > 2:
        target = parts[1]  # A modifier, such as Rust's "mut", came first.
    if value.form == "function":
        value.word = value.word or target.word
    return Node("assign", parts=(target, value))


def _function(node: "SgNode") -> Node:
    name = node.field("name")
    parameters = _part(node, "parameters", "parameter")
    if parameters.form != "name":
        parameters = Node("list", parts=parameters.parts)
    body = node.field("body")
    statements = _statements([body] if body else [])
    return Node("function", name.text() if name else "", (parameters, Node("block", parts=statements)))


def _decorated(node: "SgNode") -> Node:
    *decorators, definition = _all(node)
    if definition.form == "function":
        definition.parts += tuple(decorators)
    return definition


def _loop(node: "SgNode") -> Node:
    body = _part(node, "body")
    heading = next((child for child in _inside(node) if child.kind() == "range_clause"), node)
    target = _part(heading, "left", "pattern", "name")
    source = _part(heading, "right", "value")
    if heading is not node and target.form == "list":
        target = target.parts[-1]  # Go gives the index first.
    return Node("loop", parts=(target, source, body))


def _block(node: "SgNode") -> Node:
    return Node("block", parts=_statements(_inside(node)))


def _statements(nodes: list["SgNode"]) -> tuple[Node, ...]:
    """Blocks within blocks are laid end to end."""
    statements: list[Node] = []
    for node in nodes:
        statement = _convert(node)
        if statement.form == "block":
            statements += statement.parts
        elif statement is not NOTHING:
            statements.append(statement)
    return tuple(statements)


def _skip(node: "SgNode") -> Node:
    return NOTHING


_INTERPOLATIONS = ("interpolation", "template_substitution", "variable_name")
_ARMS = (
    "case_clause",
    "switch_case",
    "expression_case",
    "when",
    "match_arm",
    "switch_block_statement_group",
    "switch_rule",
    "switch_section",
    "switch_expression_arm",
    "case_statement",
    "match_conditional_expression",
)
_LABELS = (
    "case_pattern",
    "pattern",
    "match_pattern",
    "switch_label",
    "constant_pattern",
    "match_condition_list",
)

_KINDS: dict[Callable[["SgNode"], Node], str] = {
    _name: """identifier constant name variable_name property_identifier field_identifier type_identifier
        shorthand_property_identifier shorthand_property_identifier_pattern instance_variable global_variable
        this self""",
    _keyword: "true false none null nil undefined boolean boolean_literal null_literal",
    _number: """integer float number int_literal float_literal integer_literal real_literal
        decimal_integer_literal hex_integer_literal decimal_floating_point_literal""",
    _string: """string template_string interpreted_string_literal raw_string_literal string_literal
        encapsed_string char_literal character_literal rune_literal""",
    _symbol: "simple_symbol hash_key_symbol",
    _list: """list tuple set dictionary array object hash literal_value array_expression tuple_expression
        array_initializer initializer_expression array_creation_expression list_literal pattern_list
        tuple_pattern list_pattern array_pattern object_pattern destructured_parameter""",
    _pair: "pair keyword_argument keyed_element array_element_initializer argument",
    _go_composite: "composite_literal",
    _call: """call call_expression new_expression method_invocation object_creation_expression
        invocation_expression function_call_expression member_call_expression scoped_call_expression""",
    _assertion: "assert_statement",
    _member: """attribute member_expression selector_expression field_expression field_access
        scoped_identifier scope_resolution member_access_expression class_constant_access_expression""",
    _index: """subscript subscript_expression index_expression element_reference array_access
        element_access_expression""",
    _operator: """boolean_operator comparison_operator binary_operator not_operator unary_operator binary
        unary binary_expression unary_expression prefix_unary_expression unary_op_expression
        negative_literal""",
    _if: """if_statement elif_clause else_if_clause if_expression if elsif unless if_modifier unless_modifier
        conditional conditional_expression ternary_expression""",
    _cases: """match_statement switch_statement expression_switch_statement case match_expression
        switch_expression""",
    _return: "return return_statement return_expression",
    _raise: "raise_statement throw_statement",
    _assign: """assignment assignment_expression assignment_statement variable_declarator const_spec var_spec
        short_var_declaration let_declaration const_item static_item const_element public_field_definition""",
    _function: """function_definition function_declaration function_expression arrow_function lambda method
        method_definition method_declaration singleton_method func_literal function_item lambda_expression
        closure_expression anonymous_function local_function_statement""",
    _decorated: "decorated_definition",
    _loop: "for_statement for_in_statement for_expression enhanced_for_statement foreach_statement",
    _block: """block statement_block statement_list compound_statement body_statement block_body then else
        else_clause lexical_declaration variable_declaration const_declaration var_declaration
        local_variable_declaration local_declaration_statement export_statement arrow_expression_clause""",
    _first: """expression_statement parenthesized_expression parenthesized_statements as_expression decorator
        satisfies_expression non_null_expression await await_expression literal_element required_parameter
        case_pattern bracketed_argument_list""",
    _one_or_list: "expression_list",
    _skip: "empty_statement break_statement pass_statement import_statement import_from_statement",
}
_CONVERTERS = {kind: converter for converter, kinds in _KINDS.items() for kind in kinds.split()}
