"""Copies a pipe to a log, byte for byte, and never leaves the writer waiting on a log that is full.

The keeper imports this, so it uses only those parts of the standard library that load at once.
"""

import fcntl
import os

CHUNK_BYTES = 1 << 20
TAIL_BYTES = 4 << 20


class Relay:
    def __init__(self, log: int, cap_bytes: int) -> None:
        self.source, self.sink = os.pipe()
        self.truncated = False
        self._log = log
        self._cap_bytes = cap_bytes
        self._written = 0
        self._tail = bytearray()
        os.set_blocking(self.source, False)
        try:
            fcntl.fcntl(self.source, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
        except (AttributeError, OSError):
            return  # Only Linux can widen a pipe, and only within the user's quota.

    def copy(self) -> int | None:
        """Copies what is waiting, and returns how many bytes that was.

        It is None once every writer has closed the pipe.
        """
        try:
            chunk = os.read(self.source, CHUNK_BYTES)
        except BlockingIOError:
            return 0
        self.write(chunk)
        return len(chunk) or None

    def write(self, chunk: bytes) -> None:
        if not self.truncated:
            room = self._cap_bytes - self._written
            done, error = self._append(chunk[:room])
            if done == len(chunk):
                return
            chunk = chunk[done:]
            self.truncated = True
            why = error or f"it reached its limit of {self._cap_bytes:,} bytes"
            self._append(
                f"\n[loopwatch: this log stops here: {why}. The output's end will follow.]\n".encode()
            )
        self._tail += chunk
        del self._tail[:-TAIL_BYTES]

    def finish(self) -> None:
        """Takes what is left in the pipe, and adds the end of what the log had no room for."""
        for _ in range(32):  # A writer that could not be ended must not hold us here.
            if not self.copy():
                break
        if not self.truncated:
            return
        ending = self._ending(len(self._tail))
        start = self._written
        if self._append(ending)[1] is None:
            return
        # The disk is still full. A result matters more than what came just before the cut, so use its blocks.
        ending = self._ending(max(self._written - start, self._written // 2) - 100)
        self._written = os.lseek(self._log, max(self._written - len(ending), 0), os.SEEK_SET)
        self._append(ending)

    def _ending(self, size: int) -> bytes:
        tail = self._tail[-size:] if size > 0 else b""
        note = f"\n[loopwatch: output was left out here. Its last {len(tail):,} bytes follow.]\n"
        return note.encode() + bytes(tail)

    def _append(self, content: bytes) -> tuple[int, str | None]:
        done = 0
        try:
            while done < len(content):
                done += os.write(self._log, content[done:])
        except OSError as error:
            return done, error.strerror
        finally:
            self._written += done
        return done, None
