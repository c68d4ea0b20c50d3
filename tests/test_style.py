"""Holds the source to the rules of style that no linter checks."""

import ast
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import get_args

import pytest

from loopwatch.core.model.commands import Command
from loopwatch.core.model.request_traits import TRAITS

PACKAGE = Path(__file__).parents[1] / "loopwatch"
TYPE_NAME = re.compile(r"_?[A-Z]\w*[a-z]\w*")
# Text may be repeated by a number, which these names and calls show it to be.
NUMBER = re.compile(r"\b(len|max|min|round|count)\(|width|height|depth|indent|length|start|full|[A-Z]{3}")


@cache
def modules():
    return {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}


def is_condition(node):
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in ("bool", "any", "all", "isinstance")
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def is_sequence(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text or isinstance(node, ast.List | ast.Tuple | ast.JoinedStr)


def hides_an_if(node):
    if isinstance(node, ast.IfExp):
        return sum(isinstance(inner, ast.IfExp) for inner in ast.walk(node)) > 1
    if not isinstance(getattr(node, "op", None), ast.Add | ast.Sub | ast.Mult):
        return False
    if isinstance(node, ast.AugAssign):
        return is_condition(node.value)
    if is_condition(node.left) or is_condition(node.right):
        return True
    if isinstance(node.op, ast.Mult) and is_sequence(node.left):
        return not (
            isinstance(node.right, ast.Constant | ast.BinOp) or NUMBER.search(ast.unparse(node.right))
        )
    return False


@pytest.mark.parametrize(
    ("code", "hides"),
    [
        ('"cost" * (reason == "spent")', True),
        ("[note] * lap.advisory", True),
        ("laps + (not recheck)", True),
        ("a if b else c if d else e", True),
        ('"-" * width', False),
        ("a if b else c", False),
    ],
)
def test_a_hidden_if_is_recognised(code, hides):
    assert hides_an_if(ast.parse(code, mode="eval").body) == hides


def test_a_condition_is_written_as_a_plain_if():
    found = [
        f"{path}:{node.lineno}"
        for path, tree in modules().items()
        for node in ast.walk(tree)
        if hides_an_if(node)
    ]
    assert found == []


def types_defined_in(tree):
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and "TypeVar" not in ast.unparse(node.value):
            yield from filter(TYPE_NAME.fullmatch, map(ast.unparse, node.targets))


def test_a_type_name_means_one_thing():
    homes = defaultdict(list)
    for path, tree in modules().items():
        for name in types_defined_in(tree):
            homes[name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_only_the_table_of_transitions_sets_a_status():
    setters = {
        str(path)
        for path, tree in modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node).endswith("run.status")
    }
    assert setters == {"core/fold/transitions.py"}


def test_every_request_has_its_row():
    assert set(get_args(Command)) == set(TRAITS)
