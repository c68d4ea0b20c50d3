"""Reading what the folds of a lap's output hold."""

from loopwatch.client.calls import Call
from loopwatch.views.folds import Fold
from loopwatch.views.patch import PatchLine


class ReadFold(Call[list[PatchLine]], frozen=True):
    """Gives an edit as the lines of a diff, and a text as lines of context. Neither is numbered."""

    run: str
    attempt: int
    fold: Fold
