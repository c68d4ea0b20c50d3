"""What only a caller on another machine needs: a folder to work in, and a branch to take home."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import Call


class EnterFolder(Call[None], frozen=True):
    """Makes the first of these that exists the folder of this connection's later calls."""

    candidates: list[str]


class PackedBranch(Struct, frozen=True):
    commit: str
    size: int


class PackBranch(Call[PackedBranch], frozen=True):
    """Packs what a branch of the run's repository has, and the caller lacks, for `ReadPack`."""

    deadline_seconds: ClassVar[float] = 900

    run: str
    branch: str
    have: list[str]  # Commits that the caller has, with all their history.


class ReadPack(Call[bytes], frozen=True):
    """Gives up to a megabyte of the pack that this connection made last."""

    offset: int
