"""The view of a `generate` result."""

from collections.abc import Mapping
from typing import Any

from perflab.commands.shared.generation_view import (
    generation_blocks,
    generation_columns,
    generation_context,
    in_words,
    share,
)
from perflab.commands.shared.race_view import changes_block, engines_of, failure_blocks, measured_for
from perflab.commands.shared.ratios import rows_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Column, Layout, Table

# From here on, little is left for a better kernel to gain.
_NEAR_THE_LIMIT = 0.65


def generate_view(result: Result) -> Layout:
    frame = result.frame
    base, *others = frame.to_dict("records")
    names = [Column.of("variant", list(frame["variant"]), numeric=False)]
    engines = [result.meta["variants"][name]["engine"] for name in frame["variant"]]
    if any(engine != engines[0] and engine not in name for engine, name in zip(engines, frame["variant"], strict=True)):
        names.append(Column.of("engine", engines, numeric=False))
    blocks = [Table([*names, *generation_columns(frame)]), *generation_blocks(result)]
    blocks += [*changes_block(result.tables["changes"]), *failure_blocks(result)]
    said = [_sentence(row, base) for row in (base, *others)]
    lead = " ".join(filter(None, [*said, rows_in_words(frame, result), _limit(result)]))
    return Layout([*engines_of(result), *generation_context(result), measured_for(result)], lead, blocks)


def _sentence(row: Mapping[Any, Any], base: Mapping[Any, Any]) -> str:
    name = repr(row["variant"])
    if row["verdict"] == "failed":
        return f"{name} failed."
    if row["verdict"] == "wrong":
        agreement = share(row["top1_agreement"], 1)
        return (
            f"{name} is over the accuracy limit"
            + f", with the same top token {agreement} of the time" * bool(agreement)
            + "."
        )
    if not row["samples"]:
        return ""
    if row is base or base["verdict"] == "failed":
        rate = units.rate(row["tokens_per_s"], 2)
        return f"{name} takes {units.seconds(row['ttft_s'], 2)} to its first token, then makes {rate} tokens a second."
    return f"{name} {in_words(row)}."


def _limit(result: Result) -> str:
    """Of the fastest that is right."""
    right = result.frame[~result.frame["verdict"].isin(["wrong", "failed"])].dropna(subset="bandwidth_share")
    if right.empty:
        return ""
    row = right.loc[right["tokens_per_s"].idxmax()]
    said = f"{row['variant']!r} reads {units.size(row['token_bytes'])} for each token"
    if row["bandwidth_share"] > 1:
        return f"{said}, faster than the memory was seen to deliver, so some of it stays in the processor's caches."
    said += f", which is {share(row['bandwidth_share'])} of what the memory can deliver"
    return (
        f"{said}: smaller weights are the way to go faster." if row["bandwidth_share"] > _NEAR_THE_LIMIT else f"{said}."
    )
