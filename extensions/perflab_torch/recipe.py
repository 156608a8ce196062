"""Settings as plain torch code. A module has no file, so its code starts from a variable called `model`."""

from dataclasses import dataclass
from pathlib import Path

from perflab.engines.pretrained import CONFIG, is_causal, is_pretrained, read_config
from perflab.engines.protocol import Settings
from perflab_torch import files, options, pretrained

_GENERATE = """
@torch.inference_mode()
def generate(tokens, new_tokens):  # from a list of token ids to the ids that follow
    fed, cache, made = torch.tensor([tokens], device=module.device), None, []
    for _ in range(new_tokens):
        outputs = module(fed, {keyword}=cache, use_cache=True)
        fed, cache = outputs.logits[:, -1:].argmax(-1), outputs.past_key_values
        made.append(int(fed))
    return made
"""


@dataclass(frozen=True)
class _Tensor:
    name: str

    def __repr__(self) -> str:
        return f"tensors[{self.name!r}]"


def recipe(model: Path, settings: Settings, path: str) -> str:
    exported, device = files.is_exported(model), str(options.device_of(settings))
    moved = "" if device == "cpu" else f".to({device!r})"
    lines = ["import torch", "", *([f"torch.set_num_threads({settings.threads})"] if settings.threads else [])]
    if is_pretrained(model):
        name, _, revision = path.removeprefix("hf://").removesuffix(CONFIG).partition("@" if "://" in path else "\0")
        where = f"{name or '.'!r}, revision={revision!r}" if revision else repr(name or ".")
        lines.insert(1, "import transformers")
        loader = f"transformers.{pretrained.class_name(model)}"
        lines.append(f"module = {loader}.from_pretrained({where}, dtype=torch.float32){moved}")
    elif exported:
        lines.append(f"module = torch.export.load({path!r}).module(){moved}")
    else:
        lines.append(f"module = model{moved}  # your own, in eval mode")
    if not (exported or is_pretrained(model)) and settings.level == options.EXPORTED:
        lines.append("module = torch.export.export(module, example_arguments).module()  # a tuple of your tensors")
    if settings.level == options.COMPILE:
        if own := {key: value for key, value in options.inductor_options(settings).items() if key != "compile_threads"}:
            lines += ["import torch._inductor.config", *(f"torch._inductor.config.{k} = {v!r}" for k, v in own.items())]
        more = "".join(f", {key}={value}" for key, value in options.compile_arguments(settings).items())
        target = "module.forward" if is_pretrained(model) else "module"
        lines.append(f"{target} = torch.compile({target}{more})")
    if is_pretrained(model) and is_causal(read_config(model)):
        keyword = pretrained.cache_keyword(getattr(pretrained.import_transformers(), pretrained.class_name(model)))
        return "\n".join([*lines, _GENERATE.format(keyword=keyword)])
    lines += [
        "",
        "@torch.inference_mode()",
        "def run(inputs):",
        f"    tensors = {{name: torch.as_tensor(value){moved} for name, value in inputs.items()}}",
        f"    return module({_arguments(model)})",
    ]
    return "\n".join(lines) + "\n"


def _arguments(model: Path) -> str:
    if is_pretrained(model):
        return "**tensors"
    example = (files.read_program if files.is_exported(model) else files.read_module)(model)[1]
    args, kwargs = example.fill({spec.name: _Tensor(spec.name) for spec in files.read_inputs(model)})
    return ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
