"""Turns the way in which ssh ended into what happened, and what to do about it."""

import re

from loopwatch.base.text import one_line
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.ssh.target import SshTarget

_SSH_FAILED = 255
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def trouble_at_start(target: SshTarget, exit_code: int | None, errors: str) -> Unreachable:
    """Explains a connection that ended before its greeting. `exit_code` is None if ssh was still waiting."""
    name = target.name
    by_hand = target.by_hand
    said = _last_words(errors)

    def lasting(why: str, remedy: str) -> Unreachable:
        return Unreachable(name, why, remedy, needs_a_person=True)

    if "HOST IDENTIFICATION HAS CHANGED" in errors:
        remedy = f"Run `{by_hand}` to see the warning, and find out why before you trust the new key."
        return lasting("its host key has changed", remedy)
    if "Host key verification failed" in errors:
        remedy = f"Run `{by_hand}` once by hand, and check the key that it shows."
        return lasting("its host key is not known here", remedy)
    if exit_code == _SSH_FAILED and re.search(r"Permission denied \(|Too many authentication", errors):
        remedy = (
            "loopwatch cannot type a password or a passphrase. Load a key with `ssh-add`, or install one "
            f"with `ssh-copy-id`, until `{by_hand}` asks for nothing."
        )
        if re.search(r"\(.*(password|keyboard-interactive)", errors):
            return lasting("it asks for a password", remedy)
        return lasting("it accepted none of your keys", remedy)
    if exit_code in (_NOT_FOUND, _NOT_RUNNABLE):
        missing = f"{target.program or 'loopwatch'} was not found there"
        if exit_code == _NOT_RUNNABLE:
            missing = f"{target.program or 'loopwatch'} cannot be run there"
        remedy = f'Install loopwatch there, or set program = "PATH" under [hosts.{name}] in config.toml.'
        return lasting(missing, remedy)
    if exit_code is None:
        return Unreachable(name, "it did not answer", f"See whether `{by_hand}` works.")
    if exit_code == _SSH_FAILED:
        return Unreachable(name, said or "ssh failed", f"See whether `{by_hand}` works.")
    why = f"loopwatch ended there with code {exit_code}" + (f" ({said})" if said else "")
    return lasting(why, f"Log in with `{by_hand}`, and see whether `loopwatch list` works.")


def other_protocol(name: str) -> Unreachable:
    remedy = "Put the same loopwatch on both machines."
    return Unreachable(name, "its loopwatch is another version", remedy, needs_a_person=True)


def _last_words(errors: str) -> str:
    lines = [line for line in errors.splitlines() if line.strip()]
    # When a jump host fails, ssh ends with a line that says nothing of why.
    telling = [line for line in lines if "UNKNOWN port 65535" not in line] or lines
    if not telling:
        return ""
    return one_line(telling[-1]).removeprefix("ssh: ").rstrip(".")
