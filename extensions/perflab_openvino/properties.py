"""perflab's settings as OpenVINO's device and properties."""

import functools
from typing import Any

import openvino as ov

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings

STATIC, _DEVICE = "static", "device"
PRECISION, THREADS = "INFERENCE_PRECISION_HINT", "INFERENCE_NUM_THREADS"


@functools.cache
def core() -> Any:
    return ov.Core()


def device_of(settings: Settings) -> str:
    return str(settings.options.get(_DEVICE, "CPU")).upper()


def properties_of(settings: Settings) -> dict[str, str]:
    """Left alone, OpenVINO computes in 16 bits where the processor can."""
    given = {key.upper(): value for key, value in settings.options.items() if key not in (STATIC, _DEVICE)}
    threads = {THREADS: settings.threads} if settings.threads else {}
    return {key: _as_text(value) for key, value in ({PRECISION: "f32"} | threads | given).items()}


def check_settings(settings: Settings) -> None:
    if names := (*settings.on, *settings.off):
        raise PerflabError(f"OpenVINO has no switch for {names[0]!r}, or for any of its passes. Race its options.")
    device, devices = device_of(settings), core().available_devices
    if device not in devices:
        raise PerflabError(f"OpenVINO finds no device {device!r}. {suggest(device, devices)}")
    if settings.options.get(STATIC, False) not in (0, 1):
        raise PerflabError(f"The option {STATIC!r} must be true or false, not {settings.options[STATIC]!r}.")
    supported = core().get_property(device, "SUPPORTED_PROPERTIES")
    writable = [name for name, access in supported.items() if access != "RO"]
    for key in (key.upper() for key in settings.options if key not in (STATIC, _DEVICE)):
        if key == THREADS:
            raise PerflabError(f"Set {THREADS!r} with --threads.")
        if key not in writable:
            hint = suggest(key, [STATIC, _DEVICE, *writable])
            raise PerflabError(f"No option {key!r} for OpenVINO's {device}. {hint}")
        value = properties_of(settings)[key]
        try:
            core().compile_model(_tiny_model(), device, {key: value})
        except RuntimeError:
            raise PerflabError(f"OpenVINO's {key} can't be {value!r}.") from None


def _tiny_model() -> Any:
    """Values are checked only when a model is compiled."""
    source = ov.opset13.parameter([1], ov.Type.f32)
    return ov.Model([ov.opset13.relu(source)], [source])


def _as_text(value: object) -> str:
    return ("YES" if value else "NO") if isinstance(value, bool) else str(value)
