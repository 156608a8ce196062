"""Which module bodies an import ran, for a profile that knows only each function's callers.

One `exec` is the caller of them all, the script included. Left there, a module's time would not count as importing.
"""

from perflab.profiling.record import Site
from perflab.profiling.tally import Sums

Edges = dict[tuple[int, int], Sums]

_LOADERS = ("_call_with_frames_removed", "exec_module")
_ROUNDING = 1.001


def under_their_import(sites: dict[int, Site], functions: dict[int, Sums], edges: Edges) -> Edges:
    """The edges, with each imported body moved from `exec` to importlib's `_load_unlocked`."""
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
