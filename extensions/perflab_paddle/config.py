"""perflab's settings as Paddle's Config. Which calls have an effect depends on the kind of program."""

from pathlib import Path
from typing import Any

from paddle import inference

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings
from perflab_paddle.catalogue import LEGACY_OPT_IN, LEVELS, PIR_OPT_IN
from perflab_paddle.files import PIR, weights_of

_SWITCHES = ("onednn", "memory_optim")


def make_config(model: Path, settings: Settings) -> Any:
    config = inference.Config(str(model), str(weights_of(model) or ""))
    config.disable_gpu()
    config.set_cpu_math_library_num_threads(settings.threads or config.cpu_math_library_num_threads())
    options = _switches(settings)
    if "onednn" in options:
        (config.enable_onednn if options["onednn"] else config.disable_onednn)()
        if config.onednn_enabled() != options["onednn"]:
            raise PerflabError("This build of Paddle has no oneDNN.")
    (_for_pir if model.suffix == PIR else _for_legacy)(config, settings, options)
    for name in settings.off:
        config.delete_pass(name)
    return config


def _switches(settings: Settings) -> dict[str, bool]:
    for key, value in settings.options.items():
        if key not in _SWITCHES:
            raise PerflabError(f"No option {key!r} in paddle. {suggest(key, _SWITCHES)}")
        if value not in (0, 1):
            raise PerflabError(f"The option {key!r} must be true or false, not {value!r}.")
    return {key: bool(value) for key, value in settings.options.items()}


def _for_pir(config: Any, settings: Settings, options: dict[str, bool]) -> None:
    if options.get("memory_optim"):
        raise PerflabError(
            "Paddle has 'memory_optim' only for .pdmodel programs. For PIR, inplace_pass is the nearest."
        )
    if settings.level:
        config.set_optimization_level(LEVELS.index(settings.level))
    if added := [name for name in settings.on if name in PIR_OPT_IN]:
        config.enable_custom_passes(added, False)


def _for_legacy(config: Any, settings: Settings, options: dict[str, bool]) -> None:
    if settings.level == "basic":
        raise PerflabError("For a .pdmodel program Paddle has only the levels 'none' and 'all'.")
    config.switch_ir_optim(settings.level != "none")
    if options.get("memory_optim"):
        config.enable_memory_optim()
    added = [name for name in settings.on if name in LEGACY_OPT_IN]
    if "inplace_op_var_pass" in added and config.onednn_enabled():
        raise PerflabError("inplace_op_var_pass fails beside the oneDNN passes. Add --option onednn=false.")
    if added:
        passes = [*config.pass_builder().all_passes(), *added]
        # With oneDNN off, Paddle drops additions. With it on but none of its passes listed, it gets no operator.
        config.enable_onednn()
        config.pass_builder().set_passes(passes)
