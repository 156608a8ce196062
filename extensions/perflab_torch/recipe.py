"""Settings as plain torch code. A module has no file, so its code starts from a variable called `model`."""

from dataclasses import dataclass
from pathlib import Path

from perflab.engines.protocol import Settings
from perflab_torch import files, options


@dataclass(frozen=True)
class _Tensor:
    name: str

    def __repr__(self) -> str:
        return f"tensors[{self.name!r}]"


def recipe(model: Path, settings: Settings, path: str) -> str:
    exported, device = files.is_exported(model), str(options.device_of(settings))
    example = (files.read_program if exported else files.read_module)(model)[1]
    args, kwargs = example.fill({spec.name: _Tensor(spec.name) for spec in files.read_inputs(model)})
    arguments = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
    moved = "" if device == "cpu" else f".to({device!r})"
    lines = ["import torch", "", *([f"torch.set_num_threads({settings.threads})"] if settings.threads else [])]
    if exported:
        lines.append(f"module = torch.export.load({path!r}).module(){moved}")
    else:
        lines.append(f"module = model{moved}  # your own, in eval mode")
    if not exported and settings.level == options.EXPORTED:
        lines.append("module = torch.export.export(module, example_arguments).module()  # a tuple of your tensors")
    if settings.level == options.COMPILE:
        if own := {key: value for key, value in options.inductor_options(settings).items() if key != "compile_threads"}:
            lines += ["import torch._inductor.config", *(f"torch._inductor.config.{k} = {v!r}" for k, v in own.items())]
        more = "".join(f", {key}={value}" for key, value in options.compile_arguments(settings).items())
        lines.append(f"module = torch.compile(module{more})")
    lines += [
        "",
        "@torch.inference_mode()",
        "def run(inputs):",
        f"    tensors = {{name: torch.as_tensor(value){moved} for name, value in inputs.items()}}",
        f"    return module({arguments})",
    ]
    return "\n".join(lines) + "\n"
