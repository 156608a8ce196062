"""What all figures share. They are made without pyplot, and under matplotlib's defaults, whatever the user's are."""

import base64
import contextlib
import io
import textwrap
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from perflab.core import units
from perflab.core.doubts import all_doubts
from perflab.core.errors import PerflabError
from perflab.core.interrupts import InterruptGuard
from perflab.core.kinds import kind_named
from perflab.core.paths import clipped
from perflab.core.result import Result
from perflab.core.settings import own_settings
from perflab.render import fonts
from perflab.render.html import templates
from perflab.render.text import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
COLOURS = (BLUE, "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
# Markers differ too, so that no line is told by its colour alone.
MARKERS = "os^Dv<>"
TONE_COLOURS = {"good": "#009E73", "bad": "#D55E00", "doubt": "#E69F00", "plain": "#777777"}
PRINT_DPI = 150
_DOUBT_INK = "#8A5A00"
_styling = threading.RLock()


@contextlib.contextmanager
def own_style(keeping: str | tuple[str, ...] = ()) -> Iterator[None]:
    """matplotlib's defaults, for whatever makes or draws a figure. Settings that start with `keeping` stay."""
    kept = {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key.startswith(keeping)}
    with _styling, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(kept)
        yield


class Picture(Figure):
    """A figure that shows in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        with InterruptGuard(), own_settings():
            return to_png(self)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """A kernel can't know the theme, and a saved notebook may be opened in another, so the page adapts it."""
        with InterruptGuard(), own_settings():
            png = base64.b64encode(to_png(self)).decode()
            return {"image/png": png, "text/html": templates().get_template("plot.html").render(png=png)}

    def draw(self, renderer: Any) -> None:
        with own_settings(), own_style():
            _lend_fonts(self)
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **keywords: Any) -> Any:
        with own_settings(), own_style():
            return super().get_tightbbox(*arguments, **keywords)

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        """The user's own call follows their settings for files."""
        with own_settings(), own_style(keeping=("savefig.", "svg.", "pdf.", "ps.", "pgf.")):
            super().savefig(*arguments, **keywords)


@own_style()
def to_png(figure: Figure, dpi: int = 100) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def quiet_png(figure: Figure, dpi: int = 100) -> bytes:
    """For a picture beside tables, which have the names in full whatever the fonts lack."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return to_png(figure, dpi)


def _lend_fonts(figure: Figure) -> None:
    """Labels in a script that matplotlib's own font lacks fall back on an installed font that has it."""
    usual = fonts.coverage(fonts.bundled()) | {"\n"}
    texts = [text for text in figure.findobj(Text) if not usual.issuperset(text.get_text())]
    found = set(fonts.find_fonts({each for text in texts for each in text.get_text()} - usual).values())
    for path in {font.path for font in found} - {known.fname for known in font_manager.fontManager.ttflist}:
        font_manager.fontManager.addfont(path)
    for text in texts:
        text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *sorted(font.family for font in found)])])


def new_figure(rows: int, row_inches: float) -> Figure:
    return Picture(figsize=(9.6, 1 + row_inches * max(rows, 1)), layout="constrained")


def name_rows(axes: Axes, names: list[str], lines: int = 2) -> None:
    width = 60 // lines
    labels = [clipped(name, 60) for name in map(printable, names)]
    axes.set_yticks(range(len(names)), [textwrap.fill(name, width) for name in labels], parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def bar_figure(names: list[str], values: list[float], title: str, unit: str = "s") -> Figure:
    figure = new_figure(len(names), 0.32)
    axes = figure.subplots()
    scale, unit = units.time_unit(max(map(abs, values), default=1)) if unit == "s" else (1e6, "MB")
    axes.barh(range(len(names)), [value / scale for value in values], color=BLUE)
    axes.set_xlabel(f"{title} ({unit})")
    name_rows(axes, names, lines=1)
    tidy(axes)
    return figure


@own_style()
def figure_of(result: Result, part: str | None = None, alone: bool = True) -> Figure:
    """A figure that stands `alone`, and not under the result's headline, has that headline's doubts on it."""
    kind = kind_named(result.kind)
    if part is not None and not kind.plot_part:
        raise PerflabError(f"This result has no picture of {part!r}. Call plot() with no argument.")
    if not kind.plot:
        raise PerflabError(f"There is no plot for a {result.kind!r} result.")
    figure: Figure = kind.load(kind.plot)(result) if part is None else kind.load(kind.plot_part)(result, part)
    if alone and (doubts := " ".join(all_doubts(result))):
        _caption(figure, doubts)
    return figure


def _caption(figure: Figure, text: str) -> None:
    lines = textwrap.wrap(printable(text), int(figure.get_figwidth() * 13), max_lines=3, placeholder=" …")
    figure.set_figheight(figure.get_figheight() + 0.2 * len(lines))
    # A figure's title and a legend above its axes would be laid out on top of each other.
    write = figure.supxlabel if figure.legends or figure.texts else figure.suptitle
    write("\n".join(lines), x=0.01, ha="left", size=9, color=_DOUBT_INK, parse_math=False)
