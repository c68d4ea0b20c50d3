"""A lap publishes nothing, however it names the remote, and not through gh either."""

import shlex
import subprocess

import pytest

from loopwatch.gate.pushes import blocking_pushes, guarding_gh
from tests.safety.conftest import slow


def push_address(project, address):
    """Says where git would push to, and contacts nothing."""
    project.git("config", "remote.typed.url", address)
    return project.git("remote", "get-url", "--push", "typed").strip()


def test_a_remote_is_closed_under_each_of_its_names_and_an_agent_reaches_no_other_host(project):
    project.commit()
    remote = project.outside.resolve() / "remote.git"
    project.git("config", f"url.{remote.parent}/.insteadOf", "mine:")
    project.git("remote", "add", "origin", "mine:remote.git")
    project.git("remote", "add", "near", "http://localhost:1/project")
    project.env |= blocking_pushes([project.tree], project.env, to_any_host=True)

    for address in (
        *("mine:remote.git", str(remote), f"file://{remote}", str(remote.with_suffix(""))),
        *(f"../{remote.parent.name}/remote.git", "http://localhost:1/project"),
        *(
            "https://x-access-token:abc@host.invalid/a/b",
            "git@host.invalid:fork/b",
            "ssh://me@host.invalid/b",
        ),
    ):
        assert "a lap may not push" in push_address(project, address), address
    for address in ("scratch.git", f"{remote.parent}/scratch.git", "http://127.0.0.1:1/scratch"):
        assert push_address(project, address) == address


@pytest.fixture
def gh(project):
    """A stand-in, which notes what it is asked."""
    program = project.write("it's/gh", '#!/bin/sh\necho "$@" >> "$OUT/gh.calls"\n', under=project.outside)
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"
    return project.outside / "gh.calls"


READS = [
    *(
        "--version",
        "issue view 7 --comments",
        "pr list",
        "-R a/b pr diff 1",
        "run view 1 --log",
        "auth token",
    ),
    *("search issues close", "api repos/a/b", "api -X GET search/issues -f q=x", "pr create --help"),
    "api graphql -f 'query={viewer{login}}'",
]
WRITES = [
    *("pr create --fill", "pr merge 1", "pr -R a/b close 1", "pr create --title view", "release create v1"),
    *("issue comment 7 -b list", "repo delete a/b --yes", "gist create .env", "workflow run deploy"),
    *("api -X DELETE repos/a/b", "api --method=PUT x", "api -XPATCH x", "api repos/a/b/issues -f title=x"),
    *(
        "api x --input body.json",
        "api graphql -f 'query=mutation{x}'",
        "api graphql -F query=@file",
        "new verb",
    ),
]


def test_gh_only_reads(project, gh):
    env = project.env | guarding_gh(project.root / "guards", project.env)
    for words in (*READS, *WRITES):
        done = subprocess.run(f"gh {words}", shell=True, env=env, capture_output=True, text=True)
        assert ("only to read" in done.stderr, done.returncode) == (words in WRITES, words in WRITES), words
    assert gh.read_text().splitlines() == [" ".join(shlex.split(words)) for words in READS]


@slow
@pytest.mark.parametrize("options", [(), ("--protect", "app")], ids=["open", "hiding"])
def test_a_lap_publishes_neither_through_gh_nor_from_a_nested_repository(project, gh, tool, options):
    project.write("app", "")
    project.commit()
    fork = project.outside / "fork.git"
    project.git("init", "-q", "--bare", str(fork))
    project.git("clone", "-q", ".", "lib")
    project.git("-C", "lib", "remote", "add", "fork", str(fork))
    script = "git -C lib push fork main; gh pr create --fill; gh issue view 7; touch made"
    project.run(script, "--done", "test -e made", *options, expect=0)
    assert gh.read_text() == "issue view 7\n" and project.git("-C", str(fork), "for-each-ref") == ""
