"""Reads the state file and the plan, which an agent can turn into anything."""

import os
import stat
from pathlib import Path

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import NOTES_BYTES
from loopwatch.base.text import decode, decode_saved
from loopwatch.core.model.plan import Item, Plan


def read_note(tree: Path, name: str) -> str | None:
    """Reads a file that an agent keeps, or returns None if it is absent."""
    content = _read_start(tree, name)
    if content is None:
        return None
    if len(content) <= NOTES_BYTES:
        return decode(content)
    largest = units.size(NOTES_BYTES)
    return f"{decode(content[:NOTES_BYTES])}\n[loopwatch reads only the first {largest}]\n"


def read_saved(tree: Path, name: str) -> str | None:
    """Reads a file that a person may have saved, whole, or returns None if it is absent."""
    content = _read_start(tree, name)
    if content is None:
        return None
    if len(content) > NOTES_BYTES:
        raise BadInput(f"{name} is over {units.size(NOTES_BYTES)}. Split it.")
    return decode_saved(content, name)


def _read_start(tree: Path, name: str) -> bytes | None:
    """A link out of the tree counts as absent: it could lead to the oracle."""
    path = Path(os.path.realpath(tree / name))
    if not path.is_relative_to(os.path.realpath(tree)):
        return None
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # A pipe would block.
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return None
            return file.read(NOTES_BYTES + 1)
    except OSError:
        return None


def plan_text(tree: Path, name: str) -> str | None:
    """Reads a plan's file, or the files of a folder of tasks as one text."""
    if not (tree / name).is_dir():
        return read_saved(tree, name)
    from loopwatch.plans import task_files

    files = {}
    size = 0
    for file in filter(task_files.is_task_file, os.listdir(tree / name)):
        text = read_saved(tree, f"{name}/{file}")
        if text is not None:
            files[file] = text
            size += len(text)
        if size > NOTES_BYTES:
            raise BadInput(f"The tasks in {name} come to over {units.size(NOTES_BYTES)}. Split them.")
    return task_files.joined(files)


def read_items(tree: Path, name: str) -> tuple[Item, ...]:
    return read_plan_file(tree, name).items


def read_plan_file(tree: Path, name: str) -> Plan:
    from loopwatch.plans.reading import read_plan  # It loads every format, and most runs have no plan.

    text = plan_text(tree, name)
    if text is None:
        raise BadInput(f"The plan {name} is not a file or a folder in {tree}.")
    return read_plan(text, name)
