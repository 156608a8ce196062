"""The controls of one variant."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w

from perflab.commands.dashboard.drafts import Draft
from perflab.commands.dashboard.pass_survey import Survey
from perflab.engines.protocol import Engine
from perflab.engines.registry import engine_names, find_engine
from perflab.widgets.controls import button, menu, offer, row, styled, text_box, watched, words
from perflab.widgets.rows import Act

SETTINGS = ("Engine", "Level", "Threads", "Other options")
_DEFAULT = "default"


class VariantColumn:
    """`number` is 0 for the baseline. `changed` is called after every edit."""

    def __init__(
        self, number: int, draft: Draft, act: Act, changed: Callable[[], object], remove: Callable[[Any], object]
    ) -> None:
        self.title = f"variant {number}" if number else "the baseline"
        self.survey: Survey | None = None
        self._act, self._changed = act, changed
        self._on, self._off = list(draft.on), list(draft.off)
        self._unset = "as the baseline" if number else _DEFAULT
        self._engine_name = ""
        self._defaults: dict[str, bool] = {}
        self._boxes: dict[str, Any] = {}
        self.name = text_box(f"Name of {self.title}", self.title, draft.name, "bare")
        self._engines = [(each, each) for each in dict.fromkeys(filter(None, [*engine_names(), draft.engine]))]
        self.engine = menu(f"Engine of {self.title}", [(self._unset, ""), *self._engines], "bare")
        self.level = menu(f"Level of {self.title}", [(draft.level, draft.level)], "bare")
        self.threads = text_box(f"Threads of {self.title}", self._unset, draft.threads, "bare")
        hint = "--option KEY=VALUE" if number else "--tolerance 0.01"
        self.more = text_box(f"Other options of {self.title}", hint, draft.more, "bare")
        self.engine.value = draft.engine
        self.settings = (self.engine, self.level, self.threads, self.more)
        for control in (self.name, *self.settings):
            watched(control, act(changed))
        close = button("✕", act(lambda: remove(self)), tooltip=f"Remove {self.title}")
        self.head = row(self.name, close, classes="named") if number else words("Baseline", "head")

    @property
    def draft(self) -> Draft:
        texts = (self.name.value, self.engine.value, self.level.value or "", self.threads.value)
        return Draft(*texts, tuple(self._on), tuple(self._off), self.more.value, self._engine_name)

    def settle(self, otherwise: Engine) -> Engine:
        """Its engine, which is `otherwise` if it names none. Toggles and levels don't outlast a change of engine."""
        engine = find_engine(self.engine.value) if self.engine.value else otherwise
        if self._engine_name not in ("", engine.name):
            self._on, self._off, self.survey = [], [], None
        self._engine_name = engine.name
        if self._unset == _DEFAULT:
            # The model's own engine is named in the place of "default".
            others = [each for each in self._engines if each[0] != otherwise.name]
            offer(self.engine, [(otherwise.name, ""), *others])
        offer(self.level, [(self._unset, ""), *((each, each) for each in engine.levels)])
        self.level.disabled = not engine.levels
        return engine

    def toggles(self, name: str) -> bool:
        return name in self._on or name in self._off

    def box(self, name: str, default: bool, switchable: bool) -> Any:
        """The tick for a pass that is on by `default`, or not."""
        if name not in self._boxes:
            made = styled(w.Checkbox(description=f"{name} in {self.title}", indent=False), "bare")
            self._boxes[name] = watched(made, self._act(lambda: self._ticked(name)))
        box, self._defaults[name] = self._boxes[name], default
        box.value, box.disabled = name in self._on or (default and name not in self._off), not switchable
        return box

    def _ticked(self, name: str) -> None:
        self._on, self._off = ([each for each in names if each != name] for names in (self._on, self._off))
        if (ticked := self._boxes[name].value) != self._defaults[name]:
            (self._on if ticked else self._off).append(name)
        self._changed()
