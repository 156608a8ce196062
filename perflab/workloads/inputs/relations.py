"""How the sizes of a model's inputs depend on each other, and sizes that keep those relations."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from perflab.core.errors import PerflabError
from perflab.engines.past_spec import PastSpec
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.formulas import Formula, read_formula, solve
from perflab.workloads.inputs.roles import Axis, batch_axis, find_decoder, sequences_of_lengths

# An axis of an input, or a dimension's name.
Variable = Axis | str
Sizes = dict[Variable, int]
_SMALLER_SIZES_TRIED = 256


@dataclass(frozen=True)
class Relation:
    """The size of `result` is `compute` of the sizes of `operands`, or the size of the only one if that is None."""

    result: Variable
    operands: tuple[Variable, ...]
    compute: Callable[..., int | None] | None = None
    text: str = ""

    def value(self, sizes: Mapping[Variable, int]) -> int | None:
        return self.compute(*(sizes[each] for each in self.operands)) if self.compute else sizes[self.operands[0]]

    def holds(self, sizes: Mapping[Variable, int]) -> bool:
        return all(each in sizes for each in (self.result, *self.operands)) and self.value(sizes) == sizes[self.result]

    def solve_for(self, unknown: Variable, sizes: Mapping[Variable, int]) -> int | None:
        if unknown == self.result:
            return self.value(sizes)
        if self.compute is None:
            return sizes[self.result]
        known = {each: sizes.get(each, 0) for each in self.operands}
        return solve(lambda size: self.value(known | {unknown: size}), sizes[self.result])


def formulas_in(specs: Iterable[InputSpec]) -> dict[str, Formula]:
    """The dimensions whose names are arithmetic on other names."""
    names = list(dict.fromkeys(dim for spec in specs for dim in spec.shape or () if isinstance(dim, str)))
    formulas = {name: read_formula(name) for name in names if not name.isidentifier()}
    return {
        name: formula
        for name, formula in formulas.items()
        # "batch-size" and "encoder/length" are names, unless their parts are dimensions too.
        if formula and formula.names and (set(formula.names) <= set(names) or not re.fullmatch(r"[\w/-]+", name))
    }


class Layout:
    """The axes of some inputs. Of two `relations` that could decide a size, the earlier does."""

    def __init__(self, specs: Sequence[InputSpec]) -> None:
        self.specs = {spec.name: spec for spec in specs}
        self.dims = {Axis(spec.name, place): dim for spec in specs for place, dim in enumerate(spec.shape or ())}
        self.decoder = find_decoder(specs)
        self.formulas = formulas_in(specs)
        self.totals = [mask for mask in self.decoder.masks if self._covers_past(mask)]
        self.relations = [*self._declared(), *self._usual()]

    def fixed(self) -> Sizes:
        """The sizes that the model declares, and those that its graph shows."""
        pasts = [spec for spec in self.specs.values() if isinstance(spec, PastSpec)]
        shown = {Axis(spec.name, place): size for spec in pasts for place, size in enumerate(spec.sizes) if size}
        return dict([*shown.items(), *((axis, dim) for axis, dim in self.dims.items() if isinstance(dim, int))])

    def is_derived(self, axis: Axis) -> bool:
        return axis in self.totals or self.dims[axis] in self.formulas

    def is_past(self, variable: Variable) -> bool:
        pasts = [axis for axis in self.decoder.pasts if not self._is_buffer(axis)]
        if variable in (*pasts, *(self.dims[axis] for axis in pasts)):
            return True
        heads = [self.dims[axis] for axis in (*self.decoder.heads, *self.decoder.batches, *self.decoder.memories)]
        return isinstance(variable, str) and "past" in variable.lower() and variable not in (*self.formulas, *heads)

    def sizes_at(self, shapes: Mapping[str, Sequence[int]]) -> Sizes:
        return {axis: shapes[axis.input][axis.place] for axis in self.dims if axis.input in shapes}

    def shapes_at(self, sizes: Sizes) -> dict[str, tuple[int, ...]]:
        ranks = {name: len(spec.shape or ()) for name, spec in self.specs.items()}
        return {name: tuple(sizes[Axis(name, place)] for place in range(rank)) for name, rank in ranks.items()}

    def keep_what_holds(self, shapes: Mapping[str, Sequence[int]]) -> Sizes:
        """Drop the relations that these shapes disprove, and return every size that they imply."""
        sizes = self._spread(self.sizes_at(shapes))[0]
        self.relations = [relation for relation in self.relations if relation.holds(sizes)]
        return sizes

    def complete(self, known: Sizes, prefer: Callable[[Variable, Axis], int]) -> tuple[Sizes, Sizes]:
        """A size for every axis, and those that were chosen because nothing decided them.

        `prefer` gives the size to try first for a variable, which is used at the axis.
        """
        sizes, impossible = self._spread(known)
        chosen: Sizes = {}
        for variable, axis in self._free_variables():
            if impossible:
                break
            if variable in sizes or axis in sizes:
                continue
            first = prefer(variable, axis)
            others = [*range(min(first - 1, _SMALLER_SIZES_TRIED), 0, -1), *(max(first, 1) << n for n in range(12))]
            for size in (first, *others):
                trial, failed = self._spread(sizes | {variable: size})
                emptied = [each for each in trial.keys() - sizes.keys() - {variable} if not trial[each]]
                if not failed and (size == 0 or all(map(self.is_past, emptied))):
                    break
            else:
                size, (trial, impossible) = first, self._spread(sizes | {variable: first})
            sizes, chosen[variable] = trial, size
        if impossible and not sizes.keys() >= self.dims.keys():
            given = [each for each in (impossible.result, *impossible.operands) if each in sizes]
            shown = " and ".join(f"{self.show(each)} = {sizes[each]}" for each in given)
            raise PerflabError(f"No size fits {impossible.text}, given {shown}. Set other sizes with --shape.")
        return sizes, chosen

    def show(self, variable: Variable) -> str:
        if isinstance(variable, str):
            return variable
        dim = self.dims[variable]
        return dim if isinstance(dim, str) and not self.is_derived(variable) else f"{variable.input}[{variable.place}]"

    def _spread(self, known: Sizes) -> tuple[Sizes, Relation | None]:
        """The sizes that follow from those known, and a relation that no size can satisfy."""
        sizes, impossible, waiting = dict(known), None, list(self.relations)
        while True:
            for relation in waiting:
                unknown = {each for each in (relation.result, *relation.operands) if each not in sizes}
                if len(unknown) <= 1:
                    break
            else:
                return sizes, impossible
            waiting.remove(relation)
            for variable in unknown:
                size = relation.solve_for(variable, sizes)
                if size is not None and size >= 0:
                    sizes[variable] = size
                else:
                    impossible = impossible or relation

    def _free_variables(self) -> list[tuple[Variable, Axis]]:
        """In the order in which they are chosen: a past first, and last what can follow from the others."""
        plain = [(dim if isinstance(dim, str) else axis, axis) for axis, dim in self.dims.items()]
        found = [(variable, axis) for variable, axis in plain if not self.is_derived(axis)]
        for axis, dim in self.dims.items():
            if isinstance(dim, str) and dim in self.formulas and axis not in self.totals:
                found += [(name, axis) for name in self.formulas[dim].names]
        found.sort(key=lambda pair: (not self.is_past(pair[0]), len(self.specs[pair[1].input].shape or ()) == 1))
        return [*found, *((axis, axis) for axis in self.dims)]

    def _declared(self) -> Iterable[Relation]:
        tokens = [self.dims[axis] for axis in self.decoder.tokens]
        for axis, dim in self.dims.items():
            if isinstance(dim, str) and not (axis in self.totals and dim in tokens):
                yield Relation(axis, (dim,))
        for name, formula in self.formulas.items():
            if name not in (self.dims[axis] for axis in self.totals):
                yield Relation(name, formula.names, functools.partial(_compute, formula), repr(name))

    def _usual(self) -> Iterable[Relation]:
        """What holds in most models, though exporters often leave it unsaid."""
        decoder = self.decoder
        for group in (decoder.pasts, decoder.tokens, decoder.memories, decoder.batches):
            # A fixed size among them says nothing of the others: it may be broadcast.
            free = [axis for axis in group if not isinstance(self.dims[axis], int)]
            yield from (Relation(axis, (free[0],)) for axis in free[1:])
        for mask in self.totals:
            parts = (*decoder.pasts[:1], decoder.tokens[0])
            text = f"{mask.input!r}, which must be as long as the past and the new tokens together"
            yield Relation(mask, parts, lambda *sizes: sum(sizes), text)
        for lengths, sequence in sequences_of_lengths(list(self.specs.values())):
            if len(lengths.shape or ()) == 1 and len(sequence.shape or ()) > 1:
                ours, theirs = Axis(lengths.name, 0), Axis(sequence.name, batch_axis(sequence))
                if not isinstance(self.dims[ours], int) and self.dims[ours] not in set(sequence.shape or ()) - {None}:
                    yield Relation(ours, (theirs,))

    def _covers_past(self, mask: Axis) -> bool:
        """Whether the mask is as long as the past and the new tokens, whatever its dimension is called."""
        dim, decoder = self.dims[mask], self.decoder
        if not decoder.tokens or any(map(self._is_buffer, decoder.pasts)):
            return False
        if isinstance(dim, str) and dim in self.formulas:
            # optimum writes "past_sequence_length + 1" for any number of new tokens.
            return bool(re.fullmatch(r"\w*past\w* *\+ *1", dim))
        if isinstance(dim, str) and dim == self.dims[decoder.tokens[0]]:
            return "attention" in mask.input.lower()
        return dim != 1

    def _is_buffer(self, past: Axis) -> bool:
        """A past that is declared as long as the mask has room for the new tokens, and is written in place."""
        dim = self.dims[past]
        masks, tokens = ([self.dims[axis] for axis in axes] for axes in (self.decoder.masks, self.decoder.tokens))
        return dim is not None and dim in masks and dim not in tokens


def _compute(formula: Formula, *sizes: int) -> int | None:
    return formula.value(dict(zip(formula.names, sizes, strict=True)))
