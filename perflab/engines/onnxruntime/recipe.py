"""Settings as plain onnxruntime code."""

from perflab.engines.onnxruntime.options import attributes_of, entries_of, fixed_dimensions
from perflab.engines.onnxruntime.providers import CPU, chosen_provider
from perflab.engines.protocol import Settings


def recipe(settings: Settings, path: str) -> str:
    lines = ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
    for key, value in attributes_of(settings).items():
        written = f"ort.{type(value).__name__}.{value.name}" if hasattr(value, "name") else repr(value)
        lines.append(f"options.{key} = {written}")
    lines += [f"options.add_session_config_entry{entry!r}" for entry in entries_of(settings).items()]
    lines += [f"options.add_free_dimension_override_by_name{dim!r}" for dim in fixed_dimensions(settings).items()]
    provider, own = chosen_provider(settings)
    arguments = f"{path!r}, options, providers={[CPU] if provider == CPU else [(provider, own), CPU]!r}"
    arguments += f", disabled_optimizers={list(settings.off)!r}" if settings.off else ""
    lines += [f"session = ort.InferenceSession({arguments})", ""]
    return "\n".join([*lines, "def run(inputs):", "    return session.run(None, inputs)", ""])
