"""The fields that say what to run: the model, its shapes and its inputs."""

import os
from collections.abc import Callable, Mapping

import ipywidgets as w

from perflab.commands.syntax.definition import Variables
from perflab.widgets.controls import button, markup, menu, offer, row, say, styled, text_box, watched, words
from perflab.widgets.models import models_in, models_on_disk, notebook_variables
from perflab.widgets.pass_survey import Survey
from perflab.widgets.rows import Act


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
        names = (name for name, value in notebook_variables().items() if value is model and not name.startswith("_"))
        name = next(names, None)
        if name is None:
            name, self._given["MODEL"] = "MODEL", model
        return name
