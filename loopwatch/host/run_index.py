"""Every run in the home folder, and how to find one."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from loopwatch.base.errors import BadInput, NoSuchRun, did_you_mean
from loopwatch.core.model.events import RunCreated
from loopwatch.host.local_run import LocalRun
from loopwatch.store.folder import RunFolder, home, run_folder, run_folders
from loopwatch.store.journal import DamagedJournal, read_created
from loopwatch.views.run_text import urgency


class LocalBoard:
    def __init__(self, known: dict[str, LocalRun] | None = None) -> None:
        """`known` holds runs that are folded already, by id."""
        self.home = home()
        self.local_runs: list[LocalRun] = []  # Those that need a person first.
        self._known = known or {}
        self._damaged: dict[str, str] = {}
        self.refresh()

    @property
    def damaged(self) -> list[str]:
        return list(self._damaged.values())

    def get(self, run_id: str) -> LocalRun | None:
        return self._known.get(run_id)

    def refresh(self, ids: Collection[str] | None = None) -> None:
        if ids is None:
            ids = {folder.id for folder in run_folders(self.home)} | self._known.keys() | self._damaged.keys()
        for run_id in ids:
            self._read(run_id)
        self.local_runs = sorted(self._known.values(), key=lambda local_run: urgency(local_run.run))

    def _read(self, run_id: str) -> None:
        self._damaged.pop(run_id, None)
        try:
            if local_run := self._known.get(run_id):
                local_run.refresh()
            else:
                self._known[run_id] = LocalRun(run_folder(self.home, run_id))
        except DamagedJournal as error:
            self._known.pop(run_id, None)
            if run_folder(self.home, run_id).journal.exists():
                self._damaged[run_id] = str(error)


class Beginning(NamedTuple):
    folder: RunFolder
    created: RunCreated


def beginnings() -> list[Beginning]:
    """Returns the first line of every run that has one, newest first."""
    found = [
        Beginning(folder, created) for folder in run_folders(home()) if (created := read_created(folder))
    ]
    return sorted(found, key=lambda run: -run.created.at)


def find_run(name: str | None) -> LocalRun:
    """Finds a run by its id, its name or the start of its id. With no name, it is this folder's latest."""
    if name is None:
        return _latest_here()
    if name and "/" not in name and (folder := run_folder(home(), name)).journal.exists():
        return LocalRun(folder)
    runs = beginnings()
    for folder, created in (*_in_this_folder(runs), *runs):
        if created.settings.name == name:
            return LocalRun(folder)
    if found := _with_id_that_begins(name):
        return LocalRun(found)
    hint = did_you_mean(name, {created.settings.name for _, created in runs})
    raise NoSuchRun(f'There is no run "{name}".{hint or " `loopwatch list` shows them all."}')


def _latest_here() -> LocalRun:
    runs = beginnings()
    if here := _in_this_folder(runs):
        return _foremost(LocalRun(here[0].folder))
    other = " `loopwatch list` shows those of other folders." if runs else ""
    raise NoSuchRun(f"No run has been started in this folder. Start one with `loopwatch run`.{other}")


def _with_id_that_begins(start: str) -> RunFolder | None:
    matches = [folder for folder in run_folders(home()) if start and folder.id.startswith(start)]
    if len(matches) > 1:
        ids = ", ".join(sorted(folder.id for folder in matches))
        raise BadInput(f'"{start}" begins several ids: {ids}.')
    return matches[0] if matches else None


def _in_this_folder(runs: list[Beginning]) -> list[Beginning]:
    """Returns the runs of this folder, or else of the nearest folder above it that has any."""
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        return []
    for folder in map(str, (cwd, *cwd.parents)):
        if found := [run for run in runs if folder in (run.created.origin.folder, run.created.tree)]:
            return found
        if found := _moved_to(Path(folder), runs):
            return found
    return []


def _moved_to(place: Path, runs: list[Beginning]) -> list[Beginning]:
    """Returns the runs that were started in this folder under an earlier name."""
    homeless = [run for run in runs if not Path(run.created.origin.folder).is_dir()]
    if not homeless:
        return []
    from loopwatch.workspace.moved_project import was_moved_to

    return [run for run in homeless if was_moved_to(run.folder, Path(run.created.origin.folder), place)]


def _foremost(local_run: LocalRun) -> LocalRun:
    """Returns the run of its graph that matters most now. They all began together, so none is the latest."""
    return min(local_run.graph_members(), key=lambda member: urgency(member.run))
