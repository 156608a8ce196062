"""A call of a model that lives in the user's process, with its tensors taken out as named NumPy arrays."""

import copy
import gc
import inspect
import itertools
import math
import sys
import types
from collections import OrderedDict, UserDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perflab.core.errors import PerflabError
from perflab.engines.hooks import Inputs
from perflab.engines.protocol import InputSpec

# What a tokenizer may return beside the ids, whether or not the model takes it.
_TOKENIZER_EXTRAS = (
    "token_type_ids",
    "attention_mask",
    "special_tokens_mask",
    "offset_mapping",
    "overflow_to_sample_mapping",
    "length",
)
_SHARED = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType)
_MOST_LISTED, _MOST_COPIED_OBJECTS = 8, 5000
_ATOMS = (type(None), bool, int, float, str, bytes)


@dataclass(frozen=True)
class Slot:
    """The place of a tensor among the arguments."""

    name: str


@dataclass(frozen=True)
class Example:
    """`arrays` is in the order of the model's parameters. Arguments that aren't tensors are constants.

    `left_out` names the keys of a tokenizer's output that the model has no parameter for.
    """

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    arrays: dict[str, Any]
    left_out: tuple[str, ...] = ()

    def fill(self, values: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments, with the value of each name in its place, and a new copy of each constant."""
        memo: dict[int, Any] = {}

        def put(leaf: Any, _: str) -> Any:
            return values[leaf.name] if type(leaf) is Slot else private_copy(leaf, memo)

        filled = _map((self.args, self.kwargs), "", put)
        return filled[0], filled[1]

    def renamed(self, names: Sequence[str]) -> "Example":
        new = dict(zip(self.arrays, names, strict=True))
        args, kwargs = self.fill({old: Slot(name) for old, name in new.items()})
        return Example(args, kwargs, {new[old]: array for old, array in self.arrays.items()}, self.left_out)

    def specs(self) -> list[InputSpec]:
        return [InputSpec(name, array.dtype.name, array.shape) for name, array in self.arrays.items()]


@dataclass(frozen=True)
class Arguments:
    """Those of a recorded call, with NumPy arrays in the place of its tensors."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def arrays(self, names: Sequence[str]) -> dict[str, Any]:
        """`names` are those of the positional parameters."""
        found: dict[str, Any] = {}
        given = {names[at] if at < len(names) else f"input_{at}": each for at, each in enumerate(self.args)}
        for key, value in (given | self.kwargs).items():
            _map(value, key, lambda leaf, name: isinstance(leaf, np.ndarray) and found.setdefault(name, leaf))
        return found


@dataclass(frozen=True)
class Bound:
    """A module, layer or function, which alone doesn't say what it takes, and an example."""

    model: Any
    example: Example


def signature_of(model: Any) -> inspect.Signature:
    function = getattr(model, "forward", model)
    try:
        # Paddle's to_static hides the signature of what it decorates.
        return inspect.signature(getattr(function, "dygraph_function", function))
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def example_of(model: Any, inputs: object) -> Example:
    """`inputs` is a dict of keyword arguments, a tuple of positional ones, or one tensor."""
    if isinstance(inputs, Arguments):
        return _example(signature_of(model), inputs.args, inputs.kwargs)
    kwargs = dict(inputs) if isinstance(inputs, Mapping) else {}
    args = () if isinstance(inputs, Mapping) else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    return _example(signature_of(model), args, kwargs)


def positional_names(signature: inspect.Signature) -> list[str]:
    return [each.name for each in signature.parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]


def call_inputs(args: tuple[Any, ...], kwargs: dict[str, Any], tensor: type, layer: type) -> Inputs:
    """For a hook, of a call of a model in memory. `tensor` and `layer` are the framework's classes.

    The copy is an `Arguments`, since all that is done here holds up the user's code.
    """
    tensors: list[tuple[str | int, Any]] = []
    named: list[tuple[str | int, Any]] = [*enumerate(args), *kwargs.items()]
    for name, value in named:
        if isinstance(value, tensor):
            tensors.append((name, value))
        elif isinstance(value, Mapping | list | tuple):
            items = (
                value.items()
                if isinstance(value, Mapping)
                else ((f"{name}_{at}", each) for at, each in enumerate(value))
            )
            tensors += [
                (str(key), each) for key, each in itertools.islice(items, _MOST_LISTED) if isinstance(each, tensor)
            ]

    def copy_of(leaf: Any, name: str) -> Any:
        return (
            leaf
            if type(leaf) in _ATOMS
            else as_array(leaf, name)
            if isinstance(leaf, tensor)
            else private_copy(leaf, {})
        )

    def copied() -> Arguments:
        copies = {key: _map(each, str(key), copy_of) for key, each in named}
        return Arguments(tuple(copies.pop(place) for place in range(len(args))), copies)  # type: ignore[arg-type]

    is_flat = all(type(each) in _ATOMS or isinstance(each, tensor) for _, each in named)
    return Inputs(tensors, copied, None if is_flat else lambda: _copy_bytes((args, kwargs), tensor, layer))


def _copy_bytes(value: object, tensor: type, layer: type) -> int:
    """An argument may be any object, such as a cache, and may lead to much else."""
    pending, seen, size = [value], set(), 0
    while pending:
        part: Any = pending.pop()
        if isinstance(part, _SHARED) or id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, layer) or len(seen) > _MOST_COPIED_OBJECTS:
            raise PerflabError("an argument holds a model, or too many objects to copy.")
        if isinstance(part, tensor):
            size += math.prod(part.shape) * part.element_size()  # type: ignore[attr-defined]
        else:
            size += part.nbytes if isinstance(part, np.ndarray) else sys.getsizeof(part)
            pending += gc.get_referents(part)
    return size


def _example(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Example:
    takes_any = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())
    extras = _TOKENIZER_EXTRAS if "input_ids" in kwargs and not takes_any else ()
    left_out = tuple(key for key in kwargs if key in extras and key not in signature.parameters)
    kwargs = {key: value for key, value in kwargs.items() if key not in left_out}
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "nothing"
        raise PerflabError(f"The inputs don't fit the model, which takes {takes}: {error}.") from None
    arrays: dict[str, Any] = {}

    def take(leaf: Any, name: str) -> Any:
        if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            return leaf
        arrays[name] = as_array(leaf, name)
        return Slot(name)

    order = list(signature.parameters)
    named = positional_names(signature)
    names = [*named, *(f"input_{index}" for index in range(len(named), len(args)))]
    slots = tuple(_map(value, name, take) for value, name in zip(args, names, strict=False))
    keys = sorted(kwargs, key=lambda key: order.index(key) if key in order else len(order))
    example = Example(slots, {key: _map(kwargs[key], key, take) for key in keys}, arrays, left_out)
    if not arrays:
        raise PerflabError("The inputs hold no tensor. Pass NumPy arrays or the framework's tensors.")
    return example


def call_form(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[object, ...]:
    """Equal for two calls that differ only in their tensors. An object, such as a cache, equals only itself."""
    form: list[object] = [len(args)]

    def note(leaf: Any, name: str) -> None:
        is_tensor = type(leaf) is Slot or (hasattr(leaf, "shape") and hasattr(leaf, "dtype"))
        form.append((name, "tensor" if is_tensor else (type(leaf), leaf if type(leaf) in _ATOMS else id(leaf))))

    _map((args, dict(sorted(kwargs.items()))), "", note)
    return tuple(form)


def tensors_in(inputs: object) -> tuple[object, ...]:
    leaves: list[object] = []
    _map(dict(inputs) if isinstance(inputs, Mapping) else inputs, "", lambda leaf, _: leaves.append(leaf))
    return tuple(leaves)


def as_array(tensor: Any, name: str) -> Any:
    """A copy, so that a model that writes to its input can't reach the user's."""
    try:
        return np.array(tensor.detach().cpu().numpy() if hasattr(tensor, "detach") else tensor, order="C")
    except TypeError:
        raise PerflabError(f"The input {name!r} is {tensor.dtype}, which NumPy can't hold. Use float32.") from None


def _map(value: Any, name: str, change: Callable[[Any, str], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_map(item, f"{name}_{index}", change) for index, item in enumerate(value))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return type(value)(**_map(value._asdict(), name, change))
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _map(item, f"{name}_{key}", change)) for key, item in value.items())
    # A tokenizer's output is a UserDict, which tracers can't look into.
    return _map(dict(value), name, change) if isinstance(value, UserDict) else change(value, name)


def private_copy(value: Any, memo: dict[int, Any]) -> Any:
    """A deep copy, in which what can't be copied, such as a lock, is shared. One `memo` keeps aliases as they are."""
    pending, seen = [value], set()
    while pending:
        part = pending.pop()
        if isinstance(part, _SHARED) or type(part) in _ATOMS or id(part) in seen or id(part) in memo:
            continue
        seen.add(id(part))
        if hasattr(type(part), "is_leaf") and hasattr(type(part), "detach"):
            # torch and Paddle refuse a deep copy of a tensor that was computed with gradients on.
            if not part.is_leaf:
                memo[id(part)] = part.detach().clone()
        elif type(part) is object or not _can_copy(part):
            memo[id(part)] = part
        else:
            pending += gc.get_referents(part)
    return copy.deepcopy(value, memo)


def _can_copy(value: Any) -> bool:
    if type(value) in (list, tuple, dict) or hasattr(type(value), "__deepcopy__"):
        return True
    try:
        value.__reduce_ex__(4)
    except Exception:
        return False
    return True
