"""A module or an exported program, ready to be called, and the graph that it would execute."""

import contextlib
import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.utils import run_and_get_code
from torch.utils._python_dispatch import TorchDispatchMode

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.engines.decoding import Decoder, DecoderSpec
from perflab.engines.pretrained import is_pretrained
from perflab.engines.protocol import ExecutedGraph, PassReport, Session, Settings
from perflab.timing.turns import transfer_seconds
from perflab_torch import files, modules, options, pretrained
from perflab_torch.files import read_inputs
from perflab_torch.options import COMPILE, PASSES

_DEFAULT_THREADS = torch.get_num_threads()
# Inductor reads some options before it is handed any, so they are set for the process, until the next session.
_process_options = contextlib.ExitStack()
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_CALL = re.compile(
    r"^\s+(?:\w+ = )?(?:((?:cpp|triton)_\w*?fused\w*?)_\d+|extern_kernels\.(\w+)|torch\.ops\.\w+\.(\w+))[.(]",
    re.MULTILINE,
)
_CPP_CALL = re.compile(r"^\s+(?:(cpp_fused\w*?)_\d+\(|.*?aoti_torch_(?:cpu|cuda)_(\w+)\()", re.MULTILINE)
_PASSING = re.compile(r"^\s*(?:#|//).*|\w+ = None  # .*", re.MULTILINE)


class RepeatedCall:
    """If the first call changes its arguments, as one with a cache does, each later call gets new ones from `make`."""

    def __init__(self, model: Callable[..., object], make: Callable[[], Arguments]) -> None:
        self._model, self._make = model, make
        self._arguments = make()
        self._original = _digest(self._arguments)
        self._changes: bool | None = None
        self._used = False

    def __call__(self) -> object:
        if self._used:
            self.prepare()
        self._used = self._changes is not False
        args, kwargs = self._arguments
        try:
            with torch.inference_mode():
                return self._model(*args, **kwargs)
        except Exception as error:
            raise PerflabError(f"torch can't run the model: {in_brief(summarise(error))}") from error

    def prepare(self) -> None:
        """Do now what the next call would have to do first."""
        if self._used and self._changes is None:
            self._changes = self._original is None or _digest(self._arguments) != self._original
        if self._used and self._changes:
            self._arguments = self._make()
        self._used = False


class TorchSession(Session):
    """`module` is what is called. `program` is its exported form, if it has one."""

    def __init__(self, file: Path, settings: Settings) -> None:
        self._settings = settings
        torch.set_num_threads(settings.threads or _DEFAULT_THREADS)
        self.threads = torch.get_num_threads()
        self.device = options.device_of(settings)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device.index or 0)
        self.program = self._causal = None
        self._axes: Mapping[str, Mapping[int, str]] = {}
        if files.is_exported(file):
            from torch.export.passes import move_to_device_pass

            program, self.example = files.read_program(file)
            self.program = move_to_device_pass(program, self.device)
        else:
            if is_pretrained(file):
                module, specs = pretrained.load(file)
                self.example, self._axes = pretrained.example_for(specs), pretrained.free_axes(specs)
                self._causal = module.model if isinstance(module, pretrained.Cached) else None
            else:
                module, self.example = files.read_module(file)
            self.module = module.to(self.device)
            if settings.level == options.EXPORTED:
                self.program = self._export()
        if self.program is not None:
            self.module = self.program.module()
        if settings.level == options.COMPILE:
            self._compile(settings)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        arrays = modules.as_arrays(self.bind(inputs)())
        self.output_names = list(arrays)
        return list(arrays.values())

    def bind(self, inputs: Mapping[str, Any]) -> RepeatedCall:
        self._inputs = inputs
        return RepeatedCall(self.module, lambda: modules.arguments(self.example, inputs, self.device))

    def decoder(self, spec: DecoderSpec) -> Decoder | None:
        if (model := self._causal) is None:
            return None
        if self.program is not None:
            raise PerflabError("An exported program can't start from an empty cache. Take --level eager or compile.")
        is_compiled = self._settings.level == COMPILE
        call = (
            torch.compile(model, **{"dynamic": True} | options.compile_arguments(self._settings))
            if is_compiled
            else model
        )
        return pretrained.NativeDecoder(model, call)

    def share(self) -> Session:
        return self

    def figures(self) -> dict[str, float]:
        if self.device.type != "cuda":
            return {}
        transfers = self.transfers(torch.cuda.synchronize) if hasattr(self, "_inputs") else {}
        return {"device_peak_bytes": torch.cuda.max_memory_allocated(), **transfers}

    def transfers(self, wait: Callable[[], object]) -> dict[str, float]:
        inputs = [modules.as_tensor(array) for array in self._inputs.values()]
        outputs = modules.named_tensors(self.bind(self._inputs)()).values()
        return {
            "to_device_s": transfer_seconds(lambda: [each.to(self.device) for each in inputs], wait),
            "from_device_s": transfer_seconds(lambda: [each.cpu() for each in outputs], wait),
        }

    def _export(self) -> Any:
        try:
            return modules.export(self.module, self.example, self._axes)
        except Exception as error:
            raise PerflabError(f"torch can't export the model: {in_brief(summarise(error))}") from error

    def _compile(self, settings: Settings) -> None:
        """The work is done in the first call."""
        from torch._inductor import config

        _process_options.close()
        torch.compiler.reset()
        _process_options.enter_context(config.patch(options.inductor_options(settings)))
        self.module = torch.compile(self.module, **options.compile_arguments(settings))


class _Digester(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: object) -> str | None:
        if not isinstance(value, torch.Tensor):
            return None
        data = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return f"{value.shape} {value.stride()} {hashlib.sha256(data).hexdigest()}"


def _digest(arguments: Arguments) -> bytes | None:
    try:
        _Digester(stream := io.BytesIO()).dump(arguments)
    except Exception:
        return None
    return hashlib.sha256(stream.getbuffer()).digest()


def inspect(file: Path, settings: Settings) -> ExecutedGraph:
    session, compiled = TorchSession(file, settings), settings.level == COMPILE
    shapes = settings.shapes
    zeros = {spec.name: np.zeros(shapes[spec.name], spec.dtype) for spec in read_inputs(file) if spec.name in shapes}
    counters.clear()
    if compiled:
        codes = run_and_get_code(session.bind(session.example.arrays or zeros))[1]
        text = _PASSING.sub("", "\n".join(codes))
        operators = ["".join(groups) for groups in _CALL.findall(text) or _CPP_CALL.findall(text)]
    elif session.program is not None:
        targets = [node.target for node in session.program.graph.nodes if node.op == "call_function"]
        operators = [target.__name__.partition(".")[0] for target in targets]
        text = " ".join(["exported", *operators])
    else:
        operators = _dispatched(session.bind(session.example.arrays))
        text = " ".join(operators)
    counts = {"pattern_matcher": counters["inductor"]["pattern_matcher_count"]}
    reports = []
    for name, description in PASSES.items():
        on = compiled and bool(getattr(config, name))
        reports.append(PassReport(name, description, COMPILE, True, on, counts.get(name) if on else 0, None))
    return ExecutedGraph(Counter(operators), hashlib.sha256(text.encode()).hexdigest(), tuple(reports))


def _dispatched(call: Callable[[], object]) -> list[str]:
    names = []

    class Recorder(TorchDispatchMode):  # type: ignore[misc]
        def __torch_dispatch__(self, op: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
            names.append(op.__name__.partition(".")[0])
            return op(*args, **(kwargs or {}))

    with Recorder():
        call()
    return names
