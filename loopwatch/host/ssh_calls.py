"""Enters a folder, and packs a branch, for a caller on another machine."""

import os
import re
import shutil
import tempfile
from typing import IO

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.host.caller import Caller
from loopwatch.host.values import PackedBranch

_CHUNK_BYTES = 1 << 20


def enter_folder(candidates: list[str]) -> None:
    for name in candidates:
        folder = os.path.expanduser(name)
        if os.path.isdir(folder):
            os.chdir(folder)
            os.environ["PWD"] = os.getcwd()
            return
    raise BadInput(f"There is no folder {' or '.join(candidates)}.")


class _PackInHand:
    file: IO[bytes] | None = None

    def close(self) -> None:
        if self.file:
            self.file.close()


def pack_branch(caller: Caller, run: str, branch: str, have: list[str]) -> PackedBranch:
    from loopwatch.host.states import open_run
    from loopwatch.workspace.git import user_git
    from loopwatch.workspace.moved_project import origin_now

    local_run = open_run(run)
    git = user_git(origin_now(local_run.folder, local_run.run))
    commit = git.ask("show-ref", "--verify", "--hash", f"refs/heads/{branch}")
    if commit is None:
        raise BadInput(f"The run's repository has no branch {branch}.")
    offered = "".join(f"{commit}\n" for commit in have if re.fullmatch(r"[0-9a-f]{40,64}", commit))
    found = git.line("cat-file", "--batch-check=%(objectname) %(objecttype)", feed=offered.encode())
    shared = [line.split()[0] for line in found.splitlines() if line.endswith(" commit")]
    wanted = "".join([f"{commit}\n", *(f"^{commit}\n" for commit in shared)])

    in_hand = caller.kept(_PackInHand)
    in_hand.close()
    in_hand.file = pack = tempfile.TemporaryFile()  # noqa: SIM115
    with git.start("pack-objects", "--revs", "--stdout", "--quiet") as packing:
        assert packing.stdin and packing.stdout
        packing.stdin.write(wanted.encode())
        packing.stdin.close()
        shutil.copyfileobj(packing.stdout, pack)
    if packing.returncode:
        raise LoopwatchError(f"git could not pack {branch}. `git fsck` there may say why.")
    pack.flush()
    return PackedBranch(commit, pack.tell())


def read_pack(caller: Caller, offset: int) -> bytes:
    pack = caller.kept(_PackInHand).file
    if pack is None:
        raise LoopwatchError("The connection dropped while the branch was on its way. Try again.")
    return os.pread(pack.fileno(), _CHUNK_BYTES, offset)
