"""Runs the steps of a landing in their order. The opening of `loopwatch.landing` names them."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.secrets import mask
from loopwatch.base.text import listed
from loopwatch.core.model.landing import BuiltWork, Landing, LandingWish, LeftOut, Merged, WhyLeftOut
from loopwatch.core.rules.note_merging import merge_note
from loopwatch.core.state.run import Lap
from loopwatch.landing import github, leftovers, targets
from loopwatch.landing.build import Build, Builder
from loopwatch.landing.committing import Commits, Hooks, make_commits
from loopwatch.landing.guard import guard
from loopwatch.landing.measure import Measured, measure
from loopwatch.landing.merging import FolderUpdate, Incoming, advance
from loopwatch.landing.own_trees import OwnTrees, open_own_trees
from loopwatch.landing.repository import Repository
from loopwatch.landing.scratch import ScratchCopy, Tick
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import NotLanded, StoredRun, Work
from loopwatch.store.folder import write_private
from loopwatch.store.run_secrets import RunSecrets
from loopwatch.workspace import checkout
from loopwatch.workspace.git import GitFailed, to_bytes
from loopwatch.workspace.objects import FILE, UNSTORED, TreeEntry


class _Prepared(msgspec.Struct):
    """Holds the commits that a person was shown, so that exactly those land once they have agreed."""

    drafts: str  # A digest.
    commits: Commits


@contextlib.contextmanager
def open_pipeline(
    member: StoredRun,
    repository: Repository,
    work: Work,
    target: LandingTarget,
    tick: Tick = lambda name, job, log: None,
) -> Iterator["Pipeline"]:
    scratch = ScratchCopy(member, repository, tick, work.secrets)
    with contextlib.closing(scratch), open_own_trees(repository, work, target.commit) as own:
        yield Pipeline(member, own, target, scratch)


class Pipeline:
    def __init__(self, member: StoredRun, own: OwnTrees, target: LandingTarget, scratch: ScratchCopy) -> None:
        self._member = member
        self._own = own
        self._target = target
        self._scratch = scratch
        self._repository = own.repository
        self._work = own.work
        self._prepared_file = scratch.logs / "prepared.json"
        self._build: Build
        self._commits: Commits

    def prepare(self, wish: LandingWish) -> BuiltWork:
        """Does all but the move. It raises NotLanded, and changes nothing that the person can see."""
        guarded = self._build_and_commit(wish, unattended=False)
        build = self._build
        commits = self._commits
        target = self._target
        is_an_empty_branch = commits.tip == target.base and wish.to != "merged"
        if commits.tip is None or is_an_empty_branch:
            raise BadInput(self._why_nothing())
        left_out = self._left_out(commits.tip, look_for_users=wish.to == "branch")
        measured = Measured()
        must_pass = wish.to == "pull_request" or (wish.to == "merged" and commits.made > 0)
        if must_pass and wish.agreed != commits.tip and not self._is_as_measured(commits.tip, left_out):
            measured = self._measure(commits.tip, left_out)
        return BuiltWork(
            branch=target.branch,
            commit=commits.tip,
            commits=commits.made,
            entangled=tuple(sorted(build.own.entangled)),
            left_out=left_out,
            reformatted=tuple(sorted(commits.reformatted)),
            refused_by_hooks=commits.folded,
            folded_by_guard=guarded,
            swept_up=build.swept_up,
            target=target.name,
            passed=tuple(measured.passed),
            remarks=tuple(filter(None, [target.remark, *measured.excused])),
            unmeasured=tuple(measured.unknown),
        )

    def commit(self) -> tuple[str | None, FolderUpdate, list[str]]:
        """Commits on HEAD in the night. It also gives the person's untracked files that laps have changed."""
        self._build_and_commit(LandingWish(), unattended=True)
        theirs = [path for path, why in self._build.own.left_out.items() if why == "personal"]
        if not self._commits.made:
            return None, FolderUpdate(), theirs
        return self._commits.tip, self._advance("HEAD", in_this_folder=True), theirs

    def landing(self, built: BuiltWork, earlier: Landing | None) -> Landing:
        """Gives the note of this landing, before it says where the work went."""
        step = self._work.steps[-1]
        noted = earlier or Landing(step.snapshot)
        return msgspec.structs.replace(
            noted,
            snapshot=step.snapshot,
            commit=built.commit,
            left_out=tuple(left.path for left in built.left_out if left.why != "uncommitted"),
            pull_request=noted.pull_request if noted.snapshot == step.snapshot else None,
            attempt=step.attempt,
            base=step.start.commit,
            start=step.start.snapshot,
            included=tuple(self._work.include),
            reformatted=self._commits.reformatted,
        )

    def merged(self, built: BuiltWork) -> Merged:
        """Says what `merge` will do, but for the files that keep edits of the person's."""
        trees = map(self._repository.tree_of, (self._target.commit, built.commit))
        return Merged(
            built.branch, built.commit, built.commit, len(self._repository.objects.differences(*trees))
        )

    def merge(self) -> FolderUpdate:
        update = FolderUpdate()
        if self._commits.made:
            update = self._advance(
                f"refs/heads/{self._target.branch}", in_this_folder=not self._work.in_worktree
            )
        return update

    def make_branch(self, built: BuiltWork) -> None:
        repository = self._repository
        target = self._target
        if built.commit == target.was:
            return
        if self.is_checked_out():
            raise BadInput(f"The branch {target.branch} is checked out. Switch to another, then try again.")
        try:
            repository.move(f"refs/heads/{target.branch}", built.commit, target.was)
        except GitFailed as error:
            raise BadInput(
                f"The branch {target.branch} cannot be made ({error}). Choose another name."
            ) from error

    def is_checked_out(self) -> bool:
        listing = self._repository.git("worktree", "list", "--porcelain")
        return b"branch refs/heads/" + to_bytes(self._target.branch) in listing.splitlines()

    def push(self, built: BuiltWork) -> None:
        assert self._target.push
        github.push(self._repository, self._target.push.remote, built.branch, built.commit)

    def tick_their_plan(self) -> bool:
        """Ticks a plan that git does not track, in the person's folder, and tells whether that changed it."""
        plan = self._own.plan
        step = self._work.steps[-1]
        if not (plan and self._work.in_worktree and plan in self._build.own.left_out):
            return False
        name = plan.removeprefix(self._repository.prefix)
        file = self._repository.file(plan)
        found = self._read_snapshot(step.start.snapshot, name)
        left = self._read_snapshot(step.snapshot, name)
        if not left or os.path.islink(file) or not os.path.isfile(file):
            return False
        with open(file, "rb") as opened:
            theirs = opened.read()
        ticked = left if theirs == found else merge_note(name, found, theirs, left)
        if ticked == theirs:
            return False
        checkout.put(self._repository.top, plan, FILE, ticked)
        return True

    def _read_snapshot(self, snapshot: str, name: str) -> bytes:
        entry = self._own.shadow.entry(snapshot, name)
        return self._own.shadow.read(entry.id) if entry else b""

    def _build_and_commit(self, wish: LandingWish, *, unattended: bool) -> int:
        """Builds, guards and commits. It gives the number of drafts that the guard has folded away."""
        drafted = Builder(self._own, self._target).build(keep_agents_commits=not unattended)
        secrets = RunSecrets(self._member.folder)
        secrets.learn(self._member.run)
        self._build = replace(drafted, drafts=guard(self._own, drafted, secrets))
        self._commits = self._agreed_commits(wish) or self._make_commits(wish, unattended=unattended)
        return len(drafted.drafts) - len(self._build.drafts)

    def _agreed_commits(self, wish: LandingWish) -> Commits | None:
        """Returns the commits that the person was shown and agreed to, if the drafts are still the same."""
        if not (wish.agreed and self._prepared_file.exists()):
            return None
        prepared = msgspec.json.decode(self._prepared_file.read_bytes(), type=_Prepared)
        is_the_same = prepared.drafts == self._digest_of_drafts() and prepared.commits.tip == wish.agreed
        return prepared.commits if is_the_same else None

    def _make_commits(self, wish: LandingWish, *, unattended: bool) -> Commits:
        drafts = self._build.drafts
        branch = self._target.branch
        if unattended or wish.to == "merged":
            branch = targets.usual_branch(self._member.run)
        hooks = Hooks(self._repository, self._scratch, branch, confined=unattended)
        runs_hooks = drafts and not wish.no_verify and hooks.exist(drafts[-1].tree)
        message = wish.message and mask(wish.message, self._work.secrets)
        commits = make_commits(
            self._repository, self._build, self._target.commit, hooks if runs_hooks else None, message
        )
        write_private(self._prepared_file, msgspec.json.encode(_Prepared(self._digest_of_drafts(), commits)))
        return commits

    def _digest_of_drafts(self) -> str:
        drafts = [(draft.tree, draft.message) for draft in self._build.drafts]
        return hashlib.sha256(ascii([self._target.commit, self._build.joined, drafts]).encode()).hexdigest()

    def _why_nothing(self) -> str:
        own = self._build.own
        if own.tree != self._repository.tree_of(self._work.steps[-1].start.commit):
            return f"{self._target.name} has this work already, so there is nothing to land."
        theirs = sorted(
            path for path, why in own.left_out.items() if why == "personal" and path != self._own.plan
        )
        advice = f" {theirs[0]} is an untracked file of yours: --include takes it." if theirs else ""
        return f"The run changed no file that can be committed, so there is nothing to land.{advice}"

    def _advance(self, ref: str, *, in_this_folder: bool) -> FolderUpdate:
        objects = self._repository.objects
        own = self._build.own
        commits = self._commits
        assert commits.tip
        tree = self._repository.tree_of(commits.tip)
        before_hooks = {}
        for path, (before, after) in commits.reformatted.items():
            if (entry := objects.entry(tree, path)) and entry.id == after:
                before_hooks[path] = TreeEntry(entry.mode, before)
        unformatted = objects.edit(tree, before_hooks)
        incoming = Incoming(
            tip=commits.tip,
            changes=own.changes,
            own_tree=own.tree,
            unformatted=unformatted,
            in_this_folder=in_this_folder,
            plan=self._own.plan,
            untracked=own.untracked,
        )
        return advance(self._repository, ref, self._target.commit, incoming)

    def _left_out(self, commit: str, *, look_for_users: bool) -> tuple[LeftOut, ...]:
        reasons = self._reasons_left_out(commit)
        users: Mapping[str, str] = {}
        if look_for_users:
            gate = self._member.run.settings.gate
            commands = [mask(check.run, self._work.secrets) for check in (*gate.checks, gate.done) if check]
            users = leftovers.users_of(self._repository, commit, reasons, commands)
        return tuple(LeftOut(path, why, users.get(path)) for path, why in sorted(reasons.items()))

    def _reasons_left_out(self, commit: str) -> dict[str, WhyLeftOut]:
        own = self._build.own
        tree = self._repository.tree_of(commit)
        reasons: dict[str, WhyLeftOut] = dict.fromkeys(self._ignored_work(commit), "ignored")
        for path, why in self._own.left_as_the_person_had_it(tree).items():
            if path not in own.entangled:
                reasons[path] = why
        reasons |= own.left_out
        for path, change in own.changes.items():
            if self._repository.objects.entry(tree, path) == change.new:
                reasons.pop(path, None)  # It has landed whole.
        reasons.pop(self._own.plan or "", None)
        return reasons

    def _ignored_work(self, commit: str) -> set[str]:
        try:
            snapshots = self._member.snapshots
            if not self._work.in_worktree:
                snapshots = snapshots.at(self._repository.run_folder)
            return leftovers.ignored_work(self._repository, snapshots, self._member.run, commit)
        except LoopwatchError:  # A worktree may have been deleted by hand.
            return set()

    @property
    def _lap(self) -> Lap:
        return self._member.run.laps[self._work.steps[-1].attempt - 1]

    def _is_as_measured(self, commit: str, left_out: Sequence[LeftOut]) -> bool:
        """Tells whether the commit has the very files that the last lap's checks ran on."""
        own = self._own
        tree = self._repository.tree_of(commit)
        measured = self._lap.after
        lacks_work = self._build.own.left_out.keys() - {own.plan}
        if measured is None or lacks_work or not own.began_on_the_commit():
            return False
        if any(left.why != "ignored" for left in left_out):
            return False
        if not own.is_as_seen_beyond_the_folder(tree):
            return False
        since_the_checks = own.shadow.differences(measured, self._work.steps[-1].snapshot)
        beside_the_work = self._repository.objects.differences(self._build.own.tree, tree)
        differing = own.from_top(change.path for change in since_the_checks)
        differing += [change.path for change in beside_the_work]
        return not any(map(own.is_code, differing))

    def _files_to_lend(self, commit: str, left_out: Sequence[LeftOut]) -> dict[str, tuple[str, bytes]]:
        """Returns what the checks have and no commit needs: the person's script that is itself a check."""
        own, built = self._own, self._build.own
        scripts = own.from_top(filter(None, map(leftovers.script_of, self._member.run.settings.commands)))
        theirs = {left.path for left in left_out if left.why == "personal" and left.path in scripts}
        theirs -= built.left_out.keys()  # A lap has changed these.
        theirs -= leftovers.users_of(self._repository, commit, theirs, ()).keys()
        files = own.files_of(self._work.steps[-1].snapshot)
        lent = {path: files[path] for path in theirs | built.untracked if files[path].mode != UNSTORED}
        return {path: (entry.mode, own.shadow.read(entry.id)) for path, entry in lent.items()}

    def _measure(self, commit: str, left_out: Sequence[LeftOut]) -> Measured:
        target = self._target
        self._scratch.lend(self._files_to_lend(commit, left_out))
        try:
            return measure(
                self._member,
                self._lap,
                self._scratch,
                built=commit,
                without=target.base,
                target_name=target.name,
            )
        except NotLanded as error:
            lacking = tuple(left for left in left_out if left.why != "ignored")
            why = error.refusal.why
            if unseen := self._own.uncommitted_beyond_the_folder():
                why += (
                    f" The run had uncommitted changes to {listed(unseen)}. Commit those that the work needs."
                )
            raise NotLanded(msgspec.structs.replace(error.refusal, why=why, left_out=lacking)) from None
