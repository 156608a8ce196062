"""The chart of a recommendation: each set-up's speed over the baseline's."""

import math

from perflab.render.figures import PRINT_DPI, TONE_COLOURS, name_rows, new_figure, own_style, quiet_png, tidy
from perflab.reports.recommendation import Recommendation

# An interval from a few noisy workers can span powers of ten.
_WIDEST_SHOWN = 1.5


@own_style()
def gain_chart(recommendation: Recommendation) -> bytes:
    bars = recommendation.bars
    figure = new_figure(len(bars) - 1, 0.42)
    axes, longest = figure.subplots(), max(bar.speed for bar in bars if math.isfinite(bar.speed))
    for place, bar in enumerate(bars):
        if math.isfinite(bar.speed):
            axes.barh(place, bar.speed, 0.62, color=TONE_COLOURS[bar.tone], alpha=0.85)
            axes.hlines(place, bar.low, end := min(bar.high, longest * _WIDEST_SHOWN), color="0.15", linewidth=1.2)
            if end < bar.high:
                axes.plot(end, place, ">", color="0.15", markersize=5)
        axes.text(1.01, place, bar.label, transform=axes.get_yaxis_transform(), va="center", parse_math=False)
    axes.axvline(1, color="0.5", linewidth=0.8)
    axes.set_xlim(left=0)
    axes.set_xlabel(f"{recommendation.axis}; longer is faster, and a line is the 95% interval", parse_math=False)
    name_rows(axes, [bar.name for bar in bars])
    tidy(axes)
    return quiet_png(figure, PRINT_DPI)
