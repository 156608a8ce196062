"""perflab's settings as onnxruntime's SessionOptions."""

import functools
import re
from pathlib import Path
from typing import Any

import onnxruntime as ort

from perflab.core.errors import PerflabError, suggest
from perflab.engines.onnxruntime.catalogue import LEVELS, PASSES
from perflab.engines.onnxruntime.providers import chosen_provider, is_provider_option
from perflab.engines.protocol import Settings

_LEVEL_NUMBERS = dict(zip(LEVELS, (0, 1, 2, 3, 99), strict=True))
_SWITCHES = ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute")
_CHOICES = {"execution_mode": ort.ExecutionMode, "execution_order": ort.ExecutionOrder}
_COUNTS = ("inter_op_num_threads",)
_OWN_OPTIONS = {"intra_op_num_threads": "--threads", "graph_optimization_level": "--level"}


def session_options(settings: Settings) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel(_LEVEL_NUMBERS[settings.level or "all"])
    options.intra_op_num_threads = settings.threads or 0
    entries = {known.opt_in: True for name, known in PASSES.items() if known.opt_in and name in settings.on}
    for key, value in {**entries, **settings.options}.items():
        if key in (*_SWITCHES, *_CHOICES, *_COUNTS):
            setattr(options, key, _attribute(key, value))
        elif not is_provider_option(key):
            options.add_session_config_entry(key, str(int(value) if isinstance(value, bool) else value))
    return options


def check_options(settings: Settings) -> None:
    """onnxruntime takes any key as a config entry, and ignores those that it doesn't know."""
    chosen_provider(settings)
    for key, value in settings.options.items():
        if own := _OWN_OPTIONS.get(key.removeprefix("session.")):
            raise PerflabError(f"Set {key!r} with {own}.")
        known = (*_SWITCHES, *_CHOICES, *_COUNTS)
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
    if not isinstance(value, int) or value < 0 or (key in _SWITCHES and value > 1):
        wanted = "true or false" if key in _SWITCHES else "a whole number"
        raise PerflabError(f"The option {key!r} must be {wanted}, not {value!r}.")
    return bool(value) if key in _SWITCHES else value


@functools.cache
def _config_keys() -> frozenset[str]:
    """The keys that this build knows. Nothing lists them, but each stands as a string in its library."""
    library = Path(ort.capi.onnxruntime_pybind11_state.__file__).read_bytes()
    found = re.findall(rb"((?:session|optimization|mlas|ep)\.[a-z0-9_.]+)\0", library)
    return frozenset(key.decode() for key in found)
