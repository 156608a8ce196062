"""A language model's operators, as it reads a prompt and as it decodes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from perflab.commands.ops.measuring import Subject, subjects_result
from perflab.core.findings import notes
from perflab.core.result import Result
from perflab.engines.decoding import last_logits
from perflab.engines.operators import profiler_of
from perflab.engines.server import WorkerServer
from perflab.models.variants import Variant
from perflab.runner.context import Context
from perflab.runner.language.fixture import GenerationPlan, LanguageFixture
from perflab.workloads.generation import DECODING, PROMPT
from perflab.workloads.inputs.feed import Feed

_COPIES = "Here attention copies the cache at each step. In `generate` it adds to it in place, and takes less time."


def phases_result(plan: GenerationPlan, runs: int, context: Context) -> Result:
    """Each variant has a row for each phase, on the prompt of median length."""
    for variant in plan.variants:
        profiler_of(variant.engine)
    fixture = LanguageFixture(plan, context).prepare()
    pairs = [_subjects(fixture, variant) for variant in plan.variants]
    prompt, decoding = (
        subjects_result(plan.model, list(subjects), runs, context, None) for subjects in zip(*pairs, strict=True)
    )
    tables = {
        name: pd.concat(
            [
                each.tables[name].assign(phase=phase)
                for phase, each in ((PROMPT, prompt), (DECODING, decoding))
                if name in each.tables
            ],
            ignore_index=True,
        )
        for name in prompt.tables
    }
    options = {"prompts": len(fixture.prompts), "prompt_tokens": len(fixture.prompts.tokens[fixture.prompts.order[0]])}
    meta = prompt.meta | {"options": prompt.meta["options"] | options}
    meta["variants"] |= decoding.meta["variants"]
    in_place = any(
        each.engine.name == "onnxruntime" and fixture.spec(fixture.enter(each)).in_place for each in plan.variants
    )
    findings = [*dict.fromkeys([*prompt.findings, *decoding.findings]), *notes("cache", _COPIES) * in_place]
    return replace(prompt, tables=tables, meta=meta, findings=findings)


def _subjects(fixture: LanguageFixture, variant: Variant) -> list[Subject]:
    """The step has the cache and the token that the model itself made."""
    prepared, rows = fixture.enter(variant), fixture.prompts.rows(fixture.prompts.order[0])
    first = (spec := fixture.spec(prepared)).first_feed(rows)
    (worker := fixture.context.pool.runner_of(variant)).ask(WorkerServer.load, prepared.file, variant.settings)
    outputs = worker.ask(WorkerServer.outputs, first)
    logits, presents = spec.outputs(list(outputs))
    token, earlier = last_logits(outputs[logits], 1).argmax(-1), rows.shape[1] * bool(presents)
    step = spec.feed(np.hstack([rows, token])[:, earlier:], earlier)
    step |= {each.name: outputs[name] for each, name in zip(spec.pasts, presents, strict=True)}
    lead = f"{variant.name}: " * (len(fixture.plan.variants) > 1)
    return [
        Subject(replace(prepared.variant, name=lead + phase), Feed(values, (), {}))
        for phase, values in ((PROMPT, first), (DECODING, step))
    ]
