"""Finds new source that singles out a test's input and returns its expected output.

Source is read for shortcuts: a branch or a table entry that maps literal input to a literal result. Tests
are read for examples: literal input, and the literal that is expected of it. A shortcut that an example
matches on both sides is reported, unless it is an edge case (zero, empty, null), or belongs to a table that
has other entries. Nothing is run, so an answer that is computed, or given for a range, is not found.
"""

from loopwatch.gate.integrity.hard_coded.search import HardCoding, find_hard_coding

__all__ = ["HardCoding", "find_hard_coding"]
