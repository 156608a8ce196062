"""A likely tree of stacks, for a profile that knows only each function's callers."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator

from perflab.profiling.record import Node, Site
from perflab.profiling.tally import Sums

_MOST_REPEATS = 20_000
_LEAST_SHARE = 1e-4
Edges = dict[tuple[int, int], Sums]

_LOADERS = ("_call_with_frames_removed", "exec_module")
_ROUNDING = 1.001


def unfold(sites: dict[int, Site], functions: dict[int, Sums], edges: dict[tuple[int, int], Sums]) -> Node:
    """It takes a function to behave alike for all its callers. Each function's self time adds up exactly."""
    callees = defaultdict(list)
    unexplained = {number: sums.total for number, sums in functions.items()}
    for (caller, callee), sums in edges.items():
        if caller != callee:
            callees[caller].append((callee, sums.total))
            unexplained[callee] -= sums.total
    least = _LEAST_SHARE * sum(sums.own for sums in functions.values())
    root, order = Node(Site("")), itertools.count()
    flows: dict[int, list[tuple[Node, float]]] = defaultdict(list)
    above: dict[Node, Node] = {}
    called = {callee for caller, callee in edges if caller != callee}
    work = [
        (-flow, next(order), number, root)
        for number, flow in unexplained.items()
        if number not in called or flow > max(least, functions[number].total / 100)
    ]
    heapq.heapify(work)
    # A cycle that nothing calls has no root, and is entered at its largest function.
    spare = iter(sorted(functions, key=lambda number: -functions[number].total))
    while work or (work := [(-functions[n].total, 0, n, root) for n in itertools.islice(_absent(spare, flows), 1)]):
        negative, _, number, parent = heapq.heappop(work)
        repeat = number in flows
        if repeat and (-negative <= least or len(above) > _MOST_REPEATS or _is_open(sites[number], parent, above)):
            continue
        node = parent.child(sites[number])
        above[node] = parent
        flows[number].append((node, -negative))
        share = min(1.0, -negative / functions[number].total) if functions[number].total else 1.0
        for callee, total in callees[number]:
            heapq.heappush(work, (-min(total * share, -negative), next(order), callee, node))
    for number, nodes in flows.items():
        whole, calls = sum(flow for _, flow in nodes), functions[number].count
        for node, flow in reversed(nodes):
            share = flow / whole if whole > 0 else 1 / len(nodes)
            node.own = functions[number].own * share
            node.count = calls if node is nodes[0][0] else int(functions[number].count * share)
            calls -= node.count
    return root


def _absent(numbers: Iterator[int], flows: dict[int, list[tuple[Node, float]]]) -> Iterator[int]:
    return (number for number in numbers if number not in flows)


def _is_open(site: Site, node: Node | None, above: dict[Node, Node]) -> bool:
    while node is not None and node.site != site:
        node = above.get(node)
    return node is not None


def under_their_import(sites: dict[int, Site], functions: dict[int, Sums], edges: Edges) -> Edges:
    """The edges, with each imported body moved from `exec` to importlib's `_load_unlocked`.

    One `exec` calls all module bodies, the script's too. Left there, a module's time would not count as importing.
    """
    runner = next((n for n, site in sites.items() if site == Site.built_in("exec", "builtins", "exec")), None)
    loader = next((n for n, s in sites.items() if s.name == "_load_unlocked" and "importlib" in s.file), None)
    if runner is None or loader is None:
        return edges
    callers = {caller: sums for (caller, callee), sums in edges.items() if callee == runner}
    # The time that `exec` ran code for anything but an import. A call from outside the profile has no edge.
    left = sum(sums.total - sums.own for caller, sums in callers.items() if sites[caller].name not in _LOADERS)
    if functions[runner].count > sum(sums.count for sums in callers.values()):
        left += functions[runner].total
    bodies = [callee for caller, callee in edges if caller == runner and sites[callee].name == "<module>"]
    moved = dict(edges)
    # The largest bodies that fit in that time are the ones that it went to.
    for body in sorted(bodies, key=lambda body: -edges[runner, body].total):
        if edges[runner, body].total <= left * _ROUNDING:
            left -= edges[runner, body].total
        else:
            moved[loader, body] = moved.pop((runner, body))
    return moved
