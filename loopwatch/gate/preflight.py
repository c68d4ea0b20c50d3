"""Finds what can be known to be wrong before any money is spent."""

import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.text import listed
from loopwatch.core.model.settings import Check, Oracle, Settings
from loopwatch.gate import shell_commands

_NOT_A_PROGRAM = re.compile(
    r"[:.]|\[+|alias|break|cd|command|continue|echo|esac|eval|exit|export|false|getopts|hash|kill|local"
    r"|printf|pwd|read|readonly|return|set|shift|source|test|times|trap|true|type|ulimit|umask|unset|wait"
    r"|for|case|-.*|.*[$*?`].*|\d*"
)
_MOST_ORACLE_FILES = 500


def preflight(settings: Settings, tree: Path, env: Mapping[str, str]) -> list[str]:
    """Gives warnings. Raises BadInput for what no lap could mend."""
    gate = settings.gate
    warnings = []
    checks = dict.fromkeys((*gate.checks, *filter(None, [gate.done])))
    for place, check in enumerate(checks):
        if program := missing_program(check.run, env):
            raise BadInput(
                f'The check "{check.name}" needs {program}, which was not found. '
                "Install it, activate its environment, or give its full path."
            )
        warnings += _check_own_program(check, settings, tree, first=place == 0)
        if gate.ignore_known_failures and len(
            shell_commands.simple_commands(check.run)
        ) > 1 + check.run.count("cd "):
            warnings.append(
                f'The check "{check.name}" runs several commands, and a known failure in one can hide '
                "the others. Make each a check of its own."
            )
    if settings.oracle:
        warnings += _check_oracle(settings.oracle, tree.resolve(), env)
    return warnings


def missing_program(command: str, env: Mapping[str, str]) -> str | None:
    """Returns a program from outside the tree that the command surely needs, and that is not there."""
    for program in _programs(command):
        inside_tree = "/" in program and not program.startswith(("/", "~"))
        if not inside_tree and not shutil.which(
            os.path.expanduser(program), path=env.get("PATH", os.defpath)
        ):
            return program
    return None


def _programs(command: str) -> Iterator[str]:
    simple = shell_commands.simple_commands(command)
    if not shell_commands.is_certain(command):
        # The first still runs whatever follows, unless its failure is caught or its PATH is changed.
        simple = (
            simple[:1] if shell_commands.is_certain(command.split(" ")[0]) and "||" not in command else []
        )
        simple = [] if "PATH=" in command or "(" in command else simple
    for place, words in enumerate(simple):
        made_earlier = place > 0 and words[0].startswith("/")
        if not (made_earlier or _NOT_A_PROGRAM.fullmatch(words[0])):
            yield words[0]


def _check_own_program(check: Check, settings: Settings, tree: Path, *, first: bool) -> list[str]:
    """Warns of a missing program inside the tree, which the agent may be meant to write, or an earlier check
    to build.
    """
    simple = shell_commands.simple_commands(check.run)
    program = simple[0][0] if simple else ""
    if "/" not in program or program[0] in "/~" or "$" in program:
        return []
    path = posixpath.normpath(program)
    if path in map(posixpath.normpath, settings.gate.files) or posixpath.basename(path) in settings.goal:
        return []
    if (tree / path).exists():
        if not os.access(tree / path, os.X_OK):
            raise BadInput(f'The check "{check.name}" cannot run {program}. Run: chmod +x {program}')
        return []
    is_tool = shell_commands.looks_like_a_checker(path) or "bin/" in path
    if first and (is_tool or check != settings.gate.done):
        raise BadInput(
            f'The check "{check.name}" needs {program}, which was not found. '
            f'Mend the path or, if the agent is to write it, add "{path}" to `files`.'
        )
    return [f'The check "{check.name}" runs {program}, which does not exist yet.']


def _check_oracle(oracle: Oracle, tree: Path, env: Mapping[str, str]) -> list[str]:
    if program := missing_program(oracle.run, env):
        raise BadInput(f"The oracle needs {program}, which was not found. Install it, or give its full path.")
    if oracle.dir is None:
        return []
    folder = Path(oracle.dir).resolve()
    if not folder.is_dir():
        raise BadInput(f"The oracle's folder {oracle.dir} does not exist. Create it, or mend `dir`.")
    if folder.is_relative_to(tree) or tree.is_relative_to(folder):
        where = "is inside" if folder.is_relative_to(tree) else "holds"
        raise BadInput(
            f"The oracle's folder {oracle.dir} {where} the work tree, so it cannot be hidden from the agent. "
            "Give it a folder of its own, outside the tree."
        )
    if oracle.expect and not (folder / oracle.expect).is_file():
        raise BadInput(f"The oracle has no {oracle.expect} in {oracle.dir}. Create it, or mend `expect`.")
    for name in _scripts_of(oracle):
        if not (folder / name).exists():
            raise BadInput(f"The oracle has no {name} in {oracle.dir}. Create it, or mend `run`.")
    if known := _in_history(folder, tree):
        return [
            f"The oracle's {listed(known)} can be read from this repository's history. "
            'Change the oracle, or set sandbox = "strict", which hides history.'
        ]
    return []


def _scripts_of(oracle: Oracle) -> list[str]:
    """Gives the files of its own folder that an oracle's first command plainly starts."""
    commands = shell_commands.simple_commands(oracle.run.replace("${ORACLE}", "$ORACLE"))
    first_words = commands[0][:2] if commands else []
    names = [word.removeprefix("$ORACLE/") for word in first_words if word.startswith("$ORACLE/")]
    return [name for name in names if set(name).isdisjoint("*?[$:")]


def _in_history(folder: Path, tree: Path) -> list[str]:
    """Returns the oracle's files whose very content the repository holds. A few bytes can match by chance."""
    files = [path for path in folder.rglob("*") if ".git" not in path.parts and "\n" not in str(path)]
    files = [path for path in files if path.is_file() and path.stat().st_size > 8][:_MOST_ORACLE_FILES]

    def git(*arguments: str, feed: bytes) -> bytes:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        command = ["git", "-C", str(tree), *arguments]
        env["GIT_NO_LAZY_FETCH"] = "1"
        return subprocess.run(
            command, input=feed, capture_output=True, env=env, timeout=60, check=True
        ).stdout

    try:
        names = b"".join(os.fsencode(path) + b"\n" for path in files)
        ids = git("hash-object", "--no-filters", "--stdin-paths", feed=names)
        answers = git("cat-file", "--batch-check", feed=ids).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []  # It is no repository.
    found = (path for path, answer in zip(files, answers, strict=True) if b" blob " in answer)
    return sorted(str(path.relative_to(folder)) for path in found)
