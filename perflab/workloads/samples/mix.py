"""A set of samples that fit one model."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from perflab.core.spool import Spool
from perflab.workloads.inputs.feed import Feed
from perflab.workloads.inputs.shapes import Shape, shapes_of, show_shape

_GOLDEN = (math.sqrt(5) - 1) / 2
_FEW = 32
_MOST_HELD, _MOST_HELD_BYTES = 256, 128_000_000


class Samples:
    """Each is a dict of arrays, and is known by its place from 0. `notes` say how they were fitted to the model."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self._spool, self._files = Spool[dict[str, Any]](), dict[int, str]()
        # Each set of shapes once, with its number; and that number for each sample.
        self._forms: dict[tuple[tuple[str, Shape], ...], int] = {}
        self._form_of: list[int] = []
        self._places: Sequence[int] = ()

    def add(self, values: dict[str, Any], file: str = "") -> None:
        self._files |= {len(self): file} if file else {}
        self._form_of.append(self._forms.setdefault(tuple(shapes_of(values).items()), len(self._forms)))
        self._spool.append(values)

    def __len__(self) -> int:
        return len(self._spool)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self._spool[number]

    def renamed(self, names: Mapping[str, str]) -> "Samples":
        others = Samples()
        others.notes = self.notes
        for number in range(len(self)):
            others.add({names[name]: each for name, each in self[number].items()}, self._files.get(number, ""))
        return others

    def part(self, numbers: Sequence[int]) -> "Samples":
        """Messages call each as they did before."""
        part = Samples()
        part._places = numbers
        for number in numbers:
            part.add(self[number], self._files.get(number, ""))
        return part

    def place(self, number: int) -> int:
        """Among those that the user gave."""
        return self._places[number] if self._places else number

    def title(self, number: int) -> str:
        return f"samples[{self.place(number)}]" + (f" ({self._files[number]})" if number in self._files else "")

    @property
    def size(self) -> int:
        """In bytes."""
        return self._spool.size

    @property
    def have_one_shape(self) -> bool:
        return len(self._forms) == 1

    @functools.cached_property
    def measured_input(self) -> str:
        """The one whose size varies most, or else the largest."""
        counts = {name: list(map(math.prod, shapes)) for name, shapes in self._shapes.items()}
        return max(counts, key=lambda name: (max(counts[name]) - min(counts[name]), max(counts[name])), default="")

    @functools.cached_property
    def sizes(self) -> Any:
        """For each sample, the number of values in the `measured_input`."""
        by_form = [math.prod(dict(form).get(self.measured_input, (0,))) for form in self._forms]
        return np.array(by_form)[self._form_of]

    @functools.cached_property
    def order(self) -> list[int]:
        """All of them, from one of median size on, so that any stretch has its fair share of each size."""
        return spread_over(self.sizes)

    @functools.cached_property
    def few(self) -> list[int]:
        """Some that stand for all, with the smallest and the largest."""
        return list(dict.fromkeys([*self.order[: _FEW - 2], int(self.sizes.argmin()), int(self.sizes.argmax())]))

    @functools.cached_property
    def held(self) -> list[Mapping[str, Any]]:
        """For what needs them in memory at once: all, or as many as is safe."""
        count = min(_MOST_HELD, max(1, _MOST_HELD_BYTES * len(self) // self.size))
        return [self[number] for number in sorted(self.order[:count])]

    def typical(self, for_tracing: bool) -> dict[str, Any]:
        """One of median size. Tracers take a size of 1 for a fixed one, so theirs has none where sizes vary."""
        forms, axes = list(map(dict, self._forms)), self.free_axes if for_tracing else {}
        traceable = [
            all(form.get(name, ())[at : at + 1] != (1,) for name in axes for at in axes[name]) for form in forms
        ]
        return self[next((each for each in self.order if traceable[self._form_of[each]]), self.order[0])]

    @functools.cached_property
    def free_axes(self) -> dict[str, dict[int, str]]:
        """By input, the axes whose size varies. Those that vary alike have one name."""
        names: dict[tuple[int, ...], str] = {}
        axes: dict[str, dict[int, str]] = {}
        for name, shapes in self._shapes.items():
            for place, sizes in enumerate(zip(*shapes, strict=False)):
                if len(set(sizes)) > 1:
                    usual = "batch" if place == 0 and "batch" not in names.values() else f"size_{len(names)}"
                    axes.setdefault(name, {})[place] = names.setdefault(sizes, usual)
        return axes

    def spread(self, count: int) -> list[int]:
        """So many numbers, at even steps from the smallest sample to the largest."""
        places = ((np.arange(count) + 0.5) * len(self) / count).astype(int)
        numbers: list[int] = np.argsort(self.sizes, kind="stable")[places].tolist()
        return numbers

    def ranges(self, name: str) -> tuple[Shape, Shape] | None:
        """The least and the greatest size of each axis of an input."""
        if not (shapes := self._shapes.get(name)):
            return None
        axes = list(zip(*shapes, strict=False))
        return tuple(map(min, axes)), tuple(map(max, axes))

    def shown_shape(self, name: str) -> str:
        return " to ".join(dict.fromkeys(map(show_shape, self.ranges(name) or [None])))

    @functools.cached_property
    def _shapes(self) -> dict[str, list[Shape]]:
        shapes: dict[str, list[Shape]] = {}
        for form in self._forms:
            for name, shape in form:
                shapes.setdefault(name, []).append(shape)
        return shapes


def users_own(samples: Samples | None, feeds: Iterable[Feed]) -> list[Mapping[str, Any]]:
    """The real data that a pass may calibrate on."""
    return samples.held if samples else [feed.values for feed in feeds if feed.values.keys() - set(feed.generated)]


def spread_over(sizes: Any) -> list[int]:
    """Their places, in the order of the golden ratio's multiples, which fall evenly however few are taken."""
    ranks = np.argsort(np.argsort((0.5 + _GOLDEN * np.arange(len(sizes))) % 1))
    order: list[int] = np.argsort(sizes, kind="stable")[ranks].tolist()
    return order
