"""Native files for tests: those that real tools made (see tests/binary/fixtures/make.sh), and ones written here."""

import json
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

FIXTURES = Path(__file__).parents[1] / "binary" / "fixtures"


def unpacked(folder):
    with zipfile.ZipFile(FIXTURES / "native.zip") as archive:
        archive.extractall(folder)
    return folder


def said(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rows(result, column="file_bytes"):
    return dict(zip(result.frame["label"], result.frame[column], strict=True))


def check_whole(result, total):
    """Every byte has exactly one label, in the frame and in the tree."""
    frame, tree = result.frame, result.tables["tree"]
    assert frame["file_bytes"].sum() == result.meta["file_bytes"] == total
    assert frame["vm_bytes"].sum() == result.meta["vm_bytes"]
    assert (frame[["file_bytes", "vm_bytes"]] >= 0).all(axis=None)
    assert frame["label"].is_unique
    assert np.isclose(frame["share"].sum(), 1)
    below = tree.groupby("parent")[["file_bytes", "vm_bytes"]].sum()
    assert below.loc[-1].tolist() == [total, result.meta["vm_bytes"]]
    assert (below.drop(index=-1).to_numpy() == tree.loc[below.index[1:], list(below)].to_numpy()).all()


def object_file(path, symbols, text_bytes=None):
    """An ELF object with one section. `symbols` has the size of each, laid end to end, or its start and size."""
    names, table, end = b"\0.text\0.symtab\0.strtab\0", bytes(24), 0
    for name, place in symbols.items():
        start, size = place if isinstance(place, tuple) else (end, place)
        table += struct.pack("<IBBHQQ", len(names), 0x12, 0, 1, start, size)
        names, end = names + name.encode() + b"\0", max(end, start + size)
    parts = [(1, 1, 6, 0, bytes(text_bytes or end)), (7, 2, 0, 3, table), (15, 3, 0, 0, names)]
    headers, body = bytes(64), b""
    for name, kind, flags, link, content in parts:
        headers += struct.pack("<IIQQQQIIQQ", name, kind, flags, 0, 64 + len(body), len(content), link, 0, 1, 0)
        body += content
    header = struct.pack("<HHIQQQIHHHHHH", 1, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 4, 3)
    Path(path).write_bytes(b"\x7fELF\2\1\1" + bytes(9) + header + body + headers)
    return Path(path)


def weighted_model(rows=20):
    """An ONNX model with weights in each place where they can be, one of them a duplicate."""
    table = np.arange(rows * 30, dtype=np.float32).reshape(rows, 30)
    arrays = {"onnx::MatMul_1": table, "head.weight": table, "encoder.layer.0.bias": np.ones(30, np.float16)}
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    weights.append(numpy_helper.from_array(table + 1, "other"))
    branch = helper.make_graph([], "branch", [], [], [numpy_helper.from_array(np.ones(50, np.int8), "inner")])
    nodes = [
        helper.make_node("MatMul", ["x", "onnx::MatMul_1"], ["y"], "/encoder/layer.0/MatMul"),
        helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.arange(4, dtype=np.int64))),
        helper.make_node("If", ["c"], [], then_branch=branch),
    ]
    return helper.make_model(helper.make_graph(nodes, "g", [], [], weights))


def paddle_files(prefix, weights):
    """A program and its weights as Paddle 3 writes them, of float32 arrays with sides under 128."""
    operations = [
        {"#": "p", "A": [0, 1, 1, name], "O": {"%": number, "TT": {"D": [{"#": "0.t_f32"}, list(array.shape)]}}}
        for number, (name, array) in enumerate(weights.items())
    ]
    operations.append({"#": "1.matmul", "A": [{"AT": {"D": "/Net/Head/"}, "N": "struct_name"}], "I": [{"%": 0}]})
    program = {"base_code": {"magic": "pir"}, "program": {"regions": [{"blocks": [{"ops": operations}]}]}}
    Path(f"{prefix}.json").write_text(json.dumps(program))
    with Path(f"{prefix}.pdiparams").open("wb") as file:
        for _, array in sorted(weights.items()):
            description = bytes([8, 5, *(byte for side in array.shape for byte in (16, side))])
            file.write(struct.pack("<IQII", 0, 0, 0, len(description)) + description + array.astype("<f4").tobytes())


def cmake_graph(path, shapes, links):
    lines = [f'    "{name}_" [ label = "{name}", shape = {shape} ];' for name, shape in shapes.items()]
    lines += [f'    "{source}_" -> "{target}_" [ style = dotted ] // a link' for source, target in links]
    Path(path).write_text("\n".join(['digraph "made" {', *lines, "}"]))
    return Path(path)
