"""Adding up trees of calls, in bounded memory.

A recorder hands over its tree whenever that has grown large, and starts a new one. The sums for each function and
each pair of caller and callee stay exact. Only the tree of stacks is cut back, by its lightest branches.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from perflab.core.paths import whole_text
from perflab.profiling.hiding import users_part
from perflab.profiling.places import Place, Places
from perflab.profiling.record import Node, Site, Spot, ThreadRecord

MOST_NODES = 40_000
MOST_THREADS = 100
SMALL_BRANCHES = Place("<small branches>", "", 0, "<small branches>")
OTHER_THREADS = "other threads"


@dataclass(slots=True)
class Sums:
    """`total` and `outer_count` leave out what a recursion would count twice."""

    own: float = 0.0
    total: float = 0.0
    waiting: float = 0.0
    count: int = 0
    outer_count: int = 0


@dataclass(eq=False, slots=True)
class Branch:
    """As a `Node`, for the place with this number."""

    place: int
    own: float = 0.0
    total: float = 0.0
    waiting: float = 0.0
    late: float = 0.0
    count: int = 0
    children: dict[int, "Branch"] = field(default_factory=dict)

    def below(self) -> Iterator["Branch"]:
        work = list(self.children.values())
        while work:
            branch = work.pop()
            yield branch
            work.extend(branch.children.values())


class Tally:
    """A place's number is its position in `places`. `edges` is keyed by the numbers of caller and callee.

    `spots` has the seconds of the user's own lines, by function.
    """

    def __init__(self) -> None:
        self.places: dict[Place, int] = {}
        self.functions: dict[int, Sums] = {}
        self.edges: dict[tuple[int, int], Sums] = {}
        self.spots: dict[tuple[Site, Spot], float] = defaultdict(float)
        self.trees: dict[str, Branch] = {}
        self.pruned = False
        self._numbers: dict[Site, int] = {}
        self._namer = Places()
        self._names: Counter[str] = Counter()
        self._size = 0

    def number(self, site: Site) -> int:
        if site not in self._numbers:
            self._numbers[site] = self.places.setdefault(self._namer.of(site), len(self.places))
        return self._numbers[site]

    def add_users_part(self, thread: ThreadRecord) -> None:
        root = users_part(thread)
        if root is not None:
            self.add(thread, root)

    def add(self, thread: ThreadRecord, root: Node) -> None:
        if not root.children:
            return
        tree = self._tree_of(thread)
        # Loops and lists, since a recursion thousands deep must not need one here.
        work = [(node, tree, -1, 0) for node in root.children.values()]
        visits: list[tuple[Node, Branch, int, tuple[int, int], bool, bool]] = []
        path: list[tuple[int, int]] = []
        open_places: dict[int, int] = {}
        open_edges: dict[tuple[int, int], int] = {}
        while work:
            node, above, parent, depth = work.pop()
            while len(path) > depth:
                left = path.pop()
                open_edges[left] -= 1
                open_places[left[1]] -= 1
            place = self.number(node.site)
            edge = (above.place, place)
            path.append(edge)
            open_places[place] = open_places.get(place, 0) + 1
            open_edges[edge] = open_edges.get(edge, 0) + 1
            branch = above.children.get(place)
            if branch is None:
                branch = above.children[place] = Branch(place)
                self._size += 1
            work += [(child, branch, len(visits), depth + 1) for child in node.children.values()]
            visits.append((node, branch, parent, edge, open_places[place] == 1, open_edges[edge] == 1))
        below = [0.0] * (len(visits) + 1)
        for index in reversed(range(len(visits))):
            node, branch, parent, edge, outer_place, outer_edge = visits[index]
            total = node.own + below[index]
            below[parent] += total
            branch.own += node.own
            branch.total += total
            branch.waiting += node.waiting
            branch.late += node.late
            branch.count += node.count
            _add(self.functions.setdefault(branch.place, Sums()), node, total, outer_place)
            for spot, seconds in node.spots.items():
                self.spots[node.site, spot] += seconds
            if parent >= 0:
                _add(self.edges.setdefault(edge, Sums()), node, total, outer_edge)
        tree.total += below[-1]
        if self._size > 2 * MOST_NODES:
            self._prune()

    def _tree_of(self, thread: ThreadRecord) -> Branch:
        if not thread.label and len(self.trees) >= MOST_THREADS and not thread.owner:
            thread.label = OTHER_THREADS
        elif not thread.label:
            name = whole_text(thread.name)
            self._names[name] += 1
            thread.label = name + (f" ({self._names[name]})" if self._names[name] > 1 else "")
            if thread.owner:
                self.trees = {thread.label: Branch(-1), **self.trees}
        return self.trees.setdefault(thread.label, Branch(-1))

    def _prune(self) -> None:
        totals = sorted((branch.total for tree in self.trees.values() for branch in tree.below()), reverse=True)
        least = totals[MOST_NODES // 2]
        small = self.places.setdefault(SMALL_BRANCHES, len(self.places))
        self.pruned, self._size = True, 0
        work = list(self.trees.values())
        while work:
            branch = work.pop()
            light = [each for each in branch.children.values() if each.total <= least or each.place == small]
            if light:
                rest = Branch(small)
                for each in light:
                    del branch.children[each.place]
                    rest.own = rest.total = rest.total + each.total
                    rest.waiting += each.waiting + sum(lower.waiting for lower in each.below())
                    rest.late += each.late + sum(lower.late for lower in each.below())
                branch.children[small] = rest
            self._size += len(branch.children)
            work.extend(branch.children.values())


def _add(sums: Sums, node: Node, total: float, outermost: bool) -> None:
    sums.own += node.own
    sums.waiting += node.waiting
    sums.count += node.count
    if outermost:
        sums.total += total
        sums.outer_count += node.count
