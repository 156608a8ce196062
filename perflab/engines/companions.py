"""The files that lie beside a language model: its tokenizer, and its configuration."""

import filecmp
import shutil
from pathlib import Path

from perflab.core.files import read_json
from perflab.engines.pretrained import CONFIG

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
    return next(filter(Path.is_file, [companion(model, name), model.with_name(name), *above]), None)


def own_companions(model: Path) -> list[Path]:
    """Those that bear its name, and so can be no other model's."""
    return [each for name in NEEDED if (each := companion(model, name)).name != name and each.is_file()]


def copy_companions(source: Path, target: Path) -> None:
    """For a model that was made from `source`."""
    names = [*NEEDED, *FOR_GENAI * (companion(target, GENAI_CONFIG).name == GENAI_CONFIG)]
    if (genai := find_companion(source, GENAI_CONFIG)) and FOR_GENAI[0] in names:
        names += [GENAI_CONFIG] * (read_json(genai).get("model", {}).get("decoder", {}).get("filename") == target.name)
    for name in names:
        if found := find_companion(source, name):
            shutil.copyfile(found, companion(target, name))


def is_there_already(file: Path, place: Path) -> bool:
    """Whether it is a companion, and `place` has its very contents."""
    known = file.name in (*NEEDED, *FOR_GENAI, GENAI_CONFIG)
    return known and place.is_file() and filecmp.cmp(file, place, shallow=False)
