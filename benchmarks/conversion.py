"""How much of a conversion the stages account for, and what timing them costs."""

import contextlib
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import paddle
import torch
import transformers
from paddle.jit.dy2static import program_translator

import perflab
from benchmarks.figure import Figure
from perflab.conversion.quiet import quietly
from perflab.conversion.watching import watching

_IMAGE = (1, 3, 224, 224)


class Branching(paddle.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = paddle.nn.Linear(64, 64), paddle.nn.Linear(64, 64)

    def forward(self, x: Any) -> Any:
        if x.sum() > 0:  # noqa: SIM108
            x = self.up(x)
        else:
            x = self.down(x)
        while x.abs().sum() < 1000:
            x = x * 2 + 1
        return x


def measure(scale: float) -> Iterator[Figure]:
    warnings.simplefilter("ignore")
    resnet = paddle.vision.models.resnet18()
    dinov2 = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    cases = {
        "ResNet-18 to Paddle": (resnet, "paddle", {"x": _IMAGE}),
        "a Layer with control flow to Paddle": (Branching(), "paddle", {"x": (1, 64)}),
        "DINOv2-small to ONNX": (dinov2, "onnx", {"pixel_values": _IMAGE}),
    }
    with tempfile.TemporaryDirectory() as folder:
        out = str(Path(folder, "model"))
        for title, (model, to, shapes) in cases.items():
            seconds = perflab.convert(model, to, output=out, shapes=shapes).frame.set_index("stage")["seconds"]
            work = seconds.drop("import", errors="ignore")
            share, top = work["other"] / work.sum(), work.idxmax()
            measured = f"{share:.1%} of {work.sum():.2g} s; the largest is {top}, {work[top] / work.sum():.0%}"
            yield Figure(f"`other`, {title}", measured, "under 15%", share < 0.15)
        stack = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(8))).eval()
        exports = {
            "ResNet-18 to Paddle": lambda: _save(resnet, out, _IMAGE),
            "a Layer with control flow to Paddle": lambda: _save(Branching(), out, (1, 64)),
            "eight linear layers to ONNX": lambda: torch.onnx.export(stack, (torch.ones(1, 64),), out),
        }
        for title, export in exports.items():
            with quietly():
                rivals = {"bare": _inside(contextlib.nullcontext, export), "timed": _inside(watching, export)}
                row = perflab.compare(rivals, 60 * scale).frame.iloc[1]
            measured = f"{row['ratio']:.3f} (95% interval {row['ratio_low']:.3f} to {row['ratio_high']:.3f})"
            yield Figure(f"time with stages over time without, {title}", measured, "under 1.03", row["ratio"] < 1.03)


def _save(layer: Any, prefix: str, shape: tuple[int, ...]) -> None:
    # With Paddle's cache emptied, every stage runs each time.
    program_translator._FUNCTION_CACHE = program_translator.FunctionCache()
    layer.eval()
    paddle.jit.save(layer, prefix, input_spec=[paddle.static.InputSpec(shape)])


def _inside(context: Callable[[], Any], export: Callable[[], object]) -> Callable[[], object]:
    """Both rivals get this frame: Paddle reads the stack for each operator, so every frame costs time."""

    def run() -> object:
        with context():
            return export()

    return run
