"""The note of where a run's work has gone: `clean` and the lists read it, and so does the next `land`."""

import msgspec

from loopwatch.core.model.landing import Landing
from loopwatch.store.folder import RunFolder, write_private


def last_landing(folder: RunFolder) -> Landing | None:
    try:
        noted = folder.landed.read_bytes()
    except OSError:
        return None
    try:
        return msgspec.json.decode(noted, type=Landing)
    except msgspec.DecodeError:
        return Landing(noted.decode(errors="replace"))  # The first release wrote the snapshot alone.


def note_landing(folder: RunFolder, landing: Landing) -> None:
    write_private(folder.landed, msgspec.json.encode(landing))
