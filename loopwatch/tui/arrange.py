"""Where each pane goes: side by side from 100 columns up, and below that stacked, with tabs."""

from collections.abc import Mapping

from textual.geometry import Region

WIDE_COLUMNS = 100
_ROOMY_CARD_COLUMNS = 140
_STRIP_ROWS = 8


def arrange(
    area: Region, wants: Mapping[str, int], current: str, *, zoomed: bool, card: bool
) -> dict[str, Region]:
    """`wants` has the rows that each of this run's panes would like. The card takes the output's place."""
    if zoomed:
        places = {current: area}
    elif area.width >= WIDE_COLUMNS:
        places = _side_by_side(area, wants, card and area.width < _ROOMY_CARD_COLUMNS and current == "output")
    else:
        places = _stacked(area, current, card)
    return {"card" if card and name == "output" else name: place for name, place in places.items()}


def _side_by_side(area: Region, wants: Mapping[str, int], wide_output: bool) -> dict[str, Region]:
    left, rest = area.split_vertical(_within(26, area.width // 5, 34))
    middle, right = (
        (rest, None) if wide_output else rest.split_vertical(-_within(34, area.width * 3 // 10, 64))
    )
    height = area.height
    budget = min(wants["budget"], height * 2 // 3)
    places = _column(left, {"loops": None, "budget": budget})
    graph = {"graph": min(wants["graph"], height // 3)} if "graph" in wants else {}
    places |= _column(middle, {**graph, "output": None})
    if right:
        plan = {"plan": min(wants["plan"], height * 3 // 8)} if "plan" in wants else {}
        gate = _within(height // 3, wants["gate"], height * 3 // 8 if plan else height * 3 // 5)
        places |= _column(right, {"gate": gate, **plan, "state": None})
    return places


def _stacked(area: Region, current: str, card: bool) -> dict[str, Region]:
    if current != "output" or card or area.height < 2 * _STRIP_ROWS or area.width < 64:
        return {current: area}
    output, strip = area.split_horizontal(-max(_STRIP_ROWS, area.height // 3))
    budget, gate = strip.split_vertical(32)
    return {"output": output, "budget": budget, "gate": gate}


def _column(area: Region, heights: Mapping[str, int | None]) -> dict[str, Region]:
    """One pane has no height of its own, and takes what is left."""
    spare = max(0, area.height - sum(height or 0 for height in heights.values()))
    places, y = {}, area.y
    for name, height in heights.items():
        places[name] = Region(area.x, y, area.width, spare if height is None else height)
        y = places[name].bottom
    return places


def _within(least: int, wanted: int, most: int) -> int:
    return max(least, min(wanted, most))
