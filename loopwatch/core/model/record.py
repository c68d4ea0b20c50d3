"""The base of every value that is stored in a journal."""

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """Defaults are left out on disk, so a default is part of the stored format: never change one.

    Subclasses repeat `frozen=True` for the type checker.
    """
