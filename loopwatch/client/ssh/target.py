"""Where a host is, and the ssh commands that reach it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from loopwatch.base.errors import BadInput

# ssh keeps the first value that it is given, so these win over the person's config, and all else is theirs.
_OPTIONS = (
    "RemoteCommand=none",
    "ClearAllForwardings=yes",  # A port that they forward for a shell is not ours to hold.
    "ControlMaster=no",  # A master that exists is used. Were we one, our leaving would end their shells.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ConnectTimeout=15",
)
# ssh gives a command no login shell, so it would lack the PATH and the keys that the profiles set.
# /etc/profile may replace the PATH that sshd or the shell's own start-up file gave, so that is put back.
# Any shell must be able to pass this on to sh, so it has no single quote, backslash or line end.
_AS_AT_LOGIN = (
    "given=$PATH; "
    "[ -r /etc/profile ] && command . /etc/profile </dev/null >/dev/null; "
    "PATH=$given:$PATH; "
    '[ -r "$HOME/.profile" ] && command . "$HOME/.profile" </dev/null >/dev/null; '
    'PATH=$PATH:$HOME/.local/bin; exec env "$@"'
)


@dataclass(frozen=True)
class SshTarget:
    name: str  # As in `--host NAME`.
    ssh: str  # What follows `ssh` on a command line: a destination, with any options.
    program: str | None = None

    @property
    def ssh_words(self) -> list[str]:
        words = _words(self.ssh, f"{self.name}'s `ssh`")
        if words[0] == "ssh" and len(words) > 1:
            words = words[1:]
        return [os.path.expanduser(word) for word in words]

    @property
    def by_hand(self) -> str:
        """Returns the command with which a person logs in there."""
        return shlex.join(["ssh", *self.ssh_words])

    def serving(self) -> list[str]:
        """Nothing may prompt: there may be a dashboard on the terminal, or nobody at it."""
        return self._ssh(["-T", "-o", "BatchMode=yes"], self._loopwatch(["serve", "--stdio"]))

    def running_loopwatch(self, arguments: Sequence[str], *, terminal: bool) -> list[str]:
        return self._ssh(["-t" if terminal else "-T"], self._loopwatch(arguments))

    def running(self, argv: Sequence[str]) -> list[str]:
        """The program gets this terminal, and exactly these words."""
        return self._ssh(["-t"], shlex.join(argv))

    def _loopwatch(self, arguments: Sequence[str]) -> str:
        program = _words(self.program or "loopwatch", f"{self.name}'s `program`")
        return " ".join([*map(_quoted_but_for_home, program), *map(shlex.quote, arguments)])

    def _ssh(self, flags: list[str], command: str) -> list[str]:
        options = [word for option in _OPTIONS for word in ("-o", option)]
        return ["ssh", *flags, *options, *self.ssh_words, f"sh -c '{_AS_AT_LOGIN}' sh {command}"]


def folder_candidates(folder: str) -> list[str]:
    """The shell here has already turned `~/shop` into a path of this machine, so both are tried there."""
    home = os.path.expanduser("~").rstrip("/")
    if home and (folder + "/").startswith(home + "/"):
        return [folder, "~" + folder.removeprefix(home)]
    return [folder]


def _words(text: str, what: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError:
        raise BadInput(f"{what} has a quote that is not closed.") from None
    if not words:
        raise BadInput(f"{what} is empty.")
    return words


def _quoted_but_for_home(word: str) -> str:
    for home in ("~/", "$HOME/"):
        if word.startswith(home):
            return "~/" + shlex.quote(word.removeprefix(home))
    return shlex.quote(word)
