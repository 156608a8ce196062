"""Who pulls what in: a graph of libraries or build targets, the paths through it, and what a cut would drop."""

import functools
import heapq
import re
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pandas as pd

from perflab.core.errors import PerflabError, suggest
from perflab.core.frames import TEXT

Link = tuple[str, str]
ARROW = " → "
MOST_PATHS = 100
_MOST_NAMED = 20
_MOST_STEPS = 2_000_000
_EVERYTHING = ""


@dataclass(frozen=True)
class Target:
    """`file_bytes` is None if its file was not found."""

    type: str
    file_bytes: int | None


@dataclass(frozen=True)
class Graph:
    """`links` has the type of each link. The `roots` are what is wanted for its own sake."""

    targets: dict[str, Target]
    links: dict[Link, str]
    roots: list[str]

    @functools.cached_property
    def needs(self) -> dict[str, list[str]]:
        return _neighbours(self.targets, self.links)

    def weigh(self, names: Iterable[str]) -> int:
        return sum(self.targets[name].file_bytes or 0 for name in names)

    def reach(self, without: Collection[Link] = ()) -> dict[str, str]:
        """Each target that the roots lead to, nearest first, with the one before it on a shortest path."""
        before, queue = dict.fromkeys(self.roots, _EVERYTHING), deque(self.roots)
        while queue:
            source = queue.popleft()
            for target in self.needs[source]:
                if target not in before and (source, target) not in without:
                    before[target] = source
                    queue.append(target)
        return before

    def find(self, word: str) -> str:
        """A target by its name, which for a library may lack the `lib` and what follows a dot."""
        if word in self.targets:
            return word
        near = [name for name in self.targets if _short(name) == _short(word)]
        if len(near) == 1:
            return near[0]
        hint = (
            f"It could be {' or '.join(near[:5])}." if near else suggest(word, self.targets, "See tables['targets'].")
        )
        raise PerflabError(f"The graph has no target {word!r}. {hint}")

    def find_link(self, text: str) -> Link:
        ends = [end.strip() for end in re.split("->|→", text)]
        if len(ends) != 2 or not all(ends):
            raise PerflabError(f"A link is written 'SOURCE -> TARGET', in quotes, not {text!r}.")
        source, target = map(self.find, ends)
        if (source, target) not in self.links:
            direct = ", ".join(each for each, to in self.links if to == target)
            raise PerflabError(f"{source!r} has no link to {target!r}. These do: {direct[:300] or 'none'}.")
        return source, target


def unneeded(targets: Collection[str], links: Iterable[Link]) -> list[str]:
    """The targets that nothing leads to, and one of each cycle that those don't reach."""
    needs, needed = _neighbours(targets, links), {target for _, target in links}
    roots, seen = [], set()
    for name in sorted(targets, key=lambda name: name in needed):
        if name not in seen:
            roots.append(name)
            work = [name]
            while work:
                if (each := work.pop()) not in seen:
                    seen.add(each)
                    work += needs[each]
    return roots


def graph_tables(graph: Graph) -> dict[str, pd.DataFrame]:
    """`targets` and `links`, for what the roots lead to."""
    before = graph.reach()
    below = _dominated(graph, list(before))
    depths = _depths(before)
    rows = []
    for name, via in before.items():
        target = graph.targets[name]
        rows.append((name, target.type, target.file_bytes, graph.weigh(below[name]), depths[name], via or None))
    targets = pd.DataFrame(rows, columns=["target", "type", "file_bytes", "only_bytes", "depth", "via"])
    ways_in = _neighbours(before, [(b, a) for a, b in graph.links if a in before and a not in below[b]])
    cuts = []
    for (source, name), kind in graph.links.items():
        if source in before:
            gone = below[name] if ways_in[name] == [source] and name not in graph.roots else set()
            named = ", ".join(sorted(gone, key=lambda each: (-graph.weigh([each]), each))[:_MOST_NAMED])
            cuts.append((source, name, kind, len(gone), graph.weigh(gone), named))
    links = pd.DataFrame(cuts, columns=["source", "target", "type", "drops", "drops_bytes", "dropped"])
    links = links.sort_values(["drops_bytes", "drops"], ascending=False, kind="stable", ignore_index=True)
    return {"targets": targets.astype({"file_bytes": "float64", "via": TEXT}), "links": links}


def dropped_table(graph: Graph, cuts: Collection[Link]) -> pd.DataFrame:
    """What drops out when all these links are cut."""
    left = graph.reach(without=cuts)
    rows = [(name, (t := graph.targets[name]).type, t.file_bytes) for name in graph.reach() if name not in left]
    frame = pd.DataFrame(rows, columns=["target", "type", "file_bytes"]).astype({"file_bytes": "float64"})
    return frame.sort_values("file_bytes", ascending=False, kind="stable", ignore_index=True)


def paths_to(graph: Graph, goal: str) -> tuple[list[list[str]], bool]:
    """Up to `MOST_PATHS` paths from the roots, the shortest first, and whether there may be more."""
    before, roots = graph.reach(), set(graph.roots)
    depths = _depths(before)
    needed_by = _neighbours(before, [(target, source) for source, target in graph.links if source in before])
    # A path grows backwards. Its length and the depth of its head tell the shortest that it can become.
    queue: list[tuple[int, int, tuple[str, ...]]] = [(depths[goal], 0, (goal,))] if goal in before else []
    paths: list[list[str]] = []
    for _ in range(MOST_PATHS * 2000):
        if not queue or len(paths) > MOST_PATHS:
            break
        path = heapq.heappop(queue)[2]
        if path[0] in roots:
            paths.append(list(path))
        for source in needed_by[path[0]]:
            if source not in path:
                heapq.heappush(queue, (len(path) + depths[source], depths[source], (source, *path)))
    return paths[:MOST_PATHS], bool(queue) or len(paths) > MOST_PATHS


def _depths(before: dict[str, str]) -> dict[str, int]:
    depths = {_EVERYTHING: -1}
    for name, via in before.items():
        depths[name] = depths[via] + 1
    return depths


def _dominated(graph: Graph, order: list[str]) -> dict[str, set[str]]:
    """For each target, itself and those that can be reached only through it."""
    numbers = {name: number for number, name in enumerate(order)}
    needed_by = _neighbours(order, [(target, source) for source, target in graph.links if source in numbers])
    # Bit n of a mask is set while every known way to the target passes the nth.
    masks = dict.fromkeys(order, -1) | {root: 1 << numbers[root] for root in graph.roots}
    roots, changed = set(graph.roots), True
    while changed:
        changed = False
        for name in order:
            if name not in roots:
                mask = functools.reduce(int.__and__, (masks[each] for each in needed_by[name])) | 1 << numbers[name]
                changed, masks[name] = changed or mask != masks[name], mask
    if sum(mask.bit_count() for mask in masks.values()) > _MOST_STEPS:
        raise PerflabError("The graph has chains of thousands of targets, which is past the limit. Give a part of it.")
    below: dict[str, set[str]] = {name: set() for name in order}
    for name, mask in masks.items():
        while mask:
            below[order[number := mask.bit_length() - 1]].add(name)
            mask ^= 1 << number
    return below


def _neighbours(names: Iterable[str], links: Iterable[Link]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in names}
    for source, target in links:
        found[source].append(target)
    return found


def _short(name: str) -> str:
    return re.split(r"\.(?:so|a|dll|lib|[\d.]*dylib)\b", name.lower().rpartition("/")[2])[0].removeprefix("lib")
