"""Tells which line of the plan, as it is now, is which pinned item.

Agents add notes to a line as they tick it, strike it out, reword it a little and move it. So:

1. Items with the same id form a group, since a plan may say "Run the tests" ten times. A line with that id
   joins the group, while it has room.
2. Each line that is left joins the group that it most resembles, among those that are short of lines. An
   index of words picks a few groups to compare it with, which keeps the work linear in the plan's size.
3. Within a group, lines and items are paired by their heading, and then in order.

A match gives an agent nothing that it lacked: it could as well have ticked the line as it was.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise

from loopwatch.core.model.plan import Item

_REPEAT = re.compile(r" \(\d+\)$")
_LABEL = re.compile(r"\W*([a-z]{1,4}-?\d+|\d+(?:\.\d+)*)\W*\s")
_SEPARATOR = re.compile(r"[\s!-/:-@\[-`{-~\u2010-\u2bff\u3000-\u303f\ufe0f\U0001f000-\U0001faff]+")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|s)$")
_FILLERS = frozenset(("", "a", "an", "the"))
_LONGEST = 400  # Characters of a title that are compared.
_CANDIDATES = 6
_ALIKE_WORDS = 0.7
_ALIKE_WORDS_UNDER_ONE_LABEL = 0.3
_ALIKE_LETTERS = 0.9


class _Wording:
    """Holds a title, in the forms in which it is compared."""

    def __init__(self, item: Item) -> None:
        text = _plain(item.title)
        # Where the file gives ids, a new id with other words is a new item.
        self.has_own_id = not text.startswith(_plain(base_id(item))[:40])
        label = _LABEL.match(text)
        self.label = label[1] if label else None
        self.text = text[label.end() :] if label else text
        self.words = [_ENDING.sub("", word) for word in _SEPARATOR.split(self.text) if word not in _FILLERS]
        self.vocabulary = set(self.words)

    def index_keys(self) -> set[object]:
        return {self.label, tuple(self.words), *self.words, *pairwise(self.words)} - {None}


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:_LONGEST]).casefold()
    return re.sub(r"[*~`]", "", text).strip(" .")


def _resemblance(known: _Wording, found: _Wording) -> float:
    """Scores how alike two titles are. Zero means that they are not the same item."""
    same_label = known.label is not None and known.label == found.label
    if known.words and known.words == found.words:
        return 4 if same_label else 3
    if known.has_own_id or found.has_own_id:
        return 0
    return _partial_resemblance(known, found, same_label=same_label)


def _partial_resemblance(known: _Wording, found: _Wording, *, same_label: bool) -> float:
    """Scores two titles whose words differ. No score is higher than that for the same words."""
    sizes = len(known.vocabulary) + len(found.vocabulary)
    shared = 2 * len(known.vocabulary & found.vocabulary) / max(sizes, 1)
    if _is_decorated(known.text, found.text):
        return 2 + shared
    if same_label and shared >= _ALIKE_WORDS_UNDER_ONE_LABEL:
        return 1 + shared
    if any(re.search(r"\d", word) for word in known.vocabulary - found.vocabulary):
        return 0  # "Migrate table 17" is not "Migrate table 18".
    if shared >= _ALIKE_WORDS:
        return shared
    letters = SequenceMatcher(None, known.text[:120], found.text[:120])
    if letters.quick_ratio() >= _ALIKE_LETTERS and letters.ratio() >= _ALIKE_LETTERS:
        return 0.5  # A spelling was mended.
    return 0


def _is_decorated(known: str, found: str) -> bool:
    """The old words are all there, and a mark sets off what was added, as in "Add login (see auth.py)"."""
    if not known or known not in found:
        return False
    before, _, after = found.partition(known)
    if before.rstrip()[-1:].isalnum():
        return False
    return not after.lstrip()[:1].isalnum() or bool(re.match(r" (?:done|completed?)\b", after))


@dataclass
class _Group:
    items: list[Item] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # Places in the list of lines.

    @property
    def is_short(self) -> bool:
        return len(self.lines) < len(self.items)


def match(pinned: Sequence[Item], lines: Sequence[Item], finished: Container[str] = ()) -> dict[int, str]:
    """Returns the pinned id of each line that has one, by the line's place. `finished` holds ids."""
    groups: dict[str, _Group] = defaultdict(_Group)
    pinned_names = [base_id(item) for item in pinned]
    for name, item in zip(pinned_names, pinned, strict=True):
        groups[name].items.append(item)
    place_of = {name: place for place, name in enumerate(pinned_names)}

    left_over: dict[int, str | None] = {}  # Each with the group that stood at its place.
    expected = 0
    for place, name in enumerate(map(base_id, lines)):
        if name in groups:
            groups[name].lines.append(place)
            expected = place_of[name]
        else:
            left_over[place] = pinned_names[expected] if expected < len(pinned) else None
        expected += 1
    for group in groups.values():
        for place in _shed_extra_lines(group, lines, finished):
            left_over[place] = None
    _join_by_resemblance(groups, lines, left_over)

    names: dict[int, str] = {}
    for group in groups.values():
        names.update(_pair(group, lines, finished))
    return names


def _shed_extra_lines(group: _Group, lines: Sequence[Item], finished: Container[str]) -> list[int]:
    """Leaves a group no more lines than it has items, and returns the others."""
    if len(group.lines) <= len(group.items):
        return []
    paired = _pair(group, lines, finished)
    extra = [place for place in group.lines if place not in paired]
    group.lines = list(paired)
    return extra


def base_id(item: Item) -> str:
    """Returns an item's id without the " (2)" that was added to keep it distinct."""
    name = item.known_as or item.id
    while (repeat := _REPEAT.search(name)) and not item.title.endswith(repeat[0]):
        name = name[: repeat.start()]
    return name


def _join_by_resemblance(
    groups: dict[str, _Group], lines: Sequence[Item], left_over: dict[int, str | None]
) -> None:
    if not left_over:
        return
    short = {name: _Wording(group.items[0]) for name, group in groups.items() if group.is_short}
    joined = set()
    for place, name in _best_offers_first(short, lines, left_over):
        if place not in joined and groups[name].is_short:
            joined.add(place)
            groups[name].lines.append(place)


def _best_offers_first(
    short: dict[str, _Wording], lines: Sequence[Item], left_over: dict[int, str | None]
) -> list[tuple[int, str]]:
    """Pairs each line's place with the groups that it resembles. In a tie, the group at its place wins."""
    index: dict[object, list[str]] = defaultdict(list)
    for name, wording in short.items():
        for key in wording.index_keys():
            index[key].append(name)

    offers = []
    for place, neighbour in left_over.items():
        found = _Wording(lines[place])
        candidates = _candidates(index, found)
        if neighbour in short:
            candidates.add(neighbour)
        for name in candidates:
            if score := _resemblance(short[name], found):
                offers.append((-score, name != neighbour, place, name))
    return [(place, name) for _, _, place, name in sorted(offers)]


def _candidates(index: dict[object, list[str]], found: _Wording) -> set[str]:
    """Returns a few groups that share the line's rarest words, or whose whole wording it begins with."""
    beginnings = {tuple(found.words[:length]) for length in range(3, len(found.words))}
    postings = [index[key] for key in found.index_keys() | beginnings if key in index]
    votes: dict[str, float] = defaultdict(float)
    for names in postings:
        for name in names[:_CANDIDATES]:
            votes[name] += 1 / len(names)
    return set(sorted(votes, key=lambda name: (-round(votes[name], 9), name))[:_CANDIDATES])


def _pair(group: _Group, lines: Sequence[Item], finished: Container[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for where in (_heading_and_parent, _heading, _anywhere):
        paired = set(names.values())
        items: dict[object, list[Item]] = defaultdict(list)
        places: dict[object, list[int]] = defaultdict(list)
        for item in group.items:
            if item.id not in paired:
                items[where(item)].append(item)
        for place in sorted(group.lines):
            if place not in names:
                places[where(lines[place])].append(place)
        for spot, found in places.items():
            remaining = _those_that_remain(items[spot], len(found), finished)
            names.update((place, item.id) for place, item in zip(found, remaining, strict=False))
        if len(names) == len(group.lines):
            break
    return names


def _those_that_remain(items: list[Item], lines: int, finished: Container[str]) -> list[Item]:
    """Where lines are missing, they are taken to be finished ones, which agents like to tidy away."""
    missing = max(0, len(items) - lines)
    gone = set([item.id for item in items if item.id in finished][:missing])
    return [item for item in items if item.id not in gone]


def _heading_and_parent(item: Item) -> object:
    return item.heading, item.parent


def _heading(item: Item) -> object:
    return item.heading


def _anywhere(item: Item) -> object:
    return None
