"""Settings as OpenVINO's properties."""

import dataclasses
import functools
import os
from typing import Any

import openvino as ov

from perflab.core.errors import PerflabError, suggest
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.engines.protocol import Settings

STATIC, _DEVICE = "static", "device"
PRECISION, THREADS = "INFERENCE_PRECISION_HINT", "INFERENCE_NUM_THREADS"
_AUTO = "AUTO"
# The core takes these for any device, and no device lists them.
_CACHE = ("CACHE_DIR", "CACHE_MODE")


@functools.cache
def core() -> Any:
    return ov.Core()


def device_of(settings: Settings) -> str:
    return str(settings.options.get(_DEVICE, "CPU")).upper()


def properties_of(settings: Settings) -> dict[str, str]:
    """Left alone, OpenVINO computes in 16 bits where the processor can."""
    given = {key.upper(): value for key, value in settings.options.items() if key not in (STATIC, _DEVICE)}
    threads = {THREADS: settings.threads} if settings.threads else {}
    # AUTO would start on the CPU and change device in the middle of the timing.
    steady = {"ENABLE_STARTUP_FALLBACK": False} if is_auto(settings) else {}
    return {key: _as_text(value) for key, value in ({PRECISION: "f32"} | steady | threads | given).items()}


def is_auto(settings: Settings) -> bool:
    return device_of(settings).partition(":")[0] == _AUTO


def without_cache(settings: Settings) -> Settings:
    """A model that comes from the cache goes through no pass."""
    return dataclasses.replace(settings, options={k: v for k, v in settings.options.items() if k.upper() not in _CACHE})


def check_settings(settings: Settings) -> None:
    if names := (*settings.on, *settings.off):
        raise PerflabError(f"OpenVINO has no switch for {names[0]!r}, or for any of its passes. Race its options.")
    device, devices = device_of(settings), core().available_devices
    candidates = [device]
    if is_auto(settings):
        candidates = device.partition(":")[2].split(",") if ":" in device else devices
    # A kind of device stands for the first of its kind, and a minus leaves it out of AUTO's choice.
    known = [*devices, *(each.partition(".")[0] for each in devices)]
    if unknown := [
        each for each in candidates if each not in known and not (each.startswith("-") and is_auto(settings))
    ]:
        raise PerflabError(f"OpenVINO finds no device {unknown[0]!r}. {suggest(unknown[0], [*devices, _AUTO])}")
    if settings.options.get(STATIC, False) not in (0, 1):
        raise PerflabError(f"The option {STATIC!r} must be true or false, not {settings.options[STATIC]!r}.")
    owners = [_AUTO, *([each for each in candidates if each in known] or devices)] if is_auto(settings) else [device]
    supported = (pair for each in owners for pair in core().get_property(each, "SUPPORTED_PROPERTIES").items())
    writable = [*(name for name, access in supported if access != "RO"), *_CACHE]
    for key in (key.upper() for key in settings.options if key not in (STATIC, _DEVICE)):
        if key == THREADS:
            raise PerflabError(f"Set {THREADS!r} with --threads.")
        if key not in writable:
            hint = suggest(key, [STATIC, _DEVICE, *writable])
            raise PerflabError(f"No option {key!r} for OpenVINO's {device}. {hint}")
        value = properties_of(settings)[key]
        if key == "CACHE_DIR":
            _check_folder(value)
            continue
        if key == "CACHE_MODE" and "CACHE_DIR" not in properties_of(settings):
            raise PerflabError("Without CACHE_DIR there is no cache, so CACHE_MODE would change nothing.")
        try:
            core().compile_model(_tiny_model(), device, {key: value})
        except RuntimeError:
            raise PerflabError(f"OpenVINO's {key} can't be {value!r}.") from None


def _check_folder(value: str) -> None:
    """OpenVINO makes the folder. If it can't write there, it goes on with no cache and no word."""
    folder = as_path(value, "option CACHE_DIR").absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        raise PerflabError(
            f"OpenVINO can't keep its cache in {without_home(value)!r}. Name a folder that you can write."
        )


def _tiny_model() -> Any:
    """Values are checked only when a model is compiled."""
    source = ov.opset13.parameter([1], ov.Type.f32)
    return ov.Model([ov.opset13.relu(source)], [source])


def _as_text(value: object) -> str:
    return ("YES" if value else "NO") if isinstance(value, bool) else str(value)
