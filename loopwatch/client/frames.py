"""The lines that cross between `loopwatch serve --stdio` and the loopwatch that started it through ssh.

The host begins with a greeting, after a marker, since a shell's start-up files may have printed anything
before it. Then each request is a line of JSON, and so is each response. Calls overlap, so both carry a
number. While a call is in hand the host also sends empty lines, to show that it is alive.

A long reply is mostly made of what an earlier one held: a run with one more lap, say. So it is cut into
pieces, both ends number the pieces in the order in which they first crossed, and one that crossed before is
sent as its number.
"""

import msgspec
from msgspec import Raw, Struct

from loopwatch.base.size_limits import OverLimit, check_json, too_large

PROTOCOL = 2
MARKER = b"loopwatch-serve/"  # The protocol's number, a space and the greeting follow it.
HEARTBEAT_SECONDS = 2.0
LONGEST_REPLY_BYTES = 256 << 20  # The whole patch of a run is one reply.
LONGEST_REQUEST_BYTES = 16 << 20
MOST_VALUES = 10_000_000
MOST_CALLS_IN_HAND = 256

_SEAM = '},{"'  # It lies between two laps, two plan items or two checks.
_SHORTEST_PACKED_BYTES = 4096
_MOST_REMEMBERED_CHARACTERS = 16 << 20
_NOTHING = Raw(b"null")

# New text, or the first and last numbers of a row of pieces that crossed before.
FramePiece = str | tuple[int, int]


class Greeting(Struct, frozen=True):
    version: str
    now: float
    read_only: bool = False


class Ticket(Struct, frozen=True):
    """It goes with a call that acts. The host carries out a ticket's call once, however often it comes."""

    id: str
    only_if_begun: bool = False  # This asks how it went. If it never arrived, it is called off for good.


class CallFrame(Struct, omit_defaults=True):
    number: int
    question: Raw
    ticket: Ticket | None = None


class Response(Struct, omit_defaults=True):
    number: int
    reply: Raw = _NOTHING
    pieces: list[FramePiece] | None = None  # They stand in for a long reply.
    afresh: bool = False  # The pieces so far are forgotten.


def greeting_line(greeting: Greeting) -> bytes:
    return b"\n%s%d %s\n" % (MARKER, PROTOCOL, msgspec.json.encode(greeting))


def check_reply(content: bytes) -> None:
    check_json(content, most_bytes=LONGEST_REPLY_BYTES, most_values=MOST_VALUES)


def check_request(content: bytes) -> None:
    check_json(content, most_bytes=LONGEST_REQUEST_BYTES, most_values=MOST_VALUES)


class Packer:
    """The host's end. Its responses must be sent in the order in which they were packed."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._characters = 0

    def pack(self, number: int, reply: bytes) -> Response:
        if len(reply) < _SHORTEST_PACKED_BYTES or _SEAM.encode() not in reply:
            return Response(number, Raw(reply))
        afresh = self._characters > _MOST_REMEMBERED_CHARACTERS
        if afresh:
            self._numbers = {}
            self._characters = 0
        pieces: list[FramePiece] = []
        for text in reply.decode().split(_SEAM):
            known = self._numbers.get(text)
            last = pieces[-1] if pieces else None
            if known is None:
                self._numbers[text] = len(self._numbers)
                self._characters += len(text) + len(_SEAM)
                pieces.append(text)
            elif isinstance(last, tuple) and last[1] + 1 == known:
                pieces[-1] = (last[0], known)
            else:
                pieces.append((known, known))
        return Response(number, pieces=pieces, afresh=afresh)


class Unpacker:
    """This end. It must be given every response, even one that nobody waits for any more."""

    def __init__(self) -> None:
        self._known: list[str] = []
        self._characters = 0

    def unpack(self, response: Response) -> bytes:
        """Raises `ValueError` for pieces that no packer would have sent."""
        if response.pieces is None:
            return bytes(response.reply)
        if response.afresh:
            self._known = []
            self._characters = 0
        if self._characters > _MOST_REMEMBERED_CHARACTERS:
            raise OverLimit(f"it has over {_MOST_REMEMBERED_CHARACTERS >> 20} MB to be remembered")
        texts: list[str] = []
        length = 0
        for piece in response.pieces:
            if isinstance(piece, str):
                self._known.append(piece)
                self._characters += len(piece) + len(_SEAM)
                texts.append(piece)
                continue
            first, last = piece
            if not 0 <= first <= last < len(self._known):
                raise ValueError("it refers to something that was never sent")
            row = self._known[first : last + 1]
            length += sum(map(len, row)) + len(row) * len(_SEAM)
            if length > LONGEST_REPLY_BYTES:
                raise too_large(LONGEST_REPLY_BYTES)
            texts += row
        reply = _SEAM.join(texts).encode()
        check_reply(reply)
        return reply
