"""Random graphs of views, built by running them: each value is known at several sizes of the dynamic dimensions."""

import contextlib
import math

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

SIZES = [{"N": 2, "M": 6}, {"N": 3, "M": 4}, {"N": 1, "M": 1}, {"N": 0, "M": 2}, {"N": 4, "M": 0}, {"N": 0, "M": 0}]


class Builder:
    """`shapes` holds each value's shape at the first of SIZES. At the others, the graph may well be invalid."""

    def __init__(self, draw, opset):
        self.draw, self.opset = draw, opset
        self.nodes, self.weights, self.shapes, self.count = [], {}, {}, 0

    def pick(self, options):
        return self.draw(st.sampled_from(list(options)))

    def add(self, op, inputs, shape=None, **attributes):
        self.count += 1
        self.nodes.append(helper.make_node(op, inputs, [f"v{self.count}"], **attributes))
        if shape is not None:
            self.shapes[f"v{self.count}"] = tuple(shape)
        return f"v{self.count}"

    def ints(self, values):
        """Equal constants are one shared weight."""
        array = np.array(values, np.int64)
        name = f"c{array.tolist()}"
        self.weights[name] = numpy_helper.from_array(array, name)
        return name

    def with_axes(self, op, x, axes, shape=None):
        if self.opset < 13:
            return self.add(op, [x], shape, axes=axes)
        return self.add(op, [x, self.ints(axes)], shape)

    def signed(self, axes, rank):
        return [axis - rank * self.draw(st.booleans()) for axis in axes]

    def step(self, depth=0):
        names = list(self.shapes)
        x = self.pick([names[-1]] * 3 + names)
        moves = [self.reshape, self.reshape, self.computed, self.computed, self.squeeze, self.unsqueeze]
        moves += [self.flatten, self.transpose, self.transpose, self.plain, *([self.branch, self.loop] * (depth < 2))]
        move = self.pick(moves)
        return move(x, depth) if move in (self.branch, self.loop) else move(x)

    def new_shape(self, old):
        keep = self.draw(st.integers(0, len(old)))
        rest, shape = math.prod(old[keep:]), list(old[:keep])
        for _ in range(self.draw(st.integers(0, 2))):
            shape.append(self.pick(d for d in range(1, 7) if rest % d == 0))
            rest //= shape[-1]
        return [*shape, rest] if rest != 1 or not shape else shape

    def reshape(self, x):
        old = self.shapes[x]
        shape = self.new_shape(old)
        allowzero = self.opset >= 14 and self.draw(st.booleans())
        target = [
            0 if not allowzero and old[i : i + 1] == (d,) and self.draw(st.booleans()) else d
            for i, d in enumerate(shape)
        ]
        if 0 in shape and not allowzero:
            return self.plain(x)
        if 0 not in shape and self.draw(st.booleans()):
            target[self.pick(range(len(shape)))] = -1
        return self.add("Reshape", [x, self.ints(target)], shape, **({"allowzero": 1} if allowzero else {}))

    def computed(self, x):
        """A target made of sizes that are read from this value or from any other."""
        shape = self.new_shape(self.shapes[x])
        if 0 in shape:
            return self.plain(x)
        parts = []
        for size in shape:
            places = [(name, axis) for name, dims in self.shapes.items() for axis, d in enumerate(dims) if d == size]
            if places and self.pick([True, True, False]):
                name, axis = self.pick([place for place in places if place[0] == x] * 2 + places)
                (axis,) = self.signed([axis], len(self.shapes[name]))
                parts.append(
                    self.with_axes("Unsqueeze", self.add("Gather", [self.add("Shape", [name]), self.ints(axis)]), [0])
                )
            else:
                parts.append(self.ints([-1 if "c[-1]" not in parts and self.draw(st.booleans()) else size]))
        allowzero = {"allowzero": 1} if self.opset >= 14 and self.draw(st.booleans()) else {}
        return self.add("Reshape", [x, self.add("Concat", parts, axis=0)], shape, **allowzero)

    def squeeze(self, x):
        old = self.shapes[x]
        ones = [axis for axis, size in enumerate(old) if size == 1]
        if not ones:
            return self.unsqueeze(x)
        if self.pick([False, False, True]):
            return self.add("Squeeze", [x], [size for size in old if size != 1])
        axes = self.draw(st.lists(st.sampled_from(ones), min_size=1, unique=True))
        return self.with_axes("Squeeze", x, self.signed(axes, len(old)), np.squeeze(np.empty(old), tuple(axes)).shape)

    def unsqueeze(self, x):
        rank = len(self.shapes[x]) + self.pick([1, 1, 2])
        axes = self.draw(st.permutations(range(rank)))[: rank - len(self.shapes[x])]
        return self.with_axes(
            "Unsqueeze", x, self.signed(axes, rank), np.expand_dims(np.empty(self.shapes[x]), axes).shape
        )

    def flatten(self, x):
        old = self.shapes[x]
        axis = self.draw(st.integers(-len(old), len(old)))
        return self.add("Flatten", [x], (math.prod(old[:axis]), math.prod(old[axis:])), axis=axis)

    def transpose(self, x):
        old = self.shapes[x]
        if len(old) < 2:
            return self.plain(x)
        order = self.draw(st.permutations(range(len(old))))
        y = self.add("Transpose", [x], [old[axis] for axis in order], perm=order)
        return self.add("Transpose", [y], old, perm=np.argsort(order).tolist()) if self.draw(st.booleans()) else y

    def plain(self, x):
        return self.add(self.pick(["Identity", "Neg", "Sum"]), [x], self.shapes[x])

    @contextlib.contextmanager
    def body(self):
        outer = self.nodes, self.shapes
        self.nodes, self.shapes = [], dict(self.shapes)
        yield self.nodes
        self.nodes, self.shapes = outer

    def summary(self, depth):
        """A few steps, and then a number that depends on the last value's order and shape."""
        for _ in range(self.draw(st.integers(1, 3))):
            last = self.step(depth + 1)
        sizes = self.add("Cast", [self.add("Shape", [last])], to=TensorProto.FLOAT)
        both = self.add("Concat", [sizes, self.add("Reshape", [last, self.ints([-1])])], axis=0)
        return self.add("ReduceL2", [self.add("CumSum", [both, self.ints(0)])], keepdims=0)

    def branch(self, x, depth):
        sides = {}
        for side in ("then_branch", "else_branch"):
            with self.body() as nodes:
                sides[side] = helper.make_graph(nodes[:0], side, [], [floats(self.summary(depth), [])])
                sides[side].node.extend(nodes)
        return self.add("Add", [x, self.add("If", ["flag"], **sides)], self.shapes[x])

    def loop(self, x, depth):
        self.count += 1
        step, go, carried = (f"{name}{self.count}" for name in ("step", "go", "carried"))
        with self.body() as nodes:
            self.shapes[carried] = self.shapes[x]
            result, again = self.add("Add", [carried, self.summary(depth)]), self.add("Identity", [go])
        info = helper.make_tensor_value_info
        inputs = [
            info(step, TensorProto.INT64, []),
            info(go, TensorProto.BOOL, []),
            floats(carried, [None] * len(self.shapes[x])),
        ]
        graph = helper.make_graph(nodes, "body", inputs, [info(again, TensorProto.BOOL, []), floats(result, None)])
        return self.add("Loop", [self.ints(2), "flag", x], self.shapes[x], body=graph)


def floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


@st.composite
def view_graphs(draw, control_flow=True):
    """A model, and a feed for each of SIZES."""
    builder = Builder(draw, draw(st.sampled_from([12, 13, 18])))
    dims = st.lists(st.sampled_from(["N", "M", "N", "M", 1, 1, 2, 3, 4, 6, 0]), min_size=1, max_size=4)
    declared = {name: draw(dims) for name in ("w", "x")}
    builder.shapes = {name: tuple(SIZES[0].get(dim, dim) for dim in shape) for name, shape in declared.items()}
    made = [builder.step(0 if control_flow else 2) for _ in range(draw(st.integers(2, 8)))]
    outputs = dict.fromkeys([made[-1], *draw(st.lists(st.sampled_from(made), max_size=2))])
    inputs = [
        *(floats(*pair) for pair in declared.items()),
        helper.make_tensor_value_info("flag", TensorProto.BOOL, []),
    ]
    graph = helper.make_graph(
        builder.nodes, "g", inputs, [floats(name, None) for name in outputs], builder.weights.values()
    )
    feeds = []
    for index, sizes in enumerate([SIZES[0], *SIZES]):
        shapes = {name: [sizes.get(dim, dim) for dim in shape] for name, shape in declared.items()}
        feed = {name: np.arange(math.prod(shape), dtype=np.float32).reshape(shape) for name, shape in shapes.items()}
        feeds.append(feed | {"flag": np.array(index != 1)})
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", builder.opset)]), feeds
