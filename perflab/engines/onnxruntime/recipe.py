"""Settings as plain onnxruntime code."""

import os

import onnxruntime as ort

from perflab.core.paths import without_home
from perflab.engines.onnxruntime.options import attributes_of, entries_of, fixed_dimensions, libraries_of
from perflab.engines.onnxruntime.providers import CPU, chosen_provider, is_on_cuda, variables_of
from perflab.engines.protocol import Settings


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
