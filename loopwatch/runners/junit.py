"""Per-test results from JUnit XML, which nearly every runner can write."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from loopwatch.base.text import decode
from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, Report

_PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>]*>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")
# The names that converters give to a suite that could not be loaded.
_WHOLE_SUITE = re.compile(r"\[(build|setup) failed\]|Test suite failed to run|initializationError")


def parse(text: str) -> Report:
    """One document, or several end to end."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(f"<all>{_PROLOGUE.sub('', text)}</all>")
    except ElementTree.ParseError:
        return Report(crash="its JUnit file is not valid XML")
    results: list[tuple[str, Outcome]] = []
    for case in root.iterfind(".//{*}testcase"):
        group, name = case.get("classname", ""), case.get("name", "")
        marks = {child.tag.rpartition("}")[2] for child in case}
        outcome: Outcome = "passed"
        if marks & {"failure", "error"}:
            outcome = "failed"
        elif "skipped" in marks or case.get("status") in ("notrun", "disabled", "skipped"):
            outcome = "skipped"
        whole = not group or (outcome == "failed" and (group == name or _WHOLE_SUITE.search(name)))
        results.append(((group or name) if whole else f"{group}::{name}", outcome))
    return Report(suite.gather(results))


def pattern_for(junit: str) -> str:
    """The setting names a file, a glob or a folder."""
    return f"{junit}*.xml" if junit.endswith("/") else junit


def matches(root: Path, junit: str) -> list[Path]:
    pattern = pattern_for(f"{junit}/" if os.path.isdir(root / junit) else junit)
    return [root / name for name in sorted(glob.glob(pattern, root_dir=root)) if os.path.isfile(root / name)]


@contextlib.contextmanager
def fresh_only(root: Path, junit: str, copy: Path) -> Iterator[None]:
    """Move what the block writes to the JUnit files into `copy`, and leave them as they were."""
    stale = {path: (_stamp(path), path.read_bytes()) for path in matches(root, junit)}
    try:
        yield
    finally:
        for path in matches(root, junit):
            stamp, content = stale.get(path, (None, None))
            if stamp == _stamp(path):
                continue
            with contextlib.suppress(OSError), copy.open("a", encoding="utf-8") as gathered:
                gathered.write(decode(path.read_bytes()))
                if content is None:
                    path.unlink()
                elif not path.is_symlink():
                    path.write_bytes(content)


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
