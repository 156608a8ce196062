"""perflab's settings as onnxruntime's SessionOptions."""

import functools
import re
from pathlib import Path
from typing import Any

import onnxruntime as ort

from perflab.core.errors import PerflabError, suggest
from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES, STATIC
from perflab.engines.onnxruntime.providers import chosen_provider, is_provider_option
from perflab.engines.protocol import Settings

_LEVEL_NUMBERS = dict(zip(LEVELS, (0, 1, 2, 3, 99), strict=True))
_SWITCHES = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute")
_CHOICES = {"execution_mode": ort.ExecutionMode, "execution_order": ort.ExecutionOrder}
_COUNTS = ("inter_op_num_threads",)
_ATTRIBUTES = (*_SWITCHES, *_CHOICES, *_COUNTS)
_OWN_OPTIONS = {"intra_op_num_threads": "--threads", "graph_optimization_level": "--level"}


def session_options(settings: Settings) -> ort.SessionOptions:
    options = ort.SessionOptions()
    for key, value in attributes_of(settings).items():
        setattr(options, key, value)
    for key, text in entries_of(settings).items():
        options.add_session_config_entry(key, text)
    for name, size in fixed_dimensions(settings).items():
        options.add_free_dimension_override_by_name(name, size)
    return options


def attributes_of(settings: Settings) -> dict[str, Any]:
    """Those attributes of SessionOptions that aren't left at their defaults."""
    given = {key: _attribute(key, value) for key, value in settings.options.items() if key in _ATTRIBUTES}
    if settings.level:
        given["graph_optimization_level"] = ort.GraphOptimizationLevel(_LEVEL_NUMBERS[settings.level])
    return given | ({"intra_op_num_threads": settings.threads} if settings.threads else {})


def entries_of(settings: Settings) -> dict[str, str]:
    opted = {known.opt_in: True for name, known in PASSES.items() if known.opt_in and name in settings.on}
    return {
        key: str(int(value) if isinstance(value, bool) else value)
        for key, value in {**opted, **settings.options}.items()
        if key not in (*_ATTRIBUTES, STATIC) and not is_provider_option(key)
    }


def fixed_dimensions(settings: Settings) -> dict[str, int]:
    return dict(settings.dimensions) if settings.options.get(STATIC) else {}


def check_options(settings: Settings) -> None:
    """onnxruntime takes any key as a config entry, and ignores those that it doesn't know."""
    chosen_provider(settings)
    for key, value in settings.options.items():
        if own := _OWN_OPTIONS.get(key.removeprefix("session.")):
            raise PerflabError(f"Set {key!r} with {own}.")
        known = (*_ATTRIBUTES, STATIC)
        if key in known:
            _attribute(key, value)
        elif key not in _config_keys() and not is_provider_option(key):
            hint = suggest(
                key, (*known, "provider", *_config_keys()), otherwise="See onnxruntime's session config keys."
            )
            raise PerflabError(f"No option {key!r} in onnxruntime. {hint}")


def _attribute(key: str, value: Any) -> Any:
    if key in _CHOICES:
        members = {name.lower().removeprefix("ort_"): each for name, each in _CHOICES[key].__members__.items()}
        chosen = members.get(str(value).lower().removeprefix("ort_"))
        if chosen is None:
            raise PerflabError(f"The option {key!r} can't be {value!r}. {suggest(str(value), members)}")
        return chosen
    if not isinstance(value, int) or value < 0 or (key not in _COUNTS and value > 1):
        wanted = "a whole number" if key in _COUNTS else "true or false"
        raise PerflabError(f"The option {key!r} must be {wanted}, not {value!r}.")
    return bool(value) if key in _SWITCHES else value


@functools.cache
def _config_keys() -> frozenset[str]:
    """The keys that this build knows. Nothing lists them, but each stands as a string in its library."""
    library = Path(ort.capi.onnxruntime_pybind11_state.__file__).read_bytes()
    found = re.findall(rb"((?:session|optimization|mlas|ep)\.[a-z0-9_.]+)\0", library)
    return frozenset(key.decode() for key in found)
