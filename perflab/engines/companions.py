"""The files that lie beside a language model: its tokenizer, and its configuration."""

import filecmp
from pathlib import Path

from perflab.core.errors import PerflabError
from perflab.core.files import read_json
from perflab.engines.pretrained import CONFIG, is_config

TOKENIZER, GENAI_CONFIG = "tokenizer.json", "genai_config.json"
NEEDED = (TOKENIZER, CONFIG)
# onnxruntime-genai reads these, and only under their own names.
FOR_GENAI = ("tokenizer_config.json", "chat_template.jinja")
# On the hub, an export lies in a folder of this name, and the tokenizer above it.
EXPORT_FOLDERS = ("onnx", "openvino")


def companion(model: Path, name: str) -> Path:
    """A file called `model` has its folder to itself. Beside any other, they start with its name."""
    return model.with_name(name if model.stem == "model" else f"{model.stem}.{name}")


def find_companion(model: Path, name: str) -> Path | None:
    above = [model.absolute().parents[1] / name] if model.absolute().parent.name in EXPORT_FOLDERS else []
    # Any program may have a file called config.json.
    is_one = is_config if name == CONFIG else Path.is_file
    return next(filter(is_one, [companion(model, name), model.with_name(name), *above]), None)


def own_companions(model: Path) -> list[Path]:
    """Those that bear its name, and so can be no other model's."""
    return [each for name in NEEDED if (each := companion(model, name)).name != name and each.is_file()]


def companions_for(source: Path, target: Path) -> dict[Path, Path]:
    """For a model that is made from `source`: the place of each, and the file to copy there."""
    names = [*NEEDED, *FOR_GENAI * (companion(target, GENAI_CONFIG).name == GENAI_CONFIG)]
    if (genai := find_companion(source, GENAI_CONFIG)) and FOR_GENAI[0] in names:
        names += [GENAI_CONFIG] * (decoder_file(genai) == target.name)
    return {companion(target, name): found for name in names if (found := find_companion(source, name))}


def decoder_file(config: Path) -> str:
    """In a folder that onnxruntime-genai's builder made."""
    try:
        return Path(read_json(config)["model"]["decoder"]["filename"]).name
    except (KeyError, TypeError):
        raise PerflabError(f"{config.name!r} names no decoder. Name the model's own file.") from None


def is_there_already(file: Path, place: Path) -> bool:
    """Whether it is a companion, and `place` has its very contents."""
    known = file.name in (*NEEDED, *FOR_GENAI, GENAI_CONFIG)
    return known and place.is_file() and filecmp.cmp(file, place, shallow=False)
