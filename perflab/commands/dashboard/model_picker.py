"""The fields that say what to run: the model, its shapes and its inputs."""

import inspect
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.passes.listing import list_passes
from perflab.commands.syntax.definition import Variables
from perflab.core.notebook import current_shell
from perflab.core.result import Result
from perflab.engines.protocol import Engine
from perflab.engines.registry import all_engines
from perflab.models.recorded import RecordedModel, inputs_for, recorded
from perflab.models.variants import resolve_variants
from perflab.runner.context import open_context
from perflab.widgets.controls import button, markup, menu, offer, row, say, styled, text_box, watched, words
from perflab.widgets.rows import Act
from perflab.workloads.inputs.shapes import show_shape

_DEEPEST = 3
_MOST_LOOKED_AT = 5_000
_MOST_OFFERED = 100
_PASSED_OVER = ("node_modules", "site-packages", "__pycache__")
_TIMEOUT_S = 600.0
_MOST_INPUTS = 6


@dataclass(frozen=True)
class Survey:
    """`passes` is the frame of `passes`. `inputs` says what the model takes."""

    passes: pd.DataFrame
    inputs: str


class ModelPicker:
    """`changed` is called after every edit, and `look_again` when what is known of the model may be out of date."""

    def __init__(
        self,
        fields: Mapping[str, str],
        model: object,
        act: Act,
        changed: Callable[[], object],
        look_again: Callable[[], object],
    ) -> None:
        self._given: dict[str, object] = {}
        self._changed = changed
        text = fields.get("model", "") if model is None else self._word_for(model)
        self.model = text_box("Model", "a variable, a path or hf://OWNER/REPO/FILE", text, "wide")
        self.shapes = text_box("Shapes", "input_ids=1x128 or batch=8", fields.get("shapes", ""), "wide")
        self.inputs = text_box(
            "Inputs", "generated, unless you name a variable or file", fields.get("inputs", ""), "wide"
        )
        self._takes, self._fault = words(classes="faint"), w.HTML()
        self._found = watched(menu("Models found", classes="bare"), act(self._pick))
        for field in (self.model, self.shapes, self.inputs):
            watched(field, act(changed))
        again = button("Look again", act(look_again), tooltip="Look for models again, and read this one afresh")
        rows = [row(self.model, self._found, again), row(self.shapes, self.inputs), self._takes, self._fault]
        self.widget = styled(w.VBox(rows), "stack form")

    @property
    def fields(self) -> dict[str, str]:
        return {"model": self.model.value, "shapes": self.shapes.value, "inputs": self.inputs.value}

    @property
    def variables(self) -> Variables:
        return {**notebook_variables(), **self._given}

    def look(self) -> None:
        found = [(f"{name} (variable)", name) for name in models_in(notebook_variables())]
        found += [(path, path) for path in models_on_disk()]
        offer(self._found, [(f"Pick from {len(found)} found…" if found else "No model found here", ""), *found])

    def describe(self, survey: Survey | None, fault: str) -> None:
        say(self._takes, f"The model takes {survey.inputs or 'no input'}." if survey else "")
        self._fault.value = markup("notice", f"The passes can't be listed. {fault}", "bad", "") if fault else ""

    def _pick(self) -> None:
        if self._found.value:
            self.model.value, self._found.index = self._found.value, 0
            self._changed()

    def _word_for(self, model: object) -> str:
        if isinstance(model, str | os.PathLike):
            return os.fsdecode(model)
        if isinstance(model, RecordedModel):
            return model.word(notebook_variables())
        names = (name for name, value in notebook_variables().items() if value is model and not name.startswith("_"))
        name = next(names, None)
        if name is None:
            name, self._given["MODEL"] = "MODEL", model
        return name


def notebook_variables() -> Variables:
    shell = current_shell()
    # A copy, as a cell may be running meanwhile.
    return dict(shell.user_ns) if shell else {}


def models_in(variables: Variables) -> list[str]:
    engines = all_engines()
    return [name for name, value in variables.items() if not name.startswith("_") and _is_model(value, engines)]


def models_on_disk() -> list[str]:
    engines = all_engines()
    files = (path for path in itertools.islice(_walk(), _MOST_LOOKED_AT) if _is_model(path, engines))
    return sorted(path.as_posix() for path in itertools.islice(files, _MOST_OFFERED))


def _is_model(value: object, engines: list[Engine]) -> bool:
    if isinstance(value, Result):
        return bool(value.meta.get("output"))
    if recorded(value):
        return True
    if not isinstance(value, Path):
        # An engine would try any function, but few are models.
        return not inspect.isroutine(value) and any(engine.find(value) for engine in engines)
    return os.path.isfile(value) and any(_holds_model(engine, value) for engine in engines)


def _holds_model(engine: Engine, path: Path) -> bool:
    """Names such as .json and .xml are too common to go by, so a format with separate weights must have them."""
    weights = engine.weight_suffixes.get(path.suffix.lower())
    found = engine.find(path)
    return bool(found and found.model == path and (not weights or os.path.isfile(path.with_suffix(weights))))


def _walk() -> Iterator[Path]:
    """Nearest first, so that a large folder of data hides only what lies deeper."""
    folders = deque([Path()])
    while folders:
        folder = folders.popleft()
        try:
            with os.scandir(folder) as listing:
                found = [
                    (each.name, each.is_dir(follow_symlinks=False))
                    for each in itertools.islice(listing, _MOST_LOOKED_AT)
                ]
        except OSError:
            continue
        for name, is_folder in found:
            if not name.startswith(".") and name not in _PASSED_OVER:
                yield folder / name
                if is_folder and len(folder.parts) < _DEEPEST:
                    folders.append(folder / name)


def survey(values: Mapping[str, Any]) -> Survey:
    """`values` has the model and perhaps an engine, a level, inputs and shapes."""
    (variant,) = resolve_variants({key: values.get(key) for key in ("model", "engine", "level")}, {"the model": {}})
    with open_context("passes", _TIMEOUT_S) as context:
        inputs = inputs_for(values.get("model"), values.get("inputs"), values.get("shapes"))
        frame = list_passes(variant, inputs, values.get("shapes"), context).frame
        specs = context.cache.inputs(variant)
    shown = [f"{spec.name} ({show_shape(spec.shape)})" for spec in specs[:_MOST_INPUTS]]
    return Survey(frame.astype({"rewrites": float}), ", ".join(shown) + ", …" * (len(specs) > _MOST_INPUTS))
