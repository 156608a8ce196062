"""Inputs that the user brought: variables, or .npz, .npy and .json files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perflab.core import limits, units
from perflab.core.errors import PerflabError, suggest
from perflab.core.files import read_json
from perflab.core.machine import free_memory
from perflab.engines.protocol import InputSpec
from perflab.workloads.inputs.shapes import check_shape

NOT_TENSORS = ("sequence", "map", "optional", "sparse_tensor")


def read_inputs(given: object, specs: list[InputSpec]) -> tuple[dict[str, Any], list[str]]:
    """The given inputs by name, each checked against the model, and a sentence on each whose type was changed."""
    by_name = {spec.name: spec for spec in specs}
    named = _by_name(read_file(given) if isinstance(given, Path) else given, specs)
    for name in named:
        if name not in by_name:
            raise PerflabError(f"The model has no input {name!r}. {suggest(str(name), by_name)}")
    notes: list[str] = []
    return {name: _as_input(value, by_name[name], notes) for name, value in named.items()}, notes


def read_file(path: Path) -> object:
    if path.suffix.lower() not in (".npz", ".npy", ".json"):
        raise PerflabError(f"Inputs come from .npz, .npy or .json files, not from {path.name!r}.")
    try:
        if not limits.ordinary_size(path):
            raise PerflabError(f"{path.name!r} is empty.")
        if path.suffix.lower() == ".json":
            return read_json(path)
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            unpacked = sum(each.file_size for each in loaded.zip.infolist())
            if unpacked > free_memory():
                raise PerflabError(f"{path.name!r} unpacks to {units.size(unpacked)}, more than the free memory.")
            arrays = dict(loaded)
    except OSError as error:
        raise PerflabError(f"Can't read {path.name!r}: {error.strerror or error}.") from None
    except PerflabError:
        raise
    except Exception as error:
        # NumPy and zipfile let through whatever their parsers raise.
        cause = "it is not NumPy's format, or holds pickled objects" if "pickle" in str(error) else error
        raise PerflabError(f"Can't read {path.name!r} as arrays: {cause}.") from None
    # np.savez names arrays by position when it is given no names.
    return tuple(arrays.values()) if all(name.startswith("arr_") for name in arrays) else arrays


def _by_name(given: object, specs: list[InputSpec]) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    needed = [spec.name for spec in specs if not spec.optional]
    of_tensors = isinstance(given, list) and (len(needed) > 1 or all(hasattr(each, "shape") for each in given))
    values = given if isinstance(given, tuple | list) and (isinstance(given, tuple) or of_tensors) else [given]
    names = needed if len(values) == len(needed) else [spec.name for spec in specs]
    if len(values) != len(names):
        raise PerflabError(
            f"The model's inputs are {', '.join(needed) or 'none'}: {len(needed)} in all, but {len(values)} came. "
            "Pass a dict by name, or a tuple in that order."
        )
    return dict(zip(names, values, strict=True))


def numpy_type(spec: InputSpec) -> Any:
    if spec.dtype != "bfloat16":
        return spec.dtype
    import ml_dtypes

    return ml_dtypes.bfloat16


def _as_input(value: Any, spec: InputSpec, notes: list[str]) -> Any:
    if spec.dtype in NOT_TENSORS:
        return value
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        try:
            value = (value.float() if spec.dtype == "bfloat16" else value).detach().cpu().numpy()
        except TypeError:
            raise PerflabError(f"The input {spec.name!r} must be {spec.dtype}, not {value.dtype}.") from None
    array = np.asarray(value) if hasattr(value, "dtype") else _from_plain(value, spec)
    if spec.dtype == "object" and array.dtype.kind == "U":
        array = array.astype(object)
    if spec.dtype == "bfloat16" and (array.dtype.kind == "f" or array.dtype.str == "|V2"):
        # NumPy has no such type. It saves ml_dtypes' as plain pairs of bytes, and any other float is rounded.
        array = array.astype(numpy_type(spec)) if array.dtype.kind == "f" else array.view(numpy_type(spec))
    if array.dtype.name != spec.dtype:
        notes.append(f"The input {spec.name!r} was converted from {array.dtype.name} to the model's {spec.dtype}.")
        array = _converted(array, spec)
    check_shape(spec, array.shape)
    # Otherwise the engine would copy it, or swap its bytes, inside every timed call.
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def _converted(array: Any, spec: InputSpec) -> Any:
    """Between floats, or between whole numbers. Bytes in the place of floats may be an unscaled picture."""
    refusal = f"The input {spec.name!r} must be {spec.dtype}, not {array.dtype.name}"
    kinds = {array.dtype.kind, np.dtype(spec.dtype).kind if spec.dtype in np.sctypeDict else ""}
    if kinds != {"f"} and not kinds <= set("biu"):
        raise PerflabError(f"{refusal}. Convert it with .astype({spec.dtype!r}).")
    with np.errstate(all="ignore"):
        converted = array.astype(spec.dtype)
        changed = (converted != array) & (array == array)
        if spec.dtype == "float32" and not (array == np.rint(array)).all():
            # Rounding is no harm to a measurement, as it is to an id or a timestamp.
            changed &= np.isinf(converted) | (not converted.any())
    if changed.any():
        raise PerflabError(
            f"{refusal}, and that would change {np.count_nonzero(changed):,} of its values. "
            f"If that is meant, convert it with .astype({spec.dtype!r})."
        )
    return converted


def _from_plain(value: object, spec: InputSpec) -> Any:
    """Lists and JSON have no dtype, so they take the model's, if that changes no whole number."""
    try:
        array = np.asarray(value)
        if spec.dtype == "object":
            return array
        if array.dtype.kind == "O":
            raise ValueError("it holds something other than numbers")
        numbers = array.astype(float) if array.dtype.kind == "U" else array
        with np.errstate(all="ignore"):
            converted = numbers.astype(numpy_type(spec))
    except (ValueError, TypeError) as error:
        raise PerflabError(f"The input {spec.name!r} is not an array of {spec.dtype}: {error}") from None
    if converted.dtype.kind in "biu" and not np.array_equal(converted, numbers):
        odd = numbers[converted != numbers].flat[0]
        raise PerflabError(f"The input {spec.name!r} must be {spec.dtype}, which can't hold {odd}.")
    return converted
