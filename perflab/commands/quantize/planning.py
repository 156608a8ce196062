"""Which layers to quantise for each amount of error, from what each costs and saves. Nothing here runs a model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from perflab.accuracy.scores import WORST, Scores

Choice = frozenset[int]
_MOST_PRICES = 100
# Capacities are whole numbers, and all of them together fit into 32 bits.
_RESOLUTION = 10**8
# So many scales of the tail above the worst sample: as many samples again stay below that seven times in eight.
_TAIL_SCALES = 2.0


@dataclass(frozen=True)
class Costs:
    """By layer, the seconds that quantising it saves, of the `float_s` that a call takes.

    Each of the `borders` is two layers, and the seconds that it costs to have just one of them quantised.
    """

    float_s: float
    saved_s: Mapping[int, float]
    borders: Sequence[tuple[int, int, float]] = ()

    def seconds(self, choice: Choice) -> float:
        crossings = sum(cost for a, b, cost in self.borders if (a in choice) != (b in choice))
        return self.float_s - sum(self.saved_s[each] for each in choice) + crossings

    def best(self, charges: Mapping[int, float]) -> Choice:
        """The choice with least time and charges together. With costs on borders, that is a minimum cut."""
        gains = {layer: saved - charges.get(layer, 0.0) for layer, saved in self.saved_s.items()}
        if not self.borders:
            return frozenset(layer for layer, gain in gains.items() if gain > 0)
        source, sink, most = max(gains) + 1, max(gains) + 2, self.float_s + sum(each[2] for each in self.borders)
        edges = [(source, layer, gain) if gain > 0 else (layer, sink, -gain) for layer, gain in gains.items()]
        edges += [*self.borders, *((b, a, cost) for a, b, cost in self.borders)]
        starts, ends, costs = zip(*edges, strict=True)
        capacities = np.ceil(np.minimum(costs, most) / most * _RESOLUTION).astype(np.int32)
        network = sparse.csr_matrix((capacities, (starts, ends)), (sink + 1, sink + 1))
        left = (network - csgraph.maximum_flow(network, source, sink).flow) > 0
        return frozenset(csgraph.breadth_first_order(left, source, return_predecessors=False)[1:].tolist())


def front(costs: Costs, errors: Mapping[int, float]) -> list[Choice]:
    """From the most careful choice to the fastest: each is quicker than the last, and has more error.

    `errors` are those of each layer alone, and must add up.
    """
    pool = {*_by_price(costs, errors), *_by_price(Costs(costs.float_s, costs.saved_s), errors), costs.best({})}
    # Minimum cuts come in jumps. Stretches of layers fill the gaps, and have few borders.
    layers = sorted(errors)
    cuts = np.unique(np.linspace(1, len(layers), _MOST_PRICES).astype(int)).tolist()
    pool |= {frozenset(part) for cut in cuts for part in (layers[:cut], layers[-cut:])}
    pool |= {choice - {layer} for choice in list(pool) for layer in sorted(choice, key=errors.__getitem__)[-1:]}
    found, quickest = [], costs.float_s
    for _, seconds, choice in sorted(
        (sum(errors[n] for n in each), costs.seconds(each), sorted(each)) for each in pool
    ):
        if seconds < quickest:
            found.append(frozenset(choice))
            quickest = seconds
    return found


def _by_price(costs: Costs, errors: Mapping[int, float]) -> Iterator[Choice]:
    """At each price of error, in seconds, at which some layer stops being worth it."""
    worth = [
        saved / errors[layer] for layer, saved in costs.saved_s.items() if saved > 0 and 0 < errors[layer] < math.inf
    ]
    for price in np.unique(np.quantile(worth or [1.0], np.linspace(0, 1, _MOST_PRICES), method="nearest")) * 0.999:
        yield costs.best({layer: price * error for layer, error in errors.items()})


def additive(alone: Mapping[int, float], together: float) -> dict[int, float]:
    """An error that is a length adds up in its squares. The sum that comes nearer to the whole tells which this is."""
    finite = np.array([each for each in alone.values() if math.isfinite(each)])
    if not (finite.any() and 0 < together < math.inf):
        return dict(alone)
    power = min((1, 2), key=lambda power: abs(math.log(np.linalg.norm(finite, power) / together)))
    return {layer: error**power for layer, error in alone.items()}


def likely_worst(scores: Scores) -> float:
    """What the figure is unlikely to pass on as many other samples. The search holds this to the limit."""
    errors = np.sort(list(scores.by_sample.values()))
    if len(errors) < 2 or not math.isfinite(errors[-1]):
        return scores.figure
    if scores.aggregate != WORST:
        return scores.figure + float(errors.std(ddof=1)) * math.sqrt(2 / len(errors))
    tail = errors[-1 - max(1, min(len(errors) // 4, 10)) :]
    return scores.figure + _TAIL_SCALES * float((tail[1:] - tail[0]).mean())
