"""Pushes a branch, opens a pull request and reads an issue, with the person's own git and `gh`.

Both get the person's whole environment, and git runs its hooks, since a push may need Git LFS. Neither gets
the terminal, which may belong to the screen or be on another machine.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.core.model.landing import Issue, PushTarget
from loopwatch.landing.repository import Repository, persons_variables
from loopwatch.workspace.git import current_branch

_PUSH_SECONDS = 600
_GH_SECONDS = 50
_URL = re.compile(r"https?://\S+")
_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]+:(?!/))(?P<owner>[^/]+)/[^/]+/?")


@dataclass(frozen=True)
class RemoteBranches:
    base: str | None = None  # The branch that the pull request is for. None if the remote has none.
    base_commit: str | None = None
    branches: dict[str, str] = field(default_factory=dict)  # Where we push, those with names like ours.
    remark: str = ""


def push_target(repository: Repository) -> PushTarget:
    """Says where a pull request would go, from what is known here. It asks no server."""
    _require_gh("A pull request")
    config = repository.config
    remotes = repository.git.line("remote").split()
    remote = _remote_to_push_to(config, remotes, current_branch(repository.top))
    base_remote = _remote_for_pull_requests(config, remotes) or remote
    url = re.sub(r"://[^/@]+@", "://", _push_address(repository, remote))
    return PushTarget(remote, url, base_remote, _owner_of_fork(config, remote, base_remote))


def _remote_to_push_to(config: dict[str, str], remotes: list[str], branch: str | None) -> str:
    followed = config.get(f"branch.{branch}.remote")
    choices = [config.get(f"branch.{branch}.pushremote"), config.get("remote.pushdefault")]
    if followed == "upstream":
        choices.append("origin")  # In a fork, a branch often follows the upstream, which takes no push.
    for name in (*choices, followed, "origin", *remotes):
        if name in remotes:
            return name
    raise BadInput("This repository has no remote to push to. Add one with `git remote add origin URL`.")


def _remote_for_pull_requests(config: dict[str, str], remotes: list[str]) -> str | None:
    """Chooses the repository that gets the pull request, as gh does."""
    for name in remotes:
        if config.get(f"remote.{name}.gh-resolved") == "base":
            return name
    for name in ("upstream", "github", "origin"):
        if name in remotes and _owner(config.get(f"remote.{name}.url")):
            return name
    return None


def _owner_of_fork(config: dict[str, str], remote: str, base_remote: str) -> str | None:
    """Returns who owns the remote that is pushed to, if the pull request goes to another owner."""
    owner = _owner(config.get(f"remote.{remote}.pushurl")) or _owner(config.get(f"remote.{remote}.url"))
    base_owner = _owner(config.get(f"remote.{base_remote}.url"))
    resolved = config.get(f"remote.{remote}.gh-resolved", "")
    if "/" in resolved:
        base_owner = resolved.split("/")[-2]
    return owner if base_owner and owner != base_owner else None


def look_at_remote(repository: Repository, push: PushTarget, bases: list[str], name: str) -> RemoteBranches:
    """Lists the remote's branches, and fetches the base: the first of `bases` there, or else its default."""
    patterns = ["HEAD", *(f"refs/heads/{base}" for base in bases)]
    ours = f"refs/heads/{name}*"
    address = _push_address(repository, push.remote)
    listing = _list_remote(repository, address, [ours])
    if listing.returncode:
        raise BadInput(f"{push.remote} cannot be reached: {_complaint(listing)} Nothing was pushed.")
    branches = _branches_in(listing.stdout)
    listing = _list_remote(repository, push.base_remote, patterns)
    if listing.returncode:
        return replace(_as_last_fetched(repository, push.base_remote, bases), branches=branches)
    known = _branches_in(listing.stdout)
    default = re.search(r"^ref: refs/heads/(\S+)\tHEAD\n(\w+)\tHEAD$", listing.stdout, re.MULTILINE)
    if default:
        known[default[1]] = default[2]
    base = next((base for base in (*bases, *known) if base in known), None)
    if base is None:
        return RemoteBranches(branches=branches)
    fetch(repository, push.base_remote, base, known[base])
    return RemoteBranches(base, known[base], branches)


def _as_last_fetched(repository: Repository, remote: str, bases: list[str]) -> RemoteBranches:
    default = repository.git.ask("symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD") or ""
    for base in filter(None, (*bases, default.removeprefix(f"refs/remotes/{remote}/"), "main", "master")):
        if commit := repository.resolve(f"refs/remotes/{remote}/{base}"):
            remark = f"{remote} cannot be reached, so the work is built on {remote}/{base} as last fetched."
            return RemoteBranches(base, commit, remark=remark)
    return RemoteBranches(remark=f"{remote} cannot be reached, so the work is built where the run began.")


def fetch(
    repository: Repository,
    remote: str,
    branch: str,
    tip: str | None = None,
    *,
    from_push_address: bool = False,
) -> None:
    """Brings the remote's branch here, unless this repository knows that it is on `tip`."""
    tracking = f"refs/remotes/{remote}/{branch}"
    if tip and repository.resolve(tracking) == tip:
        return
    source = _push_address(repository, remote) if from_push_address else remote
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    argv = ["git", "fetch", *options, "--", source, f"+refs/heads/{branch}:{tracking}"]
    result = _run(argv, repository.top, _PUSH_SECONDS if tip else _GH_SECONDS)
    if result.returncode:
        raise BadInput(f"{branch} cannot be fetched from {remote}: {_complaint(result)}")


def push(repository: Repository, remote: str, branch: str, commit: str) -> None:
    """Pushes the commit to the remote's branch. It only ever adds commits there."""
    result = _run(
        ["git", "push", "--", remote, f"{commit}:refs/heads/{branch}"], repository.top, _PUSH_SECONDS
    )
    if result.returncode:
        raise BadInput(f"The push to {remote} failed: {_complaint(result)} Mend that, and land again.")


def open_pull_request(repository: Repository, target: PushTarget, branch: str, title: str, body: str) -> str:
    """Gives its address. If the branch has an open one already, the push has brought that up to date."""
    head = f"{target.head_owner}:{branch}" if target.head_owner else branch
    argv = ["gh", "pr", "create", "--head", head, "--title", title, "--body-file", "-"]
    if target.base:
        argv += ["--base", target.base]
    result = _run(argv, repository.top, _GH_SECONDS, body)
    if result.returncode and "already exists" not in result.stderr:
        raise BadInput(
            f"The branch {branch} was pushed, but gh opened no pull request: {_complaint(result)} "
            "Mend that and try again."
        )
    addresses = _URL.findall(result.stdout) or _URL.findall(result.stderr)
    return str(addresses[-1]) if addresses else ""


def _push_address(repository: Repository, remote: str) -> str:
    return repository.git.line("remote", "get-url", "--push", remote)


def _owner(address: str | None) -> str | None:
    hosted = _HOSTED.fullmatch(address or "")
    return hosted["owner"].lower() if hosted else None


def _list_remote(
    repository: Repository, remote: str, patterns: list[str]
) -> "subprocess.CompletedProcess[str]":
    return _run(["git", "ls-remote", "--symref", "--", remote, *patterns], repository.top)


def _branches_in(listing: str) -> dict[str, str]:
    return {name: commit for commit, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", listing, re.MULTILINE)}


def read_issue(folder: Path, issue: str) -> Issue:
    """Reads its title and text. Comments are left out: anyone may add one, at any time."""
    number = issue.removeprefix("#")
    if not re.fullmatch(r"[0-9]+|https://\S+/issues/[0-9]+", number):
        raise BadInput(f'--issue: "{one_line(issue)}" is not an issue\'s number or address. Try --issue 12.')
    _require_gh("--issue")
    result = _run(["gh", "issue", "view", number, "--json", "number,title,body,author,url,state"], folder)
    if result.returncode:
        raise BadInput(f"gh could not read issue {number}: {_complaint(result)}")
    try:
        return msgspec.json.decode(result.stdout, type=Issue)
    except msgspec.DecodeError as error:
        raise BadInput(f"gh's answer for issue {number} cannot be read: {error}.") from error


def _require_gh(what: str) -> None:
    if shutil.which("gh") is None:
        raise BadInput(f"{what} needs gh, GitHub's command-line tool. Install it, then run `gh auth login`.")


def _run(
    argv: list[str], folder: Path, seconds: float = _GH_SECONDS, feed: str = ""
) -> "subprocess.CompletedProcess[str]":
    env = persons_variables() | {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
    try:
        return subprocess.run(
            argv,
            cwd=folder,
            env=env,
            input=feed,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(f"`{' '.join(argv[:2])}` gave no answer in {seconds:.0f} s. Try again.") from None
    except OSError as error:
        raise BadInput(f"{argv[0]} cannot be run: {error.strerror}.") from error


def _complaint(result: "subprocess.CompletedProcess[str]") -> str:
    lines = [line for line in (result.stderr or result.stdout).splitlines() if not line.startswith("hint:")]
    return one_line(" ".join(lines) or f"exit code {result.returncode}", 500).rstrip(".") + "."
