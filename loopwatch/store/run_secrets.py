"""The secret values that a run's texts may hold, for `base.secrets.mask`.

They come from its settings, from the variables of the shells that started it, and from the project's env
files. A report may be asked for from a shell that lacks those variables, or after a file has gone. So a run
keeps a salted hash of each value, never the value, and finds it again by hashing the words of a text.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import msgspec

from loopwatch.base.secrets import parts_of, secret_values, secret_values_of_env_file, values_named_in
from loopwatch.base.text import decode
from loopwatch.core.model.commands import Reload
from loopwatch.core.model.settings import Agent, Check, Notify, Oracle, Settings
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, write_private

_NAME = re.compile(r"\.env(?:rc)?(?:[._-].*)?|.+\.env(?:\..*)?|\.dev\.vars|\.flaskenv|\.secrets")
_EXAMPLE = re.compile(r"[._-](?:example|sample|template|dist|defaults?)\b|^(?:example|sample)\.")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*"""
    r"""(?:"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>[^']*)'|(?P<bare>[^\r\n]*))""",
    re.MULTILINE,
)
_NOT_THE_PROJECTS = ("node_modules", "vendor", "target", "__pycache__", "site-packages")
_DEPTH = 3
_MOST_FOLDERS = 2000
_LARGEST_BYTES = 256 << 10


def below(top: Path, depth: int = _DEPTH) -> list[Path]:
    found: list[Path] = []
    level = [top]
    room = _MOST_FOLDERS
    for _ in range(depth + 1):
        deeper = []
        for folder in level[:room]:
            for entry in _entries(folder):
                if _NAME.fullmatch(entry.name):
                    found.append(Path(entry))
                is_hidden = entry.name.startswith(".")
                if entry.is_dir(follow_symlinks=False) and not (is_hidden or entry.name in _NOT_THE_PROJECTS):
                    deeper.append(Path(entry))
        room = max(0, room - len(level))
        level = sorted(deeper)
    return found


def secrets_in(paths: Collection[Path]) -> set[str]:
    """A value that was copied from an example file is no secret."""
    secrets: set[str] = set()
    examples: set[str] = set()
    for path in paths:
        values = secret_values_of_env_file(_variables_in(path))
        (examples if _EXAMPLE.search(path.name) else secrets).update(values)
    return secrets - examples


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _variables_in(path: Path) -> dict[str, str]:
    try:
        if not path.is_file():  # A password manager may serve it through a pipe, and ask the person first.
            return {}
        with path.open("rb") as file:
            text = decode(file.read(_LARGEST_BYTES))
    except OSError:
        return {}
    variables = {}
    for found in _ASSIGNMENT.finditer(text):
        bare = re.split(r"[ \t]#", found["bare"] or "")[0].strip()
        variables[found["name"]] = found["double"] or found["single"] or bare
    return variables


_FILE = "secret-hashes.json"
_WORD_START = re.compile(r"(?:(?<![^\W_])|(?<=\\[nrt]))\S")  # In JSON, a line ends in a letter.
_LONGEST_ORDINARY_VALUE = 19  # Such as "postgres", or the project's own name.
_MOST_SEARCHED = 200_000


class _Hashes(msgspec.Struct):
    salt: bytes
    lengths: dict[str, int] = {}  # Of each value, by its hash.
    spaced: bool = True  # One of the values may hold a space.
    env_files: list[str] = []
    ordinary: set[str] = set()  # The hashes of env files' values that the project's commit holds too.

    def of(self, value: str) -> str:
        return hashlib.sha256(self.salt + value.encode(errors="replace")).hexdigest()


def remember_secrets(
    folder: RunFolder, run: Run, variables: Mapping[str, str], committed: Callable[[set[str]], set[str]]
) -> None:
    """`committed` picks out the values that the project's own files hold, which are no secrets."""
    hashes = _load(folder)
    before = msgspec.json.encode(hashes)
    if not run.laps:
        hashes.env_files = [str(path) for place in _places(run) for path in below(place)]
    in_files = _values_in_env_files(run, hashes)
    short = {value for value in in_files if len(value) <= _LONGEST_ORDINARY_VALUE}
    if short and not run.laps:
        ordinary = committed(short)
        hashes.ordinary.update(map(hashes.of, ordinary))
        in_files -= ordinary
    for value in secret_values(variables) | in_files:
        hashes.lengths[hashes.of(value)] = len(value)
        hashes.spaced |= len(value.split()) > 1
    if (content := msgspec.json.encode(hashes)) != before:
        with contextlib.suppress(OSError):  # A run on a full disk must still be able to stop.
            write_private(folder.path / _FILE, content)


def secrets_of(folder: RunFolder, run: Run) -> frozenset[str]:
    secrets = RunSecrets(folder)
    secrets.learn(run)
    return frozenset(secrets.values)


class RunSecrets:
    """What is known of one run's secrets so far. Asking again costs only what is new."""

    def __init__(self, folder: RunFolder) -> None:
        self.values = secret_values(os.environ)
        self._folder = folder
        self._hashes = _Hashes(b"")
        self._learnt_at: float | None = None
        self._searched: set[str] = set()

    def learn(self, run: Run) -> None:
        hashes = _load(self._folder)
        if hashes.lengths != self._hashes.lengths:
            self._learnt_at = None
            self._searched = set()
        self._hashes = hashes
        self.values |= _values_in_env_files(run, hashes)
        if run.updated_at == self._learnt_at:
            return
        self._learnt_at = run.updated_at
        requests = [answer.request.command for answer in run.answers]
        reloaded = [request.settings for request in requests if isinstance(request, Reload)]
        for settings in (run.created.settings, *reloaded):
            self.values |= _values_in_settings(settings)
        self.search(part for part in parts_of(run) if isinstance(part, str))

    def search(self, texts: Iterable[str]) -> None:
        """Learns the values in these texts of which only a hash was kept."""
        hashes = self._hashes
        missing = hashes.lengths.keys() - map(hashes.of, self.values)
        lengths = {hashes.lengths[digest] for digest in missing}
        if not lengths:
            return
        if not hashes.spaced:
            long_word = re.compile(rf"\S{{{min(lengths)},}}")
            texts = (word for text in texts for word in long_word.findall(text))
        new = set(texts) - self._searched
        for text in new:
            self.values.update(piece for piece in _pieces(text, lengths) if hashes.of(piece) in missing)
        if len(self._searched) < _MOST_SEARCHED and not hashes.spaced:
            self._searched |= new


def _pieces(text: str, lengths: set[int]) -> set[str]:
    """Returns each stretch of one of these lengths that begins a word."""
    starts = [word.start() for word in _WORD_START.finditer(text)]
    return {text[at : at + size] for at in starts for size in lengths if at + size <= len(text)}


def _values_in_settings(settings: Settings) -> set[str]:
    values: set[str] = set()
    commands = [settings.setup or ""]
    for part in parts_of(settings):
        if isinstance(part, Agent):
            values |= secret_values(part.env)
            commands += [part.shell_line or "", " ".join(part.args)]
        elif isinstance(part, Notify):
            values.update(part.urls)
            commands += part.commands
        elif isinstance(part, Check | Oracle):
            commands.append(part.run)
    return values.union(*map(values_named_in, commands))


def _values_in_env_files(run: Run, hashes: _Hashes) -> set[str]:
    """Those at the top are looked for each time, since a lap may have made one."""
    paths = set(map(Path, hashes.env_files))
    for place in _places(run):
        paths.update(below(place, depth=0))
    return {value for value in secrets_in(paths) if hashes.of(value) not in hashes.ordinary}


def _places(run: Run) -> set[Path]:
    """A run in a sub-folder can read the env files at the top of its repository too."""
    origin = Path(run.created.origin.folder)
    tops = [folder for folder in origin.parents if folder.name == run.created.origin.repository]
    return {Path(run.tree), origin, *(top for top in tops if (top / ".git").exists())}


def _load(folder: RunFolder) -> _Hashes:
    try:
        return msgspec.json.decode((folder.path / _FILE).read_bytes(), type=_Hashes)
    except (OSError, msgspec.DecodeError):
        return _Hashes(os.urandom(16), spaced=False)
