"""Keeps an answer from applying to another world than the one that the run left.

A supervisor exits while its run waits, and the next one has the variables of whichever shell answered. The
person may also have checked out another branch. So the run keeps a note of both, and a request that would set
it going under others is refused until the person has accepted them.

The baseline was measured under the first conditions. Under others a check may pass because it measures less,
so for as long as they last there is a doubt, and the run cannot end `done` by itself.
"""

import contextlib
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopwatch.agents import registry
from loopwatch.core.model import commands, events
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.reasons import REASONS
from loopwatch.core.model.record import Record
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import doubts, permissions, variables
from loopwatch.core.rules.variables import VariableChanges
from loopwatch.core.state.run import UNDER_WAY
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.supervisor.context import RunContext
from loopwatch.workspace.git import head_commit, locate, user_git

_DETACHED = "a detached HEAD"
_DOUBT_DETAIL = (
    "A check may pass only because it now measures less. Accept this if that cannot be so. Otherwise go back "
    "to how the run began, and `loopwatch recheck`."
)


class Conditions(Record, frozen=True):
    """It is a file beside the journal, so that no report or remote screen ever carries the hashes."""

    salt: str = ""  # Empty for a run of the first release, whose variables are not known.
    first: dict[str, str] = msgspec.field(default_factory=dict)  # The hashed variables of the start.
    accepted: dict[str, str] | None = None  # Those that a person last chose to go on with.
    branch: str | None = None  # As the run last left it.
    baseline_branch: str | None = None  # Set once a person has moved the run to other commits.


def note_start(folder: RunFolder, env: Mapping[str, str]) -> None:
    salt = os.urandom(16).hex()
    _save(folder, Conditions(salt, variables.fingerprints(env, salt)))


def note_baseline(context: RunContext) -> None:
    """A variable that a person has added to get the run started is one of its first conditions."""
    noted = _load(context.folder)
    if context.run.escalations and not _changes(context, noted.first, noted.salt).lacking:
        note_start(context.folder, context.shell_env)
    note_branch(context)


def note_branch(context: RunContext) -> None:
    noted = _load(context.folder)
    branch = _branch(context.tree)
    if branch != noted.branch:
        _save(context.folder, replace(noted, branch=branch))


def objection(context: RunContext, command: commands.Command) -> str | None:
    """Says what a person must know before this command is carried out."""
    run = context.run
    if run.status in UNDER_WAY:
        return None  # Its own supervisor is still at work, and an agent may be changing the branch.
    goes_on = permissions.sets_going(run, command)
    sentences = []
    if (goes_on or has_trait(command, "changes_files")) and (moved := branch_change(context)):
        sentences.append(f"The branch has changed: {moved}.")
    if (goes_on or has_trait(command, "measures")) and (changes := _unaccepted(context)).names:
        sentences.append(f"Compared with the one that started the run, this shell {changes.phrase()}.")
    return " ".join(sentences) or None


def branch_change(context: RunContext) -> str | None:
    return branch_change_in(context.folder, context.tree)


def branch_change_in(folder: RunFolder, tree: Path) -> str | None:
    left = _load(folder).branch
    now = _branch(tree)
    if left is None or now is None or left == now:
        return None
    return f"the run left this tree on {left}, and it is now on {now}"


def accept(context: RunContext) -> None:
    run = context.run
    noted = _load(context.folder)
    head = run.last.head if run.last and run.last.head else run.trees.head
    if branch_change(context) and head_commit(context.tree) != head:
        noted = replace(noted, baseline_branch=noted.baseline_branch or noted.branch)
    accepted = variables.fingerprints(context.shell_env, noted.salt)
    _save(context.folder, replace(noted, accepted=accepted, branch=_branch(context.tree)))


def review(context: RunContext) -> None:
    """Raises the doubts that the present conditions call for, and withdraws those that they no longer do."""
    run = context.run
    wanted = _doubt_summaries(context)
    for doubt in doubts.standing(run):
        if doubt.detail != _DOUBT_DETAIL:
            continue
        if doubt.summary in wanted:
            wanted.remove(doubt.summary)
        else:
            context.record(events.DoubtLapsed(time.time(), doubt.id))
    for summary in wanted:
        doubt = Doubt(
            doubts.next_id(run),
            "unproven",
            run.laps[-1].number,
            summary,
            detail=_DOUBT_DETAIL,
            why_no_revert="no file was changed",
        )
        context.record(events.DoubtRaised(time.time(), doubt))


def _doubt_summaries(context: RunContext) -> list[str]:
    noted = _load(context.folder)
    summaries = []
    if noted.baseline_branch and (now := _branch(context.tree)) != noted.baseline_branch:
        summaries.append(f"The run began on {noted.baseline_branch}, but its checks now run on {now}.")
    changes = _changes(context, noted.first, noted.salt)
    # An agent's key matters to a check only if the project reads it too, and a new value is still a key.
    keys = registry.variables_of_any_agent(changes.names)
    changes = changes.without(keys - _read_by_project(context, keys - changes.changed))
    if changes.names:
        summaries.append(f"Compared with the start, the shell that the checks now run in {changes.phrase()}.")
    return summaries


def _unaccepted(context: RunContext) -> VariableChanges:
    noted = _load(context.folder)
    if noted.accepted is not None and not _changes(context, noted.accepted, noted.salt).names:
        return VariableChanges()
    changes = _changes(context, noted.first, noted.salt)
    if context.run.reason and REASONS[context.run.reason].outside_cause:
        # A new key is the very answer that such a run waits for.
        return changes.without(registry.variables_of_any_agent(changes.changed | changes.added))
    return changes


def _changes(context: RunContext, then: Mapping[str, str], salt: str) -> VariableChanges:
    if not salt:
        return VariableChanges()
    changes = variables.compare(then, variables.fingerprints(context.shell_env, salt))
    changes = changes.without(frozenset(filter(registry.is_session_mark, changes.names)))
    # Every shell adds variables of its own, and a loop that another program runs changes some in every lap.
    if context.run.source.starts_agent:
        agents = context.run.settings.agents
        uncertain = changes.added - registry.keys_of(agents, changes.added, named_only=True)
        lost = changes.lacking | changes.changed
        uncertain |= registry.variables_of_any_agent(lost) - registry.keys_of(agents, lost)
    else:
        uncertain = changes.names  # Its agent never gets our variables, so only the checks' count.
    uncertain -= variables.of_runners(uncertain)
    return changes.without(uncertain - _read_by_project(context, uncertain))


def _read_by_project(context: RunContext, names: frozenset[str]) -> frozenset[str]:
    """Returns the variables that a check's command, or a file of the repository, mentions."""
    if not names:
        return names
    settings = context.run.settings
    texts = [check.run for check in (*settings.gate.checks, settings.gate.done, settings.oracle) if check]
    place = locate(context.tree)
    search = ("grep", "--untracked") if place else ("grep", "--no-index", "--exclude-standard")
    patterns = [word for name in sorted(names) for word in ("-e", name)]
    found = user_git(place[0] if place else context.tree).ask(
        *search, "--no-color", "--no-line-number", "--no-column", "-IwFoh", *patterns
    )
    return names.intersection(re.findall(r"\w+", " ".join([*texts, found or ""])))


def _branch(tree: Path) -> str | None:
    """Returns the branch that is checked out, or None outside a repository."""
    if not os.path.isdir(tree):
        return None
    git = user_git(tree)
    if name := git.ask("symbolic-ref", "--quiet", "HEAD"):
        return "branch " + name.removeprefix("refs/heads/").encode(errors="replace").decode()
    return _DETACHED if git.ask("rev-parse", "--git-dir") else None


def _load(folder: RunFolder) -> Conditions:
    with contextlib.suppress(FileNotFoundError):
        return msgspec.json.decode((folder.path / "conditions.json").read_bytes(), type=Conditions)
    return Conditions()


def _save(folder: RunFolder, conditions: Conditions) -> None:
    write_private(folder.path / "conditions.json", msgspec.json.encode(conditions), sync=True)
