"""A host that is out of reach, in words. Its runs keep their last known state, which is said to be old."""

from dataclasses import dataclass
from typing import Any

from loopwatch.base import units


@dataclass(frozen=True)
class Absence:
    host: str
    why: str | None  # None while the first attempt to reach it is under way.
    remedy: str = ""
    heard_at: float | None = None  # None if it has never been heard from.

    @property
    def word(self) -> str:
        return "unreachable" if self.why else "connecting"

    def age(self, now: float) -> str:
        if self.heard_at is None:
            return "never seen"
        return f"seen {units.duration(max(0.0, now - self.heard_at))} ago"

    def label(self, now: float) -> str:
        if not self.why:
            return f"connecting to {self.host}"
        return f"{self.host} unreachable, {self.age(now)}"

    def in_full(self, now: float) -> str:
        if not self.why:
            return f"Connecting to {self.host}…"
        return f"{self.host} is unreachable ({self.age(now)}): {self.why}. {self.remedy}".rstrip()

    def as_json(self, now: float) -> dict[str, Any]:
        age = None if self.heard_at is None else round(max(0.0, now - self.heard_at), 3)
        return {"why": self.why, "remedy": self.remedy, "last_seen_at": self.heard_at, "age_seconds": age}
