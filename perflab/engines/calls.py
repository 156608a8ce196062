"""The calls that a recording saw of one model: sums, shapes, and a bounded sample of the inputs."""

import math
import random
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.stamps import Stamp, stamp
from perflab.engines.hooks import Description, Inputs

MOST_SAMPLES, _FEWEST_SAMPLES = 128, 4
_SAMPLE_BYTES = 32_000_000
MOST_INPUT_BYTES = 256_000_000
_MOST_HELD_BYTES = 512_000_000
_MOST_SHAPES = 1000
_MOST_FAILURES = 3
# Copies that take this long, as those of a decoder's cache do, get only this share of the model's time.
_DEAR_COPY_S, _MOST_COPYING = 0.001, 0.01
_USUAL_ITEM_BYTES = 4

Shapes = tuple[tuple[str | int, tuple[int, ...]], ...]
Ranges = dict[tuple[str | int, int], tuple[tuple[int, ...], tuple[int, ...]]]


class Sample(NamedTuple):
    size: int
    inputs: object


@dataclass
class Room:
    """What one recording may still keep, over all its models."""

    inputs: float = MOST_INPUT_BYTES
    models: float = _MOST_HELD_BYTES


@dataclass(eq=False)
class ModelCalls:
    """`reloads` counts the times that it was loaded again after a call. `unkept` says why inputs were not copied."""

    name: str
    engine: str
    description: Description
    room: Room
    calls: int = 0
    total_s: float = 0.0
    first: float = math.inf
    last: float = -math.inf
    reloads: int = 0
    load_s: float = 0.0
    new_shapes: int = 0
    single_calls: int = 0
    autograd_calls: int = 0
    samples: list[Sample] = field(default_factory=list)
    unkept: str = ""
    file_stamp: Stamp | None = None

    def __post_init__(self) -> None:
        self._shapes: dict[Shapes, bool] = {}
        self._random, self._offered, self._failures, self._capacity = random.Random(0), 0, 0, MOST_SAMPLES
        self._kept_bytes, self._dear_s = 0, 0.0
        self._later_ranges: Ranges = {}
        self._held: object = None
        self._alive: Callable[[], Any] = lambda: None

    @property
    def model(self) -> Any:
        """The object that was called last, or None if it is gone."""
        return self._alive()

    @property
    def ranges(self) -> Ranges:
        """The smallest and largest sizes of each input, by its name and rank."""
        ranges = dict(self._later_ranges)
        for shapes in self._shapes:
            _widen(ranges, shapes)
        return ranges

    def stand_for(self, model: object, description: Description) -> None:
        """A large model is not kept alive: the application may drop it to make room for the next."""
        self.let_go()
        began, ended = description.load or (-math.inf, -math.inf)
        self.reloads += began > self.first or (description.distinct and self.calls > 0)
        self.load_s += ended - began if description.load else 0.0
        self.description, self._alive = description, weakref.ref(model)
        self.file_stamp = stamp(description.file) if description.file else None
        self.hold()

    def hold(self) -> None:
        if self._held is None and self.description.source and self.description.held_bytes <= self.room.models:
            self._held = self.model
            self.room.models -= 0 if self._held is None else self.description.held_bytes

    def let_go(self) -> None:
        self.room.models += 0 if self._held is None else self.description.held_bytes
        self._held = None

    def note(self, inputs: Inputs) -> Sample | None:
        """Before a call. What it gives is for `keep`, once the call has succeeded."""
        tensors = list(inputs.tensors)
        shapes = tuple([(name, tuple(tensor.shape)) for name, tensor in tensors])
        single = self._shapes.get(shapes)
        self.single_calls += self._add_shapes(shapes) if single is None else single
        self.autograd_calls += inputs.autograd
        self._offered += 1
        # Each call has the same chance to be among those that are kept.
        if self._random.random() * self._offered >= self._capacity or self._failures >= _MOST_FAILURES:
            return None
        if self._dear_s > _MOST_COPYING * self.total_s:
            return None
        began = time.thread_time()
        try:
            size = inputs.size() if inputs.size else sum(_bytes_of(each) for _, each in tensors)
            if size > self.room.inputs:
                raise PerflabError(f"they didn't fit in the {units.size(MOST_INPUT_BYTES)} that a profile keeps.")
            return Sample(size, inputs.copy())
        except Exception as error:
            self._failures += not self.samples
            self.unkept = (
                str(error) if isinstance(error, PerflabError) else f"copying failed with {type(error).__name__}."
            )
            return None
        finally:
            spent_s = time.thread_time() - began
            self._dear_s += spent_s if spent_s > _DEAR_COPY_S and self.samples else 0.0

    def keep(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.room.inputs -= sample.size
        self._kept_bytes += sample.size
        usual = self._kept_bytes / len(self.samples)
        self._capacity = min(self._capacity, max(_FEWEST_SAMPLES, int(_SAMPLE_BYTES / (usual or 1))))
        while len(self.samples) > self._capacity:
            freed = self.samples.pop(self._random.randrange(len(self.samples) - 1)).size
            self.room.inputs += freed
            self._kept_bytes -= freed

    def add_time(self, start: float, end: float) -> None:
        self.calls += 1
        self.total_s += end - start
        self.first, self.last = min(self.first, start), max(self.last, end)

    def arrays_of(self, inputs: Any) -> Mapping[str, Any]:
        """By name, from a sample's inputs. Those of a model in memory are its call's arguments."""
        arrays: Mapping[str, Any] = (
            inputs if isinstance(inputs, Mapping) else inputs.arrays(self.description.parameters)
        )
        return arrays

    def input_name(self, name: str | int) -> str:
        known = self.description.parameters
        return name if isinstance(name, str) else known[name] if name < len(known) else f"input_{name}"

    def _add_shapes(self, shapes: Shapes) -> bool:
        """Says whether they are a batch of one."""
        self.new_shapes += 1
        batches = [shape[0] for _, shape in shapes if len(shape) > 1]
        single = bool(batches) and max(batches) == 1
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes[shapes] = single
        else:
            _widen(self._later_ranges, shapes)
        return single


def _bytes_of(tensor: Any) -> int:
    return int(getattr(tensor, "nbytes", 0) or math.prod(tensor.shape) * _USUAL_ITEM_BYTES)


def _widen(ranges: Ranges, shapes: Shapes) -> None:
    for name, shape in shapes:
        if (key := (name, len(shape))) in ranges or len(ranges) < _MOST_SHAPES:
            low, high = ranges.get(key, (shape, shape))
            ranges[key] = tuple(map(min, low, shape)), tuple(map(max, high, shape))
