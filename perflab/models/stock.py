"""A transformers model in memory, set down as the folder that its name would stand for."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from perflab.conversion.quiet import quietly
from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.engines import pretrained


def is_transformers_model(model: object) -> bool:
    module = sys.modules.get("transformers.modeling_utils")
    return module is not None and isinstance(model, module.PreTrainedModel)


def saved_config(model: Any) -> pretrained.Config:
    return {**json.loads(model.config.to_json_string(use_diff=False)), "architectures": [type(model).__name__]}


def save(model: Any, folder: Path) -> Path:
    """Only weights and a configuration are saved, so anything else that changes its answers is refused."""
    for name, part in model.named_modules():
        hooks = [*part._forward_hooks.values(), *part._forward_pre_hooks.values(), vars(part).get("forward")]
        if not all(map(_is_stock, [type(part), *filter(None, hooks)])):
            raise PerflabError(
                f"The model's {name or 'class'} has code or hooks that are not transformers' own, which a saved copy "
                "would lose. Merge any adapters, and remove the hooks."
            )
    target, kept = Path(tempfile.mkdtemp(dir=folder)), dict(vars(model.config))
    try:
        with quietly():
            model.save_pretrained(target)
    except Exception as error:
        raise PerflabError(f"transformers can't save the model: {in_brief(summarise(error))}") from error
    finally:
        vars(model.config).clear()
        vars(model.config).update(kept)
    return target / pretrained.CONFIG


def _is_stock(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith(("transformers.", "torch.nn.modules."))
