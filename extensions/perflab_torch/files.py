"""What a worker loads: an exported program, or a module that the user's process has set down for it."""

import logging
import os
import pickle
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import torch
from torch.utils import _pytree

from perflab.core.errors import PerflabError, in_brief, summarise
from perflab.core.settings import users_settings
from perflab.engines.example import Bound, Example, Slot
from perflab.engines.pretrained import is_pretrained
from perflab.engines.protocol import InputSpec
from perflab_torch import pretrained
from perflab_torch.archive import NotData, require_data
from perflab_torch.modules import as_module, require_usable

_STAGED = "module"
# torch would unpickle whatever an archive holds.
_WEIGHTS_ONLY = {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "0"}


def is_exported(file: Path) -> bool:
    return file.name != _STAGED and not is_pretrained(file)


def stage_module(bound: Bound, folder: Path) -> Path:
    """Classes defined in a notebook travel by value. The example comes first, so that it can be read alone."""
    file = Path(tempfile.mkdtemp(dir=folder), _STAGED)
    require_usable(module := as_module(bound.model))
    try:
        with file.open("wb") as stream:
            cloudpickle.dump(bound.example, stream)
            cloudpickle.dump(module, stream)
    except Exception as error:
        raise PerflabError(
            f"The module can't be sent to a worker process: {in_brief(summarise(error))} "
            "Convert it with --to exported, and run that."
        ) from error
    return file


def read_module(file: Path) -> tuple[Any, Example]:
    with file.open("rb") as stream, users_settings():
        example = pickle.load(stream)
        return pickle.load(stream).eval(), example


def read_program(file: Path) -> tuple[Any, Example]:
    """The example has the program's own arguments, and no arrays."""
    if not zipfile.is_zipfile(file):
        raise PerflabError(
            f"{file.name!r} is {'cut short, or not an exported program' if file.stat().st_size else 'empty'}."
        )
    logging.getLogger("torch.export").setLevel(logging.ERROR)
    try:
        with file.open("rb") as stream, mock.patch.dict(os.environ, _WEIGHTS_ONLY):
            for name in require_data(stream) - _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.keys():
                _stand_in_for(name)
            program = torch.export.load(stream)
    except NotData as error:
        raise PerflabError(
            f"{file.name!r} holds {error}. torch could run that as code, so perflab doesn't load the file. "
            "If the model is your own, pass the module itself."
        ) from None
    except pickle.UnpicklingError:
        raise PerflabError(
            f"{file.name!r} holds pickled objects or compiled code, which perflab doesn't load. Pass the module itself."
        ) from None
    except Exception as error:
        raise PerflabError(f"torch can't load {file.name!r}: {in_brief(summarise(error))}") from error
    leaves = [Slot(name) if hasattr(value, "shape") else value for name, value in _user_inputs(program).items()]
    args, kwargs = program.call_spec.in_spec.unflatten(leaves)
    return program, Example(args, kwargs, {})


def _stand_in_for(name: str) -> None:
    """torch knows a model's output class only once its module is imported. A dict with the same keys does as well."""
    _pytree.register_pytree_node(
        kind := type("Output", (dict,), {}),
        lambda output: (list(output.values()), list(output)),
        lambda values, keys: kind(zip(keys, values, strict=True)),
        serialized_type_name=name,
        flatten_with_keys_fn=lambda output: ([(_pytree.MappingKey(k), v) for k, v in output.items()], list(output)),
    )


def read_inputs(file: Path) -> list[InputSpec]:
    if is_pretrained(file):
        return pretrained.load(file)[1]
    if not is_exported(file):
        with file.open("rb") as stream:
            example: Example = pickle.load(stream)
        return example.specs()
    tensors = {name: value for name, value in _user_inputs(read_program(file)[0]).items() if hasattr(value, "shape")}
    return [
        InputSpec(name, str(value.dtype).removeprefix("torch."), tuple(map(_dimension, value.shape)))
        for name, value in tensors.items()
    ]


def _dimension(size: Any) -> int | str:
    return size if isinstance(size, int) else str(size)


def _user_inputs(program: Any) -> dict[str, Any]:
    nodes = {node.name: node for node in program.graph.nodes if node.op == "placeholder"}
    given = [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    return {arg.name: arg.value if hasattr(arg, "value") else nodes[arg.name].meta["val"] for arg in given}
