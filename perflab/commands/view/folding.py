"""A graph's nodes folded into groups by module, and the places of each group's members, from grandalf."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple

from grandalf.graphs import Edge, Graph, Vertex
from grandalf.layouts import SugiyamaLayout

from perflab.graph.rows import INPUT, OUTPUT

# A larger group is cut into stretches, which keeps it readable and its layout quick.
_MOST_MEMBERS, _STRETCH, _FEW_LOOSE = 40, 24, 4
WIDTH, GAP = 150, 24
# A rank, and the place of a centre across it.
Point = tuple[int, int]
Link = tuple[int, int]


@dataclass(eq=False)
class Group:
    """Its `members` are rows, by their place, and other groups, in running order. `path` is the same in two graphs."""

    label: str
    path: str
    members: "list[int | Group]" = field(default_factory=list)

    @functools.cached_property
    def rows(self) -> list[int]:
        return [row for each in self.members for row in rows_in(each)]

    def walk(self) -> "Iterator[Group]":
        yield self
        for each in self.members:
            yield from each.walk() if isinstance(each, Group) else ()


class Drawing(NamedTuple):
    """The point of each member, and for each link the points that it passes on its way."""

    points: list[Point]
    routes: dict[Link, list[Point]]


def rows_in(member: int | Group) -> list[int]:
    return member.rows if isinstance(member, Group) else [member]


def fold(modules: Sequence[str], ops: Sequence[str]) -> Group:
    groups = {"": Group("", "")}
    for row, module in enumerate(modules):
        parent = groups[""]
        for path in itertools.accumulate(filter(None, module.split("/")[:32]), "{}/{}".format):
            if path not in groups:
                parent.members.append(groups.setdefault(path, Group(path.rpartition("/")[2], path)))
            parent = groups[path]
        parent.members.append(row)
    _gather_loose(root := groups[""], ops)
    _tidy(root, ops)
    return root


def _gather_loose(root: Group, ops: Sequence[str]) -> None:
    """A long run of nodes in no module, such as a mask's arithmetic, must not push the modules out of sight."""
    if 2 * sum(len(each.rows) for each in root.members if isinstance(each, Group)) < len(ops):
        return
    runs = itertools.groupby(root.members, lambda each: isinstance(each, int) and ops[each] not in (INPUT, OUTPUT))
    root.members = []
    for place, (is_loose, run) in enumerate(runs):
        members = list(run)
        root.members += [Group("no module", f"/{place}:", members)] if is_loose and members[_FEW_LOOSE:] else members


def _tidy(group: Group, ops: Sequence[str]) -> None:
    """A group with one member gives way to it."""
    for place, member in enumerate(group.members):
        while isinstance(member, Group) and len(member.members) == 1:
            if isinstance(inner := member.members[0], Group):
                inner.label = f"{member.label}/{inner.label}"
            member = group.members[place] = inner
        if isinstance(member, Group):
            _tidy(member, ops)
    while len(members := group.members) > _MOST_MEMBERS:
        size = math.ceil(len(members) / math.ceil(len(members) / _STRETCH))
        group.members = []
        for start in range(0, len(members), size):
            part = members[start : start + size]
            ends = [
                each.label.split(" … ")[end] if isinstance(each, Group) else ops[each]
                for end, each in ((0, part[0]), (-1, part[-1]))
            ]
            group.members.append(
                Group(" … ".join(ends), f"{group.path}/{len(members)}:{start}", part) if part[1:] else part[0]
            )


def links_between(members: Sequence[int | Group], sources: Sequence[Sequence[int]]) -> list[Link]:
    place = {row: at for at, each in enumerate(members) for row in rows_in(each)}
    pairs = ((place.get(source, at), at) for row, at in place.items() for source in sources[row])
    return sorted({pair for pair in pairs if pair[0] != pair[1]})


@functools.lru_cache(maxsize=256)
def lay_out(count: int, links: tuple[Link, ...]) -> Drawing:
    """Members with no links stand in a grid."""
    vertices = [Vertex(place) for place in range(count)]
    for each in vertices:
        each.view = SimpleNamespace(w=WIDTH, h=1)
    turn = _turns(count, links)
    downward = {(a, b): (a, b) if turn[a] < turn[b] else (b, a) for a, b in links}
    edges = {pair: Edge(vertices[pair[0]], vertices[pair[1]]) for pair in sorted(set(downward.values()))}
    points, routes, left = [(0, 0)] * count, dict[Link, list[Point]](), 0
    parts = sorted(Graph(vertices, list(edges.values())).C, key=lambda part: min(each.data for each in part.sV))
    for part in (each for each in parts if len(each.sV) > 1):
        layout = SugiyamaLayout(part)
        layout.xspace, layout.dw = GAP, 0
        layout.init_all(roots=[each for each in part.sV if not each.e_in()], inverted_edges=[], optimize=True)
        layout.draw()
        placed = [(each, rank, each.view.xy[0]) for rank, layer in enumerate(layout.layers) for each in layer]
        shift = left + WIDTH / 2 - min(x for _, _, x in placed)
        at = {each: (rank, round(x + shift)) for each, rank, x in placed}
        left = max(x for _, x in at.values()) + WIDTH // 2 + GAP
        for each in part.sV:
            points[each.data] = at[each]
        for pair, edge in edges.items():
            routes |= (
                {pair: sorted(at[each] for each in layout.ctrls[edge].values())[1:-1]} if edge in layout.ctrls else {}
            )
    alone = [each.data for part in parts if len(part.sV) == 1 for each in part.sV]
    columns = math.ceil(math.sqrt(len(alone) / 3)) or 1
    for number, place in enumerate(alone):
        points[place] = number // columns, left + WIDTH // 2 + number % columns * (WIDTH + GAP)
    return Drawing(points, {pair: routes.get(downward[pair], []) for pair in links})


def _turns(count: int, links: Sequence[Link]) -> dict[int, int]:
    """Each member after those that it reads. Modules may feed each other, and then the earlier goes first."""
    waiting, turns = {place: {a for a, b in links if b == place} for place in range(count)}, dict[int, int]()
    while waiting:
        place = min(waiting, key=lambda place: (not waiting[place] <= turns.keys(), place))
        turns[place] = len(turns)
        del waiting[place]
    return turns
