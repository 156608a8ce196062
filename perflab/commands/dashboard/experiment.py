"""The Experiment view: set up a race by clicking, run it, and read the result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.drafts import Draft, form_of, read_fields, repeats, run_arguments
from perflab.commands.dashboard.model_picker import ModelPicker, survey
from perflab.commands.dashboard.variant_grid import VariantGrid
from perflab.commands.run import run
from perflab.commands.syntax.definition import definition_of
from perflab.commands.syntax.spelling import spell
from perflab.core.errors import PerflabError, summarise
from perflab.core.notebook import in_kernel
from perflab.core.result import Result, carried_by
from perflab.engines.registry import find_engine, own_engine
from perflab.models.files import model_of
from perflab.render.html import view_as_html
from perflab.render.view import Cell, Column, Table, View
from perflab.render.views import view_of
from perflab.store.history import history
from perflab.widgets.controls import button, markup, row, styled, text_box, watched
from perflab.widgets.jobs import Job, JobBar
from perflab.widgets.panel import Panel

# The model, the shapes and the inputs as they were typed; the engine; the level.
_Key = tuple[str, str, str, str, str]
_REPEATS = "This line repeats the experiment:"
_CHANGED = "The form differs from what gave the result below. This line runs it as it is now:"
_MOST_OPERATORS = 8


class Experiment(Panel):
    """`result` is the latest race, and `line` the magic for what the form holds now."""

    def __init__(self, result: Result | None = None, model: object = None) -> None:
        super().__init__()
        self.result: Result | None = None
        self.line = self._ran = ""
        self._made: Callable[[Result], object] = lambda result: None
        self._surveying: _Key | None = None
        self._surveys: dict[_Key, Job] = {}
        fields, drafts = form_of(result) if result else ({}, [Draft(), Draft()])
        self._picker = ModelPicker(fields, model, self._act, self._edited, self._look_again)
        self._grid = VariantGrid(drafts, self._act, self._edited)
        self._budget = text_box("Budget", "5s", fields.get("budget", "5s"), classes="narrow")
        self._name = text_box("Save as", "the model's name", fields.get("name", ""), "roomy")
        for field in (self._budget, self._name):
            watched(field, self._act(self._edited))
        self._run = button("Run", self._act(self._race), "main")
        self._jobs = JobBar(self._act, self._reporting)
        self._line, self._outcome = w.HTML(), styled(w.HTML(), "verdicts")
        controls = row(self._run, self._jobs.cancel, self._budget, self._name, self._jobs.progress)
        self._lay_out(self._picker.widget, self._grid.widget, controls, self._notice, self._line, self._outcome)
        with self._reporting():
            self._picker.look()
            if result and "variants" in result.meta:
                self._show(result)
            # Where nobody can click, nobody needs the passes.
            self._edited(list_passes=in_kernel())
            if self.result:
                self._ran = self.line if repeats(self.result, self._arguments()) else "another line"
                self._edited(list_passes=False)

    @property
    def frame(self) -> pd.DataFrame:
        """The result's frame, or before there is one the passes."""
        return self.result.frame if self.result else self.passes

    @property
    def passes(self) -> pd.DataFrame:
        return self._grid.passes.reset_index(drop=True)

    def close(self) -> None:
        """A race would go on with no button left to cancel it."""
        if jobs := getattr(self, "_jobs", None):
            jobs.stop()
        super().close()

    def _arguments(self) -> dict[str, Any]:
        fields = self._picker.fields | {"budget": self._budget.value, "name": self._name.value}
        return run_arguments(fields, [column.draft for column in self._grid.columns], self._picker.variables)

    def _edited(self, list_passes: bool = True) -> None:
        self.line = self._line.value = ""
        try:
            self._match_surveys(list_passes)
            if self._picker.model.value.strip():
                self.line = spell(definition_of(run), self._arguments(), self._picker.variables)
                self._line.value = markup("line", _CHANGED if self._ran not in ("", self.line) else _REPEATS, self.line)
        finally:
            self._grid.draw()
            if not self._outcome.value:
                lead = "Nothing has been run yet." + f" The form holds: {self.line}" * bool(self.line)
                self._keep(View("Experiment", "", lead, [], []))

    def _look_again(self) -> None:
        self._surveys.clear()
        self._surveying = None
        self._picker.look()
        self._edited()

    def _match_surveys(self, start: bool) -> None:
        """Give each column its passes, and start to read the first that are missing."""
        typed = self._picker.fields
        values = read_fields(typed, self._picker.variables)
        own = own_engine(model_of(values["model"])) if "model" in values else None
        base = self._grid.columns[0]
        engine = base.settle(own or find_engine())
        missing, faults = [], []
        for column in self._grid.columns:
            name = (engine if column is base else column.settle(engine)).name
            level = column.level.value or (base.level.value if name == engine.name else "")
            key = (typed["model"], typed["shapes"], typed["inputs"], name, level)
            if job := self._surveys.get(key):
                column.survey = job.value
                faults += [summarise(job.error)] if job.error else []
            elif "model" not in values:
                column.survey = None
            else:
                missing.append(key)
                if not any(other[0] == key[0] for other in self._surveys):
                    column.survey = None
        self._picker.describe(base.survey, next(iter(faults), ""))
        if start and missing and not self._run.disabled and self._surveying not in missing:
            self._surveying = key = missing[0]
            values |= {"engine": key[3], "level": key[4] or None}
            self._jobs.start(
                "Listing the passes", lambda: survey(values), lambda job: self._surveyed(key, job), polite=True
            )

    def _surveyed(self, key: _Key, job: Job) -> None:
        self._surveying = None
        if job.value or job.error:
            self._surveys[key] = job
            self._edited()
        else:
            self._tell("Cancelled. Look again lists the passes.")

    def _race(self) -> None:
        if self._run.disabled:
            return
        arguments, line = self._arguments(), self.line
        partial: list[Result] = []

        def work() -> Result:
            try:
                return run(**arguments)
            except BaseException as error:
                partial.extend(filter(None, [carried_by(error)]))
                raise

        self._run.disabled, self._surveying = True, None
        self._jobs.start("Running", work, lambda job: self._raced(job, line, partial))

    def _raced(self, job: Job, line: str, partial: list[Result]) -> None:
        self._run.disabled = False
        if job.error:
            self._complain(job.error)
        elif not job.value:
            self._tell("Cancelled." + " The result has what was measured until then." * bool(partial))
        if result := job.value or next(iter(partial), None):
            self._ran = line
            self._show(result)
            self._made(result)
            if trouble := history.why_unsaved(result.id):
                self._complain(PerflabError(trouble))
        self._edited(list_passes=job.value is not None)

    def _show(self, result: Result) -> None:
        view = side_by_side(result)
        self.result, self._outcome.value = result, view_as_html(view)
        repeat = [f"To repeat it: {result.meta['command']}"] if "command" in result.meta else []
        self._keep(replace(view, findings=[*view.findings, *repeat]))


def side_by_side(result: Result) -> View:
    view = view_of(result)
    main, *rest = view.blocks
    assert isinstance(main, Table)
    figures = [column for column in main.columns[1:] if any(cell.text for cell in column.cells)]
    operators, note = _operators(result)
    figures += operators
    columns = [
        Column(str(name), [replace(figure.cells[place], bar=None) for figure in figures])
        for place, name in enumerate(result.frame["variant"])
    ]
    table = Table([Column.of("", [figure.title for figure in figures], numeric=False), *columns], note=note)
    return replace(view, blocks=[table, *rest])


def _operators(result: Result) -> tuple[list[Column], str]:
    """The counts that differ from the baseline's. Another engine's operators are of other kinds, so it has none."""
    frame, changes = result.frame, result.tables["changes"]
    base = frame["variant"].iloc[0]
    changes = changes[changes["against"] == base]
    # Each variant's largest changes come first, so that one with many leaves room for the others'.
    changes = changes.iloc[changes.groupby("variant").cumcount().argsort(kind="stable")]
    engines = {name: variant["engine"] for name, variant in result.meta["variants"].items()}
    alike = [row.verdict != "failed" and engines[row.variant] == engines[base] for row in frame.itertuples()]
    columns = []
    for op, rows in changes.groupby("op", sort=False):
        before, after = rows["before"].iloc[0], dict(zip(rows["variant"], rows["after"], strict=True))
        texts = [
            f"{after[name]} ({after[name] - before:+})" if name in after else str(before) for name in frame["variant"]
        ]
        columns.append(Column(f"{op} nodes", [Cell(text * shown) for text, shown in zip(texts, alike, strict=True)]))
    more = len(columns) - _MOST_OPERATORS
    return columns[:_MOST_OPERATORS], f"The changes in the executed graph, below, have {more} more." if more > 0 else ""
