"""`quantize`'s search, as a step of a tuning. The tuning's own check of every sample is the verdict."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perflab.commands.quantize.search import LayerSearch
from perflab.engines.protocol import Engine
from perflab.graph.quantizers.protocol import quantizers
from perflab.models.variants import Variant
from perflab.runner.fixture import Fixture
from perflab.runner.group import PreparedVariant

_MOST_CALIBRATING, _FEWEST_JUDGING = 32, 8
# A sample that judges is run about this often, and those runs may take half of the time.
_CALLS_A_SAMPLE = 5
_GRACE = 0.15


def quantized_variants(
    fixture: Fixture, default: PreparedVariant, engines: Sequence[Engine], seconds: float
) -> list[Variant]:
    """The best on each engine, and a more careful one in case that fails on a sample which the search never saw."""
    context, samples, call_s = fixture.context, fixture.samples, min(default.first_s)
    order = samples.order if samples else []
    count = min(_MOST_CALIBRATING, len(order) // 4)
    calibration = [samples[n] for n in order[:count]] if samples and count else default.variant.calibration
    numbers = order[count:][: max(_FEWEST_JUDGING, int(seconds / 2 / _CALLS_A_SAMPLE / call_s))]
    specs = [spec for spec in quantizers().values() if spec.engine in [each.name for each in engines]]
    specs = [spec for spec in specs if spec.name not in default.variant.passes_off]

    def report(doing: str) -> None:
        context.progress.show(0.2, doing)

    search = LayerSearch(fixture, default, specs, engines, calibration, numbers, call_s, report, tries_settings=False)
    search.prepare()
    search.run(seconds, _GRACE * seconds)
    ranking, variants = search.ranking(), []
    best = list({each.recipe.variant.engine.name: each for each in reversed(ranking)}.values())
    for trial in [*best, *filter(None, map(search.more_careful, ranking[:1] if order[count:][len(numbers) :] else []))]:
        search.write(trial, file := Path(tempfile.mkdtemp(dir=context.folder), "model.onnx"))
        variant = search.variant_of(trial, file)
        variants.append(replace(variant, quantized=trial.name.replace(f" on {variant.engine.name}", "")))
    return variants
