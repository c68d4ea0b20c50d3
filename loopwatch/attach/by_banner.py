"""A lap is what a log holds between two banners."""

from loopwatch.attach import logs
from loopwatch.attach.watcher import Watcher

_LONGEST_LINE = 1 << 16


class ByBanner(Watcher):
    _closing = False
    _partial = b""  # Half a line may become a banner.

    @property
    def at_work(self) -> bool:
        """Its agent is out of sight, so it may be running for as long as the loop is."""
        return not self.over or bool(self.laps)

    def _begin_watching(self, past: logs.LoggedLaps) -> None:
        self._closing = past.closing

    def _look(self, now: float) -> None:
        alive = self.pulse.beats()
        output = self._partial + self._new_output()
        whole = output.rfind(b"\n") + 1
        if alive and len(output) - whole < _LONGEST_LINE:
            output, self._partial = output[:whole], output[whole:]
        else:
            self._partial = b""
        start = 0
        for banner in logs.banners(output, self.loop.lap_pattern):
            cut = banner.end if self._closing else banner.start
            self._take(output[start:cut], now, opens=self._closing)
            if self._lap:
                self._end_lap(now)
            if not self._closing:
                self._begin_lap(now, [])
            start = cut
        self._take(output[start:], now, opens=self._closing)
        if not alive:
            if self._lap:
                self._end_lap(now)
            self.over = True

    def _take(self, output: bytes, now: float, *, opens: bool) -> None:
        if self._lap is None and opens and output.strip():
            self._begin_lap(now, [])
        self._keep(output)
