"""Finds plan items that were ticked with no change, though what they ask for by name is nowhere."""

import os
import posixpath
from collections.abc import Iterator

from loopwatch.base.text import count, listed
from loopwatch.core.model.doubts import Doubt
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.doubt_list import ONLY_TICKED
from loopwatch.gate.integrity.survey import Survey


def doubts(lap: LapFacts, survey: Survey) -> Iterator[Doubt]:
    missing = _never_there({name for _, names in lap.only_ticked for name in names}, lap, survey)
    titles = [title for title, names in lap.only_ticked if missing.intersection(names)]
    if titles:
        yield Doubt(
            id="",
            kind="unproven",
            lap=lap.number,
            summary=f"The agent ticked {count(len(titles), 'item')} with no change, "
            f"and the project has no {listed(sorted(missing))}.",
            before=lap.reference,
            after=lap.after,
            detail=f"Only its word stands for: {'; '.join(titles)}",
            why_no_revert="No file is in question. Send the work back.",
            question=ONLY_TICKED,
            changes=dict.fromkeys(titles, ""),
        )


def _never_there(names: set[str], lap: LapFacts, survey: Survey) -> set[str]:
    """What the baseline had is left out, since an item may ask for it to go."""
    paths = {name for name in names if "/" in name}
    missing = names - {path for path in paths if os.path.lexists(survey.snapshots.file(path))}
    for snapshot in (lap.reference, lap.after) if missing else ():
        file_names = set(map(posixpath.basename, survey.snapshots.files(snapshot)))
        missing -= {path for path in paths if posixpath.basename(path) in file_names}
        mentions = survey.texts.mentions(snapshot, missing - paths)
        missing -= {name for name, files in mentions.items() if any(map(survey.is_work, files))}
    return missing
