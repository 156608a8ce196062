"""Settings as onnxruntime's own options, and as the code that sets them."""

import functools
import os
import re
from pathlib import Path
from typing import Any

import onnxruntime as ort

from perflab.core.errors import PerflabError, in_brief, suggest
from perflab.core.files import as_path
from perflab.core.paths import without_home
from perflab.engines.onnxruntime.catalogue import CUSTOM_OPS, LEVEL_NUMBERS, LEVELS, PASSES, STATIC, SWITCHES
from perflab.engines.onnxruntime.providers import CPU, chosen_provider, is_on_cuda, is_provider_option, variables_of
from perflab.engines.protocol import Settings

_CHOICES = {"execution_mode": ort.ExecutionMode, "execution_order": ort.ExecutionOrder}
_COUNTS = ("inter_op_num_threads",)
_ATTRIBUTES = (*SWITCHES, *_CHOICES, *_COUNTS)
_OWN_OPTIONS = {"intra_op_num_threads": "--threads", "graph_optimization_level": "--level"}
_ERRORS_ONLY = 3


def session_options(settings: Settings) -> ort.SessionOptions:
    options = ort.SessionOptions()
    for key, value in attributes_of(settings).items():
        setattr(options, key, value)
    for key, text in entries_of(settings).items():
        options.add_session_config_entry(key, text)
    for name, size in fixed_dimensions(settings).items():
        options.add_free_dimension_override_by_name(name, size)
    for library in libraries_of(settings):
        try:
            options.register_custom_ops_library(str(library))
        except Exception as error:
            cause = re.sub(r".*(with error: |: FAIL : )", "", without_home(str(error)))
            raise PerflabError(
                f"onnxruntime can't load {library.name!r} as a library of custom operators: {in_brief(cause)}"
            ) from None
    return options


def saving_options(settings: Settings, file: Path, weights_apart: bool = True) -> ort.SessionOptions:
    """With the weights apart, the graph is quick to read and may belong to a model of over 2 GB."""
    options = session_options(settings)
    options.optimized_model_filepath, options.log_severity_level = str(file), _ERRORS_ONLY
    if "session.disable_prepacking" not in settings.options:
        # It would only hold each weight a second time, for runs that never come.
        options.add_session_config_entry("session.disable_prepacking", "1")
    if weights_apart:
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    return options


def libraries_of(settings: Settings) -> list[Path]:
    """Absolute, since the system would look elsewhere for a bare name."""
    if CUSTOM_OPS not in settings.options:
        return []
    paths = [as_path(each, f"option {CUSTOM_OPS!r}") for each in str(settings.options[CUSTOM_OPS]).split(os.pathsep)]
    if missing := [each for each in paths if not os.path.isfile(each)]:
        raise PerflabError(f"There is no library {without_home(str(missing[0]))!r}. Check the option {CUSTOM_OPS!r}.")
    return [each.absolute() for each in paths]


def known_levels() -> list[str]:
    """Older versions have no `layout`."""
    numbers = set(map(int, ort.GraphOptimizationLevel.__members__.values()))
    return [level for level in LEVELS if LEVEL_NUMBERS[level] in numbers]


def attributes_of(settings: Settings) -> dict[str, Any]:
    """Those attributes of SessionOptions that aren't left at their defaults."""
    given = {key: _attribute(key, value) for key, value in settings.options.items() if key in _ATTRIBUTES}
    if settings.level:
        given["graph_optimization_level"] = ort.GraphOptimizationLevel(LEVEL_NUMBERS[settings.level])
    return given | ({"intra_op_num_threads": settings.threads} if settings.threads else {})


def entries_of(settings: Settings) -> dict[str, str]:
    opted = {known.opt_in: True for name, known in PASSES.items() if known.opt_in and name in settings.on}
    return {
        key: str(int(value) if isinstance(value, bool) else value)
        for key, value in {**opted, **settings.options}.items()
        if key not in (*_ATTRIBUTES, STATIC, CUSTOM_OPS) and not is_provider_option(key)
    }


def fixed_dimensions(settings: Settings) -> dict[str, int]:
    return dict(settings.dimensions) if settings.options.get(STATIC) else {}


def check_options(settings: Settings) -> None:
    """onnxruntime takes any key as a config entry, and ignores those that it doesn't know."""
    chosen_provider(settings)
    if settings.level and settings.level not in known_levels():
        raise PerflabError(
            f"onnxruntime {ort.__version__} has no level {settings.level!r}. Choose from: {', '.join(known_levels())}."
        )
    for key, value in settings.options.items():
        if own := _OWN_OPTIONS.get(key.removeprefix("session.")):
            raise PerflabError(f"Set {key!r} with {own}.")
        known = (*_ATTRIBUTES, STATIC)
        if key in known:
            _attribute(key, value)
        elif key == CUSTOM_OPS:
            session_options(Settings(options={key: value}))
        elif key not in _config_keys() and not is_provider_option(key):
            hint = suggest(
                key,
                (*known, "provider", CUSTOM_OPS, *_config_keys()),
                otherwise="See onnxruntime's session config keys.",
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
    return bool(value) if key in SWITCHES else value


@functools.cache
def _config_keys() -> frozenset[str]:
    """The keys that this build knows. Nothing lists them, but each stands as a string in its library."""
    library = Path(ort.capi.onnxruntime_pybind11_state.__file__).read_bytes()
    found = re.findall(rb"((?:session|optimization|mlas|ep)\.[a-z0-9_.]+)\0", library)
    return frozenset(key.decode() for key in found)


def recipe(settings: Settings, path: str) -> str:
    provider, own = chosen_provider(settings)
    variables, libraries = variables_of(provider), libraries_of(settings)
    lines = ["import os"] * bool(variables or libraries) + ["import onnxruntime as ort", ""]
    lines += [f"os.environ[{name!r}] = {os.environ.get(name, value)!r}" for name, value in variables.items()]
    lines += ["ort.preload_dlls()"] * (is_on_cuda(provider) and hasattr(ort, "preload_dlls"))
    lines.append("options = ort.SessionOptions()")
    lines += [
        f"options.register_custom_ops_library(os.path.expanduser({without_home(str(each))!r}))" for each in libraries
    ]
    for key, value in attributes_of(settings).items():
        written = f"ort.{type(value).__name__}.{value.name}" if hasattr(value, "name") else repr(value)
        lines.append(f"options.{key} = {written}")
    lines += [f"options.add_session_config_entry{entry!r}" for entry in entries_of(settings).items()]
    lines += [f"options.add_free_dimension_override_by_name{dim!r}" for dim in fixed_dimensions(settings).items()]
    arguments = f"{path!r}, options, providers={[CPU] if provider == CPU else [(provider, own), CPU]!r}"
    arguments += f", disabled_optimizers={list(settings.off)!r}" if settings.off else ""
    lines += [f"session = ort.InferenceSession({arguments})", ""]
    return "\n".join([*lines, "def run(inputs):", "    return session.run(None, inputs)", ""])
