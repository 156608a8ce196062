"""Variants as columns, with a row for each setting and each pass."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets as w
import pandas as pd

from perflab.commands.dashboard.drafts import OTHER_OPTIONS, SETTINGS, Draft
from perflab.commands.dashboard.survey import Survey
from perflab.core import units
from perflab.engines.protocol import Engine
from perflab.engines.registry import engine_names, find_engine
from perflab.widgets.controls import (
    button,
    dismantle,
    mark,
    markup,
    menu,
    offer,
    reveal,
    row,
    say,
    styled,
    text_box,
    watched,
    words,
)
from perflab.widgets.rows import Act

_MOST_COLUMNS = 12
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
        hint = "--option KEY=VALUE" if number else "--concurrency 4"
        self.more = text_box(f"Other options of {self.title}", hint, draft.more, "bare")
        self.engine.value = draft.engine
        self.settings = (self.engine, self.level, self.threads, self.more)
        for control in (self.name, *self.settings):
            watched(control, act(changed))
        if number:
            cross = button("✕", act(lambda: remove(self)), tooltip=f"Remove {self.title}")
            self.head = row(self.name, cross, classes="named")
        else:
            self.head = words("Baseline", "head")
        self._title, self._unnamed = words(classes="head"), self.title.capitalize() if number else "Baseline"

    @property
    def draft(self) -> Draft:
        texts = (self.name.value, self.engine.value, self.level.value or "", self.threads.value)
        return Draft(*texts, tuple(self._on), tuple(self._off), self.more.value, self._engine_name)

    @property
    def over_passes(self) -> Any:
        say(self._title, self.name.value.strip() or self._unnamed)
        return self._title

    def settle(self, otherwise: Engine, tries_all: bool = False) -> Engine:
        """Its engine, which is `otherwise` if it names none. Toggles and levels don't outlast a change of engine."""
        engine = find_engine(self.engine.value) if self.engine.value else otherwise
        if self._engine_name not in ("", engine.name):
            self._on, self._off, self.survey = [], [], None
        self._engine_name = engine.name
        if self._unset == _DEFAULT and tries_all:
            offer(self.engine, [("any", ""), *self._engines])
        elif self._unset == _DEFAULT:
            # The model's own engine is named in the place of "default".
            others = [each for each in self._engines if each[0] != otherwise.name]
            offer(self.engine, [(otherwise.name, ""), *others])
        offer(self.level, [(self._unset, ""), *((each, each) for each in engine.levels)])
        self.level.disabled = not engine.levels
        return engine

    def close(self) -> None:
        for widget in (self.head, self.name, self._title, *self.settings, *self._boxes.values()):
            dismantle(widget)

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


class VariantGrid:
    """Unless it `has_variants`, it shows the baseline's engine and threads alone, and keeps the rest for later."""

    def __init__(self, act: Act, changed: Callable[[], object]) -> None:
        self._act, self._changed = act, changed
        self.has_variants = True
        self._columns: list[VariantColumn] = []
        self._made = 0
        self._add = button("Add variant", act(self._add_column))
        self._corner = row(self._add)
        self._labels = [words(each, "setting") for each in (*SETTINGS.values(), OTHER_OPTIONS)]
        self._search = watched(text_box("Find a pass", "Find a pass", classes="bare", live=True), act(self.draw))
        self._all = watched(w.Checkbox(description="Show all", indent=False), act(self.draw))
        self._count = words(classes="faint")
        self._tools = row(words("Passes", "label"), self._count, self._all, self._search)
        self._settings, self._passes = styled(w.GridBox(), "matrix"), styled(w.GridBox(), "matrix")
        self._pass_list = styled(w.VBox([self._passes]), "scroll passes")
        # They stand outside the list, so that it scrolls under them.
        self._titles, self._first_title = styled(w.GridBox(), "matrix"), words("Pass", "label")
        self._title_bar = styled(w.VBox([self._titles]), "scroll titles")
        self._texts: dict[str, Any] = {}
        self._gaps: list[Any] = []
        # A pass stays in sight when its tick is put back, rather than vanish under the pointer.
        self._touched: set[str] = set()
        self.widget = styled(
            w.VBox([styled(w.VBox([self._settings]), "scroll"), self._tools, self._title_bar, self._pass_list]), "stack"
        )

    @property
    def columns(self) -> list[VariantColumn]:
        return self._columns if self.has_variants else self._columns[:1]

    def close(self) -> None:
        """Also the widgets that are out of sight."""
        self.load([])
        for widget in (self._corner, self._first_title, *self._labels, *self._texts.values(), *self._gaps):
            dismantle(widget)

    def load(self, drafts: Sequence[Draft]) -> None:
        self._settings.children = self._titles.children = self._passes.children = ()
        for column in self._columns:
            column.close()
        self._columns = [
            VariantColumn(at, each, self._act, self._changed, self._remove) for at, each in enumerate(drafts)
        ]
        self._made, self._touched = len(drafts), set()

    @property
    def passes(self) -> pd.DataFrame:
        """Those of every column's engine."""
        frames = [column.survey.passes for column in self.columns if column.survey]
        if not frames:
            return pd.DataFrame(columns=["pass", "owner", "enabled", "fired", "rewrites", "switchable", "description"])
        both = pd.concat(frames, ignore_index=True)
        return both.sort_values("rewrites", key=lambda counts: ~(counts > 0), kind="stable").drop_duplicates("pass")

    def draw(self) -> None:
        tracks = f"minmax(200px, 1fr) repeat({len(self.columns)}, minmax(135px, 150px))"
        for grid in (self._titles, self._passes):
            grid.layout.grid_template_columns = tracks
        self._settings.layout.grid_template_columns = tracks if self.has_variants else "repeat(3, auto 170px)"
        mark(self._settings, "lone", not self.has_variants)
        cells = [self._corner, *(column.head for column in self.columns)] * self.has_variants
        for place, label in enumerate(self._labels):
            if self.has_variants or self.columns[0].settings[place] is not self.columns[0].level:
                cells += [label, *(column.settings[place] for column in self.columns)]
        self._settings.children = cells
        self._titles.children = [self._first_title, *(column.over_passes for column in self.columns)]
        self._add.disabled = len(self.columns) >= _MOST_COLUMNS
        self._draw_passes(self.passes.rename(columns={"pass": "name"}))

    def _draw_passes(self, passes: pd.DataFrame) -> None:
        self._touched |= {name for name in passes["name"] if any(column.toggles(name) for column in self.columns)}
        wanted = self._search.value.casefold().split()
        shown = [
            each
            for each in passes.itertuples()
            if all(word in f"{each.name} {each.description}".casefold() for word in wanted)
            and (wanted or self._all.value or each.rewrites > 0 or _untold(each) or each.name in self._touched)
        ]
        known = [dict(_switches(column)) for column in self.columns]
        owned = {pair for column in self.columns if column.survey for pair in _owners(column.survey)}
        shared = {name for name, count in Counter(name for name, _ in owned).items() if count > 1}
        cells: list[Any] = []
        gaps = 0
        for each in shown:
            if each.name not in self._texts:
                self._texts[each.name] = w.HTML()
            text = self._texts[each.name]
            # Two engines may each have a pass of this name.
            state = _state(each) + f" in {each.owner}" * (each.name in shared)
            text.value = markup("graph_pass", each.name, state, each.rewrites > 0, each.description)
            cells.append(text)
            for column, switches in zip(self.columns, known, strict=True):
                gaps += each.name not in switches
                self._gaps += [w.Box() for _ in range(gaps - len(self._gaps))]
                cells.append(
                    column.box(each.name, *switches[each.name]) if each.name in switches else self._gaps[gaps - 1]
                )
        self._passes.children = cells
        active = passes.loc[passes["rewrites"] > 0, "enabled"]
        would = f", and {more} more would" if (more := len(active) - active.sum()) else ""
        say(self._count, f"{active.sum()} of {len(passes)} fire on this model{would}. A ticked pass is on.")
        reveal(self._tools, len(passes))
        reveal(self._title_bar, shown)
        reveal(self._pass_list, shown)

    def _add_column(self) -> None:
        base = self.columns[0].draft
        draft = Draft(on=base.on, off=base.off)
        self._columns.append(VariantColumn(self._made, draft, self._act, self._changed, self._remove))
        self._made += 1
        self._changed()

    def _remove(self, column: VariantColumn) -> None:
        self._columns = [each for each in self._columns if each is not column]
        try:
            self._changed()
        finally:
            column.close()


def _switches(column: VariantColumn) -> list[tuple[str, tuple[bool, bool]]]:
    rows = column.survey.passes[["pass", "enabled", "switchable"]].values.tolist() if column.survey else []
    return [(name, (bool(enabled), bool(switchable))) for name, enabled, switchable in rows]


def _owners(survey: Survey) -> Iterable[tuple[str, str]]:
    return zip(survey.passes["pass"], survey.passes["owner"], strict=True)


def _untold(each: Any) -> bool:
    return bool(each.enabled and each.switchable and math.isnan(each.rewrites))


def _state(each: Any) -> str:
    if each.rewrites > 0:
        return "fires" if each.enabled else f"would make {units.counted(int(each.rewrites), 'rewrite')}"
    if not each.enabled:
        return "off by default"
    return "keeps no count" if math.isnan(each.rewrites) else "doesn't fire"
