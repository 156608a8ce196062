"""An example's free axes as named sizes, the conditions on them, and the example at other sizes."""

import itertools
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from perflab.conversion.dynamic import resized
from perflab.conversion.protocol import Arrays, Guard
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.formulas import Formula, read_formula, solve
from perflab.workloads.inputs.roles import is_mask, length_inputs, true_means_padding

Sizes = dict[str, int]


class FreeAxes:
    """Axes with the same name and the same size in the example are one size, so they stay equal."""

    def __init__(self, arrays: Arrays, dynamic: Mapping[str, Mapping[int, str]]) -> None:
        self.arrays = arrays
        self.sizes: Sizes = {}
        self._names: dict[tuple[str, int], str] = {}
        self.specs: list[InputSpec] = []
        known: dict[tuple[str, int], str] = {}
        for name, array in arrays.items():
            labels = dynamic.get(name, {})
            for axis, label in labels.items():
                size, word = array.shape[axis], re.sub(r"\W|^(?=\d)", "_", label) + "_" * keyword.iskeyword(label)
                unique = re.sub(r"\W", "_", f"{word}_of_{name}_{axis}") if word in self.sizes else word
                self._names[name, axis] = known.setdefault((label, size), unique)
                self.sizes[self._names[name, axis]] = size
            dims = tuple(labels.get(axis, size) for axis, size in enumerate(array.shape))
            self.specs.append(InputSpec(name, array.dtype.name, dims))

    def only_of_masks(self, name: str) -> bool:
        masks = {spec.name for spec in self.specs if is_mask(spec)}
        return all(owner in masks for (owner, _), each in self._names.items() if each == name)

    def condition(self, guard: Guard) -> str:
        """The guard in the user's names. Axes that aren't free become their sizes."""
        words = {
            symbol: self._names.get((name, axis)) or str(self.arrays[name].shape[axis])
            for symbol, (name, axis) in guard.axes.items()
        }
        return re.sub(r"[A-Za-z_]\w*", lambda word: words.get(word[0], word[0]), guard.condition)

    def seeming_relations(self) -> list[list[Formula]]:
        """Sets of relations that hold in the example, perhaps by chance, the likeliest set first."""
        names = sorted((name for name, size in self.sizes.items() if size), key=self.sizes.__getitem__)
        size, pairs = self.sizes, list(itertools.combinations(names, 2))
        equal = [f"{b} == {a}" for a, b in pairs if size[a] == size[b]]
        sums = [f"{c} == {a} + {b}" for a, b, c in itertools.combinations(names, 3) if size[a] + size[b] == size[c]]
        unequal = [(a, b) for a, b in pairs if size[a] < size[b]]
        multiples = [f"{b} == {size[b] // size[a]} * {a}" for a, b in unequal if size[b] % size[a] == 0]
        offsets = [f"{b} == {a} + {size[b] - size[a]}" for a, b in unequal]
        sets = [equal + sums, sums, equal, [], *([*equal, each] for each in (*multiples, *offsets))]
        return [[formula for text in each if (formula := read_formula(text))] for each in sets]

    def moved(self, sizes: Sizes, name: str, size: int, conditions: Sequence[Formula]) -> Sizes:
        """`sizes` with one changed, and others too as far as that keeps the equations among the conditions."""
        sizes, changed = sizes | {name: size}, [name]
        equations = [each for each in conditions if is_relation(each)]
        for _ in range(2 * len(sizes)):
            broken = (each for each in equations if not each.value(sizes))
            solved = (pair for each in broken for pair in self._solutions(each, sizes, changed))
            if (pair := next(solved, None)) is None:
                break
            sizes[pair[0]] = pair[1]
            changed.append(pair[0])
        return sizes

    def shapes_at(self, sizes: Sizes) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(sizes.get(self._names.get((name, axis), ""), size) for axis, size in enumerate(array.shape))
            for name, array in self.arrays.items()
        }

    def arrays_at(self, sizes: Sizes) -> dict[str, Any]:
        """The example's own values, cut or repeated. Lengths and masks are kept valid."""
        arrays = {name: resized(self.arrays[name], shape) for name, shape in self.shapes_at(sizes).items()}
        before = length_inputs(self.specs, self.arrays)
        for name, steps in length_inputs(self.specs, arrays).items():
            lengths = arrays[name]
            if lengths.size and self.arrays[name].max(initial=0) <= before[name]:
                full = (lengths == before[name]) | (lengths > steps)
                arrays[name] = np.where(full, steps, lengths).astype(lengths.dtype)
        for spec in filter(is_mask, self.specs):
            mask, counts = arrays[spec.name], not true_means_padding(spec)
            if mask.ndim == 2 and mask.dtype.kind in "biu" and mask.shape[1] < self.arrays[spec.name].shape[1]:
                # Attention over nothing but padding is undefined.
                mask[(mask.astype(bool) != counts).all(axis=1)] = counts
        return arrays

    def varied(self, arrays: Arrays, rng: np.random.Generator) -> dict[str, Any]:
        """With the floats scaled down a little, each by its own factor: in copies and ones, two branches may agree."""
        free = {name for name, _ in self._names}
        names = [spec.name for spec in self.specs if "float" in spec.dtype and spec.name in free and not is_mask(spec)]
        factors = {name: rng.uniform(0.5, 1, arrays[name].shape).astype(arrays[name].dtype) for name in names}
        return {name: array * factors[name] if name in factors else array for name, array in arrays.items()}

    def _solutions(self, equation: Formula, sizes: Sizes, changed: list[str]) -> Iterable[tuple[str, int]]:
        """Each size that could mend the equation. The largest comes first, since it is most often the total."""
        left, _, right = equation.text.partition(" == ")
        difference = read_formula(f"({left}) - ({right})")
        for name in sorted(equation.names, key=lambda name: (-self.sizes[name], name in changed)):
            if difference and name != changed[0]:
                size = solve(lambda size: difference.value(sizes | {name: size}), 0)  # noqa: B023
                if size:
                    yield name, size


def is_relation(condition: Formula) -> bool:
    """Whether it is one equation between several sizes."""
    return len(condition.names) > 1 and condition.text.count(" == ") == 1
