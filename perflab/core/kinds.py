"""Kinds of result. A command registers its kind, and whatever stores, shows or exports a result asks that."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, Protocol, TypedDict, cast

from perflab.core import providers


class Meta(TypedDict):
    """What any result's `meta` may have. A kind adds the keys that its readers rely on."""

    options: NotRequired[dict[str, Any]]
    versions: NotRequired[dict[str, Any]]
    machine: NotRequired[dict[str, Any]]
    command: NotRequired[str]
    notes: NotRequired[str]
    raised: NotRequired[str]


@dataclass(frozen=True)
class Diff:
    """`make(before, after)` gives the difference of two results, and `view` and `plot` show it.

    With no `make`, the main tables stand side by side: `keys` name a row, and the first of `figures` orders the rows.
    For a race, `timed_rows(result)` gives the rows that `diff` and `check` compare.
    """

    make: str = ""
    view: str = ""
    plot: str = ""
    keys: tuple[str, ...] = ()
    figures: tuple[str, ...] = ()
    timed_rows: str = ""


@dataclass(frozen=True)
class Kind:
    """Each part is the `module:name` of its code, imported when it is needed. `.module` is in the command's package.

    All may be left out: a result is then shown as its main table. The `meta` of every result must fit the type.
    """

    meta: type = Meta
    # From a result to its `Layout`.
    view: str = ""
    # To its figure; with a `part`, to the figure of that; and to the parts that a report shows in place of the first.
    plot: str = ""
    plot_part: str = ""
    report_parts: str = ""
    # To the blocks that an HTML report and the dashboard have beyond its view.
    annex: str = ""
    # To its `Recommendation` for a report's first page, or None.
    recommends: str = ""
    # To the numbers that stand for it in the history. `sums` gives more: by label, the column to add up.
    headlines: str = ""
    sums: Mapping[str, str] = field(default_factory=dict)
    diff: Diff = field(default_factory=Diff)
    # Other programs' formats: writers by the ending of a file's name, and a list of `Reader`s.
    writers: str = ""
    readers: str = ""
    # To its `Panel` in the dashboard. One that is an `experiment` opens in the dashboard's form too.
    explorer: str = ""
    experiment: bool = False
    # Filled in by `@command`.
    package: str = ""

    def load(self, part: str) -> Any:
        return pkgutil.resolve_name(self.package + part if part.startswith(".") else part) if part else None


class Catalogue(Protocol):
    """What `core` needs of the packages above it. `perflab/__init__.py` provides it."""

    def kind_named(self, name: str) -> Kind:
        """One that a later version stored is shown as its main table."""

    def all_kinds(self) -> dict[str, Kind]: ...

    def as_text(self, result: Any) -> str: ...

    def as_html(self, result: Any) -> str: ...

    def interim(self, title: str, status: str, standings: Any) -> dict[str, str]:
        """A race that is still going, by media type."""

    def models(self, result: Any) -> Any: ...

    def applied(self, result: Any) -> Any: ...

    def plot(self, result: Any, part: str | None) -> Any: ...

    def export(self, result: Any, path: Any, title: str | None, notes: str | None) -> Any: ...


def catalogue() -> Catalogue:
    return cast(Callable[[], Catalogue], providers["catalogue"])()


def kind_named(name: str) -> Kind:
    return catalogue().kind_named(name)
