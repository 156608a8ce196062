"""From samples as they come to the arrays that one model takes."""

import abc
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError
from perflab.engines.example import (
    Arguments,
    Example,
    call_form,
    example_of,
    positional_names,
    signature_of,
)
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.feed import as_arrays, make_feed
from perflab.workloads.samples.mix import Samples
from perflab.workloads.samples.sources import Given, check_size
from perflab.workloads.samples.tables import Rows, feeds_of

_NO_BATCH = "The samples have no batch dimension, so each was made a batch of one."


class Fitter(abc.ABC):
    """`notes` say what was changed or left out."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}

    def read(self, given: Iterable[Given]) -> Samples:
        samples = Samples()
        for each in given:
            try:
                for values in self._fit(each):
                    samples.add(values, "" if isinstance(each.value, Rows) else each.file)
                    check_size(len(samples), samples.size)
            except PerflabError as error:
                place = repr(each.file) if each.file else f"samples[{len(samples)}]"
                raise PerflabError(f"In {place}: {error}") from None
        if not len(samples):
            raise PerflabError("There are no samples: the list or table is empty, or the generator is used up.")
        samples.notes = list(self.notes)
        return samples

    def inputs(self, values: dict[str, Any]) -> object:
        """A sample as `--inputs` takes it."""
        return values

    @abc.abstractmethod
    def _fit(self, given: Given) -> Iterator[dict[str, Any]]: ...

    def _without_labels(self, value: Any, count: int) -> Any:
        """A loader gives the inputs first, and then the targets."""
        if not isinstance(value, list | tuple) or not value or not _is_tensor_or_dict(value[0]):
            return value
        count = 1 if isinstance(value[0], Mapping) else count
        if len(value) > count:
            self.notes["The samples hold more than the model takes. What follows its inputs was left out."] = None
        return value[0] if isinstance(value[0], Mapping) else tuple(value[:count])

    def _only(self, value: Mapping[Any, Any], names: Iterable[str]) -> dict[str, Any]:
        taken = {name: value[name] for name in names if name in value}
        if taken and (others := [repr(name) for name in value if name not in taken]):
            self.notes[f"The model doesn't take {', '.join(others[:8])}, so that was left out of the samples."] = None
        # With no name in common, the error is to suggest one.
        return taken or dict(value)


class FileFitter(Fitter):
    """For a model that says what it takes."""

    def __init__(self, specs: list[InputSpec]) -> None:
        super().__init__()
        self._specs = specs

    def _fit(self, given: Given) -> Iterator[dict[str, Any]]:
        specs = self._specs
        is_table = isinstance(given.value, Rows)
        for value in feeds_of(given.value, specs, self.notes) if is_table else [self._named(given.value)]:
            feed = make_feed(specs, value, None)
            self.notes |= dict.fromkeys(() if is_table else feed.notes)
            yield feed.values

    def _named(self, value: Any) -> Any:
        specs = self._specs
        needed = [spec for spec in specs if not spec.optional]
        value = self._without_labels(value, len(specs))
        if isinstance(value, Mapping):
            by_name = {spec.name: spec for spec in specs}
            return {name: self._batched(each, by_name.get(name)) for name, each in self._only(value, by_name).items()}
        if isinstance(value, tuple):
            return tuple(self._batched(each, spec) for each, spec in zip(value, [*needed, *specs], strict=False))
        return self._batched(value, needed[0]) if len(needed) == 1 else value

    def _batched(self, value: Any, spec: InputSpec | None) -> Any:
        rank = None
        with contextlib.suppress(ValueError):
            rank = len(value.shape) if hasattr(value, "shape") else np.ndim(value)
        if spec is None or not spec.shape or rank != len(spec.shape) - 1:
            return value
        if isinstance(spec.shape[0], int) and spec.shape[0] != 1:
            return value
        self.notes[_NO_BATCH] = None
        return value[None] if hasattr(value, "shape") else [value]


class ModuleFitter(Fitter):
    """For a model in memory. Workers get one call's other arguments, so every sample must have the same."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model, self._signature = model, signature_of(model)
        self._first: Example | None = None
        weights: Any = getattr(getattr(model, "__self__", model), "parameters", list)()
        kinds = {str(each.dtype).lower().rpartition(".")[2] for each in weights}
        self._narrows = "float32" in kinds and "float64" not in kinds

    def inputs(self, values: dict[str, Any]) -> object:
        assert self._first is not None
        return Arguments(*self._first.fill(values))

    def _fit(self, given: Given) -> Iterator[dict[str, Any]]:
        if isinstance(given.value, Rows):
            specs = [InputSpec(name, "float32", (None, None)) for name in self._required]
            values: Iterable[Any] = feeds_of(given.value, specs, self.notes)
        else:
            values = [self._called_with(given)]
        for value in values:
            example = example_of(self._model, value)
            self._first = self._first or example
            if call_form(example.args, example.kwargs) != call_form(self._first.args, self._first.kwargs):
                raise PerflabError("It differs from the first in an argument that is no tensor, or in which it has.")
            narrows = self._narrows and not isinstance(value, Arguments)
            yield {name: self._narrowed(name, each) if narrows else each for name, each in example.arrays.items()}

    @property
    def _required(self) -> list[str]:
        names = positional_names(self._signature)
        return [name for name in names if (each := self._signature.parameters[name]).default is each.empty] or names[:1]

    def _called_with(self, given: Given) -> Any:
        parameters = self._signature.parameters.values()
        kinds, value = {each.kind.name for each in parameters}, given.value
        if "VAR_POSITIONAL" not in kinds:
            value = self._without_labels(value, len(positional_names(self._signature)))
        is_row = given.row
        if isinstance(value, Mapping):
            value = dict(value) if "VAR_KEYWORD" in kinds else self._only(value, self._signature.parameters)
            if given.file or is_row or isinstance(value.get("input_ids"), list):
                value = as_arrays(value)
            is_row |= len(getattr(value.get("input_ids"), "shape", ())) == 1
        elif given.file:
            value = as_arrays(value)
        if not is_row:
            return value
        self.notes[_NO_BATCH] = None
        if not isinstance(value, Mapping):
            return value[None]
        return {name: each[None] if hasattr(each, "shape") else each for name, each in value.items()}

    def _narrowed(self, name: str, array: Any) -> Any:
        if array.dtype != np.float64:
            return array
        feed = make_feed([InputSpec(name, "float32", None)], {name: array}, None)
        self.notes |= dict.fromkeys(feed.notes)
        return feed.values[name]


def _is_tensor_or_dict(value: object) -> bool:
    return isinstance(value, Mapping) or bool(getattr(value, "shape", ()))
