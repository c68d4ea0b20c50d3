"""Pushes a branch, opens a pull request and reads an issue, with the person's own git and `gh`.

Both get the person's whole environment, and git runs its hooks, since a push may need Git LFS. Neither gets
the terminal, which may belong to the screen or be on another machine.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import msgspec

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.core.model.landing import Issue, PushTarget
from loopwatch.landing.branches import current_branch
from loopwatch.landing.repository import Repository

_PUSH_SECONDS = 600
_GH_SECONDS = 50
_URL = re.compile(r"https?://\S+")
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # A git hook that calls us sets these.


def push_target(repository: Repository, began_on: str | None) -> PushTarget:
    """Says where a pull request would go, from what is known here. It asks no server."""
    _require_gh("A pull request")
    git, branch = repository.git, current_branch(repository.top)
    remotes = git.line("remote").split()
    settings = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    choices = [*(git.ask("config", name) for name in settings), "origin", *remotes]
    remote = next((name for name in choices if name in remotes), None)
    if remote is None:
        raise BadInput("This repository has no remote to push to. Add one with `git remote add origin URL`.")
    url = re.sub(r"://[^/@]+@", "://", git.line("remote", "get-url", "--push", remote))
    is_on_the_remote = repository.resolve(f"refs/remotes/{remote}/{branch}") is not None
    holds_the_start = began_on is not None and repository.is_ancestor(began_on, "HEAD")
    unpushed = None
    if began_on:
        unpushed = git.ask("rev-list", "--count", began_on, "--not", f"--remotes={remote}", "--")
    return PushTarget(
        remote, url, branch if is_on_the_remote and holds_the_start else None, int(unpushed or 0)
    )


def push(repository: Repository, remote: str, branch: str, pushed_before: str | None) -> None:
    """It replaces only what this run pushed earlier, and never a commit that someone else has added."""
    ref = f"refs/heads/{branch}"
    lease = [f"--force-with-lease={ref}:{pushed_before}"] if pushed_before else []
    result = _run(["git", "push", *lease, "--", remote, f"{ref}:{ref}"], repository.top, _PUSH_SECONDS)
    if result.returncode:
        raise BadInput(
            f"The branch {branch} was made, but the push to {remote} failed: {_complaint(result)} "
            "Mend that and try again, or choose another name with --branch."
        )


def open_pull_request(repository: Repository, branch: str, base: str | None, title: str, body: str) -> str:
    """Gives its address. If the branch has an open one already, the push has brought that up to date."""
    argv = ["gh", "pr", "create", "--head", branch, "--title", title, "--body-file", "-"]
    if base:
        argv += ["--base", base]
    result = _run(argv, repository.top, _GH_SECONDS, body)
    if result.returncode and "already exists" not in result.stderr:
        raise BadInput(
            f"The branch {branch} was pushed, but gh opened no pull request: {_complaint(result)} "
            "Mend that and try again."
        )
    addresses = _URL.findall(result.stdout) or _URL.findall(result.stderr)
    return str(addresses[-1]) if addresses else ""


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
    env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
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
