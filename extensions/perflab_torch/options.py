"""perflab's settings as torch's: the level, Inductor's switches, and the device."""

from typing import Any

from perflab.core.errors import PerflabError, suggest
from perflab.engines.protocol import Settings

LEVELS = EAGER, EXPORTED, COMPILE = ("eager", "exported", "compile")
DEVICE = "device"
_COMPILE_ARGUMENTS = ("dynamic", "fullgraph")
PASSES = {
    "pattern_matcher": "Replaces known patterns, such as attention, by fused operators",
    "joint_graph_constant_folding": "Computes uniform constants ahead",
    "split_cat_fx_passes": "Removes splits and concatenations that undo each other",
    "reorder_for_locality": "Moves operators next to their readers",
    "layout_optimization": "Runs convolutions with the channels last",
    "epilogue_fusion": "Fuses elementwise work into the matrix product before it",
    "inplace_buffers": "Lets kernels write over their input",
    "allow_buffer_reuse": "Reuses freed buffers",
    "freezing": "Takes weights for constants, to fold and repack them",
    "max_autotune": "Times several kernels for each matrix product, and keeps the quickest",
    "cpp_wrapper": "Calls the kernels from C++, not Python",
}


def inductor_options(settings: Settings) -> dict[str, Any]:
    import torch._inductor

    own = {key: value for key, value in settings.options.items() if key not in (DEVICE, "mode", *_COMPILE_ARGUMENTS)}
    mode = torch._inductor.list_mode_options(settings.options["mode"]) if "mode" in settings.options else {}
    # Inductor's helper processes would go on working while this one is suspended.
    return {"compile_threads": 1} | mode | dict.fromkeys(settings.on, True) | dict.fromkeys(settings.off, False) | own


def compile_arguments(settings: Settings) -> dict[str, bool]:
    return {key: bool(settings.options[key]) for key in _COMPILE_ARGUMENTS if key in settings.options}


def device_of(settings: Settings) -> Any:
    import torch

    try:
        device = torch.device(str(settings.options.get(DEVICE, "cpu")).lower())
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise PerflabError(f"The device is cpu, cuda or cuda:N, not {settings.options[DEVICE]!r}.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise PerflabError(f"torch {torch.__version__} finds no device {str(device)!r} here.")
    return device


def check_settings(settings: Settings, exported: bool) -> None:
    device_of(settings)
    if exported and settings.level == EAGER:
        raise PerflabError("An exported program has no eager form. Pass the module itself.")
    for name in (*settings.on, *settings.off):
        if name not in PASSES:
            raise PerflabError(f"No pass {name!r} in torch. {suggest(name, PASSES)}")
    keys = [key for key in settings.options if key != DEVICE]
    for key in keys:
        _check_option(key, settings.options[key])
    if (names := [*settings.on, *settings.off, *keys]) and settings.level != COMPILE:
        raise PerflabError(f"{names[0]!r} has an effect only under torch.compile. Add --level compile.")


def _check_option(key: str, value: object) -> None:
    import torch._inductor.config

    if key == "mode":
        if value not in (modes := torch._inductor.list_mode_options()):
            raise PerflabError(f"No mode {value!r} in torch.compile. {suggest(str(value), modes)}")
        return
    known = torch._inductor.config.get_config_copy() | dict.fromkeys(_COMPILE_ARGUMENTS, False)
    if key not in known:
        hint = suggest(key, [DEVICE, "mode", *known], "torch._inductor.list_options() lists them.")
        raise PerflabError(f"No option {key!r} in torch. {hint}")
    if isinstance(known[key], int) and not isinstance(value, int):
        wanted = "true or false" if isinstance(known[key], bool) else "a whole number"
        raise PerflabError(f"The option {key!r} must be {wanted}, not {value!r}.")
