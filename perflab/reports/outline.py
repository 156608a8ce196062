"""What a report says, in order, before any format has a say.

First what to do, each conclusion and the notes. Then the results, and how to repeat them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.findings import as_findings
from perflab.core.kinds import kind_named
from perflab.core.repeats import introduction
from perflab.core.result import Result
from perflab.render.view import Flame, Image, Listing, View, still
from perflab.render.views import annex_of, view_of
from perflab.reports.attempts import Attempts, collapsed
from perflab.reports.recommendation import Recommendation, recommendations

RECOMMENDATION, CONCLUSION, NOTES, REPEAT = "Recommendation", "Conclusion", "Notes", "To repeat this"
_MOST_ILLUSTRATED = 3


@dataclass(frozen=True)
class Recipe:
    """How one result was made. `command` is empty where there was none, as for a `with` block."""

    title: str
    origin: str
    command: str


@dataclass(frozen=True)
class Setup:
    """A machine with its versions, and what was run on it. Both are empty for other programs' files."""

    machine: str
    versions: str
    recipes: list[Recipe]

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [(label, text) for label, text in (("Machine", self.machine), ("Versions", self.versions)) if text]


@dataclass(frozen=True)
class Outline:
    """Parts are worked out when a format asks for them. With `collapse`, it shows an experiment's latest attempt."""

    given: list[Result]
    title: str
    notes: str = ""
    collapse: bool = False

    @functools.cached_property
    def results(self) -> list[Result]:
        return [each.latest for each in self._attempts]

    @property
    def byline(self) -> str:
        first, last = (f"{pick(result.created for result in self.given):%Y-%m-%d}" for pick in (min, max))
        left = len(self.given) - len(self.results)
        count = units.counted(len(self.results), "result")
        count += f", and {units.counted(left, 'earlier attempt')} in brief" * bool(left)
        return f"{count} · {first}" + f" to {last}" * (first != last)

    @functools.cached_property
    def recommendations(self) -> list[Recommendation]:
        return recommendations(self.results, self._views)

    @property
    def chart(self) -> Image | None:
        """Of the first recommendation."""
        if not (self.recommendations and (first := self.recommendations[0]).bars):
            return None
        from perflab.reports.gain_chart import gain_chart

        return Image("", lambda: gain_chart(first))

    @property
    def paragraphs(self) -> list[list[str]]:
        """The notes, each paragraph as its lines."""
        text = "\n".join(line.strip() for line in self.notes.splitlines())
        return [each.strip().split("\n") for each in text.split("\n\n") if each.strip()]

    @functools.cached_property
    def conclusions(self) -> list[View]:
        """Each result's view, with a lead that says what it comes to."""
        return [
            replace(view, lead=_conclusion(each, view)) for each, view in zip(self.results, self._views, strict=True)
        ]

    @functools.cached_property
    def sections(self) -> list[View]:
        return [_illustrated(result, view) for result, view in zip(self.results, self.tables, strict=True)]

    @functools.cached_property
    def printed(self) -> list[View]:
        """The sections for paper. Of many results, only those behind a recommendation get a plot added."""
        if len(self.results) <= _MOST_ILLUSTRATED:
            return self.sections
        places = {each.place for each in self.recommendations}
        pairs = enumerate(zip(self.results, self.tables, strict=True))
        return [_illustrated(result, view) if place in places else view for place, (result, view) in pairs]

    @property
    def pages(self) -> list[View]:
        """The sections for a browser, with what only that can show."""
        annexes = (annex_of(result) for result in self.results)
        return [replace(view, blocks=[*view.blocks, *more]) for view, more in zip(self.sections, annexes, strict=True)]

    @property
    def tables(self) -> list[View]:
        """The sections without their plots. An only result's lead has just been read, so it is not said again."""
        return self._views if self.results[1:] else [replace(self._views[0], lead="")]

    @property
    def setups(self) -> list[Setup]:
        """Results share one if they were made on one machine, and no package's version differs between them."""
        groups: list[tuple[str, dict[str, Any], list[Recipe]]] = []
        for result in self.results:
            machine, versions = _machine(result.meta.get("machine")), result.meta.get("versions") or {}
            for other, known, recipes in groups:
                if other == machine and all(known.get(name, each) == each for name, each in versions.items()):
                    known.update(versions)
                    recipes.append(_recipe(result))
                    break
            else:
                groups.append((machine, dict(versions), [_recipe(result)]))
        return [
            Setup(machine, ", ".join(f"{name} {each}" for name, each in versions.items()), recipes)
            for machine, versions, recipes in groups
        ]

    @functools.cached_property
    def _views(self) -> list[View]:
        return [_with_earlier(view_of(latest), earlier) for latest, earlier in self._attempts]

    @functools.cached_property
    def _attempts(self) -> list[Attempts]:
        return collapsed(self.given) if self.collapse else [Attempts(each) for each in self.given]


def _with_earlier(view: View, earlier: Sequence[Result]) -> View:
    """Their conclusions stay, so that a lucky last try can't pass for the only one."""
    if not earlier:
        return view
    lines = (f"{each.created:%Y-%m-%d %H:%M} UTC, id {each.id}: {_conclusion(each, view_of(each))}" for each in earlier)
    listing = Listing(units.counted(len(earlier), "earlier attempt"), "\n".join(lines))
    context = f"the latest of {len(earlier) + 1} attempts · {view.context}"
    return replace(view, context=context, blocks=[*view.blocks, listing])


def _conclusion(result: Result, view: View) -> str:
    return view.lead or next(iter(view.findings), f"Its main table has {units.counted(len(result.frame), 'row')}.")


def _illustrated(result: Result, view: View) -> View:
    """With the result's plots under its main table, unless the view has a picture already."""
    if any(isinstance(still(block), Image | Flame) for block in view.blocks):
        return view
    if "samples" in result.frame and not result.frame["samples"].any():
        return view
    kind = kind_named(result.kind)
    parts: list[str | None] = kind.load(kind.report_parts)(result) if kind.report_parts else [None]
    pictures = [picture for part in parts if (picture := _picture(result, part))]
    return replace(view, blocks=[*view.blocks[:1], *pictures, *view.blocks[1:]])


def _picture(result: Result, part: str | None) -> Image | None:
    from perflab.render.figures import PRINT_DPI, figure_of, quiet_png

    try:
        figure = figure_of(result, part, alone=False)
    except PerflabError:
        return None  # Not every kind has a plot.
    return Image("", lambda: quiet_png(figure, PRINT_DPI))


def _machine(machine: dict[str, Any] | None) -> str:
    if not machine:
        return ""
    cores, memory = machine["cores"], units.size(machine["memory_bytes"])
    return (
        f"{machine['processor']} ({machine['architecture']}), {cores:g} usable core{'s' * (cores != 1)}, "
        f"{memory} of memory, {machine['system']}"
    )


def _recipe(result: Result) -> Recipe:
    meta = result.meta
    verb = f"Read from {', '.join(meta['files'])} on" if "files" in meta else "Made on"
    origin = f"{verb} {result.created:%Y-%m-%d at %H:%M} UTC, id {result.id}."
    if "model" in meta and str(meta["model"]) not in meta.get("command", ""):
        origin += f" Model: {meta['model']}."
    origin += "".join(f" {each}" for each in as_findings(result.findings) if each.kind == "origin")
    if meta.get("command"):
        origin += f" {introduction(meta)}"
    return Recipe(f"{result.kind}: {result.name}", origin, meta.get("command", ""))
