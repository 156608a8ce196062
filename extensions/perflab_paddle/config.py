"""Settings as Paddle Inference's own, and as the code that sets them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paddle import inference

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings
from perflab_paddle.catalogue import LEGACY_OPT_IN, LEVELS, PIR_OPT_IN
from perflab_paddle.files import PIR, weights_of

_SWITCHES = ("onednn", "memory_optim")
# A method's name, then its arguments.
Call = tuple[Any, ...]
_RUN = """\
predictor = inference.create_predictor(config)  # and predictor.clone() for each other thread that calls

def run(inputs):
    for name, value in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(value)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
"""


def make_config(model: Path, settings: Settings) -> Any:
    return _configure(model, settings)[0]


def config_calls(model: Path, settings: Settings) -> list[Call]:
    """What `make_config` does to a fresh Config."""
    return _configure(model, settings)[1]


def _configure(model: Path, settings: Settings) -> tuple[Any, list[Call]]:
    config, made = inference.Config(str(model), str(weights_of(model) or "")), []
    for method, *arguments in _calls(config, model, settings):
        getattr(config.pass_builder() if method == "set_passes" else config, method)(*arguments)
        made.append((method, *arguments))
    return config, made


def _calls(config: Any, model: Path, settings: Settings) -> Iterator[Call]:
    """Each is made before the next is asked for."""
    yield ("disable_gpu",)
    yield "set_cpu_math_library_num_threads", settings.threads or config.cpu_math_library_num_threads()
    options = _switches(settings)
    if "onednn" in options:
        yield ("enable_onednn" if options["onednn"] else "disable_onednn",)
        if config.onednn_enabled() != options["onednn"]:
            raise PerflabError("This build of Paddle has no oneDNN.")
    yield from _for_pir(settings, options) if model.suffix == PIR else _for_legacy(config, settings, options)
    yield from (("delete_pass", name) for name in settings.off)


def _switches(settings: Settings) -> dict[str, bool]:
    for key, value in settings.options.items():
        if key not in _SWITCHES:
            raise PerflabError(f"No option {key!r} in paddle. {suggest(key, _SWITCHES)}")
        if value not in (0, 1):
            raise PerflabError(f"The option {key!r} must be true or false, not {value!r}.")
    return {key: bool(value) for key, value in settings.options.items()}


def _for_pir(settings: Settings, options: dict[str, bool]) -> Iterator[Call]:
    if options.get("memory_optim"):
        raise PerflabError(
            "Paddle has 'memory_optim' only for .pdmodel programs. For PIR, inplace_pass is the nearest."
        )
    if settings.level:
        yield "set_optimization_level", LEVELS.index(settings.level)
    if added := [name for name in settings.on if name in PIR_OPT_IN]:
        yield "enable_custom_passes", added, False


def _for_legacy(config: Any, settings: Settings, options: dict[str, bool]) -> Iterator[Call]:
    if settings.level == "basic":
        raise PerflabError("For a .pdmodel program Paddle has only the levels 'none' and 'all'.")
    yield "switch_ir_optim", settings.level != "none"
    if options.get("memory_optim"):
        yield ("enable_memory_optim",)
    added = [name for name in settings.on if name in LEGACY_OPT_IN]
    if "inplace_op_var_pass" in added and config.onednn_enabled():
        raise PerflabError("inplace_op_var_pass fails beside the oneDNN passes. Add --option onednn=false.")
    if added:
        passes = [*config.pass_builder().all_passes(), *added]
        # With oneDNN off, Paddle drops additions. With it on but none of its passes listed, it gets no operator.
        yield ("enable_onednn",)
        yield "set_passes", passes


def recipe(model: Path, settings: Settings, path: str) -> str:
    weights = str(Path(path).with_suffix(file.suffix)) if (file := weights_of(model)) else ""
    lines = ["from paddle import inference", "", f"config = inference.Config({path!r}, {weights!r})"]
    for method, *arguments in config_calls(model, settings):
        owner = "config.pass_builder()" if method == "set_passes" else "config"
        lines.append(f"{owner}.{method}({', '.join(map(repr, arguments))})")
    return "\n".join([*lines, _RUN])
