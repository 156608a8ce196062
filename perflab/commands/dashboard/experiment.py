"""The Experiment view: set up a race, a quantisation or a generation by clicking, run it, and read the result."""

import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.drafts import Draft, arguments_of, line_of, options_of, read_fields
from perflab.commands.dashboard.fields import Fields
from perflab.commands.dashboard.graph import graph_opener
from perflab.commands.dashboard.outcome import final_chart, live_chart, outcome_view
from perflab.commands.dashboard.reopening import form_of, repeats, task_of
from perflab.commands.dashboard.survey import survey
from perflab.commands.dashboard.variant_grid import VariantGrid
from perflab.commands.dashboard.wording import in_form_terms, view_in_form_terms
from perflab.commands.syntax.definition import Command
from perflab.core.errors import PerflabError, summarise
from perflab.core.notebook import in_kernel
from perflab.core.repeats import introduction
from perflab.core.result import Result
from perflab.engines.registry import find_engine, own_engine
from perflab.models.files import model_of
from perflab.render.html import view_as_html
from perflab.render.view import Listing, View
from perflab.store.history import history
from perflab.widgets.controls import button, dismantle, is_revealed, markup, reveal, row, say, styled, words
from perflab.widgets.jobs import Job, JobBar
from perflab.widgets.panel import Panel

# The model, the shapes, the inputs and the samples as they were typed; the engine; the level.
_Key = tuple[str, ...]
_SURVEYED = ("model", "shapes", "inputs", "samples")
_REPEATS = "This line repeats the experiment"
_CHANGED = "The form differs from what gave the result above. This line runs it as it is now"
_ANOTHER = "A run from another dashboard is in progress. It can be cancelled here, and its result goes to the history."


@dataclass(frozen=True)
class _Run:
    """A job, with the form as it was when Run was clicked."""

    job: Job
    task: Command
    typed: dict[str, str]
    drafts: list[Draft]
    given: dict[str, object]
    surveys: dict[_Key, Job]
    line: str
    margin: float


# A kernel has one run at a time. It outlives its view's cell, so whatever view is opened meanwhile takes it up.
_in_progress: list[_Run] = []


class Experiment(Panel):
    """`result` is the latest one, and `line` the magic for what the form holds now."""

    def __init__(self, result: Result | None = None, model: object = None) -> None:
        super().__init__()
        self.result: Result | None = None
        self.line = self._ran = ""
        self._made: Callable[[Result], object] = lambda result: None
        self._surveying: _Key | None = None
        self._surveys: dict[_Key, Job] = {}
        self._running: _Run | None = None
        self._fields = Fields(self._act, self._edited, self._look_again)
        self._grid = VariantGrid(self._act, self._edited)
        self._grid.load([Draft(), Draft()])
        self._line, self._live, self._outcome = w.HTML(), w.HTML(), styled(w.VBox(), "outcome")
        self._run = button("Run", self._act(self._start), "main")
        self._jobs = JobBar(self._reporting, self._draw_live)
        budget, name = self._fields.controls["budget"], self._fields.controls["name"]
        controls = row(self._run, self._jobs.cancel, budget, name, self._jobs.progress)
        self._question = words()
        answers = button("Replace", self._act(self._replace), "danger"), button("Keep it", self._act(self._edited))
        self._asking = row(self._question, *answers, classes="notice bad")
        reveal(self._asking, False)
        self._lay_out(
            self._fields.widget,
            controls,
            self._asking,
            self._notice,
            self._live,
            self._outcome,
            self._grid.widget,
            self._line,
        )
        with self._reporting():
            self._fields.look()
            word = None if model is None else self._fields.word_for(model)
            if run := _unfinished_run():
                self._take_up(run, is_own=result is None and word in (None, run.typed["model"]))
            if result:
                self._load(result, word)
            else:
                self._fields.controls["model"].value = word or self._fields.controls["model"].value
                # Where nobody can click, nobody needs the passes.
                self._edited(list_passes=in_kernel())

    @property
    def frame(self) -> pd.DataFrame:
        """The result's frame, or before there is one the passes."""
        return self.result.frame if self.result else self.passes

    @property
    def passes(self) -> pd.DataFrame:
        return self._grid.passes.reset_index(drop=True)

    def close(self) -> None:
        if jobs := getattr(self, "_jobs", None):
            jobs.leave()
            self._grid.close()
        super().close()

    def _reopen(self, result: Result) -> None:
        """Put a stored result in the form. A run in progress goes on."""
        self._notice.value = ""
        with self._reporting():
            self._load(result)

    def _load(self, result: Result, model: str | None = None) -> None:
        typed, drafts = form_of(result)
        self._fields.load(task := task_of(result), typed | ({"model": model} if model else {}))
        self._grid.load(drafts)
        self._show(result if task.name == result.kind else None)
        self._ran = "another line" * bool(self.result)
        self._edited(list_passes=in_kernel())
        if self.result and not model and repeats(result, self._arguments()):
            self._ran = self.line
            self._edited(list_passes=False)

    def _reworded(self, message: str) -> str:
        return in_form_terms(message, self._fields.task)

    def _arguments(self) -> dict[str, Any]:
        fields, drafts = self._fields, [column.draft for column in self._grid.columns]
        return arguments_of(fields.task, fields.typed, drafts, fields.variables)

    def _edited(self, list_passes: bool = True) -> None:
        self.line = self._line.value = ""
        fields = self._fields
        reveal(self._asking, False)
        try:
            fields.draw()
            self._grid.has_variants = "variants" in options_of(fields.task)
            self._match_surveys(list_passes)
            if fields.typed["model"].strip():
                self.line, needed = line_of(fields.task, fields.typed, self._arguments(), fields.variables)
                caption = _CHANGED if self._ran not in ("", self.line) and not self._running else _REPEATS
                where = f", in a kernel that has {' and '.join(needed)}" * bool(needed)
                self._line.value = markup("line", f"{caption}{where}:", self.line)
        finally:
            self._grid.draw()
            if not self.result:
                lead = "There is no result yet." + f" The form holds: {self.line}" * bool(self.line)
                self._keep(View("Experiment", "", lead, [], []))

    def _look_again(self) -> None:
        self._surveys.clear()
        self._surveying = None
        self._fields.look()
        self._edited()

    def _match_surveys(self, start: bool) -> None:
        """Give each column its passes, and start to read the first that are missing."""
        typed = {name: text for name, text in self._fields.typed.items() if name in _SURVEYED}
        values = read_fields(self._fields.task, typed, self._fields.variables)
        own = own_engine(model_of(values["model"])) if "model" in values else None
        # Samples bear on the passes only of a model that doesn't say what it takes.
        typed["samples"] = typed.get("samples", "") * callable(values.get("model"))
        base = self._grid.columns[0]
        engine = base.settle(own or find_engine(), tries_all=not self._grid.has_variants)
        missing, faults = [], []
        for column in self._grid.columns:
            name = (engine if column is base else column.settle(engine)).name
            level = column.level.value or (base.level.value if name == engine.name else "")
            key = (*(typed.get(each, "") for each in _SURVEYED), name, level)
            if "model" not in values or not self._grid.has_variants:
                column.survey = None
            elif job := self._surveys.get(key):
                column.survey = job.value
                faults += [self._reworded(summarise(job.error))] if job.error else []
            else:
                missing.append(key)
                if not any(other[0] == key[0] for other in self._surveys):
                    column.survey = None
        self._fields.describe(base.survey, next(iter(faults), ""))
        if start and missing and not self._running and self._surveying not in missing:
            self._surveying = key = missing[0]
            values |= {"engine": key[-2], "level": key[-1] or None}
            job = Job("Listing the passes", lambda: survey(values), polite=True)
            self._jobs.start(job, lambda job: self._surveyed(key, job))

    def _surveyed(self, key: _Key, job: Job) -> None:
        self._surveying = None
        if job.value or job.error:
            self._surveys[key] = job
            self._edited()
        else:
            self._tell("Cancelled. Look again lists the passes.")

    def _replace(self) -> None:
        # A click that crossed with an edit of the form is no answer.
        if is_revealed(self._asking):
            reveal(self._asking, False)
            self._start(may_replace=True)

    def _start(self, may_replace: bool = False) -> None:
        if self._running:
            return
        if other := _unfinished_run():
            return self._take_up(other, is_own=False)
        fields, task, arguments = self._fields, self._fields.task, self._arguments()
        if not may_replace and (output := arguments.get("output")) and os.path.lexists(os.path.expanduser(output)):
            say(self._question, f"{str(output)!r} exists already.")
            return reveal(self._asking, True)
        function = pkgutil.resolve_name(f"{task.function.__module__}:{task.name}")
        job = Job("Running", lambda: function(**arguments))
        drafts, margin = [each.draft for each in self._grid.columns], options_of(task)["margin"].default
        line, _ = line_of(task, fields.typed, arguments, fields.variables)
        run = _Run(job, task, fields.typed, drafts, fields.given, self._surveys, line, arguments.get("margin", margin))
        _in_progress[:] = [run]
        self._follow(run, is_own=True)
        job.start()

    def _take_up(self, run: _Run, is_own: bool) -> None:
        """A view gets the form and the result of a run that `is_own`, as when its cell was run again."""
        if is_own:
            self._fields.load(run.task, run.typed)
            self._fields.given |= run.given
            self._grid.load(run.drafts)
            self._surveys = dict(run.surveys)
        else:
            self._tell(_ANOTHER)
        self._follow(run, is_own)

    def _follow(self, run: _Run, is_own: bool) -> None:
        self._running, self._run.disabled, self._surveying = run, True, None
        # The live chart takes the place of the last result.
        reveal(self._outcome, not is_own)
        self._line.value = self._line.value and markup("line", "This line is running:", run.line)
        self._jobs.follow(run.job, lambda job: self._ended(run, is_own))

    def _draw_live(self) -> None:
        run = self._running
        self._live.value = live_chart(run.job.standings, run.margin) if run and not run.job.ended else ""

    def _ended(self, run: _Run, is_own: bool) -> None:
        _unfinished_run()
        job, result = run.job, run.job.value or run.job.partial
        self._running, self._run.disabled, self._notice.value = None, False, ""
        reveal(self._outcome, True)
        if not is_own:
            self._tell("The other dashboard's run has ended." + " Its result is in the history." * bool(result))
        elif job.error:
            self._complain(job.error)
        elif not job.value:
            self._tell("Cancelled." + " The result has what was measured until then." * bool(result))
        if result:
            if is_own:
                self._ran = run.line
                self._show(result)
            self._made(result)
            # It may have written a model.
            self._fields.look()
            if trouble := history.why_unsaved(result.id):
                self._complain(PerflabError(trouble))
        self._edited(list_passes=job.value is not None or not is_own)

    def _show(self, result: Result | None) -> None:
        self.result, before, self._outcome.children = result, self._outcome.children, []
        for each in before:
            dismantle(each)
        if not result:
            return
        view, chart = outcome_view(result), final_chart(result)
        shown = w.HTML(chart + view_as_html(view_in_form_terms(view, task_of(result))))
        graph = [each for each in graph_opener(result, self) if each is not self._notice]
        self._outcome.children = [shown, *graph]
        reveal(self._outcome, True)
        # The twin has no form, so its advice keeps the flags.
        command = result.meta.get("command")
        repeat = [Listing(introduction(result.meta).replace("`", ""), command, folded=False)] if command else []
        self._keep(replace(view, blocks=[*view.blocks, *repeat]), above=chart)


def _unfinished_run() -> _Run | None:
    """One that has ended is let go of, with the user's objects that it holds."""
    _in_progress[:] = [each for each in _in_progress if not each.job.ended]
    return next(iter(_in_progress), None)
