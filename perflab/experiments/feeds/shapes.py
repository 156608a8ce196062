"""Sizes for a model's dynamic dimensions: those that were asked for, and those that must be assumed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import InputSpec

Shape = tuple[int, ...]


def show_shape(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "any shape"
    sizes = ["?" if size is None else str(size) for size in shape]
    return ("x" if all(size.isdigit() for size in sizes) else " x ").join(sizes) or "a scalar"


def show_shapes(values: Mapping[str, Any]) -> str:
    shown = [f"{name} {show_shape(getattr(value, 'shape', None))}" for name, value in values.items()]
    return ", ".join(shown[:3]) + ", …" * (len(shown) > 3) or "no input"


def assumed_sizes(assumed: Mapping[str, int]) -> list[str]:
    """The finding, if any size had to be assumed."""
    sizes = ", ".join(f"{name} = {size}" for name, size in assumed.items())
    return [f"Assumed {sizes}. Set other sizes with --shape."] if sizes else []


def shapes_of(values: Mapping[str, Any]) -> dict[str, Shape]:
    """The shapes of those values that are tensors."""
    return {name: value.shape for name, value in values.items() if hasattr(value, "shape")}


def check_shape(spec: InputSpec, shape: Shape) -> None:
    if spec.shape is not None and (
        len(shape) != len(spec.shape)
        or any(isinstance(fixed, int) and fixed != size for fixed, size in zip(spec.shape, shape, strict=True))
    ):
        raise PerflabError(f"The input {spec.name!r} must be {show_shape(spec.shape)}, not {show_shape(shape)}.")


def dimension_names(specs: list[InputSpec]) -> list[str]:
    return list(dict.fromkeys(dim for spec in specs for dim in spec.shape or () if isinstance(dim, str)))


def dimension_sizes(specs: list[InputSpec], shapes: Mapping[str, Shape]) -> dict[str, int]:
    """A name that stands for two sizes is left out."""
    pairs = {pair for spec in specs for pair in zip(spec.shape or (), shapes.get(spec.name, ()), strict=False)}
    sizes = {name: [size for dim, size in pairs if dim == name] for name in dimension_names(specs)}
    return {name: each[0] for name, each in sizes.items() if len(each) == 1}


def read_shapes(given: object, specs: list[InputSpec]) -> tuple[dict[str, Shape], dict[str, int]]:
    """Split `given` into whole shapes by input, and sizes by dimension. An empty key is the first input."""
    if not isinstance(given, Mapping | None):
        raise PerflabError("Shapes are a dict by input name, such as {'x': (1, 3, 224, 224)}.")
    by_name, dimensions = {spec.name: spec for spec in specs}, dimension_names(specs)
    shapes, sizes = {}, {}
    for key, value in (given or {}).items():
        name = key or next(iter(by_name), "")
        shape = read_shape(value, name)
        if name in by_name:
            check_shape(by_name[name], shape)
            shapes[name] = shape
        elif name not in dimensions:
            hint = suggest(str(name), [*by_name, *dimensions])
            raise PerflabError(f"The model has no input or dimension {name!r}. {hint}")
        elif len(shape) == 1:
            sizes[name] = shape[0]
        else:
            raise PerflabError(f"{name!r} is one dimension, so it takes one size, not {show_shape(shape)}.")
    return shapes, sizes


def complete_shapes(
    specs: list[InputSpec], shapes: dict[str, Shape], sizes: dict[str, int]
) -> tuple[dict[str, Shape], dict[str, int]]:
    """A shape for every input that needs one, and the sizes that had to be assumed, by dimension."""
    sizes = dict(sizes)
    known = [spec for spec in specs if spec.name in shapes and spec.shape is not None]
    for spec in known:
        for dim, size in zip(spec.shape or (), shapes[spec.name], strict=True):
            if isinstance(dim, str):
                sizes.setdefault(dim, size)
    complete, assumed = dict(shapes), {}
    for spec in specs:
        if spec.name in shapes or spec.optional:
            continue
        if spec.shape is None:
            raise PerflabError(f"The model doesn't say what shape {spec.name!r} has. Pass --shape or --inputs.")
        # A mask follows its ids even where the exporter gave their dimensions different names.
        twin = next((shapes[other.name] for other in known if _outline(other) == _outline(spec)), None)
        shape = []
        for axis, dim in enumerate(spec.shape):
            if not isinstance(dim, int):
                key = dim or f"{spec.name}[{axis}]"
                if key not in sizes and twin:
                    sizes[key] = twin[axis]
                elif key not in sizes:
                    sizes[key] = assumed[key] = _usual_size(dim or "", axis, spec.shape)
                dim = sizes[key]
            shape.append(dim)
        complete[spec.name] = tuple(shape)
    return complete, assumed


def _outline(spec: InputSpec) -> tuple[int | None, ...]:
    return tuple(dim if isinstance(dim, int) else None for dim in spec.shape or ())


def _usual_size(name: str, axis: int, shape: tuple[int | str | None, ...]) -> int:
    name = name.lower()
    if "batch" in name or axis == 0:
        return 1
    if "past" in name and "+" not in name:
        return 0
    if len(shape) == 4 and not re.search("seq|len", name):
        channels_first = shape[-1] not in (1, 3, 4) and not name.startswith("h")
        return 3 if "chan" in name or (axis == 1 and channels_first) else 224
    return 128


def read_shape(value: object, name: str) -> Shape:
    if isinstance(value, str):
        words = re.split(r"[xX*,\u00d7]", value.strip("()[], "))
        if not all(word.strip().isdecimal() for word in words):
            raise PerflabError(f"Can't read the shape {value!r} of {name!r}. Write sizes as in 1x3x224x224.")
        return tuple(map(int, words))
    items = value if isinstance(value, Sequence) else [value]
    return tuple(checks.whole(f"size in the shape of {name!r}", size, least=0) for size in items)


def other_shapes(specs: list[InputSpec], shapes: dict[str, Shape], keep_channels: bool = True) -> dict[str, Shape]:
    """The shapes with the dynamic dimensions changed as most models accept: channels only if there is no other."""
    chosen: dict[str, int] = {}

    def other(dim: int | str | None, size: int, axis: int, rank: int) -> int:
        if isinstance(dim, int) or (keep_channels and rank == 4 and axis in (1, 3) and size in (1, 3)):
            return size
        # Images must often be a multiple of 32.
        changed = size + 1 if axis == 0 else size - 32 if size >= 64 and size % 32 == 0 else size + 3
        return chosen.setdefault(f"{dim} {size}", changed) if dim else changed

    declared = {spec.name: spec.shape or (None,) * len(shapes[spec.name]) for spec in specs if spec.name in shapes}
    others = {
        name: tuple(other(dim, shapes[name][axis], axis, len(dims)) for axis, dim in enumerate(dims))
        for name, dims in declared.items()
    }
    return other_shapes(specs, shapes, False) if keep_channels and others == shapes else others
