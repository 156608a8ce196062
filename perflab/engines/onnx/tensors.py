"""Every tensor inside an ONNX model, a window of them at a time, so that memory stays bounded."""

import contextlib
import copy
import math
import shutil
import zlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.engines.protocol import InnerTensor, Keep, Session
from perflab.workers.home import at_home

if TYPE_CHECKING:
    import onnx

_MOST_VALUES = 48_000_000
# For a model whose sizes can't be probed, as it needs a library of operators.
_GUESSED_VALUES = 1_000_000
_ALIGNMENT = 64


def watch_onnx(
    load: Callable[[Path], Session], model: Path, inputs: Mapping[str, Any], folder: Path, keep: Keep
) -> None:
    for file, tensors in at_home(f"{__name__}:windows", model, inputs, folder):
        values = load(file).run(inputs)
        for tensor in tensors:
            keep(tensor, values.pop(0))


def windows(model: Path, inputs: Mapping[str, Any], folder: Path) -> list[tuple[Path, list[InnerTensor]]]:
    """Copies of the graph that share its weights, each with some of its tensors for outputs."""
    import onnx

    from perflab.graph.census import modules_by_name, name_nodes
    from perflab.graph.probing import computed_tensors, reads, shapes_on
    from perflab.graph.rows import graph_rows

    outline = _with_weights_apart(model, folder)
    name_nodes(outline.graph)
    makers, shapes = computed_tensors(outline), {}
    with contextlib.suppress(Exception):
        shapes = shapes_on(outline, folder, list(makers), inputs)
    groups, held = list[list[str]](), math.inf
    for name in makers:
        size = math.prod(shapes[name]) if shapes else _GUESSED_VALUES
        if held + size > _MOST_VALUES:
            groups.append([])
            held = 0
        groups[-1].append(name)
        held += size
    rows = {row.node: row for row in graph_rows(outline.graph, modules_by_name(outline.graph))[::-1] if row.outputs}
    places, made = {node.name: place for place, node in enumerate(outline.graph.node)}, []
    digests = _digests(outline, folder, makers)

    def described(name: str) -> InnerTensor:
        row, sources = rows[makers[name].name], tuple(reads(makers[name]))
        return InnerTensor(name, row.node, row.op, row.module, sources, row.attributes, row.precision, digests[name])

    for number, names in enumerate(groups):
        window = copy.deepcopy(outline)
        declared = {value.name: value for value in outline.graph.output}
        del window.graph.node[places[makers[names[-1]].name] + 1 :], window.graph.output[:]
        # Through a copy, since onnxruntime 1.24 loses an output whose node one of its passes removes.
        copies = {name: f"{name} (perflab's copy)" for name in names if name not in declared}
        window.graph.node.extend(onnx.helper.make_node("Identity", [name], [own]) for name, own in copies.items())
        window.graph.output.extend(declared.get(name) or onnx.ValueInfoProto(name=copies[name]) for name in names)
        (file := folder / f"window {number}.onnx").write_bytes(window.SerializeToString())
        made.append((file, list(map(described, names))))
    return made


def _digests(model: "onnx.ModelProto", folder: Path, computed: Collection[str]) -> dict[str, int]:
    """For each value, of what its node brings to it."""
    from onnx import defs, numpy_helper

    def of_tensor(tensor: "onnx.TensorProto") -> int:
        return zlib.crc32(numpy_helper.to_array(copy.deepcopy(tensor), str(folder)).tobytes())

    digests = {each.name: of_tensor(each) for each in model.graph.initializer}
    for node in model.graph.node:
        usual = defs.get_schema(node.op_type).attributes if defs.has(node.op_type) else {}
        stated = (each for each in node.attribute if each.name not in usual or usual[each.name].default_value != each)
        own = sorted(
            of_tensor(each.t) if each.HasField("t") else zlib.crc32(each.SerializeToString()) for each in stated
        )
        constants = [digests.get(name) for name in node.input if name not in computed]
        digests |= dict.fromkeys(
            node.output,
            own[0] if node.op_type == "Constant" else zlib.crc32(repr((node.op_type, own, constants)).encode()),
        )
    return digests


def _with_weights_apart(model: Path, folder: Path) -> "onnx.ModelProto":
    """Its weights are copied into the folder, one at a time."""
    from perflab.graph.files import external_files, read_outline

    outline, places = read_outline(model)
    for name in external_files(outline):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model.parent / name, folder / name)
    with model.open("rb") as source, (folder / "perflab's weights").open("wb") as target:
        for number, place in places.items():
            source.seek(place.offset)
            tensor, offset = outline.graph.initializer[number], target.tell()
            target.write(source.read(place.size))
            target.write(bytes(-place.size % _ALIGNMENT))
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
            for key, value in (("location", Path(target.name).name), ("offset", offset), ("length", place.size)):
                tensor.external_data.add(key=key, value=str(value))
    return outline
