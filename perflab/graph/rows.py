"""A graph as plain rows, which a result can store and a view can draw with no model at hand."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from perflab.core.paths import clipped

if TYPE_CHECKING:
    import onnx

INPUT, OUTPUT = "input", "output"
_LONGEST_ATTRIBUTE = 80


class NodeRow(NamedTuple):
    """`sources` has the places of the rows that it reads, with spaces between. `precision` is that of its weights."""

    node: str
    op: str
    module: str
    sources: str
    outputs: str = ""
    shapes: str = ""
    attributes: str = ""
    precision: str = ""


def rows_of_file(model: Path, modules: Mapping[str, str] | None = None) -> list[NodeRow]:
    from perflab.graph.census import modules_by_name, name_nodes
    from perflab.graph.files import read_outline

    outline = read_outline(model, need_weights=False)[0]
    name_nodes(outline.graph)
    return graph_rows(with_shapes(outline), modules or modules_by_name(outline.graph))


def with_shapes(model: "onnx.ModelProto") -> "onnx.GraphProto":
    """As far as they can be inferred."""
    import onnx

    try:
        return onnx.shape_inference.infer_shapes(model).graph
    except onnx.shape_inference.InferenceError:
        return model.graph


def graph_rows(graph: "onnx.GraphProto", modules: Mapping[str, str]) -> list[NodeRow]:
    """`modules` are by a node's name. What depends on no input counts among the weights of the nodes that read it."""
    from perflab.graph.census import graphs
    from perflab.graph.probing import reads

    bodies = list(graphs(graph))
    forms = {each.name: _form(each) for body in bodies for each in (*body.value_info, *body.input, *body.output)}
    weights = {each.name: _weight(each) for body in bodies for each in body.initializer}
    forms |= {name: form for name, (form, _) in weights.items()}
    precisions = {name: precision for name, (_, precision) in weights.items()}
    rows, makers = list[NodeRow](), dict[str, int]()

    def add(node: "onnx.NodeProto", around: str) -> None:
        own = next((precisions[name] for name in node.input if precisions.get(name)), "")
        if not (sources := [makers[name] for name in reads(node) if name in makers]) and not around:
            precisions.update(dict.fromkeys(node.output, own))
            return
        if node.op_type == "Constant":
            return
        module = around or modules.get(node.name, "")
        for attribute in node.attribute:
            for body in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                for inner in body.node:
                    add(inner, "/".join(filter(None, [module, f"{attribute.name} of {node.name.rpartition('/')[2]}"])))
                sources += [makers[value.name] for value in body.output if value.name in makers]
        taken, given = (
            ", ".join(forms.get(name) or "?" for name in side if name) for side in (node.input, node.output)
        )
        bits = next((f"int{each.i}" for each in node.attribute if each.name == "bits"), "")
        makers.update(dict.fromkeys(filter(None, node.output), len(rows)))
        outputs, places = ", ".join(filter(None, node.output)), " ".join(map(str, dict.fromkeys(sources)))
        rows.append(
            NodeRow(
                node.name, node.op_type, module, places, outputs, f"{taken} → {given}", _attributes(node), bits or own
            )
        )

    for value in (each for each in graph.input if each.name not in weights):
        makers[value.name] = len(rows)
        rows.append(NodeRow(value.name, INPUT, "", "", shapes=forms[value.name]))
    for node in graph.node:
        add(node, "")
    return rows + [
        NodeRow(each.name, OUTPUT, "", str(makers.get(each.name, "")), shapes=forms[each.name]) for each in graph.output
    ]


def _type_name(number: int) -> str:
    import onnx

    name = onnx.TensorProto.DataType.Name(number)
    return {"FLOAT": "float32", "DOUBLE": "float64"}.get(name, name.lower())


def _form(value: "onnx.ValueInfoProto") -> str:
    if not (kind := value.type.tensor_type).elem_type:
        return ""
    dims = (str(each.dim_value) if each.HasField("dim_value") else each.dim_param for each in kind.shape.dim)
    shape = ",".join("?" if not each or each.startswith("unk__") else each for each in dims)
    return _type_name(kind.elem_type) + (f"[{shape}]" if kind.HasField("shape") else "")


def _weight(tensor: "onnx.TensorProto") -> tuple[str, str]:
    """Its form and, if it is a matrix or more, its precision."""
    name = _type_name(tensor.data_type)
    is_weight = sum(size > 1 for size in tensor.dims) > 1 and name not in ("int32", "int64", "bool", "string")
    return f"{name}[{','.join(map(str, tensor.dims))}]", name.removeprefix("u") * is_weight


def _attributes(node: "onnx.NodeProto") -> str:
    import onnx

    def text(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(text, value[:_LONGEST_ATTRIBUTE]))}]"
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, onnx.TensorProto):
            return _weight(value)[0]
        return f"{value:g}" if isinstance(value, float) else str(value) if isinstance(value, int) else "…"

    values = ((each.name, text(onnx.helper.get_attribute_value(each))) for each in node.attribute if each.type)
    return "\n".join(f"{name} = {clipped(value, _LONGEST_ATTRIBUTE)}" for name, value in values)
