"""The two phases of each variant, side by side."""

from matplotlib.figure import Figure

from perflab.commands.shared.ratios import TONES
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.core.result import Result
from perflab.render.figures import BLUE, TONE_COLOURS, name_rows, new_figure, tidy


def generate_plot(result: Result) -> Figure:
    frame = result.frame
    if frame["ttft_s"].isna().all():
        raise PerflabError("No variant was timed.")
    figure, places = new_figure(len(frame) + 1, 0.4), range(len(frame))
    first, rate = figure.subplots(1, 2, sharey=True)
    scale, unit = units.time_unit(frame["ttft_s"].max())
    for axes, values, verdicts in (
        (first, frame["ttft_s"] / scale, frame["ttft_verdict"]),
        (rate, frame["tokens_per_s"], frame["verdict"]),
    ):
        colours = [TONE_COLOURS[TONES[each]] if each in TONES else BLUE for each in verdicts]
        axes.barh(places, values.fillna(0), 0.6, color=colours)
        for place, verdict in enumerate(verdicts):
            axes.text(1.02, place, verdict, transform=axes.get_yaxis_transform(), va="center")
        tidy(axes)
    if (limits := frame["tokens_per_s"] / frame["bandwidth_share"]).notna().any():
        rate.scatter(limits, places, marker="|", s=300, color="0.3", label="the memory's limit")
        figure.legend(loc="outside upper right", frameon=False, fontsize=9)
    first.set_xlabel(f"time to the first token ({unit})")
    rate.set_xlabel("tokens a second")
    name_rows(first, list(frame["variant"]))
    return figure
