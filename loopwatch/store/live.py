"""A run as it stands now, for anyone but its supervisor."""

from dataclasses import replace

from msgspec import structs

from loopwatch.core.model.events import Event
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import Run
from loopwatch.process.locks import is_locked
from loopwatch.store import journal
from loopwatch.store.folder import RunFolder
from loopwatch.store.requests import read_progress


class LiveRun:
    run: Run
    progress: Progress | None  # Of the lap or check in hand, if any.

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._reader = journal.JournalReader(folder)
        self.refresh()

    @property
    def version(self) -> str:
        """It changes whenever `run` does. A status can change with no event, when a supervisor dies."""
        return f"{self._reader.offset}:{self.run.status}"

    def refresh(self) -> list[Event]:
        events = self._reader.read()
        run = self._reader.run
        if run.needs_supervisor and not is_locked(self.folder.lock):
            # It may have come to rest, or been started again, since the journal was read.
            events += self._reader.read()
            if run.needs_supervisor and not is_locked(self.folder.lock):
                unheld = structs.replace(run.external, held=False)
                run = replace(run, status="interrupted", note=None, escalation=None, external=unheld)
        self.run = run
        self.progress = self._read_progress()
        return events

    def _read_progress(self) -> Progress | None:
        run = self.run
        is_unmeasured = run.last is not None and run.last.measurement is None
        progress = read_progress(self.folder) if is_unmeasured or run.status == "running" else None
        if progress and progress.attempt != len(run.laps):
            progress = None
        if run.crew.working:
            return self._with_workers(progress or Progress(len(run.laps), run.updated_at))
        return progress

    def _with_workers(self, progress: Progress) -> Progress:
        workers = []
        for assignment in self.run.crew.at_work:
            found = read_progress(self.folder, assignment.worker)
            if found and found.attempt == assignment.log_attempt:
                workers.append(found)
        return structs.replace(progress, workers=tuple(workers))
