"""Outputs that would match whatever was done to the model."""

from collections.abc import Callable, Sequence

import numpy as np

from perflab.accuracy.comparator import Comparator, Outputs
from perflab.accuracy.metrics.max_error import Expected
from perflab.accuracy.padding import Padding
from perflab.accuracy.rounding import is_floating
from perflab.core.errors import PerflabError


def all_finite(outputs: Outputs, padding: Padding | None = None) -> bool:
    """Minus infinity beside finite values is a mask's, and is let pass."""
    return all(map(_is_finite, Comparator(outputs, padding=padding).expected.values()))


def unchanging(first: Comparator, names: Sequence[str], others: Sequence[Outputs]) -> list[str]:
    """Those of the named outputs that are the same in all the others. A new shape alone shows no new value."""
    plain = Comparator(first.outputs)

    def changes(name: str, outputs: Outputs) -> bool:
        own = Comparator({name: outputs.get(name)}).expected[name]
        if plain.expected[name].tensor.unlike(own.tensor):
            return not _is_flat(own)
        return plain.compare_one(name, outputs[name]).differs

    return [name for name in names if not any(changes(name, each) for each in others)]


def gaps_in(comparators: Sequence[Comparator], constant: Sequence[str]) -> list[str]:
    """Clauses on why a match with these would prove little."""
    first = comparators[0]
    gaps = [f"{name!r} is random" for name in first.outputs if name not in first.expected]
    telling = [name for name in first.expected if first.outputs[name] is not None]
    empty, flat = [], []
    for name in telling:
        every = [each.expected[name] for each in comparators if name in each.expected]
        if not any(each.tensor.array.size for each in every):
            empty.append(name)
        elif not any(map(_is_finite, every)):
            gaps.append(f"the output {name!r} holds NaN or infinity")
        elif name in constant and is_floating(array := every[0].tensor.array) and array.size > 1 and _is_flat(every[0]):
            flat.append(name)
    gaps += [f"the output {name!r} is empty" for name in empty]
    if not gaps and telling and set(telling) <= set(constant):
        return ["the outputs ignore the input, staying the same for another one"]
    return gaps + [f"the output {name!r} is one constant value" for name in flat]


def _is_finite(expected: Expected) -> bool:
    if expected.tensor.holds_labels:
        return True
    values = expected.tensor.array if expected.ignored is None else expected.tensor.array[~expected.ignored]
    finite = np.isfinite(values)
    return bool(finite.all() or (finite.any() and (values[~finite] == -np.inf).all()))


def _is_flat(expected: Expected) -> bool:
    array = expected.tensor.array
    return bool(not array.size or (array == array.flat[0]).all())


def branch_gaps(untaken_branches: Callable[[], list[str]]) -> list[str]:
    try:
        untaken = untaken_branches()
    except PerflabError as error:
        return [f"it is unknown which branches ran ({str(error).rstrip('.')})"]
    return [f"{first} was never taken" + f", nor {len(untaken) - 1} more" * (len(untaken) > 1) for first in untaken[:1]]
