"""Holding an exported language model to its source: on prompts, and on the steps that go through its cache."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from perflab.accuracy.comparison import Comparison
from perflab.commands.convert.check import as_given, refusal
from perflab.commands.shared.explaining import offer_layers
from perflab.core import units
from perflab.core.errors import PerflabError
from perflab.engines import pretrained
from perflab.engines.registry import own_engine
from perflab.models.language import Language
from perflab.models.variants import Variant
from perflab.runner.checking.summary import UNCHECKED, checks_table, own_findings
from perflab.runner.checking.terms import Terms
from perflab.runner.context import Context
from perflab.runner.language.fixture import GenerationPlan, LanguageFixture
from perflab.workloads.prompts import Prompts

STEPS = 8
# An exporter may keep a branch for a lone token, or for the sizes that it traced.
_LENGTHS, _BATCH = (1, 7, 40), 3


def made_up_language(config: Path) -> Language:
    described, rng = pretrained.read_config(config), np.random.default_rng(0)
    most, vocabulary = (pretrained.context_of(described) or 10**6) - STEPS, described.get("vocab_size", 100)
    tokens = [tuple(rng.integers(vocabulary, size=max(1, min(length, most))).tolist()) for length in _LENGTHS]
    return Language(Prompts(dict(enumerate(tokens)), STEPS), home=config)


@dataclass
class DecoderCheck:
    """It has the parts of a `ConversionCheck`. With no `terms`, nothing is compared."""

    context: Context
    model: object
    language: Language
    terms: Terms | None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    _compared: dict[str, Comparison] = field(default_factory=dict)
    _fixture: LanguageFixture | None = None

    @property
    def table(self) -> pd.DataFrame:
        return checks_table(list(self._compared), list(self._compared.values()))

    @property
    def outcome(self) -> Comparison:
        found = max(self._compared.values(), key=lambda each: each.differs, default=Comparison())
        steps = f", each with {self.language.prompts.new_tokens - 1} steps through the cache"
        return replace(found, account=found.account.replace(", within", f"{steps}, within", 1))

    @property
    def options(self) -> dict[str, Any]:
        reference = self._fixture and self._fixture.reference
        return reference.options() if reference else {"tolerance": None, "check": False}

    @property
    def findings(self) -> list[str]:
        return [*own_findings(self.outcome, None, "the converted model"), *[UNCHECKED] * (self.terms is None)]

    def prepare(self, inputs: object, shapes: object) -> list[str]:
        if self.terms:
            plan = GenerationPlan(self.model, [as_given(self.model)], self.language, terms=self.terms)
            self._fixture = LanguageFixture(plan, self.context).prepare()
        return []

    def compare(self, file: Path) -> None:
        if (fixture := self._fixture) is None:
            return
        engine, prompts = own_engine(file) or as_given(Path("model.onnx")).engine, fixture.prompts
        settings = replace(engine.unoptimised, level=engine.folding_level or engine.unoptimised.level)
        prepared = fixture.enter(Variant("the converted model", engine, file, settings))
        for batch, numbers in ((1, prompts.order), (_BATCH, prompts.order[:1] * (not fixture.plan.terms.metric))):  # type: ignore[union-attr]
            if numbers:
                fixture.prompts = replace(prompts, batch=batch)
                title = units.counted(len(numbers), "prompt") + f" in a batch of {batch}" * (batch > 1)
                self._compared[title] = found = fixture.check(prepared, numbers)
                if found.differs:
                    raise PerflabError(f"{refusal(None, found)} {offer_layers({'engine': engine.name})}")
