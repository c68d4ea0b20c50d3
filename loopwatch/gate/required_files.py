"""`files`: each must exist, hold something, and have been written during the run."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

_READ_CAP_BYTES = 64 << 20


def stamps(tree: Path, names: Iterable[str], in_snapshot: Collection[str]) -> dict[str, str]:
    """Returns a mark for each file that changes when the file is written.

    It is empty where the file is absent or blank.
    """
    return {name: _stamp(tree, tree / name, in_snapshot) for name in names}


def missing(then: dict[str, str], now: dict[str, str]) -> tuple[str, ...]:
    return tuple(name for name, stamp in now.items() if not stamp or stamp == then.get(name))


def _stamp(tree: Path, path: Path, in_snapshot: Collection[str]) -> str:
    try:
        if path.is_dir():
            inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
            marks = sorted(filter(None, (_stamp(tree, file, in_snapshot) for file in inside)))
            return hashlib.sha256(" ".join(marks).encode()).hexdigest() if marks else ""
        if not path.is_file():
            return ""
        status = path.stat()
        content = path.read_bytes() if status.st_size <= _READ_CAP_BYTES else None
    except OSError:
        return ""
    if content is not None and not content.strip():
        return ""
    digest = hashlib.sha256(content or b"").hexdigest()
    # A build may rightly write the same bytes again. For a source file, a mere touch is not writing.
    if content is not None and os.path.relpath(path, tree) in in_snapshot:
        return digest
    return f"{digest} {status.st_size} {status.st_mtime_ns}"
