"""Tells a front end which files have changed, in just the folders that it is showing."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

_STEP_MILLISECONDS = 100  # At most ten reports a second, whatever an agent prints.


class FolderWatcher:
    """`changed` is called from another thread. A front end still looks for itself now and then:
    a supervisor that dies changes no file, and a system can run out of watches."""

    def __init__(self, changed: Callable[[set[Path]], object]) -> None:
        self._changed = changed
        self._folders: frozenset[Path] = frozenset()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def watch(self, folders: Iterable[Path]) -> None:
        """Watches these folders and no others, without their subfolders.

        One that is not there yet is left out.
        """
        wanted = frozenset(folder for folder in folders if folder in self._folders or folder.is_dir())
        if wanted == self._folders:
            return
        self._stop.set()
        self._folders, self._stop = wanted, threading.Event()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if wanted:
            self._threads.append(threading.Thread(target=self._run, args=(wanted, self._stop), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Python can abort if it exits while a thread is inside the watcher's native code."""
        self.watch(())
        for thread in self._threads:
            thread.join(timeout=2)

    def _run(self, folders: frozenset[Path], stop: threading.Event) -> None:
        import watchfiles

        batches = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            debounce=1,
            step=_STEP_MILLISECONDS,
            rust_timeout=_STEP_MILLISECONDS,
            yield_on_timeout=True,
            stop_event=stop,
            ignore_permission_denied=True,
        )
        missed = set(folders)  # Anything may have changed before the watches were in place.
        try:
            for batch in batches:
                if paths := missed | {Path(path) for _, path in batch}:
                    self._changed(paths)
                missed = set()
        except (OSError, RuntimeError):
            if not all(folder.is_dir() for folder in folders):
                self._folders = frozenset()  # One has gone, so the next call starts afresh.
