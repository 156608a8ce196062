"""The kinds of result, and the ways to show one: all that `core` asks of the packages above it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from perflab.commands import NAMES, find_command
from perflab.commands.shared.races import RACE
from perflab.core.files import naming_lost_folder
from perflab.core.kinds import Kind
from perflab.core.result import Result
from perflab.render.views import view_of
from perflab.store.trust import relying_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from perflab.timing.tables import Standing


def kind_named(name: str) -> Kind:
    return (find_command(name).kind if name in NAMES else None) or Kind(headlines=RACE.headlines)


def all_kinds() -> dict[str, Kind]:
    return {name: kind for name in NAMES if (kind := find_command(name).kind)}


def as_text(result: Result) -> str:
    from perflab.render.text import view_as_text

    with relying_on(result):
        return view_as_text(view_of(result))


def as_html(result: Result) -> str:
    from perflab.render.html import view_as_html

    with relying_on(result):
        return view_as_html(view_of(result))


def interim(title: str, status: str, standings: "list[Standing]") -> dict[str, str]:
    from perflab.commands.shared.interim import interim_view
    from perflab.render.html import view_as_html
    from perflab.render.text import view_as_text

    view = interim_view(title, status, standings)
    return {"text/html": view_as_html(view), "text/plain": view_as_text(view)}


def models(result: Result) -> object:
    from perflab.models.recorded import Models

    with relying_on(result):
        return Models(result)


def applied(result: Result) -> object:
    from perflab.engines import swapping

    return swapping.applied(result)


def plot(result: Result, part: str | None) -> "Figure":
    from perflab.render.figures import figure_of

    with relying_on(result):
        return figure_of(result, part)


def export(result: Result, path: str | os.PathLike[str], title: str | None, notes: str | None) -> Path:
    from perflab.reports import export

    with relying_on(result), naming_lost_folder("`export`"):
        return export.export(path, [result], title, notes)
