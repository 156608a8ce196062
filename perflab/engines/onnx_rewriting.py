"""perflab's passes on ONNX files, for any engine that loads them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from perflab.engines.protocol import Rewriting, Shapes
from perflab.graph.passes.catalogue import PassSpec
from perflab.graph.report import PipelineReport


def _rewrite(
    source: Path, specs: Sequence[PassSpec], target: Path | None, shapes: Shapes, announce: Callable[[str], object]
) -> PipelineReport:
    # The lossy passes and other optimisers import onnxruntime themselves.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from perflab.graph.pipeline import Pipeline
    from perflab.graph.transform import transform

    return transform(source, Pipeline(specs, shapes, announce), target)


ONNX_REWRITING = Rewriting(_rewrite, ".onnx")
