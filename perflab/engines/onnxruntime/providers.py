"""Choosing an execution provider, and noticing when onnxruntime uses the CPU's in its place."""

import dataclasses
import functools
import os
from typing import Any, NamedTuple

import onnxruntime as ort

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings

CPU = "CPUExecutionProvider"
NO_NODE = "took no node"
_KEY = "provider"
# Before 1.24, only the most verbose log says where nodes went.
TELLS_PLACEMENTS = hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")
_ON_CUDA = ("cuda", "tensorrt", "nvtensorrtrtx")
_COMPILERS = ("tensorrt", "nvtensorrtrtx", "coreml", "openvino", "migraphx", "qnn", "nnapi", "vitisai")


class Placement(NamedTuple):
    """A node, as it was when a provider took it."""

    provider: str
    op: str
    node: str


def is_provider_option(key: str) -> bool:
    return key.partition(".")[0] == _KEY


def chosen_provider(settings: Settings) -> tuple[str, dict[str, str]]:
    """The provider's full name, and its own options, which are given as `provider.KEY`."""
    wanted = str(settings.options.get(_KEY, CPU))
    here = {_short(name): name for name in ort.get_available_providers()}
    if _short(wanted) not in here:
        if _short(wanted) in map(_short, ort.get_all_providers()):
            raise PerflabError(
                f"This build of onnxruntime has no provider {wanted!r}, and would run on the CPU without a word. "
                f"It has: {', '.join(here)}."
            )
        raise PerflabError(f"No provider {wanted!r} in onnxruntime. {suggest(_short(wanted), here)}")
    own = provider_options(wanted, settings)
    if own and here[_short(wanted)] == CPU:
        raise PerflabError(f"The CPU provider would ignore 'provider.{next(iter(own))}'. Name another in 'provider'.")
    if is_on_cuda(wanted) and not own.get("device_id", "0").isdecimal():
        raise PerflabError(f"The option 'provider.device_id' must be a whole number, not {own['device_id']!r}.")
    return here[_short(wanted)], own


def provider_options(provider: str, settings: Settings) -> dict[str, str]:
    """Left alone, CUDA's provider rounds float32 products to TF32's 10 bits, and OpenVINO's ignores the threads."""
    given = {key.partition(".")[2]: str(value) for key, value in settings.options.items() if key.startswith(f"{_KEY}.")}
    threads = {"num_of_threads": str(settings.threads)} if settings.threads else {}
    return {"cuda": {"use_tf32": "0"}, "openvino": threads}.get(_short(provider), {}) | given


def without_provider(settings: Settings) -> Settings:
    return dataclasses.replace(
        settings, options={k: v for k, v in settings.options.items() if not is_provider_option(k)}
    )


def compiles_nodes(provider: str) -> bool:
    return _short(provider) in _COMPILERS


def is_on_cuda(provider: str) -> bool:
    return _short(provider) in _ON_CUDA


def device_of(settings: Settings) -> tuple[str, int] | None:
    """Where inputs and outputs can be kept between calls, if that is not the CPU's memory."""
    on_cuda = is_on_cuda(str(settings.options.get(_KEY, CPU)))
    return ("cuda", int(settings.options.get(f"{_KEY}.device_id", 0))) if on_cuda else None


def variables_of(provider: str) -> dict[str, str]:
    """Defaults for the environment. TensorRT's provider has no option for TF32, and NVIDIA's libraries obey this."""
    return {"NVIDIA_TF32_OVERRIDE": "0"} if _short(provider) == "tensorrt" else {}


@functools.cache
def prepare_provider(provider: str) -> None:
    """pip puts CUDA's libraries where the system doesn't look for them."""
    for name, value in variables_of(provider).items():
        os.environ.setdefault(name, value)
    if is_on_cuda(provider) and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()


def require_provider(session: Any, provider: str) -> None:
    """Refuse a session that would run wholly on the CPU, whose figures would pass for the provider's."""
    if provider not in session.get_providers():
        raise _fell_back(provider, "failed to start", "Check its drivers and libraries")
    if provider != CPU and TELLS_PLACEMENTS:
        require_nodes(placements(session), provider)


def require_nodes(placed: list[Placement], provider: str) -> None:
    if all(each.provider != provider for each in placed):
        raise _fell_back(provider, NO_NODE, "Choose another provider")


def fallback_notes(session: Any, provider: str) -> list[str]:
    if provider == CPU:
        return []
    if not TELLS_PLACEMENTS:
        return [f"onnxruntime {ort.__version__} doesn't say how much of the model {provider} left to the CPU."]
    placed = placements(session)
    if not (left := sum(each.provider == CPU for each in placed)):
        return []
    return [f"onnxruntime fell back to the CPU for {left:,} of {len(placed):,} nodes, which {provider} didn't take."]


def placements(session: Any) -> list[Placement]:
    parts = session.get_provider_graph_assignment_info()
    return [Placement(part.ep_name, node.op_type, node.name) for part in parts for node in part.get_nodes()]


def _fell_back(provider: str, cause: str, advice: str) -> PerflabError:
    return PerflabError(
        f"{provider} {cause}, so onnxruntime fell back to the CPU for the whole model. "
        f"{advice}, or leave out the option {_KEY!r} to measure the CPU."
    )


def _short(name: str) -> str:
    return name.lower().removesuffix("executionprovider")
