"""ONNX's own shape inference, asked about one node at a time."""

from collections.abc import Hashable, Sequence
from typing import ClassVar

import numpy as np
import onnx
import onnx_ir as ir

from perflab.graph.nodes import constant_of
from perflab.graph.shapes.contents import MOST_ITEMS
from perflab.graph.shapes.symbols import Fact, Symbol, Unknowns

# An answer's dimensions: a size, the name of one of the question's symbols, or None.
_Answer = list[tuple[ir.DataType | None, tuple[int | str | None, ...] | None]]
# Operators whose output shapes don't depend on what their inputs hold, and are common enough to spare the look.
_BLIND = frozenset({"Add", "Sub", "Mul", "Div", "Gather", "Concat", "MatMul", "Conv", "Cast", "Pow", "Where", "Equal"})


class StandardInference:
    """Answers are kept, since each layer of a model, and each pass, asks the same questions."""

    _answers: ClassVar[dict[Hashable, _Answer]] = {}

    def __init__(self, opsets: dict[str, int], unknowns: Unknowns) -> None:
        self._opsets = opsets
        self._unknowns = unknowns

    def __call__(self, node: ir.Node, given: list[Fact]) -> list[Fact]:
        if any(value is not None and fact.dtype is None for value, fact in zip(node.inputs, given, strict=True)):
            return [Fact()] * len(node.outputs)
        names: dict[Symbol, str] = {}
        types = [
            (fact.dtype, None if fact.dims is None else tuple(_name(dim, names) for dim in fact.dims)) for fact in given
        ]
        data = {} if node.op_type in _BLIND else _known_contents(node, given)
        question = (
            node.op_identifier(),
            self._opsets.get(node.domain),
            tuple((name, _hashable(each.value)) for name, each in node.attributes.items()),
            tuple(types),
            tuple((name, array.tobytes()) for name, array in data.items()),
            tuple(bool(value.name) for value in node.outputs),
        )
        if question not in self._answers:
            self._answers[question] = self._ask(node, types, data)
        symbols = {name: symbol for symbol, name in names.items()}
        return [
            Fact(dtype, None if dims is None else tuple(self._dim(dim, symbols) for dim in dims))
            for dtype, dims in self._answers[question]
        ]

    def _dim(self, dim: int | str | None, symbols: dict[str, Symbol]) -> int | Symbol:
        return dim if isinstance(dim, int) else symbols.get(dim or "") or self._unknowns.fresh()

    def _ask(
        self, node: ir.Node, types: Sequence[tuple[ir.DataType | None, object]], data: dict[str, np.ndarray]
    ) -> _Answer:
        proto = ir.serde.serialize_node(node)
        proto.input[:] = [f"in{index}" if value is not None else "" for index, value in enumerate(node.inputs)]
        input_types = {
            f"in{index}": onnx.helper.make_tensor_type_proto(int(dtype), dims)  # type: ignore[arg-type]
            for index, (dtype, dims) in enumerate(types)
            if dtype is not None
        }
        tensors = {name: onnx.numpy_helper.from_array(array, name) for name, array in data.items()}
        try:
            version = self._opsets[node.domain]
            schema = onnx.defs.get_schema(node.op_type, version, node.domain)
            imports = [onnx.helper.make_opsetid(node.domain, version)]
            found = onnx.shape_inference.infer_node_outputs(schema, proto, input_types, tensors, opset_imports=imports)
        except Exception:
            found = {}
        return [_read(found.get(name, onnx.TypeProto()).tensor_type) for name in proto.output] + [(None, None)] * (
            len(node.outputs) - len(proto.output)
        )


def _name(dim: int | Symbol, names: dict[Symbol, str]) -> int | str:
    return dim if isinstance(dim, int) else names.setdefault(dim, f"symbol{len(names)}")


def _known_contents(node: ir.Node, given: list[Fact]) -> dict[str, np.ndarray]:
    data = {}
    for index, (value, fact) in enumerate(zip(node.inputs, given, strict=True)):
        if fact.dtype is not None and fact.numbers is not None:
            data[f"in{index}"] = fact.items.astype(fact.dtype.numpy())
        elif (
            (tensor := constant_of(value)) is not None
            and tensor.size <= MOST_ITEMS
            and tensor.dtype.is_floating_point()
        ):
            data[f"in{index}"] = tensor.numpy()
    return data


def _hashable(value: object) -> Hashable:
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    if isinstance(value, int | float | str | bytes):
        return value
    # Of a tensor, such as ConstantOfShape's, only the type and shape can matter.
    return (value.dtype, tuple(value.shape)) if hasattr(value, "dtype") and hasattr(value, "shape") else repr(value)


def _read(kind: onnx.TypeProto.Tensor) -> tuple[ir.DataType | None, tuple[int | str | None, ...] | None]:
    if not kind.elem_type:
        return None, None
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.shape.dim
    )
    return ir.DataType(kind.elem_type), dims if kind.HasField("shape") else None
