"""What the view of any race of a language model shows."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from perflab.commands.shared.mix_view import ratio_basis
from perflab.commands.shared.ratios import ratio_columns, ratio_texts, row_in_words
from perflab.core import units
from perflab.core.result import Result
from perflab.render.view import Block, Cell, Column, Table

PHASES = (": each token", ": first token")
_MARK = "\u25ba"
_MOST_SHOWN, _LONGEST_PROMPT, _LONGEST_TEXT = 6, 80, 400
_MOST_SIDE_BY_SIDE = 4


def is_generation(result: Result) -> bool:
    return bool(result.meta.get("options", {}).get("prompts"))


def of_the_prompt(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the first token's figures in the place of those of decoding."""
    own = {name: frame[f"ttft_{name}"] for name in ("ratio", "ratio_low", "ratio_high", "verdict")}
    times = {"median_s": "ttft_s", "median_low_s": "ttft_low_s", "median_high_s": "ttft_high_s"}
    tails = frame.columns[frame.columns.str.startswith("p95")]
    return frame.assign(**own, **{name: frame[column] for name, column in times.items()}).drop(columns=tails)


def by_phase(frame: pd.DataFrame) -> pd.DataFrame:
    """For a language model, each row twice: with the time between tokens, and with the time to the first."""
    if "ttft_s" not in frame:
        return frame
    phases = zip(PHASES, (frame, of_the_prompt(frame)), strict=True)
    parts = [rows.assign(variant=rows["variant"] + ending) for ending, rows in phases]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def without_phase(names: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The names that `by_phase` gave, in their two parts."""
    parts = names.str.extract(f"(?s)^(.*?)({'|'.join(PHASES)}|)$")
    return parts[0], parts[1]


def generation_context(result: Result) -> list[str]:
    options, inputs = result.meta["options"], result.tables.get("inputs")
    lengths = "" if inputs is None or "shape" not in inputs else f" of {inputs['shape'].iloc[0]}"
    batch = [f"batch {options['batch']}"] if options.get("batch", 1) > 1 else []
    return [f"{units.counted(options['prompts'], 'prompt')}{lengths}", f"{options['new_tokens']} new tokens", *batch]


def generation_columns(frame: pd.DataFrame) -> list[Column]:
    """All but the name."""
    columns = [
        Column.of("first token", [units.seconds(each, 2) for each in frame["ttft_s"]]),
        *_judged(of_the_prompt(frame), "prompt"),
        Column.of("tokens/s", [units.rate(each, 3) for each in frame["tokens_per_s"]]),
        *_judged(frame, "decoding"),
        Column.of("same top-1", [share(each, 1) for each in frame["top1_agreement"]]),
    ]
    return [each for each in columns if any(cell.text for cell in each.cells)]


def _judged(frame: pd.DataFrame, phase: str) -> list[Column]:
    ratios, intervals, verdicts = (each.cells for each in ratio_columns(frame))
    if all(cell.text == "baseline" for cell in verdicts):
        return []
    texts = [a.text + f" ({b.text})" * bool(b.text) for a, b in zip(ratios, intervals, strict=True)]
    return [Column.of(f"{phase} ratio", texts), Column("verdict", verdicts, numeric=False)]


def share(value: float, places: int = 0) -> str:
    return "" if math.isnan(value) else f"{round(100 * value, places):g}%"


def in_words(row: Mapping[Any, Any]) -> str:
    """Of a row that is faster, slower, the same or unclear, as in `decodes 2.1 times as fast, and ...`."""
    prompt = {name: row[f"ttft_{name}"] for name in ("ratio", "ratio_low", "ratio_high", "verdict")}
    if row["verdict"] in ("faster", "slower"):
        ratio = float(ratio_texts(row["ratio"], row["ratio_low"], row["ratio_high"], row["verdict"])[0])
        decoding = f"makes {units.significant(1 / ratio, 2 + (0.9 < ratio < 1.1))} times the tokens a second"
    else:
        decoding = "decodes as fast" if row["verdict"] == "same" else "can't be told apart in decoding"
    if prompt["verdict"] == "unclear":
        return f"{decoding}; for its first token the data can't tell"
    first = "takes as long" if prompt["verdict"] == "same" else row_in_words(prompt)
    opposed = {row["verdict"], prompt["verdict"]} == {"faster", "slower"}
    return f"{decoding}, {'but' if opposed else 'and'} its first token {first}"


def gain_in_words(result: Result, row: Mapping[Any, Any]) -> str:
    """Of a row that is faster, on samples or on prompts."""
    return in_words(row) if is_generation(result) else f"{row_in_words(row)}{ratio_basis(result)}"


def generation_blocks(result: Result) -> list[Block]:
    frame = result.tables["summary"]
    figures = {
        "KL": ["" if math.isnan(each) else f"{each:.2g}" for each in frame["kl"]],
        "between tokens": [units.seconds(each, 2) for each in frame["median_s"]],
        "p95": [units.seconds(each, 2) for each in frame["p95_s"]],
        "read a token": list(map(units.size, frame["token_bytes"])),
        "bandwidth": [f"{units.size(each)}/s" * (each > 0) for each in frame["memory_bytes_per_s"]],
        "of it used": list(map(share, frame["bandwidth_share"])),
        "peak memory": list(map(units.size, frame["peak_rss_bytes"])),
        "threads": ["" if math.isnan(each) else f"{each:.0f}" for each in frame["threads"]],
        "load": [units.seconds(each, 2) for each in frame["load_s"]],
    }
    columns = [Column.of(title, texts) for title, texts in figures.items() if any(texts)]
    names = Column.of("variant", list(frame["variant"]), numeric=False)
    return [Table([names, *columns], "Decoding in detail", folded=False), *_texts(result.tables.get("texts"))]


def _texts(table: pd.DataFrame | None) -> list[Block]:
    if table is None or table.empty:
        return []
    differs = table["same_tokens"] < table["tokens"].str.count(" ") + 1
    parted = list(table.loc[differs, "variant"].unique())
    numbers = list(dict.fromkeys([*table.loc[differs, "prompt"], *table["prompt"]]))[:_MOST_SHOWN]
    shown = table.assign(differs=differs)[table["prompt"].isin(numbers)]
    reference = shown.drop_duplicates("prompt")
    prompts = ["…" * (len(each) > _LONGEST_PROMPT) + each[-_LONGEST_PROMPT:] for each in reference["prompt_text"]]
    columns = [Column.of("prompt", list(map(_flat, prompts)), numeric=False)]
    columns.append(Column.of(reference["variant"].iloc[0], list(map(_flat, reference["text"])), numeric=False))
    for name in parted[: _MOST_SIDE_BY_SIDE - 1]:
        own = {row.prompt: _marked(row) for row in shown[shown["variant"] == name].itertuples()}
        columns.append(Column(name, [own.get(number, Cell("")) for number in reference["prompt"]], numeric=False))
    same = [repr(name) for name in table["variant"].unique()[1:] if name not in parted]
    note = f"{_MARK} marks the first token that differs. " * bool(parted)
    note += f"These made the reference's own texts: {', '.join(same)}." * bool(same)
    return [Table(columns, "The texts", note.strip(), folded=False)]


def _marked(row: Any) -> Cell:
    if not row.differs:
        return Cell("(the same)")
    start = max(0, row.same_characters - _LONGEST_TEXT // 2)
    same, rest = row.text[start : row.same_characters], row.text[row.same_characters :]
    return Cell(_flat(f"{'…' * bool(start)}{same}{_MARK}{rest}"))


def _flat(text: str) -> str:
    return text.strip().replace("\n", "\u21b5")[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT)
