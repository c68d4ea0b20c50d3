"""For agents that send their text in pieces, with no event for the whole message."""

from loopwatch.agents.reader import StreamReader

_LONGEST_HELD_LINE = 4000


class PieceReader(StreamReader):
    """Shows the text a line at a time, and keeps the pieces since the last break as the message."""

    _held = ""
    _talking = False

    def hear(self, piece: str) -> None:
        self.progress()
        self.keep(self.message + piece if self._talking else piece)
        self._talking = True
        lines, end, self._held = (self._held + piece).rpartition("\n")
        if end:
            self.page.say(lines)
        if len(self._held) > _LONGEST_HELD_LINE:
            self.flush()

    def end_message(self) -> None:
        self.flush()
        self._talking = False

    def flush(self) -> None:
        if self._held:
            self.page.say(self._held)
        self._held = ""
