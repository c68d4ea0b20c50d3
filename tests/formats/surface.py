"""What a user can type or a program can read, as a set of facts: commands, flags, settings, JSON fields."""

import typer.main

from loopwatch.cli.app import build
from loopwatch.config.declarations import KEYS


def typed_facts():
    top = typer.main.get_command(build())
    found = set(_parameter_facts("loopwatch", top))
    for name, command in top.commands.items():
        found.add(f"loopwatch {name}")
        found.update(_parameter_facts(f"loopwatch {name}", command))
    for table, keys in KEYS.items():
        found.update(f"setting [{table}] {key}" for key in keys)
    return found


def _parameter_facts(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for place in range(len(arguments)):
        yield f"{name} takes argument {place + 1}"
    for option in command.params:
        if option.param_type_name == "option":
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}" if option.is_flag else f"{name} {flag} VALUE"


def json_facts(path, value):
    """Every field's path, with the type of its value. A null says only that the field is there."""
    yield path
    if isinstance(value, dict):
        # These objects are keyed by names and titles, which are data and not fields.
        if not path.endswith((".sections", ".runs")):
            for key, member in value.items():
                yield from json_facts(f"{path}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from json_facts(f"{path}[]", member)
    elif isinstance(value, bool | str):
        yield f"{path} is a {type(value).__name__}"
    elif value is not None:
        yield f"{path} is a number"
