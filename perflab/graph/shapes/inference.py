"""Facts for every value of a model, in one walk.

Only the types and fixed sizes of the model's inputs are taken on trust. Dimension names are not, since no engine
enforces them and exporters reuse them; nor are the shapes noted on inner values, which often record one traced run.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import onnx_ir as ir

from perflab.graph.nodes import attribute, bodies, constant_of, op_of, operand
from perflab.graph.shapes.contents import MOST_ITEMS, TRACKED, contents_of, integers
from perflab.graph.shapes.standard import StandardInference
from perflab.graph.shapes.symbols import Dim, Dims, Fact, Unknowns, is_static, product
from perflab.graph.shapes.views import reshaped

_NOTHING = Fact()
_MOST_PARTS = 1024


class Inference:
    """`shapes` fixes the shapes of inputs, by name."""

    def __init__(self, model: ir.Model, shapes: Mapping[str, tuple[int, ...]] | None = None) -> None:
        self.opset = model.opset_imports.get("", model.opset_imports.get("ai.onnx", 0))
        self._unknowns = Unknowns()
        self._standard = StandardInference(model.opset_imports, self._unknowns)
        self._facts: dict[ir.Value, Fact] = {}
        for value in model.graph.inputs:
            fact = self._declared(value, sizes=True)
            self._record(value, Fact(fact.dtype, (shapes or {}).get(value.name or "", fact.dims)))
        self._walk(model.graph)

    def __getitem__(self, value: ir.Value | None) -> Fact:
        if value is None:
            return _NOTHING
        if value not in self._facts:
            self._facts[value] = _of_constant(value)
        return self._facts[value]

    def values(self) -> Iterable[ir.Value]:
        return self._facts.keys()

    def _walk(self, graph: ir.Graph) -> None:
        for value in graph.initializers.values():
            self._facts.setdefault(value, _of_constant(value))
        for node in graph:
            for body in bodies(node):
                # What a Loop carries may change its size from one pass to the next. A Scan's may not.
                scanned = self._scanned(node) if op_of(node) == "Scan" and self.opset >= 9 else {}
                for index, value in enumerate(body.inputs):
                    self._record(value, scanned.get(index) or self._declared(value, sizes=False))
                self._walk(body)
            given = [self[value] for value in node.inputs]
            for value, fact in zip(node.outputs, self._infer(node, given), strict=True):
                self._record(
                    value, fact if fact.dtype or fact.parts else self._declared(value, sizes=False), node, given
                )

    def _record(
        self, value: ir.Value, fact: Fact, node: ir.Node | None = None, given: list[Fact] | None = None
    ) -> None:
        dims = fact.dims
        small = dims is not None and is_static(dims) and math.prod(dims) <= MOST_ITEMS  # type: ignore[arg-type]
        if small and fact.items is None and fact.dtype in TRACKED:
            items = contents_of(node, given, fact, self._unknowns) if node and given and op_of(node) else None
            if items is None and fact.dtype == ir.DataType.INT64:
                items = np.empty(dims, dtype=object)
                items.flat[:] = [self._unknowns.opaque() for _ in range(items.size)]
            fact = Fact(fact.dtype, dims, items)
        self._facts[value] = fact

    def _infer(self, node: ir.Node, given: list[Fact]) -> list[Fact]:
        op = op_of(node)
        if op == "Constant":
            return [_of_constant(node.outputs[0])]
        if op in _SEQUENCE_RULES:
            return [_SEQUENCE_RULES[op](node, given)]
        if op == "If":
            return self._branches(node, given[0])
        if not op or any(bodies(node)):
            return [_NOTHING] * len(node.outputs)
        if op == "Reshape" and len(given) == 2:
            target, allowzero = given[1].items, bool(attribute(node, "allowzero", 0))
            dims = None if target is None else reshaped(given[0].dims, list(target.flat), allowzero, self._unknowns)
            return [Fact(given[0].dtype, dims)]
        if op == "Flatten" and (dims := given[0].dims) is not None:
            axis = attribute(node, "axis", 1)
            return [Fact(given[0].dtype, (product(dims[:axis]), product(dims[axis:])))]
        if op == "Squeeze" and not integers(node, given, 1, "axes"):
            # With no axes, or an empty list of them, every size of 1 goes; a dynamic one may or may not.
            dims, unread = given[0].dims, len(given) > 1 and node.inputs[1] is not None and given[1].numbers is None
            settled = dims is not None and is_static(dims) and not unread
            return [Fact(given[0].dtype, tuple(dim for dim in dims or () if dim != 1) if settled else None)]
        facts = self._standard(node, given)
        if op == "ConstantOfShape" and given[0].items is not None:
            return [Fact(facts[0].dtype, tuple(given[0].items.flat))]
        if op == "Expand" and given[1].items is not None and given[0].dims is not None:
            return [Fact(given[0].dtype, self._broadcast(given[0].dims, tuple(given[1].items.flat)))]
        return facts

    def _scanned(self, node: ir.Node) -> dict[int, Fact]:
        """A Scan body's inputs by position: the states as they come, and the sequences without their scanned axis."""
        count = attribute(node, "num_scan_inputs")
        axes = [None] * (len(node.inputs) - count) + list(attribute(node, "scan_input_axes", [0] * count))
        facts = {}
        for index, (value, axis) in enumerate(zip(node.inputs, axes, strict=False)):
            if (dims := self[value].dims) is not None:
                kept = (dim for place, dim in enumerate(dims) if axis not in (place, place - len(dims)))
                facts[index] = Fact(self[value].dtype, tuple(kept))
        return facts

    def _broadcast(self, one: Dims, other: Dims) -> Dims:
        rank = max(len(one), len(other))
        dims: list[Dim] = []
        for a, b in zip((1,) * (rank - len(one)) + one, (1,) * (rank - len(other)) + other, strict=True):
            if a == 1 or b in (1, a):
                dims.append(b if a == 1 else a)
            else:
                fixed = a if isinstance(a, int) else b if isinstance(b, int) else None
                dims.append(fixed or self._unknowns.named(frozenset((a, b))))
        return tuple(dims)

    def _branches(self, node: ir.Node, condition: Fact) -> list[Fact]:
        then, otherwise = (
            [self[value] for value in attribute(node, f"{side}_branch").outputs] for side in ("then", "else")
        )
        if condition.numbers:
            return then if condition.numbers[0] else otherwise
        merged = []
        for one, other in zip(then, otherwise, strict=True):
            dims = None
            if one.dims is not None and other.dims is not None and len(one.dims) == len(other.dims):
                dims = tuple(a if a == b else self._unknowns.fresh() for a, b in zip(one.dims, other.dims, strict=True))
            merged.append(Fact(one.dtype, dims))
        return merged

    def _declared(self, value: ir.Value, sizes: bool) -> Fact:
        """What the model says of a value: its type, its rank and, with `sizes`, its fixed sizes."""
        if not isinstance(value.type, ir.TensorType):
            return _NOTHING
        if value.shape is None:
            return Fact(value.dtype)
        trusted = (dim if sizes and isinstance(dim, int) and dim >= 0 else None for dim in value.shape)
        return Fact(value.dtype, tuple(self._unknowns.fresh() if dim is None else dim for dim in trusted))


def _of_constant(value: ir.Value) -> Fact:
    tensor = constant_of(value)
    if tensor is None:
        return _NOTHING
    tracked = tensor.dtype in TRACKED and tensor.size <= MOST_ITEMS
    items = tensor.numpy().astype(np.int64).astype(object) if tracked else None
    return Fact(tensor.dtype, tuple(tensor.shape.numpy()), items)


def split_to_sequence(node: ir.Node, given: list[Fact]) -> Fact:
    dims, axis = given[0].dims, attribute(node, "axis", 0)
    if dims is None or not -len(dims) <= axis < len(dims):
        return Fact()
    axis %= len(dims)
    whole, single = dims[axis], operand(node, 1) is None
    sizes = [1] if single else given[1].numbers
    if sizes and (single or given[1].dims == ()):
        # One number is the size of every part but the last.
        if not isinstance(whole, int) or not 0 < whole <= sizes[0] * _MOST_PARTS:
            return Fact()
        sizes = [min(sizes[0], whole - start) for start in range(0, whole, sizes[0])]
    if not sizes:
        return Fact()
    kept = not single or attribute(node, "keepdims", 1)
    shapes = [(*dims[:axis], *([size] if kept else []), *dims[axis + 1 :]) for size in sizes]
    return Fact(parts=tuple(Fact(given[0].dtype, shape) for shape in shapes))


def sequence_at(node: ir.Node, given: list[Fact]) -> Fact:
    parts, index = given[0].parts, given[1].numbers
    return parts[index[0]] if index and -len(parts) <= index[0] < len(parts) else Fact()


_SEQUENCE_RULES = {"SplitToSequence": split_to_sequence, "SequenceAt": sequence_at}
