"""The fields that say what to do, to which model, on what data, and how its outputs are judged."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as w

from perflab.commands.dashboard.drafts import FIELDS, NO_CHECK, TASKS, options_of
from perflab.commands.dashboard.nearby import Offer, notebook_variables, offers
from perflab.commands.dashboard.survey import Survey
from perflab.commands.syntax.definition import Command, Variables
from perflab.models.recorded import RecordedModel
from perflab.widgets.controls import button, markup, menu, offer, reveal, row, say, styled, text_box, watched, words
from perflab.widgets.rows import Act

# The hint and the classes of each field that is typed in. The others are menus.
_TYPED = {
    "model": ("a variable, a path or hf://OWNER/REPO/FILE", "wide"),
    "samples": ("real inputs: a variable, a folder or a table", "wide"),
    "prompts": ("for a language model: a text, a variable or a file", "wide"),
    "shapes": ("input_ids=1x128 or batch=8", "wide"),
    "inputs": ("one input: a variable or a file", "wide"),
    "new_tokens": ("", ""),
    "tokenizer": ("the one beside the model", "wide"),
    "tolerance": ("default", "short"),
    "margin": ("2%", "narrow"),
    "output": ("a new file in this folder", "wide"),
    "budget": ("", "narrow"),
    "name": ("the model's name", "roomy"),
}
_FOUND = {"model": "Models found", "samples": "Samples found", "prompts": "Prompts found", "inputs": "Inputs found"}


class Fields:
    """`changed` is called after every edit, and `look_again` when what is known of the model may be out of date.

    `controls` has every field by its parameter's name. The budget and the name are for the caller to place.
    """

    def __init__(self, act: Act, changed: Callable[[], object], look_again: Callable[[], object]) -> None:
        self.given: dict[str, object] = {}
        self._changed = changed
        self._functions: list[Offer] = []
        self._task = watched(styled(w.ToggleButtons(options=list(TASKS), description="Task"), "tasks"), act(changed))
        self.controls = own = {name: watched(_control(name, label), act(changed)) for name, label in FIELDS.items()}
        self._found = {name: self._menu_for(name, act) for name in _FOUND}
        self._takes, self._fault = words(classes="faint"), w.HTML()
        again = button(
            "Look again", act(look_again), tooltip="Look for models and data again, and read the model afresh"
        )
        self._rows = [
            row(own["model"], self._found["model"], again),
            row(own["samples"], self._found["samples"]),
            row(own["prompts"], self._found["prompts"]),
            row(own["shapes"], own["inputs"], self._found["inputs"]),
            row(own["new_tokens"], own["tokenizer"]),
            row(*(own[name] for name in ("metric", "tolerance", "aggregate", "margin"))),
            row(own["recipe"], own["output"]),
        ]
        self.widget = styled(w.VBox([self._task, *self._rows, self._takes, self._fault]), "stack form")

    @property
    def task(self) -> Command:
        return TASKS[self._task.value]

    @property
    def typed(self) -> dict[str, str]:
        """Those that the task has. Where it takes samples too, the language's fields come with the prompts."""
        options = options_of(self.task)
        unused = ("new_tokens", "tokenizer") * ("samples" in options and not self.controls["prompts"].value.strip())
        return {
            name: each.value or "" for name, each in self.controls.items() if name in options and name not in unused
        }

    @property
    def variables(self) -> Variables:
        return {**notebook_variables(), **self.given}

    def load(self, task: Command, typed: Mapping[str, str]) -> None:
        self._task.value = next(title for title, each in TASKS.items() if each is task)
        for name, control in self.controls.items():
            if name not in _TYPED:
                offer(control, [("", typed.get(name, ""))])
            control.value = typed.get(name, "")

    def look(self) -> None:
        found = offers(notebook_variables())
        for name, choices in self._found.items():
            first = f"Pick from {len(found[name])} found…" if found[name] else "None found here"
            offer(choices, [(first, ""), *found[name]])
        self._functions = found["metric"]

    def draw(self) -> None:
        typed, options = self.typed, options_of(self.task)
        for name, control in self.controls.items():
            reveal(control, name in typed)
        for each in self._rows:
            reveal(each, any(self.controls[name] in each.children for name in typed))
        is_profiled = ".models[" in typed["model"]
        self.controls["samples"].placeholder = "those that the profile kept" if is_profiled else _TYPED["samples"][0]
        self.controls["budget"].placeholder = f"{options['budget'].default:g}s"
        for name in typed.keys() & {"new_tokens"}:
            self.controls[name].placeholder = str(options[name].default)
        for name in typed.keys() - _TYPED.keys():
            choices = [
                ("all" if options[name].gather else "default", ""),
                *((each, each) for each in options[name].choices()),
            ]
            choices += [*self._functions, *[(NO_CHECK, NO_CHECK)] * ("check" in options)] * (name == "metric")
            # A reopened result may have one that is no longer on offer.
            kept = typed[name] != NO_CHECK and all(typed[name] != value for _, value in choices)
            offer(self.controls[name], choices + [(typed[name], typed[name])] * kept)

    def describe(self, survey: Survey | None, fault: str) -> None:
        say(self._takes, f"The model takes {survey.inputs or 'no input'}." if survey else "")
        self._fault.value = markup("notice", f"The passes can't be listed. {fault}", "bad", "") if fault else ""

    def word_for(self, model: object) -> str:
        if isinstance(model, str | os.PathLike):
            return os.fsdecode(model)
        if isinstance(model, RecordedModel):
            return model.word(notebook_variables())
        names = (name for name, value in notebook_variables().items() if value is model and not name.startswith("_"))
        name = next(names, None)
        if name is None:
            name, self.given["MODEL"] = "MODEL", model
        return name

    def _menu_for(self, name: str, act: Act) -> Any:
        def pick() -> None:
            if choices.value:
                self.controls[name].value, choices.index = choices.value, 0
                self._changed()

        choices = watched(menu(_FOUND[name], classes="bare"), act(pick))
        return choices


def _control(name: str, label: str) -> Any:
    if name not in _TYPED:
        return menu(label, [("default", "")], "roomy")
    hint, classes = _TYPED[name]
    return text_box(label, hint, classes=classes)
