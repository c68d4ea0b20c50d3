"""Points at a copy of a project whatever pointed into the original: text, links and variables."""

import os
import re
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from loopwatch.store.folder import home

PYTHON_HOOK = Path(__file__).with_name("python_hook")
_HOOK_VARIABLE = "LOOPWATCH_REPOINT"  # The copy, and then each original, one a line.
# These would lead to the person's own repository or build folder, wherever those are.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "CARGO_TARGET_DIR", "OLDPWD")
# A path as shells, URLs and JSON write it.
_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda path: path.replace(" ", "\\ "),
    lambda path: urllib.parse.quote(os.fsencode(path)),
    lambda path: path.replace("/", "\\/"),
    lambda path: path,
)


class Repointer:
    """`originals` are the folder that was copied and, if that was a copy too, those before it."""

    def __init__(self, originals: Sequence[Path], copy: Path) -> None:
        self.originals = tuple(originals)
        self.copy = copy
        self._replacements: dict[bytes, bytes] = {}
        for original in originals:
            for spelling in _spellings(original):
                for escape in _ESCAPES:
                    self._replacements[os.fsencode(escape(spelling))] = os.fsencode(escape(str(copy)))
        self._sought = tuple(self._replacements)
        # These may lie inside an original. The longest match wins, so they stay as they are.
        self._kept = [kept for kept in (copy, home()) if kept not in originals]
        self._replacements |= {os.fsencode(kept): os.fsencode(kept) for kept in self._kept}
        longest_first = b"|".join(map(re.escape, sorted(self._replacements, key=len, reverse=True)))
        # A path may follow a flag at once, as in -I/usr/include.
        self._mention = re.compile(rb"(?:(?<![\w.~-])|(?<=-[A-Z]))(?:" + longest_first + rb")(?![\w.-])")

    def content(self, content: bytes) -> bytes:
        for spelling in self._sought:
            if spelling in content:
                return self._mention.sub(lambda found: self._replacements[found[0]], content)
        return content

    def text(self, text: str) -> str:
        return os.fsdecode(self.content(os.fsencode(text)))

    def link(self, target: str, original_link: str) -> str:
        """Returns the target for a link's copy. A relative link that leaves the project keeps its aim."""
        source = str(self.originals[0])
        folder = os.path.dirname(original_link)
        aim = os.path.normpath(os.path.join(folder, target))
        if not os.path.isabs(target):
            from_top = os.path.normpath(os.path.join(folder[len(source) + 1 :], target))
            if from_top != ".." and not from_top.startswith("../"):
                return target
        for spelling in (aim, os.path.realpath(aim)):
            if (moved := self.text(spelling)) != spelling:
                return moved
        return target if os.path.isabs(target) else aim

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables under which programs use the copy, even a Python that lies elsewhere."""
        moved = {}
        for name, value in env.items():
            text = value if name.startswith("LOOPWATCH_") else self.text(value)
            leads_elsewhere = name in _DROPPED and text == value
            if not leads_elsewhere:
                moved[name] = text
        folders = list(filter(None, moved.get("PYTHONPATH", "").split(os.pathsep)))
        if str(PYTHON_HOOK) not in folders:
            moved["PYTHONPATH"] = os.pathsep.join([str(PYTHON_HOOK), *folders])
        moved[_HOOK_VARIABLE] = self._for_the_hook(env.get(_HOOK_VARIABLE, ""))
        return moved

    def _for_the_hook(self, inherited: str) -> str:
        """Lists the copy and its originals. If one of those is a copy too, its own originals follow."""
        originals = [str(original) for original in self.originals]
        earlier = inherited.split("\n")
        if earlier[0] in originals:
            originals += [original for original in earlier if original not in originals]
        return "\n".join([str(self.copy), *originals])


def _spellings(folder: Path) -> Iterator[str]:
    yield str(folder)
    if Path.home() in folder.parents:
        for name in ("~", "$HOME", "${HOME}"):
            yield f"{name}/{folder.relative_to(Path.home())}"
    as_typed = Path(os.environ.get("PWD") or folder)  # The shell may have come here through a link.
    for typed in (as_typed, *as_typed.parents):
        if typed.resolve() == folder:
            yield str(typed)
