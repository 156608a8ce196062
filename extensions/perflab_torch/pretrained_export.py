"""The steps from a transformers model to ONNX. Each runs in a worker, and `state` passes between them."""

import importlib.util
import logging
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.engines.companions import GENAI_CONFIG, companion

if TYPE_CHECKING:
    from perflab.engines.decoding import DecoderSpec

State = dict[str, Any]
_PLAINLY_WRONG = 0.01


def start(state: State) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    logging.disable(logging.WARNING)
    from perflab_torch import pretrained

    pretrained.import_transformers().AutoModel  # noqa: B018


def build(state: State, config: Path, target: Path) -> str:
    """With onnxruntime-genai's builder. It says why not, if it wrote nothing."""
    if importlib.util.find_spec("onnxruntime_genai") is None:
        return "is not installed"
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        sys.argv = ["builder", "-i", str(config.parent), "-o", folder, "-c", os.path.join(folder, "cache")]
        sys.argv += ["-p", "fp32", "-e", "cpu", "--extra_options", "hf_remote=false", "hf_token=false"]
        sys.argv.append(f"filename={target.name}")
        try:
            runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
            if not _is_right(built := Path(folder, target.name), config):
                return "made a model with other answers"
        except NotImplementedError:
            return "doesn't know this architecture"
        except Exception as error:
            return f"failed on it ({in_brief(summarise(error)).rstrip('.')})"
        for file in Path(folder).iterdir():
            if file.name.startswith(built.name) or (file.name == GENAI_CONFIG == companion(target, file.name).name):
                shutil.move(file, target.with_name(file.name))
    return ""


def _is_right(file: Path, config: Path) -> bool:
    """The builder tells a model's parts by their sizes, and can mistake one. This is a first look, not the check."""
    import numpy as np

    from perflab.accuracy.comparator import Comparator
    from perflab.accuracy.metrics.max_error import Limit
    from perflab.engines.onnxruntime.session import OrtSession
    from perflab.engines.protocol import Settings
    from perflab_torch import pretrained

    tokens, quick = np.arange(8)[None], Settings(level="none", options={"session.disable_prepacking": 1})
    feed = _with_head_sizes(file).first_feed(tokens)
    found, model = OrtSession(file, quick).run(feed)[0], pretrained.load(config)[0].model
    (decoder := pretrained.NativeDecoder(model, model)).begin(1, tokens.size)
    expected = Comparator({"logits": decoder.feed(tokens, tokens.size)}, Limit(_PLAINLY_WRONG))
    return not expected.compare({"logits": found}).differs


def _with_head_sizes(file: Path) -> "DecoderSpec":
    """The builder leaves them open, and other formats can't work them out."""
    import onnx

    from perflab.engines.onnx.decoders import read_decoder

    spec, model = read_decoder(file), onnx.load(file, "protobuf", load_external_data=False)
    shapes = {each.name: each.shape for each in spec.pasts}
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False):
            if size is not None:
                dim.dim_value = size
    file.write_bytes(model.SerializeToString())
    return spec


def load(state: State, config: Path) -> None:
    from perflab_torch import pretrained

    state["module"], state["specs"] = pretrained.load(config)


def capture(state: State) -> None:
    from perflab_torch import modules, pretrained

    example = pretrained.example_for(state["specs"])
    state["outputs"] = list(
        modules.named_tensors(_attempt(state["module"], **modules.arguments(example, example.arrays, None)[1]))
    )
    state["program"] = _attempt(modules.export, state["module"], example, pretrained.free_axes(state["specs"]))


def translate(state: State, opset: int | None) -> int:
    """It gives the opset that was reached."""
    import torch

    names = {"input_names": [each.name for each in state["specs"]], "output_names": state["outputs"]}
    state["onnx"] = _attempt(
        torch.onnx.export, state.pop("program"), opset_version=opset, optimize=False, verbose=False, **names
    )
    return int(state["onnx"].model.opset_imports[""])


def optimise(state: State) -> None:
    _attempt(state["onnx"].optimize)


def save(state: State, target: Path) -> None:
    from perflab.graph.source_traces import drop_source_traces
    from perflab_torch import exporting, pretrained

    drop_source_traces(model := state["onnx"].model)
    exporting.name_dimensions(model, pretrained.free_axes(state["specs"]))
    state["onnx"].save(target)


def _attempt(step: Any, *arguments: Any, **keywords: Any) -> Any:
    """torch wraps the first cause in pages of general advice."""
    try:
        return step(*arguments, **keywords)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ and cause.__cause__ is not error:
            cause = cause.__cause__
        raise PerflabError(in_brief(summarise(cause))) from error
