"""The view of a `layers` result, and its plot."""

import math
from typing import TYPE_CHECKING

from perflab.accuracy.comparison import DIFFER, MATCH
from perflab.commands.shared.node_names import with_modules
from perflab.core.errors import PerflabError
from perflab.core.findings import as_findings
from perflab.core.result import Result
from perflab.render.drawing import plot_of
from perflab.render.frame_tables import frame_table
from perflab.render.view import Block, Image, Layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ADDING, _MOST_ROWS = 8, 40
_LEAST_SHOWN = 1e-8
_ADDING = {"node": "layer", "op": "op", "added_error": "adds", "rms_error": "rms error", "error": "max error"}
_EACH = {
    "node": "layer",
    "tensor": "tensor",
    "other_tensor": "in the second model",
    "error": "max error",
    "matched_by": "matched by",
}
_RANGES = {"tensor": "tensor", "model": "model", "op": "op", "largest": "largest value", "trouble": "trouble"}


def layers_view(result: Result) -> Layout:
    frame, meta, blocks = with_modules(result.frame), result.meta, list[Block]()
    adding = frame[frame["added_error"] > 0].nlargest(_MOST_ADDING, "added_error")
    if len(adding) and (meta["first"] or meta["outputs"] == DIFFER):
        note = "The layers that add most to the rms error, which is relative to the tensor's size."
        blocks.append(frame_table(adding, _ADDING, _MOST_ADDING, note=note))
    if frame["error"].any():
        blocks.append(Image("The error at each tensor", plot_of(result)))
    start = max(0, _place(result) - 5) * (len(frame) > _MOST_ROWS)
    blocks.append(
        frame_table(
            frame[start:][
                lambda later: (later["error"] > 0) | (later.index <= _place(result)) | (meta["first"] is None)
            ],
            _EACH,
            _MOST_ROWS,
            "The tensors around the divergence" if start else "The tensors in running order",
        )
    )
    if len(ranges := result.tables["float16"]):
        blocks.append(frame_table(ranges, _RANGES, _MOST_ROWS, "Ranges that float16 can't hold"))
    context = [
        f"{frame['other_tensor'].count():,} of {meta['tensors']:,} tensors matched",
        *filter(None, [meta["case"]]),
    ]
    leading = [
        each
        for each in as_findings(result.findings)
        if each.kind in ("hidden", "not seen") or each.weight == each.weight.FAULT
    ]
    return Layout(
        context, " ".join([_lead(result), *leading]), blocks, [each for each in result.findings if each not in leading]
    )


def _place(result: Result) -> int:
    return next((place for place, name in enumerate(result.frame["tensor"]) if name == result.meta["first"]), -1)


def _lead(result: Result) -> str:
    meta, error = result.meta, result.meta["max_error"]
    outputs = {MATCH: "The outputs match", DIFFER: "The outputs differ"}.get(
        meta["outputs"], "The outputs could not be compared"
    )
    outputs += "." if error is None else f": max error {error:.2g}."
    outputs = f"Over the samples, {meta['accuracy']}." if meta["accuracy"] else outputs
    if meta["first"] is None:
        return f"No tensor diverges by more than rounding. {outputs}"
    row, node = (each.iloc[_place(result)] for each in (result.frame, with_modules(result.frame)["node"]))
    said = f"The models part at {row['op']} {node!r}: its tensor {row['tensor']!r} has"
    if not isinstance(row["other_tensor"], str):
        return f"{said} no counterpart in the second model, and what is made from it differs. {outputs}"
    theirs = f" In the second model that is {row['other_op']} {row['other_node']!r}." * (
        (row["node"], row["op"]) != (row["other_node"], row["other_op"])
    )
    size = "another shape, or values that are not finite"
    if math.isfinite(row["error"]):
        size = f"an error of {row['error']:.2g}, where its inputs have {meta['upstream_error'] or 0:.2g}"
    return f"{said} {size}.{theirs} {outputs}"


def layers_plot(result: Result) -> "Figure":
    from perflab.render.figures import BLUE, TONE_COLOURS, new_figure, tidy
    from perflab.render.text import printable

    if (frame := result.frame).empty:
        raise PerflabError("No tensors were matched, so there is nothing to plot.")
    figure = new_figure(6, 0.32)
    axes, top = figure.subplots(), 10 * max(1.0, frame["error"][frame["error"] < math.inf].max())
    errors = frame["error"].clip(_LEAST_SHOWN, top).to_numpy()
    axes.scatter(range(len(errors)), errors, color=BLUE, s=9, linewidths=0, clip_on=False)
    if (place := _place(result)) >= 0:
        label = f"first divergence: {printable(frame['node'].iloc[place])[-70:]}"
        axes.scatter(
            [place],
            [errors[place]],
            facecolor="none",
            edgecolor=TONE_COLOURS["bad"],
            s=150,
            linewidths=1.8,
            label=label,
        )
        figure.legend(loc="outside upper center", frameon=False, fontsize=9).get_texts()[0].set_parse_math(False)
    axes.set(yscale="log", xlabel="tensors, in running order", ylabel="max error (0 is at the foot)")
    tidy(axes)
    axes.grid(axis="y", color="0.92")
    return figure
