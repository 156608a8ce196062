"""Sizes for a model's dynamic dimensions: those that were asked for, and those that must be assumed."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from perflab.core import checks
from perflab.core.errors import PerflabError, suggest
from perflab.core.findings import Finding, notes
from perflab.engines.past_spec import PastSpec
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.relations import Layout, Sizes, Variable, formulas_in
from perflab.workloads.inputs.roles import Axis, batch_axis, with_ranks

Shape = tuple[int, ...]
_CACHED_STEP_PAST = 7


def show_shape(shape: Sequence[object] | None) -> str:
    if shape is None:
        return "any shape"
    sizes = ["?" if size is None else str(size) for size in shape]
    return ("x" if all(size.isdigit() for size in sizes) else " x ").join(sizes) or "a scalar"


def show_shapes(values: Mapping[str, Any]) -> str:
    shown = [f"{name} {show_shape(getattr(value, 'shape', None))}" for name, value in values.items()]
    return ", ".join(shown[:3]) + ", …" * (len(shown) > 3) or "no input"


def assumed_sizes(assumed: Mapping[str, int]) -> list[Finding]:
    """The finding, if any size had to be assumed."""
    sizes = ", ".join(f"{name} = {size}" for name, size in assumed.items())
    return notes("assumed sizes", f"Assumed {sizes}. Set other sizes with --shape.") * bool(sizes)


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
    """Those that the inputs declare, and those that their arithmetic mentions."""
    declared = [dim for spec in specs for dim in spec.shape or () if isinstance(dim, str)]
    return list(dict.fromkeys([*declared, *(name for each in formulas_in(specs).values() for name in each.names)]))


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
    needed = [spec for spec in specs if spec.name in shapes or not spec.optional]
    for spec in needed:
        if spec.shape is None and spec.name not in shapes:
            raise PerflabError(f"The model doesn't say what shape {spec.name!r} has. Pass --shape or --inputs.")
    layout = Layout(with_ranks(needed, {spec.name: () for spec in needed} | shapes))
    derived = {axis.input for axis in layout.dims if layout.is_derived(axis)}
    given = [spec for spec in needed if spec.name in shapes and spec.shape is not None and spec.name not in derived]
    assumed: Sizes = {}

    def prefer(variable: Variable, axis: Axis) -> int:
        spec = layout.specs[axis.input]
        # A mask follows its ids even where the exporter gave their dimensions different names.
        twin = next((other for other in given if _outline(other) == _outline(spec)), None)
        if twin and not layout.is_past(variable):
            return shapes[twin.name][axis.place]
        name = variable if isinstance(variable, str) else ""
        assumed[variable] = 0 if layout.is_past(variable) else _usual_size(name, axis, layout)
        # Half leaves room for a past, and for a check at another size.
        most = min((each.longest // 2 for each in layout.specs.values() if each.longest), default=0)
        assumed[variable] = min(assumed[variable], most or assumed[variable])
        return assumed[variable]

    asked = [axis for axis, dim in layout.dims.items() if isinstance(dim, str) and dim in sizes]
    known = [(each, size) for each, size in layout.fixed().items() if each not in asked]
    complete, chosen = layout.complete(dict([*known, *sizes.items(), *layout.sizes_at(shapes).items()]), prefer)
    return shapes | layout.shapes_at(complete), {layout.show(each): chosen[each] for each in assumed}


def _outline(spec: InputSpec) -> tuple[int | None, ...]:
    return tuple(dim if isinstance(dim, int) else None for dim in spec.shape or ())


def _usual_size(name: str, axis: Axis, layout: Layout) -> int:
    name, spec = name.lower(), layout.specs[axis.input]
    shape, decoder = spec.shape or (), layout.decoder
    if axis in (*decoder.pasts, *decoder.tokens, *decoder.masks, *decoder.memories):
        return 128
    if "batch" in name or axis.place == batch_axis(spec) or axis in decoder.batches:
        return 1
    # A second of sound. The first layers of a speech model leave nothing of 128 samples.
    if len(shape) == 2 and "float" in spec.dtype and re.search("sample|wave|audio|input_values", f"{name} {spec.name}"):
        return 16000
    if len(shape) == 4 and not re.search("seq|len", name):
        channels_first = shape[-1] not in (1, 3, 4) and not name.startswith("h")
        return 3 if "chan" in name or (axis.place == 1 and channels_first) else 224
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
    """The shapes with the dynamic dimensions changed as most models accept: channels only if there is no other.

    Relations that hold at `shapes` are kept, and an empty past gets a length.
    """
    layout = Layout(with_ranks(specs, shapes))
    before, decoder = layout.keep_what_holds(shapes), layout.decoder

    def prefer(variable: Variable, axis: Axis) -> int:
        size, place = before.get(variable, before[axis]), axis.place
        image = len(shapes[axis.input]) == 4 and axis not in decoder.pasts
        if keep_channels and image and place in (1, 3) and size in (1, 3):
            return size
        # Images must often be a multiple of 32.
        return size + 1 if place == 0 else size - 32 if size >= 64 and size % 32 == 0 else size + 3

    kept: Sizes = {axis: before[axis] for axis in (*layout.fixed(), *decoder.heads)}
    if any(isinstance(spec, PastSpec) and spec.steps_only for spec in specs):
        kept = {**dict.fromkeys(decoder.tokens[:1], 1), **kept}
    others = _changed(layout, kept, prefer) or {name: shapes[name] for name in layout.specs}
    return other_shapes(specs, shapes, False) if keep_channels and others == shapes else others


def cached_step_shapes(specs: list[InputSpec], shapes: Mapping[str, Shape]) -> dict[str, Shape] | None:
    """For a model whose past is empty at `shapes`, those of one decoding step: one new token after a short past."""
    layout = Layout(with_ranks(specs, shapes))
    before, fixed = layout.keep_what_holds(shapes), layout.fixed()
    pasts = [axis for axis in layout.dims if layout.is_past(axis) or layout.is_past(str(layout.dims[axis]))]
    pasts = [axis for axis in pasts if axis not in fixed]
    if not pasts or any(before[axis] for axis in pasts):
        return None
    step: Sizes = {**dict.fromkeys(pasts, _CACHED_STEP_PAST), **dict.fromkeys(layout.decoder.tokens[:1], 1), **fixed}
    return _changed(layout, step, lambda variable, axis: before.get(variable, before[axis]))


def _changed(layout: Layout, known: Sizes, prefer: Callable[[Variable, Axis], int]) -> dict[str, Shape] | None:
    """None if no sizes keep the relations."""
    try:
        sizes = layout.complete(known, prefer)[0]
    except PerflabError:
        return None
    broken = any(each.compute and not each.holds(sizes) for each in layout.relations)
    return None if broken else layout.shapes_at(sizes)
