"""Models with layers to quantise or to spoil."""

import numpy as np
import onnx

from tests.support.models import normal, weighted


def chain(count=5, width=64, touchy=None, name="chain.onnx"):
    """Matrix products, each in a module. The `touchy` one reads a huge channel and ignores it, which ruins int8."""
    lines, weights = [], {}
    for n in range(count):
        weights[f"w{n}"], source = normal(width, width, seed=n) / np.float32(width**0.5), f"x{n}"
        if n == touchy:
            weights[f"w{n}"][0], weights["spike"] = 0, np.eye(width, dtype="float32")[0] * 500
            lines.append(f"{(source := 'spiked')} = Add(x{n}, spike)")
        lines += [f"m{n} = MatMul({source}, w{n})", f"x{n + 1} = Tanh(m{n})"]
    text = f"chain (float[N,{width}] x0) => (float[N,{width}] x{count}) {{ {' '.join(lines)} }}"
    made = onnx.load(path := weighted(text, name, **weights))
    for node in made.graph.node:
        node.name = f"/block{max(int(each[1:]) for each in node.input if each[1:].isdigit())}/{node.op_type}"
    onnx.save(made, path)
    return path


def rows(count, width=64, seed=100):
    return [{"x0": normal(1, width, seed=seed + n)} for n in range(count)]


def convolutions(opset=18, channels=8, side=8, name="convolutions.onnx"):
    """Three of them with a batch norm and a residual, and a classifier."""
    text = f"""<ir_version: 8, opset_import: ["" : {opset}]>
        net (float[N,{channels},{side},{side}] x) => (float[N,10] logits) {{
        a = Conv<pads = [1,1,1,1]>(x, k0) n = BatchNormalization(a, scale, shift, shift, scale) b = Relu(n)
        c = Conv<pads = [1,1,1,1]>(b, k1) d = Relu(c) e = Conv<pads = [1,1,1,1]>(d, k2) f = Add(e, b) g = Relu(f)
        h = GlobalAveragePool(g) i = Flatten(h) logits = Gemm(i, dense, bias) }}"""
    kernels = {f"k{n}": normal(channels, channels, 3, 3, seed=n) / np.float32(3 * channels**0.5) for n in range(3)}
    norm = {"scale": np.full(channels, 1.5, "float32"), "shift": normal(channels) / 10}
    return weighted(text, name, **kernels, **norm, dense=normal(channels, 10), bias=normal(10))


def pictures(count, channels=8, side=8):
    return [{"x": normal(1, channels, side, side, seed=100 + n)} for n in range(count)]


def changed(path, change, name="changed.onnx"):
    """`change` is given the graph, and may edit it."""
    change((made := onnx.load(path)).graph)
    onnx.save(made, name)
    return name


def scale_weight(name, factor):
    def change(graph):
        (tensor,) = (each for each in graph.initializer if each.name == name)
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * np.float32(factor), name))

    return change
