"""A tree of stacks as a flame graph: one that zooms and searches, and a still one for where scripts don't run."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from perflab.core.garbage import without_collections
from perflab.profiling.places import OWN_CODE, is_model
from perflab.profiling.profile import label, place, rows
from perflab.render.html import page
from perflab.render.view import Box, Flame, Interactive

USUAL_BYTES = 120_000
_MOST_BOXES, _NARROWEST_BOX, _DEEPEST_BOX = 140, 0.004, 40
_FOLD_BEYOND_DEPTH = 100
_LONGEST_LABEL, _LONGEST_PLACE = 120, 60
_ROW_PIXELS, _FEWEST_ROWS, _MOST_ROWS, _OTHER_PIXELS = 20, 5, 22, 86


class _Name(NamedTuple):
    function: str
    file: str
    line: int
    source: str
    qualified: str
    package: str


@dataclass(eq=False, slots=True)
class _Frame:
    """`amounts` has the width and, in a diff, the totals before and after."""

    name: _Name
    depth: int
    amounts: list[float]
    children: dict[_Name, "_Frame"] = field(default_factory=dict)


def flame_graph(
    stacks: pd.DataFrame,
    columns: list[str],
    unit: str,
    amount: Callable[[float], str],
    most_bytes: int = USUAL_BYTES,
    folded: bool = False,
) -> Interactive:
    """`columns` holds the width of a node and, for a diff, its totals before and after.

    If `folded`, it opens without the frames that are internal to libraries, and a click brings them back.
    """
    root, frames, recursive = _tree(stacks, columns)
    notes = ["A function that calls itself is drawn once."] if recursive else []
    trees = [(root, _widest_first(frames))]
    if folded and any(_is_own(each.name) for each in frames) and len((outer := _fold(root))[1]) < len(frames):
        trees.insert(0, (outer[0], _widest_first(outer[1])))
    root, frames = trees[0]
    depth = max((each.depth for each in trees[-1][1][:2000] if each.amounts[0] > root.amounts[0] / 1000), default=0)
    if trees[1:]:
        depth = min(depth, max(_FEWEST_ROWS, *(each.depth for each in frames[:2000])))
    height = _OTHER_PIXELS + _ROW_PIXELS * min(_MOST_ROWS, depth + 3)
    still = _still(
        root, frames, amount, [*notes, *["`view flame` has the libraries' internals too."] * bool(trees[1:])]
    )

    def data() -> object:
        drawn = [_data(*tree, notes, most_bytes // (4 if trees[1:] and tree is trees[0] else 1)) for tree in trees]
        return {"title": still.title, "legend": still.legend, "unit": unit, "trees": drawn}

    return Interactive(lambda: page("flame", data()), height, still)


def _widest_first(frames: list[_Frame]) -> list[_Frame]:
    """A caller is at least as wide as its callee and was made before it, so any start of this list is a tree."""
    return sorted((frame for frame in frames if frame.amounts[0] > 0), key=lambda frame: -frame.amounts[0])


def _enter(above: _Frame, name: _Name, amounts: Sequence[float], frames: list[_Frame]) -> _Frame:
    frame = above.children.get(name)
    if frame is None:
        frame = above.children[name] = _Frame(name, above.depth + 1, list(amounts))
        frames.append(frame)
    else:
        frame.amounts = [a + b for a, b in zip(frame.amounts, amounts, strict=True)]
    return frame


@without_collections
def _fold(whole: _Frame) -> tuple[_Frame, list[_Frame]]:
    """The user's frames, the library calls that they make, and the models. A library's own threads are left out."""
    root, frames = _Frame(whole.name, -1, list(whole.amounts)), list[_Frame]()
    first, *others = whole.children.values()
    idle = [each for each in others if _is_thread(each.name) and not _is_process(each.name) and not _has_own(each)]
    root.amounts[0] -= sum(each.amounts[0] for each in idle)
    work = [(frame, root, True) for frame in (first, *others) if frame not in idle]
    while work:
        frame, above, is_entry = work.pop()
        name = frame.name
        shown = _is_own(name) or is_model(name.file) or not name.file or (is_entry and not _leads_to_model(frame))
        here = _enter(above, name, frame.amounts, frames) if shown else above
        if frame.children:
            calls_out = _is_own(name) or _is_thread(name)
            work += [(child, here, calls_out) for child in frame.children.values()]
    return root, frames


def _leads_to_model(frame: _Frame) -> bool:
    """Whether it is only the engine's way in, such as `Session.run`."""
    models = (each for each in frame.children.values() if is_model(each.name.file))
    return any(each.name.package == frame.name.package for each in models)


def _has_own(frame: _Frame) -> bool:
    below = [frame]
    for each in below:
        below.extend(each.children.values())
    return any(_is_own(each.name) or is_model(each.name.file) for each in below)


def _is_thread(name: _Name) -> bool:
    return not name.file and bool(name.source)


def _is_process(name: _Name) -> bool:
    return " (process " in name.function


@without_collections
def _tree(stacks: pd.DataFrame, columns: list[str]) -> tuple[_Frame, list[_Frame], bool]:
    """Python's import machinery becomes one frame an import, and so does a very deep recursion."""
    root = _Frame(_Name("all", "", 0, "", "all", ""), -1, [0.0] * len(columns))
    frames: list[_Frame] = []
    threaded = "thread" in stacks and stacks["thread"].nunique() > 1

    parents, depths = stacks["parent"].tolist(), [0] * (len(stacks) + 1)
    for node, parent in enumerate(parents):
        depths[node] = depths[parent] + 1
    deep, folded = max(depths) > _FOLD_BEYOND_DEPTH, False
    threads = stacks["thread"].tolist() if threaded else []
    places: list[_Frame] = []
    for node, (fields, amounts) in enumerate(zip(rows(stacks, *_Name._fields), rows(stacks, *columns), strict=True)):
        name = _IMPORTING if fields[1].startswith("<frozen importlib._bootstrap") else _Name(*fields)
        above = places[parents[node]] if parents[node] >= 0 else root
        if above is root:
            root.amounts = [a + b for a, b in zip(root.amounts, amounts, strict=True)]
            above = (
                _enter(root, _Name(threads[node], "", 0, threads[node], "", ""), amounts, frames) if threaded else root
            )
        same = name == above.name and (deep or name is _IMPORTING)
        folded |= same and name is not _IMPORTING
        places.append(above if same else _enter(above, name, amounts, frames))
    return root, frames, folded


_IMPORTING = _Name("<import>", "", 0, "", "<import>", "")


def _walk(root: _Frame, kept: set[_Frame]) -> Iterator[tuple[_Frame, _Frame]]:
    """Each frame with its caller, followed by those below it, the widest first."""
    work = [(root, root)]
    while work:
        frame, above = work.pop()
        if frame is not root:
            yield frame, above
        children = sorted((each for each in frame.children.values() if each in kept), key=lambda each: each.amounts[0])
        work += [(child, frame) for child in children]


def _still(root: _Frame, frames: list[_Frame], amount: Callable[[float], str], notes: list[str]) -> Flame:
    whole, differential = root.amounts[0], len(root.amounts) > 1
    wide = [each for each in frames if each.amounts[0] >= _NARROWEST_BOX * whole]
    kept = [each for each in wide if each.depth < _DEEPEST_BOX][:_MOST_BOXES]
    boxes, edges = [], defaultdict[_Frame, float](float)
    for frame, above in _walk(root, set(kept)):
        start, width = edges[above], frame.amounts[0] / whole
        edges[above], edges[frame] = start + width, start
        text = " → ".join(map(amount, frame.amounts[1:] or frame.amounts))
        change = (frame.amounts[2] - frame.amounts[1]) / max(frame.amounts[1:]) if differential else None
        where = place(frame.name)
        where = where if len(where) <= _LONGEST_PLACE else "…" + where[-_LONGEST_PLACE:]
        boxes.append(
            Box(
                frame.depth,
                start,
                width,
                label(frame.name),
                where,
                text,
                _is_own(frame.name),
                change,
                is_model(frame.name.file),
            )
        )
    if any(each.depth >= _DEEPEST_BOX for each in wide):
        notes = [*notes, f"Frames more than {_DEEPEST_BOX} deep are not drawn."]
    if differential:
        legend = "Callers are above their callees. Width is the more of before and after. Blue shrank, and red grew."
        return Flame("Differential flame graph", boxes, " ".join(notes), legend)
    colours = "Your own code is orange" + ", and a model is green" * any(box.model for box in boxes)
    return Flame("Flame graph", boxes, " ".join(notes), f"Callers are above their callees. {colours}.")


def _data(root: _Frame, frames: list[_Frame], notes: list[str], most_bytes: int) -> object:
    """Lines of text and whole numbers, since quotes take five bytes each inside an attribute."""
    scale = root.amounts[0] / 1e6 or 1.0
    names: dict[_Name, int] = {}
    texts: list[str] = []
    kept, size = set[_Frame](), 0
    for frame in frames:
        if frame.name not in names:
            names[frame.name] = len(names)
            parts = (
                label(frame.name, _LONGEST_LABEL),
                place(frame.name),
                "1" if _is_own(frame.name) else "2" * is_model(frame.name.file),
            )
            texts.append("\t".join(" ".join(part.split()) for part in parts))
            size += len(json.dumps(texts[-1])) + 5 * sum(map(texts[-1].count, "<>&'\""))
        size += 9 + 7 * len(frame.amounts)
        if size > most_bytes:
            notes = [*notes, f"The {len(frames) - len(kept):,} narrowest frames are left out."]
            break
        kept.add(frame)
    numbers = []
    for frame, _ in _walk(root, kept):
        numbers += [frame.depth, names[frame.name], *(max(each > 0, round(each / scale)) for each in frame.amounts)]
    return {
        "notes": " ".join(notes),
        "scale": scale,
        "whole": [round(each / scale) for each in root.amounts],
        "names": "\n".join(texts),
        "frames": [int(each) for each in numbers],
    }


def _is_own(name: _Name) -> bool:
    return name.package == OWN_CODE and name.line > 0
