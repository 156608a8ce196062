"""What each profiler means by its names and categories, in perflab's terms."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from perflab.timeline.chrome_json import Event

CLOCK_MARK = "perflab clock"
ORT_CAP = "profile_truncated"
_COLLECTIVE = re.compile(
    r"^(nccl|gloo|mpi|ucc|xccl):|^(c10d::|_c10d_functional::|record_param_comms|ncclKernel|ncclDevKernel)"
    r"|^(c_)?(all_?reduce|all_?gather|reduce_?scatter|all_?to_?all)|^(c_broadcast|send_v2|recv_v2)"
)
_TORCH = {
    "cpu_op": "operator",
    "Operator": "operator",
    "user_annotation": "user",
    "gpu_user_annotation": "annotation",
    "python_function": "python",
    "cuda_runtime": "runtime",
    "cuda_driver": "runtime",
    "xpu_runtime": "runtime",
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "gpu_memset": "copy",
    "Trace": "window",
    # As older releases have them. The oldest gave no category.
    "Runtime": "runtime",
    "Kernel": "kernel",
    "Memcpy": "copy",
    "Memset": "copy",
    "": "operator",
}
_TORCH_PHASES = {
    "enumerate(DataLoader)#": "data",
    "nn.Module: ": "forward",
    "DistributedDataParallel.forward": "forward",
    "autograd::engine::evaluate_function: ": "backward",
    "Optimizer.": "optimizer",
    "ProfilerStep#": "step",
}
_PADDLE = {
    "Operator": "operator",
    "PythonOp": "operator",
    "Dataloader": "data",
    "Forward": "forward",
    "Backward": "backward",
    "Optimization": "optimizer",
    "ProfileStep": "step",
    "PythonUserDefined": "user",
    "UserDefined": "framework",
    "OperatorInner": "framework",
    "DygraphKernelLaunch": "framework",
    "StaticKernelLaunch": "framework",
    "CudaRuntime": "runtime",
    "Kernel": "kernel",
    "Memcpy": "copy",
    "Memset": "copy",
    "Communication": "communication",
}
_PADDLE_DURATION = re.compile(r"\[[\d.]+ [mun]?s\]$")


class Meaning(NamedTuple):
    """The category `window` marks the stretch that was recorded, and is no event."""

    name: str
    category: str
    source: str
    on_device: bool = False
    detail: str = ""


Dialect = Callable[[Event], Meaning]


def dialect_of(categories: Collection[str], names: Collection[str]) -> Dialect:
    if any(
        each in categories for each in ("cpu_op", "user_annotation", "cuda_runtime", "gpu_memcpy", "python_function")
    ):
        return torch
    if _PADDLE.keys() & categories and any(_PADDLE_DURATION.search(name) for name in names):
        return paddle
    if {*categories} <= _TORCH.keys() and any(name.startswith("aten::") for name in names):
        return torch
    if {"Session", "Node"} & {*categories} and {*categories} <= {"Session", "Node", "Kernel", "Api"}:
        return onnxruntime
    return viztracer if {"fee", "FEE"} & {*categories} else plain


def torch(event: Event) -> Meaning:
    name, category = event.name, _TORCH.get(event.cat, event.cat)
    on_device = category in ("kernel", "copy", "annotation")
    if category in ("operator", "user", "python"):
        category = next((phase for start, phase in _TORCH_PHASES.items() if name.startswith(start)), category)
    if category in ("operator", "user", "kernel") and _COLLECTIVE.search(name):
        category = "communication"
    return Meaning(name, category, "torch", on_device)


def paddle(event: Event) -> Meaning:
    name, category = event.name.removesuffix(" dygraph"), _PADDLE.get(event.cat, event.cat)
    on_device = category in ("kernel", "copy")
    if category in ("operator", "kernel") and _COLLECTIVE.search(name.removeprefix("pd_op.")):
        category = "communication"
    return Meaning(name, category, "paddle", on_device)


def without_duration(name: str) -> str:
    """Paddle ends each name with the likes of `[179.887 us]`."""
    return name.rpartition("[")[0] if name.endswith("s]") else name


def onnxruntime(event: Event) -> Meaning:
    if event.cat == "Node" and event.name.endswith("_kernel_time"):
        node = event.name.removesuffix("_kernel_time")
        return Meaning(str(event.arguments().get("op_name", node)), "operator", "onnxruntime", detail=node)
    category = {"Kernel": "kernel", "Api": "runtime"}.get(event.cat, "framework")
    return Meaning(
        event.name, "forward" if event.name == "model_run" else category, "onnxruntime", category == "kernel"
    )


def dropped_by_ort(event: Event) -> int:
    count = str(event.arguments().get("dropped_event_count"))
    return int(count) if count.isdecimal() else 0


def viztracer(event: Event) -> Meaning:
    return Meaning(event.name, "python" if event.cat.lower() == "fee" else event.cat or "user", "viztracer")


def plain(event: Event) -> Meaning:
    return Meaning(event.name, event.cat or "user", "file", event.cat in ("kernel", "copy"))
