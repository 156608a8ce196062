"""Giving the user a winner: its file, and plain code that runs it."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from perflab.core.paths import without_home
from perflab.core.progress import Progress
from perflab.engines.pretrained import is_pretrained
from perflab.engines.protocol import Settings
from perflab.engines.server import WorkerServer
from perflab.graph.files import weights_name
from perflab.models.drafts import Output
from perflab.models.files import files_of, written_meta
from perflab.models.language import Language
from perflab.models.sources import label, locate, stem_of
from perflab.runner.context import Context
from perflab.runner.group import PreparedVariant
from perflab.runner.plan import RacePlan
from perflab.workloads.samples.sources import files_among


def output_for(plan: RacePlan, given: object, suffix: str, progress: Progress, mark: str = "tuned") -> Output:
    stem, source = stem_of(plan.model), locate(plan.model, "model", progress)
    return Output(given, stem, f".{mark}{suffix}", source, [plan.inputs, *files_among(plan.samples)])


def hand_over(
    winner: PreparedVariant,
    plan: RacePlan,
    given: object,
    context: Context,
    mark: str = "tuned",
    language: Language | None = None,
) -> dict[str, Any]:
    """For `meta`: the model's path, or None for one that torch runs as it is; and the code, if the engine has any.

    A file of the user's that won unchanged is not copied unless an output is `given`.
    """
    variant, path, files = winner.variant, "", list[Path]()
    model, source = variant.model, locate(variant.model, "model", context.progress)
    if is_pretrained(winner.file):
        path = label(model) if isinstance(model, str | os.PathLike) else str(getattr(model, "name_or_path", ""))
    elif given is None and winner.file == source and not variant.quantized and "://" not in str(model):
        path = os.path.expanduser(str(model)) if Path(str(model)).name == winner.file.name else str(source)
        files = context.pool.reader().call(files_of, winner.file)
    elif not (context.cache.staging.lives(model) and context.cache.staging.loads_as_given(variant.engine, model)):
        output = output_for(plan, given, winner.file.suffix.lower(), context.progress, mark)
        with output.draft() as draft:
            context.pool.reader().call(_copy, winner.file, draft)
            if language:
                language.write_beside(draft)
            files = output.publish(draft)
        path = str(files[0])
    settings = variant.settings if language else settings_in_use(winner, plan.variants[0].engine.name)
    worker, loading = context.pool.runner_of(variant), (winner.file, settings, shown := without_home(path))
    if language:
        code = worker.ask(WorkerServer.generation_recipe, *loading, context.cache.decoder_spec(variant, winner.file))
    else:
        code = worker.ask(WorkerServer.recipe, *loading)
    if code and shown != path:
        code = "import os\n" + re.sub(r"'~[^']*'", lambda text: f"os.path.expanduser({text[0]})", code)
    return {"output": path if files else None, "code": code, **(written_meta(files) if files else {})}


def settings_in_use(winner: PreparedVariant, own_engine: str) -> Settings:
    """A winner was timed alone. In the place of another engine's model, it must share the cores with that engine."""
    engine, settings = winner.variant.engine, winner.variant.settings
    if engine.name == own_engine:
        return settings
    return replace(settings, options={**engine.tunables(winner.file).among_others, **settings.options})


def _copy(model: Path, draft: Path) -> None:
    _, *weights = files_of(model)
    if weights and model.suffix.lower() == ".onnx":
        import onnx

        # ONNX names its weights' files inside the model, and the copy's must not clash with the original's.
        whole = onnx.load(model, format="protobuf")
        return onnx.save(whole, draft, "protobuf", save_as_external_data=True, location=weights_name(draft.name))
    shutil.copyfile(model, draft)
    for file in weights:
        shutil.copyfile(file, draft.with_suffix(file.suffix.lower()))
