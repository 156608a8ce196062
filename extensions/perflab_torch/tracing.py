"""torch's events for a trace. This module is loaded only after the user has imported torch."""

import contextlib
import threading
from pathlib import Path
from typing import Any

import torch

from perflab.core.errors import PerflabError
from perflab.core.patching import replacing
from perflab.core.span_log import SpanLog
from perflab.timeline.frameworks import timed_loading


class _Inside(threading.local):
    model = False


class TorchTracing:
    """torch marks data loading and the optimiser itself. Forward and backward are marked here."""

    def time_loading(self, log: SpanLog) -> contextlib.AbstractContextManager[object]:
        # Private, but it also serves the iterators that were made before the trace began.
        return replacing(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", timed_loading(log))

    def start(self, log: SpanLog, memory: bool) -> None:
        if torch.autograd.profiler._is_profiler_enabled:
            raise PerflabError("its own profiler is already running")
        # torch records no allocation while it follows every thread.
        threads = torch._C._profiler._ExperimentalConfig(profile_all_threads=not memory)
        self._profile = torch.profiler.profile(profile_memory=memory, experimental_config=threads)
        with contextlib.ExitStack() as stack:
            stack.enter_context(replacing(torch.nn.Module, "__call__", lambda call: _forward(call, log)))
            stack.enter_context(replacing(torch.autograd, "backward", lambda call: _backward(call, log)))
            self._profile.start()
            self._hooks = stack.pop_all()

    def mark(self, name: str) -> contextlib.AbstractContextManager[object]:
        marker: contextlib.AbstractContextManager[object] = torch.profiler.record_function(name)
        return marker

    def stop(self) -> None:
        with self._hooks:
            self._profile.stop()

    def abandon(self) -> None:
        self._hooks.close()
        torch._C._autograd._clear_callbacks()
        torch.autograd.profiler._run_on_profiler_stop()
        # Only stopping it ends the record of allocations, and that would call into CUDA, which a child must not.
        if torch.autograd._profiler_enabled() and not torch.cuda.is_initialized():
            torch.autograd._disable_profiler()

    def save(self, path: Path) -> None:
        vars(self).pop("_profile").export_chrome_trace(str(path))


def _forward(original: Any, log: SpanLog) -> Any:
    """A call of a module that no other module made. Global hooks would make compiled models warn and recompile."""
    inside, compiling = _Inside(), torch.compiler.is_compiling

    def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if compiling() or inside.model:
            return original(module, *arguments, **keywords)
        inside.model, opened = True, [log.open(type(module).__name__, "forward", "torch")]
        try:
            return original(module, *arguments, **keywords)
        finally:
            log.close(opened)
            inside.model = False

    return call


def _backward(original: Any, log: SpanLog) -> Any:
    def call(*arguments: Any, **keywords: Any) -> Any:
        opened = [log.open("autograd.backward", "backward", "torch")]
        try:
            return original(*arguments, **keywords)
        finally:
            log.close(opened)

    return call
