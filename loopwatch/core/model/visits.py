"""A visit: a person works in a run's tree, in a shell or in a chat with its agent."""

from typing import Literal

VisitKind = Literal["shell", "chat"]
