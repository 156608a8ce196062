"""Settings as plain OpenVINO code."""

from pathlib import Path

from perflab.core.paths import without_home
from perflab.engines.protocol import Settings
from perflab_openvino.properties import STATIC, device_of, properties_of
from perflab_openvino.session import fixed_shapes, read_model


def recipe(model: Path, settings: Settings, path: str) -> str:
    lines = ["import openvino as ov", "", "core = ov.Core()", f"model = core.read_model({path!r})"]
    if settings.options.get(STATIC):
        lines.append(f"model.reshape({fixed_shapes(read_model(model), settings)!r})")
    properties = properties_of(settings)
    if folder := properties.pop("CACHE_DIR", None):
        lines.insert(0, "import os")
        lines.append(f"core.set_property({{'CACHE_DIR': os.path.expanduser({without_home(folder)!r})}})")
    lines += [
        f"compiled = core.compile_model(model, {device_of(settings)!r}, {properties!r})",
        "request = compiled.create_infer_request()  # one for each thread that calls",
        "",
        "def run(inputs):  # the next call writes over these outputs",
        "    return list(request.infer(inputs, share_inputs=True, share_outputs=True).values())",
    ]
    return "\n".join(lines) + "\n"
