"""Decides which differences between two shells' environments can change what a run does or measures.

Values are never kept. Each is known only by a salted hash, which is enough to see that it has changed.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from loopwatch.base.text import listed

# These describe a terminal, a login or a prompt, and differ between any two windows. PATH is pinned at the
# start, and with it the choice of a virtualenv.
_OF_THE_SESSION = re.compile(
    r"""PATH|MANPATH|INFOPATH|FPATH|PWD|OLDPWD|SHLVL|SHELL|USER|USERNAME|LOGNAME|MAIL|HOSTNAME|TMPDIR|_.*
    |TERM|TERM_.*|TERMINFO.*|TERMCAP|COLORTERM|COLORFGBG|COLUMNS|LINES|(NO|FORCE)_COLOR|CLICOLOR.*|LS_?COLORS
    |LANG|LANGUAGE|LC_.*|PS[1-4]|PROMPT.*|HIST(FILE|SIZE|FILESIZE|CONTROL)|EDITOR|VISUAL|PAGER|LESS.*|BROWSER
    |DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|WINDOW|WINDOWID|WINDOWPATH|STY|TMUX.*|ZELLIJ.*|GPG_(TTY|AGENT_INFO)
    |SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY|ASKPASS)|GIT_(ASKPASS|EDITOR|PAGER)|SUDO_.*|MOTD_SHOWN
    |XDG_(SESSION.*|RUNTIME_DIR|SEAT.*|VTNR|CURRENT_DESKTOP|MENU_PREFIX|ACTIVATION_TOKEN|DATA_DIRS|CONFIG_DIRS)
    |SESSION_MANAGER|INVOCATION_ID|JOURNAL_STREAM|MANAGERPID|SECURITYSESSIONID|COMMAND_MODE|LaunchInstanceID
    |(DBUS|DESKTOP|GNOME|GTK|GIO|KDE|SYSTEMD|XPC|WSL|WT|VTE|KONSOLE|KITTY|WEZTERM|ITERM|ALACRITTY|GHOSTTY)_.*
    |(VSCODE|WARP|SHELL_SESSION|STARSHIP|ATUIN|DIRENV|P9K|FZF|TEXTUAL|LOOPWATCH|CONDA)_.*|VIRTUAL_ENV.*
    |FNM_MULTISHELL_PATH|PYTEST_CURRENT_TEST""",
    re.VERBOSE,
)
# Test runners read these, though no file of the project names them.
_OF_A_RUNNER = re.compile(
    r"CI|PYTHON(PATH|OPTIMIZE)|PYTEST_.*|TOXENV|NODE_(OPTIONS|ENV)|(GO|RUST|MAKE)FLAGS|SPEC_OPTS|RUBYOPT"
    r"|MAVEN_(OPTS|ARGS)|DJANGO_SETTINGS_MODULE"
)


@dataclass(frozen=True)
class VariableChanges:
    """Holds the names in which a shell differs from the one that a run had."""

    lacking: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return self.lacking | self.changed | self.added

    def without(self, names: frozenset[str]) -> "VariableChanges":
        return VariableChanges(self.lacking - names, self.changed - names, self.added - names)

    def phrase(self) -> str:
        """Describes the changes in words that follow a subject such as "This shell"."""
        parts = []
        if self.lacking:
            parts.append(f"lacks {listed(sorted(self.lacking), 8)}")
        if self.changed:
            parts.append(f"has another value for {listed(sorted(self.changed), 8)}")
        if self.added:
            parts.append(f"adds {listed(sorted(self.added), 8)}")
        return ", and ".join(parts)


def fingerprints(env: Mapping[str, str], salt: str) -> dict[str, str]:
    return {
        ascii(name)[1:-1]: hashlib.sha256(ascii((salt, name, value)).encode()).hexdigest()[:32]
        for name, value in env.items()
        if not _OF_THE_SESSION.fullmatch(name)
    }


def compare(then: Mapping[str, str], now: Mapping[str, str]) -> VariableChanges:
    changed = frozenset(name for name in then.keys() & now.keys() if then[name] != now[name])
    return VariableChanges(
        lacking=frozenset(then.keys() - now.keys()),
        changed=changed,
        added=frozenset(now.keys() - then.keys()),
    )


def of_runners(names: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(_OF_A_RUNNER.fullmatch, names))
