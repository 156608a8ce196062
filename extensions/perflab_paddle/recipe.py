"""Settings as plain Paddle Inference code."""

from pathlib import Path

from perflab.engines.protocol import Settings
from perflab_paddle.config import config_calls
from perflab_paddle.files import weights_of

_RUN = """\
predictor = inference.create_predictor(config)  # and predictor.clone() for each other thread that calls

def run(inputs):
    for name, value in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(value)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
"""


def recipe(model: Path, settings: Settings, path: str) -> str:
    weights = str(Path(path).with_suffix(file.suffix)) if (file := weights_of(model)) else ""
    lines = ["from paddle import inference", "", f"config = inference.Config({path!r}, {weights!r})"]
    for method, *arguments in config_calls(model, settings):
        owner = "config.pass_builder()" if method == "set_passes" else "config"
        lines.append(f"{owner}.{method}({', '.join(map(repr, arguments))})")
    return "\n".join([*lines, _RUN])
