"""Measures JSON that comes from another machine before it is parsed, at a cost in proportion to its size."""

MOST_DEPTH = 64

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_AS_SQUARE_BRACKETS = bytes.maketrans(b"{}", b"[]")


class OverLimit(ValueError):
    """Its message names the limit, and reads well after "because"."""


def check_json(content: bytes, *, most_bytes: int, most_values: int) -> None:
    if len(content) > most_bytes:
        raise too_large(most_bytes)
    without_escapes = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = without_escapes.translate(_AS_SQUARE_BRACKETS, _NOT_STRUCTURE)
    too_many = OverLimit(f"it holds over {most_values:,} values")
    if marks.count(b'"') > 4 * most_values:  # A value has two quotes at most, and so has its key.
        raise too_many
    structure = b"".join(marks.split(b'"')[::2])
    if structure.count(b",") + structure.count(b"[") > most_values:
        raise too_many
    brackets = structure.replace(b",", b"")
    for _ in range(MOST_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # Each pass takes away the innermost level.
    if b"[]" in brackets or brackets.count(b"[") > MOST_DEPTH:
        raise OverLimit(f"it is nested over {MOST_DEPTH} deep")


def too_large(most_bytes: int) -> OverLimit:
    size = f"{most_bytes >> 20} MB" if most_bytes >> 20 else f"{most_bytes >> 10} kB"
    return OverLimit(f"it is over {size}")
