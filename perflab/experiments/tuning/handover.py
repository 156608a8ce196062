"""The winner's file, and plain code that runs it."""

import os
import shutil
from pathlib import Path

from perflab.engines.host import Host
from perflab.experiments.models.drafts import choose_target, draft_of, publish
from perflab.experiments.models.model_files import files_of
from perflab.experiments.models.sources import locate, short_label
from perflab.experiments.racing.lineup import Entrant
from perflab.experiments.workshop import Workshop
from perflab.graph.external_data import weights_name


def target_for(model: object, output: object, suffix: str, shop: Workshop) -> Path:
    return choose_target(
        output, f"{Path(short_label(model)).stem}.tuned{suffix}", locate(model, "model", shop.progress)
    )


def hand_over(winner: Entrant, output: object, shop: Workshop) -> tuple[str | None, str | None]:
    """The model's path, or None for a module that is run as it is; and the code, if the engine can write it.

    A file of the user's that won unchanged is not copied unless `output` asks for it.
    """
    variant, path = winner.variant, None
    model, source = variant.model, locate(variant.model, "model", shop.progress)
    if output is None and winner.file == source and "://" not in str(model):
        path = os.path.expanduser(str(model)) if Path(str(model)).name == winner.file.name else str(source)
    elif not (shop.staging.lives(model) and shop.staging.loads_as_given(variant.engine, model)):
        target = target_for(model, output, winner.file.suffix.lower(), shop)
        with draft_of(target) as draft:
            shop.read(variant, _copy, winner.file, draft)
            publish(draft, target, source)
        path = str(target)
    return path, shop.ask_for(variant, Host.recipe, winner.file, variant.settings, path or "")


def _copy(host: Host, model: Path, draft: Path) -> None:
    _, *weights = files_of(model)
    if weights and model.suffix.lower() == ".onnx":
        import onnx

        # ONNX names its weights' files inside the model, and the copy's must not clash with the original's.
        whole = onnx.load(model, format="protobuf")
        return onnx.save(whole, draft, "protobuf", save_as_external_data=True, location=weights_name(draft.name))
    shutil.copyfile(model, draft)
    for file in weights:
        shutil.copyfile(file, draft.with_suffix(file.suffix.lower()))
