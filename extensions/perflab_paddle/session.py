"""A model loaded in Paddle Inference."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paddle import inference

from perflab.core.errors import PerflabError, in_brief
from perflab.engines.protocol import Session, Settings
from perflab_paddle.config import make_config

_NOISE = re.compile(
    r"\A.*Error Message Summary:\s*-*|\A\s*In user code:.*?\n\n(?=\s{4}\w+Error)|\(at /\S+\)", re.DOTALL
)


def create_predictor(config: Any) -> Any:
    try:
        return inference.create_predictor(config)
    except Exception as error:
        raise PerflabError(f"Paddle can't load the model: {_cause(error)}") from error


class PaddleSession(Session):
    def __init__(self, model: Path, settings: Settings) -> None:
        config = make_config(model, settings)
        self.threads = config.cpu_math_library_num_threads()
        self.predictor = create_predictor(config)
        self.output_names = self.predictor.get_output_names()

    def share(self) -> Session:
        other = copy.copy(self)
        other.predictor = self.predictor.clone()
        return other

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        # No handle is kept: one that outlived the predictor would crash the process.
        predictor = self.predictor
        try:
            for name, value in inputs.items():
                predictor.get_input_handle(name).copy_from_cpu(value)
            predictor.run()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in self.output_names]
        except Exception as error:
            raise PerflabError(f"Paddle can't run the model: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return in_brief(_NOISE.sub("", str(error)))
